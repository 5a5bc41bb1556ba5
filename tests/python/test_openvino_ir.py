"""OpenVINO IRs, judged by OpenVINO and ONNX Runtime."""

import re

import numpy as np
import onnx
import openvino as ov
import pytest
from exports import assert_same_outputs, converted, operators_of, run_onnxruntime
from openvino_cases import CASES, NEED_SIZES, case_model
from openvino_models import (
    F32,
    IMAGE,
    interpolate,
    model_of,
    noise,
    ops,
    pool,
    recurrent,
    small_network,
)

EXACT = {
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    "INFERENCE_NUM_THREADS": 1,
}
CORE = ov.Core()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xml"


def run_openvino(path, inputs):
    results = CORE.compile_model(path, "CPU", EXACT)(inputs)
    return {max(port.names): value for port, value in results.items()}


def assert_agrees(plumb, path, inputs, expected=None, **tolerances):
    expected = expected or run_openvino(path, inputs)
    assert_same_outputs(plumb.run(path, inputs), expected, **tolerances)
    assert_same_outputs(run_onnxruntime(converted(plumb, path), inputs), expected, **tolerances)


@pytest.mark.parametrize("name", CASES)
def test_operations_agree_with_openvino_for_fixed_and_open_sizes(plumb, path, name):
    inputs = {"x": noise(*IMAGE)}
    ov.serialize(case_model(name), path)
    expected = run_openvino(path, inputs)
    assert_agrees(plumb, path, inputs, expected)
    opened = path.with_name("open.xml")
    ov.serialize(case_model(name, [-1, IMAGE[1], -1, -1]), opened)
    if name.startswith(NEED_SIZES):
        plumb("build", opened, "-o", "m.plumb").expect(2, "plumb cannot run")
    else:
        assert_agrees(plumb, opened, inputs, expected)


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("as_float16", [False, True])
def test_a_network_runs_from_its_files_and_its_engine(plumb, path, is_quantized, as_float16):
    ov.save_model(small_network(is_quantized=is_quantized), path, compress_to_fp16=as_float16)
    inputs = {"image": noise(1, 3, 12, 12)}
    assert_agrees(plumb, path, inputs, tolerance=0.03 if is_quantized else 1e-4)
    plumb("build", path, "-o", "m.plumb").expect(0)
    assert_same_outputs(plumb.run("m.plumb", inputs), plumb.run(path, inputs), tolerance=0)
    model = converted(plumb, path)
    assert not {"Transpose", "Cast"} & set(operators_of(model))
    assert {"stem", "depthwise", "sum", "dense"} <= {node.name for node in model.graph.node}


@pytest.mark.parametrize("has_bytes", [False, True])
def test_quantized_layers_run_on_integers(plumb, path, has_bytes):
    ov.serialize(small_network(is_quantized=True, has_bytes=has_bytes), path)
    assert_agrees(plumb, path, {"image": noise(1, 3, 12, 12)}, tolerance=0.03)
    layers = plumb("bench", path, "--layers", "--runs", "1").expect(0).report["layers"]
    kernels = [layer["kernel"] for layer in layers if layer["macs"] > 0]
    assert kernels == ["integer conv", "integer depthwise", "integer matmul"]


def test_sizes_may_be_open_or_bounded(plumb, path):
    ov.serialize(small_network([ov.Dimension(1, 4), 3, -1, -1]), path)
    for shape in ([2, 3, 9, 12], [1, 3, 6, 7]):
        assert_agrees(plumb, path, {"image": noise(*shape)})


def test_a_model_can_be_cut_at_any_tensor(plumb, path):
    model, inputs = small_network(), {"image": noise(1, 3, 12, 12)}
    ov.serialize(model, path)
    model.add_outputs(["stem", "sum"])
    ov.serialize(model, path.with_name("all.xml"))
    expected = run_openvino(path.with_name("all.xml"), inputs)
    outputs = plumb.run(path, inputs, *(f"--output={name}" for name in expected))
    assert_same_outputs(outputs, expected)
    tail = converted(plumb, path, "--from", "sum")
    assert [each.name for each in tail.graph.input] == ["sum"]
    assert_same_outputs(run_onnxruntime(tail, expected), {"logits": expected["logits"]})


def test_a_tensor_answers_to_each_of_its_names(plumb, path):
    x = ops.parameter(IMAGE, F32, name="x")
    inner = ops.relu(x)
    inner.output(0).set_names({"17", "a,b", "features"})
    ov.serialize(model_of(ops.negative(inner), [x]), path)
    for name in ("17", "features"):
        outputs = plumb.run(path, {"x": noise(*IMAGE)}, f"--output={name}")
        assert_same_outputs(outputs, {name: noise(*IMAGE).clip(0)})


