"""The command line itself, and the run and bench commands."""

import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest
from faults import square_overflow
from models import ModelBuilder, run_onnxruntime, sqnr_db

CACHING = "convert model.onnx --precision int8 --for tensorrt"
INPUTS = {"x": np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)}


@pytest.fixture
def model(tmp_path):
    net = ModelBuilder()
    hidden = net.op("MatMul", net.input("x", ["batch", 4]), net.weights(4, 3), name="hidden")
    np.savez(tmp_path / "sample.npz", **INPUTS)
    return net.save(tmp_path / "model.onnx", net.op("Tanh", hidden, name="/head/out:0"))


def on_a_terminal(command, **environment):
    leader, follower = pty.openpty()
    variables = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    subprocess.run(command, stdout=follower, stderr=follower, env=variables, check=False)
    text = os.read(leader, 1 << 16)
    os.close(leader)
    os.close(follower)
    return text


def test_version(plumb):
    assert re.fullmatch(r"plumb \d+\.\d+\.\d+\n", plumb("--version").expect(0).stdout)


def test_every_command_has_examples_that_parse(plumb):
    overview = plumb("--help", with_json=False).expect(0).stdout
    commands = re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE)
    assert {"run", "bench", "completion", "manual"} <= set(commands)
    for command in sorted(set(commands) - {"completion", "manual"}):  # These two read no files.
        text = plumb(command, "--help").expect(0, "--json FILE").stdout
        examples = re.findall(r"^  plumb (.*)$", text, re.MULTILINE)
        assert examples
        for example in examples:
            # Only the files are missing.
            plumb(*shlex.split(example), with_json=False).expect(2, "cannot read")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["bnech"], "did you mean 'bench'?"),
        (["bench"], "MODEL is required"),
        (["run", "model.onnx"], "-o is required"),
        (["run", "model.onnx", "-o", "out"], "--input PATH"),
        (["bench", "model.onnx", "--thread", "2"], "did you mean '--threads'?"),
        (["bench", "model.onnx", "--threads", "0"], "--threads: expected a whole number"),
        (["bench", "model.onnx", "--runs", "1", "--runs", "2"], "only once"),
        (["bench", "model.onnx", "--resize", "fit"], "fit not in {stretch,crop,letterbox}"),
        (["bench", "model.onnx", "--input", "a", "b"], "did not expect 'b'"),
        (["bench", "model.onnx", "--output", "nothing"], "no tensor named 'nothing'"),
        (["bench", "model.onnx", "--shape", "x=1x5"], "does not fit input 'x'"),
        (["bench", "model.onnx", "--shape", "x=-7x4"], "negative"),
        (["bench", "model.onnx", "--shape", f"x={2**40}x4"], "limit"),
        (["bench", "missing.onnx"], "cannot read missing.onnx"),
        (["check", "model.onnx", "--on", ""], "--on: its value is empty"),
        (["check", "model.onnx", "--min-sqnr", ""], "--min-sqnr: its value is empty"),
        (["convert", "model.onnx", "-o", ""], "-o: its value is empty"),
    ],
)
@pytest.mark.usefixtures("model")
def test_mistakes_get_status_2_and_a_report(plumb, words, phrase):
    reply = plumb(*words).expect(2)
    assert phrase in reply.stderr
    assert phrase in reply.report["error"]["message"]
    assert reply.report["schema_version"] == 1


def test_option_without_its_value(plumb, model):
    plumb("bench", model, "--runs", with_json=False).expect(2, "--runs needs a value")


def test_a_leading_zero_does_not_make_a_number_octal(plumb, model):
    assert plumb("convert", model, "--opset", "021", "-o", "a.onnx").expect(0).report["opset"] == 21


def test_json_never_replaces_a_model(plumb, model):
    before = model.read_bytes()
    plumb("bench", "--json", model, with_json=False).expect(2, "would overwrite")
    assert model.read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        "check model.onnx --traces kept.json --json kept.json",
        "diff kept.json sample.npz --json=./kept.json",
        f"{CACHING} --calibrate x=kept.json --calibration-cache kept.json -o q.onnx",
        f"{CACHING} --calibrate sample.npz --calibration-cache q.onnx -o q.onnx",
        "build model.onnx -o q.plumb --json q.plumb",
    ],
)
@pytest.mark.usefixtures("model")
def test_no_file_serves_two_options(plumb, command):
    (plumb.folder / "kept.json").write_text("{}")
    reply = plumb(*command.split(), with_json=False).expect(2)
    assert "both name" in reply.stderr or "which is being read" in reply.stderr
    assert (plumb.folder / "kept.json").read_text() == "{}"
    assert not list(plumb.folder.glob("q.*"))


