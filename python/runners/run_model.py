"""Runs a model on ONNX Runtime, OpenVINO or LiteRT, for `plumb check --on`.

For each .npz in IN_DIR it writes one of that name in OUT_DIR, with every output. It needs only
NumPy and the runtime, on Python 3.8 or later, so it can be copied to a board.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import importlib.util
import json
import os
import re
import statistics
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    Arrays = dict[str, Any]
    Run = Callable[[Arrays], Arrays]

OPENVINO_HINTS = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}
CPU, CUDA, TENSORRT = (name + "ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
TF32 = "tf32"
LITERT_KERNELS = {
    "xnnpack": "AUTO",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
}

WITHOUT_ARITHMETIC = {"If", "Loop", "Scan", "Shape", "Size"}
SHAPE_ARITHMETIC = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Clip", "Floor", "Ceil"),
    *("Cast", "Equal", "Less", "Greater", "Not", "And", "Or", "Where", "ReduceProd", "Range"),
    *("Concat", "Split", "Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Transpose"),
    *("ConstantOfShape", "Expand", "Identity"),
}
LARGEST_SHAPE_BYTES = 256

WARM_UP_RUNS = 3
# Timing lasts for TIMING_SECONDS, within these counts of runs.
TIMING_SECONDS, FEWEST_TIMED_RUNS, MOST_TIMED_RUNS = 1, 5, 1000


@dataclass
class Job:
    model: Path
    target: str
    precision: str
    settings: dict[str, str]  # The user's own, which win over those chosen here.
    keeps_tf32: bool
    scratch: Path


class NotAvailableError(Exception):
    """No model could run here, so the failure says nothing about this one."""


def announce(description: str) -> None:
    """plumb quotes this line in its report."""
    print("runtime:", description, flush=True)


def admit_fallback(clause: str) -> None:
    """plumb then does not call the result a pass."""
    print("fallback:", clause, flush=True)


def choose_provider(wanted: str, available: list[str]) -> str:
    for provider in available:
        if provider.lower() in (wanted.lower(), wanted.lower() + "executionprovider"):
            return provider
    raise NotAvailableError(f"there is no provider '{wanted}', only {', '.join(available)}")


def provider_settings(provider: str, version: str, job: Job) -> dict[str, str]:
    # From 1.18, its packages have TensorRT 10, which obeys the model's types unless given a flag.
    is_recent = [int(part) for part in version.split(".")[:2]] >= [1, 18]
    if provider == TENSORRT and job.precision != "fp32" and not is_recent:
        return {f"trt_{job.precision}_enable": "True"}
    if provider == CUDA and is_recent and not job.keeps_tf32:
        return {"use_tf32": "0"}
    return {}


def is_bookkeeping(node: dict[str, Any]) -> bool:
    """Copies, control flow and arithmetic on shapes are left to the CPU by any provider."""
    if node["op_name"].startswith("Memcpy") or node["op_name"] in WITHOUT_ARITHMETIC:
        return True
    sizes = [int(node.get(key, 0)) for key in ("activation_size", "output_size")]
    return node["op_name"] in SHAPE_ARITHMETIC and max(sizes) <= LARGEST_SHAPE_BYTES


def report_placement(profile: Path, provider: str) -> None:
    events = json.loads(profile.read_text(encoding="utf-8", errors="replace"), strict=False)
    nodes = [each["args"] for each in events if "provider" in each.get("args", {})]
    others = [node for node in nodes if node["provider"] != provider]
    if len(others) < len(nodes):
        others = [node for node in others if not is_bookkeeping(node)]
    clauses = []
    for other in sorted({node["provider"] for node in others}):
        types = [node["op_name"] for node in others if node["provider"] == other]
        work = "every node" if len(types) == len(nodes) else ", ".join(sorted(set(types)))
        clauses.append(f"{other} ran {work}")
    if clauses:
        admit_fallback(" and ".join(clauses))


def open_onnxruntime(job: Job) -> Run:
    if not job.keeps_tf32:
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # The TensorRT provider has no switch of its own.
    import onnxruntime

    available = onnxruntime.get_available_providers()
    provider = choose_provider(job.target or "CPU", available)
    if provider == CPU and job.settings:
        raise NotAvailableError(f"{CPU} would ignore {', '.join(job.settings)}; name another")
    announce(f"ONNX Runtime {onnxruntime.__version__}, {provider}")
    own = provider_settings(provider, onnxruntime.__version__, job)
    providers = [(provider, {**own, **job.settings})]
    if provider == TENSORRT and CUDA in available:
        same_gpu = {"device_id": job.settings.get("device_id", "0")}
        providers.append(
            (CUDA, {**provider_settings(CUDA, onnxruntime.__version__, job), **same_gpu})
        )

    # A provider may start and then decline nodes. Only the profile tells, in every release.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.enable_profiling = is_profiling = provider != CPU
    options.profile_file_prefix = str(job.scratch / "profile")
    session = onnxruntime.InferenceSession(
        str(job.model), options, providers=providers, enable_fallback=False
    )
    if provider not in session.get_providers():
        raise NotAvailableError(f"{provider} did not start, and the CPU would have stood in for it")
    session.disable_fallback()
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        nonlocal is_profiling
        feed = {each.name: inputs[each.name] for each in session.get_inputs()}
        results = session.run(names, feed)
        if is_profiling:
            is_profiling = False
            report_placement(Path(session.end_profiling()), provider)
        return {name: results[position] for position, name in enumerate(names)}

    return run


def kind_of(device: str) -> str:
    """GPU for "GPU.1", and for "GPU(4)" in a list of devices."""
    return re.split(r"[.(]", device.strip("()"))[0]


def openvino_settings(mode: str, devices: list[str], job: Job) -> dict[str, str]:
    kinds = {kind_of(device) for device in devices}
    if "NPU" in kinds and job.precision in ("fp32", "bf16"):
        raise NotAvailableError(
            f"the NPU has no {job.precision}; choose --precision fp16, or int8, for it"
        )
    settings = {}
    # Left alone, it picks the narrowest type that the device is quick at. Between the layers of an
    # int8 model that is what users get, except that only some CPUs would pick bfloat16.
    if job.precision != "int8" or kinds == {"CPU"}:
        settings["INFERENCE_PRECISION_HINT"] = OPENVINO_HINTS.get(job.precision, "f32")
    if mode == "AUTO":
        # The CPU would run the first samples while the chosen device compiles.
        settings.update(ENABLE_STARTUP_FALLBACK="NO", ENABLE_RUNTIME_FALLBACK="NO")
    return {**settings, **job.settings}


def report_devices(mode: str, named: list[str], used: list[str]) -> None:
    """After the first, the devices of AUTO and HETERO are only stand-bys."""

    def is_used(device: str) -> bool:
        name = device.split("(")[0]
        return any(name in (each, kind_of(each)) or name == each + ".0" for each in used)

    idle = [device for device in (named if mode == "MULTI" else named[:1]) if not is_used(device)]
    if idle:
        admit_fallback(f"{', '.join(used)} ran every node, and {', '.join(idle)} none")


def open_openvino(job: Job) -> Run:
    # Importing OpenVINO would otherwise load its converter, which reports usage to its makers.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    sys.modules["openvino.tools.mo"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    device = (job.target or "CPU").upper()
    mode, _, listed = device.partition(":")
    is_virtual = mode in ("AUTO", "HETERO", "MULTI")
    if not is_virtual and kind_of(mode) not in map(kind_of, core.available_devices):
        found = ", ".join(core.available_devices)
        raise NotAvailableError(f"there is no device '{device}', only {found}")
    named = [each for each in listed.split(",") if each and not each.startswith("-")]
    description = f"OpenVINO {openvino.get_version().split('-')[0]}, {device}"
    announce(description)

    # Unless it is named, AUTO leaves the NPU alone.
    unnamed = [each for each in core.available_devices if kind_of(each) != "NPU"]
    settings = openvino_settings(mode, (named or unnamed) if is_virtual else [device], job)
    compiled = core.compile_model(str(job.model), device, settings)
    if is_virtual:
        used = list(compiled.get_property("EXECUTION_DEVICES"))
        announce(f"{description}, running on {', '.join(used)}")
        report_devices(mode, named, used)
    elif job.precision != "int8":
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        announce(f"{description}, computing in {precision}")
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


def import_litert() -> Any:
    """Boards often have only the older package, under its former name."""
    try:
        return importlib.import_module("ai_edge_litert.interpreter")
    except ImportError:
        if importlib.util.find_spec("tflite_runtime") is None:
            raise
    return importlib.import_module("tflite_runtime.interpreter")


def report_delegation(interpreter: Any, delegate: str) -> None:
    """A delegate's nodes come last in the list, beside those that they have replaced."""
    writers = {tensor: op for op in interpreter._get_ops_details() for tensor in op["outputs"]}
    pending = [detail["index"] for detail in interpreter.get_output_details()]
    running = {}
    while pending:
        op = writers.get(pending.pop())
        if op is not None and op["index"] not in running:
            running[op["index"]] = op["op_name"]
            pending.extend(op["inputs"])
    left = sorted(set(running.values()) - {"DELEGATE", "DEQUANTIZE", "QUANTIZE"})
    if left or "DELEGATE" not in running.values():
        admit_fallback(f"the CPU ran {', '.join(left) or 'every node'}, which {delegate} declined")


