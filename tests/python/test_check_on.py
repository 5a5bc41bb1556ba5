"""`check --on`: real runtimes, and ONNX Runtime with planted flaws."""

import os
import platform
import select
import sys
from pathlib import Path

import faults
import numpy as np
import onnx
import pytest
from conftest import EXAMPLES, TIMEOUT_SECONDS
from faults import Case, noise
from foreign import (
    PICTURE,
    around,
    attend,
    conv,
    flawed,
    normalize,
    pool,
    real,
    resize,
    rounding_error,
    softmax,
    stack,
)
from models import ModelBuilder


def check(plumb, case, *flags):
    model, data = case.save(plumb.folder)
    return plumb("check", model, "--input", data, *flags)


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """Where the flawed runtime keeps the models that it is given."""
    (tmp_path / "kept").mkdir()
    monkeypatch.setenv("KEPT_MODELS", str(tmp_path / "kept"))
    return tmp_path / "kept"


@pytest.mark.parametrize(("runtime", "name"), [("onnxruntime:cpu", "ONNX"), ("openvino", "OpenV")])
def test_real_runtimes_pass_in_one_build(plumb, runtime, name):
    case = around(lambda net, x: resize(net, attend(net, pool(net, x))))
    report = check(plumb, case, *real(runtime)).expect(0, "PASS").report
    assert report["runtime"]["name"].startswith(name)
    assert report["runtime"]["builds"] == 1
    assert report["sqnr_db"] > 100


@pytest.mark.parametrize(("runtime", "precision"), [("openvino", "bf16"), ("onnxruntime", "int8")])
def test_layers_are_measured_at_a_precision(plumb, runtime, precision):
    flags = ["--weight-bits", 7] if precision == "int8" else []
    case = around(lambda net, x: net.op("Relu", x))
    reply = check(plumb, case, *real(runtime), "--precision", precision, "--layers", *flags)
    rows = {row["node"]: row for row in reply.expect(0).report["layers"]}
    assert rows["y"]["local_sqnr_db"] > 35


@pytest.mark.parametrize(
    ("middle", "flaw", "node", "deed"),
    [
        (pool, "counts_padding", "pool", "count the padding"),
        (softmax, "softmax_on_channels", "softmax", "along axis 1"),
        (stack, "concats_on_channels", "stack", "along axis 1"),
        (resize, "aligns_corners", "resize", "'align_corners'"),
    ],
)
def test_a_wrong_node_is_named_with_what_was_done(plumb, middle, flaw, node, deed):
    reply = check(plumb, around(middle), *flawed(flaw)).expect(1, deed, "Confirmed")
    assert reply.causes == [("miscompute", node)]
    assert reply.report["runtime"]["builds"] == 2


def test_flat_buffers_are_no_fault(plumb):
    reply = check(plumb, around(pool), *flawed("counts_padding,flattens_outputs"))
    assert reply.expect(1, "count the padding").causes == [("miscompute", "pool")]


def test_like_errors_are_one_finding_and_others_their_own(plumb):
    case = around(lambda net, x: pool(net, softmax(net, pool(net, x, "first")), "second"))
    reply = check(plumb, case, *flawed("counts_padding,softmax_on_channels")).expect(1)
    groups = sorted(sorted(finding["nodes"]) for finding in reply.report["findings"])
    assert groups == [["first", "second"], ["softmax"]]


def test_a_fault_that_probing_hides_is_found_by_bisection(plumb):
    reply = check(plumb, around(attend), *flawed("loses_fused_transposes"))
    assert reply.expect(1, "lose the transpose", "fusion").causes == [("miscompute", "keys")]


def test_a_fusion_that_survives_probing_is_not_blamed_on_its_last_node(plumb):
    reply = check(plumb, around(normalize), *flawed("misfuses_norms"))
    (finding,) = reply.expect(1, "fusion of 3 nodes").report["findings"]
    assert sorted(finding["nodes"]) == ["divide", "mean", "root"]


@pytest.mark.parametrize("others", [0, 1])
def test_an_explanation_that_fits_by_chance_is_not_given(plumb, others):
    """Where x is below c, max(x, c) looks as if the node passed its second input on."""
    net = ModelBuilder()
    y = net.op("Add", net.input("x", PICTURE), np.full(PICTURE, 0.5, np.float32), name="sum")
    samples = [{"x": np.full(PICTURE, -0.25, np.float32)}, *noise(PICTURE)[:others]]
    case = Case(net, [y], samples)
    (finding,) = check(plumb, case, *flawed("add_is_max")).expect(1).report["findings"]
    assert finding["node"] == "sum"
    assert "It seems to" not in finding["message"]


