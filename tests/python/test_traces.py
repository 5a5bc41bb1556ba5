"""What `check --traces` finds in the dump of a run, and what it leaves in doubt."""

import cv2
import numpy as np
import onnx
import pytest
from device_dumps import (
    aligned,
    check,
    device_run,
    sample,
    save_arrays,
    save_detector,
    spoiling,
    unchanged,
    write_tidl,
)
from foreign import rounding_error
from models import ModelBuilder
from PIL import Image


@pytest.fixture
def model(tmp_path):
    return save_detector(tmp_path)


def scrambled(value):
    return np.random.default_rng(0).permutation(value.ravel()).reshape(value.shape)


def with_bright_border(value):
    inner = value[..., 1:-1, 1:-1]
    return value + 1 - np.pad(np.ones_like(inner), [(0, 0), (0, 0), (1, 1), (1, 1)])


@pytest.mark.parametrize("names", [True, False])
@pytest.mark.parametrize(
    ("node", "spoil", "phrase"),
    [("conv1", with_bright_border, "foldPreBnConv2D"), ("block/conv2", scrambled, "wrong")],
)
def test_a_fault_in_tidl_traces_is_found_once(plumb, tmp_path, model, names, node, spoil, phrase):
    write_tidl(tmp_path / "traces", model, fault=spoiling(node, spoil), names=names)
    reply = check(plumb).expect(1, phrase, "9 of 9")
    assert reply.causes == [("miscompute", node)], reply.text


def test_clipping_is_a_matter_of_calibration(plumb, tmp_path, model):
    write_tidl(tmp_path / "traces", model, narrowed="relu3")
    assert check(plumb).expect(1, "clips").causes == [("calibration", "block/conv3")]


def on_steps(x, levels):
    step = np.abs(x).max() / levels
    return (np.rint(x / step) * step).astype(np.float32)


def save_quantized_run(tmp_path, x, y):
    np.save(tmp_path / "x.npy", x)
    save_arrays(tmp_path / "traces", {"y": y})


@pytest.mark.parametrize(("spread", "cause"), [(100, "channel-range"), (1, "precision-loss")])
def test_coarse_weights_are_channel_range_only_if_channels_differ(plumb, tmp_path, spread, cause):
    net = ModelBuilder()
    x = net.random.normal(size=(1, 64, 8, 8)).astype(np.float32)
    weights = net.random.normal(size=(16, 64)).astype(np.float32)
    # The large weights read a faint input, so they set the scale and add little to the result.
    x[:, 0] /= 1000
    weights[slice(1) if spread > 1 else slice(None), 0] = 300
    net.save(
        tmp_path / "model.onnx",
        net.op("Conv", net.input("x", x.shape), weights[..., None, None], name="y"),
    )
    y = np.einsum("oi,nihw->nohw", on_steps(weights, 128), x)
    save_quantized_run(tmp_path, x, on_steps(y, 127))
    assert check(plumb, "--precision", "int8").expect(1).causes == [(cause, "y")]


@pytest.mark.parametrize(("large", "cause"), [(20, "outliers"), (80, "range-mismatch")])
def test_a_coarse_step_gets_the_cause_that_an_experiment_confirms(plumb, tmp_path, large, cause):
    """The large values are outliers while they are under 1% of those that are not zero."""
    net = ModelBuilder()
    x = net.random.uniform(-1, 1, (1, 4000)).astype(np.float32)
    gains = np.zeros((1, 4000), np.float32)
    gains[0, :large] = 200
    name = net.input("x", x.shape)
    joined = net.op("Concat", name, net.op("Mul", name, gains), axis=1, name="y")
    y = np.concatenate([x, x * gains], 1)
    net.save(tmp_path / "model.onnx", net.op("Tanh", joined))
    save_quantized_run(tmp_path, x, on_steps(y, 127))
    reply = check(plumb, "--precision", "int8", "--min-sqnr", "35").expect(1, "Confirmed")
    assert reply.causes == [(cause, "y")]


