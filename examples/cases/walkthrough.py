"""What every case does: write its files into a folder, and run plumb's commands on them there."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"


@dataclass(frozen=True)
class Step:
    remark: str
    command: str
    status: int = 0


def add_stand_in(folder: Path) -> None:
    """Puts the stand-in device beside the model, so that the commands can be typed again there."""
    shutil.copy(HERE / "stand_in.py", folder)


def find_plumb() -> Path:
    wanted = os.environ.get("PLUMB", str(BUILD / "plumb"))
    found = shutil.which(wanted)
    if found is None:
        sys.exit(f"There is no program {wanted}. Run make, or set PLUMB.")
    return Path(found).resolve()


def walk_through(write_files: Callable[[Path], None], steps: Sequence[Step]) -> None:
    script = sys.modules["__main__"]
    parser = argparse.ArgumentParser(description=script.__doc__)
    default = BUILD / "cases" / Path(sys.argv[0]).stem
    parser.add_argument("folder", nargs="?", type=Path, default=default, help="where files go")
    parser.add_argument("--json", action="store_true", help="also write step_1.json and so on")
    options = parser.parse_args()

    plumb = find_plumb()
    options.folder.mkdir(parents=True, exist_ok=True)
    write_files(options.folder)
    print(f"$ cd {shlex.quote(str(options.folder))}")

    # The stand-in's `python3` must be this one, which has ONNX.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    for number, step in enumerate(steps, 1):
        command = step.command + (f" --json step_{number}.json" if options.json else "")
        print(f"\n# {step.remark}\n$ plumb {command}", flush=True)
        status = subprocess.call(
            [plumb, *shlex.split(command)], cwd=options.folder, env=os.environ | {"PATH": path}
        )
        if status != step.status:
            sys.exit(f"The case expected exit status {step.status}, but got {status}.")