def open_litert(job: Job) -> Run:
    litert = import_litert()
    kernels = job.target or "xnnpack"
    is_library = kernels.lower() not in LITERT_KERNELS
    if job.settings and not is_library:
        raise NotAvailableError(f"{kernels} would ignore {', '.join(job.settings)}")
    try:
        if is_library:
            ctypes.CDLL(kernels)  # LiteRT would bury the reason under a traceback of its own.
        delegates = [litert.load_delegate(kernels, job.settings)] if is_library else []
    except (OSError, ValueError) as error:
        choices = ", ".join(LITERT_KERNELS)
        raise NotAvailableError(f"{error}; choose {choices} or a delegate's library") from error
    package = sys.modules[litert.__package__]
    announce(f"LiteRT {getattr(package, '__version__', '')}, {kernels}")
    resolver = LITERT_KERNELS["builtin" if is_library else kernels.lower()]
    interpreter = litert.Interpreter(
        model_path=str(job.model),
        experimental_delegates=delegates,
        experimental_op_resolver_type=getattr(litert.OpResolverType, resolver),
    )
    if is_library:
        report_delegation(interpreter, Path(kernels).name)

    def run(inputs: Arrays) -> Arrays:
        given = [each for each in interpreter.get_input_details() if each["name"] in inputs]
        for detail in given:
            if tuple(detail["shape"]) != inputs[detail["name"]].shape:
                interpreter.resize_tensor_input(detail["index"], inputs[detail["name"]].shape)
        interpreter.allocate_tensors()
        interpreter.reset_all_variables()
        for detail in given:
            interpreter.set_tensor(detail["index"], inputs[detail["name"]])
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        return {each["name"]: interpreter.get_tensor(each["index"]) for each in outputs}

    return run


