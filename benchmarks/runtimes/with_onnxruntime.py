"""ONNX Runtime, on its own CPU kernels."""

from pathlib import Path

import onnxruntime
from zoo.fixed import Network

from runtimes.peer import Runner


def version() -> str:
    return onnxruntime.__version__


def convert(network: Network) -> Path:
    return network.model


def load(network: Network, file: Path, threads: int, *, as_written: bool = False) -> Runner:
    """`as_written` runs each node by itself, and so a quantized layer in floats."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if as_written:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
    name, outputs = network.input, list(network.entry.outputs)
    return lambda sample: session.run(outputs, {name: sample})
