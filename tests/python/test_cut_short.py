"""The verdict comes first, findings come as they are confirmed, and a job can be cut short."""

import itertools
import json
import shlex
import signal
import subprocess
import sys

import faults
import pytest
from conftest import KEYPAD, TIMEOUT_SECONDS
from faults import Case, dense, spelled_norm
from foreign import FLAWED_RUNTIME, around, softmax
from models import run_onnxruntime, sqnr_db
from strict import run_strictly

import plumb as module

HALF = ("--precision", "fp16")
TOO_SHORT = 1e-9


def two_faults():
    """An overflow and a cancellation, which cannot be merged."""
    net, x, samples = faults.start(deviation=400)
    normed = spelled_norm(net, dense(net, x))
    shifted = net.op("Add", dense(net, normed), 3000.0, name="shift")
    centred = net.op("Sub", shifted, net.op("ReduceMean", shifted, axes=[-1]))
    return Case(net, [dense(net, centred)], samples)


def stopped_at_every_point(job, *arguments, **options):
    """The reports of a job that is stopped the first time that it asks, the second, and so on."""
    for last in itertools.count():
        asked = itertools.count()
        report = job(*arguments, should_stop=lambda: next(asked) >= last, **options)  # noqa: B023
        if not report.cut_short:
            return
        assert report.to_dict()["cut_short"] == "interrupt"
        assert "CUT SHORT" in str(report)
        yield report


def test_the_listener_gets_the_verdict_before_the_search_and_each_finding_after_it(tmp_path):
    events = []
    report = module.check(
        *two_faults().save(tmp_path),
        precision="fp16",
        progress=lambda stage, *_: events.append(stage),
        on_report=events.append,
    )
    places = [i for i, event in enumerate(events) if not isinstance(event, str)]
    assert [finding.node for finding in report.findings] == ["norm/square", "shift"]
    assert [events[i].findings for i in places] == [report.findings[:n] for n in range(3)]
    assert {events[i].verdict for i in places} == {"fail"}
    assert set(events[: places[0]]) == {"Comparing with float32"}
    assert "Confirming causes" in events[places[1] : places[2]]


@pytest.mark.parametrize("job", [module.check, module.fix])
def test_an_integer_verdict_comes_before_its_search(job):
    events = []
    job(
        KEYPAD / "model.onnx",
        KEYPAD / "samples",
        precision="int8",
        min_sqnr_db=60,
        progress=lambda stage, *_: events.append(stage),
        on_report=lambda report: events.append(report.verdict),
    )
    assert events.index("fail") < events.index("Rounding one thing at a time")


def test_nothing_is_printed_twice(plumb):
    model, data = two_faults().save(plumb.folder)
    reply = plumb("check", model, "--input", data, *HALF, "--json", "-", with_json=False)
    report = json.loads(reply.stdout)
    assert "cut_short" not in report
    for phrase in ("FAIL", "at norm/square (", "at shift (", "Next:"):
        assert reply.stderr.count(phrase) == 1
    reply = plumb("fix", model, "--input", data, *HALF, "-o", "out.onnx").expect(0, "FIXED")
    assert reply.stdout.startswith("FAIL")
    assert reply.stdout.count("is wrong in 4 of 4 samples") == 1


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_check_that_is_cut_short_never_passes(tmp_path, precision):
    model, data = faults.healthy_block().save(tmp_path)
    assert module.check(model, data, precision=precision).passed
    reports = list(stopped_at_every_point(module.check, model, data, precision=precision))
    assert len(reports) >= 3
    for report in reports:
        assert (report.verdict, report.doubts[0].reason) == ("inconclusive", "cut-short")


def test_a_failing_check_gives_what_it_has_found(tmp_path):
    found = set()
    for report in stopped_at_every_point(
        module.check, *two_faults().save(tmp_path), precision="fp16"
    ):
        assert report.verdict == "fail"
        found.add(tuple(finding.cause for finding in report.findings))
        confirmed = {finding.node for finding in report.findings if finding.cause != "unexplained"}
        assert confirmed <= {"norm/square", "shift"}
    assert {(), ("unexplained",), ("overflow", "unexplained")} <= found


def test_a_fix_that_is_cut_short_writes_only_what_it_has_verified(tmp_path):
    case = faults.square_overflow()
    model, data = case.save(tmp_path)
    (tmp_path / "out").mkdir()
    path = tmp_path / "out" / "fixed.onnx"
    verdicts = set()
    for report in stopped_at_every_point(module.fix, model, data, path, precision="fp16"):
        verdicts.add(report.verdict)
        assert list(path.parent.iterdir()) == ([path] if report.passed else [])
        for sample in case.samples if report.passed else []:
            (wanted,) = run_onnxruntime(model, sample).values()
            (found,) = run_strictly(path, sample).values()
            assert sqnr_db(wanted, found) > 30
        path.unlink(missing_ok=True)
    assert {"inconclusive", "fail"} <= verdicts


