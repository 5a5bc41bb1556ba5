"""The Python module gives what each command gives."""

import pickle
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import EXAMPLES, KEYPAD, Plumb, as_from_library
from models import ModelBuilder, run_onnxruntime
from test_cases import cached_bytecode  # noqa: F401

import plumb

SOUNDS = [np.load(path) for path in sorted((KEYPAD / "samples").glob("*.npy"))]
KEYS = [
    int(run_onnxruntime(KEYPAD / "model.onnx", {"sound": x})["scores"].argmax()) for x in SOUNDS
]
GRID = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
DEVICE = "exec:" + shlex.join([sys.executable, str(EXAMPLES / "cases/stand_in.py"), "--bug=concat"])
TIMES = ["latency_ms", "first_run_ms", "peak_memory_bytes"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(KEYPAD / "model.onnx", "keys.onnx")
    shutil.copytree(KEYPAD / "samples", "sounds")
    Path("labels.txt").write_text("".join(f"{key + 1}\n" for key in KEYS))
    net = ModelBuilder()
    x = net.input("x", ["n", 2, 3, 4])
    net.save(tmp_path / "join.onnx", net.op("Concat", x, net.op("Exp", x), axis=3, name="join"))
    np.save("x.npy", GRID / 8)
    GRID.astype(np.int16).tofile("good.bin")
    GRID.astype(np.int16).transpose(0, 2, 3, 1).tofile("bad.bin")


def without_wording(value):
    """Messages spell options differently for a shell and for a program."""
    if isinstance(value, list):
        return [without_wording(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: len(each or "") > 0 if key in ("notes", "message", "remedy") else without_wording(each)
        for key, each in value.items()
    }


JOBS = {
    "inspect join.onnx --shape x=5x2x3x4 --csv out --weight-bits 6": lambda: plumb.inspect(
        "join.onnx", shapes={"x": (5, 2, 3, 4)}, csv="out", weight_bits=6
    ),
    "eval keys.onnx --input sounds --labels labels.txt --label-offset=-1 "
    "--precision bf16": lambda: plumb.eval(
        "keys.onnx", "sounds", labels="labels.txt", label_offset=-1, precision="bf16"
    ),
    "bench join.onnx --shape 7x2x3x4 --runs 3 --warm-up 0 --threads 1": lambda: plumb.bench(
        "join.onnx", shapes=(7, 2, 3, 4), runs=3, warm_up=0, threads=1
    ),
    "run join.onnx --input x.npy -o out --trace dump --trace-format polygraphy": lambda: plumb.run(
        "join.onnx", "x.npy", "out", trace="dump", trace_format="polygraphy"
    ),
    "diff good.bin bad.bin --shape 1x2x3x4 --dtype int16 --layers": lambda: plumb.diff(
        "good.bin", "bad.bin", shapes=GRID.shape, dtype=np.int16, layers=True
    ),
    f"check join.onnx --input x.npy --on {shlex.quote(DEVICE)} --timeout 99": lambda: plumb.check(
        "join.onnx", "x.npy", on=DEVICE, timeout=99
    ),
    f"reduce join.onnx --input x.npy --on {shlex.quote(DEVICE)} --real-weights -o out": lambda: (
        plumb.reduce("join.onnx", "x.npy", "out", on=DEVICE, real_weights=True)
    ),
    "fix keys.onnx --input sounds --precision int16 --max-drop 1 --no-labels -o out.onnx": lambda: (
        plumb.fix(
            "keys.onnx", "sounds", "out.onnx", precision="int16", max_drop=1, use_labels=False
        )
    ),
    "convert keys.onnx --input sounds --precision int8 --for tensorrt --calibration-cache cache "
    "--force -o out.onnx": lambda: plumb.convert(
        "keys.onnx",
        "out.onnx",
        data="sounds",
        precision="int8",
        runtime="tensorrt",
        calibration_cache="cache",
        force=True,
    ),
}


@pytest.mark.filterwarnings("ignore::plumb.AccuracyWarning")
@pytest.mark.parametrize("command", JOBS, ids=lambda command: command.split()[0])
def test_the_json_and_the_files_are_the_commands(tmp_path, command):
    result = JOBS[command]()
    written = {path: path.read_bytes() for path in result.files}
    assert bool(written) == (" out" in command)
    for path in result.files:
        path.unlink()
    expected = Plumb(tmp_path)(*shlex.split(command)).report
    assert without_wording(as_from_library(result.to_dict(), *TIMES)) == without_wording(
        as_from_library(expected, *TIMES)
    )
    assert {path: path.read_bytes() for path in result.files} == written
    assert "<<" not in str(result)


def test_a_dump_is_judged_as_by_the_command(tmp_path):
    plumb.run("keys.onnx", "sounds", "out", precision="fp16", trace="dump")
    report = plumb.check("keys.onnx", traces="dump", precision="fp16")
    assert "level/square" in [finding.node for finding in report.findings]
    expected = Plumb(tmp_path)("check", "keys.onnx", "--traces", "dump", "--precision", "fp16")
    assert without_wording(report.to_dict()) == without_wording(as_from_library(expected.report))


def test_an_inspection_has_its_layers():
    found = plumb.inspect("join.onnx", np.zeros((3, 2, 3, 4), np.float32))
    assert [layer.operator for layer in found.layers] == ["Exp", "Concat"]
    assert found.outputs == [plumb.TensorInfo("join", np.dtype(np.float32), (3, 2, 3, 8))]


def test_a_shape_error_carries_its_findings():
    net = ModelBuilder()
    model = net.build(net.op("Add", net.input("a", ["n"]), net.input("b", ["m"]), name="sum"))
    sample = {"a": np.zeros(2, np.float32), "b": np.zeros(3, np.float32)}
    with pytest.raises(plumb.Error) as caught:
        plumb.check(model.SerializeToString(), sample)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kind, [each.cause for each in error.findings]) == ("bad-shape", ["shape"])
    assert error.findings == plumb.inspect(model.SerializeToString(), sample).findings


def test_labels_may_be_in_memory():
    labels = np.array(KEYS)
    labels[0] = labels[0] ^ 1
    accuracy = plumb.eval("keys.onnx", SOUNDS, labels=labels)
    assert accuracy.reference["top1"] == pytest.approx(1 - 1 / len(KEYS))
    assert (accuracy.samples, accuracy.engine) == (len(KEYS), {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": KEYS[1:]}, "`labels`.*one a sample"),
        ({"labels": []}, "`labels` must be"),
        ({"labels": np.array(KEYS) + 0.5}, "`labels` must be"),
        ({"labels": np.float32(KEYS) + 0.5}, "`labels` must be"),
        ({"labels": KEYS, "use_labels": False}, "contradict"),
        ({"head": "yolo"}, "`head` must be"),
        ({"min_score": 7}, "`min_score`: expected a number from 0 to 1"),
        ({"min_score": "high"}, "`min_score` must be a number"),
        ({"shapes": {"sound": "1x2"}}, "`shapes` must be integers"),
        ({"pictures": {"scale": 2}}, "plumb.Pictures"),
    ],
)
def test_a_wrong_option_is_refused_by_its_name(options, message):
    with pytest.raises(plumb.Error, match=message):
        plumb.eval("keys.onnx", SOUNDS, **options)


def test_a_measurement_is_no_verdict():
    latency = plumb.bench("keys.onnx", runs=2)
    assert (latency.runs, latency.median_ms) == (2, latency.to_dict()["latency_ms"]["median"])
    for result in latency, plumb.eval("keys.onnx", SOUNDS, precision="fp16"):
        assert not hasattr(result, "passed")
        with pytest.raises(TypeError, match="no verdict"):
            bool(result)


@pytest.mark.parametrize("name", ["keys.onnx", "labels.txt", "out.onnx"])
def test_a_page_replaces_only_a_page(name):
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    with pytest.raises(plumb.Error, match="`html`"):
        plumb.fix("keys.onnx", "sounds", "out.onnx", precision="fp16", html=name)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


PAGES = {
    "check": lambda **more: plumb.check("keys.onnx", SOUNDS, precision="fp16", **more),
    "fix": lambda **more: plumb.fix("keys.onnx", SOUNDS, precision="fp16", **more),
    "drop": lambda **more: plumb.fix("keys.onnx", SOUNDS, precision="int16", max_drop=1, **more),
    "eval": lambda **more: plumb.eval("keys.onnx", SOUNDS, precision="fp16", **more),
    "diff": lambda **more: plumb.diff(GRID, GRID * 2, **more),
}


@pytest.mark.parametrize("job", PAGES)
def test_the_page_shows_with_and_without_charts(page, job):
    charted = PAGES[job](html="page.html")
    assert charted.files == [Path("page.html")]
    assert Path("page.html").read_text() == charted.html == PAGES[job](html=True).html
    shown = page()
    heading = shown.texts("h1")
    assert shown.problems == []
    Path("page.html").write_text(PAGES[job]().html)
    assert page().texts("h1") == heading


def test_a_notebook_shows_the_page_in_a_sandbox(chromium):
    report = PAGES["check"]()
    Path("notebook.html").write_text('<meta charset="utf-8">' + report._repr_html_())
    chromium.open(Path("notebook.html"))
    assert chromium.each("iframe", "[it.srcdoc, it.sandbox.value, it.contentDocument]") == [
        [report.html, "allow-scripts", None]
    ]
    assert chromium.problems == []
    assert plumb.bench("keys.onnx", runs=1)._repr_html_() is None


@pytest.mark.filterwarnings("ignore::plumb.AccuracyWarning")
def test_a_saved_integer_engine_has_the_form_of_its_runtime(tmp_path):
    options = {"precision": "int8", "runtime": "tensorrt", "force": True}
    plumb.build(KEYPAD / "model.onnx", SOUNDS, **options).save(tmp_path / "saved.onnx")
    plumb.convert(KEYPAD / "model.onnx", tmp_path / "written.onnx", data=SOUNDS, **options)
    saved, written = (onnx.load(tmp_path / name).graph for name in ("saved.onnx", "written.onnx"))
    assert saved == written


def test_another_runtime_starts_in_the_callers_python(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert plumb.check(KEYPAD / "model.onnx", SOUNDS, on="onnxruntime").passed


@pytest.mark.parametrize("keyword", ["on", "traces"])
def test_an_empty_word_does_not_leave_an_option_out(keyword):
    with pytest.raises(plumb.Error, match=f"`{keyword}` is empty"):
        plumb.check(KEYPAD / "model.onnx", SOUNDS, **{keyword: ""})
