"""`plumb fix`: what it writes is judged by outside evaluators, with strict rounding."""

import shlex
from itertools import pairwise

import faults
import numpy as np
import onnx
import pytest
from models import run_onnxruntime, sqnr_db
from strict import float32_nodes, run_strictly

AIM_DB = 40
HEADROOM_NODES = 2


def fix(plumb, case, *flags, precision="fp16"):
    model, data = case.save(plumb.folder)
    return plumb("fix", model, "--input", data, "--precision", precision, "-o", "out.onnx", *flags)


def worst_strict_db(plumb, case):
    fixed = plumb.folder / "out.onnx"
    onnx.checker.check_model(fixed, full_check=True)
    ratios = []
    for sample in case.samples:
        actual = run_strictly(fixed, sample)
        for name, expected in run_onnxruntime(plumb.folder / "model.onnx", sample).items():
            ratios.append(sqnr_db(expected, actual[name]))
    return np.min(ratios)


def methods_of(reply):
    return [change["method"] for change in reply.report["changes"]]


@pytest.mark.parametrize("make", faults.FAULTY)
def test_a_repair_holds_with_few_float32_nodes(plumb, make):
    case = make()
    report = fix(plumb, case).expect(0, "FIXED").report
    assert (report["verdict"], report["findings"]) == ("pass", [])
    assert worst_strict_db(plumb, case) >= AIM_DB
    spare = sum(len(each["nodes"]) for each in report["changes"] if each["method"] == "headroom")
    assert spare <= HEADROOM_NODES
    assert len(float32_nodes(plumb.folder / "out.onnx")) <= case.most_float32 + spare
    run_onnxruntime(plumb.folder / "out.onnx", case.samples[0])
    plumb("check", "out.onnx", "--input", "samples", "--reference", "model.onnx").expect(0)


@pytest.mark.parametrize("arithmetic", [[], ["--arithmetic", "fp32"]])
@pytest.mark.parametrize("make", [faults.healthy_block, faults.harmless_infinity])
def test_a_healthy_model_gets_no_float32_node(plumb, make, arithmetic):
    case = make()
    changes = fix(plumb, case, *arithmetic).expect(0).report["changes"]
    # Half arithmetic flushes an epsilon of 1e-5, which only zeros show.
    assert all(not arithmetic and "of zeros" in change["message"] for change in changes)
    assert float32_nodes(plumb.folder / "out.onnx") == []
    assert worst_strict_db(plumb, case) >= AIM_DB


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (faults.square_overflow, "rescale"),
        (faults.square_of_raw_input, "rescale"),
        (faults.square_underflow, "rescale"),
        (faults.flushed_epsilon, "epsilon"),
        (faults.shared_mask_constant, "clamp"),
        (faults.mask_as_a_fill_value, "clamp"),
        (faults.epsilon_as_a_bound, "epsilon"),
        (faults.huge_divisor, "rescale"),
        (faults.large_stream, "rescale"),
    ],
)
@pytest.mark.parametrize("flags", [["--no-fp32"], ["--for", "openvino"]])
def test_repairs_without_float32(plumb, make, method, flags):
    case = make()
    assert methods_of(fix(plumb, case, *flags).expect(0)) == [method]
    assert float32_nodes(plumb.folder / "out.onnx") == []
    assert worst_strict_db(plumb, case) >= AIM_DB


def test_one_change_speaks_for_all_that_it_cures(plumb):
    (change,) = (
        fix(plumb, faults.large_stream(), "--arithmetic", "fp32").expect(0).report["changes"]
    )
    assert change["message"].startswith("Divided its input by 2^")
    assert change["message"].count("/square") == 3
    assert "differ slightly, with 4 epsilons" in change["message"]


def test_healthy_branches_hand_on_float16(plumb):
    case = faults.overflow_in_a_branch(gain=30)
    fix(plumb, case).expect(0, "no repair")
    assert float32_nodes(plumb.folder / "out.onnx") == []
    assert worst_strict_db(plumb, case) >= AIM_DB


def test_it_says_when_only_float32_would_do_and_leaves_the_old_file(plumb):
    (plumb.folder / "out.onnx").write_text("precious")
    reply = fix(plumb, faults.mask_beside_overflow(), "--no-fp32").expect(1, "NO REPAIR")
    assert reply.causes == [("overflow", "scores")]
    assert (plumb.folder / "out.onnx").read_text() == "precious"


def test_no_tensor_is_narrowed_inside_a_region(plumb):
    fix(plumb, faults.square_overflow(), "--keep-constants").expect(0)
    nodes = {node.name: node for node in onnx.load(plumb.folder / "out.onnx").graph.node}
    region = float32_nodes(plumb.folder / "out.onnx")
    assert len(region) == 4
    for writer, reader in pairwise(region):
        assert nodes[reader].input[0] == nodes[writer].output[0]


