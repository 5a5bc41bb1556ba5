"""What `fix` says each step costs, and the layers that it tells other quantizers to exclude."""

import ast
import os
import re
import shlex
import statistics
import sys

import numpy as np
import onnx
import pytest
from conftest import EXAMPLES, ROOT, output_of
from faults import Case
from foreign import FLAWED_RUNTIME, flawed, real
from integer_cases import CHANNELS, PLAIN, command, conv, start
from models import run_onnxruntime, sqnr_db
from onnx import numpy_helper
from onnxruntime import quantization

ODD_NAME = "-a.b[0]+'c' \"d\" \\e $(f) <<o>> <b>\n\u202e层"
WIDENING = [*PLAIN, "--min-sqnr", 19, "-o", "out.onnx"]


def loud_between(name="loud"):
    """One filter of the middle layer drowns the others. The last has a like name."""
    net, x, samples = start()
    gains = np.where(np.arange(CHANNELS) == 0, 600, 1)
    loud = conv(net, net.op("Tanh", conv(net, x, name="first")), gains, name=name)
    return Case(net, [conv(net, net.op("Tanh", loud), name=name + "2")], samples)


def stored_bytes(path):
    return sum(numpy_helper.to_array(each).nbytes for each in onnx.load(path).graph.initializer)


def lower_median_db(plumb, case):
    """Of out.onnx, in ONNX Runtime."""
    models = [plumb.folder / name for name in ("model.onnx", "out.onnx")]
    return statistics.median_low(
        sqnr_db(*(run_onnxruntime(model, sample)[case.outputs[0]] for model in models))
        for sample in case.samples
    )


def column(report, key):
    return [row[key] for row in report["prices"]]


def float_layers(path):
    graph = onnx.load(path).graph
    floats = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    return [node.name for node in graph.node if node.op_type == "Conv" and node.input[1] in floats]


def quantize_elsewhere(plumb, case, name, **options):
    feeds = iter(case.samples)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    path = plumb.folder / name
    options = {"op_types_to_quantize": ["Conv"], **options}
    quantization.quantize_static(plumb.folder / "model.onnx", path, Reader(), **options)
    return path


def keyword_of(code):
    """The value of the one list in a printed piece of Python."""
    (found,) = [each for each in ast.walk(ast.parse(f"f({code})")) if isinstance(each, ast.List)]
    return ast.literal_eval(found)


def test_each_row_is_what_its_model_gives_and_costs(plumb):
    case = loud_between()
    command(plumb, "convert", case, *PLAIN, "--force", "-o", "out.onnx")
    first = stored_bytes(plumb.folder / "out.onnx"), lower_median_db(plumb, case)
    reply = command(plumb, "fix", case, *WIDENING).expect(0)
    report = reply.report
    assert column(report, "step") == ["fp32", "int8", "+ int16"]
    floats, last = (stored_bytes(plumb.folder / name) for name in ("model.onnx", "out.onnx"))
    assert column(report, "weight_bytes") == [floats, first[0], last]
    ratios = [None, first[1], lower_median_db(plumb, case)]
    assert column(report, "sqnr_db") == pytest.approx(ratios, abs=0.5)
    assert column(report, "wide_mac_share") == pytest.approx([1, 0, 1 / 3])
    assert column(report, "latency_ms") == [None] * 3
    assert re.search(r"step +signal to error +weights +wide MACs\n", reply.stdout)
    assert re.search(rf"\+ int16 +{report['after']['sqnr_db']:.1f} dB .* 33.3%\n", reply.stdout)


def test_free_remedies_have_a_row_before_the_wider_formats(plumb):
    case = loud_between()
    np.save(plumb.folder / "loud.npy", np.stack([100 * each["x"] for each in case.samples]))
    report = command(plumb, "fix", case, "--calibrate", "loud.npy", *WIDENING).expect(0).report
    assert len(report["prices"]) == 4
    assert column(report, "wide_mac_share")[1:3] == [0, 0]
    _, before, free, after = column(report, "sqnr_db")
    assert report["before"]["sqnr_db"] == before < free < after == report["after"]["sqnr_db"]


