"""Each way of installing with pip. These compile plumb, so only `make test-packages` runs them."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
MODEL, SAMPLES = EXAMPLES / "keypad" / "model.onnx", EXAMPLES / "keypad" / "samples"
KEYPAD = (MODEL, "--input", SAMPLES)
C_AND_CPP_RUNTIME = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libz.")


def newest_wheel():
    return max((ROOT / "dist").glob("plumb_nn-*manylinux*.whl"), key=lambda x: x.stat().st_mtime)


ROUTES = {"wheel": newest_wheel, "folder": lambda: ROOT, "git": lambda: f"git+{ROOT.as_uri()}"}


class Installation:
    """A virtual environment outside the checkout, which is never activated."""

    def __init__(self, folder, route):
        self.folder, self.route, self.venv = folder, route, folder / "venv"
        self.python, self.program = self.venv / "bin" / "python", self.venv / "bin" / "plumb"

    def __call__(self, *words):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            words, cwd=self.folder, env=variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module", params=ROUTES)
def installed(request, tmp_path_factory):
    call = Installation(tmp_path_factory.mktemp(request.param), request.param)
    call(sys.executable, "-m", "venv", call.venv)
    call(call.python, "-m", "pip", "install", "--no-compile", ROUTES[call.route](), "onnxruntime")
    return call


def test_the_program_and_the_module_give_the_same_repair(installed):
    installed(installed.python, EXAMPLES / "python" / "repair.py", "python.plumb")
    installed(installed.program, "fix", *KEYPAD, "--precision", "fp16", "-o", "cli.plumb")
    folder = installed.folder
    assert (folder / "python.plumb").read_bytes() == (folder / "cli.plumb").read_bytes()


def test_it_has_its_types_and_the_headers_of_a_plugin(installed):
    where = installed(installed.python, "-c", "import plumb; print(plumb.include_dir())")
    include = Path(where.strip())
    assert include.is_relative_to(installed.venv)
    assert (include.parent / "py.typed").exists()
    assert (include.parent / "_core.pyi").exists()
    source = EXAMPLES / "plugin" / "upsample.c"
    installed("cc", "-shared", "-fPIC", f"-I{include}", source, "-o", "up.so")
    installed(installed.program, "inspect", MODEL, "--plugin", "up.so")


def test_a_runtime_is_found_in_the_program_s_own_environment(installed):
    # With nothing on PATH, no other Python can serve.
    words = (installed.program, "check", *KEYPAD, "--on", "onnxruntime")
    assert "ONNX Runtime" in installed("env", "PATH=/nonexistent", *words)


def test_the_runner_can_be_copied_to_a_board(installed):
    installed("cp", installed.venv / "share" / "plumb" / "run_model.py", ".")
    on = "exec:" + shlex.join([str(installed.python), "run_model.py", "onnxruntime"])
    assert installed(installed.program, "check", *KEYPAD, "--on", on).startswith("PASS")


def test_it_has_the_shaders(installed):
    text = installed(installed.program, "check", *KEYPAD, "--device", "vulkan", "--json", "-")
    report = json.loads(text)
    assert (report["verdict"], report["device"]["id"][:6]) == ("pass", "vulkan")


def test_the_module_asserts_on_a_gpu_and_a_runtime(installed):
    script = """
import sys
from plumb.testing import assert_passes
print(assert_passes(*sys.argv[1:], device="vulkan").verdict)
print(assert_passes(*sys.argv[1:], on="onnxruntime").verdict)
"""
    assert installed(installed.python, "-c", script, MODEL, SAMPLES).split() == ["pass", "pass"]


def test_it_has_completion(installed):
    script = installed.venv / "share" / "bash-completion" / "completions" / "plumb"
    assert script.read_text() == installed(installed.program, "completion", "bash")
    typed = 'source "$0"; COMP_WORDS=(plumb che) COMP_CWORD=1; _plumb; echo "${COMPREPLY[@]}"'
    assert installed("bash", "-c", typed, script) == "check\n"


def test_the_wheel_bundles_its_libraries(installed):
    if installed.route != "wheel":
        pytest.skip("a build from source uses the system's libraries")
    for pattern in ("plumb/_core*.so", "plumb_nn.scripts/plumb"):
        (binary,) = installed.venv.glob(f"lib/*/site-packages/{pattern}")
        for line in installed("ldd", binary).splitlines():
            if "=>" in line:
                is_bundled = str(installed.venv) in line
                assert is_bundled or line.strip().startswith(C_AND_CPP_RUNTIME), line
