"""`--on trtexec` and `--for tensorrt`, against a stand-in for each release of trtexec. No TensorRT
is involved."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import output_of
from faults import Case, noise
from foreign import PICTURE, around, conv, softmax
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnx import TensorProto, numpy_helper

MOCK = Path(__file__).with_name("mock_trtexec.py")
PRECISION_FLAGS = {"fp16", "stronglyTyped", "layerPrecisions", "explicitBatch", "noTF32"}
HALF = ["--precision", "fp16"]


class Trtexec:
    def __init__(self, plumb, monkeypatch):
        self.plumb, self.monkeypatch = plumb, monkeypatch
        self.program = plumb.folder / "trtexec"
        self.program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{MOCK}" "$@"\n')
        self.program.chmod(0o755)
        self.log = plumb.folder / "log"
        monkeypatch.setenv("TRTEXEC_LOG", str(self.log))

    def __call__(self, version, case, *flags, command="check"):
        self.monkeypatch.setenv("TRTEXEC_VERSION", version)
        model, data = case.save(self.plumb.folder)
        return self.plumb(command, model, "--input", data, *flags, "--on", "trtexec:./trtexec")

    def follow(self, version, command, sample):
        """The outputs of the engine that a printed command builds, for the input "x"."""
        self.monkeypatch.setenv("TRTEXEC_VERSION", version)
        sample["x"].tofile(self.plumb.folder / "x.bin")
        words = [*shlex.split(command)[1:], "--loadInputs=x:x.bin", "--exportOutput=out.json"]
        output_of(self.program, *words, cwd=self.plumb.folder)
        exported = json.loads((self.plumb.folder / "out.json").read_text())
        return {each["name"]: np.float32(each["values"]) for each in exported}

    @property
    def calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def trtexec(plumb, monkeypatch):
    return Trtexec(plumb, monkeypatch)


def lookup():
    """An open batch, an int64 input, and names that trtexec's syntax and files distort."""
    net = ModelBuilder()
    rows = net.op("Gather", net.weights(10, 4), net.input("ids:0", ["batch", 3], np.int64))
    result = net.op("Tanh", net.op("Neg", rows, name="pinned"), name="head/y:0")
    sizes = [2, 2, 5]
    return Case(net, [result], [{"ids:0": net.random.integers(10, size=(n, 3))} for n in sizes])


@pytest.mark.parametrize(
    ("version", "title", "flags"),
    [
        ("7.0", "7", {"fp16", "explicitBatch"}),
        ("7.2", "7", {"fp16", "explicitBatch", "noTF32"}),
        ("8.2", "v8201", {"fp16", "explicitBatch", "noTF32"}),
        ("8.6", "v8601", {"fp16", "explicitBatch", "noTF32", "layerPrecisions"}),
        ("10.0", "v100000", {"stronglyTyped", "noTF32"}),
        ("11.0", "v110000", {"noTF32"}),
        ("11.1", "v110100", {"noTF32"}),
    ],
)
def test_each_release_is_fed_and_read(trtexec, version, title, flags):
    report = trtexec(version, lookup(), *HALF, "--layer-precision", "pinned=fp32").expect(0).report
    assert report["sqnr_db"] > 55
    assert report["runtime"]["name"].startswith(f"TensorRT {title}, through trtexec")
    assert trtexec.calls[0].keys() & PRECISION_FLAGS == flags
    assert ["onnx" in call for call in trtexec.calls] == [True, False, True]


def positives():
    net = ModelBuilder()
    x = net.op("Relu", net.input("x", [3, 4]), name="kept")
    return Case(net, [x, net.op("NonZero", x, name="places")], noise((3, 4), count=2))


def test_a_size_that_depends_on_data_comes_back_as_json(trtexec):
    reply = trtexec("10.7", positives())
    assert reply.causes == []
    assert "100.0% of the indices agree" in reply.text
    assert ["exportOutput" in call for call in trtexec.calls] == [False, True, True]


@pytest.mark.parametrize("version", ["8.5", "10.0"])
def test_tensorrt_is_not_blamed_for_what_trtexec_cannot_export(trtexec, version):
    trtexec(version, positives()).expect(2, "'places'", "depends on data", "10.7 or later")


