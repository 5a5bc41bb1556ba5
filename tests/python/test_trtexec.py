"""`--on trtexec`, against a stand-in that has each release's flags. No TensorRT is involved."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from faults import Case
from models import ModelBuilder

MOCK = Path(__file__).with_name("mock_trtexec.py")
PRECISION_FLAGS = {"fp16", "stronglyTyped", "layerPrecisions", "explicitBatch", "noTF32"}


def lookup():
    """An open batch, an int64 input, and names that trtexec's syntax and files distort."""
    net = ModelBuilder()
    rows = net.op("Gather", net.weights(10, 4), net.input("ids:0", ["batch", 3], np.int64))
    result = net.op("Tanh", net.op("Neg", rows, name="pinned"), name="head/y:0")
    sizes = [2, 2, 5]
    return Case(net, [result], [{"ids:0": net.random.integers(10, size=(n, 3))} for n in sizes])


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        (7.0, {"fp16", "explicitBatch"}),
        (8.6, {"fp16", "explicitBatch", "noTF32", "layerPrecisions"}),
        (10.0, {"stronglyTyped", "noTF32"}),
        (11.0, {"noTF32"}),
    ],
)
def test_flags_follow_the_release(plumb, tmp_path, monkeypatch, version, flags):
    program = tmp_path / "trtexec"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{MOCK}" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("TRTEXEC_VERSION", str(version))
    monkeypatch.setenv("TRTEXEC_LOG", str(tmp_path / "log"))
    model, data = lookup().save(tmp_path)

    precision = ["--precision", "fp16", "--layer-precision", "pinned=fp32"]
    reply = plumb("check", model, "--input", data, *precision, "--on", "trtexec:./trtexec")
    assert reply.expect(0, f"TensorRT v{version * 1000:.0f}").report["sqnr_db"] > 55

    calls = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert calls[0].keys() & PRECISION_FLAGS == flags
    assert ["onnx" in call for call in calls] == [True, False, True]