def test_the_share_of_wide_macs_is_reported(plumb):
    net, x, samples = faults.start(deviation=1e5)
    hidden = net.op("MatMul", x, net.weights(16, 16, deviation=1e-3))
    output = faults.dense(net, faults.dense(net, hidden))
    report = fix(plumb, faults.Case(net, [output], samples)).expect(0, "33.3% of the MACs").report
    assert report["float32_nodes"] == ["MatMul_0"]


def near_overflow_beside_a_fault():
    case = faults.saturated_exponential()
    net = case.net
    loud = net.op("Mul", "x", 15000.0, name="loud")
    case.outputs.append(net.op("Mul", loud, 1e-4, name="quiet"))
    return case


def test_two_spare_nodes_buy_headroom(plumb):
    report = fix(plumb, near_overflow_beside_a_fault()).expect(0).report
    assert report["changes"][-1]["nodes"] == ["loud", "quiet"]


def test_no_node_is_spent_on_an_overflow_that_would_do_no_harm(plumb):
    case = faults.saturated_exponential()
    case.outputs.append(case.net.op("Tanh", case.net.op("Mul", "x", 15000.0)))
    reply = fix(plumb, case).expect(0)
    assert methods_of(reply) == ["float32"]
    assert not any("headroom" in note and "wanted" in note for note in reply.report["notes"])


def test_no_node_is_spent_if_another_tensor_is_as_tight(plumb):
    case = near_overflow_beside_a_fault()
    case.outputs.append(case.net.op("Mul", case.net.op("Mul", "x", 14500.0), 1e-4))
    assert methods_of(fix(plumb, case).expect(0, "under the 2x wanted")) == ["float32"]


def test_headroom_that_is_not_bought_is_noted(plumb):
    case = near_overflow_beside_a_fault()
    reply = fix(plumb, case, "--headroom", 1).expect(0, "loud reaches")
    assert methods_of(reply) == ["float32"]
    peak = 15000 * max(np.abs(sample["x"]).max() for sample in case.samples)
    assert reply.report["headroom"] == pytest.approx(65504 / peak, rel=0.01)


def many_samples(loud):
    net, x, samples = faults.start(count=12)
    for index in loud:
        samples[index]["x"] *= 500
    return faults.Case(net, [faults.spelled_norm(net, faults.dense(net, x))], samples)


def test_with_enough_samples_some_are_held_out(plumb):
    reply = fix(plumb, many_samples(loud=range(12))).expect(0)
    assert reply.report["held_out_samples"] == 3


def test_a_fault_in_a_held_out_sample_is_repaired_too(plumb):
    case = many_samples(loud=[7])
    reply = fix(plumb, case).expect(0, "07.npz was held out")
    assert reply.report["held_out_samples"] == 0
    assert worst_strict_db(plumb, case) >= AIM_DB


def test_layer_precision_is_never_overridden(plumb):
    reply = fix(plumb, faults.saturated_exponential(), "--layer-precision", "exp=fp16")
    reply.expect(1, "never overrides")


def test_bfloat16_is_repaired(plumb):
    case = faults.cancellation()
    assert "shift" in fix(plumb, case, precision="bf16").expect(0).report["float32_nodes"]
    assert worst_strict_db(plumb, case) >= 25


def test_a_model_that_is_already_half_is_repaired(plumb):
    case = faults.saturated_exponential()
    model, data = case.save(plumb.folder)
    plumb("convert", model, "--precision", "fp16", "-o", "half.onnx").expect(0)
    plumb("fix", "half.onnx", "--input", data, "-o", "out.onnx").expect(0, "FIXED")
    assert worst_strict_db(plumb, case) >= AIM_DB


def test_tensorrt_commands_pin_the_region(plumb):
    reply = fix(plumb, faults.saturated_exponential(), "--for", "tensorrt").expect(0)
    commands = {key: shlex.split(line) for key, line in reply.report["trtexec"].items()}
    assert commands["strongly_typed"] == [
        "trtexec",
        "--onnx=out.onnx",
        "--stronglyTyped",
        "--noTF32",
        "--saveEngine=out.engine",
    ]
    assert "--layerPrecisions=exp:fp32,Add_3:fp32,Log_4:fp32" in commands["layer_precisions"]
    assert {"--fp16", "--precisionConstraints=obey", "--noTF32"} <= set(
        commands["layer_precisions"]
    )


def test_mistakes_are_refused_before_any_work(plumb):
    model, data = faults.square_overflow().save(plumb.folder)
    half = ["--precision", "fp16"]
    plumb("fix", model, *half, "-o", "out.onnx").expect(2, "--input")
    plumb("fix", model, "--input", data, "-o", "out.onnx").expect(2, "--precision fp16")
    plumb("fix", model, "--input", data, *half, "-o", model).expect(2, "would overwrite")
    assert not (plumb.folder / "out.onnx").exists()
