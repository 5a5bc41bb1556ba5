"""Balancing, compensated rounding and portable weights, judged by ONNX Runtime or worked out."""

import numpy as np
import onnxruntime
import pytest
from faults import Case, noise
from integer_cases import CHANNELS, conv, exported, median_db_elsewhere, start, uneven_channels
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnx import TensorProto, numpy_helper

GAINS = np.geomspace(1, 1 / 300, CHANNELS)
WIDTH = 64


def constants_of(graph):
    return {each.name: numpy_helper.to_array(each) for each in graph.initializer}


def levels_of(graph, layer):
    """A layer's stored weights, and their scales."""
    writers = {node.output[0]: node for node in graph.node}
    (node,) = (node for node in graph.node if node.name == layer)
    return [constants_of(graph)[name] for name in writers[node.input[1]].input[:2]]


def step_of(reply, name):
    (step,) = (step for step in reply.report["tuning"] if step["step"] == name)
    return step


def activate(net, kind, x):
    if kind == "SiLU":
        return net.op("Mul", x, net.op("Sigmoid", x))
    return net.op(kind, x)


def uneven_depthwise(kind):
    net, x, samples = start()
    faint = activate(net, kind, conv(net, x, 30 * GAINS))
    return Case(net, [conv(net, faint, 1 / GAINS, depthwise=True)], samples)


def uneven_stream():
    net, x, samples = start()
    stream = conv(net, x, GAINS)
    inner = net.op("Relu", conv(net, stream, input_gains=1 / GAINS))
    total = net.op("Add", stream, conv(net, inner, GAINS))
    return Case(net, [conv(net, total, input_gains=1 / GAINS)], samples)


def sequence(tokens=48, opset=17):
    net = ModelBuilder(opset)
    return net, net.input("x", [1, tokens, WIDTH]), noise((1, tokens, WIDTH), count=16)


def loud_norm():
    """Two of a norm's channels are 100 times louder than the others, as in language models."""
    net, x, samples = sequence()
    scale = np.where(np.arange(WIDTH) < 2, 100, 1).astype(np.float32)
    normed = net.op("LayerNormalization", x, scale)
    weights = (net.random.normal(0, 1, (WIDTH, WIDTH)) / scale[:, None]).astype(np.float32)
    return Case(net, [net.op("MatMul", normed, weights)], samples)


def correlated(layer):
    """The inputs vary along few directions, so one weight can make up for another's error."""
    net, x, samples = sequence() if layer != "Conv" else start()
    random = np.random.default_rng(1)
    if layer == "Conv":
        for sample in samples:
            sample["x"] = np.cumsum(np.cumsum(sample["x"], axis=2), axis=3) / 8
        return Case(net, [conv(net, x, name="layer")], samples)
    mixing = random.normal(0, 1, (6, WIDTH)).astype(np.float32)
    for sample in samples:
        sample["x"] = sample["x"][..., :6] @ mixing + sample["x"] / 20
    if layer == "MatMul":
        return Case(net, [net.op("MatMul", x, net.weights(WIDTH, 24), name="layer")], samples)
    rows = net.op("Reshape", x, np.array([-1, WIDTH]))
    return Case(
        net, [net.op("Gemm", rows, net.weights(24, WIDTH), transB=1, name="layer")], samples
    )


def gain_from_tuning(plumb, case, *flags, precision="int8"):
    exported(plumb, case, *flags, "--no-tuning", precision=precision)
    plain_db = median_db_elsewhere(plumb, case)
    graph, reply = exported(plumb, case, *flags, precision=precision)
    return median_db_elsewhere(plumb, case) - plain_db, graph, reply


def count(graph, op_type):
    return sum(node.op_type == op_type for node in graph.node)


@pytest.mark.parametrize(
    ("make", "multiplies"),
    [
        (lambda: uneven_depthwise("Relu"), 0),
        (lambda: uneven_depthwise("HardSwish"), 1),
        (lambda: uneven_depthwise("SiLU"), 2),
        (uneven_stream, 0),
        (loud_norm, 0),
    ],
)
def test_uneven_channels_are_balanced_with_a_mul_only_where_needed(plumb, make, multiplies):
    gain_db, graph, _ = gain_from_tuning(plumb, make())
    assert gain_db > 15
    assert count(graph, "Mul") == multiplies


