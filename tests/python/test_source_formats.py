"""TFLite and OpenVINO IR files on their own runtimes, as sources of repairs, and with real data."""

import numpy as np
import openvino_models
import pytest
from foreign import real
from models import sqnr_db
from openvino_models import F32, ops, ov
from PIL import Image
from tflite_models import TfliteBuilder, conv, run_litert


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.3, shape).astype(np.float32)


@pytest.fixture
def tflite(tmp_path):
    net = TfliteBuilder()
    y = net.input("image", (1, 8, 8, 3))
    for index, reads in enumerate([3, 6, 6]):
        weights, window = noise(6, 3, 3, reads, seed=index), conv(activation="RELU")
        y = net.op("CONV_2D", y, weights, noise(6), options=window, name=f"conv{index}")
    np.save(tmp_path / "x.npy", noise(1, 8, 8, 3))
    return net.save(tmp_path / "model.tflite", y)


@pytest.fixture
def ir(tmp_path):
    ov.serialize(openvino_models.small_network(), tmp_path / "model.xml")
    np.save(tmp_path / "x.npy", noise(1, 3, 12, 12))
    return tmp_path / "model.xml"


@pytest.mark.parametrize("kernels", ["", ":builtin", ":reference"])
def test_litert_passes_with_and_without_its_delegate(plumb, tflite, kernels):
    report = (
        plumb("check", tflite, "--input", "x.npy", "--layers", *real("litert" + kernels))
        .expect(0)
        .report
    )
    assert report["runtime"]["name"].endswith(kernels[1:] or "xnnpack")
    assert {"conv0", "conv1", "conv2"} <= {
        layer["node"].split("/")[0] for layer in report["layers"]
    }


def test_what_litert_cannot_be_asked_is_refused(plumb, tflite, echo):
    flags = ["--input", "x.npy", *real("litert")]
    plumb("check", echo((1, 8, 8, 3)), *flags).expect(2, ".tflite")
    plumb("fix", tflite, *flags, "--precision", "fp16", "-o", "a.onnx").expect(2, "Leave out --on")
    plumb("check", tflite, "--input", "x.npy", *real("litert:gpu")).expect(
        2, "a delegate's library"
    )


FLAWED = {
    "litert": """
from ai_edge_litert.interpreter import Interpreter
get_tensor = Interpreter.get_tensor
def flawed(self, index):
    names = {each["index"]: each["name"] for each in self.get_tensor_details()}
    sources = {each["name"] for each in self.get_input_details()}
    is_late = names[index] in ("conv1", "conv2") and "conv1" not in sources
    return get_tensor(self, index) * (2 if is_late else 1)
Interpreter.get_tensor = flawed
""",
    "openvino": """
import sys
sys.modules["openvino.tools.ovc"] = None
import openvino as ov
compile_model = ov.Core.compile_model
def flawed(self, path, *rest):
    assert str(path).endswith(".xml")
    model = self.read_model(path)
    for node in model.get_ops():
        if node.get_type_name() == "GroupConvolution":
            twice = ov.opset13.add(node.input_value(0), node.input_value(0))
            node.input(0).replace_source_output(twice.output(0))
    return compile_model(self, model, *rest)
ov.Core.compile_model = flawed
""",
}


@pytest.fixture
def flaw(tmp_path, monkeypatch):
    """Makes the runtime's own Python package double one layer's result."""

    def plant(runtime):
        (tmp_path / "site").mkdir()
        (tmp_path / "site" / "sitecustomize.py").write_text(FLAWED[runtime], encoding="utf-8")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
        return real(runtime)

    return plant


def test_a_fault_of_litert_is_found_in_cuts_of_the_file(plumb, tflite, flaw):
    ((cause, node),) = plumb("check", tflite, "--input", "x.npy", *flaw("litert")).expect(1).causes
    assert (cause, node.split("/")[0]) == ("miscompute", "conv1")


