"""A write that fails or is interrupted leaves earlier files whole, and nothing else behind."""

import ctypes
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import TIMEOUT_SECONDS
from foreign import around, flawed, pool
from models import ModelBuilder

HALF = "--precision fp16 --input x.npy"
INTEGERS = "--precision int8 --input x.npy --no-tuning"

# A command, and the file in `out` that it writes.
WRITERS = {
    "run": ("run m.onnx --input x.npy -o out", "x.npz"),
    "build": ("build m.onnx -o out/m.plumb", "m.plumb"),
    "convert": ("convert m.onnx -o out/m.onnx", "m.onnx"),
    "fix": (f"fix m.onnx {HALF} -o out/m.onnx", "m.onnx"),
    "json": (f"check m.onnx {HALF} --json out/report.json", "report.json"),
    "html": (f"check m.onnx {HALF} --html out/report.html", "report.html"),
    "trace": ("run m.onnx --input x.npy -o null --trace out --trace-format polygraphy", "x.json"),
    "cache": (
        f"convert m.onnx {INTEGERS} --for tensorrt -o null.onnx --calibration-cache out/m.cache",
        "m.cache",
    ),
    "config": ("fix import.txt --input x.npy --min-sqnr 0 -o out/fixed.txt", "fixed.txt"),
    "csv": ("inspect import.txt --csv out/layers.csv", "layers.csv"),
}
EARLIER = b'{"earlier": true}'
LARGEST_FILE = 32

every_writer = pytest.mark.parametrize(("command", "name"), WRITERS.values(), ids=WRITERS)


@pytest.fixture
def out(tmp_path):
    net = ModelBuilder()
    net.save(tmp_path / "m.onnx", net.op("MatMul", net.input("x", [1, 8]), net.weights(8, 4096)))
    np.save(tmp_path / "x.npy", np.ones((1, 8), np.float32))
    (tmp_path / "import.txt").write_text("modelType = 2\ninputNetFile = m.onnx\n")
    (tmp_path / "null.onnx").symlink_to(os.devnull)
    (tmp_path / "null").mkdir()
    (tmp_path / "null" / "x.npz").symlink_to(os.devnull)
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def start(plumb, command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([plumb.program, *command.split()], cwd=plumb.folder, **options)


def finish(process):
    _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    return process.returncode, errors


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE))


def obey_permissions():
    """Root would write anywhere. For other users this fails, and need not succeed."""
    drop_capability, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)


@every_writer
def test_a_disk_that_fills_up_half_way(plumb, out, command, name):
    (out / name).write_bytes(EARLIER)
    status, errors = finish(start(plumb, command, preexec_fn=limit_file_size))
    assert status == 2
    assert f"cannot write out/{name}: File too large" in errors
    assert contents(out) == {name: EARLIER}


@every_writer
def test_a_full_device(plumb, out, command, name):
    (out / name).symlink_to("/dev/full")
    status, errors = finish(start(plumb, command))
    assert status == 2
    assert f"cannot write out/{name}: No space left" in errors
    assert [path.readlink() for path in out.iterdir()] == [Path("/dev/full")]


@every_writer
def test_an_unwritable_folder(plumb, out, command, name):
    (out / name).write_bytes(EARLIER)
    out.chmod(0o555)
    status, errors = finish(start(plumb, command, preexec_fn=obey_permissions))
    out.chmod(0o755)
    assert status == 2
    assert f"cannot write out/{name}: Permission denied" in errors
    assert contents(out) == {name: EARLIER}


@every_writer
def test_a_reader_that_leaves_early_does_not_stop_the_work(plumb, out, command, name):
    reading, writing = os.pipe()
    os.close(reading)
    process = start(plumb, command, stdout=writing)
    os.close(writing)
    assert finish(process) == (0, "")
    assert list(contents(out)) == [name]


def reduce(plumb):
    """Not among WRITERS, since a limit on sizes would stop the files for the runtime first."""
    return plumb(
        "reduce", "model.onnx", "--input", "samples", *flawed("counts_padding"), "-o", "out"
    )


@pytest.mark.parametrize("name", ["model.onnx", "inputs/reduced.npz", "README.md"])
def test_a_reduction_on_a_full_device_keeps_the_other_files_whole(plumb, name):
    around(pool).save(plumb.folder)
    reduce(plumb).expect(0)
    out = plumb.folder / "out"
    (out / name).unlink()
    others = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    (out / name).symlink_to("/dev/full")
    reduce(plumb).expect(2, f"cannot write out/{name}: No space left")
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == others


def test_a_reduction_that_failed_half_way_may_be_tried_again(plumb):
    around(pool).save(plumb.folder)
    obstacle = plumb.folder / "out" / "expected"
    obstacle.parent.mkdir()
    obstacle.touch()
    reduce(plumb).expect(2, "out/expected")
    obstacle.unlink()
    reduce(plumb).expect(0, "REDUCED")


def test_output_that_is_lost_is_an_error_but_the_report_is_written(plumb, out):
    with Path("/dev/full").open("w") as full:
        status, errors = finish(start(plumb, WRITERS["json"][0], stdout=full))
    assert status == 2
    assert "cannot write to standard output" in errors
    assert json.loads((out / "report.json").read_text())["verdict"] == "pass"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupted_run_leaves_only_whole_results(plumb, out, number):
    np.save(plumb.folder / "x.npy", np.ones((100_000, 1, 8), np.float32))
    process = start(
        plumb,
        "run m.onnx --input x.npy -o out --threads 2",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    while len(list(out.iterdir())) < 3 and process.poll() is None:
        pass
    process.send_signal(number)
    assert finish(process)[0] == -number
    for path in out.iterdir():
        assert path.suffix == ".npz"
        assert np.load(path)["MatMul_0"].shape == (1, 4096)
