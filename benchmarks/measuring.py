"""What the benchmarks share: calling plumb, timing peers, comparing results and printing tables."""

import json
import os
import platform
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PLUMB = Path(os.environ.get("PLUMB", Path(__file__).resolve().parents[1] / "build" / "plumb"))
SETTLING_SECONDS = 0.3

Array = NDArray[Any]


class PlumbError(Exception):
    """plumb could not do the job."""


def plumb(*words: object) -> dict[str, Any]:
    """The report of a command that came to a verdict: pass, fail or inconclusive."""
    command = [str(PLUMB), *map(str, words), "--json", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1, 3):
        raise PlumbError(f"plumb {words[0]} ended with {done.returncode}: {done.stderr.strip()}")
    return json.loads(done.stdout)


def plumb_outputs(model: Path, sample: Path, *flags: object) -> dict[str, Array]:
    with tempfile.TemporaryDirectory() as folder:
        (file,) = plumb("run", model, "--input", sample, "-o", folder, *flags)["files"]
        return dict(np.load(file))


def median_ms(run: Callable[[], object], runs: int, warm_up_runs: int = 3) -> float:
    times = []
    for _ in range(warm_up_runs + runs):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    time.sleep(SETTLING_SECONDS)  # Its threads spin for a while, and would slow the next runtime.
    return statistics.median(times[warm_up_runs:])


def sqnr_db(expected: Array, actual: Array) -> float:
    """The ratio of signal to error. Another shape, or a NaN, is as bad as can be."""
    if expected.shape != actual.shape:
        return -np.inf
    signal = np.sum(expected.astype(np.float64) ** 2)
    error = np.sum((expected.astype(np.float64) - actual) ** 2)
    if not np.isfinite(error):
        return -np.inf
    return np.inf if error == 0 else float(10 * np.log10(signal / error))


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return found[1] if found else platform.machine()


def table_row(cells: Sequence[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table_heading(titles: Sequence[str]) -> str:
    """For a Markdown table whose first column names the row, and whose others hold figures."""
    return table_row(titles) + "\n" + table_row(["---", *["---:"] * (len(titles) - 1)])