def test_version_10_calls_tensors_after_their_layers(plumb, path):
    ov.serialize(small_network(), path, version="IR_V10")
    inputs = {"image": noise(1, 3, 12, 12)}
    expected = run_openvino(path, inputs)
    path.write_text(re.sub(r' (output_)?names="\w*"', "", path.read_text()))
    assert 'version="10"' in path.read_text()
    assert_same_outputs(plumb.run(path, inputs), expected)


def test_unsupported_layers_are_listed_at_once_and_can_be_cut_off(plumb, path):
    x = ops.parameter(IMAGE, F32, name="x")
    start = ops.relu(x, name="start")
    y = ops.softmax(ops.region_yolo(start, 1, 2, 1, False, [0], 1, 3, name="first"), 1)
    y = ops.reduce_mean(ops.reorg_yolo(ops.tile(y, [3, 1, 1]), [3], name="second"), [2, 3])
    ov.serialize(model_of(ops.bucketize(y, ops.constant(F32([0, 1])), name="third"), [x]), path)
    reply = plumb("build", path, "-o", "m.plumb")
    reply.expect(2, "RegionYolo", "ReorgYolo", "Bucketize", "'first'", "'second'", "'third'")
    assert not re.search("Soft[Mm]ax|Tile|ReduceMean", reply.text)
    outputs = plumb.run(path, {"x": noise(*IMAGE)}, "--output=start")
    assert_same_outputs(outputs, {"start": noise(*IMAGE).clip(0)})


REFUSED = {
    "'antialias'": interpolate("linear", antialias=True),
    "'pads_begin'": interpolate("nearest", pads_begin=[0, 0, 1, 1]),
    "'clip'": recurrent("LSTM", "forward", clip=0.5),
    "only padding": pool("MaxPool", rounding_type="ceil", kernel=[2, 2], pads_begin=[1, 1]),
    "single pixel": lambda x: ops.interpolate(
        x, [1], "cubic", "sizes", coordinate_transformation_mode="pytorch_half_pixel", axes=[3]
    ),
    "output 1 of MaxPool": lambda x: pool("MaxPool", 8)(x).get_node(),
    "booleans only": lambda x: ops.bitwise_not(ops.convert(x, np.int32)),
    "perhaps only because": lambda x: ops.shuffle_channels(ops.grn(x, 0.1), 1, 2),
    "kept between runs": lambda x: ops.read_value(x, "state"),
}


@pytest.mark.parametrize("phrase", REFUSED)
def test_what_would_differ_from_openvino_is_refused(plumb, path, phrase):
    x = ops.parameter(IMAGE, F32, name="x")
    ov.serialize(model_of(REFUSED[phrase](x), [x]), path)
    plumb("build", path, "-o", "m.plumb").expect(2, phrase)


DAMAGE = {
    "version '7'": ('version="11"', 'version="7"'),
    "cut short or damaged": ("</layers>", ""),
    "two layers have the id": ('<layer id="1"', '<layer id="0"'),
    "none with that id": ('from-layer="0"', 'from-layer="99"'),
    "has no output port": ('from-port="0"', 'from-port="7"'),
    "no edge leads": ("<edge ", "<gone "),
    "form a cycle": ('from-layer="0" from-port="0"', 'from-layer="2" from-port="2"'),
    "another model's": ('offset="0"', 'offset="99999"'),
    "it has 432 bytes": ('shape="4, 3, 3, 3"', 'shape="40, 3, 3, 3"'),
    "'strides' is": ('strides="2, 1"', 'strides="2, 0"'),
    "where it needs a whole number": ('strides="2, 1"', 'strides="two, 1"'),
    "not in 'opset99'": ('"Convolution" version="opset1"', '"Convolution" version="opset99"'),
}


@pytest.mark.parametrize("phrase", DAMAGE)
def test_a_damaged_file_is_explained(plumb, path, phrase):
    ov.serialize(small_network(), path)
    path.write_text(path.read_text().replace(*DAMAGE[phrase], 1))
    plumb("build", path, "-o", "m.plumb").expect(2, phrase)


def test_weights_may_lie_elsewhere(plumb, path):
    ov.serialize(small_network(), path)
    inputs = {"image": noise(1, 3, 12, 12)}
    expected = run_openvino(path, inputs)
    path.with_suffix(".bin").rename(path.with_name("other.bin"))
    plumb("build", path, "-o", "m.plumb").expect(2, "model.bin", "--weights")
    assert_same_outputs(plumb.run(path, inputs, "--weights", "other.bin"), expected)


@pytest.mark.parametrize(
    ("name", "stored"), [("int4", "INT4"), ("uint4", "UINT4"), ("f8e4m3", "FLOAT8E4M3FN")]
)
def test_compressed_weights_keep_their_type(plumb, path, name, stored):
    ov.save_model(case_model(f"compressed-{name}"), path, compress_to_fp16=False)
    largest = max(converted(plumb, path).graph.initializer, key=lambda each: np.prod(each.dims))
    assert largest.data_type == getattr(onnx.TensorProto, stored)
