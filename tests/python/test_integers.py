"""The quantizer, and `check` and `fix` at integer precisions, judged by ONNX Runtime."""

import struct

import numpy as np
import onnx
import pytest
from faults import Case, noise
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization

CHANNELS = 8
PLAIN = [
    *("--weight-scales", "per-tensor", "--activations", "symmetric"),
    *("--calibration", "minmax", "--no-tuning"),
]


def start(count=8, deviation=1.0):
    net = ModelBuilder()
    shape = (1, CHANNELS, 12, 12)
    return net, net.input("x", list(shape)), noise(shape, deviation, count)


def conv(net, x, gains=1.0, *, reads=CHANNELS, input_gains=1.0, depthwise=False, name=None):
    shape = (CHANNELS, 1 if depthwise else reads, 3, 3)
    weights = net.random.normal(0, 1.2 / np.sqrt(np.prod(shape[1:])), shape)
    weights *= np.reshape(gains, (-1, 1, 1, 1)) * np.reshape(input_gains, (1, -1, 1, 1))
    bias = net.random.normal(0, 0.1, CHANNELS) * (1 if depthwise else gains)
    constants = (weights.astype(np.float32), bias.astype(np.float32))
    return net.op(
        "Conv", x, *constants, pads=[1] * 4, group=CHANNELS if depthwise else 1, name=name
    )


def relu6(net, x):
    return net.op("Clip", x, 0.0, 6.0)


def healthy():
    net, x, samples = start()
    stem = relu6(net, conv(net, x, name="stem"))
    branch = conv(net, relu6(net, conv(net, stem, depthwise=True, name="middle")))
    pooled = net.op("GlobalAveragePool", net.op("Relu", net.op("Add", stem, branch)))
    logits = net.op(
        "Gemm", net.op("Flatten", pooled), net.weights(5, CHANNELS), transB=1, name="head"
    )
    return Case(net, [net.op("Softmax", logits), logits], samples)


def uneven_channels():
    """Folded batch normalization has made some channels faint, and their readers' weights large."""
    net, x, samples = start()
    gains = np.geomspace(1, 1 / 400, CHANNELS)
    faint = relu6(net, conv(net, x, gains))
    restored = relu6(net, conv(net, faint, 1 / gains, depthwise=True, name="depthwise"))
    return Case(net, [conv(net, restored)], samples)


def dead_channel():
    net, x, samples = start()
    alive = (np.arange(CHANNELS) > 0).astype(float)
    first = net.op("Relu", conv(net, x, alive))
    second = conv(net, first, input_gains=np.where(alive, 1, 500), name="reader")
    return Case(net, [second], samples)


def loud_filter():
    net, x, samples = start()
    gains = np.where(np.arange(CHANNELS) == 0, 600, 1)
    output = net.op("Tanh", conv(net, x, gains, name="loud"))
    return Case(net, [output], samples, {("channel-range", "loud")})


def unlike_parts():
    net, x, samples = start()
    large, small = net.op("Relu", conv(net, x, 300.0)), net.op("Relu", conv(net, x))
    joined = net.op("Concat", large, small, axis=1, name="join")
    gains = np.repeat([1 / 300, 1], CHANNELS)
    output = conv(net, joined, reads=2 * CHANNELS, input_gains=gains)
    return Case(net, [output], samples, {("range-mismatch", "join")})


def one_loud_sample():
    net, x, samples = start()
    samples[5]["x"] *= 255
    return Case(net, [conv(net, x, name="first")], samples, {("outliers", "first")})


def few_loud_values():
    net, x, samples = start()
    spike = np.zeros((CHANNELS, 12, 12), np.float32)
    spike[0, 0, 0] = 2000
    spiked = net.op("Add", net.op("Tanh", conv(net, x)), spike, name="spike")
    output = conv(net, net.op("Tanh", spiked))
    return Case(net, [output], samples, {("outliers", "spike")})