@pytest.mark.parametrize("version", ["8.2", "8.6", "10.7", "11.1"])
def test_a_shape_tensor_is_given_by_its_values(trtexec, version):
    net = ModelBuilder()
    size = net.op("Concat", net.input("size", [2], np.int64), np.int64([-1]), axis=0)
    result = net.op("Reshape", net.input("x", [24]), size)
    samples = [noise(24)[0] | {"size": np.int64(each)} for each in ([2, 3], [4, 2])]
    trtexec(version, Case(net, [result], samples)).expect(0, "PASS")
    assert [call["shapes"] for call in trtexec.calls] == ["size:2x3", "size:4x2"]


def masked(dtype):
    """An input of `dtype` beside one that --inputIOFormats has no word for before 9."""
    net = ModelBuilder()
    x = net.input("x", [8], dtype)
    x = net.op("DequantizeLinear", x, 0.5) if dtype == np.int8 else x
    result = net.op("Where", net.input("mask", [8], np.bool_), x, net.op("Neg", x))
    return Case(net, [result], [{"x": np.arange(8).astype(dtype), "mask": np.arange(8) % 3 == 0}])


@pytest.mark.parametrize(("version", "dtype"), [("8.6", np.float16), ("10.0", np.int8)])
def test_a_mask_may_stand_beside_a_narrow_input(trtexec, version, dtype):
    reply = trtexec(version, masked(dtype))
    assert reply.causes == []
    assert "exact on 1 sample" in reply.text


def test_inputs_that_trtexec_cannot_be_told_of_are_refused(trtexec):
    trtexec("8.6", masked(np.int8)).expect(2, "plumb cannot feed the tensor 'x'", "'mask'")


def test_a_name_that_trtexec_cannot_spell_is_refused(trtexec):
    net = ModelBuilder()
    case = Case(net, [net.op("Relu", net.input("a,b", [4]))], noise(4, name="a,b"))
    trtexec("10.7", case).expect(2, "plumb cannot feed the tensor 'a,b'")


@pytest.mark.parametrize("version", ["8.2", "8.6"])
def test_the_pieces_of_an_int8_model_go_in_and_out_as_int8(trtexec, monkeypatch, version):
    monkeypatch.setenv("TRTEXEC_REFUSES", "Softmax")
    case = around(lambda net, x: softmax(net, conv(net, x)))
    reply = trtexec(version, case, "--precision", "int8", "--quantize-all").expect(1)
    assert reply.causes == [("runtime-failure", "softmax")]
    assert "int8:chw" in [call.get("inputIOFormats") for call in trtexec.calls]


def test_int8_results_that_are_exported_as_bytes_are_read(trtexec):
    reply = trtexec("8.4", around(conv), "--precision", "int8", "--layers").expect(0)
    assert min(row["local_sqnr_db"] for row in reply.report["layers"]) > 60


def test_int8_weights_are_exported_as_floats_that_round_to_them(plumb):
    case = around(conv)
    model, data = case.save(plumb.folder)
    job = [model, "--calibrate", data, "--precision", "int8", "--for", "tensorrt"]
    plumb("convert", *job, "-o", "out.onnx").expect(0, "--noTF32", "--saveEngine=out.engine")
    onnx.checker.check_model(plumb.folder / "out.onnx", full_check=True)
    graph = onnx.load(plumb.folder / "out.onnx").graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    writers = {node.output[0]: node for node in graph.node}
    for layer in (node for node in graph.node if node.op_type == "Conv"):
        quantize = writers[writers[layer.input[1]].input[0]]
        weights, scales = (constants[name] for name in quantize.input[:2])
        levels = weights / scales.reshape(-1, 1, 1, 1)
        np.testing.assert_allclose(levels, levels.round(), atol=1e-4)

    own = plumb.run(model, case.samples[0], *job[1:])["y"]
    np.testing.assert_array_equal(plumb.run("out.onnx", case.samples[0])["y"], own)


def loud_norm():
    """Its squares overflow float16, and so does the norm."""
    net = ModelBuilder()
    x = net.input("x", [4, 64])
    norm = net.op("ReduceL2", x, axes=[-1], name="norm")
    result = net.op("Tanh", net.op("Div", x, norm), name="y")
    return Case(net, [result], noise((4, 64), deviation=1e4))


