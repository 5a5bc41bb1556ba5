"""`plumb check` and `fix` on models that arrive with 8-bit floats or 4-bit weights."""

import sys

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from faults import noise
from models import ModelBuilder, run_onnxruntime, sqnr_db, value_info

E4M3, INT4 = ml_dtypes.float8_e4m3fn, ml_dtypes.int4
WIDTH = 64
BLOCK = 16
LAYERS = ("first", "second", "third")
DATA = ("--input", "samples", "--reference", "float.onnx")


def largest(dtype):
    return 7 if dtype == INT4 else float(ml_dtypes.finfo(dtype).max)


def rounded_weights(net, weights, dtype, scales):
    """Behind a DequantizeLinear, with a scale for the "tensor", a "channel" or a "block"."""
    rows = BLOCK if scales == "block" else WIDTH
    peaks = np.abs(weights).reshape(-1, rows, WIDTH).max(axis=1)
    if scales == "tensor":
        peaks[:] = peaks.max()
    steps = peaks / np.float32(largest(dtype))
    ratios = weights / steps.repeat(rows, axis=0)
    levels = (np.round(ratios) if dtype == INT4 else ratios).astype(dtype)
    if scales == "block":
        return net.op("DequantizeLinear", levels, steps, axis=0, block_size=BLOCK)
    return net.op("DequantizeLinear", levels, steps[0] if scales == "channel" else steps[0, 0])


def save_network(path, weights=None, scales="channel", tensors=None, reach=None, gains=1):
    """Three layers. `scales`, `gains` and `reach`, its input's range, are those of the second."""
    net = ModelBuilder(21)
    x = net.input("x", [8, WIDTH])
    for name in LAYERS:
        matrix = net.random.normal(0, 0.1, (WIDTH, WIDTH)) + np.eye(WIDTH) * 0.3
        # The last layer ignores the first channel, which may be too loud to be exact.
        matrix *= {"first": 1, "second": gains, "third": np.arange(WIDTH)[:, None] > 0}[name]
        matrix = matrix.astype(np.float32)
        if tensors:
            peak = {"first": 3, "second": reach or 1, "third": 1}[name]
            scale, zero = np.float32(peak / largest(tensors)), np.zeros((), tensors)
            levels = net.op("QuantizeLinear", x, scale, zero, name=f"{name}_levels")
            x = net.op("DequantizeLinear", levels, scale, zero, name=f"{name}_input")
        sharing = scales if name == "second" else "block"
        factor = rounded_weights(net, matrix, weights, sharing) if weights else matrix
        x = net.op("Tanh", net.op("MatMul", x, factor, name=name), name=f"{name}_tanh")
    return net.save(path, x)


def prepare(plumb, gains=1, **quantization):
    (plumb.folder / "samples").mkdir()
    samples = noise((8, WIDTH), 1.0, count=8)
    for index, sample in enumerate(samples):
        np.savez(plumb.folder / "samples" / f"{index}.npz", **sample)
    save_network(plumb.folder / "float.onnx", gains=gains)
    save_network(plumb.folder / "q.onnx", gains=gains, **quantization)
    return samples


def db_in_onnxruntime(plumb, name, samples):
    def result(file, sample):
        return run_onnxruntime(plumb.folder / file, sample)["third_tanh"]

    return np.median([sqnr_db(result("float.onnx", each), result(name, each)) for each in samples])


SOUND = {
    "fp8": ({"weights": E4M3, "tensors": E4M3}, 8),
    "int4": ({"weights": INT4, "scales": "block"}, 4),
}
ON_ONNXRUNTIME = ("--on", "onnxruntime", "--python", sys.executable)
JUDGE = ("--judge", "third_tanh=tensor")


@pytest.mark.parametrize("precision", SOUND)
def test_a_sound_model_passes_and_is_ranked(plumb, precision):
    quantization, bits = SOUND[precision]
    samples = prepare(plumb, **quantization)
    report = plumb("check", "q.onnx", *DATA, *JUDGE, "--layers").expect(0, "15 dB").report
    assert report["precision"] == precision
    assert report["sqnr_db"] == pytest.approx(db_in_onnxruntime(plumb, "q.onnx", samples), abs=0.3)
    ranked = {(each["node"], each["rounding"], each["bits"]) for each in report["ranking"]}
    assert {(name, "weights", bits) for name in LAYERS} <= ranked
    plumb("check", "q.onnx", "--input", "samples").expect(3)
    plumb("inspect", "q.onnx", "--layers").expect(0)