def test_a_balanced_relu6_leaves_no_node_that_runtimes_cannot_fuse(plumb):
    case = uneven_channels()
    for sample in case.samples:
        sample["x"] *= 10
    gain_db, graph, _ = gain_from_tuning(plumb, case)
    assert gain_db > 10
    assert count(graph, "Min") == count(graph, "Mul") == 0


def test_a_channel_below_zero_is_turned_over(plumb):
    net, x, samples = start()
    is_low = np.arange(CHANNELS) < 2
    weights = np.float32(np.eye(CHANNELS) * np.where(is_low, 0.2, 20))[..., None, None]
    faint = net.op("HardSwish", net.op("Conv", x, weights, np.float32(-1 * is_low)), name="faint")
    case = Case(net, [conv(net, faint, np.where(is_low, 100, 0.1), depthwise=True)], samples)
    graph, _ = exported(plumb, case)
    assert list(constants_of(graph)["faint_factors"].ravel() < 0) == list(is_low)
    assert median_db_elsewhere(plumb, case) > 30


def test_a_node_that_computes_in_floats_reads_a_float_result_unrounded(plumb):
    net, x, samples = sequence()
    normed = net.op("LayerNormalization", x, np.ones(WIDTH, np.float32))
    faint = net.op("MatMul", normed, net.weights(WIDTH, WIDTH, deviation=1e-4))
    case = Case(net, [net.op("Add", normed, faint)], samples)
    exported(plumb, case, "--no-tuning")
    assert median_db_elsewhere(plumb, case) > 90


def test_a_place_that_does_harm_is_undone_alone(plumb):
    """Nothing reads the rare loud values of the one input, and only those of the other matter."""
    net = ModelBuilder()
    shape = (1, 4096, 4)
    random = np.random.default_rng(5)
    samples = [
        {name: random.laplace(0, 1, shape).astype(np.float32) for name in "ab"} for _ in range(16)
    ]
    same = np.eye(4, dtype=np.float32)
    bulk = net.op("Tanh", net.op("MatMul", net.input("a", list(shape)), same))
    peaks = net.op("ReduceMax", net.op("MatMul", net.input("b", list(shape)), same), axes=[1])
    case = Case(net, [net.op("Add", bulk, net.op("Mul", peaks, 0.2))], samples)
    graph, reply = exported(plumb, case, "--activation-bits", 5)
    step = step_of(reply, "ranges without clipping")
    assert (step["kept"], step["places"], step["places_undone"]) == (True, 2, 1)
    reaches = {name: constants_of(graph)[f"{name}_high"] for name in "ab"}
    assert reaches["a"] < 7 < 10 < reaches["b"]


@pytest.mark.parametrize("layer", ["Conv", "MatMul", "Gemm"])
def test_compensated_rounding_beats_the_nearest_in_4_bits(plumb, layer):
    gain_db, graph, _ = gain_from_tuning(plumb, correlated(layer), "--weight-bits", 4)
    assert gain_db > 7
    assert levels_of(graph, "layer")[0].dtype.name == "int4"


@pytest.mark.parametrize("layer", ["MatMul", "Gemm"])
def test_block_scales_are_the_worked_ones(plumb, layer):
    case = correlated(layer)
    flags = ["--weight-bits", 4, "--activation-bits", 16, "--block-size", 16]
    graph, _ = exported(plumb, case, *flags, "--no-tuning")
    scales = levels_of(graph, "layer")[1]
    weights = numpy_helper.to_array(case.net.initializers[-1])
    if layer == "Gemm":
        weights, scales = weights.T, scales.T
    peaks = [np.abs(weights[first : first + 16]).max(axis=0) for first in range(0, WIDTH, 16)]
    np.testing.assert_allclose(scales, np.array(peaks) / 7, rtol=1e-6)
    assert gain_from_tuning(plumb, case, *flags)[0] > 5
    elsewhere = run_onnxruntime(plumb.folder / "out.onnx", case.samples[0])["layer"]
    assert sqnr_db(elsewhere, plumb.run("out.onnx", case.samples[0])["layer"]) > 70


