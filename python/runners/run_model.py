"""Runs an ONNX model on ONNX Runtime or OpenVINO, for `plumb check --on`.

For each .npz in IN_DIR it writes one of that name in OUT_DIR, with every output. It needs only
NumPy and the runtime, on Python 3.8 or later, so it can be copied to a board.
"""

from __future__ import annotations

import argparse
import os
import sys
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    Arrays = dict[str, Any]
    Run = Callable[[Arrays], Arrays]

OPENVINO_HINTS = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


class NotAvailableError(Exception):
    """No model could run here, so the failure says nothing about this one."""


def announce(description: str) -> None:
    """plumb quotes this line in its report."""
    print("runtime:", description, flush=True)


def choose_provider(wanted: str, available: list[str]) -> str:
    for provider in available:
        if provider.lower() in (wanted.lower(), wanted.lower() + "executionprovider"):
            return provider
    raise NotAvailableError(f"there is no provider '{wanted}', only {', '.join(available)}")


def open_onnxruntime(model: Path, target: str, precision: str) -> Run:
    import onnxruntime

    provider = choose_provider(target or "CPU", onnxruntime.get_available_providers())
    announce(f"ONNX Runtime {onnxruntime.__version__}, {provider}")
    settings: dict[str, str] = {}
    if provider == "TensorrtExecutionProvider" and precision != "fp32":
        settings[f"trt_{precision}_enable"] = "True"
    if provider == "CUDAExecutionProvider" and has_tf32_switch(onnxruntime.__version__):
        settings["use_tf32"] = "0"

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        str(model), options, providers=[(provider, settings)], enable_fallback=False
    )
    if provider not in session.get_providers():
        raise NotAvailableError(f"{provider} did not start, and the CPU would have stood in for it")
    session.disable_fallback()
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        feed = {each.name: inputs[each.name] for each in session.get_inputs()}
        results = session.run(names, feed)
        return {name: results[position] for position, name in enumerate(names)}

    return run


def has_tf32_switch(version: str) -> bool:
    return [int(part) for part in version.split(".")[:2]] >= [1, 18]


def open_openvino(model: Path, target: str, precision: str) -> Run:
    # Importing OpenVINO would otherwise load its converter, which reports usage to its makers.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    sys.modules["openvino.tools.mo"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    device = (target or "CPU").upper()
    kinds = {each.split(".")[0] for each in core.available_devices}
    if device.split(":")[0].split(".")[0] not in {*kinds, "AUTO", "HETERO", "MULTI"}:
        found = ", ".join(core.available_devices)
        raise NotAvailableError(f"there is no device '{device}', only {found}")
    description = f"OpenVINO {openvino.get_version().split('-')[0]}, {device}"
    announce(description)

    # Left alone, it picks the narrowest type that the device is quick at.
    hint = OPENVINO_HINTS.get(precision, "f32")
    compiled = core.compile_model(str(model), device, {"INFERENCE_PRECISION_HINT": hint})
    if device in core.available_devices and precision != "int8":
        used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        announce(f"{description}, computing in {used}")
    request = compiled.create_infer_request()

    def run(inputs: Arrays) -> Arrays:
        feed = {
            name: inputs[name]
            for port in compiled.inputs
            for name in port.get_names() & inputs.keys()
        }
        results = request.infer(feed)
        return {name: results[port] for port in compiled.outputs for name in port.get_names()}

    return run


def run_folder(run: Run, inputs: Path, outputs: Path) -> None:
    import numpy as np

    outputs.mkdir(parents=True, exist_ok=True)
    for sample in sorted(inputs.glob("*.npz")):
        with np.load(sample) as arrays:
            results = run(dict(arrays))
        # Not np.savez, which cannot take a tensor named "file".
        with zipfile.ZipFile(outputs / sample.name, "w") as archive:
            for name, array in results.items():
                with archive.open(name + ".npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def main() -> int:
    runtimes = {"onnxruntime": open_onnxruntime, "openvino": open_openvino}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=runtimes)
    parser.add_argument("--target", default="", help="the provider or device; by default the CPU")
    parser.add_argument("--precision", default=os.environ.get("PLUMB_PRECISION", "fp32"))
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("inputs", type=Path, metavar="IN_DIR")
    parser.add_argument("outputs", type=Path, metavar="OUT_DIR")
    arguments = parser.parse_args()
    try:
        run = runtimes[arguments.runtime](arguments.model, arguments.target, arguments.precision)
        run_folder(run, arguments.inputs, arguments.outputs)
    except ImportError as error:
        advice = (
            f"install it with `pip install {arguments.runtime}`, or choose another with --python"
        )
        print(f"{sys.executable} lacks a module ({error}); {advice}", file=sys.stderr)
        return os.EX_CONFIG
    except NotAvailableError as error:
        print(error, file=sys.stderr)
        return os.EX_CONFIG
    except Exception as error:  # The runtime's own words say more than a traceback through ours.
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
