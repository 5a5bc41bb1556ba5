"""TFLite files, judged by LiteRT and ONNX Runtime."""

import itertools
import re

import flatbuffers
import numpy as np
import pytest
from exports import assert_same_outputs, converted, operators_of, run_onnxruntime
from tflite_cases import (
    CASES,
    IMAGE,
    QUANTIZED,
    case_model,
    detector,
    integer_lstm,
    lstm,
    noise,
    small_network,
    sparse_constant,
)
from tflite_models import TfliteBuilder, conv, options, run_litert, schema

LEVEL_TYPES = [np.int8, np.uint8, np.int16]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def assert_agrees(plumb, path, inputs, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES", **tolerances):
    expected = run_litert(path, inputs, kernels)
    assert_same_outputs(plumb.run(path, inputs), expected, **tolerances)
    assert_same_outputs(run_onnxruntime(converted(plumb, path), inputs), expected, **tolerances)


@pytest.mark.parametrize("batch", [IMAGE[0], -1])
@pytest.mark.parametrize("name", CASES)
def test_operators_agree_with_litert(plumb, path, name, batch):
    net = case_model(name, path, batch)
    assert_agrees(plumb, path, net.random_inputs(open_size=IMAGE[0]))


NOT_IN_LITERT = [
    ("abs", np.uint8),
    *((name, np.int16) for name in ("arg_max", "depth_to_space", "hard_swish", "prelu")),
]
NEED_THEIR_SCALE = ("reduce_m", "softmax", "logistic", "concatenation", "unpack", "pack", "expand")
# LiteRT interpolates in tables, and places pixels to 10 bits: up to 5 steps of 65536 / 1024 levels.
ROUGH_IN_16_BITS = {"softmax": 3, "tanh": 3, "resize_bilinear": 320}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [each for each in itertools.product(QUANTIZED, LEVEL_TYPES) if each not in NOT_IN_LITERT],
)
def test_quantized_operators_are_within_a_level_of_litert(plumb, path, name, dtype):
    net = case_model(name, path, dtype=dtype)
    levels = ROUGH_IN_16_BITS.get(re.split(r"[-\[]", name)[0], 1) if dtype == np.int16 else 1
    assert_agrees(plumb, path, net.random_inputs(), "BUILTIN_REF", levels=levels)


@pytest.mark.parametrize(
    "name", [each for each in QUANTIZED if not each.startswith(NEED_THEIR_SCALE)]
)
def test_a_result_with_another_scale_is_treated_as_litert_treats_it(plumb, path, name):
    net = case_model(name, path, dtype=np.int8)
    for index in net.graph.outputs:
        if quantization := net.graph.tensors[index].quantization:
            quantization.scale = quantization.scale * 1.5
    path.write_bytes(net.to_bytes())
    inputs = net.random_inputs()
    assert_same_outputs(plumb.run(path, inputs), run_litert(path, inputs, "BUILTIN_REF"), levels=1)


def test_scales_by_channel_follow_their_axis_through_a_transpose(plumb, path):
    net = TfliteBuilder()
    stored = net.quantized(noise(4, 4), axis=1)
    weights = net.op("TRANSPOSE", stored, [1, 0], scale=stored.scale, shape=[4, 4])
    x = net.input("x", [3, 4], np.int8, scale=0.03)
    net.save(path, net.op("FULLY_CONNECTED", x, weights, None, scale=0.1))
    assert_agrees(plumb, path, net.random_inputs(), levels=1)


@pytest.mark.parametrize("dtype", LEVEL_TYPES)
def test_a_model_may_quantize_requantize_and_dequantize(plumb, path, dtype):
    net = TfliteBuilder()
    zero = 0 if dtype == np.int16 else 11
    levels = net.op("QUANTIZE", net.input("x", IMAGE), dtype=dtype, scale=0.02, zero=zero)
    others = net.op("QUANTIZE", levels, dtype=np.int8, scale=0.031, zero=-5)
    net.save(path, levels, others, net.op("DEQUANTIZE", levels, dtype=np.float32))
    assert_agrees(plumb, path, net.random_inputs(), levels=1)


def half_weights(net, reals):
    return net.op("DEQUANTIZE", net.constant(reals.astype(np.float16)), dtype=np.float32)


def sparse_weights(block, dtype):
    def store(net, reals):
        kept = (reals * np.repeat(noise(len(reals), 2) > 0, 4, axis=1)).astype(dtype)
        dense = net.op("DENSIFY", sparse_constant(net, kept, block))
        return dense if dtype == np.float32 else net.op("DEQUANTIZE", dense, dtype=np.float32)

    return store