def relu6():
    net = ModelBuilder()
    result = net.op("Clip", conv(net, net.input("x", PICTURE)), 0.0, 6.0, name="y")
    return Case(net, [result], noise(PICTURE, deviation=4))


@pytest.mark.parametrize("make", [loud_norm, relu6])
def test_the_command_for_tensorrt_8_builds_what_was_verified(plumb, trtexec, make):
    case = make()
    model, data = case.save(plumb.folder)
    flags = [*HALF, "--for", "tensorrt", "--keep-constants", "-o", "out.onnx"]
    report = plumb("fix", model, "--input", data, *flags).expect(0).report
    built = trtexec.follow("8.4", report["trtexec"]["layer_precisions"], case.samples[0])
    assert sqnr_db(run_onnxruntime(model, case.samples[0])["y"].ravel(), built["y"]) > 50


@pytest.mark.parametrize("make", [loud_norm, relu6])
def test_a_repair_is_tried_in_the_form_that_tensorrt_8_gets_right(trtexec, make):
    flags = [*HALF, "--keep-constants", "-o", "out.onnx"]
    report = trtexec("8.4", make(), *flags, command="fix").expect(0).report
    assert not [change for change in report["changes"] if change["cause"] == "miscompute"]


@pytest.mark.parametrize("version", ["7.2", "10.0"])
def test_the_price_of_int8_has_the_gpus_median_time(trtexec, version):
    reply = trtexec(version, relu6(), "--precision", "int8", "-o", "out.onnx", command="fix")
    reply.expect(0, "on TensorRT, the int8 model is no faster")
    assert [row["latency_ms"] for row in reply.report["prices"]] == [2, 3]


def convert_with_pin(plumb, net, name="wide"):
    model = net.save(plumb.folder / "model.onnx", name, net.op("Neg", "x"))
    flags = [*HALF, "--layer-precision", f"{name}=fp32", "--for", "tensorrt", "-o", "out.onnx"]
    return plumb("convert", model, *flags).expect(0)


@pytest.mark.parametrize(
    ("opset", "op_type", "inputs", "attributes"),
    [
        (11, "ReduceSumSquare", [], {"axes": [1], "keepdims": 0}),
        (17, "ReduceL1", [], {}),
        (18, "ReduceL2", [np.int64([-1])], {}),
        (13, "ReduceLogSum", [], {"axes": [0]}),
        (13, "LogSoftmax", [], {"axis": 0}),
        (13, "Gemm", [np.eye(3, 4, dtype=np.float32), np.float32([1, 2, 3])], {"transB": 1}),
    ],
)
def test_a_pinned_node_becomes_layers_that_can_be_named(plumb, opset, op_type, inputs, attributes):
    net = ModelBuilder(opset)
    net.op(op_type, net.input("x", [2, 4]), *inputs, name="wide", **attributes)
    command = convert_with_pin(plumb, net).report["trtexec"]["layer_precisions"]
    onnx.checker.check_model(plumb.folder / "out.onnx", full_check=True)
    nodes = [
        node for node in onnx.load(plumb.folder / "out.onnx").graph.node if "wide" in node.name
    ]
    assert op_type not in [node.op_type for node in nodes]
    assert all(f"{node.name}:fp32" in command for node in nodes)
    sample = {"x": np.abs(noise((2, 4))[0]["x"])}
    before, after = (run_onnxruntime(plumb.folder / n, sample) for n in ("model.onnx", "out.onnx"))
    assert sqnr_db(before["wide"], after["wide"]) > 120


@pytest.mark.parametrize(("op_type", "name"), [("LpNormalization", "wide"), ("Exp", "a,b")])
def test_no_command_is_printed_whose_pins_would_not_hold(plumb, op_type, name):
    net = ModelBuilder()
    net.op(op_type, net.input("x", [2, 4]), name=name)
    reply = convert_with_pin(plumb, net, name).expect(0, "no command for TensorRT 8")
    assert reply.report["trtexec"]["layer_precisions"] is None


