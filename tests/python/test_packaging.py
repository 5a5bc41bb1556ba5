"""What packaging promises without a build. tests/packages installs with pip."""

import re
import subprocess
import tomllib

from conftest import ROOT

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