def parse_settings(options: list[str]) -> dict[str, str]:
    pairs = [option.partition("=") for option in options if option != TF32]
    if not all(name and equals for name, equals, _ in pairs):
        raise NotAvailableError(f"a runtime option is NAME=VALUE, or the word {TF32}")
    return {name: value for name, _, value in pairs}


def report_latency(run: Run, sample: Arrays) -> None:
    """plumb shows this median in its table of what each step of a repair costs."""
    for _ in range(WARM_UP_RUNS):
        run(sample)
    seconds: list[float] = []
    end = time.perf_counter() + TIMING_SECONDS
    while len(seconds) < (MOST_TIMED_RUNS if time.perf_counter() < end else FEWEST_TIMED_RUNS):
        start = time.perf_counter()
        run(sample)
        seconds.append(time.perf_counter() - start)
    print("latency:", 1e3 * statistics.median(seconds), flush=True)


def with_feedback(run: Run, pairs: list[dict[str, Any]]) -> Run:
    """A step of a generation has no cache of its own, and gets what the steps before it gave."""
    cache: Arrays = {}

    def run_step(inputs: Arrays) -> Arrays:
        results = run({**cache, **inputs})
        for pair in pairs:
            present = results.pop(pair["output"])
            if pair["input"] in inputs or not pair["is_settled"]:
                cache[pair["input"]] = present
        return results

    return run_step


def run_folder(run: Run, inputs: Path, outputs: Path) -> None:
    import numpy as np

    feedback = inputs / "feedback.json"
    if feedback.exists():
        run = with_feedback(run, json.loads(feedback.read_text(encoding="utf-8")))
    is_timed = os.environ.get("PLUMB_TIMING") == "1"
    for position, sample in enumerate(sorted(inputs.glob("*.npz"))):
        with np.load(sample) as arrays:
            feed = dict(arrays)
        if is_timed and position == 0:
            report_latency(run, feed)
        results = run(feed)
        # Not np.savez, which cannot take a tensor named "file".
        with zipfile.ZipFile(outputs / sample.name, "w") as archive:
            for name, array in results.items():
                with archive.open(name + ".npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def main() -> int:
    runtimes = {"onnxruntime": open_onnxruntime, "openvino": open_openvino, "litert": open_litert}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=runtimes)
    parser.add_argument("--target", default="", help="the provider, device or delegate")
    parser.add_argument("--precision", default=os.environ.get("PLUMB_PRECISION", "fp32"))
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"an option of the provider or a property of the device; {TF32} leaves TF32 on",
    )
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("inputs", type=Path, metavar="IN_DIR")
    parser.add_argument("outputs", type=Path, metavar="OUT_DIR")
    arguments = parser.parse_args()
    try:
        settings = parse_settings(arguments.option)
        keeps_tf32 = TF32 in arguments.option or settings.get("use_tf32") == "1"
        # Beside the outputs, it is removed with them even if this process is killed.
        arguments.outputs.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=arguments.outputs) as scratch:
            job = Job(
                arguments.model,
                arguments.target,
                arguments.precision,
                settings,
                keeps_tf32,
                Path(scratch),
            )
            run_folder(runtimes[arguments.runtime](job), arguments.inputs, arguments.outputs)
    except ImportError as error:
        package = "ai-edge-litert" if arguments.runtime == "litert" else arguments.runtime
        advice = f"install it with `pip install {package}`, or choose another Python"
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