def test_a_deliberate_rounding_is_part_of_the_function(plumb):
    case = around(rounding_error)
    case.samples = noise(PICTURE, count=32)
    model, data = case.save(plumb.folder)
    job = ["check", model, "--input", data]
    report = plumb(*job, *real("onnxruntime")).expect(0, "float32").report
    assert report["sqnr_db"] > 100
    reply = plumb(*job, *flawed("drops_round_trips")).expect(1, "not round to float16")
    assert reply.causes == [("miscompute", "narrow")]


def test_outputs_in_each_others_places_are_one_finding(plumb):
    net = ModelBuilder()
    x = net.input("x", PICTURE)
    case = Case(net, [conv(net, x, "boxes"), conv(net, x, "scores")], noise(PICTURE))
    reply = check(plumb, case, *flawed("swaps_outputs")).expect(1, "each other's places")
    assert reply.causes == [("binding", "boxes")]


def test_small_scores_are_not_blamed_beside_a_real_fault(plumb):
    net = ModelBuilder()
    x = net.input("x", PICTURE)
    scores = net.op("Sigmoid", net.op("Sub", x, 16.0), name="scores")
    case = Case(net, [net.op("Add", scores, pool(net, x))], noise(PICTURE))
    reply = check(plumb, case, *flawed("counts_padding")).expect(1)
    assert reply.causes == [("miscompute", "pool")]
    assert not any("scores" in note for note in reply.report["notes"])


def test_a_wrong_selection_fails_though_its_input_is_right(plumb):
    net = ModelBuilder()
    label = net.op("ArgMax", conv(net, net.input("x", PICTURE)), axis=1, name="label")
    reply = check(plumb, Case(net, [label], noise(PICTURE)), *flawed("argmax_is_argmin"))
    assert reply.expect(1).causes == [("miscompute", "label")]


def test_a_crash_does_not_hide_a_wrong_node_behind_it(plumb):
    case = around(lambda net, x: pool(net, resize(net, x)))
    reply = check(plumb, case, *flawed("crashes_on_resize,counts_padding")).expect(1, "crashed")
    assert reply.causes == [("runtime-failure", "resize"), ("miscompute", "pool")]


def test_a_refusal_keeps_its_message_and_is_followed_to_its_node(plumb):
    reply = check(plumb, around(softmax), *flawed("refuses_softmax"))
    assert reply.expect(1, "no kernel for node").causes == [("runtime-failure", "softmax")]
    assert reply.report["runtime"]["builds"] == 3


def test_a_failure_is_no_pass_in_a_model_without_nodes(plumb):
    net = ModelBuilder()
    case = Case(net, [net.input("x", PICTURE)], noise(PICTURE))
    check(plumb, case, "--on", "exec:false").expect(2, "even on a model of one Add")


def read_until_writers_end(pipe):
    """A killed process takes a moment to go, so this waits."""
    content = b""
    while select.select([pipe], [], [], TIMEOUT_SECONDS)[0]:
        if not (more := pipe.read()):
            return content
        content += more
    pytest.fail("a process still holds the pipe open")


def test_a_hang_ends_with_everything_that_it_started(plumb, tmp_path, monkeypatch):
    script = tmp_path / "hangs.sh"
    script.write_text(f"exec > '{tmp_path}/pipe'\nsleep 600 &\necho started\nwait\n")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        reply = check(plumb, around(softmax), "--on", f"exec:sh '{script}'", "--timeout", 1)
        reply.expect(2, "did not finish in 1 second", "one Add")
        assert b"started" in read_until_writers_end(pipe)
    assert list((tmp_path / "temporary").iterdir()) == []


def test_the_model_is_handed_over_as_it_was_written(plumb, kept):
    def middle(net, x):
        net.op("Neg", x, name="unused")
        return net.op("Mul", x, net.op("Sqrt", 4.0))

    model, data = around(middle).save(plumb.folder)
    written = onnx.load(model)
    written.graph.node[0].name = ""
    written.graph.node[0].doc_string = "a field that plumb does not read"
    onnx.save(written, model, save_as_external_data=True, size_threshold=0)
    plumb("check", model, "--input", data, *flawed()).expect(0)

    handed, original = onnx.load(kept / "00.onnx"), onnx.load(model)
    assert list(handed.graph.node) == list(original.graph.node)
    assert [t.raw_data for t in handed.graph.initializer] == [
        t.raw_data for t in original.graph.initializer
    ]


def overflowing():
    net, x, _ = faults.start()
    square = net.op("Mul", x, x, name="square")
    return Case(net, [net.op("Sqrt", square, name="y")], noise((1, 8, 16), deviation=400))


def test_a_runtime_that_computes_widely_settles_nothing(plumb):
    reply = check(plumb, overflowing(), *real("onnxruntime"), "--precision", "fp16")
    reply.expect(3, "wider-arithmetic", "overflow at square")