def test_a_fix_that_is_cut_short_never_passes_a_latent_fault(tmp_path):
    net, x, samples = faults.start()
    length = net.op("Max", net.op("ReduceL2", x, axes=[-1]), 1e-12)
    model, data = Case(net, [net.op("Div", x, length)], samples).save(tmp_path)
    path = tmp_path / "fixed.onnx"
    for report in stopped_at_every_point(module.fix, model, data, path, precision="fp16"):
        assert path.exists() == report.passed
        if report.passed:
            (found,) = run_strictly(path, {"x": samples[0]["x"] * 0}).values()
            assert not found.any()
            path.unlink()
        else:
            assert report.verdict == "inconclusive"
            assert "repair was verified" not in " ".join(str(report).split())


@pytest.mark.parametrize("job", [module.check, module.fix])
def test_an_integer_search_can_be_stopped_anywhere(tmp_path, job):
    model, data = faults.cancellation().save(tmp_path)
    options = {"precision": "int8", "quantize_all": True, "tuning": False}
    verdicts = {report.verdict for report in stopped_at_every_point(job, model, data, **options)}
    assert "fail" in verdicts and (job is module.fix or "pass" not in verdicts)


def test_a_time_limit_decides_the_exit_status_by_what_was_seen(plumb):
    flags = (*HALF, "--time-limit", TOO_SHORT, "--html", "page.html")
    model, data = two_faults().save(plumb.folder)
    reply = plumb("check", model, "--input", data, *flags).expect(1, "FAIL", "CUT SHORT")
    assert (reply.report["cut_short"], reply.report["samples"]) == ("time-limit", 1)
    plumb("fix", model, "--input", data, *flags, "-o", "out.onnx").expect(3, "CUT SHORT")
    assert not (plumb.folder / "out.onnx").exists()
    plumb("check", model, "--input", data, *flags, "--min-sqnr", -20).expect(3, "INCONCLUSIVE")


def test_a_dump_is_cut_short_between_samples(plumb):
    model, data = faults.healthy_block().save(plumb.folder)
    plumb("run", model, "--input", data, "-o", "results", "--trace", "dump").expect(0)
    flags = ("--input", data, "--traces", "dump")
    plumb("check", model, *flags, "--time-limit", 1000).expect(0)
    plumb("check", model, *flags, "--time-limit", TOO_SHORT).expect(3, "after 1 sample")


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "soon"])
def test_a_time_limit_is_a_positive_number(plumb, seconds):
    plumb("check", KEYPAD / "model.onnx", "--time-limit", seconds).expect(2, "--time-limit")


@pytest.fixture
def stalled(plumb):
    """Starts a command on a runtime whose first build is wrong, and whose second never ends."""
    started = []

    def start(command, *flags, script="exec sleep 600"):
        model, data = around(softmax).save(plumb.folder)
        first = shlex.join([sys.executable, str(FLAWED_RUNTIME), "softmax_on_channels"])
        (plumb.folder / "runtime.sh").write_text(
            f'if [ -e built ]; then {script}; fi\ntouch built\nexec {first} "$@"\n'
        )
        words = [command, model, "--input", data, "--on", "exec:sh runtime.sh", *flags]
        process = subprocess.Popen(
            [plumb.program, *map(str, words), "--json", "report.json"],
            cwd=plumb.folder,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    "words", [["check"], ["fix", "-o", "out.onnx"]], ids=lambda words: words[0]
)
def test_the_verdict_comes_through_a_pipe_and_ctrl_c_keeps_it(plumb, stalled, words):
    process = stalled(*words)
    assert process.stdout.readline().startswith("FAIL")
    process.send_signal(signal.SIGINT)
    rest = process.stdout.read()
    assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
    assert "CUT SHORT" in rest and "FAIL" not in rest
    report = json.loads((plumb.folder / "report.json").read_text())
    assert (report["verdict"], report["cut_short"], report["findings"]) == ("fail", "interrupt", [])
    assert not (plumb.folder / "out.onnx").exists()


def test_a_second_ctrl_c_ends_the_process_at_once(plumb, stalled):
    """The runtime presses it, and again when it is asked to stop."""
    press = "kill -INT $PPID"
    process = stalled("check", script=f"trap '{press}' TERM; {press}; while :; do sleep 1; done")
    assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
    assert not (plumb.folder / "report.json").exists()


def test_a_reduction_that_is_cut_short_writes_nothing(plumb, stalled):
    process = stalled("reduce", "-o", "reduced", script="kill -INT $PPID; exec sleep 600")
    assert "Nothing was written" in process.stdout.read()
    assert list((plumb.folder / "reduced").iterdir()) == []


def test_a_runtime_that_outlasts_the_time_limit_has_not_hung(plumb):
    model, data = around(softmax).save(plumb.folder)
    flags = ("--on", "exec:sh -c 'sleep 600' sh", "--time-limit", 1)
    reply = plumb("check", model, "--input", data, *flags).expect(3, "CUT SHORT")
    assert reply.report["findings"] == []