def command(plumb, name, case, *flags, precision="int8"):
    if not (plumb.folder / "model.onnx").exists():
        case.save(plumb.folder)
    data = "--calibrate" if name in ("convert", "build") else "--input"
    return plumb(name, "model.onnx", data, "samples", "--precision", precision, *flags)


def exported(plumb, case, *flags, precision="int8"):
    reply = command(plumb, "convert", case, "-o", "out.onnx", *flags, precision=precision).expect(0)
    onnx.checker.check_model(plumb.folder / "out.onnx", full_check=True)
    return onnx.load(plumb.folder / "out.onnx").graph, reply


def median_db_elsewhere(plumb, case):
    name = case.outputs[-1]
    models = (plumb.folder / "model.onnx", plumb.folder / "out.onnx")
    ratios = [
        sqnr_db(*(run_onnxruntime(model, sample)[name] for model in models))
        for sample in case.samples
    ]
    return np.median(ratios)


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
    np.testing.assert_allclose(scales, np.abs(weights).max(axis=(1, 2, 3)) / 127, rtol=1e-6)


def test_the_last_result_stays_float_unless_all_is_rounded(plumb):
    case = healthy()
    case.outputs.pop()
    assert "head" not in parameters(exported(plumb, case)[0], "QuantizeLinear")
    assert "head" in parameters(exported(plumb, case, "--quantize-all")[0], "QuantizeLinear")


def test_power_of_two_scales(plumb):
    graph, _ = exported(plumb, healthy(), "--scales", "pow2")
    for scales, _ in parameters(graph, "DequantizeLinear").values():
        assert (np.frexp(scales)[0] == 0.5).all()


def test_tensorrt_gets_symmetric_int8_and_a_matching_cache(plumb):
    graph, _ = exported(plumb, healthy(), "--for", "tensorrt", "--calibration-cache", "cache.txt")
    for _, zero_point in parameters(graph, "DequantizeLinear").values():
        assert zero_point.dtype == np.int8
        assert not zero_point.any()
    heading, *lines = (plumb.folder / "cache.txt").read_text().splitlines()
    assert heading.startswith("TRT-")
    cached = dict(line.rsplit(": ", 1) for line in lines)
    for name, (scale, _) in parameters(graph, "QuantizeLinear").items():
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
    ("make", "step"), [(uneven_channels, "equalization"), (dead_channel, "taming dead channels")]
)
def test_tuning_rescues_per_tensor_scales(plumb, make, step):
    case = make()
    exported(plumb, case, *PLAIN)
    assert median_db_elsewhere(plumb, case) < 12
    _, reply = exported(plumb, case, *PLAIN[:4])
    assert median_db_elsewhere(plumb, case) > 28
    assert step in [each["step"] for each in reply.report["tuning"] if each["kept"]]


def test_equalization_keeps_relu6s_bound(plumb):
    case = uneven_channels()
    for sample in case.samples:
        sample["x"] *= 30
    graph, _ = exported(plumb, case, *PLAIN[:4], precision="int16")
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


def test_one_sample_is_not_learned_by_heart(plumb):
    case = healthy()
    del case.samples[1:]
    reply = command(plumb, "check", case).expect(0, "nothing was tuned", "flatters")
    assert reply.report["sqnr_db"] < 60


def test_a_healthy_model_passes_and_is_ranked(plumb):
    report = command(plumb, "check", healthy(), "--layers").expect(0, "median").report
    assert (report["precision"], report["findings"]) == ("int8", [])
    ranked = {(each["node"], each["rounding"]) for each in report["ranking"]}
    assert {("middle", "weights"), ("Clip_1", "activation")} <= ranked
    assert all(30 < row["sqnr_db"] < 70 for row in report["layers"])


@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (loud_filter, PLAIN),
        (unlike_parts, ["--no-tuning", "--weight-bits", 16]),
        (one_loud_sample, PLAIN),
        (few_loud_values, [*PLAIN, "--quantize-all"]),
    ],
)
def test_each_cause_is_named(plumb, make, flags):
    case = make()
    assert set(command(plumb, "check", case, *flags).expect(1, "Confirmed").causes) == case.causes


