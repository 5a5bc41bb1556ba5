"""`--arithmetic`: what `check` and `fix` make of faults that only half arithmetic has."""

import shlex
import sys
from pathlib import Path

import faults
import half_device as device
import numpy as np
import onnx
import pytest
from models import ModelBuilder, run_onnxruntime, sqnr_db

HERE = Path(__file__).parent
FP16 = ("--precision", "fp16")
HALF = ("--arithmetic", "fp16")


def loud_norm():
    net, x, samples = faults.start()
    norm = net.op(
        "LayerNormalization", faults.dense(net, x, 300), np.ones(16, np.float32), name="norm"
    )
    return faults.Case(net, [faults.dense(net, norm)], samples, {("overflow", "norm")})


def one_loud_token():
    """No square overflows, and the tensor as a whole is quiet."""
    net = ModelBuilder()
    norm = net.op(
        "LayerNormalization", net.input("x", [1, 256, 64]), np.ones(64, np.float32), name="norm"
    )
    samples = faults.noise((1, 256, 64))
    samples[2]["x"][0, 5] *= 40
    return faults.Case(net, [norm], samples, {("overflow", "norm")})


def silent_token():
    net, x, samples = faults.start()
    samples[1]["x"][0, 3] = 0
    norm = net.op("LayerNormalization", x, np.ones(16, np.float32), name="norm", epsilon=1e-5)
    return faults.Case(net, [norm], samples, {("underflow", "norm")})


def spelled_mish():
    net, x, samples = faults.start(deviation=6)
    gate = net.op("Tanh", net.op("Softplus", x, name="softplus"))
    return faults.Case(net, [net.op("Mul", x, gate)], samples, {("overflow", "softplus")})


def wide_pool():
    net = ModelBuilder()
    pool = net.op("GlobalAveragePool", net.op("Abs", net.input("x", [1, 2, 64, 64])), name="pool")
    return faults.Case(net, [pool], faults.noise((1, 2, 64, 64), 30), {("overflow", "pool")})


def log_of_small_probabilities():
    net, x, samples = faults.start(deviation=0.1)
    logits = net.op("Add", x, np.linspace(0, -10, 16, dtype=np.float32))
    result = net.op("Log", net.op("Softmax", logits, name="softmax"))
    return faults.Case(net, [result], samples, {("underflow", "softmax")})


def faint_weights():
    net, x, samples = faults.start(deviation=1000)
    product = net.op("MatMul", x, net.weights(16, 16, deviation=4e-5), name="product")
    return faults.Case(net, [product], samples, {("underflow", "product")})


def small_variance():
    net, x, samples = faults.start(deviation=0.3)
    spread = net.op(
        "Softplus", net.op("Add", x, np.linspace(-6.3, 3, 16, dtype=np.float32)), name="softplus"
    )
    return faults.Case(
        net, [net.op("Reciprocal", spread)], samples, {("precision-loss", "softplus")}
    )


def large_boxes():
    net = ModelBuilder()
    boxes = net.op("Mul", net.input("x", [1, 12, 4]), 1000.0)
    scores = np.linspace(0.9, 0.5, 12, dtype=np.float32).reshape(1, 1, 12)
    kept = net.op("NonMaxSuppression", boxes, scores, np.int64([12]), np.float32([0.5]), name="nms")
    result = net.op("Gather", boxes, net.op("Gather", kept, np.int64(2), axis=1), axis=1)
    samples = faults.noise((1, 12, 4), 0.004)
    for sample in samples:
        sample["x"] += np.float32([[0, 0, 0.4, 0.4], [0.5, 0.5, 0.9, 0.9]] * 6)
    return faults.Case(net, [result], samples, {("overflow", "nms")})


# Each with words that name the value at fault.
DEVICE_FAULTS = {
    loud_norm: "Inside it, the square of",
    one_loud_token: "Inside it, the sum of 64 squares reaches",
    silent_token: "Its attribute 'epsilon' is 1e-05; half arithmetic flushes",
    spelled_mish: "Inside it, the exponential of",
    wide_pool: "Inside it, the sum of 4,096 values reaches",
    log_of_small_probabilities: "Its result holds magnitudes from",
    faint_weights: "half arithmetic flushes whatever is below",
    small_variance: "Inside it, a sum reaches",
    large_boxes: "Inside it, the area of a box reaches",
}


@pytest.mark.parametrize("make", DEVICE_FAULTS)
def test_the_verdict_depends_on_the_device(plumb, make):
    case = make()
    model, data = case.save(plumb.folder)
    check = ("check", model, "--input", data, *FP16)
    assert plumb(*check, "--arithmetic", "fp32").expect(0).report["findings"] == []
    for reply in (
        plumb(*check, *HALF).expect(1),
        plumb(*check).expect(3, "INCONCLUSIVE", "Next: plumb fix"),
    ):
        assert set(reply.causes) == case.causes
        assert DEVICE_FAULTS[make] in reply.report["findings"][0]["message"]
        assert reply.causes[0][1] in reply.report["findings"][0]["nodes"]
        assert "putting back only this" in reply.report["findings"][0]["message"]
    assert [doubt["reason"] for doubt in reply.report["doubts"]] == ["device-arithmetic"]


