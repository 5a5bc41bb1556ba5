"""A repair holds beyond its samples: on other data, with subnormals flushed, in other runtimes."""

import faults
import numpy as np
import onnx
import pytest
import test_arithmetic
from faults import TOKENS, WIDTH, Case, dense, spelled_norm, start
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnx import TensorProto, numpy_helper
from strict import float32_nodes, run_strictly
from test_fix import AIM_DB, fix, methods_of

MARK_DB = 30
SMALLEST_NORMAL = 2.0**-14


def db_on(plumb, sample, run=run_strictly):
    (expected,) = run_onnxruntime(plumb.folder / "model.onnx", sample).values()
    (actual,) = run(plumb.folder / "out.onnx", sample).values()
    return sqnr_db(expected, actual)


def scaled(sample, gain):
    return sample | {"x": sample["x"] * np.float32(gain)}


def flush_subnormal_constants(path):
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor)
            flushed = np.where(np.abs(values) < SMALLEST_NORMAL, np.float16(0), values)
            tensor.CopyFrom(numpy_helper.from_array(flushed, tensor.name))
    onnx.save(model, path)


@pytest.mark.parametrize("flags", [[], ["--no-fp32"], ["--keep-constants"]])
def test_the_repair_of_an_epsilon_spares_quiet_inputs(plumb, flags):
    case = faults.reciprocal_root_of_epsilon()
    report = fix(plumb, case, *flags).expect(0).report
    assert db_on(plumb, scaled(case.samples[0], 0.01)) >= AIM_DB
    assert "inputs 16 times quieter" in [
        each["inputs"] for each in report["derived_samples"] if each["passes"]
    ]


def test_an_epsilon_that_matters_is_not_raised(plumb):
    net, x, samples = start()
    for sample in samples:
        sample["x"][0, -1] = 0
    total = net.op("ReduceL1", x, axes=[-1])
    case = Case(net, [net.op("Div", x, net.op("Add", net.op("Mul", total, 1e-2), 1e-12))], samples)
    assert "epsilon" not in methods_of(fix(plumb, case).expect(0))
    assert db_on(plumb, scaled(samples[0], 0.01)) >= AIM_DB


@pytest.mark.parametrize("flags", [[], ["--keep-constants"]])
def test_a_vanished_epsilon_is_repaired_though_no_sample_is_zero(plumb, flags):
    net, x, samples = start()
    length = net.op("Max", net.op("ReduceL2", x, axes=[-1]), 1e-12)
    fix(plumb, Case(net, [net.op("Div", x, length)], samples), *flags).expect(0, "of zeros")
    assert db_on(plumb, scaled(samples[0], 0)) == np.inf


@pytest.mark.parametrize("hidden", [0, 1])
def test_an_infinite_mask_is_repaired_though_no_sample_is_wholly_masked(plumb, hidden):
    net, x, samples = start()
    flags = np.where(np.arange(WIDTH) < 2, hidden, 1 - hidden)
    for sample in samples:
        sample["mask"] = flags
    is_hidden = net.op("Equal", net.input("mask", [WIDTH], np.int64), hidden)
    scores = net.op("Where", is_hidden, -1e30, dense(net, x))
    case = Case(net, [net.op("Softmax", scores)], samples)
    assert methods_of(fix(plumb, case).expect(0)) == ["clamp"]
    assert db_on(plumb, samples[0] | {"mask": np.full(WIDTH, hidden)}) >= AIM_DB


@pytest.mark.parametrize("run", [run_strictly, run_onnxruntime])
def test_a_wholly_masked_row_stays_uniform_on_louder_inputs(plumb, run):
    net, x, samples = start(deviation=0.5)
    hidden = np.triu(np.ones((TOKENS, WIDTH), np.float32))
    scores = net.op("Add", dense(net, x), hidden * np.float32(-1e9))
    fix(plumb, Case(net, [net.op("Softmax", scores)], samples), "--no-fp32").expect(0)
    assert db_on(plumb, scaled(samples[0], 10), run) >= AIM_DB


def test_the_report_says_where_the_format_itself_gives_out(plumb):
    net, x, samples = start(deviation=7000)
    reply = fix(plumb, Case(net, [net.op("Neg", x)], samples))
    reply.expect(0, "It misses the mark on inputs 4 times louder")
    failed = [each for each in reply.report["derived_samples"] if not each["passes"]]
    assert failed == [{"inputs": "inputs 4 times louder", "sqnr_db": None, "passes": False}]