STORAGE = {
    "float16": half_weights,
    "int8": lambda net, reals: net.op("DEQUANTIZE", net.quantized(reals, axis=0), dtype=np.float32),
    "sparse": sparse_weights(None, np.float32),
    "sparse blocks of float16": sparse_weights(4, np.float16),
}


@pytest.mark.parametrize("storage", STORAGE)
def test_weights_may_be_stored_compactly(plumb, path, storage):
    net = TfliteBuilder()
    weights = STORAGE[storage](net, noise(6, 8))
    net.save(path, net.op("FULLY_CONNECTED", net.input("x", [3, 8]), weights, noise(6)))
    assert_agrees(plumb, path, net.random_inputs())


def test_weights_may_have_four_bits(plumb, path):
    net = TfliteBuilder()
    x = net.input("x", [3, 8], np.int8, scale=0.03)
    levels = np.random.default_rng(0).integers(-7, 8, 48).astype(np.uint8) & 15
    weights = net.tensor([6, 8], np.int8, scale=0.1)
    weights.table.type = schema.TensorType.INT4
    net.store(weights, levels[::2] | levels[1::2] << 4)
    net.save(path, net.op("FULLY_CONNECTED", x, weights, net.bias(noise(6), x, weights), scale=0.1))
    assert_agrees(plumb, path, net.random_inputs(), levels=1)
    stored = converted(plumb, path).graph.initializer
    assert [len(each.raw_data) for each in stored if len(each.dims) == 2] == [24]


def hybrid(kind, shape, axis, settings):
    def build(net, x):
        bias = [] if kind == "BATCH_MATMUL" else [noise(shape[axis or 0])]
        return net.op(kind, x, net.quantized(noise(*shape), axis=axis), *bias, options=settings)

    return build


def hybrid_dense(axis, is_asymmetric):
    settings = options("FullyConnected", asymmetricQuantizeInputs=is_asymmetric)
    return hybrid("FULLY_CONNECTED", [5, 24], axis, settings)


def hybrid_product(shape, is_asymmetric):
    settings = options("BatchMatMul", asymmetricQuantizeInputs=is_asymmetric)
    product = hybrid("BATCH_MATMUL", shape, None, settings)
    # With a fourth axis, LiteRT's kernel mixes up the rows' scales.
    return lambda net, x: product(net, net.op("RESHAPE", x, [2, -1, 4]))


DYNAMIC_RANGE = {
    "conv": hybrid("CONV_2D", [5, 3, 3, 4], 0, conv(activation="RELU")),
    "conv-one_scale": hybrid("CONV_2D", [5, 3, 3, 4], None, conv()),
    "depthwise": hybrid(
        "DEPTHWISE_CONV_2D", [1, 3, 3, 4], 3, conv("DepthwiseConv2D", depthMultiplier=1)
    ),
    "dense": hybrid_dense(None, True),
    "dense-by_channel": hybrid_dense(0, True),
    "dense-symmetric": hybrid_dense(None, False),
    "product": hybrid_product([4, 5], True),
    "product-symmetric": hybrid_product([4, 5], False),
    "product-batched": hybrid_product([2, 4, 3], True),
    "transposed": lambda net, x: net.op(
        "TRANSPOSE_CONV",
        [2, 10, 12, 3],
        net.quantized(noise(3, 3, 2, 4), axis=0),
        x,
        dtype=np.float32,
        options=conv("TransposeConv", stride=2),
    ),
    "embedding": lambda net, x: net.op(
        "ADD", x, net.op("EMBEDDING_LOOKUP", [2], net.quantized(noise(3, 4)), dtype=np.float32)
    ),
}


@pytest.mark.parametrize("name", DYNAMIC_RANGE)
def test_dynamic_range_layers_round_their_inputs_as_litert_does(plumb, path, name):
    net = TfliteBuilder()
    net.save(path, DYNAMIC_RANGE[name](net, net.input("x", IMAGE)))
    x = net.random_inputs()["x"] * np.float32([1, 0.01]).reshape(2, 1, 1, 1)
    assert_agrees(plumb, path, {"x": x})


def test_a_dynamic_range_convolution_of_one_picture_takes_onnxs_own_operators(plumb, path):
    net = TfliteBuilder()
    net.save(path, DYNAMIC_RANGE["conv"](net, net.input("x", [1, *IMAGE[1:]])))
    assert_agrees(plumb, path, net.random_inputs())
    assert {"DynamicQuantizeLinear", "ConvInteger"} < set(operators_of(converted(plumb, path)))


