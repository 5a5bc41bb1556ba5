"""What is unchecked never passes, and what failed is never written."""

import faults
import integer_cases
import numpy as np
import onnx
import pytest
from faults import Case, noise
from foreign import flawed
from models import ModelBuilder, run_onnxruntime, sqnr_db, value_info
from onnxruntime import quantization

HALF = ("--precision", "fp16")
INT8 = ("--precision", "int8")


def reasons(reply):
    assert reply.expect(3, "INCONCLUSIVE").report["verdict"] == "inconclusive"
    assert all(doubt["remedy"] in reply.text for doubt in reply.report["doubts"])
    return [doubt["reason"] for doubt in reply.report["doubts"]]


def one_layer(count=4):
    net, x, samples = faults.start(count=count)
    return Case(net, [faults.dense(net, x)], samples)


def four_bits(folder):
    """A MatMulNBits model, and the float model whose weights it holds exactly."""
    levels = np.random.default_rng(0).integers(0, 16, (8, 16), dtype=np.uint8)
    packed = (levels[:, 0::2] | levels[:, 1::2] << 4).reshape(8, 1, 8)
    net, x, samples = faults.start()
    model = net.build(net.op("MatMul", x, packed, np.float32([0.25] * 8), name="y"))
    sizes = {"K": 16, "N": 8, "bits": 4, "block_size": 16}
    (node,) = model.graph.node
    node.op_type, node.domain = "MatMulNBits", "com.microsoft"
    node.attribute.extend(onnx.helper.make_attribute(*size) for size in sizes.items())
    model.graph.output[0].CopyFrom(value_info("y", np.float32, [1, faults.TOKENS, 8]))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, folder / "q.onnx")

    net, x, _ = faults.start()
    Case(net, [net.op("MatMul", x, (np.float32(levels).T - 8) / 4, name="y")], samples).save(folder)


def dynamic(folder):
    model, _ = one_layer().save(folder)
    quantization.quantize_dynamic(model, folder / "q.onnx")


@pytest.mark.parametrize("flags", [(), HALF, INT8, flawed()])
def test_made_up_inputs_settle_nothing(plumb, flags):
    one_layer().save(plumb.folder)
    assert reasons(plumb("check", "model.onnx", *flags)) == ["made-up-inputs"]


def test_a_fault_on_made_up_inputs_is_a_failure(plumb):
    faults.flushed_epsilon().save(plumb.folder)
    plumb("check", "model.onnx", *HALF).expect(1, "The inputs were random")


@pytest.mark.parametrize(("make", "precision"), [(four_bits, "int4"), (dynamic, "int8")])
@pytest.mark.parametrize("flags", [(), ("--precision", "fp32")])
def test_integer_weights_need_their_reference(plumb, make, precision, flags):
    make(plumb.folder)
    command = ("check", "q.onnx", "--input", "samples", *flags)
    reply = plumb(*command)
    assert reasons(reply) == ["no-reference"]
    assert (reply.report["precision"], reply.report["sqnr_db"]) == (precision, None)
    assert "float32" not in reply.text
    assert plumb(*command, "--reference", "model.onnx").expect(0).report["precision"] == precision
    assert plumb("build", "q.onnx", "-o", "q.plumb").expect(0).report["precision"] == precision


def test_a_quantized_model_is_no_reference_for_itself_or_its_traces(plumb):
    four_bits(plumb.folder)
    command = ("check", "q.onnx", "--input", "samples")
    assert reasons(plumb(*command, "--reference", "q.onnx")) == ["no-reference"]
    plumb("run", *command[1:], "-o", "out", "--trace", "traces").expect(0)
    assert reasons(plumb(*command, "--traces", "traces")) == ["no-reference"]


def test_half_arithmetic_around_integer_weights_needs_it_too(plumb):
    four_bits(plumb.folder)
    assert reasons(plumb("check", "q.onnx", "--input", "samples", *HALF)) == ["no-reference"]


def test_a_half_model_is_in_doubt_only_if_its_conversion_may_have_harmed_it(plumb):
    net, x, samples = faults.start()
    faint = faults.dense(net, net.op("Mul", x, 1000.0), gain=2e-7, name="faint")
    Case(net, [net.op("Mul", faint, 1000.0)], samples).save(plumb.folder)
    plumb("convert", "model.onnx", *HALF, "-o", "half.onnx").expect(0)
    reply = plumb("check", "half.onnx", "--input", "samples")
    assert reasons(reply) == ["device-arithmetic", "no-reference"]
    assert "faint" in reply.report["doubts"][1]["message"]
    plumb("check", "half.onnx", "--input", "samples", "--reference", "model.onnx").expect(1)

    net, x, _ = faults.start()
    biased = net.op("Add", faults.dense(net, x), np.zeros(faults.WIDTH, np.float32))
    net.save(plumb.folder / "model.onnx", net.op("Max", biased, 0.0))
    plumb("convert", "model.onnx", *HALF, "-o", "half.onnx").expect(0)
    plumb("check", "half.onnx", "--input", "samples").expect(0, "PASS")


