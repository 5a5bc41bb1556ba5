"""The files that `check --traces` reads and `run --trace` writes. Those of Polygraphy come from the
real one, and those of TIDL and trtexec are written here in their documented formats."""

import json
import sys

import numpy as np
import pytest
from conftest import output_of
from device_dumps import (
    aligned,
    check,
    device_run,
    sample,
    save_detector,
    tidl_stem,
    trtexec_json,
    unchanged,
    write_tidl,
)
from models import run_onnxruntime, sqnr_db


@pytest.fixture
def model(tmp_path):
    return save_detector(tmp_path)


@pytest.mark.parametrize(("era", "bits"), [(2019, 8), (2023, 16), (2025, 8)])
def test_tidl_traces_of_a_healthy_run_show_no_fault(plumb, tmp_path, model, era, bits):
    write_tidl(tmp_path / "traces", model, era=era, bits=bits)
    (tmp_path / "traces" / f"{tidl_stem(era, 1, (1, 8, 24, 32))}_paded.y").write_bytes(b"0" * 9)
    reply = check(plumb, "--layers").expect(3, "9 of 9", f"uint{bits}, scale", "before its Transp")
    reply.expect(3, "writeTraceLevel = 3")
    assert aligned(reply)["loc_perm"] == "loc"
    assert reply.report["precision"] == f"int{bits}"
    ratios = {layer["node"]: layer["sqnr_db"] for layer in reply.report["layers"]}
    assert ratios["conv1"] is None
    assert ratios["boxes"] > 25


def test_a_trace_that_is_cut_short_is_refused(plumb, tmp_path, model):
    write_tidl(tmp_path / "traces", model)
    path = next((tmp_path / "traces").glob("*_0002_*.y"))
    path.write_bytes(path.read_bytes()[:-5])
    check(plumb).expect(2, path.name, "cut short")


def test_trtexec_exports(plumb, tmp_path, model):
    values = device_run(model, sample(), unchanged)
    kept = {"block/conv2 + relu2": values["relu2"], "boxes": values["boxes"]}
    (tmp_path / "good.json").write_text(trtexec_json(kept))
    assert aligned(check(plumb, traces="good.json").expect(0))["block/conv2 + relu2"] == "relu2"
    values["relu2"][0, 0, 0, :2] = [np.nan, -np.inf]
    (tmp_path / "bad.json").write_text(trtexec_json(kept))
    reply = check(plumb, traces="bad.json").expect(1, "NaN")
    assert [cause for cause, _ in reply.causes] == ["miscompute"]
    plumb("diff", "good.json", "bad.json").expect(1, "2 of 6,144 elements are NaN")


@pytest.mark.usefixtures("model")
def test_trtexec_bindings_that_were_fed_floats_for_halves(plumb, tmp_path):
    halves = (sample() / 3).ravel().view(np.float16)[: sample().size]
    np.save(tmp_path / "x.npy", sample() / 3)
    (tmp_path / "traces").mkdir()
    halves.tofile(tmp_path / "traces" / "data.input.1.3.24.32.fp16.raw")
    np.full(3456, np.nan, np.float16).tofile(tmp_path / "traces" / "boxes.output.1.3456.fp16.raw")
    assert check(plumb).expect(1, "read as float16").causes == [("element-type", "data")]


def polygraphy(folder, *words):
    script = "import sys; from polygraphy.tools._main import main; sys.exit(main())"
    output_of(sys.executable, "-c", script, "run", "model.onnx", "--onnxrt", *words, cwd=folder)


def test_polygraphy_files_go_both_ways(plumb, tmp_path, model):
    everything = ["--onnx-outputs", "mark", "all"]
    saving = ["--save-inputs", "in.json", "--save-outputs", "out.json", "--iterations", "2"]
    polygraphy(tmp_path, *everything, *saving)
    report = check(plumb, traces="out.json", data="in.json").expect(0).report
    assert (report["samples"], len(report["traces"])) == (2, len(model.graph.node))
    check(plumb, traces="out.json", data="out.json").expect(2, "--save-inputs")

    writing = ["--trace", "own", "--trace-format", "polygraphy"]
    plumb("run", "model.onnx", "--input", "in.json", "-o", "y", *writing).expect(0)
    loading = ["--load-inputs", "in.json", "--load-outputs", "own/in_0.json", "--atol", "1e-4"]
    polygraphy(tmp_path, *everything, *loading)

    results = json.loads((tmp_path / "out.json").read_text())
    iterations = results["lst"][0][1]
    results["lst"].append(["trt-runner", iterations[::-1]])
    (tmp_path / "both.json").write_text(json.dumps(results))
    check(plumb, traces="both.json", data="in.json").expect(1, "trt-runner was taken")
    check(plumb, "--runner", "onnxrt", traces="both.json", data="in.json").expect(0)
    (tmp_path / "cut.json").write_text(json.dumps(results)[:-100])
    check(plumb, traces="cut.json").expect(2, "cut short")


@pytest.mark.parametrize(
    ("precision", "form"),
    [("fp32", "npy"), ("fp32", "tidl"), ("fp16", "polygraphy"), ("bf16", "npy"), ("int8", "npy")],
)
@pytest.mark.usefixtures("model")
def test_what_run_traces_is_read_back(plumb, precision, form):
    flags = ["--precision", precision, "--trace", "traces", "--trace-format", form]
    plumb("run", "model.onnx", "--input", "x.npy", "-o", "y", *flags).expect(0, "Traced")
    report = check(plumb).expect(0).report
    assert (report["precision"], report["unchecked_traces"]) == (precision, [])
    plumb("diff", "traces", "traces").expect(0, "are the same")


@pytest.mark.usefixtures("model")
def test_a_trace_holds_what_onnx_runtime_computes(plumb, tmp_path):
    plumb("run", "model.onnx", "--input", "x.npy", "-o", "y", "--trace", "traces").expect(0)
    expected = run_onnxruntime(tmp_path / "model.onnx", {"data": sample()})["boxes"]
    assert sqnr_db(expected, np.load(next(tmp_path.glob("traces/x/*_boxes.npy")))) > 100
    plumb("check", "model.onnx", "--traces", "traces").expect(0, "inputs were trusted")

    # Only the file is wrong, so the layer that reads it is not.
    path = next(tmp_path.glob("traces/x/*_relu2.npy"))
    np.save(path, np.load(path)[:, ::-1])
    assert check(plumb).expect(1, "relu2 is wrong").causes == [("miscompute", "relu2")]
