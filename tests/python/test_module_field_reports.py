"""The five cases of examples/cases, each solved from Python: symptom, cause and verified repair."""

import importlib
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import EXAMPLES
from models import run_onnxruntime, sqnr_db
from PIL import Image
from strict import run_strictly
from test_cases import cached_bytecode, operators  # noqa: F401

import plumb

UNIT = plumb.Pictures(scale=1 / 255)


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Writes a case's files, and works among them."""
    monkeypatch.syspath_prepend(EXAMPLES / "cases")
    monkeypatch.chdir(tmp_path)
    return lambda name: importlib.import_module(name).write_files(tmp_path)


def stand_in(*words):
    return "exec:" + shlex.join([sys.executable, "stand_in.py", *words])


def causes(report):
    return [(finding.cause, finding.node) for finding in report.findings]


def last_picture():
    picture = Image.open(max(Path("pictures").iterdir()))
    return np.asarray(picture, np.float32).transpose(2, 0, 1)[None]


def repaired_db(original, inputs):
    """The repair against the original, with neither model run by plumb."""
    ((name, expected),) = run_onnxruntime(Path(original), inputs).items()
    return sqnr_db(expected, run_strictly(Path("fixed.onnx"), inputs)[name])


def test_nan_on_the_gpu(case):
    case("nan_on_the_gpu")
    gpu = {"on": stand_in("--bug", "transpose"), "pictures": plumb.Pictures(mean=128, scale=1 / 64)}
    assert ("overflow", "exp") in causes(
        plumb.check("vit.xml", "pictures", precision="fp16", **gpu)
    )

    repair = plumb.fix("vit.xml", "pictures", "fixed.onnx", precision="fp16", **gpu)
    assert ("keys_transposed", "barrier") in [(each.node, each.method) for each in repair.changes]
    assert plumb.check("fixed.onnx", "pictures", reference="vit.xml", **gpu).passed
    assert repaired_db("vit.onnx", {"image": (last_picture() - 128) / 64}) > 40
    assert "stand_in" not in repair.html


def test_nan_in_my_program(case):
    case("nan_in_my_program")
    binding = np.load("from_program.npy")
    assert np.isnan(binding).any()
    assert [each.cause for each in plumb.diff(np.load("from_python.npy"), binding).findings] == [
        "element-type"
    ]

    half = {"precision": "fp16", "runtime": "tensorrt", "pictures": UNIT}
    repair = plumb.fix("yolo.onnx", "pictures", "fixed.onnx", allow_edits=False, **half)
    assert [each.node for each in repair.changes] == ["stage"]
    assert "trtexec" in str(repair)
    assert plumb.load("fixed.onnx").inputs[0].dtype == np.float32
    assert repaired_db("yolo.onnx", {"images": last_picture() / 255}) > 40


@pytest.mark.filterwarnings("ignore::plumb.AccuracyWarning")
def test_shape_error_after_a_plugin(case):
    case("shape_error_after_a_plugin")
    found = plumb.inspect("centernet.onnx")
    assert (found.verdict, causes(found)) == ("fail", [("shape", "dcn")])
    assert found.findings[0].nodes == ["dcn", "norm", "relu", "up", "merge"]

    plumb.convert("centernet.onnx", "fixed.onnx", opset=19)
    assert plumb.inspect("fixed.onnx").passed
    assert plumb.check(
        "fixed.onnx", "pictures", reference="centernet.onnx", pictures=UNIT, on=stand_in()
    ).passed
    onnx.checker.check_model("fixed.onnx", full_check=True)


def test_missed_boxes_on_tidl(case):
    case("missed_boxes_on_tidl")
    assert plumb.eval("import.txt").engine["recall"] < 0.7
    found = plumb.check("import.txt")
    assert {("padding", "conv1"), ("channel-range", "conv2/dw")} <= set(causes(found))

    repair = plumb.fix("import.txt", path="fixed.txt", min_sqnr_db=25)
    assert (repair.passed, repair.files) == (True, [Path("fixed.txt")])
    assert "foldPreBnConv2D = 0" in Path("fixed.txt").read_text()
    assert plumb.eval("fixed.txt").engine["recall"] > 0.85


def test_wrong_after_upsampling(case):
    case("wrong_after_upsampling")
    device = {"on": stand_in("--bug", "concat"), "pictures": UNIT}
    reduced = plumb.reduce("yolo.pb", "pictures", "vendor", **device)
    assert causes(reduced) == [("miscompute", "upsample/columns")]
    assert Path("vendor/model.onnx") in reduced.files
    assert operators("vendor/model.onnx") == ["Concat"]

    repair = plumb.fix("yolo.pb", "pictures", "fixed.onnx", **device)
    assert [each.method for each in repair.changes] == ["resize"]
    assert repair.sqnr_db > 100
    assert "Concat" not in operators("fixed.onnx")