def test_bad_data_is_one_finding_however_many_tensors_it_harms(plumb):
    case = one_loud_sample()
    case.outputs = [conv(case.net, conv(case.net, case.outputs[0]))]
    reply = command(plumb, "check", case, *PLAIN).expect(1, "carries on")
    assert reply.causes == [("outliers", "first")]

    del case.samples[5]
    (plumb.folder / "samples" / "05.npz").unlink()
    save_scaled(plumb, case, 1 / 255)
    reply = command(plumb, "check", case, *PLAIN, "--calibrate", "scaled").expect(1)
    assert [finding["cause"] for finding in reply.report["findings"]] == ["calibration"]


def test_an_odd_calibration_sample_is_pointed_out(plumb):
    exported(plumb, one_loud_sample())[1].expect(0, "05.npz is unlike the others")


def save_scaled(plumb, case, factor):
    (plumb.folder / "scaled").mkdir()
    for index, sample in enumerate(case.samples):
        np.savez(plumb.folder / "scaled" / f"{index}.npz", x=sample["x"] * np.float32(factor))


def single_layer():
    net, x, samples = start()
    return Case(net, [conv(net, net.op("Neg", x, name="before"))], samples)


@pytest.mark.parametrize(("factor", "phrase"), [(1 / 255, "clipped"), (255, "few of its levels")])
def test_calibration_on_other_data_is_named(plumb, factor, phrase):
    case = single_layer()
    save_scaled(plumb, case, factor)
    reply = command(plumb, "check", case, "--calibrate", "scaled", "--no-tuning").expect(1, phrase)
    assert reply.causes == [("calibration", "before")]

    # The same, for a model that arrives with those ranges.
    plumb(
        "convert",
        "model.onnx",
        "--precision",
        "int8",
        "--calibrate",
        "scaled",
        "--no-tuning",
        "-o",
        "q.onnx",
    )
    reply = plumb("check", "q.onnx", "--input", "samples", "--reference", "model.onnx")
    assert reply.expect(1, phrase).causes == [("calibration", "before")]


def test_a_quantized_models_weights_need_its_reference(plumb):
    exported(plumb, loud_filter(), *PLAIN)
    plumb("check", "out.onnx", "--input", "samples").expect(0, "unchecked")
    reply = plumb("check", "out.onnx", "--input", "samples", "--reference", "model.onnx").expect(1)
    assert reply.causes == [("channel-range", "loud")]


@pytest.mark.parametrize(
    ("make", "flags", "phrase"),
    [
        (one_loud_sample, PLAIN, "05.npz, while no other"),
        (few_loud_values, [*PLAIN, "--quantize-all"], "in a few places"),
        (unlike_parts, ["--no-tuning", "--weight-bits", 16], "share one scale"),
    ],
)
def test_a_quantized_models_causes_are_confirmed(plumb, make, flags, phrase):
    case = make()
    exported(plumb, case, *flags)
    reply = plumb("check", "out.onnx", "--input", "samples").expect(1, phrase, "in 16 bits, at")
    assert [cause for cause, _ in reply.causes] == [cause for cause, _ in case.causes]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def test_a_model_of_integer_operators_is_not_compared_with_itself(plumb):
    case = uneven_channels()
    model, data = case.save(plumb.folder)
    form = {"quant_format": quantization.QuantFormat.QOperator}
    form["activation_type"] = quantization.QuantType.QUInt8
    quantization.quantize_static(model, plumb.folder / "q.onnx", Reader(case.samples), **form)
    plumb("check", "q.onnx", "--input", data).expect(1)
    reply = plumb("check", "q.onnx", "--input", data, "--reference", model).expect(1)
    assert ("channel-range", "Conv_0_quant") in reply.causes

    weights = quantization.QuantType.QUInt8
    quantization.quantize_dynamic(model, plumb.folder / "q.onnx", weight_type=weights)
    assert "exact" not in plumb("check", "q.onnx", "--input", data).expect(0, ": unchecked").text
    plumb("check", "q.onnx", "--input", data, "--reference", model).expect(1, "switched off")