def test_openvino_is_given_the_ir_and_cuts_of_it(plumb, ir, flaw):
    plumb("check", ir, "--input", "x.npy", *real("openvino")).expect(0)
    flags = ["--input", "x.npy", *flaw("openvino")]
    assert plumb("check", ir, *flags).expect(1).causes == [("miscompute", "depthwise")]

    plumb("reduce", ir, *flags, "--real-weights", "-o", "report").expect(0)
    kinds = [
        node.get_type_name()
        for node in ov.Core().read_model(plumb.folder / "report/model.xml").get_ops()
    ]
    assert "GroupConvolution" in kinds and "Convolution" not in kinds


def overflowing_ir(path):
    """Two layers, of which the first is thousands of times too large and the second too small."""
    x = ops.parameter([4, 16], F32, name="x")
    x.output(0).set_names({"x"})
    y = ops.relu(ops.matmul(x, noise(16, 16) * np.float32(3e3), False, False))
    y = ops.matmul(y, noise(16, 16, seed=1) / np.float32(3e2), False, False)
    y.output(0).set_names({"y"})
    ov.serialize(ov.Model([y], [x]), path)


def test_a_repair_of_constants_is_written_back_as_an_ir(plumb):
    overflowing_ir(plumb.folder / "model.xml")
    x = noise(4, 16) * 100
    np.save(plumb.folder / "x.npy", x)
    flags = ["--input", "x.npy", "--precision", "fp16"]
    plumb("check", "model.xml", *flags).expect(1, "overflow")
    plumb("fix", "model.xml", *flags, "-o", "fixed.xml").expect(0)
    plumb("check", "fixed.xml", *flags).expect(0)

    hint = {"INFERENCE_PRECISION_HINT": "f32"}
    before, after = (
        ov.compile_model(plumb.folder / name, "CPU", hint)(x)[0]
        for name in ["model.xml", "fixed.xml"]
    )
    assert sqnr_db(before, after) > 100


def test_a_bias_that_was_zeroed_is_written_back(plumb):
    def save(name, bias):
        x = ops.parameter([1, 3, 8, 8], F32)
        y = ops.add(openvino_models.window("Convolution", noise(4, 3, 3, 3))(x), bias)
        ov.serialize(ov.Model([y], [x]), plumb.folder / name)

    save("a.xml", noise(1, 4, 1, 1))
    save("b.xml", noise(1, 4, 1, 1) * 0)
    np.save(plumb.folder / "x.npy", noise(1, 3, 8, 8))
    plumb("fix", "b.xml", "--reference", "a.xml", "--input", "x.npy", "-o", "fixed.xml").expect(0)
    assert noise(4).tobytes() in (plumb.folder / "fixed.bin").read_bytes()


def test_a_format_is_written_only_from_itself(plumb, tflite):
    flags = ["--input", "x.npy", "--precision", "fp16", "-o", "fixed.xml"]
    plumb("fix", tflite, *flags).expect(2, "end the name with .onnx")
    assert not list(plumb.folder.glob("fixed*"))


@pytest.fixture
def quantized_input(tmp_path):
    """Its int8 input stands for -1 to 1, and it gives those reals."""
    net = TfliteBuilder()
    x = net.input("x", (1, 2, 2, 3), np.int8, scale=1 / 128)
    return net.save(tmp_path / "levels.tflite", net.op("DEQUANTIZE", x, dtype=np.float32, name="y"))


def test_floats_are_quantized_for_an_input_that_stands_for_them(plumb, quantized_input):
    x = noise(1, 2, 2, 3)
    expected = run_litert(quantized_input, {"x": np.round(x * 128).astype(np.int8)})
    np.testing.assert_array_equal(plumb.run(quantized_input, {"x": x})["y"], expected["y"])


@pytest.mark.parametrize("flags", [[], ["--mean", "128", "--scale", "1/128"], ["--mean", "128"]])
def test_pixels_fill_a_quantized_input(plumb, quantized_input, flags):
    pixels = np.arange(0, 240, 20, dtype=np.uint8).reshape(2, 2, 3)
    Image.fromarray(pixels).save(plumb.folder / "a.png")
    outputs = plumb.run_files(quantized_input, "--input", "a.png", *flags)["a"]
    np.testing.assert_array_equal(outputs["y"][0], (pixels - 128.0) / 128)
