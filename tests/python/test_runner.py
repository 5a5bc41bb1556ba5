"""The runner's choices for ONNX Runtime's providers and OpenVINO's devices. Where the hardware is
missing, a stand-in records what the runner asks for, and the CPU does the work."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import onnxruntime
import openvino
import pytest
from conftest import ROOT
from foreign import around, conv, real

CPU, CUDA, TENSORRT = (name + "ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))


def check(plumb, runtime, *flags):
    model, data = around(conv).save(plumb.folder)
    return plumb("check", model, "--input", data, *real(runtime), *flags)


@pytest.fixture
def runner(tmp_path, monkeypatch, capsys):
    """Runs it in this process, and gives its exit status and what it printed."""
    spec = importlib.util.spec_from_file_location("runner", ROOT / "python/runners/run_model.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "runner", module)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    spec.loader.exec_module(module)
    monkeypatch.setattr(os, "environ", {})
    model, data = around(conv).save(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["", *words, *map(str, [model, data, tmp_path / "out"])])
        return module.main(), "".join(capsys.readouterr())

    return run


@pytest.fixture
def gpu(monkeypatch):
    """An ONNX Runtime with NVIDIA's providers. Its profile lists the class's `nodes`."""

    class Session(onnxruntime.InferenceSession):
        nodes = ((TENSORRT, "TRTKernel_0", 4096),)

        def __init__(self, model, options, providers, **_):
            Session.asked = dict(providers)
            Session.tf32_override = os.environ.get("NVIDIA_TF32_OVERRIDE")
            super().__init__(model, options, [CPU])

        def get_providers(self):
            return [*self.asked, CPU]

        def end_profiling(self):
            path = Path(super().end_profiling())
            keys = ("provider", "op_name", "output_size")
            events = [{"args": dict(zip(keys, map(str, n), strict=True))} for n in self.nodes]
            path.write_text(json.dumps(events))
            return str(path)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    return Session


@pytest.mark.skipif(
    "AzureExecutionProvider" not in onnxruntime.get_available_providers(),
    reason="needs a provider that starts and has no kernels",
)
def test_a_provider_that_ran_nothing_is_no_pass(plumb):
    reply = check(plumb, "onnxruntime:azure")
    assert f"{CPU} ran every node" in reply.report["runtime"]["name"]
    reply.expect(3)


@pytest.mark.parametrize(
    ("others", "line"),
    [
        ([(CPU, "Shape", 32), (CPU, "Gather", 8), (CUDA, "MemcpyToHost", 4096)], None),
        ([(CPU, "Gather", 4096)], f"{CPU} ran Gather"),
        ([(CPU, "Softmax", 8), (CUDA, "Conv", 4096)], f"{CPU} ran Softmax and {CUDA} ran Conv"),
    ],
)
def test_only_real_work_counts_as_left_to_another_provider(runner, gpu, others, line):
    gpu.nodes = [*gpu.nodes, *others]
    status, output = runner("onnxruntime", "--target=tensorrt")
    assert status == 0
    assert output.splitlines()[1:] == ([f"fallback: {line}"] if line else [])


@pytest.mark.parametrize(("version", "flags"), [("1.17.1", ["trt_fp16_enable"]), ("1.18.0", [])])
def test_the_tensorrt_provider_obeys_types_where_it_can(runner, gpu, monkeypatch, version, flags):
    monkeypatch.setattr(onnxruntime, "__version__", version)
    assert runner("onnxruntime", "--target=tensorrt", "--precision=fp16")[0] == 0
    assert list(gpu.asked) == [TENSORRT, CUDA]
    assert list(gpu.asked[TENSORRT]) == flags
    assert gpu.tf32_override == "0"


def test_provider_options_are_passed_on(runner, gpu):
    runner("onnxruntime", "--target=tensorrt", "--option=device_id=1", "--option=tf32")
    assert gpu.asked == {TENSORRT: {"device_id": "1"}, CUDA: {"device_id": "1"}}
    assert gpu.tf32_override is None


def test_the_tensorrt_provider_gets_tensorrts_limits(plumb):
    check(plumb, "onnxruntime:tensorrt", "--precision", "int16").expect(2, "TensorRT has no")


@pytest.fixture
def devices(monkeypatch):
    """An OpenVINO that lists a GPU and an NPU, and gives their work to the CPU."""

    class Core(openvino.Core):
        available_devices = ("CPU", "GPU", "NPU")

        def compile_model(self, model, _device, settings):
            Core.asked = settings
            return super().compile_model(model, "CPU")

    monkeypatch.setattr(openvino, "Core", Core)
    return Core


@pytest.mark.parametrize(
    ("device", "precision", "hint"),
    [("NPU", "fp16", "f16"), ("NPU", "int8", None), ("GPU", "int8", None), ("CPU", "int8", "f32")],
)
def test_the_hint_is_one_that_the_device_takes(runner, devices, device, precision, hint):
    assert runner("openvino", f"--target={device}", f"--precision={precision}")[0] == 0
    assert devices.asked.get("INFERENCE_PRECISION_HINT") == hint


@pytest.mark.usefixtures("devices")
def test_float32_on_an_npu_is_refused_with_the_reason(runner):
    status, output = runner("openvino", "--target=NPU")
    assert status == os.EX_CONFIG
    assert "--precision fp16" in output


@pytest.mark.usefixtures("devices")
@pytest.mark.parametrize(
    ("target", "is_idle"),
    [("AUTO:GPU,CPU", True), ("MULTI:CPU,GPU", True), ("HETERO:CPU,GPU", False), ("AUTO", False)],
)
def test_a_named_device_that_stayed_idle_is_admitted(runner, target, is_idle):
    output = runner("openvino", f"--target={target}")[1]
    assert ("fallback: CPU ran every node, and GPU none" in output) == is_idle


def test_properties_reach_openvino_and_the_device_is_named(plumb):
    reply = check(plumb, "openvino:AUTO", "--runtime-option", "PERFORMANCE_HINT=LATENCY").expect(0)
    assert reply.report["runtime"]["name"].endswith("running on CPU, with PERFORMANCE_HINT")


@pytest.mark.parametrize(
    ("runtime", "option", "phrase"),
    [
        ("openvino", "PERFORMANCE_HINT=hunter2", "Wrong value hunter2"),
        ("openvino", "hunter2", "NAME=VALUE"),
        ("onnxruntime", "key=hunter2", "would ignore key"),
    ],
)
def test_a_wrong_option_is_refused_and_its_value_kept_from_the_report(
    plumb, runtime, option, phrase
):
    assert "hunter2" not in str(
        check(plumb, runtime, "--runtime-option", option).expect(2, phrase).report
    )
