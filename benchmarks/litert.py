"""Latency of TFLite files beside LiteRT with XNNPACK, and their twins from `plumb convert`.

The three take turns, and each figure is the least of the rounds' medians.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from measuring import plumb, processor, table_heading, table_row


def plumb_ms(model: Path, threads: int, runs: int) -> float:
    return float(
        plumb("bench", model, "--threads", threads, "--runs", runs)["latency_ms"]["median"]
    )


def litert_ms(model: Path, threads: int, runs: int) -> float:
    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    for each in interpreter.get_input_details():
        interpreter.set_tensor(
            each["index"], random.uniform(0, 2, each["shape"]).astype(each["dtype"])
        )
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=50)
    options = parser.parse_args()
    print(f"{processor()}, --threads {options.threads}\n")
    print(table_heading(["Model", "plumb (ms)", "As ONNX (ms)", "LiteRT (ms)", "Speed"]))
    speeds = []
    with tempfile.TemporaryDirectory() as folder:
        twin = Path(folder) / "twin.onnx"
        for model in options.models:
            plumb("convert", model, "-o", twin)
            contenders = [(plumb_ms, model), (plumb_ms, twin), (litert_ms, model)]
            # They take turns, since the machine's speed drifts.
            rounds = [
                [measure(path, options.threads, options.runs) for measure, path in contenders]
                for _ in range(options.rounds)
            ]
            best = np.min(rounds, axis=0)
            speeds.append(best[2] / best[0])
            name = model.parent.name if model.stem == "model" else model.stem
            print(
                table_row([name, *(f"{each:.3f}" for each in best), f"{speeds[-1]:.2f}"]),
                flush=True,
            )
    print(f"\nThe geometric mean of the speeds is {statistics.geometric_mean(speeds):.2f}.")


if __name__ == "__main__":
    main()
