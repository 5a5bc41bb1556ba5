"""A calibration that is saved once gives the same model again, and only for the same model."""

import numpy as np
import pytest
from faults import noise
from integer_cases import (
    CHANNELS,
    PER_TENSOR,
    PLAIN,
    command,
    dead_channel,
    exported,
    few_loud_values,
    healthy,
    uneven_channels,
)
from onnx import numpy_helper

SAVE = ("--save-calibration", "model.calibration")
LOAD = ("--load-calibration", "model.calibration")


@pytest.mark.parametrize(
    ("make", "precision", "flags"),
    [
        (healthy, "int8", []),
        (healthy, "int8", ["--no-tuning", "--layer-precision", "stem=int16"]),
        (healthy, "int8", ["--weight-bits", 4, "--block-size", 4]),
        (healthy, "int8", ["--for", "tidl"]),
        (healthy, "fp8", []),
        (uneven_channels, "int8", PER_TENSOR),
        (dead_channel, "int8", PER_TENSOR),
    ],
)
def test_it_gives_the_same_file_without_any_data(plumb, make, precision, flags):
    _, first = exported(plumb, make(), *flags, *SAVE, precision=precision)
    words = ("--precision", precision, *flags, *LOAD, "-o", "again.onnx")
    second = plumb("convert", "model.onnx", *words).expect(0)
    assert (plumb.folder / "again.onnx").read_bytes() == (plumb.folder / "out.onnx").read_bytes()
    assert second.report["tuning"] == first.report["tuning"]


def test_a_check_holds_out_the_same_samples_again(plumb):
    case = healthy()
    case.samples = noise((1, CHANNELS, 12, 12), count=40)
    first = command(plumb, "check", case, *SAVE).expect(0).report
    assert first["calibration_samples"] == 30
    assert command(plumb, "check", case, *LOAD).expect(0).report == first


def test_runtimes_with_the_same_limits_share_it(plumb):
    case = healthy()
    command(plumb, "check", case, *SAVE)
    command(plumb, "check", case, *LOAD, "--for", "onnxruntime").expect(0)


def test_it_says_when_the_samples_that_calibrated_also_judge(plumb):
    case = healthy()
    command(plumb, "check", case, *SAVE)
    command(plumb, "check", case, *LOAD).expect(0, "flatters")
    np.savez(plumb.folder / "other.npz", x=case.samples[0]["x"] / 2)
    other = plumb("check", "model.onnx", "--precision", "int8", *LOAD, "--input", "other.npz")
    assert not any("flatters" in note for note in other.report["notes"])


def test_it_serves_to_diagnose_and_to_repair(plumb):
    case = few_loud_values()
    flags = (*PLAIN, "--quantize-all")
    command(plumb, "check", case, *flags, *SAVE).expect(1)
    assert set(command(plumb, "check", case, *flags, *LOAD).expect(1).causes) == case.causes
    command(plumb, "fix", case, *flags, *LOAD, "-o", "out.onnx").expect(0, "FIXED")


def test_one_changed_weight_is_another_model(plumb):
    case = healthy()
    command(plumb, "check", case, *SAVE)
    weights = numpy_helper.to_array(case.net.initializers[0]).copy()
    weights.flat[7] += 0.01
    case.net.initializers[0].raw_data = weights.tobytes()
    case.net.save(plumb.folder / "model.onnx", *case.outputs)
    command(plumb, "check", case, *LOAD).expect(2, "model.calibration", "another model")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (
            [*LOAD, "--weight-bits", 6],
            "made for weights in int8, and is now wanted for weights in int6",
        ),
        ([*LOAD, "--for", "tensorrt"], "now wanted for TensorRT"),
        ([*LOAD, "--no-tuning"], "now wanted with --no-tuning"),
        ([*LOAD, "--calibrate", "samples"], "takes the place of calibrating"),
        (["--load-calibration", "samples/00.npz"], "not a calibration that plumb saved"),
        (["--load-calibration", "absent"], "absent"),
        (["--save-calibration", "model.onnx"], "model.onnx"),
    ],
)
def test_mistakes_are_refused(plumb, flags, phrase):
    case = healthy()
    command(plumb, "check", case, *SAVE)
    command(plumb, "check", case, *flags).expect(2, phrase)


def test_a_damaged_file_is_refused(plumb):
    case = healthy()
    command(plumb, "check", case, *SAVE)
    path = plumb.folder / "model.calibration"
    arrays = dict(np.load(path))
    arrays["layer0/levels"] = arrays["layer0/levels"][:-1]
    with path.open("wb") as file:
        np.savez(file, **arrays)
    command(plumb, "check", case, *LOAD).expect(2, "model.calibration", "layer0/levels")