@pytest.mark.parametrize(
    ("spoil", "cause"), [(lambda x: x[:, ::-1], "channel-order"), (lambda x: x * 128, "scale")]
)
def test_a_wrong_input_is_not_blamed_on_the_layers(plumb, tmp_path, model, spoil, cause):
    write_tidl(tmp_path / "traces", model, fault=spoiling("data", spoil))
    assert check(plumb).expect(1).causes == [(cause, "data")]
    save_arrays(tmp_path / "floats", device_run(model, sample(), spoiling("data", spoil)))
    assert check(plumb, traces="floats").expect(1).causes == [(cause, "data")]


def test_nameless_arrays_are_known_by_their_values(plumb, tmp_path, model):
    values = device_run(model, sample(), unchanged)
    nhwc = values["relu2"].transpose(0, 2, 3, 1)
    save_arrays(tmp_path / "traces", {"a": values["boxes"], "b": nhwc, "c": sample(1)[0, 0]})
    values["pool"].astype(np.float16).tofile(tmp_path / "traces" / "d.bin")
    reply = check(plumb, "--layers").expect(0, "NHWC", "Unchecked")
    assert aligned(reply) == {"a": "boxes", "b": "relu2", "c": None, "d": "pool"}


@pytest.mark.usefixtures("model")
def test_a_dump_of_something_else_is_refused(plumb, tmp_path):
    save_arrays(tmp_path / "traces", {"a": np.ones(5), "b": sample(1)[0, 0]})
    check(plumb).expect(2, "nothing in them matches")


def test_the_sample_that_shows_a_fault_is_named(plumb, tmp_path, model):
    (tmp_path / "samples").mkdir()
    for seed, after in enumerate([unchanged, spoiling("pool", lambda x: x * 1.5), unchanged]):
        np.save(tmp_path / "samples" / f"s{seed}.npy", sample(seed))
        save_arrays(tmp_path / "traces" / f"s{seed}", device_run(model, sample(seed), after))
    reply = check(plumb, data="samples").expect(1, "wrong in 1 of 3")
    assert reply.causes == [("miscompute", "pool")]
    assert reply.report["findings"][0]["sample"].endswith("s1.npy")


def test_an_output_without_a_trace_leaves_a_doubt(plumb, tmp_path, model):
    values = device_run(model, sample(), unchanged)
    save_arrays(tmp_path / "input", {"data": values["data"]})
    check(plumb, traces="input").expect(3, "the output 'boxes'")
    save_arrays(tmp_path / "traces", {"pool": values["pool"], "out": scrambled(values["boxes"])})
    check(plumb).expect(3, "the output 'boxes'", "--output")
    check(plumb, "--output", "pool").expect(0)


def test_an_output_is_needed_in_every_sample(plumb, tmp_path, model):
    (tmp_path / "samples").mkdir()
    for seed, last in enumerate(["boxes", "pool"]):
        np.save(tmp_path / "samples" / f"s{seed}.npy", sample(seed))
        values = device_run(model, sample(seed), unchanged)
        save_arrays(tmp_path / "traces" / f"s{seed}", {last: values[last]})
    check(plumb, data="samples").expect(3, "the output 'boxes'")


def test_an_output_that_is_only_reshaped_needs_no_trace_of_its_own(plumb, tmp_path, model):
    values = device_run(model, sample(), unchanged)
    save_arrays(tmp_path / "traces", {"loc_perm": values["loc_perm"]})
    check(plumb, "--output", "loc_flat").expect(0)