@pytest.mark.parametrize(
    "fields",
    [
        {"cellClip": 0.4},
        {"timeMajor": True, "activation": "RELU"},
        {"features": "coupled peepholes"},
        {"features": "peepholes projection", "projClip": 0.3},
        {"features": "normalization projection"},
        {"features": "int8 peepholes projection"},
        {"features": "int8 coupled", "asymmetricQuantizeInputs": True},
    ],
    ids=str,
)
def test_an_lstm_agrees_with_litert(plumb, path, fields):
    net = TfliteBuilder()
    net.save(path, lstm(net, net.input("x", [2, 5, 4]), **fields))
    assert_agrees(plumb, path, net.random_inputs())
    plumb("inspect", path).expect(0, "each run starts with zeros")


@pytest.mark.parametrize("clip", [0.0, 0.8])
def test_an_int8_lstm_is_within_a_level_of_litert(plumb, path, clip):
    net = TfliteBuilder()
    x = net.input("x", [2, 20, 4], np.int8, scale=0.04, zero=5)
    net.save(path, integer_lstm(net, x, cellClip=clip))
    assert_agrees(plumb, path, net.random_inputs(), levels=1)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"has_background": False, "nms_score_threshold": 0.75},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
    ],
    ids=str,
)
def test_the_detection_post_process_agrees_with_litert(plumb, path, fields):
    net = TfliteBuilder()
    net.save(path, *detector(net, **fields))
    inputs = net.random_inputs()
    expected = run_litert(path, inputs)
    count = int(expected["count"][0])
    assert count > 0
    for name in ("boxes", "classes", "scores"):
        expected[name][:, count:] = 0  # LiteRT may leave anything there.
    assert_same_outputs(plumb.run(path, inputs), expected)
    assert_same_outputs(run_onnxruntime(converted(plumb, path), inputs), expected)


@pytest.mark.parametrize("padding", [1, 2], ids=["same", "valid"])
def test_mediapipes_transposed_convolution_agrees_with_xnnpack(plumb, path, padding):
    net = TfliteBuilder()
    settings = np.int32([padding, 2, 2]).tobytes()
    inputs = net.input("x", [1, 5, 6, 4]), noise(3, 2, 2, 4), noise(3)
    y = net.op("Convolution2DTransposeBias", *inputs, options=settings, shape=[1, 10, 12, 3])
    assert_agrees(plumb, net.save(path, y), net.random_inputs(), "BUILTIN")


def saved(path, *arguments, **keywords):
    net, logits = small_network(*arguments, **keywords)
    net.save(path, logits)
    return net


@pytest.mark.parametrize("dtype", [np.float32, *LEVEL_TYPES])
def test_a_network_runs_from_its_file_and_its_engine_with_one_transpose(plumb, path, dtype):
    inputs = saved(path, dtype).random_inputs()
    assert_agrees(plumb, path, inputs, levels=1)
    plumb("build", path, "-o", "m.plumb").expect(0)
    assert_same_outputs(plumb.run("m.plumb", inputs), plumb.run(path, inputs), tolerance=0)
    model = converted(plumb, path)
    assert operators_of(model).count("Transpose") == 1
    assert {"stem", "depthwise", "project", "sum", "logits"} <= {n.name for n in model.graph.node}


@pytest.mark.parametrize("dtype", LEVEL_TYPES)
def test_quantized_layers_run_on_integers(plumb, path, dtype):
    saved(path, dtype)
    layers = plumb("bench", path, "--layers", "--runs", "1").expect(0).report["layers"]
    kernels = [layer["kernel"] for layer in layers if layer["kernel"] != "integer copy"]
    expected = ["conv", "depthwise", "conv", "add", "pool", "matmul"]
    assert kernels == [f"integer {kind}" for kind in expected]


def test_heights_and_widths_may_be_open(plumb, path):
    saved(path, np.int8, shape=[-1, -1, -1, 3])
    for shape in ([2, 9, 12, 3], [1, 6, 7, 3]):
        assert_agrees(plumb, path, {"image": (noise(*shape) * 30).astype(np.int8)}, levels=1)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_cut_keeps_the_files_names_types_and_layouts(plumb, path, dtype):
    net, logits = small_network(dtype)
    inputs = net.random_inputs()
    net.save(path, logits)
    names = [table.name for table in net.graph.tensors]
    net.graph.outputs = [names.index("sum"), logits.index]
    whole = path.with_name("whole.tflite")
    whole.write_bytes(net.to_bytes())
    expected = run_litert(whole, inputs)
    outputs = plumb.run(path, inputs, "--output=sum", "--output=logits")
    assert_same_outputs(outputs, expected, levels=1)
    tail = converted(plumb, path, "--from", "sum")
    assert [each.name for each in tail.graph.input] == ["sum"]
    assert_same_outputs(run_onnxruntime(tail, expected), {"logits": expected["logits"]}, levels=1)


