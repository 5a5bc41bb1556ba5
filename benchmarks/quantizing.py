"""plumb's default INT8 beside NNCF's and ONNX Runtime's, on published networks.

All calibrate on the same samples, and are judged in ONNX Runtime on others. The exit status is 1
unless plumb agrees with float as often as each of them, within the sampling error, and takes fewer
CPU seconds than NNCF. It needs the environment of `make zoo`.

NNCF has its defaults and its setting for transformers, and ONNX Runtime writes per-channel Q/DQ.
Agreement is how often the best class is float's, with its 95% interval. CPU seconds and peak memory
are those of each tool's whole process, which for plumb includes a check that the others do not
make.
"""

import argparse
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from measuring import PLUMB, Array, processor, table_heading, table_row
from zoo.cache import exported
from zoo.catalog import CLASSIFIERS

Result = TypeVar("Result")

TOOLS = {"plumb": "plumb", "nncf": "NNCF", "onnxruntime": "ONNX Runtime"}
TITLES = ["Network", "Tool", "Samples", "Agrees with float", "CPU (s)", "Peak memory (MiB)"]
OTHER_QUANTIZERS = Path(__file__).with_name("other_quantizers.py")
Z_95 = 1.96  # The standard errors that a 95% confidence interval spans on each side.


class ToolError(Exception):
    """A tool gave no model, or one that ONNX Runtime cannot run."""


@dataclass
class Measurement:
    agrees: Array  # For each judging sample, whether the best class is float's.
    cpu_seconds: float
    peak_mebibytes: float


def apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """Linux counts a parent's memory in its child's peak, so this process has to stay small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def prepare(name: str, folder: Path, options: argparse.Namespace) -> Path:
    """Writes the network's samples, and gives its file."""
    from zoo import datasets

    entry, count = CLASSIFIERS[name], options.calibrate + options.judge
    if entry.medium == "text":
        samples = datasets.prepared_sentences(entry, options.sentences, count)
    else:
        samples = datasets.prepared_pictures(entry, options.pictures, count)
    if datasets.write_split(samples, folder, options.calibrate) == 0:
        raise SystemExit(f"{name} needs more samples than the {options.calibrate} that calibrate")
    return exported(name) / "model.onnx"


def best_classes(model: Path, samples: Path) -> Array:
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
        files = sorted(samples.iterdir())
        logits = np.concatenate([session.run(None, dict(np.load(each)))[0] for each in files])
    except Exception as error:  # Its errors have no base class of their own.
        raise ToolError(f"ONNX Runtime cannot run {model.name}: {error}") from None
    return np.where(np.isfinite(logits).all(axis=1), logits.argmax(axis=1), -1)


def command_of(tool: str, name: str, model: Path, samples: Path, output: Path) -> list[Any]:
    if tool == "plumb":
        # Without --force, a model that fails plumb's own check would not be written.
        flags = ["--precision", "int8", "--calibrate", samples, "--force"]
        return [PLUMB, "convert", model, *flags, "-o", output]
    kind = ["--transformer"] if CLASSIFIERS[name].is_transformer else []
    return [sys.executable, OTHER_QUANTIZERS, tool, model, samples, output, *kind]


def measure(tool: str, name: str, model: Path, folder: Path, expected: Array) -> Measurement:
    output, log = folder / f"{tool}.onnx", folder / f"{tool}.log"
    command = command_of(tool, name, model, folder / "calibrate", output)
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as child:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if not output.exists():
        last_words = log.read_text(encoding="utf-8", errors="replace").splitlines()[-3:]
        raise ToolError(f"it ended with {child.returncode}: {' '.join(last_words)}")
    agrees = apart(best_classes, output, folder / "judge") == expected
    return Measurement(agrees, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def describe_agreement(agrees: Array) -> str:
    """With Wilson's 95% interval, which still has a width where all samples agree."""
    share, weight = agrees.mean(), Z_95**2 / len(agrees)
    middle = (share + weight / 2) / (1 + weight)
    error = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return f"{share:.1%} ({abs(middle - error):.1%} to {middle + error:.1%})"


def shortfalls(results: dict[str, Measurement]) -> Iterator[str]:
    """All are judged on the same samples, so only those on which two differ count (McNemar)."""
    if (own := results.get("plumb")) is None:
        return
    for tool, other in results.items():
        lost = np.count_nonzero(other.agrees & ~own.agrees)
        won = np.count_nonzero(own.agrees & ~other.agrees)
        if lost - won > Z_95 * math.sqrt(lost + won):
            yield f"plumb loses {lost} answers that {TOOLS[tool]} keeps, and the reverse is {won}"
        if tool == "nncf" and own.cpu_seconds >= other.cpu_seconds:
            yield f"plumb takes {own.cpu_seconds:.1f} CPU seconds, and NNCF {other.cpu_seconds:.1f}"


def compare_on(name: str, folder: Path, options: argparse.Namespace) -> list[str]:
    """Prints the network's rows, and gives what falls short."""
    model = apart(prepare, name, folder, options)
    expected = apart(best_classes, model, folder / "judge")
    results, problems = {}, []
    for tool in options.tools:
        try:
            result = results[tool] = measure(tool, name, model, folder, expected)
            costs = [f"{result.cpu_seconds:.1f}", f"{result.peak_mebibytes:.0f}"]
            cells = [describe_agreement(result.agrees), *costs]
        except ToolError as error:
            problems.append(f"{TOOLS[tool]} failed; {error}")
            cells = ["failed", "", ""]
        print(table_row([name, TOOLS[tool], len(expected), *cells]), flush=True)
    return [f"{name}: {each}" for each in (*problems, *shortfalls(results))]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="a folder of photographs, as in ImageNet")
    parser.add_argument(
        "--sentences", type=Path, help="a file with one a line; default: from Python's manual"
    )
    parser.add_argument("--networks", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--calibrate", type=int, default=100, help="samples to calibrate on")
    parser.add_argument("--judge", type=int, default=500, help="at most so many others judge")
    options = parser.parse_args()
    if min(options.calibrate, options.judge) < 1:
        parser.error("--calibrate and --judge must be at least 1")
    sees = [name for name in options.networks if CLASSIFIERS[name].medium == "pictures"]
    if sees and not (options.pictures and options.pictures.is_dir()):
        parser.error(f"{sees[0]} needs a folder of photographs; name one with --pictures")
    if options.sentences and not options.sentences.is_file():
        parser.error(f"--sentences: there is no file {options.sentences}")
    return options


def main() -> int:
    options = parse_options()
    print(f"{processor()}: {options.calibrate} samples calibrate; intervals are at 95%\n")
    print(table_heading(TITLES), flush=True)
    problems = []
    for name in options.networks:
        with tempfile.TemporaryDirectory() as folder:
            problems += compare_on(name, Path(folder), options)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