def optimized_db(plumb, case, sample, name="out.onnx"):
    """In ONNX Runtime as users have it, with its optimizer and its integer kernels."""
    expected = run_onnxruntime(plumb.folder / "model.onnx", sample)[case.outputs[0]]
    return sqnr_db(expected, onnxruntime.InferenceSession(plumb.folder / name).run(None, sample)[0])


def test_blocks_are_written_only_where_runtimes_take_them(plumb):
    net, x, samples = sequence()
    hidden = net.op("Tanh", net.op("MatMul", x, net.weights(WIDTH, 16, deviation=0.1), name="wide"))
    hidden = net.op(
        "Tanh", net.op("MatMul", hidden, net.weights(16, 20, deviation=0.2), name="even")
    )
    case = Case(net, [net.op("MatMul", hidden, net.weights(20, 64), name="ragged")], samples)
    flags = ["--weight-bits", 4, "--block-size", 8, "--layer-precision", "wide=int8"]
    graph, _ = exported(plumb, case, *flags)
    assert [levels_of(graph, name)[1].ndim for name in ("wide", "even", "ragged")] == [1, 2, 1]
    assert optimized_db(plumb, case, samples[0]) > 15


def test_a_batch_of_matrices_runs_on_onnx_runtimes_kernel(plumb):
    net, x, samples = sequence()
    case = Case(net, [net.op("MatMul", x, net.weights(3, WIDTH, 8))], samples)
    exported(plumb, case)
    assert optimized_db(plumb, case, samples[0]) > 30


def last_window(net, x):
    window = net.op("Slice", x, np.array([-8]), np.array([2**31]), np.array([2]))
    return net.op("MatMul", window, net.weights(8, 4))


def folded_into_the_batch(net, x):
    rows = net.op("Reshape", x, np.array([-1, CHANNELS, 16]))
    return net.op("Conv", rows, np.float32(net.random.normal(0, 1, (4, CHANNELS, 1))))


@pytest.mark.parametrize("finish", [last_window, folded_into_the_batch])
def test_balancing_holds_at_other_sizes(plumb, finish):
    net = ModelBuilder()
    weights = np.float32(net.random.normal(0, 1, (CHANNELS, 4, 1)) * GAINS[:, None, None])
    first = net.op("Relu", net.op("Conv", net.input("x", [1, 4, "length"]), weights))
    case = Case(net, [finish(net, first)], noise((1, 4, 16), count=8))
    for sample in case.samples:
        sample["x"] *= np.float32(np.geomspace(0.01, 1, 16))
    exported(plumb, case, precision="int12")
    assert optimized_db(plumb, case, noise((1, 4, 48), 0.1)[0]) > 35


@pytest.mark.parametrize("make", [uneven_stream, lambda: uneven_depthwise("Relu")])
def test_a_balanced_file_is_paired_with_its_float_model(plumb, make):
    exported(plumb, make())
    words = ("out.onnx", "--reference", "model.onnx", "--input", "samples", "--layers")
    report = plumb("check", *words).expect(0).report
    assert min(row["sqnr_db"] for row in report["ranking"]) > 30


def test_weights_that_are_put_back_in_float_stay_so_in_onnx_runtime(plumb):
    case = uneven_depthwise("Relu")
    case.outputs = [conv(case.net, case.outputs[0])]
    exported(plumb, case, "--weight-bits", 4, "--no-tuning", precision="int16")
    words = (
        "--reference",
        "model.onnx",
        "--input",
        "samples",
        "--min-sqnr",
        35,
        "-o",
        "fixed.onnx",
    )
    plumb("fix", "out.onnx", *words).expect(0, "FIXED")
    assert optimized_db(plumb, case, case.samples[0], "fixed.onnx") > 33


