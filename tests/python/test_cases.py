"""The cases of examples/cases, each run as a user would run it."""

import json
import os
import sys

import numpy as np
import onnx
import pytest
from conftest import EXAMPLES, output_of
from models import run_onnxruntime, sqnr_db
from PIL import Image
from strict import run_strictly

CASES = EXAMPLES / "cases"


@pytest.fixture(autouse=True)
def cached_bytecode(monkeypatch, tmp_path_factory):
    """The stand-in starts once for each build, and must not compile ONNX's package every time."""
    if sys.dont_write_bytecode:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


def walk(plumb, case):
    """The reports of a case's three commands. The script itself checks their exit statuses."""
    environment = {**os.environ, "PLUMB": str(plumb.program)}
    text = output_of(sys.executable, CASES / f"{case}.py", plumb.folder, "--json", env=environment)
    assert text.count("\n$ plumb ") == 3
    return [json.loads(path.read_text()) for path in sorted(plumb.folder.glob("step_*.json"))]


def causes(report):
    return [(finding["cause"], finding["node"]) for finding in report["findings"]]


def repairs(report):
    return [(repair["node"], repair["method"]) for repair in report["changes"]]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def last_picture(plumb):
    path = max((plumb.folder / "pictures").iterdir())
    return np.asarray(Image.open(path), np.float32).transpose(2, 0, 1)[None]


def repaired_db(plumb, original, inputs):
    """The repair against the original, with neither model run by plumb."""
    ((name, expected),) = run_onnxruntime(plumb.folder / original, inputs).items()
    return sqnr_db(expected, run_strictly(plumb.folder / "fixed.onnx", inputs)[name])


def test_nan_on_the_gpu(plumb):
    found, fixed, checked = walk(plumb, "nan_on_the_gpu")
    assert ("overflow", "exp") in causes(found)
    assert ("keys_transposed", "barrier") in repairs(fixed)
    assert checked["verdict"] == "pass"
    assert repaired_db(plumb, "vit.onnx", {"image": (last_picture(plumb) - 128) / 64}) > 40


def test_nan_in_my_program(plumb):
    found, fixed, checked = walk(plumb, "nan_in_my_program")
    assert np.isnan(np.load(plumb.folder / "from_program.npy")).any()
    assert [cause for cause, _ in causes(found)] == ["element-type"]
    assert [node for node, _ in repairs(fixed)] == ["stage"]
    assert checked["verdict"] == "pass"

    graph = onnx.load(plumb.folder / "fixed.onnx").graph
    bindings = {each.type.tensor_type.elem_type for each in [*graph.input, *graph.output]}
    assert bindings == {onnx.TensorProto.FLOAT}
    assert repaired_db(plumb, "yolo.onnx", {"images": last_picture(plumb) / 255}) > 40


def test_shape_error_after_a_plugin(plumb):
    found, _, checked = walk(plumb, "shape_error_after_a_plugin")
    assert causes(found) == [("shape", "dcn")]
    assert found["findings"][0]["nodes"] == ["dcn", "norm", "relu", "up", "merge"]
    assert checked["verdict"] == "pass"
    assert "DeformConv" in operators(plumb.folder / "fixed.onnx")
    onnx.checker.check_model(plumb.folder / "fixed.onnx", full_check=True)


def test_missed_boxes_on_tidl(plumb):
    found, fixed, scored = walk(plumb, "missed_boxes_on_tidl")
    assert {("padding", "conv1"), ("channel-range", "conv2/dw")} <= set(causes(found))
    assert "foldPreBnConv2D = 0" in fixed["tidl"]
    assert fixed["after"]["sqnr_db"] >= 25

    before = plumb("eval", "import.txt").expect(0).report
    assert before["engine"]["recall"] < 0.7
    assert scored["engine"]["recall"] > 0.85


def test_wrong_after_upsampling(plumb):
    found, _, fixed = walk(plumb, "wrong_after_upsampling")
    assert causes(found) == [("miscompute", "upsample/columns")]
    assert operators(plumb.folder / "for_the_vendor" / "model.onnx") == ["Concat"]
    assert [method for _, method in repairs(fixed)] == ["resize"]
    assert fixed["after"]["sqnr_db"] > 100
    assert "Concat" not in operators(plumb.folder / "fixed.onnx")