def test_an_empty_cache_is_not_said_to_have_been_made_louder(plumb):
    net = ModelBuilder()
    tokens = net.op("Gather", net.weights(9, 8, deviation=300), net.input("ids", [5], np.int64))
    rows = net.op("Concat", net.input("past", ["steps", 8]), tokens, axis=0)
    sample = {"ids": np.arange(5), "past": np.zeros((0, 8), np.float32)}
    case = Case(net, [net.op("Sqrt", net.op("Mul", rows, rows))], [sample])
    assert fix(plumb, case).expect(0).report.get("derived_samples", []) == []


def test_a_rescaling_does_not_depend_on_subnormal_weights(plumb):
    net, x, samples = start(deviation=8000)
    hidden = net.op("MatMul", x, net.weights(WIDTH, WIDTH, deviation=4e-3))
    fourth = net.op("Pow", hidden, 4.0)
    total = net.op("ReduceSum", fourth, np.array([-1]))
    fix(plumb, Case(net, [net.op("Div", fourth, total)], samples), "--no-fp32").expect(0)
    flush_subnormal_constants(plumb.folder / "out.onnx")
    assert min(db_on(plumb, sample) for sample in samples) >= AIM_DB


def test_a_stream_moves_only_as_far_as_its_weights_can(plumb):
    net, x, samples = start()
    faint = net.op("MatMul", x, net.weights(WIDTH, WIDTH, deviation=0.02))
    stream = net.op("Add", faint, dense(net, x, 4e4))
    outputs = [spelled_norm(net, faint, "early", epsilon=0.0), spelled_norm(net, stream, "late")]
    case = Case(net, [net.op("Add", *outputs)], samples)
    fix(plumb, case, "--no-fp32").expect(0, "its own peak")
    flush_subnormal_constants(plumb.folder / "out.onnx")
    assert min(db_on(plumb, sample) for sample in samples) >= MARK_DB


def test_a_rescaled_square_leaves_room_for_the_sum_inside_its_mean(plumb):
    report = fix(plumb, faults.square_overflow()).expect(0).report
    assert all(each["passes"] for each in report["derived_samples"] if "louder" in each["inputs"])
    assert "inputs 4 times louder" in [each["inputs"] for each in report["derived_samples"]]


def test_buckets_do_not_depend_on_where_a_runtime_rounds(plumb):
    net = ModelBuilder()
    distance = net.op("Cast", net.input("x", [120], np.int64), to=TensorProto.FLOAT)
    level = net.op("Div", net.op("Log", net.op("Div", distance, 8.0)), float(np.log(16)))
    bucket = net.op("Cast", net.op("Mul", level, 8.0), to=TensorProto.INT64)
    case = Case(net, [net.op("Gather", net.weights(9), bucket)], [{"x": np.arange(8, 128)}])
    fix(plumb, case).expect(0)
    assert db_on(plumb, case.samples[0], run_onnxruntime) >= 60
    assert db_on(plumb, case.samples[0]) >= 60


def fourth_power_norm(net, x, name):
    power = net.op("ReduceMean", net.op("Pow", x, 4.0, name=f"{name}/power"), axes=[-1])
    return net.op("Div", x, net.op("Sqrt", net.op("Sqrt", power)))


def blocks_side_by_side(norm, loud, gain):
    """Five like blocks and an unrelated one. The samples make only those in `loud` overflow."""
    net = ModelBuilder()
    names = [f"x{block}" for block in range(5)]
    parts = [norm(net, net.input(name, [1, TOKENS, WIDTH]), f"block{name}") for name in names]
    unrelated = net.op("Tanh", net.op("Pow", parts[0], 2.0, name="unrelated"))
    rows = [each["x"] for each in faults.noise((1, TOKENS, WIDTH), count=5)]
    sample = {name: rows[i] * (gain if i in loud else 1) for i, name in enumerate(names)}
    unseen = {name: rows[i] * gain for i, name in enumerate(names)}
    return Case(net, [net.op("Sum", *parts, unrelated)], [sample]), unseen


@pytest.mark.parametrize("flags", [[], ["--keep-constants"]])
@pytest.mark.parametrize(("norm", "gain"), [(spelled_norm, 500), (fourth_power_norm, 12)])
def test_what_breaks_some_copies_is_repaired_in_all(plumb, norm, gain, flags):
    case, unseen = blocks_side_by_side(norm, loud=[1, 3], gain=gain)
    report = fix(plumb, case, *flags, "--arithmetic", "fp32").expect(0).report
    assert db_on(plumb, unseen) >= AIM_DB
    assert "unrelated" not in report["float32_nodes"]


def test_one_broken_copy_does_not_widen_those_far_from_overflow(plumb):
    case, _ = blocks_side_by_side(spelled_norm, loud=[1], gain=500)
    reply = fix(plumb, case, "--keep-constants", "--arithmetic", "fp32").expect(0)
    assert len(reply.report["float32_nodes"]) == 4


