"""`plumb fix` at integer precisions, judged by ONNX Runtime."""

import numpy as np
import pytest
from faults import Case
from integer_cases import (
    CHANNELS,
    PLAIN,
    command,
    conv,
    loud_filter,
    median_db_elsewhere,
    start,
    unlike_parts,
)


def test_fix_keeps_in_float_only_what_16_bits_cannot_hold(plumb):
    net, x, samples = start()
    samples[5]["x"] *= 1e5
    case = Case(net, [conv(net, net.op("Tanh", conv(net, x)))], samples)
    reply = command(plumb, "fix", case, *PLAIN, "--min-sqnr", 55, "-o", "out.onnx").expect(0)
    assert sorted(each["method"] for each in reply.report["changes"]) == ["float32"] + 3 * ["int16"]
    assert median_db_elsewhere(plumb, case) >= 55


def test_fix_splits_a_concat_before_it_widens_anything(plumb):
    case = unlike_parts()
    report = (
        command(plumb, "fix", case, "--no-tuning", "--min-sqnr", 30, "-o", "out.onnx")
        .expect(0)
        .report
    )
    assert [(each["method"], each["node"]) for each in report["changes"]] == [("split", "join")]
    assert median_db_elsewhere(plumb, case) >= 30


@pytest.mark.parametrize(("flags", "method"), [([], "int16"), (["--for", "tensorrt"], "float32")])
def test_fix_widens_only_the_layer_at_fault(plumb, flags, method):
    case = loud_filter()
    case.outputs = [conv(case.net, case.outputs[0])]
    reply = command(plumb, "fix", case, *PLAIN, *flags, "--min-sqnr", 19, "-o", "out.onnx")
    assert reply.expect(0).report["wide_layers"] == ["loud"]
    assert "channel-range at loud" in reply.stdout
    assert reply.report["wide_mac_share"] == 0.5
    assert method in [each["method"] for each in reply.report["changes"]]
    assert median_db_elsewhere(plumb, case) >= 19


def test_fix_says_when_no_repair_is_allowed(plumb):
    flags = [*PLAIN, "--for", "tensorrt", "--no-fp32", "-o", "out.onnx"]
    command(plumb, "fix", loud_filter(), *flags).expect(1, "NO REPAIR", "channel-range")
    assert not (plumb.folder / "out.onnx").exists()


def test_balancing_leaves_nothing_to_split(plumb):
    reply = command(plumb, "fix", unlike_parts(), "--min-sqnr", 30, "-o", "out.onnx")
    assert reply.expect(0, "with no repair").report["changes"] == []


def test_fix_leaves_a_sums_input_unrounded_before_it_widens_a_layer(plumb):
    """The branch has large negative values, which the ReLU after the sum removes."""
    net, x, samples = start()
    stream = net.op("Relu", conv(net, x))
    sinks = np.float32(np.where(np.arange(CHANNELS) == 0, -300, 0))
    branch = net.op("Conv", stream, net.weights(CHANNELS, CHANNELS, 1, 1), sinks, name="branch")
    case = Case(net, [conv(net, net.op("Relu", net.op("Add", stream, branch)))], samples)
    flags = ["--no-tuning", "--calibration", "minmax", "--min-sqnr", 28, "-o", "out.onnx"]
    report = command(plumb, "fix", case, *flags).expect(0).report
    assert [(each["method"], each["node"]) for each in report["changes"]] == [
        ("unrounded", "branch")
    ]
    assert report["wide_mac_share"] == 0
    assert median_db_elsewhere(plumb, case) >= 28


@pytest.mark.parametrize(
    ("precision", "flags", "method"),
    [("int8", ["--weight-bits", 4], "int8"), ("fp8", [], "float32")],
)
def test_fix_takes_the_next_wider_format(plumb, precision, flags, method):
    net, x, samples = start()
    case = Case(net, [conv(net, net.op("Relu", conv(net, x)))], samples)
    reply = command(
        plumb, "fix", case, *flags, "--min-sqnr", 28, "-o", "out.onnx", precision=precision
    )
    assert {each["method"] for each in reply.expect(0).report["changes"]} == {method}
    assert median_db_elsewhere(plumb, case) >= 28


def test_fix_holds_samples_out_of_its_search(plumb):
    reply = command(plumb, "fix", unlike_parts(), "--no-tuning", "--min-sqnr", 30, "-o", "out.onnx")
    assert reply.expect(0).report["held_out_samples"] == 2


def test_fix_recalibrates_before_it_widens(plumb):
    net, x, samples = start()
    case = Case(net, [conv(net, net.op("Relu", conv(net, x)))], samples)
    np.save(plumb.folder / "loud.npy", np.stack([100 * sample["x"] for sample in samples]))
    report = (
        command(plumb, "fix", case, "--calibrate", "loud.npy", "-o", "out.onnx").expect(0).report
    )
    assert [each["method"] for each in report["changes"]] == ["recalibrate"]
    assert report["wide_mac_share"] == 0
    assert median_db_elsewhere(plumb, case) >= 25