def test_a_fitted_scale_or_layout_does_not_show_an_output_to_be_right(plumb, tmp_path, model):
    write_tidl(tmp_path / "traces", model, fault=spoiling("boxes", lambda x: 3 * x))
    check(plumb).expect(3, "A scale was fitted")
    (tmp_path / "raw").mkdir()
    pool = device_run(model, sample(), unchanged)["pool"]
    pool.transpose(0, 2, 3, 1).tofile(tmp_path / "raw" / "pool.bin")
    check(plumb, "--output", "pool", traces="raw").expect(3, "The order was fitted")
    pool.tofile(tmp_path / "raw" / "pool.bin")
    check(plumb, "--output", "pool", traces="raw").expect(0)


def test_a_selection_that_differs_does_not_pass(plumb, tmp_path):
    net = ModelBuilder()
    scores = net.op("Tanh", net.input("data", [64, 10]))
    net.save(tmp_path / "model.onnx", net.op("ArgMax", scores, axis=1, name="best"))
    x = np.random.default_rng(0).normal(size=(64, 10)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    save_arrays(tmp_path / "right", {"best": x.argmax(1)[:, None]})
    check(plumb, "--precision", "fp16", traces="right").expect(0)
    save_arrays(tmp_path / "wrong", {"best": x.argmin(1)[:, None]})
    assert check(plumb, "--precision", "fp16", traces="wrong").status in (1, 3)


@pytest.mark.parametrize(
    ("prepare", "flags"),
    [
        (lambda x: cv2.resize(np.asarray(x), (32, 24)), "--resize stretch --resize-filter opencv"),
        (
            lambda x: x.resize((48, 32), Image.Resampling.BICUBIC).crop((8, 4, 40, 28)),
            "--shorter-side 32 --resize-filter bicubic",
        ),
    ],
)
@pytest.mark.parametrize(("name", "precision"), [("data", "fp32"), ("nameless", "fp16")])
def test_another_way_of_resizing_is_named(plumb, tmp_path, model, prepare, flags, name, precision):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8))
    picture.save(tmp_path / "a.png")
    x = np.asarray(prepare(picture), np.float32).transpose(2, 0, 1)[None] / 128
    given = ["--scale", "1/128", "--precision", precision]
    for folder, after in [("traces", unchanged), ("faulty", spoiling("pool", scrambled))]:
        values = device_run(model, x, after)
        save_arrays(tmp_path / folder, {name: values.pop("data"), **values})
    assert check(plumb, *given, data="a.png").expect(3, flags).causes == []
    check(plumb, *given, *flags.split(), data="a.png").expect(0)
    reply = check(plumb, *given, data="a.png", traces="faulty").expect(1, flags)
    assert reply.causes == [("miscompute", "pool")]


def test_a_picture_of_bytes_may_be_rounded_otherwise(plumb, tmp_path):
    net = ModelBuilder()
    floats = net.op("Cast", net.input("data", [24, 32, 3], np.uint8), to=onnx.TensorProto.FLOAT)
    net.save(tmp_path / "model.onnx", net.op("Sqrt", floats, name="y"))
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8))
    picture.save(tmp_path / "a.png")
    x = np.asarray(picture.resize((32, 24), Image.Resampling.BILINEAR))
    save_arrays(tmp_path / "traces", {"data": x, "y": np.sqrt(x, dtype=np.float32)})
    check(plumb, data="a.png").expect(0)