def summed(net, op_type, x, keepdims):
    if net.opset >= (13 if op_type == "ReduceSum" else 18):
        return net.op(op_type, x, np.array([-1]), keepdims=keepdims)
    return net.op(op_type, x, axes=[-1], keepdims=keepdims)


def spelled_softmax(net, x):
    grown = net.op("Exp", x)
    return net.op("Div", grown, summed(net, "ReduceSum", grown, 1))


UNSTABLE = {
    "log softmax": lambda net, x: net.op("Log", net.op("Softmax", x, axis=-1)),
    "log sigmoid": lambda net, x: net.op("Log", net.op("Sigmoid", x)),
    "log of one less a sigmoid": lambda net, x: net.op(
        "Log", net.op("Sub", 1.0, net.op("Sigmoid", net.op("Min", x, 10.0)))
    ),
    "log of a transposed softmax": lambda net, x: net.op(
        "Log", net.op("Transpose", net.op("Softmax", x, axis=-1))
    ),
    "log add exp": lambda net, x: net.op(
        "Log", net.op("Add", net.op("Exp", x), net.op("Exp", net.op("Mul", x, 0.5)))
    ),
    "softmax": spelled_softmax,
    "log of a spelled softmax": lambda net, x: net.op("Log", spelled_softmax(net, x)),
    "softplus": lambda net, x: net.op("Log", net.op("Add", 1.0, net.op("Exp", x))),
    "log sum exp": lambda net, x: net.op("Log", summed(net, "ReduceSum", net.op("Exp", x), 0)),
    "log sum": lambda net, x: summed(net, "ReduceLogSum", net.op("Exp", x), 1),
}


@pytest.mark.parametrize("opset", [11, 17, 18])
@pytest.mark.parametrize("form", UNSTABLE)
def test_a_stable_form_comes_before_float32(plumb, form, opset):
    net, x, samples = start(deviation=2, opset=opset)
    for sample in samples:
        sample["x"][0, 0, :2] = 13, -18
    case = Case(net, [UNSTABLE[form](net, x)], samples)
    assert set(methods_of(fix(plumb, case).expect(0))) == {"rewrite"}
    assert float32_nodes(plumb.folder / "out.onnx") == []
    for sample in samples:  # ONNX Runtime's own sigmoid is too coarse to judge its logarithm.
        (expected,) = run_strictly(plumb.folder / "model.onnx", sample).values()
        (actual,) = run_strictly(plumb.folder / "out.onnx", sample).values()
        assert sqnr_db(expected, actual) >= AIM_DB


def on_loud_maps(op_type, deviation, *constants, opset=17, **attributes):
    net, shape = ModelBuilder(opset), (1, 2, 64, 64)
    result = net.op(op_type, net.op("Abs", net.input("x", shape)), *constants, **attributes)
    return Case(net, [result], faults.noise(shape, deviation, count=2))


ONES = np.ones(2, np.float32)
HALF_INSIDE = {
    "layer norm": test_arithmetic.loud_norm,
    "one loud token": test_arithmetic.one_loud_token,
    "one silent token": test_arithmetic.silent_token,
    "softplus": test_arithmetic.spelled_mish,
    "boxes": test_arithmetic.large_boxes,
    "global pool": test_arithmetic.wide_pool,
    "mish": lambda: on_loud_maps("Mish", 6, opset=18),
    "log sum exp": lambda: on_loud_maps("ReduceLogSumExp", 6, axes=[1, 3], keepdims=0),
    "pool": lambda: on_loud_maps("AveragePool", 300, kernel_shape=[32, 32], strides=[32, 32]),
    "mean": lambda: on_loud_maps("ReduceMean", 30, axes=[2, 3]),
    "length": lambda: on_loud_maps("ReduceL2", 100, axes=[3]),
    "unit length": lambda: on_loud_maps("LpNormalization", 100),
    "instance norm": lambda: on_loud_maps("InstanceNormalization", 50, ONES, ONES),
    "norm of later axes": lambda: on_loud_maps(
        "LayerNormalization", 50, np.ones((64, 64), np.float32), axis=2
    ),
}


@pytest.mark.parametrize("name", HALF_INSIDE)
def test_what_overflows_inside_a_node_is_repaired_without_float32(plumb, name):
    case = HALF_INSIDE[name]()
    assert {"rewrite", "rescale"} & set(methods_of(fix(plumb, case, "--no-fp32").expect(0)))
    assert float32_nodes(plumb.folder / "out.onnx") == []
    assert min(db_on(plumb, sample) for sample in case.samples) >= AIM_DB
    check = ("check", "out.onnx", "--input", "samples", "--reference", "model.onnx")
    plumb(*check, "--arithmetic", "fp16").expect(0)


