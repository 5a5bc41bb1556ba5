"""Running Python in another process, with the module that the tests use."""

import os
import subprocess
import sys
from pathlib import Path

from conftest import TIMEOUT_SECONDS

import plumb


def run_python(*words):
    return subprocess.run(
        [sys.executable, *words],
        env={**os.environ, "PYTHONPATH": str(Path(plumb.__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