def one_signed(channels, kernel):
    """Even channels have large weights of one sign; odd ones have a single large weight."""
    net = ModelBuilder()
    shape = (1, channels, 8, 8)
    weights = net.random.uniform(0.8, 1, (6, channels, kernel, kernel)).astype(np.float32)
    weights[1::2] *= 0.01
    weights[1::2, 0, 0, 0], weights[1::2, 1, 0, 0] = 1, -0.01
    first = net.op("Relu", net.op("Conv", net.input("x", list(shape)), weights, name="layer"))
    samples = [{"x": net.random.uniform(0.7, 1, shape).astype(np.float32)} for _ in range(8)]
    return Case(net, [net.op("Conv", first, np.ones((2, 6, 1, 1), np.float32))], samples)


@pytest.mark.parametrize("flags", [[], ["--no-tuning"], ["--weight-scales", "per-tensor"]])
@pytest.mark.parametrize(("channels", "kernel"), [(16, 1), (8, 3), (3, 3)])
def test_no_pair_of_products_can_saturate(plumb, flags, channels, kernel):
    case = one_signed(channels, kernel)
    graph, _ = exported(plumb, case, *flags)
    by_tap = levels_of(graph, "layer")[0].astype(int).transpose(0, 2, 3, 1)
    for terms in (by_tap.reshape(6, -1), by_tap.reshape(-1, channels)):
        sums = terms[:, 0 : terms.shape[1] - 1 : 2] + terms[:, 1::2]
        assert 255 * np.abs(sums).max() < 2**15
    # With its own kernels, which saturate on this processor unless it has VNNI.
    assert optimized_db(plumb, case, case.samples[0]) > 30


def test_only_the_channels_and_targets_that_can_saturate_pay(plumb):
    case = one_signed(16, 1)
    graph, _ = exported(plumb, case, "--no-tuning")
    peaks = np.abs(levels_of(graph, "layer")[0]).max(axis=(1, 2, 3))
    assert peaks[::2].max() < 70
    assert list(peaks[1::2]) == [127] * 3
    graph, _ = exported(plumb, case, "--no-tuning", "--for", "tensorrt")
    weights = numpy_helper.to_array(case.net.initializers[0])
    scales = constants_of(graph)["constant_0_scale"]
    np.testing.assert_allclose(scales, weights.max(axis=(1, 2, 3)) / 127, rtol=1e-6)


def test_narrow_weights_keep_8_bits_in_small_outer_layers(plumb):
    net, x, samples = start()
    hidden = net.op("Relu", net.op("Conv", x, net.weights(32, CHANNELS, 1, 1), name="first"))
    hidden = net.op("Relu", net.op("Conv", hidden, net.weights(32, 32, 3, 3), name="middle"))
    case = Case(net, [net.op("Conv", hidden, net.weights(4, 32, 1, 1), name="last")], samples)
    graph, _ = exported(plumb, case, "--weight-bits", 4)
    types = [levels_of(graph, name)[0].dtype.name for name in ("first", "middle", "last")]
    assert types == ["int8", "int4", "int8"]


@pytest.mark.parametrize("target", [[], ["--for", "tensorrt"]])
def test_fp8_rounds_the_inputs_and_weights_of_layers_symmetrically(plumb, target):
    net, x, samples = start()

    def layer(x, reads):
        return net.op("Conv", x, net.weights(16, reads, 1, 1))

    stream = net.op("Relu", layer(x, CHANNELS))
    case = Case(net, [layer(net.op("Add", stream, layer(stream, 16)), 16)], samples)
    graph, reply = exported(plumb, case, *target, precision="fp8")
    assert reply.report["precision"] == "fp8"
    assert 22 < median_db_elsewhere(plumb, case) < 32
    zero_points = [each for each in graph.initializer if each.name.endswith("zero_point")]
    assert {each.data_type for each in zero_points} == (
        {TensorProto.FLOAT8E4M3FN} if target else set()
    )
    assert not any(numpy_helper.to_array(each).astype(float).any() for each in zero_points)
    readers = [
        reader.op_type
        for node in graph.node
        for reader in graph.node
        if node.op_type == "DequantizeLinear" and node.output[0] in reader.input
    ]
    # TensorRT has no FP8 kernel for the first layer's 8 channels.
    assert readers == ["Conv"] * (4 if target else 6)
    elsewhere = run_onnxruntime(plumb.folder / "out.onnx", samples[0])[case.outputs[0]]
    assert sqnr_db(elsewhere, plumb.run("out.onnx", samples[0])[case.outputs[0]]) > 40


