"""Fixtures for the end-to-end tests, which drive build/plumb or the program named by $PLUMB."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from browser import CHROMIUM, Browser
from models import ModelBuilder

# Importing OpenVINO's converter would send telemetry, and only its runtime is wanted.
sys.modules["openvino.tools.ovc"] = None

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
KEYPAD = EXAMPLES / "keypad"
PROGRAM = Path(os.environ.get("PLUMB", ROOT / "build" / "plumb")).resolve()
TIMEOUT_SECONDS = 300

# A sanitizer's usual status, 1, would pass for a verdict.
os.environ.setdefault("ASAN_OPTIONS", "abort_on_error=1:allocator_may_return_null=1")
os.environ.setdefault("UBSAN_OPTIONS", "abort_on_error=1:print_stacktrace=1")


def output_of(*words, **options):
    """What another program prints. It must succeed."""
    command = list(map(str, words))
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_from_library(report, *dropped):
    """A command's JSON, without the command line that it suggests and the `dropped` keys."""
    kept = {key: value for key, value in report.items() if key not in dropped}
    if "findings" in kept:
        kept["findings"] = [{**finding, "command": None} for finding in kept["findings"]]
    return kept


@dataclass
class Reply:
    status: int
    stdout: str
    stderr: str
    report: dict

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def causes(self):
        """Each finding's cause and node, in the report's order."""
        return [(finding["cause"], finding["node"]) for finding in self.report["findings"]]

    def expect(self, status, *phrases):
        """Asserts the exit status, and that each phrase was printed."""
        assert self.status == status, self.text
        for phrase in phrases:
            assert phrase in self.text
        return self


class Plumb:
    """Runs the program in a test's own folder: `plumb("bench", model).expect(0).report`."""

    program = PROGRAM

    def __init__(self, folder):
        self.folder = folder
        self.calls = 0

    def __call__(self, *words, with_json=True):
        report = self.fresh_path("report", ".json")
        command = [self.program, *map(str, words), *(["--json", report] if with_json else [])]
        done = subprocess.run(
            command,
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        assert done.returncode >= 0, f"ended by signal {-done.returncode}: {done.stderr}"
        parsed = json.loads(report.read_text(encoding="utf-8")) if report.exists() else {}
        return Reply(done.returncode, done.stdout, done.stderr, parsed)

    def fresh_path(self, stem, suffix=""):
        self.calls += 1
        return self.folder / f"{stem}_{self.calls}{suffix}"

    def run_files(self, model, *flags):
        """The outputs of `plumb run` for each sample, by the sample's name, in its order."""
        reply = self("run", model, "-o", self.fresh_path("results"), *flags).expect(0)
        return {Path(path).stem: dict(np.load(path)) for path in reply.report["files"]}

    def run(self, model, inputs, *flags):
        """The outputs of `plumb run` for one sample, given as arrays by input name."""
        sample = self.fresh_path("sample", ".npz")
        np.savez(sample, **inputs)
        (outputs,) = self.run_files(model, "--input", sample, *flags).values()
        return outputs


@pytest.fixture
def plumb(tmp_path):
    assert PROGRAM.is_file(), f"{PROGRAM} is missing: run make, or set PLUMB"
    return Plumb(tmp_path)


@pytest.fixture
def echo(tmp_path):
    """Makes a model whose output "y" is its input "x"."""

    def make(shape, dtype=np.float32):
        net = ModelBuilder()
        output = net.op("Identity", net.input("x", shape, dtype), name="y")
        return net.save(tmp_path / "echo.onnx", output)

    return make


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def page(chromium, tmp_path):
    """Opens page.html. Whatever a test does there must raise no error and request nothing."""
    path = tmp_path / "page.html"

    def show(**window):
        chromium.open(path, **window)
        return chromium

    yield show
    assert chromium.texts("h1")
    assert chromium.problems == []
    assert [url for url in chromium.requests if not url.startswith("data:")] == [path.as_uri()]
    drawn = chromium.each("svg *", "[...it.attributes].map((each) => each.value).join()")
    assert not [each for each in drawn if "NaN" in each or "Infinity" in each]
    words = re.findall(r"\w+", chromium.evaluate("document.body.innerText"))
    assert not {"undefined", "null", "Object"} & set(words)