def test_a_model_that_needs_no_repair_has_two_rows_and_nothing_to_exclude(plumb):
    reply = command(plumb, "fix", loud_between(), "--min-sqnr", 5, "-o", "out.onnx").expect(0)
    assert column(reply.report, "step") == ["fp32", "int8"]
    assert (reply.report["excluded_layers"], reply.report["exclusions"]) == ([], {})
    assert "another quantizer" not in reply.stdout


def test_a_float_repair_has_no_prices(plumb):
    reply = command(plumb, "fix", loud_between(), "-o", "out.onnx", precision="fp16")
    assert "prices" not in reply.expect(0).report


def timed_runtime(plumb, float_time, integer_time):
    """A runtime that makes up its times."""
    script = plumb.folder / "timed.sh"
    script.write_text(
        f'[ "$PLUMB_PRECISION" = fp32 ] && time="{float_time}" || time="{integer_time}"\n'
        '[ "$time" = refuses ] && exit 78\n'
        '[ "$PLUMB_TIMING" = 1 ] && echo "latency: $time"\n'
        f'exec {shlex.join([sys.executable, str(FLAWED_RUNTIME), ""])} "$@"\n'
    )
    return "--on", f"exec:sh {script}"


@pytest.mark.parametrize(
    ("times", "figures", "note"),
    [
        (("8", "2.5 ms"), [8, 2.5, 2.5], None),
        (("2", "3"), [2, 3, 3], "is no faster than the float one: a run takes 3 ms, and 2 ms"),
        (("100", "99"), [100, 99, 99], "is hardly faster"),
        (("refuses", "3"), [None, 3, 3], None),
        (("nan", "3"), [None, 3, 3], None),
        (("2", "3 s"), [None] * 3, None),
    ],
)
def test_a_runtimes_own_times_are_shown(plumb, times, figures, note):
    reply = command(plumb, "fix", loud_between(), *WIDENING, *timed_runtime(plumb, *times))
    assert column(reply.expect(0).report, "latency_ms") == figures
    assert column(reply.report, "on_runtime") == [False, False, True]
    assert column(reply.report, "sqnr_db")[-1] == reply.report["after"]["sqnr_db"]
    assert reply.report["excluded_layers"] == ["loud"]
    assert note in reply.stdout if note else "faster" not in reply.stdout


def test_a_runtime_that_gives_no_time_is_asked_only_once(plumb, monkeypatch):
    (plumb.folder / "kept").mkdir()
    monkeypatch.setenv("KEPT_MODELS", str(plumb.folder / "kept"))
    reply = command(plumb, "fix", loud_between(), *WIDENING, *flawed()).expect(0)
    assert "latency" not in reply.stdout
    assert len(list((plumb.folder / "kept").iterdir())) == reply.report["runtime"]["builds"] + 1


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_a_real_runtime_times_every_row(plumb, runtime):
    flags = ["--weight-bits", 7, "--min-sqnr", 5, "-o", "out.onnx", *real(runtime)]
    report = command(plumb, "fix", loud_between(), *flags).expect(0, "latency").report
    assert [time > 0 for time in column(report, "latency_ms")] == [True, True]


