"""What packaging promises without a build. tests/packages installs with pip."""

import re
import shutil
import subprocess
import sysconfig
import tomllib
import venv

from conftest import KEYPAD, PROGRAM, ROOT, output_of

import plumb


def test_a_missing_package_is_named(tmp_path):
    absent = ["-DCMAKE_DISABLE_FIND_PACKAGE_PNG=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, *absent]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "apt-get install libfmt-dev libpng-dev\n" in done.stderr


def test_the_distribution_has_the_version_of_the_library():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    source = settings["tool"]["scikit-build"]["metadata"]["version"]
    found = re.search(source["regex"], (ROOT / source["input"]).read_text())
    assert found["value"] == plumb.__version__


def test_a_program_in_a_virtual_environment_takes_its_python(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    program = shutil.copy(PROGRAM, tmp_path / "venv" / "bin")
    # That Python gets ONNX Runtime from this one's packages, and PATH has no other.
    environment = {"PATH": "/nonexistent", "PYTHONPATH": sysconfig.get_path("purelib")}
    words = ("check", KEYPAD / "model.onnx", "--input", KEYPAD / "samples", "--on", "onnxruntime")
    assert output_of(program, *words, env=environment).startswith("PASS")