def test_the_message_gives_the_intermediate(plumb):
    net = ModelBuilder()
    norm = net.op("LayerNormalization", net.input("x", [1, 2]), np.ones(2, np.float32))
    model, data = faults.Case(net, [norm], [{"x": np.float32([[1412, 588]])}]).save(plumb.folder)
    report = plumb("check", model, "--input", data, *FP16, *HALF).expect(1).report
    assert "the square of 412 is 169,744" in report["findings"][0]["message"]


def test_the_areas_of_boxes_overflow(plumb):
    case = large_boxes()
    model, _ = case.save(plumb.folder)
    kept = [
        plumb.run(model, case.samples[0], *FP16, *flags)[case.outputs[0]] for flags in ((), HALF)
    ]
    assert [boxes.shape[1] for boxes in kept] == [2, 12]


@pytest.mark.parametrize("make", [make for make in DEVICE_FAULTS if make is not large_boxes])
def test_fix_repairs_for_both(plumb, make):
    case = make()
    model, data = case.save(plumb.folder)
    plumb("fix", model, "--input", data, *FP16, "-o", "fixed.onnx").expect(0)
    plumb("check", "fixed.onnx", "--input", data, "--reference", model).expect(0)
    for sample in case.samples:
        (wanted,) = run_onnxruntime(model, sample).values()
        (found,) = device.run_in_half(onnx.load(plumb.folder / "fixed.onnx"), sample).values()
        assert sqnr_db(wanted, found) > 30


def test_fix_does_no_more_than_the_device_needs(plumb):
    model, data = loud_norm().save(plumb.folder)
    reply = plumb("fix", model, "--input", data, *FP16, "--arithmetic", "fp32", "-o", "fixed.onnx")
    assert reply.expect(0).report["changes"] == []


def test_an_engine_keeps_its_arithmetic(plumb):
    case = wide_pool()
    model, data = case.save(plumb.folder)
    plumb("build", model, *FP16, *HALF, "--input", data, "-o", "half.plumb").expect(1)
    plumb("build", model, *FP16, *HALF, "-o", "half.plumb").expect(0)
    plumb("build", model, *FP16, "--input", data, "-o", "default.plumb").expect(3)

    def is_finite(*words):
        return np.isfinite(plumb.run(words[0], case.samples[0], *words[1:])["pool"]).all()

    assert is_finite("default.plumb") and is_finite("half.plumb", "--arithmetic", "fp32")
    assert not is_finite("half.plumb") and not is_finite("default.plumb", *HALF)
    plumb("check", "half.plumb", "--input", data).expect(1)


def on(script, *words):
    return "--on", "exec:" + shlex.join([sys.executable, str(HERE / script), *words])


@pytest.mark.parametrize("make", [loud_norm, log_of_small_probabilities])
def test_a_runtime_in_half_is_not_accused(plumb, make):
    case = make()
    model, data = case.save(plumb.folder)
    reply = plumb("check", model, "--input", data, *FP16, *on("half_device.py")).expect(1)
    assert reply.report["runtime"]["arithmetic"] == "fp16"
    assert "seems to have half arithmetic" in " ".join(reply.text.split())
    assert set(reply.causes) == case.causes


def test_a_runtime_that_widens_settles_the_doubt(plumb):
    model, data = loud_norm().save(plumb.folder)
    reply = plumb(
        "check", model, "--input", data, *FP16, *on("flawed_runtime.py", "rounds_strictly")
    )
    assert reply.expect(0).report["runtime"]["arithmetic"] == "fp32"


def test_a_miscompute_is_not_taken_for_half_arithmetic(plumb):
    case = loud_norm()
    case.outputs = [case.net.op("Softmax", case.outputs[0], name="softmax")]
    model, data = case.save(plumb.folder)
    flawed = on("flawed_runtime.py", "softmax_on_channels")
    reply = plumb("check", model, "--input", data, *FP16, *flawed).expect(1)
    assert (reply.causes, reply.report["runtime"]["arithmetic"]) == (
        [("miscompute", "softmax")],
        None,
    )


def test_ordinary_values_do_not_tell_the_arithmetic(plumb):
    net, x, samples = faults.start()
    model, data = faults.Case(net, [net.op("Softplus", x)], samples).save(plumb.folder)
    reply = plumb("check", model, "--input", data, *FP16, *on("half_device.py")).expect(0)
    assert reply.report["runtime"]["arithmetic"] is None
