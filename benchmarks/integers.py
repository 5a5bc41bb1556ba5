"""Measures plumb's INT8 beside its FP32, and beside its peers on the same Q/DQ file.

ONNX Runtime's quantizer writes the file, so that no runtime is given a form made for it. plumb's
result must be as near to FP32 as ONNX Runtime's is. The runtimes then take turns, and each figure
is the median of the rounds' medians. It fails if INT8 ResNet-50 is not 1.3 times as fast as FP32.
"""

import logging
import statistics
import sys
from pathlib import Path

import numpy as np
import onnx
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
from networks import INPUT, OUTPUT
from onnxruntime import quantization
from peers import onnxruntime_runner, openvino_runner, parse_arguments, saved_networks

LEAST_GAIN = {"ResNet-50": 1.3}
SLACK_DB = 1.5


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, image: Array) -> None:
        self.samples = iter([{INPUT: image}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.samples, None)


def quantize(model: Path, image: Array) -> Path:
    """uint8 activations and per-channel int8 weights. A transformer's other nodes stay float."""
    quantized = model.with_suffix(".int8.onnx")
    is_transformer = any(node.op_type == "Softmax" for node in onnx.load(model).graph.node)
    quantization.quantize_static(
        model,
        quantized,
        OneSample(image),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "MatMul", "Gemm"] if is_transformer else None,
    )
    return quantized


def require_accuracy(model: Path, quantized: Path, sample: Path) -> None:
    expected = plumb_outputs(model, sample)[OUTPUT]
    own = sqnr_db(expected, plumb_outputs(quantized, sample)[OUTPUT])
    peer = sqnr_db(expected, onnxruntime_runner(quantized, np.load(sample), 1)())
    if own < peer - SLACK_DB:
        sys.exit(f"{model.stem}: plumb's INT8 is at {own:.1f} dB, and ONNX Runtime's at {peer:.1f}")


def measure(
    model: Path, quantized: Path, sample: Path, threads: int, rounds: int, runs: int
) -> list[float]:
    """Milliseconds for plumb's FP32, and for the INT8 of plumb, ONNX Runtime and OpenVINO."""
    image = np.load(sample)
    peers = [make(quantized, image, threads) for make in (onnxruntime_runner, openvino_runner)]
    flags = ("--input", sample, "--threads", threads, "--runs", runs)
    times = [
        [plumb("bench", file, *flags)["latency_ms"]["median"] for file in (model, quantized)]
        + [median_ms(run, runs) for run in peers]
        for _ in range(rounds)
    ]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    arguments = parse_arguments(__doc__)
    logging.disable(logging.WARNING)  # The quantizer's advice to preprocess.
    print(f"{processor()}\n")
    titles = ["Network", "Threads", "FP32 (ms)", "INT8 (ms)", "Gain"]
    print(table_heading([*titles, "ONNX Runtime INT8 (ms)", "OpenVINO INT8 (ms)"]))
    shortfalls = []
    for name, model, sample in saved_networks(arguments.networks):
        quantized = quantize(model, np.load(sample))
        require_accuracy(model, quantized, sample)
        for threads in arguments.threads:
            times = measure(model, quantized, sample, threads, arguments.rounds, arguments.runs)
            gain = times[0] / times[1]
            cells = [f"{figure:.1f}" for figure in (*times[:2], gain, *times[2:])]
            print(table_row([name, threads, *cells]), flush=True)
            if gain < LEAST_GAIN.get(name, 0):
                shortfalls.append(f"{name} gains only {gain:.2f} on {threads} thread(s)")
    if shortfalls:
        sys.exit("; ".join(shortfalls))


if __name__ == "__main__":
    main()
