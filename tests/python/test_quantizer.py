"""The quantizer: what it writes is judged by ONNX Runtime and by worked values."""

import struct

import numpy as np
import pytest
from faults import Case
from integer_cases import (
    CHANNELS,
    PER_TENSOR,
    PLAIN,
    command,
    conv,
    dead_channel,
    exported,
    healthy,
    median_db_elsewhere,
    one_loud_sample,
    start,
    uneven_channels,
)
from models import run_onnxruntime, sqnr_db
from onnx import TensorProto, numpy_helper


def parameters(graph, op_type):
    """The scale and zero point of each such node, by the tensor that it reads."""
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    return {
        node.input[0]: (constants[node.input[1]], constants[node.input[2]])
        for node in graph.node
        if node.op_type == op_type
    }


@pytest.mark.parametrize(
    ("precision", "flags", "least_db"),
    [
        ("int8", [], 35),
        ("int8", PLAIN, 30),
        ("int8", ["--calibration", "percentile"], 35),
        ("int8", ["--calibration", "entropy"], 25),
        ("int8", ["--scales", "pow2", "--quantize-all"], 28),
        ("int8", ["--weight-bits", 16, "--activation-bits", 6], 25),
        ("int8", ["--for", "tidl"], 28),
        ("int12", [], 58),
        ("int16", [], 70),
    ],
)
def test_an_export_is_accurate_elsewhere_and_the_same_here(plumb, precision, flags, least_db):
    case = healthy()
    exported(plumb, case, *flags, precision=precision)
    assert median_db_elsewhere(plumb, case) >= least_db
    elsewhere = run_onnxruntime(plumb.folder / "out.onnx", case.samples[0])["head"]
    assert sqnr_db(elsewhere, plumb.run("out.onnx", case.samples[0])["head"]) >= least_db + 3


def test_min_max_scales_are_the_worked_ones(plumb):
    case = healthy()
    graph, _ = exported(plumb, case, "--calibration", "minmax", "--no-tuning")
    values = np.concatenate([sample["x"] for sample in case.samples])
    scale, zero_point = parameters(graph, "QuantizeLinear")["x"]
    assert scale == pytest.approx((values.max() - values.min()) / 255)
    assert zero_point == round(-values.min() / scale)
    weights = numpy_helper.to_array(case.net.initializers[0])
    scales, _ = parameters(graph, "DequantizeLinear")["constant_0_quantized"]
    alone = np.abs(weights).max(axis=(1, 2, 3)) / 127
    in_pairs = np.abs(weights[:, ::2] + weights[:, 1::2]).max(axis=(1, 2, 3)) / 128
    np.testing.assert_allclose(scales, np.maximum(alone, in_pairs), rtol=1e-6)


def test_pixels_from_minus_one_to_one_do_not_fall_between_two_levels(plumb):
    net, x, samples = start()
    pixels = np.arange(CHANNELS * 12 * 12).reshape(1, CHANNELS, 12, 12) % 256
    for sample in samples:
        sample["x"] = np.float32(pixels / 127.5 - 1)
    graph, _ = exported(plumb, Case(net, [conv(net, x)], samples), "--calibration", "minmax")
    scale, _ = parameters(graph, "QuantizeLinear")["x"]
    assert scale == pytest.approx(1 / 127)


def test_the_last_result_stays_float_unless_all_is_rounded(plumb):
    case = healthy()
    case.outputs.pop()
    assert "head" not in parameters(exported(plumb, case)[0], "QuantizeLinear")
    assert "head" in parameters(exported(plumb, case, "--quantize-all")[0], "QuantizeLinear")


def test_power_of_two_scales(plumb):
    graph, _ = exported(plumb, healthy(), "--scales", "pow2")
    scales = np.hstack([scale for scale, _ in parameters(graph, "DequantizeLinear").values()])
    assert set(np.frexp(scales)[0]) == {0.5}


def test_tensorrt_gets_symmetric_int8_and_a_matching_cache(plumb):
    graph, _ = exported(plumb, healthy(), "--for", "tensorrt", "--calibration-cache", "cache.txt")
    zero_points = [zero_point for _, zero_point in parameters(graph, "DequantizeLinear").values()]
    assert {each.dtype.name for each in zero_points} == {"int8"}
    assert not np.hstack(zero_points).any()
    heading, *lines = (plumb.folder / "cache.txt").read_text().splitlines()
    assert heading.startswith("TRT-")
    cached = dict(line.rsplit(": ", 1) for line in lines)
    weights = {each.name for each in graph.initializer}
    rounded = {k: v for k, v in parameters(graph, "QuantizeLinear").items() if k not in weights}
    assert "x" in rounded
    for name, (scale, _) in rounded.items():
        assert struct.unpack(">f", bytes.fromhex(cached[name])) == (scale,)