def test_unsupported_operators_are_listed_at_once_and_can_be_cut_off(plumb, path):
    net = TfliteBuilder()
    y = start = net.op("RELU", net.input("x", IMAGE), name="start", shape=IMAGE)
    y = net.op("MyOwnOperator", y, name="first", shape=IMAGE)
    y = net.op("CONV_2D", y, noise(4, 1, 1, 4), noise(4), options=conv(), shape=IMAGE)
    y = net.op("FlexErf", net.op("ZEROS_LIKE", y, shape=IMAGE), name="second", shape=IMAGE)
    y = net.op("MATRIX_DIAG", net.op("SOFTMAX", y, shape=IMAGE), name="third", shape=[*IMAGE, 4])
    net.save(path, y)
    reply = plumb("build", path, "-o", "m.plumb")
    reply.expect(2, "MyOwnOperator", "TFLITE_BUILTINS", "MATRIX_DIAG", "first", "second", "third")
    assert len(re.findall(r"'\w+'", reply.stderr)) == 3
    x = noise(*IMAGE)
    assert_same_outputs(plumb.run(path, {"x": x}, "--output=start"), {start.name: x.clip(0)})


REFUSED = {
    "not with Tanh": lambda net, x: net.op(
        "CONV_2D", x, noise(4, 1, 1, 4), None, options=conv(activation="TANH"), shape=IMAGE
    ),
    "shuffled weights": lambda net, x: net.op(
        "FULLY_CONNECTED",
        x,
        noise(4, 4),
        options=options("FullyConnected", weightsFormat=1),
        shape=[60, 4],
    ),
    "symmetric int8": lambda net, x: net.op(
        "FULLY_CONNECTED", x, net.quantized(noise(4, 4), np.uint8), shape=[60, 4]
    ),
    "complex64 values": lambda net, x: net.op("CAST", x, dtype=np.complex64, shape=IMAGE),
    "edgetpu_compiler": lambda net, x: net.op("edgetpu-custom-op", x, shape=IMAGE),
    "max_classes_per_detection": lambda net, _x: detector(net, max_classes_per_detection=2)[0],
}


@pytest.mark.parametrize("phrase", REFUSED)
def test_what_would_differ_from_litert_is_refused(plumb, path, phrase):
    net = TfliteBuilder()
    net.save(path, REFUSED[phrase](net, net.input("x", IMAGE)))
    plumb("build", path, "-o", "m.plumb").expect(2, phrase)


def tensor_named(net, name):
    return next(table for table in net.graph.tensors if table.name == name)


def first_weights(net):
    return net.graph.tensors[net.graph.operators[0].inputs[1]]


DAMAGE = {
    "version 2": lambda net: setattr(net.model, "version", 2),
    "it has no graph": lambda net: setattr(net.model, "subgraphs", []),
    "names tensor 99": lambda net: net.graph.operators[1].inputs.insert(0, 99),
    "it is of kind 50": lambda net: setattr(net.graph.operators[0], "opcodeIndex", 50),
    "buffer 77": lambda net: setattr(first_weights(net), "buffer", 77),
    "it has 108 bytes": lambda net: setattr(first_weights(net), "shape", [4, 3, 3, 30]),
    "4 scales for axis 1": lambda net: setattr(
        first_weights(net).quantization, "quantizedDimension", 1
    ),
    "a zero point is no int8": lambda net: setattr(
        tensor_named(net, "sum").quantization, "zeroPoint", [300]
    ),
    "no operator before has written it": lambda net: net.graph.operators.reverse(),
    "'stem' is written twice": lambda net: net.graph.operators.append(net.graph.operators[0]),
    "must be positive": lambda net: setattr(net.graph.operators[0].builtinOptions, "strideW", 0),
    "it lacks input 1": lambda net: setattr(net.graph.operators[0], "inputs", [0, -1]),
}


@pytest.mark.parametrize("phrase", DAMAGE)
def test_a_damaged_file_is_explained(plumb, path, phrase):
    net = saved(path, np.int8)
    DAMAGE[phrase](net)
    path.write_bytes(net.to_bytes())
    plumb("build", path, "-o", "m.plumb").expect(2, path.name, phrase)


def test_tables_that_share_a_long_name_cannot_exhaust_memory(plumb, path):
    builder = flatbuffers.Builder()
    shared = schema.TensorT()
    shared.name = "n" * 100_000
    offset = shared.Pack(builder)
    shared.Pack = lambda _builder: offset
    net = TfliteBuilder()
    net.graph.tensors = [shared] * 1000
    builder.Finish(net.model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    plumb("inspect", path).expect(2, "longer than the file")


def test_a_file_that_is_cut_short_is_explained(plumb, path):
    saved(path)
    path.write_bytes(path.read_bytes()[:500])
    plumb("inspect", path).expect(2, path.name, "cut short")