@pytest.mark.parametrize(
    ("command", "idle"),
    [
        ("run model.onnx --input sample.npz --calibrate sample.npz -o out", ["--calibrate"]),
        ("check model.onnx --calibrate sample.npz", []),
        ("check model.onnx --input sample.npz --calibrate x.npz", ["--calibrate"]),
        ("check model.onnx --input sample.npz --precision fp16 --for tensorrt", ["--for"]),
        ("bench model.onnx --runs 1 --precision int8 --for tensorrt", []),
        ("bench model.onnx --runs 1 --precision bf16 --accumulate fp16", ["--accumulate"]),
        ("convert model.onnx --mean 3 --scale 2 -o out.onnx", ["--mean", "--scale"]),
        ("inspect model.onnx --operators", ["MODEL"]),
        ("eval model.onnx --input row.npy --precision fp16 --nms-iou 0.1", ["--nms-iou"]),
    ],
)
@pytest.mark.usefixtures("model")
def test_a_flag_without_effect_is_pointed_out(plumb, command, idle):
    np.save(plumb.folder / "row.npy", INPUTS["x"][:1])
    notes = plumb(*command.split()).expect(0).report["notes"]
    assert [note.split()[0] for note in notes if "had no effect" in note] == idle


def test_the_suggested_command_keeps_the_limits(plumb):
    model, data = square_overflow().save(plumb.folder)
    reply = plumb("check", model, "--input", data, "--precision", "fp16", "--max-tensor", "8G")
    assert "--max-tensor 8G" in reply.expect(1).report["findings"][0]["command"]


def test_json_on_standard_output(plumb, model):
    reply = plumb("bench", model, "--runs", 1, "--json", "-", with_json=False).expect(0)
    assert json.loads(reply.stdout)["runs"] == 1


def test_colour_only_on_a_terminal(plumb):
    assert b"\x1b[" in on_a_terminal([plumb.program, "bench"])
    assert b"\x1b[" not in on_a_terminal([plumb.program, "bench"], NO_COLOR="1")
    assert "\x1b[" not in plumb("bench").text


def test_names_cannot_drive_the_terminal(plumb, tmp_path):
    net = ModelBuilder()
    path = net.save(tmp_path / "model.onnx", net.op("Relu", net.input("\x1b[2Jx", [1])))
    reply = plumb("bench", path, "--runs", 1).expect(0, "\\x1b[2Jx")
    assert "\x1b" not in reply.text
    assert reply.report["inputs"][0]["name"] == "\x1b[2Jx"


def test_run_agrees_with_onnxruntime(plumb, model):
    expected = run_onnxruntime(model, INPUTS)
    outputs = plumb.run_files(model, "--input", "sample.npz")["sample"]
    assert list(outputs) == ["/head/out:0"]
    assert sqnr_db(expected["/head/out:0"], outputs["/head/out:0"]) > 100


def test_run_takes_any_tensor_as_an_output(plumb, model):
    weights = onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[0])
    outputs = plumb.run(model, INPUTS, "--output", "hidden", "--output", "x")
    assert list(outputs) == ["hidden", "x"]
    assert sqnr_db(INPUTS["x"] @ weights, outputs["hidden"]) > 100


def test_run_never_overwrites_its_inputs(plumb, model, tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path)
    plumb("run", model, "--input", "sample.npz", "-o", "alias").expect(2, "would overwrite")
    assert list(np.load(tmp_path / "sample.npz")) == ["x"]


def test_run_widens_bfloat16(plumb, tmp_path):
    net = ModelBuilder()
    narrow = net.op("Cast", net.input("x", [1]), to=onnx.TensorProto.BFLOAT16, name="y")
    outputs = plumb.run(net.save(tmp_path / "model.onnx", narrow), {"x": np.float32([1.01])})
    np.testing.assert_array_equal(outputs["y"], np.float32([1 + 1 / 128]), strict=True)


def test_run_warns_of_non_finite_outputs(plumb, tmp_path):
    net = ModelBuilder()
    path = net.save(tmp_path / "model.onnx", net.op("Log", net.input("x", [1]), name="y"))
    np.save(tmp_path / "s.npy", np.float32([1, -1, 0]))
    reply = plumb("run", path, "--input", "s.npy", "-o", "out")
    reply.expect(0, "NaN or infinity in 2 of 3 samples, first in s.npy[1]")
    assert reply.report["outputs"][0]["non_finite_samples"] == 2


def test_run_a_model_without_inputs(plumb, tmp_path):
    net = ModelBuilder()
    path = net.save(tmp_path / "model.onnx", net.op("Neg", [2.0], name="y"))
    assert plumb.run_files(path)["outputs"]["y"] == [-2]


def test_bench(plumb, model):
    reply = plumb("bench", model, "--input", "sample.npz", "--runs", 7, "--layers")
    report = reply.expect(0).report
    latency = report["latency_ms"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p90"]
    assert report["runs"] == 7
    assert 1e6 < report["peak_memory_bytes"] < 1e9
    assert "hidden" in [node for layer in report["layers"] for node in layer["nodes"]]


def test_bench_makes_up_token_ids(plumb, tmp_path):
    net = ModelBuilder()
    ids = net.input("ids", ["batch", "sequence"], np.int64)
    mask = net.input("mask", ["batch", "sequence"])
    path = net.save(tmp_path / "m.onnx", net.op("Mul", net.op("Gather", net.weights(5), ids), mask))
    reply = plumb("bench", path, "--runs", 1, "--shape", "ids=2x9").expect(0, "inputs are random")
    assert [each["shape"] for each in reply.report["inputs"]] == [[2, 9], [2, 9]]
