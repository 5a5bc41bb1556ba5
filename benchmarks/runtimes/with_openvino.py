"""OpenVINO, which reads the ONNX file itself."""

import sys
from pathlib import Path

from measuring import Array
from zoo.fixed import Network

from runtimes.peer import Runner

# Importing OpenVINO would otherwise load its model converter, which reports usage to its makers.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
import openvino  # noqa: E402


def version() -> str:
    return openvino.get_version().split("-")[0]


def convert(network: Network) -> Path:
    return network.model


def load(network: Network, file: Path, threads: int) -> Runner:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # On some CPUs it would choose 16 bits.
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
    }
    request = openvino.Core().compile_model(str(file), "CPU", settings).create_infer_request()
    outputs = network.entry.outputs

    def run(sample: Array) -> list[Array]:
        results = request.infer([sample], share_inputs=True, share_outputs=True)
        return [results[name] for name in outputs]

    return run
