"""The Python module: check, build and fix."""

import numpy as np
import pytest
from conftest import EXAMPLES, KEYPAD, Plumb
from models import ModelBuilder, run_onnxruntime
from scripts import run_python

import plumb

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


def test_build_refuses_or_passes():
    net = ModelBuilder()
    model = net.build(net.op("Exp", net.input("x", [2]))).SerializeToString()
    with pytest.raises(plumb.Error, match="overflow") as caught:
        plumb.build(model, np.float32([1, 20]), precision="fp16")
    assert (caught.value.kind, caught.value.report.findings[0].node) == ("wrong", "Exp_0")
    with pytest.raises(plumb.Error, match="precision-loss"):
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


def test_the_example_repairs_and_runs(tmp_path):
    done = run_python(EXAMPLES / "python" / "repair.py", tmp_path / "keypad.plumb")
    assert done.returncode == 0, done.stderr
    keys = [int(run_onnxruntime(MODEL, {"sound": sound})["scores"].argmax()) for sound in SOUNDS]
    assert "overflow at level/square" in done.stdout
    assert f"keys: {keys}" in done.stdout
