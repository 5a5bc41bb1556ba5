"""Each way of installing with pip. These compile plumb, so only `make test-packages` runs them."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
C_AND_CPP_RUNTIME = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libz.")


def newest_wheel():
    return max((ROOT / "dist").glob("plumb_nn-*manylinux*.whl"), key=lambda x: x.stat().st_mtime)


ROUTES = {"wheel": newest_wheel, "folder": lambda: ROOT, "git": lambda: f"git+{ROOT.as_uri()}"}


@pytest.mark.parametrize("route", ROUTES)
def test_the_program_and_the_module_work_outside_the_checkout(tmp_path, route):
    def call(*words):
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    venv = tmp_path / "venv"
    python, program = venv / "bin" / "python", venv / "bin" / "plumb"
    call(sys.executable, "-m", "venv", venv)
    call(python, "-m", "pip", "install", "--no-compile", ROUTES[route]())

    call(python, EXAMPLES / "python" / "repair.py", "python.plumb")
    model, samples = EXAMPLES / "keypad" / "model.onnx", EXAMPLES / "keypad" / "samples"
    call(program, "fix", model, "--precision", "fp16", "--input", samples, "-o", "cli.plumb")
    assert (tmp_path / "python.plumb").read_bytes() == (tmp_path / "cli.plumb").read_bytes()

    include = Path(call(python, "-c", "import plumb; print(plumb.include_dir())").strip())
    assert include.is_relative_to(venv)
    assert (include.parent / "py.typed").exists()
    assert (include.parent / "_core.pyi").exists()
    call(
        "cc", "-shared", "-fPIC", f"-I{include}", EXAMPLES / "plugin" / "upsample.c", "-o", "up.so"
    )
    call(program, "inspect", model, "--plugin", "up.so")

    if route == "wheel":
        for pattern in ("plumb/_core*.so", "plumb_nn.scripts/plumb"):
            (binary,) = venv.glob(f"lib/*/site-packages/{pattern}")
            for line in call("ldd", binary).splitlines():
                if "=>" in line:
                    assert str(venv) in line or line.strip().startswith(C_AND_CPP_RUNTIME), line