def test_tidl_rescales_by_plain_shifts_and_lists_wide_layers(plumb):
    flags = ["--for", "tidl", "--layer-precision", "head=int16"]
    graph, reply = exported(plumb, healthy(), *flags)
    tensors, weights = parameters(graph, "QuantizeLinear"), parameters(graph, "DequantizeLinear")
    assert tensors["Clip_1"][0] <= 6 / 256
    shift = np.log2(tensors["Clip_1"][0] / tensors["x"][0] / weights["constant_0_quantized"][0])
    assert shift == pytest.approx(round(shift), abs=1e-5)
    assert 'params16bitNamesList = "head"' in reply.report["tidl"]


def test_layer_precision_is_obeyed(plumb):
    rules = ["--layer-precision", "stem=fp32", "--layer-precision", "middle=int16"]
    graph, _ = exported(plumb, healthy(), *rules)
    types = {each.name: each.data_type for each in graph.initializer}
    writers = {node.output[0]: node for node in graph.node}
    layers = {node.name: node for node in graph.node}
    assert (layers["stem"].input[0], types[layers["stem"].input[1]]) == ("x", TensorProto.FLOAT)
    assert types[writers[layers["middle"].input[1]].input[0]] == TensorProto.INT16


@pytest.mark.parametrize(
    ("make", "step"),
    [(uneven_channels, "balancing with added nodes"), (dead_channel, "taming dead channels")],
)
def test_tuning_rescues_per_tensor_scales(plumb, make, step):
    case = make()
    exported(plumb, case, *PLAIN)
    assert median_db_elsewhere(plumb, case) < 12
    _, reply = exported(plumb, case, *PER_TENSOR)
    assert median_db_elsewhere(plumb, case) > 28
    assert step in [each["step"] for each in reply.report["tuning"] if each["kept"]]


def test_equalization_keeps_relu6s_bound(plumb):
    case = uneven_channels()
    for sample in case.samples:
        sample["x"] *= 30
    graph, _ = exported(plumb, case, *PER_TENSOR, precision="int16")
    assert "Min" in [node.op_type for node in graph.node]
    assert median_db_elsewhere(plumb, case) > 55


def test_bias_correction_removes_the_mean_error(plumb):
    net, x, samples = start(deviation=0.05)
    for sample in samples:
        sample["x"] += 1
    case = Case(net, [net.op("Conv", x, net.weights(4, CHANNELS, 1, 1))], samples)
    exported(plumb, case, "--weight-bits", 4, "--no-tuning")
    plain_db = median_db_elsewhere(plumb, case)
    exported(plumb, case, "--weight-bits", 4)
    assert median_db_elsewhere(plumb, case) > plain_db + 15


def test_a_forced_model_is_checked_but_not_searched(plumb):
    _, reply = exported(plumb, uneven_channels(), *PLAIN)
    reply.expect(0, "FAIL", "the causes are not looked for")
    assert reply.causes == []


def test_an_odd_calibration_sample_is_pointed_out(plumb):
    exported(plumb, one_loud_sample())[1].expect(0, "05.npz is unlike the others")


def test_an_engine_gives_the_bits_of_a_run(plumb):
    case = healthy()
    command(plumb, "build", case, "-o", "out.plumb").expect(0, "in int8")
    flags = ["--precision", "int8", "--calibrate", "samples"]
    direct = plumb.run("model.onnx", case.samples[0], *flags)
    np.testing.assert_array_equal(plumb.run("out.plumb", case.samples[0])["head"], direct["head"])


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--precision", "int8"], "--calibrate"),
        (["--no-tuning"], "add --precision int8"),
        (["--precision", "int16", "--for", "tensorrt", "--input", "samples"], "more than 8 bits"),
        (["--precision", "int8", "--weight-bits", 17], "--weight-bits"),
        (["--precision", "fp16", "--layer-precision", "stem=int8"], "needs --precision int8"),
        (
            ["--precision", "int8", "--calibrate", "samples", "--layer-precision", "no=int16"],
            "matches no",
        ),
    ],
)
def test_mistakes_are_refused(plumb, flags, phrase):
    model, _ = healthy().save(plumb.folder)
    plumb("convert", model, "-o", "out.onnx", *flags).expect(2, phrase)
