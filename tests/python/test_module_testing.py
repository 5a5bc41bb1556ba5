"""`plumb.testing`, as the author of a test meets it."""

import os
import subprocess
import sys
from pathlib import Path

from conftest import KEYPAD, output_of

import plumb

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(plumb.__file__).parents[1])}
START = f"""
from plumb.testing import assert_passes
MODEL, SAMPLES = {str(KEYPAD / "model.onnx")!r}, {str(KEYPAD / "samples")!r}
"""
TESTS = """
def test_float():
    assert assert_passes(MODEL, SAMPLES).verdict == "pass"

def test_half():
    assert_passes(MODEL, SAMPLES, precision="fp16")

def test_without_data():
    assert_passes(MODEL)
"""


def test_pytest_shows_the_caller_s_line_and_the_report(tmp_path):
    (tmp_path / "test_model.py").write_text(START + TESTS)
    command = [sys.executable, "-m", "pytest", "test_model.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, check=False
    )
    assert "2 failed, 1 passed" in done.stdout
    assert '>       assert_passes(MODEL, SAMPLES, precision="fp16")' in done.stdout
    assert "E       AssertionError: FAIL  In float16, the best class changes" in done.stdout
    assert "E       overflow at level/square" in done.stdout
    assert "E       AssertionError: INCONCLUSIVE" in done.stdout
    assert "testing.py" not in done.stdout


def test_it_raises_under_optimization_and_without_pytest():
    script = """
import sys
try:
    assert_passes(MODEL, SAMPLES, precision="fp16")
except AssertionError as error:
    print("pytest" in sys.modules, error)
"""
    printed = output_of(sys.executable, "-O", "-c", START + script, env=ENVIRONMENT)
    report = plumb.check(KEYPAD / "model.onnx", KEYPAD / "samples", precision="fp16")
    assert printed == f"False {report}\n"
