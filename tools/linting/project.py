"""Where the project's files and tools are."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CPP_SUFFIXES = {".cc", ".h"}

# Releases differ in how they format and in what they report, so this one is preferred.
LLVM_VERSION = 14

OWN_INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"|<(?=plumb/))([^">]+)', re.MULTILINE)


def project_files() -> list[Path]:
    """Every file that git tracks or would track."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout.split(b"\0")
    return [path for name in names if (path := ROOT / os.fsdecode(name)).is_file()]


def llvm_tool(name: str) -> str:
    return (
        shutil.which(f"{name}-{LLVM_VERSION}")
        or shutil.which(name)
        or sys.exit(f"lint: {name} is missing; `make lint` installs it")
    )