@pytest.mark.parametrize("bounds", [[], [0.0, 6.0]])
def test_onnx_runtimes_optimizer_keeps_an_activation_before_fp8(plumb, bounds):
    net, x, samples = start()
    case = Case(
        net, [conv(net, net.op("Clip" if bounds else "Relu", conv(net, x), *bounds))], samples
    )
    exported(plumb, case, precision="fp8")
    assert optimized_db(plumb, case, samples[0]) > 22


@pytest.mark.parametrize(("bits", "least_db", "most_bytes"), [(8, 35, 0.3), (4, 14, 0.18)])
def test_embedding_tables_are_quantized_on_request(plumb, bits, least_db, most_bytes):
    net = ModelBuilder()
    table = net.random.normal(0, 1, (2000, WIDTH)) * np.geomspace(1, 100, 2000)[:, None]
    rows = net.op("Gather", table.astype(np.float32), net.input("ids", [1, 32], np.int64))
    normed = net.op("LayerNormalization", rows, np.ones(WIDTH, np.float32))
    samples = [{"ids": net.random.integers(0, 2000, (1, 32))} for _ in range(8)]
    case = Case(net, [net.op("MatMul", normed, net.weights(WIDTH, 8))], samples)

    def share_of_bytes(*flags):
        exported(plumb, case, "--weight-bits", bits, *flags)
        return (plumb.folder / "out.onnx").stat().st_size / (4 * table.size)

    assert share_of_bytes() > 1
    assert share_of_bytes("--quantize-embeddings") < most_bytes
    assert median_db_elsewhere(plumb, case) > least_db
    elsewhere = run_onnxruntime(plumb.folder / "out.onnx", samples[0])[case.outputs[0]]
    assert sqnr_db(elsewhere, plumb.run("out.onnx", samples[0])[case.outputs[0]]) > 50


def test_a_channel_that_no_calibration_sample_woke_is_not_amplified(plumb):
    width, seen = 256, 24
    net = ModelBuilder()
    x = net.input("x", [1, width])
    features = net.op("Relu", net.op("MatMul", x, np.eye(width, dtype=np.float32)))
    output = net.op("MatMul", features, net.weights(width, 16))
    # Each sample shows one kind of object, to which one channel answers.
    samples = noise((1, width), 0.2, count=2 * seen)
    for channel, sample in enumerate(samples):
        sample["x"][0, channel] = 8
    exported(plumb, Case(net, [output], samples[:seen]))
    assert median_db_elsewhere(plumb, Case(net, [output], samples[seen:])) > 25


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--precision", "fp8", "--weight-bits", 4], "is for integers"),
        (["--precision", "fp8", "--for", "tidl"], "FP8"),
        (["--precision", "int8", "--block-size", 1], "--block-size"),
        (
            ["--precision", "int8", "--weight-bits", 4, "--block-size", 32, "--for", "tensorrt"],
            "block scales",
        ),
        (
            ["--precision", "int8", "--block-size", 8, "--weight-scales", "per-tensor"],
            "contradicts",
        ),
        (["--precision", "int8", "--block-size", 32], "add --weight-bits 4"),
        (["--quantize-embeddings"], "add --precision int8"),
    ],
)
def test_mistakes_are_refused(plumb, flags, phrase):
    model, samples = loud_norm().save(plumb.folder)
    plumb("convert", model, "-o", "out.onnx", "--input", samples, *flags).expect(2, phrase)
