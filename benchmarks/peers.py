"""Measures plumb beside ONNX Runtime and OpenVINO in float32, and prints a Markdown table.

Results are compared before anything is timed. The three then take turns, round after round, so
that a busy spell on the machine falls on all of them. Each figure is the median of the rounds'
medians. Loading is timed in a fresh process, from the ONNX file to the first result. For the peers,
the time and memory that Python and their libraries take before that are left out.
"""

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from measuring import (
    Array,
    median_ms,
    plumb,
    plumb_outputs,
    processor,
    sqnr_db,
    table_heading,
    table_row,
)
from networks import INPUT, NETWORKS, OUTPUT, random_image

# Importing OpenVINO would otherwise load its model converter, which reports usage to its makers.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

AGREEMENT_DB = 80

Runner = Callable[[], Array]
MakeRunner = Callable[[Path, Array, int], Runner]


@dataclass
class Start:
    milliseconds: float
    peak_bytes: int


@dataclass
class Result:
    plumb_ms: float
    onnxruntime_ms: float
    openvino_ms: float

    @property
    def speed(self) -> float:
        """Above 1 where plumb beats the faster peer."""
        return min(self.onnxruntime_ms, self.openvino_ms) / self.plumb_ms


def onnxruntime_runner(model: Path, image: Array, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    return lambda: session.run([OUTPUT], {INPUT: image})[0]


def openvino_runner(model: Path, image: Array, threads: int) -> Runner:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # On some CPUs it would choose 16 bits.
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
    }
    request = openvino.Core().compile_model(str(model), "CPU", settings).create_infer_request()
    return lambda: request.infer({INPUT: image}, share_inputs=True, share_outputs=True)[OUTPUT]


def measure(model: Path, sample: Path, threads: int, rounds: int, runs: int) -> Result:
    image = np.load(sample)
    run_onnxruntime = onnxruntime_runner(model, image, threads)
    run_openvino = openvino_runner(model, image, threads)
    expected = run_onnxruntime()
    results = {
        "plumb": plumb_outputs(model, sample, "--threads", threads)[OUTPUT],
        "OpenVINO": run_openvino(),
    }
    for name, actual in results.items():
        if (agreement := sqnr_db(expected, actual)) < AGREEMENT_DB:
            sys.exit(f"{model.stem}: {name} agrees with ONNX Runtime to only {agreement:.0f} dB")

    reports, onnxruntime_times, openvino_times = [], [], []
    for _ in range(rounds):
        onnxruntime_times.append(median_ms(run_onnxruntime, runs))
        openvino_times.append(median_ms(run_openvino, runs))
        reports.append(
            plumb("bench", model, "--input", sample, "--threads", threads, "--runs", runs)
        )
    return Result(
        plumb_ms=statistics.median(report["latency_ms"]["median"] for report in reports),
        onnxruntime_ms=statistics.median(onnxruntime_times),
        openvino_ms=statistics.median(openvino_times),
    )


def memory_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def start_peer(make: MakeRunner, model: Path, sample: Path, threads: int) -> Start:
    image = np.load(sample)
    before, start = memory_bytes("VmRSS"), time.perf_counter()
    make(model, image, threads)()
    return Start(1e3 * (time.perf_counter() - start), memory_bytes("VmHWM") - before)


def measure_starts(model: Path, sample: Path, threads: int) -> list[Start]:
    flags = ("--input", sample, "--threads", threads, "--runs", 1, "--warm-up", 0)
    start = time.perf_counter()
    report = plumb("bench", model, *flags)
    whole_ms = 1e3 * (time.perf_counter() - start)
    starts = [Start(whole_ms - report["latency_ms"]["median"], report["peak_memory_bytes"])]
    for make in (onnxruntime_runner, openvino_runner):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            starts.append(fresh.apply(start_peer, (make, model, sample, threads)))
    return starts


def parse_arguments(description: str | None = __doc__) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=10, help="timed runs in each round")
    return parser.parse_args()


def saved_networks(names: list[str]) -> Iterator[tuple[str, Path, Path]]:
    """Each one's name, its file and a sample's, in a folder that lasts as long as the loop."""
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "image.npy")
        np.save(sample, random_image())
        for name in names:
            model = Path(folder, f"{name}.onnx")
            onnx.save(NETWORKS[name](), model)
            yield name, model, sample


def main() -> None:
    arguments = parse_arguments()
    openvino_version = openvino.get_version().split("-")[0]
    print(f"{processor()}; ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino_version}\n")
    titles = ["Network", "Threads", "plumb (ms)", "ONNX Runtime (ms)", "OpenVINO (ms)"]
    print(table_heading([*titles, "Speed", "Load (ms)", "Peak memory (MB)"]))
    speeds = []
    for name, model, sample in saved_networks(arguments.networks):
        for threads in arguments.threads:
            result = measure(model, sample, threads, arguments.rounds, arguments.runs)
            speeds.append(result.speed)
            times = (result.plumb_ms, result.onnxruntime_ms, result.openvino_ms)
            starts = measure_starts(model, sample, threads)
            loads = " / ".join(f"{start.milliseconds:.0f}" for start in starts)
            peaks = " / ".join(f"{start.peak_bytes / 1e6:.0f}" for start in starts)
            cells = [name, threads, *(f"{ms:.1f}" for ms in times), f"{result.speed:.2f}"]
            print(table_row([*cells, loads, peaks]), flush=True)
    mean = statistics.geometric_mean(speeds)
    print(f"\nSpeed is the faster peer's time over plumb's. Its geometric mean is {mean:.2f}.")
    print("Load and memory are plumb's, ONNX Runtime's and OpenVINO's.")


if __name__ == "__main__":
    main()