def test_the_script_for_boards_asks_for_times(plumb, monkeypatch):
    """The stand-in for ssh runs the remote command here, without the caller's variables."""
    ssh = plumb.folder / "ssh"
    ssh.write_text('#!/bin/sh\nshift 3; unset PLUMB_TIMING; exec sh -c "$1"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{plumb.folder}{os.pathsep}{os.environ['PATH']}")
    remote = f"{sys.executable} {ROOT / 'python/runners/run_model.py'} onnxruntime"
    runtime = "exec:" + shlex.join([str(EXAMPLES / "board" / "over_ssh.sh"), "board", remote])
    flags = ["--weight-bits", 7, "--min-sqnr", 5, "-o", "out.onnx", "--on", runtime]
    report = command(plumb, "fix", loud_between(), *flags).expect(0).report
    assert None not in column(report, "latency_ms")


@pytest.mark.parametrize("name", ["loud", ODD_NAME])
def test_the_printed_code_excludes_that_layer_and_no_other(plumb, name):
    case = loud_between(name)
    reply = command(plumb, "fix", case, *WIDENING).expect(0)
    code = reply.report["exclusions"]
    assert reply.report["excluded_layers"] == [name]
    assert [each for each in code.values() if each not in reply.stdout] == []
    assert code["NNCF"].startswith("ignored_scope=nncf.IgnoredScope(names=[")
    assert keyword_of(code["NNCF"]) == [name]

    # ModelOpt gives each entry to re.match, with every node's name.
    flag, *words = output_of("sh", "-c", "printf '%s\\n' " + code["ModelOpt's command"]).split("\n")
    (pattern,) = keyword_of(code["ModelOpt"])
    assert (flag, words) == ("--nodes_to_exclude", [pattern, ""])
    assert [node.name for node in case.net.nodes if re.match(pattern, node.name)] == [name]

    excluded = keyword_of(code["ONNX Runtime"])
    whole = quantize_elsewhere(plumb, case, "whole.onnx")
    spared = quantize_elsewhere(plumb, case, "spared.onnx", nodes_to_exclude=excluded)
    assert (float_layers(whole), float_layers(spared)) == ([], [name])
    expected, before, after = (
        run_onnxruntime(path, case.samples[0])[case.outputs[0]]
        for path in (plumb.folder / "model.onnx", whole, spared)
    )
    assert sqnr_db(expected, after) > sqnr_db(expected, before) + 6


def test_a_fused_layer_is_excluded_by_the_name_of_its_convolution(plumb):
    net, x, samples = start()
    ones = np.ones(CHANNELS, np.float32)
    gains = np.where(np.arange(CHANNELS) == 0, 600, ones).astype(np.float32)
    padded = net.op("Pad", x, np.int64([0, 0, 1, 1] * 2))
    norm = net.op("BatchNormalization", conv(net, padded, name="plain"), gains, ones, ones, ones)
    case = Case(net, [conv(net, net.op("Tanh", norm))], samples)
    assert command(plumb, "fix", case, *WIDENING).expect(0).report["excluded_layers"] == ["plain"]


def test_a_layer_without_a_name_gets_a_note_and_no_made_up_one(plumb):
    case = loud_between()
    for node in case.net.nodes:
        node.name = ""
    report = command(plumb, "fix", case, *WIDENING).expect(0, "cannot be told to exclude").report
    assert (report["excluded_layers"], report["exclusions"]) == ([], {})

    plumb("convert", "model.onnx", "-o", "named.onnx").expect(0)
    named = plumb("fix", "named.onnx", "--input", "samples", "--precision", "int8", *WIDENING)
    assert named.expect(0).report["excluded_layers"] == [
        float_layers(plumb.folder / "named.onnx")[1]
    ]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_model_from_another_quantizer_is_priced_and_named_by_its_reference(plumb, form):
    case = loud_between()
    case.save(plumb.folder)
    options = {"quant_format": getattr(quantization.QuantFormat, form)}
    model = quantize_elsewhere(plumb, case, "theirs.onnx", **options)
    flags = ["--reference", "model.onnx", "--input", "samples", "-o", "out.onnx"]
    report = plumb("fix", model, *flags).expect(0).report
    assert column(report, "step") == ["fp32", "int8", "+ float32"]
    assert report["excluded_layers"] == ["loud"]
    assert column(report, "wide_mac_share") == pytest.approx([1, 0, 1 / 3])
    sizes = [stored_bytes(plumb.folder / name) for name in ("model.onnx", model, "out.onnx")]
    assert column(report, "weight_bytes") == pytest.approx(sizes, rel=0.02)


def test_the_page_has_the_table_and_the_code(plumb, page):
    flags = [*WIDENING, *timed_runtime(plumb, "8", "2.5"), "--html", "page.html"]
    report = command(plumb, "fix", loud_between("<b>"), *flags).expect(0).report
    shown = page()
    assert shown.texts("#price td:first-child") == ["fp32", "int8", "+ int16"]
    assert shown.texts("#price td:last-child") == ["8 ms", "2.5 ms", "2.5 ms"]
    assert shown.texts("#price code") == list(report["exclusions"].values())


def test_a_model_in_another_format_has_prices_but_no_names_for_onnx_tools(plumb):
    model, data = loud_between().save(plumb.folder)
    plumb("build", model, "-o", "model.plumb").expect(0)
    reply = plumb("fix", "model.plumb", "--input", data, "--precision", "int8", *WIDENING)
    assert column(reply.expect(0).report, "step") == ["fp32", "int8", "+ int16"]
    assert reply.report["exclusions"] == {}