def test_the_precision_is_blamed_where_plumb_fails_too(plumb):
    reply = check(plumb, overflowing(), *flawed("rounds_strictly"), "--precision", "fp16")
    assert reply.expect(1, "not the runtime").causes == [("overflow", "square")]


def test_an_overflow_does_not_hide_the_runtimes_own_fault(plumb):
    case = overflowing()
    case.outputs = [case.net.op("Softmax", case.net.op("Mul", "y", 0.002), name="softmax")]
    runtime = flawed("rounds_strictly,softmax_on_channels")
    reply = check(plumb, case, *runtime, "--precision", "fp16").expect(1)
    assert reply.causes == [("overflow", "square"), ("miscompute", "softmax")]


def test_refusals_for_one_reason_are_one_finding(plumb):
    case = around(lambda net, x: net.op("Neg", x))
    reply = check(plumb, case, *flawed("refuses_conv_and_neg")).expect(1, "says the same")
    assert len(reply.report["findings"]) == 1


def sums_saturate():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return platform.machine() == "x86_64" and not flags & {"avx512_vnni", "avx_vnni"}


@pytest.mark.skipif(not sums_saturate(), reason="needs an x86 processor without VNNI")
def test_onnxruntime_saturates_and_unsigned_weights_cure_it(plumb):
    net = ModelBuilder()
    x = net.input("x", [1, 16, 8, 8])
    for name in ("first", "second", "last"):
        signs = np.sign(net.random.normal(size=(16, 16, 1, 1))).astype(np.float32)
        x = net.op("Conv", x, signs / 4, name=name)
    model, data = Case(net, [net.op("Tanh", x)], noise((1, 16, 8, 8))).save(plumb.folder)
    quantized = [model, "--input", data, "--precision", "int8", "--quantize-all"]
    plumb("check", *quantized, *real("onnxruntime")).expect(0)

    # Other quantizers give such weights all of their levels.
    plumb("convert", *quantized, "--no-tuning", "-o", "full.onnx").expect(0)
    full = onnx.load(plumb.folder / "full.onnx")
    for each in full.graph.initializer:
        values = onnx.numpy_helper.to_array(each)
        if each.name.startswith("constant") and each.name.endswith("quantized"):
            each.raw_data = np.int8(np.sign(values) * 127).tobytes()
        elif each.name.startswith("constant") and each.name.endswith("scale"):
            each.raw_data = np.full_like(values, 1 / 4 / 127).tobytes()
    onnx.save(full, plumb.folder / "full.onnx")
    job = ["full.onnx", "--reference", model, "--input", data, *real("onnxruntime")]

    finding = plumb("check", *job).expect(1, "saturate at 16 bits").report["findings"][0]
    assert {"first", "second"} <= set(finding["nodes"])
    report = plumb("fix", *job, "-o", "fixed.onnx").expect(0).report
    assert [change["method"] for change in report["changes"]] == ["unsigned-weights"]
    assert report["after"]["sqnr_db"] > report["before"]["sqnr_db"] + 3
    assert [row["step"] for row in report["prices"]] == ["fp32", "int8", "+ unsigned-weights"]
    assert [row["wide_mac_share"] for row in report["prices"]] == [1, 0, 0]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--on", "tvm"], "there is no runtime 'tvm'"),
        (["--on", "exec:"], "needs a command"),
        (["--on", "exec:'run"], "never closes"),
        (["--on", "exec:./absent"], "cannot start ./absent"),
        (["--on", "exec:true"], "left no readable"),
        (["--on", "trtexec:/bin/true"], "TensorRT 7 or later"),
        (real("onnxruntime:abacus"), "CPUExecutionProvider"),
        (["--python", "python3"], "no effect"),
    ],
)
def test_a_runtime_that_cannot_run_anything_is_an_error(plumb, flags, phrase):
    check(plumb, around(pool), *flags).expect(2, phrase)


def test_a_python_without_the_runtime_is_told_so(plumb, tmp_path):
    bare = tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    check(plumb, around(pool), "--on", "openvino", "--python", bare).expect(2, "pip install")


@pytest.mark.parametrize(("ssh", "status"), [('shift 3; exec sh -c "$1"', 1), ("exit 255", 2)])
def test_the_script_for_boards(plumb, tmp_path, monkeypatch, ssh, status):
    """The stand-in for ssh runs the remote command here, or fails to connect."""
    (tmp_path / "ssh").write_text(f"#!/bin/sh\n{ssh}\n")
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    remote = flawed("counts_padding")[1].removeprefix("exec:")
    script = EXAMPLES / "board" / "over_ssh.sh"
    reply = check(plumb, around(pool), "--on", f'exec:"{script}" board "{remote}"').expect(status)
    assert status == 2 or reply.causes == [("miscompute", "pool")]
