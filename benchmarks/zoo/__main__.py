"""Compares plumb with ONNX Runtime on large published models, then checks and fixes them in FP16.

Exports are kept in the cache folder. The exit status is 1 if any model falls short.

For one model or step:

    PYTHONPATH=benchmarks .venv-zoo/bin/python -m zoo --models gpt2 --steps run check
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import beside
import numpy as np
import onnxruntime
from measuring import PlumbError, plumb, plumb_outputs, sqnr_db, table_heading, table_row

from zoo.cache import exported
from zoo.catalog import CATALOG

AGREEMENT_DB = 70
LEAST_SPEED = 0.8

# A cell of the table, and whether it is as it should be.
Outcome = tuple[str, bool]


def agreement(folder: Path) -> Outcome:
    """Of the worst output of the worst sample. The samples have at least two shapes."""
    model = folder / "model.onnx"
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    figures = []
    for sample in sorted((folder / "samples").iterdir()):
        actual = plumb_outputs(model, sample)
        for name, expected in zip(names, session.run(names, dict(np.load(sample))), strict=True):
            figures.append(sqnr_db(expected, actual[name]))
    return f"{min(figures):.0f} dB", min(figures) >= AGREEMENT_DB


def speed(folder: Path) -> Outcome:
    """ONNX Runtime's latency over plumb's, on the first sample."""
    speeds = [beside.measure(folder, threads).speed for threads in (1, 2)]
    return ", ".join(f"{each:.2f}" for each in speeds), min(speeds) >= LEAST_SPEED


def in_fp16(command: str, folder: Path, *flags: object) -> tuple[dict[str, Any], str]:
    """The report, and how long it took."""
    start = time.perf_counter()
    data = ["--input", folder / "samples"]
    report = plumb(command, folder / "model.onnx", "--precision", "fp16", *data, *flags)
    return report, f"{time.perf_counter() - start:.0f} s"


def check(folder: Path) -> Outcome:
    """A model may rightly fail, or depend on the device, but then there must be a cause."""
    report, duration = in_fp16("check", folder)
    causes = sorted({finding["cause"] for finding in report["findings"]})
    verdict = f"{report['verdict']}: {', '.join(causes)}" if causes else report["verdict"]
    is_explained = bool(causes) and "unexplained" not in causes
    return f"{verdict} ({duration})", report["verdict"] == "pass" or is_explained


def fix(folder: Path) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        fixed = Path(scratch, "fixed.onnx")
        _, duration = in_fp16("fix", folder, "-o", fixed)
        if not fixed.exists():
            return f"no repair ({duration})", False
        reference = ["--reference", folder / "model.onnx"]
        verdict = plumb("check", fixed, *reference, "--input", folder / "samples")["verdict"]
    return f"{verdict} ({duration})", verdict == "pass"


STEPS: dict[str, tuple[str, Callable[[Path], Outcome]]] = {
    "run": ("Agrees with ONNX Runtime to", agreement),
    "speed": ("Speed beside it, 1 and 2 threads", speed),
    "check": ("`check` in FP16", check),
    "fix": ("After `fix`", fix),
}


def attempt(step: str, folder: Path) -> Outcome:
    try:
        return STEPS[step][1](folder)
    except PlumbError as error:
        print(f"{folder.name}: {error}", file=sys.stderr)
        return "error", False


def main() -> int:
    parser = argparse.ArgumentParser(prog="zoo", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CATALOG, default=list(CATALOG))
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    arguments = parser.parse_args()
    folders = [exported(name) for name in arguments.models]

    print(table_heading(["Model", "Exporter", *(STEPS[step][0] for step in arguments.steps)]))
    all_well = True
    for folder in folders:
        outcomes = [attempt(step, folder) for step in arguments.steps]
        cells = [text if is_well else f"**{text}**" for text, is_well in outcomes]
        print(table_row([folder.name, CATALOG[folder.name].exporter, *cells]), flush=True)
        all_well &= all(is_well for _, is_well in outcomes)
    return 0 if all_well else 1


if __name__ == "__main__":
    sys.exit(main())