def to_tf32(array):
    """Rounds to ten bits of mantissa."""
    return ((array.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


@pytest.mark.parametrize("kept", [slice(-1, None), slice(None)], ids=["output", "every layer"])
def test_a_deep_run_in_tf32_is_no_fault(plumb, tmp_path, kept):
    net = ModelBuilder()
    x = net.random.normal(size=(16, 64)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    name, values = net.input("x", x.shape), {}
    for _ in range(40):
        weights = net.random.normal(0, 0.16, (64, 64)).astype(np.float32)
        name = net.op("Tanh", net.op("MatMul", name, weights))
        x = values[name] = np.tanh(to_tf32(x) @ to_tf32(weights))
    net.save(tmp_path / "model.onnx", name)
    np.savez(tmp_path / "run.npz", **dict(list(values.items())[kept]))
    assert check(plumb, traces="run.npz").expect(0, "TF32").report["sqnr_db"] < 60
    check(plumb, "--precision", "fp32", traces="run.npz").expect(1)

    np.savez(tmp_path / "worse.npz", **{name: x * np.float32(1.009)})
    assert "TF32" not in check(plumb, traces="worse.npz").expect(1).text


def test_an_overflow_is_the_precisions_fault(plumb, tmp_path):
    net = ModelBuilder()
    grown = net.op("Exp", net.input("data", [1, 64]), name="exp")
    net.save(tmp_path / "model.onnx", net.op("Log", grown, name="log"))
    np.save(tmp_path / "x.npy", np.linspace(0, 14, 64, dtype=np.float32)[None])
    flags = ["--precision", "fp16", "--trace", "traces"]
    plumb("run", "model.onnx", "--input", "x.npy", "-o", "y", *flags).expect(0)
    assert check(plumb).expect(1, "not to blame").causes == [("overflow", "exp")]


def test_the_limits_hold_for_the_nodes_that_are_run_one_by_one(plumb, tmp_path):
    net = ModelBuilder()
    copies = net.op("Tile", net.input("data", [1]), np.int64([1 << 18]), name="grow")
    net.save(tmp_path / "model.onnx", net.op("ReduceMax", copies, name="y"))
    np.save(tmp_path / "x.npy", np.float32([3]))
    save_arrays(tmp_path / "traces", {"y": np.float32([3])})
    check(plumb, "--max-tensor", "64K").expect(2, "'grow'", "over the limit of 64 KiB")
    check(plumb, "--max-tensor", "1M").expect(0, "PASS")


def check_runs(plumb, net, output, inputs, compute):
    """Checks the dumps that `compute` gives for each input."""
    onnx.save(net.build(output), plumb.folder / "model.onnx")
    for folder in ("samples", "traces"):
        (plumb.folder / folder).mkdir()
    for i, x in enumerate(inputs):
        np.savez(plumb.folder / f"samples/{i}.npz", x=x)
        np.savez(plumb.folder / f"traces/{i}.npz", **compute(x))
    return check(plumb, data="samples")


@pytest.mark.parametrize(("device", "is_explained"), [(np.positive, True), (np.abs, False)])
def test_an_explanation_must_fit_a_second_sample(plumb, device, is_explained):
    """On the first sample, which is positive, both devices seem to skip the node."""
    net = ModelBuilder()
    y = net.op("Neg", net.input("x", sample().shape), name="y")
    reply = check_runs(plumb, net, y, [sample(), sample(1) - 1], lambda x: {"y": device(x)})
    (finding,) = reply.expect(1).report["findings"]
    assert ("It seems to skip" in finding["message"]) == is_explained
    assert "chance" not in finding["message"]


def test_tiny_scores_that_are_right_to_the_last_bits_of_one_are_no_miscompute(plumb):
    net = ModelBuilder()
    x = net.input("x", sample().shape)
    y = net.op("Add", net.op("Sigmoid", x, name="scores"), x, name="y")

    def device(x):
        scores = np.float32(0.5) * np.tanh(x / 2) + np.float32(0.5)
        return {"scores": scores, "y": scores + x}

    check_runs(plumb, net, y, [sample() - 13], device).expect(0)


def test_a_run_may_round_a_tie_the_other_way(plumb):
    net = ModelBuilder()
    y = rounding_error(net, net.op("Tanh", net.input("x", sample().shape), name="tanh"))

    def device(x):
        tanh = np.tanh(x) * np.float32(1 + 1e-6)
        rounded = tanh.astype(np.float16).astype(np.float32)
        return {"tanh": tanh, "widen": rounded, y: (tanh - rounded) * 4096}

    check_runs(plumb, net, y, [sample()], device).expect(0, "float32")