def test_a_selection_from_values_that_cannot_be_paired_is_judged_only_if_identical(plumb):
    for name, sign in (("model", 1), ("twin", 1), ("other", -1)):
        net, x, samples = faults.start()
        weights = np.float32(sign * net.random.normal(size=(faults.WIDTH, 5)))
        scores = net.op("MatMul", x, weights, name=f"{name}_scores")
        best = net.op("ArgMax", scores, axis=-1, name=f"{name}_best")
        net.save(plumb.folder / f"{name}.onnx", net.op("Identity", best, name="label"))
    np.savez(plumb.folder / "x.npz", **samples[0])
    flags = ("--reference", "model.onnx", "--input", "x.npz")
    plumb("check", "twin.onnx", *flags).expect(0, "100.0% of the indices agree")
    reply = plumb("check", "other.onnx", *flags)
    assert reasons(reply) == ["not-compared"]
    assert reply.report["sqnr_db"] is None


def test_float32_is_judged_with_the_kernels_that_ship(plumb, monkeypatch):
    """The filters cancel a large offset, which leaves little but the last places."""
    net, shape = ModelBuilder(), (1, 64, 28, 28)
    weights = net.random.normal(size=(64, 64, 3, 3))
    weights -= weights.mean(axis=(1, 2, 3), keepdims=True)
    y = net.op("Conv", net.input("x", shape), np.float32(weights), name="conv")
    samples = [{"x": sample["x"] + 1e5} for sample in noise(shape, count=1)]
    Case(net, [y], samples).save(plumb.folder)
    shipped = plumb.run("model.onnx", samples[0])[y]
    reply = plumb("check", "model.onnx", "--input", "samples").expect(1, "PLUMB_WINOGRAD=0")
    assert reply.causes == [("precision-loss", "conv")]

    monkeypatch.setenv("PLUMB_WINOGRAD", "0")
    direct = plumb.run("model.onnx", samples[0])[y]
    assert reply.report["sqnr_db"] == pytest.approx(sqnr_db(direct, shipped), abs=0.01)
    plumb("check", "model.onnx", "--input", "samples").expect(0)


@pytest.mark.parametrize("gain", [30, 0.002])
def test_ruined_samples_fail_however_good_the_median(plumb, gain):
    net, samples = ModelBuilder(), noise((1, 256), count=20)
    case = Case(net, [net.op("MatMul", net.input("x", [1, 256]), net.weights(256, 10))], samples)
    case.save(plumb.folder)
    typical = (plumb.folder / "samples").rename(plumb.folder / "typical")
    for index in (5, 18):
        samples[index]["x"] *= gain
    case.save(plumb.folder)
    reply = plumb("check", "model.onnx", *INT8, "--calibrate", typical, "--input", "samples")
    assert reply.expect(1, "ruined in 2 of 20 samples").report["ruined_samples"] == 2
    assert reply.report["findings"][0]["sample"] in ("samples/05.npz", "samples/18.npz")


@pytest.mark.parametrize("flag", ["--input", "--calibrate"])
def test_samples_that_calibrate_do_not_judge(plumb, flag):
    case = one_layer(count=32)
    case.save(plumb.folder)
    reply = plumb("convert", "model.onnx", *INT8, flag, "samples", "-o", "q.onnx")
    reply.expect(0, "median of 8 samples that did not calibrate it")
    assert reply.report["calibration_samples"] == 24
    assert "flatters" not in reply.text

    def ratio(sample):
        models = (plumb.folder / name for name in ("model.onnx", "q.onnx"))
        return sqnr_db(*(run_onnxruntime(model, sample)[case.outputs[0]] for model in models))

    held_out = sorted(map(ratio, case.samples[3::4]))
    assert reply.report["sqnr_db"] == pytest.approx(held_out[3], abs=0.05)


@pytest.mark.parametrize(("command", "name"), [("build", "m.plumb"), ("convert", "m.onnx")])
@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (faults.square_overflow, HALF),
        (faults.flushed_epsilon, HALF),
        (integer_cases.uneven_channels, (*INT8, *integer_cases.PLAIN)),
    ],
)
def test_a_failure_is_written_only_by_force(plumb, command, name, make, flags):
    make().save(plumb.folder)
    words = (command, "model.onnx", *flags, "--input", "samples", "-o", name)
    assert "file" not in plumb(*words).expect(1, "Nothing was written").report
    assert not (plumb.folder / name).exists()
    assert plumb(*words, "--force").expect(0, "FAIL").report["verdict"] == "fail"
    plumb("check", name, "--reference", "model.onnx", "--input", "samples").expect(1)


@pytest.mark.parametrize(("command", "name"), [("build", "m.plumb"), ("convert", "m.onnx")])
def test_a_writer_says_what_it_knows(plumb, command, name):
    dynamic(plumb.folder)
    reply = plumb(command, "model.onnx", *HALF, "-o", name).expect(0)
    assert reply.stdout.startswith("UNCHECKED")
    assert (reply.report["checked"], "verdict" in reply.report) == (False, False)

    reply = plumb(command, "model.onnx", *HALF, "--input", "samples", "-o", name).expect(0, "PASS")
    assert (reply.report["verdict"], reply.report["file"]) == ("pass", name)

    (plumb.folder / name).unlink()
    assert reasons(plumb(command, "q.onnx", "--input", "samples", "-o", name)) == ["no-reference"]
    assert (plumb.folder / name).exists()


def test_the_page_says_what_would_settle_it(plumb, page):
    one_layer().save(plumb.folder)
    plumb("check", "model.onnx", *HALF, "--html", "page.html").expect(3)
    shown = page()
    assert [word.lower() for word in shown.texts(".badge")] == ["inconclusive"]
    assert "random" in shown.texts(".doubt")[0]
    assert "--input" in shown.texts(".next")[0]
