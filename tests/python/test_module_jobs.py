"""The Python module: check, build, fix and convert."""

import numpy as np
import onnx
import pytest
from caffe_nets import layer, noise, save
from conftest import ROOT, Plumb
from models import ModelBuilder, run_onnxruntime
from plugin_models import IMAGE, upsampled
from scripts import run_python

import plumb

KEYPAD = ROOT / "examples" / "keypad"
MODEL = KEYPAD / "model.onnx"
FILES = sorted((KEYPAD / "samples").glob("*.npy"))
SOUNDS = [np.load(path) for path in FILES]


def through_one_buffer():
    buffer = np.empty_like(SOUNDS[0])
    for sound in SOUNDS:
        buffer[:] = sound
        yield {"sound": buffer}
    buffer[:] = 0


FORMS = {
    "folder": lambda: KEYPAD / "samples",
    "paths": lambda: iter(FILES),
    "dicts": lambda: [{"sound": sound} for sound in SOUNDS],
    "arrays": lambda: tuple(SOUNDS),
    "generator": through_one_buffer,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_repair_of_the_command_line(tmp_path, form):
    flags = ["--precision", "fp16", "--input", KEYPAD / "samples", "-o", "cli.plumb"]
    Plumb(tmp_path)("fix", MODEL, *flags).expect(0)
    repair = plumb.fix(MODEL.read_bytes(), FORMS[form](), precision="fp16")
    assert repair.passed
    repair.save(tmp_path / "python.plumb")
    assert (tmp_path / "python.plumb").read_bytes() == (tmp_path / "cli.plumb").read_bytes()


def test_a_report_has_the_findings_and_prints_them():
    report = plumb.check(MODEL, SOUNDS, precision="fp16")
    assert not report
    assert (report.findings[0].cause, report.findings[0].node) == ("overflow", "level/square")
    assert str(report).startswith("FAIL")
    assert "overflow at level/square" in repr(report)
    assert report.to_dict()["samples"] == len(SOUNDS)
    pins = {node: "fp32" for finding in report.findings for node in finding.nodes}
    assert plumb.check(MODEL, SOUNDS, precision="fp16", layer_precisions=pins).passed


def test_build_refuses_warns_or_passes():
    net = ModelBuilder()
    model = net.build(net.op("Exp", net.input("x", [2]))).SerializeToString()
    with pytest.raises(plumb.Error, match="overflow") as caught:
        plumb.build(model, np.float32([1, 20]), precision="fp16")
    assert (caught.value.kind, caught.value.report.findings[0].node) == ("wrong", "Exp_0")
    with pytest.warns(plumb.AccuracyWarning):
        plumb.build(model, np.float32([1, 2]), precision="fp16", min_sqnr_db=150)
    assert plumb.build(model, np.float32([1, 2]), precision="fp16").report.passed


def test_a_repair_that_failed_cannot_be_saved(tmp_path):
    repair = plumb.fix(MODEL, SOUNDS, precision="fp16", allow_float32=False, min_sqnr_db=150)
    assert repair.engine is None
    with pytest.raises(plumb.Error):
        repair.save(tmp_path / "model.plumb")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (iter([]), "no samples"),
        (7, "data is a path"),
        ([SOUNDS[0], 7], "sample 1 is a int"),
        ([{"noise": SOUNDS[0]}], "sample 0.*no input 'noise'"),
        ([SOUNDS[0], SOUNDS[0][:, :7]], "sample 1.*1x7"),
    ],
)
def test_wrong_data_is_refused(data, message):
    with pytest.raises(plumb.Error, match=message):
        plumb.check(MODEL, data, precision="fp16")


def test_what_a_callback_raises_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        plumb.check(MODEL, SOUNDS, precision="fp16", progress=lambda *_: 1 / 0)


def test_ctrl_c_ends_a_long_job(tmp_path):
    """The samples are files, so no Python runs that could notice the signal by itself."""
    net = ModelBuilder()
    y, weights = net.input("x", [512, 512]), net.weights(512, 512, deviation=512**-0.5)
    for _ in range(20):
        y = net.op("MatMul", y, weights)
    model = net.save(tmp_path / "slow.onnx", y)
    np.save(tmp_path / "x.npy", np.ones((512, 512), np.float32))
    for index in range(3000):  # minutes of work
        (tmp_path / f"{index}.npy").symlink_to("x.npy")
    script = """if True:
        import os, signal, sys, threading, plumb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        plumb.check(sys.argv[1], sys.argv[2:], precision="fp16")"""
    done = run_python("-c", script, model, *tmp_path.glob("*.npy"), timeout=30)
    assert done.stderr.endswith("KeyboardInterrupt\n")


