"""`check --junit`, as junitparser reads it. Only a check that exits with 0 may be green."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import KEYPAD, TIMEOUT_SECONDS
from foreign import around, flawed, softmax
from junitparser import Error, Failure, JUnitXml
from models import ModelBuilder

import plumb as module

MODEL, SAMPLES = KEYPAD / "model.onnx", KEYPAD / "samples"
PASSING = (MODEL, "--input", SAMPLES)
JUNIT = ("--junit", "junit.xml")


def problems_in(path):
    """Each case's failure or error, or None, by the case's name."""
    (suite,) = JUnitXml.fromfile(str(path))
    problems = {case.name: next(iter(case.result), None) for case in suite}
    kinds = [type(problem) for problem in problems.values()]
    assert set(kinds) <= {Failure, Error, type(None)}, "a skipped case would count as green"
    assert suite.tests == len(kinds)
    assert (suite.failures, suite.errors) == (kinds.count(Failure), kinds.count(Error))
    return problems


@pytest.fixture
def junit(plumb):
    """The green file of an earlier run."""
    plumb("check", *PASSING, *JUNIT).expect(0)
    assert problems_in(plumb.folder / "junit.xml") == {"verdict": None, "output scores": None}
    return plumb.folder / "junit.xml"


def test_a_failure_holds_the_printed_report(plumb, junit):
    reply = plumb("check", *PASSING, "--precision", "fp16", *JUNIT).expect(1)
    problems = problems_in(junit)
    assert problems["verdict"].message.startswith("overflow at level/square: ")
    assert problems["verdict"].message.endswith("float16 ends at 65,504.")
    assert problems["verdict"].text == reply.stdout
    assert problems["output scores"].message == reply.report["outputs"][0]["message"]
    assert [suite.name for suite in JUnitXml.fromfile(str(junit))] == [
        "plumb check model.onnx fp16"
    ]


def save_two_outputs(folder, name="square", file="model.onnx"):
    """The square overflows in float16, and the other output is right."""
    net = ModelBuilder()
    x = net.input("x", [64])
    np.save(folder / "x.npy", np.linspace(-1000, 1000, 64, dtype=np.float32))
    return net.save(folder / file, net.op("Relu", x, name="sound"), net.op("Mul", x, x, name=name))


def test_only_the_wrong_output_fails(plumb):
    model = save_two_outputs(plumb.folder)
    plumb("check", model, "--input", "x.npy", "--precision", "fp16", *JUNIT).expect(1)
    problems = problems_in(plumb.folder / "junit.xml")
    assert problems["output sound"] is None
    assert problems["output square"].type == problems["verdict"].type == "fail"


@pytest.mark.parametrize("words", [(MODEL,), (*PASSING, "--time-limit", 1e-9)])
def test_no_case_of_an_inconclusive_check_is_green(plumb, junit, words):
    plumb("check", *words, *JUNIT).expect(3)
    problems = problems_in(junit).values()
    assert {(type(each), each.type) for each in problems} == {(Failure, "inconclusive")}


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (("check", "missing.onnx"), "cannot read missing.onnx"),
        (("check", *PASSING, "--precison", "fp16"), "did you mean '--precision'"),
        (("chekc", *PASSING), "did you mean 'check'"),
        (("check", *PASSING, "--min-agreement", 7), "--min-agreement"),
        (("check", *PASSING, "--json", MODEL), "--json would overwrite"),
        (("check", *PASSING, "--json", "/dev/full"), "/dev/full"),
    ],
)
def test_an_error_replaces_an_earlier_pass(plumb, junit, words, phrase):
    plumb(*words, *JUNIT, with_json=False).expect(2, phrase)
    (problem,) = problems_in(junit).values()
    assert isinstance(problem, Error)
    assert phrase in problem.text


def test_a_killed_check_leaves_no_earlier_pass(plumb, junit):
    (plumb.folder / "wait.py").write_text("import time\nopen('started', 'w')\ntime.sleep(20)")
    command = [plumb.program, "check", *PASSING, "--on", f"exec:{sys.executable} wait.py", *JUNIT]
    with subprocess.Popen(command, cwd=plumb.folder) as process:
        while process.poll() is None and not (plumb.folder / "started").exists():
            time.sleep(0.05)
        process.kill()
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
    assert "did not finish" in problems_in(junit)["verdict"].message


@pytest.mark.parametrize("content", [b'<?xml version="1.0"?><net/>', b"notes on <testsuite/>"])
def test_another_file_is_kept(plumb, content):
    (plumb.folder / "junit.xml").write_bytes(content)
    plumb("check", *PASSING, *JUNIT).expect(2, "--junit would overwrite junit.xml")
    plumb("check", "--precison", *JUNIT).expect(2)
    assert (plumb.folder / "junit.xml").read_bytes() == content


@pytest.mark.parametrize("option", ["--json", "--html", "--labels"])
def test_it_shares_its_file_with_nothing(plumb, option):
    (plumb.folder / "junit.xml").touch()
    plumb("check", *PASSING, option, "junit.xml", *JUNIT, with_json=False).expect(2, "--junit")
    assert (plumb.folder / "junit.xml").read_bytes() == b""


def test_a_dash_is_no_file(plumb):
    plumb("check", *PASSING, "--junit", "-").expect(2, "--junit needs the name of a file")
    assert not (plumb.folder / "-").exists()


def test_odd_names_stay_text(plumb):
    odd = 'a<b>&"]]>\x01\x1b\ufffe\uffff é QQ'
    model = save_two_outputs(plumb.folder, odd, "<\x02\udcff.onnx")
    model.write_bytes(model.read_bytes().replace(b"QQ", b"\xff\xc0"))
    plumb("check", model, "--input", "x.npy", "--precision", "fp16", *JUNIT).expect(1)
    shown = r'a<b>&"]]>\x01\x1b\ufffe\uffff é \xff\xc0'
    problems = problems_in(plumb.folder / "junit.xml")
    assert problems[f"output {shown}"].type == "fail"
    assert shown in problems["verdict"].text
    plumb("check", "]]>\x03\udcfe.onnx", *JUNIT).expect(2)
    assert r"]]>\x03\xfe.onnx" in problems_in(plumb.folder / "junit.xml")["verdict"].message


@pytest.mark.parametrize(
    ("runtime", "status"),
    [
        (("--on", flawed("softmax_on_channels")[1].replace("exec:", "exec:env T=hunter2 ")), 1),
        (("--on", "exec:TOKEN=hunter2 ./run"), 2),
        (("--on", "onnxruntime", "--python", "./absent", "--runtime-option", "key=hunter2"), 2),
    ],
)
def test_a_runtime_s_command_and_options_are_left_out(plumb, runtime, status):
    model, samples = around(softmax).save(plumb.folder)
    plumb("check", model, "--input", samples, *runtime, *JUNIT).expect(status)
    assert problems_in(plumb.folder / "junit.xml")["verdict"] is not None
    assert "hunter2" not in (plumb.folder / "junit.xml").read_text()


def test_python_gives_the_text_and_the_file(junit):
    report = module.check(MODEL, SAMPLES, precision="fp16", junit=junit)
    assert report.files == [junit]
    assert report.junit == junit.read_text()
    assert problems_in(junit)["verdict"].text.rstrip() == str(report)
    assert module.inspect(MODEL).junit is None
    with pytest.raises(module.Error, match="cannot read"):
        module.check("missing.onnx", junit=junit)
    assert "cannot read" in problems_in(junit)["verdict"].message
