"""MNN, on a file from its own converter."""

import sys
from pathlib import Path

import MNN
import numpy as np
from measuring import Array
from zoo.fixed import Network

from runtimes.peer import PeerError, Runner, converted, run_converter

# The mnnconvert script and its Python wrapper send usage logs. The module beneath them does not.
CONVERTER = "import sys, _tools; _tools.mnnconvert(sys.argv)"
FILE = "model.mnn"


def version() -> str:
    return MNN.version()


def convert(network: Network) -> Path:
    def write(folder: Path) -> None:
        flags = ["-f", "ONNX", "--modelFile", network.model, "--MNNModel", FILE]
        run_converter([sys.executable, "-c", CONVERTER, *flags], folder / FILE)

    return converted(network, "mnn", write) / FILE


def load(network: Network, file: Path, threads: int) -> Runner:
    # Any lower precision lets it choose 16 bits where the CPU has them.
    settings = {"backend": "CPU", "precision": "high", "numThread": threads}
    manager = MNN.nn.create_runtime_manager((settings,))
    names = [network.input], list(network.entry.outputs)
    module = MNN.nn.load_module_from_file(
        str(file), *names, runtime_manager=manager, shape_mutable=False
    )
    # The module must not outlive its manager, nor an array the result that it was read from.
    alive = {"manager": manager}

    def run(sample: Array) -> list[Array]:
        is_float = sample.dtype == np.float32  # MNN's integers have 32 bits.
        array, kind = (sample, MNN.expr.float) if is_float else (np.int32(sample), MNN.expr.int)
        results = module.forward([MNN.expr.const(array, sample.shape, MNN.expr.NCHW, kind)])
        if not results:
            raise PeerError("it gives no outputs")
        alive["results"] = [MNN.expr.convert(result, MNN.expr.NCHW) for result in results]
        return [result.read() for result in alive["results"]]

    return run