def checked_db(plumb, sample, arithmetic):
    np.savez(plumb.folder / "unseen.npz", **sample)
    check = ("check", "out.onnx", "--input", "unseen.npz", "--reference", "model.onnx")
    return plumb(*check, "--arithmetic", arithmetic).expect(0).report["sqnr_db"]


@pytest.mark.parametrize("name", ["instance norm", "norm of later axes"])
def test_a_centred_norm_keeps_its_function_on_a_bright_flat_input(plumb, name):
    case = HALF_INSIDE[name]()
    report = fix(plumb, case, "--no-fp32").expect(0).report
    assert "inputs of 16 times less contrast" in [
        each["inputs"] for each in report["derived_samples"] if each["passes"]
    ]
    flat = np.round(case.samples[0]["x"] / 25 + 900)
    assert db_on(plumb, {"x": flat}) >= AIM_DB


def test_norms_on_a_stream_with_an_outlier_get_one_repair_that_costs_no_accuracy(plumb):
    net, shape = ModelBuilder(), (1, 4, 256)
    stream = net.op("MatMul", net.input("x", shape), np.eye(256, dtype=np.float32))
    gains = np.float32([0] + [100] * 255)  # As in GPT-2, the outlier's channel counts for little.
    norms = [net.op("LayerNormalization", stream, gains * (i + 1), epsilon=1e-4) for i in range(3)]
    samples = faults.noise(shape, 10)
    for sample in samples:
        sample["x"][..., 0] = 3000
    reply = fix(plumb, Case(net, [net.op("Sum", *norms)], samples)).expect(0, "in 3 places")
    assert len(reply.report["changes"]) == 1
    assert checked_db(plumb, samples[0], "fp16") >= 50


def test_a_finite_result_is_all_that_a_wholly_masked_input_needs(plumb):
    net, shape = ModelBuilder(), (4, 16)
    scores = net.op("Add", net.input("x", shape), net.op("Mul", net.input("hide", shape), -1e9))
    samples = [each | {"hide": np.eye(4, 16, dtype=np.float32)} for each in faults.noise(shape, 30)]
    reply = fix(plumb, Case(net, [net.op("Softmax", scores)], samples)).expect(0)
    masked = [each for each in reply.report["derived_samples"] if "masks" in each["inputs"]]
    assert [each["passes"] for each in masked] == [True, True]


def test_a_loud_group_does_not_set_the_scale_of_a_quiet_one(plumb):
    net, shape = ModelBuilder(18), (1, 2, 32, 32)
    norm = net.op("GroupNormalization", net.input("x", shape), ONES, 0 * ONES, num_groups=2)
    case = Case(net, [norm], faults.noise(shape, 300, count=2))
    fix(plumb, case).expect(0)
    uneven = case.samples[0]["x"] / np.float32([1, 300]).reshape(1, 2, 1, 1)
    assert checked_db(plumb, {"x": uneven}, "fp32") >= AIM_DB


def plain_norm(width, epsilon, deviation=1.0):
    net, shape = ModelBuilder(), (1, 4, width)
    scale = np.ones(width, np.float32)
    norm = net.op("LayerNormalization", net.input("x", shape), scale, epsilon=epsilon)
    return Case(net, [norm], faults.noise(shape, deviation))


@pytest.mark.parametrize("flags", [[], ["--no-fp32"]])
@pytest.mark.parametrize(
    ("epsilon", "gain", "arithmetic"), [(1e-5, 4, "fp16"), (1e-12, 1 / 256, "fp32")]
)
def test_the_repair_for_zeros_spares_inputs_that_passed(plumb, epsilon, gain, arithmetic, flags):
    case = plain_norm(768, epsilon)
    report = fix(plumb, case, *flags).expect(0, "inputs of zeros").report
    assert checked_db(plumb, scaled(case.samples[0], gain), arithmetic) >= 50
    assert flags or all(each["passes"] for each in report["derived_samples"])


def test_a_vanished_epsilon_is_scaled_only_until_it_is_normal(plumb):
    fix(plumb, plain_norm(16, 1e-5)).expect(0, "by 4.")


@pytest.mark.parametrize(("deviation", "is_said"), [(300, True), (1e5, False)])
def test_the_headline_says_if_only_half_arithmetic_fails(plumb, deviation, is_said):
    model, data = plain_norm(64, 1e-5, deviation).save(plumb.folder)
    reply = plumb("fix", model, "--input", data, "--precision", "fp16", "-o", "out.onnx")
    assert reply.stdout.startswith("FAIL  In float16 with half arithmetic, ") == is_said
