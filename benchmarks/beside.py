"""Measures any models beside ONNX Runtime in float32, and prints a Markdown table.

Each folder holds model.onnx and samples/, of which the first .npz file is timed. The two runtimes
take turns, and each figure is the least of the rounds' medians.
"""

import argparse
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from measuring import plumb, processor, table_heading, table_row

ROUNDS = 3
ROUND_SECONDS = 0.25
FEWEST_RUNS = 3
SETTLING_SECONDS = 0.2


@dataclass
class Latencies:
    plumb_ms: float
    onnxruntime_ms: float

    @property
    def speed(self) -> float:
        """Above 1 where plumb is the faster."""
        return self.onnxruntime_ms / self.plumb_ms


def measure(folder: Path, threads: int) -> Latencies:
    model, sample = folder / "model.onnx", min((folder / "samples").glob("*.npz"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    # A binding keeps most of Python's cost out of the time, which counts for the smallest models.
    binding = session.io_binding()
    inputs = dict(np.load(sample))
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)

    def seconds() -> float:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        return time.perf_counter() - start

    runs = max(FEWEST_RUNS, round(ROUND_SECONDS / min(seconds(), seconds())))
    flags = ["--input", sample, "--threads", threads, "--runs", runs, "--warm-up", 1]
    own, peer = [], []
    for _ in range(ROUNDS):
        peer.append(1e3 * statistics.median(seconds() for _ in range(runs)))
        time.sleep(SETTLING_SECONDS)  # Its threads spin for a while, and would slow plumb's.
        own.append(plumb("bench", model, *flags)["latency_ms"]["median"])
    return Latencies(min(own), min(peer))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    arguments = parser.parse_args()
    print(f"{processor()}; ONNX Runtime {onnxruntime.__version__}\n")
    print(table_heading(["Model", "Threads", "plumb (ms)", "ONNX Runtime (ms)", "Speed"]))
    for folder in arguments.folders:
        for threads in arguments.threads:
            found = measure(folder, threads)
            times = (f"{ms:.4g}" for ms in (found.plumb_ms, found.onnxruntime_ms))
            print(table_row([folder.name, threads, *times, f"{found.speed:.2f}"]), flush=True)


if __name__ == "__main__":
    main()