@pytest.mark.parametrize("precision", SOUND)
def test_a_sound_model_passes_on_onnxruntime(plumb, precision):
    prepare(plumb, **SOUND[precision][0])
    plumb("check", "q.onnx", *DATA, *JUDGE, *ON_ONNXRUNTIME, "--layers").expect(0)


LOUD = np.where(np.arange(WIDTH) == 0, 30, 1)
FAULTS = {
    "clipped": ({"tensors": E4M3, "reach": 0.1}, ("calibration", "first_tanh")),
    "flushed": ({"tensors": E4M3, "reach": 1e6}, ("calibration", "first_tanh")),
    "4-bit tensor": ({"tensors": INT4, "reach": 60}, ("calibration", "first_tanh")),
    "one scale": (
        {"weights": INT4, "scales": "tensor", "gains": LOUD},
        ("channel-range", "second"),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_repaired(plumb, fault):
    quantization, cause = FAULTS[fault]
    samples = prepare(plumb, **quantization)
    assert plumb("check", "q.onnx", *DATA, *JUDGE).expect(1, "Confirmed").causes[0] == cause
    plumb("fix", "q.onnx", *DATA, *JUDGE, "-o", "fixed.onnx").expect(0)
    onnx.checker.check_model(plumb.folder / "fixed.onnx", full_check=True)
    assert db_in_onnxruntime(plumb, "fixed.onnx", samples) > 12


def test_a_wide_range_is_not_blamed_for_a_floats_few_bits(plumb):
    prepare(plumb, tensors=E4M3, reach=100)
    reply = plumb("check", "q.onnx", *DATA, *JUDGE, "--min-sqnr", 40)
    reply.expect(1, "float8e4m3fn keeps 4 significant bits")
    assert {cause for cause, _ in reply.causes} == {"precision-loss"}


def test_a_repair_keeps_the_relu_that_onnxruntime_drops(plumb):
    """In 1.32, its optimizer removes a Relu before a QuantizeLinear to 8-bit floats."""
    (sample,) = noise((8, WIDTH), 1.0, count=1)
    np.savez(plumb.folder / "sample.npz", **sample)
    for name in ("float.onnx", "q.onnx"):
        net = ModelBuilder(21)
        x = net.op("Relu", net.op("MatMul", net.input("x", [8, WIDTH]), net.weights(WIDTH, WIDTH)))
        if name == "q.onnx":
            zero = np.zeros((), E4M3)
            x = net.op("DequantizeLinear", net.op("QuantizeLinear", x, 0.1, zero), 0.1, zero)
        net.save(plumb.folder / name, net.op("MatMul", x, net.weights(WIDTH, WIDTH), name="y"))
    flags = ("--input", "sample.npz", "--reference", "float.onnx", *ON_ONNXRUNTIME)
    plumb("fix", "q.onnx", *flags, "-o", "fixed.onnx").expect(0)
    (optimized,) = onnxruntime.InferenceSession(plumb.folder / "fixed.onnx").run(None, sample)
    assert 25 < sqnr_db(run_onnxruntime(plumb.folder / "float.onnx", sample)["y"], optimized) < 40


@pytest.mark.parametrize("dtype", [E4M3, INT4])
def test_a_low_bit_output_is_judged_as_the_reals_that_it_stands_for(plumb, dtype):
    samples = prepare(plumb, weights=E4M3)
    model = onnx.load(plumb.folder / "q.onnx")
    onnx.save(model, plumb.folder / "reals.onnx")
    scale = np.float32(1 / largest(dtype))
    net = ModelBuilder(21)
    net.op("QuantizeLinear", "reals", net.constant(scale, "s"), net.constant(dtype(0), "z"))
    model.graph.node[-1].output[0], net.nodes[0].output[0] = "reals", "third_tanh"
    model.graph.node.extend(net.nodes)
    model.graph.initializer.extend(net.initializers)
    model.graph.output[0].CopyFrom(value_info("third_tanh", dtype, [8, WIDTH]))
    onnx.save(model, plumb.folder / "q.onnx")
    ratios = []
    for sample in samples:
        expected = run_onnxruntime(plumb.folder / "float.onnx", sample)["third_tanh"]
        reals = run_onnxruntime(plumb.folder / "reals.onnx", sample)["third_tanh"]
        levels = np.round(reals / scale) if dtype == INT4 else reals / scale
        ratios.append(sqnr_db(expected, levels.astype(dtype).astype(np.float32) * scale))
    report = plumb("check", "q.onnx", *DATA, *JUDGE).expect(0).report
    assert report["sqnr_db"] == pytest.approx(np.median(ratios), abs=0.3)