def test_a_printed_command_names_open_sizes_and_leaves_masks_their_type(plumb):
    net = ModelBuilder()
    net.op("Greater", net.input("x", ["batch", 4]), 1e5, name="wide")
    commands = convert_with_pin(plumb, net).expect(0, "--minShapes").report["trtexec"]
    assert all("--shapes=x:1x4" in command for command in commands.values())
    assert "--layerPrecisions=wide:fp32" in commands["layer_precisions"]
    assert "--layerOutputTypes" not in commands["layer_precisions"]


def test_a_half_clip_in_a_branch_is_rewritten_too(plumb):
    branch = ModelBuilder()
    body = branch.build(branch.op("Clip", "x", "", 6.0, name="capped")).graph
    body.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    net = ModelBuilder()
    net.input("x", [4])
    result = net.op("If", net.input("c", [], np.bool_), then_branch=body, else_branch=body)
    model = net.save(plumb.folder / "model.onnx", result)
    plumb("convert", model, *HALF, "--for", "tensorrt", "-o", "out.onnx").expect(0)
    assert "Clip" not in str(onnx.load(plumb.folder / "out.onnx").graph)
    sample = {"x": np.float32([-9, 1, 6, 9]), "c": np.array(True)}
    assert run_onnxruntime(plumb.folder / "out.onnx", sample)[result].tolist() == [-9, 1, 6, 6]


def test_a_calibration_cache_for_another_format_comes_with_its_conversion(plumb):
    model, data = around(conv).save(plumb.folder)
    plumb("build", model, "--input", data, "-o", "net.plumb").expect(0)
    flags = ["--precision", "int8", "--for", "tensorrt", "--calibration-cache", "scales.txt"]
    reply = plumb("convert", "net.plumb", "--calibrate", data, *flags, "-o", "out.onnx")
    reply.expect(0, "which `plumb convert` writes", "--onnx=net.float.onnx --int8")


def options(*words):
    return [each for word in words for each in ("--runtime-option", word)]


def test_the_users_flags_reach_every_call_and_win(plumb, trtexec):
    (plumb.folder / "ops.so").touch()
    given = options("--plugins=ops.so", "--iterations=3", "tf32")
    report = trtexec("10.7", around(conv), *given).expect(0).report
    assert report["runtime"]["name"].endswith("trtexec, with --plugins, --iterations and tf32")
    assert [call["iterations"] for call in trtexec.calls] == ["3", "3"]
    assert "noTF32" not in trtexec.calls[0]


def test_the_values_of_flags_are_repeated_but_not_sent_away(plumb, trtexec, monkeypatch):
    monkeypatch.setenv("TRTEXEC_REFUSES", "Softmax")
    (plumb.folder / "hunter2.so").touch()
    given = options("--plugins=hunter2.so")
    trtexec("10.7", around(softmax), *given, "-o", "report", command="reduce").expect(0)
    readme = (plumb.folder / "report" / "README.md").read_text()
    assert "No importer" in readme
    assert "hunter2" not in readme
    job = ["model.onnx", "--input", "samples", "--on", "trtexec:./trtexec", *given]
    plumb("check", *job, "--html", "page.html").expect(1, "--runtime-option --plugins=hunter2.so")
    assert "hunter2" not in (plumb.folder / "page.html").read_text()


@pytest.mark.parametrize(
    ("option", "phrase"),
    [
        ("--shapes=x:1", "plumb chooses trtexec's inputs"),
        ("workspace=1", "one of its flags"),
        ("--abacus", "Check that trtexec builds a small model"),
    ],
)
def test_a_wrong_flag_is_not_the_models_fault(trtexec, option, phrase):
    assert "IN_DIR" not in trtexec("10.7", around(conv), *options(option)).expect(2, phrase).text


@pytest.mark.parametrize(("middle", "falls_back"), [(conv, False), (softmax, True)])
def test_layers_that_leave_the_dla_are_no_pass(trtexec, middle, falls_back):
    given = options("--useDLACore=0", "--allowGPUFallback")
    reply = trtexec("10.7", around(middle), *HALF, *given)
    assert ("the GPU ran layers" in reply.report["runtime"]["name"]) == falls_back
    reply.expect(3 if falls_back else 0)