@pytest.fixture
def blocks(tmp_path):
    """Relu, then an upsampling by Concat and Reshape in the scope "up", then Neg."""
    net = ModelBuilder()
    relu = net.op("Relu", net.input("x", ["batch", 2, 3, 4]), name="relu")
    y = net.op("Reshape", relu, np.int64([-1, 2, 3, 1, 4, 1]), name="up/open")
    y = net.op("Concat", y, y, axis=3, name="up/down")
    y = net.op("Concat", y, y, axis=5, name="up/across")
    y = net.op("Reshape", y, np.int64([-1, 2, 6, 8]), name="up/close")
    return net.save(tmp_path / "blocks.onnx", net.op("Neg", y, name="y"))


def test_convert_writes_what_the_command_writes(tmp_path, blocks):
    out = tmp_path / "out.onnx"
    report = plumb.convert(
        blocks,
        out,
        add_outputs=["relu"],
        shapes={"x": IMAGE.shape},
        replace={"up": "Resize(mode=nearest)"},
        data=iter([IMAGE]),
        fold=True,
        opset=19,
    )
    assert "Resize" in str(report)
    assert [node.op_type for node in onnx.load(out).graph.node] == ["Relu", "Resize", "Neg"]
    outputs = run_onnxruntime(out, {"x": IMAGE})
    np.testing.assert_array_equal(outputs["y"], -upsampled(outputs["relu"]))
    flags = ["--add-output", "relu", "--shape", "x=1x2x3x4", "--fold", "--opset", 19]
    flags += ["--replace", "up=Resize(mode=nearest)", "-o", "cli.onnx"]
    Plumb(tmp_path)("convert", blocks, *flags).expect(0)
    assert out.read_bytes() == (tmp_path / "cli.onnx").read_bytes()


def test_convert_cuts_between_tensors(tmp_path, blocks):
    out = tmp_path / "out.onnx"
    plumb.convert(blocks.read_bytes(), out, inputs="relu", outputs="up/close")
    np.testing.assert_array_equal(
        run_onnxruntime(out, {"relu": IMAGE})["up/close"], upsampled(IMAGE)
    )


def test_convert_checks_a_python_operator_against_the_block(tmp_path, blocks):
    def convert(evaluate):
        operator = plumb.Operator(
            "acme::Up", evaluate, shapes=lambda x: (*x[:2], 6, 8), first_version=3
        )
        return plumb.convert(blocks, out, replace={"up": "acme::Up"}, plugins=[operator])

    out = tmp_path / "out.onnx"
    with pytest.raises(plumb.Error, match="does not compute what") as caught:
        convert(lambda x: np.tile(x, (2, 2)))
    assert caught.value.report.findings[0].node == "up"
    assert not out.exists()
    assert convert(upsampled).to_dict()["replaced"][0]["nodes"] == 4
    assert {each.domain: each.version for each in onnx.load(out).opset_import}["acme"] == 3


def test_convert_gives_a_caffe_network_another_size(tmp_path):
    pooling = layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }")
    network = save(tmp_path, {"x": noise(1, 3, 8, 8)}, pooling)
    Plumb(tmp_path)("convert", network, "--shape", "x=2x3x11x14", "-o", "cli.onnx").expect(0)
    plumb.convert(network, tmp_path / "ours.onnx", shapes={"x": (2, 3, 11, 14)})
    assert (tmp_path / "ours.onnx").read_bytes() == (tmp_path / "cli.onnx").read_bytes()


def test_convert_spares_its_source(blocks):
    with pytest.raises(plumb.Error, match="overwrite"):
        plumb.convert(blocks, blocks, outputs="relu")


def test_the_example_repairs_and_runs(tmp_path):
    done = run_python(ROOT / "examples" / "python" / "repair.py", tmp_path / "keypad.plumb")
    assert done.returncode == 0, done.stderr
    keys = [int(run_onnxruntime(MODEL, {"sound": sound})["scores"].argmax()) for sound in SOUNDS]
    assert "overflow at level/square" in done.stdout
    assert f"keys: {keys}" in done.stdout
