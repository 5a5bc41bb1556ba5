"""`plumb check` at integer precisions, and on models that are already quantized."""

import numpy as np
import pytest
from faults import Case
from integer_cases import (
    PLAIN,
    command,
    conv,
    exported,
    few_loud_values,
    healthy,
    loud_filter,
    one_loud_sample,
    start,
    uneven_channels,
    unlike_parts,
)
from onnxruntime import quantization


def save_scaled(plumb, case, factor):
    (plumb.folder / "scaled").mkdir()
    for index, sample in enumerate(case.samples):
        np.savez(plumb.folder / "scaled" / f"{index}.npz", x=sample["x"] * np.float32(factor))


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
    ratios = [row["sqnr_db"] for row in report["layers"]]
    assert 30 < min(ratios) <= max(ratios) < 70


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
    flags = ["--precision", "int8", "--calibrate", "scaled", "--no-tuning"]
    plumb("convert", "model.onnx", *flags, "-o", "q.onnx").expect(0)
    reply = plumb("check", "q.onnx", "--input", "samples", "--reference", "model.onnx")
    assert reply.expect(1, phrase).causes == [("calibration", "before")]


def test_a_quantized_models_weights_need_its_reference(plumb):
    exported(plumb, loud_filter(), *PLAIN)
    plumb("check", "out.onnx", "--input", "samples").expect(3, "unchecked")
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
    reply = plumb("check", "out.onnx", "--input", "samples").expect(
        1, phrase, "with steps fine enough"
    )
    assert [cause for cause, _ in reply.causes] == [cause for cause, _ in case.causes]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def test_a_model_of_integer_operators_is_not_compared_with_itself(plumb):
    case = uneven_channels()
    model, data = case.save(plumb.folder)
    unsigned = quantization.QuantType.QUInt8
    form = {"quant_format": quantization.QuantFormat.QOperator, "activation_type": unsigned}
    quantization.quantize_static(model, plumb.folder / "q.onnx", Reader(case.samples), **form)
    plumb("check", "q.onnx", "--input", data).expect(1)
    reply = plumb("check", "q.onnx", "--input", data, "--reference", model).expect(1)
    assert ("channel-range", "Conv_0_quant") in reply.causes

    quantization.quantize_dynamic(model, plumb.folder / "q.onnx", weight_type=unsigned)
    assert "exact" not in plumb("check", "q.onnx", "--input", data).expect(3, ": unchecked").text
    reply = plumb("check", "q.onnx", "--input", data, "--reference", model).expect(1)
    assert reply.causes[0] == ("precision-loss", "Conv_0_quant")


def test_flattery_goes_by_the_files_and_not_by_the_flags(plumb):
    case = healthy()
    command(plumb, "check", case, "--calibrate", "./samples").expect(0, "flatters")
    save_scaled(plumb, case, 1)
    assert "flatters" not in command(plumb, "check", case, "--calibrate", "scaled").expect(0).text


def test_a_relu_folded_into_a_pair_is_kept(plumb):
    net, x, samples = start()
    scale, zero = np.float32(4 / 255), np.uint8(0)
    rounded = net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero), scale, zero)
    model, data = Case(net, [conv(net, rounded)], samples).save(plumb.folder)
    assert plumb("check", model, "--input", data).expect(3).report["sqnr_db"] > 35
