"""What is made to be sent away holds no secrets, weights or data, unless they are asked for."""

import json
import shlex
import sys

import numpy as np
import onnx
import pytest
from faults import Case
from foreign import FLAWED_RUNTIME, around, flawed
from models import ModelBuilder

# A runner that takes a host first, and names it when it fails, as ssh does.
RUNNER = """
import subprocess, sys
if subprocess.run([sys.executable, *sys.argv[2:]]).returncode:
    sys.exit("lost the connection to " + sys.argv[1].split("@")[1].split("/")[0])
"""


@pytest.mark.parametrize("flaw", ["softmax_on_channels", "refuses_softmax"])
@pytest.mark.parametrize(
    ("host", "joined"), [("it's-me@secret-board", False), ("ssh://s-me@secret-board/run", True)]
)
def test_reports_hold_no_arguments_of_a_command(plumb, flaw, host, joined):
    around(lambda net, x: net.op("Softmax", x, axis=2)).save(plumb.folder)
    (plumb.folder / "runner.py").write_text(RUNNER)
    command = [sys.executable, "runner.py", host, str(FLAWED_RUNTIME), flaw]
    on = "exec:" + shlex.join(command)
    words = ("model.onnx", "--input", "samples", *([f"--on={on}"] if joined else ["--on", on]))
    replies = [
        plumb("check", *words, "--html", "check.html").expect(1),
        plumb("fix", *words, "-o", "fixed.onnx", "--html", "fix.html").expect(0),
        plumb("reduce", *words, "-o", "small").expect(0),
    ]
    texts = [json.dumps(reply.report) for reply in replies]
    texts += [
        (plumb.folder / it).read_text() for it in ("check.html", "fix.html", "small/README.md")
    ]
    assert [text for text in texts if "secret-board" in text or "s-me" in text] == []
    assert "exec:..." in replies[0].report["findings"][0]["command"]
    assert "secret-board" in replies[0].stdout, "the next command must work as it is printed"


def test_an_error_names_the_command_only_in_the_terminal(plumb):
    around(lambda net, x: x).save(plumb.folder)
    reply = plumb("check", "model.onnx", "--input", "samples", "--on", "exec:TOKEN=hunter2 ./run")
    assert "hunter2" not in json.dumps(reply.expect(2, "TOKEN=hunter2").report)


def test_a_reduction_holds_neither_weights_nor_tokens(plumb):
    net = ModelBuilder()
    tokens = np.random.default_rng(2).integers(0, 50, (1, 4, 30))
    ids, table = net.input("ids", tokens.shape, np.int64), net.random.normal(size=(1, 4, 30))
    joined = net.op("Concat", ids, np.int64(table * 100), axis=2)
    Case(net, [net.op("Cast", joined, to=onnx.TensorProto.FLOAT)], [{"ids": tokens}]).save(
        plumb.folder
    )
    words = ("reduce", "model.onnx", "--input", "samples", *flawed("concats_on_channels"), "-o")

    assert plumb(*words, "small").expect(0).report["reduced"]["random_weights"]
    assert (np.load(plumb.folder / "small/inputs/reduced.npz")["ids"] == tokens).mean() < 0.2
    plumb(*words, "real", "--real-weights").expect(0, "values computed from your data")
    assert (np.load(plumb.folder / "real/inputs/reduced.npz")["ids"] == tokens).all()


def test_a_reduction_does_not_hold_an_input_of_one_number(plumb):
    net = ModelBuilder()
    y = net.op("Softmax", net.input("age", [1, 1]))
    Case(net, [y], [{"age": np.float32([[47.5]])}]).save(plumb.folder)
    words = ("model.onnx", "--input", "samples", *flawed("refuses_softmax"), "-o", "small")
    plumb("reduce", *words).expect(0)
    assert 0 <= np.load(plumb.folder / "small/inputs/reduced.npz")["age"].item() <= 32


def test_a_fault_that_needs_real_values_asks_for_them(plumb):
    around(lambda net, x: net.op("Add", x, [77.0, 1, 2, 3, 4, 5])).save(plumb.folder)
    words = ("reduce", "model.onnx", "--input", "samples", *flawed("needs_real_weights"), "-o", "s")
    plumb(*words).expect(1, "Nothing was written", "--real-weights")
    assert list((plumb.folder / "s").iterdir()) == []
    plumb(*words, "--real-weights").expect(0, "REDUCED")
    plumb(*words, "--real-weights", "--random-weights").expect(2, "excludes")


def test_a_page_holds_pictures_only_on_request(plumb):
    picture = np.random.default_rng(0).uniform(size=(1, 3, 32, 32)).astype(np.float32)
    np.save(plumb.folder / "a.npy", picture)
    np.save(plumb.folder / "b.npy", picture[:, ::-1])
    for flags, is_shown in (([], False), (["--html-pictures"], True)):
        plumb("diff", "a.npy", "b.npy", "--html", "page.html", *flags).expect(1)
        assert ("data:image/jpeg" in (plumb.folder / "page.html").read_text()) == is_shown