def test_flattery_goes_by_the_files_and_not_by_the_flags(plumb):
    case = healthy()
    command(plumb, "check", case, "--calibrate", "./samples").expect(0, "flatters")
    save_scaled(plumb, case, 1)
    assert "flatters" not in command(plumb, "check", case, "--calibrate", "scaled").text


def test_fix_keeps_in_float_only_what_16_bits_cannot_hold(plumb):
    net, x, samples = start()
    samples[5]["x"] *= 1e5
    case = Case(net, [conv(net, net.op("Tanh", conv(net, x)))], samples)
    reply = command(plumb, "fix", case, *PLAIN, "--min-sqnr", 55, "-o", "out.onnx").expect(0)
    assert sorted(each["method"] for each in reply.report["changes"]) == ["float32"] + 3 * ["int16"]
    assert median_db_elsewhere(plumb, case) >= 55


def test_a_relu_folded_into_a_pair_is_kept(plumb):
    net, x, samples = start()
    scale, zero = np.float32(4 / 255), np.uint8(0)
    rounded = net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero), scale, zero)
    model, data = Case(net, [conv(net, rounded)], samples).save(plumb.folder)
    assert plumb("check", model, "--input", data).expect(0).report["sqnr_db"] > 35


def test_fix_splits_a_concat_before_it_widens_anything(plumb):
    case = unlike_parts()
    report = command(plumb, "fix", case, "--min-sqnr", 30, "-o", "out.onnx").expect(0).report
    assert [(each["method"], each["node"]) for each in report["changes"]] == [("split", "join")]
    assert median_db_elsewhere(plumb, case) >= 30


@pytest.mark.parametrize(("flags", "method"), [([], "int16"), (["--for", "tensorrt"], "float32")])
def test_fix_widens_only_the_layer_at_fault(plumb, flags, method):
    case = loud_filter()
    case.outputs = [conv(case.net, case.outputs[0])]
    reply = command(plumb, "fix", case, *PLAIN, *flags, "--min-sqnr", 19, "-o", "out.onnx").expect(
        0
    )
    assert reply.report["wide_layers"] == ["loud"]
    assert "channel-range at loud" in reply.stdout
    assert reply.report["wide_mac_share"] == 0.5
    assert method in [each["method"] for each in reply.report["changes"]]
    assert median_db_elsewhere(plumb, case) >= 19


def test_fix_says_when_no_repair_is_allowed(plumb):
    flags = [*PLAIN, "--for", "tensorrt", "--no-fp32", "-o", "out.onnx"]
    command(plumb, "fix", loud_filter(), *flags).expect(1, "NO REPAIR", "channel-range")
    assert not (plumb.folder / "out.onnx").exists()


def test_an_engine_gives_the_bits_of_a_run(plumb):
    case = healthy()
    command(plumb, "build", case, "-o", "out.plumb").expect(0, "in int8")
    direct = plumb.run(
        "model.onnx", case.samples[0], "--precision", "int8", "--calibrate", "samples"
    )
    np.testing.assert_array_equal(plumb.run("out.plumb", case.samples[0])["head"], direct["head"])


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--precision", "int8"], "--calibrate"),
        (["--no-tuning"], "add --precision int8"),
        (["--precision", "int16", "--for", "tensorrt"], "more than 8 bits"),
        (["--precision", "int8", "--weight-bits", 17], "--weight-bits"),
        (["--precision", "int8", "--layer-precision", "stem=fp16"], "GLOB=int8"),
        (
            ["--precision", "int8", "--calibrate", "samples", "--layer-precision", "no=int16"],
            "matches no",
        ),
    ],
)
def test_mistakes_are_refused(plumb, flags, phrase):
    model, _ = healthy().save(plumb.folder)
    plumb("convert", model, "-o", "out.onnx", *flags).expect(2, phrase)
