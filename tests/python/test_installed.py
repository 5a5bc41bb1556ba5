"""What `cmake --install` gives, used as a C or C++ project would use it."""

import os
import shlex
import subprocess

import numpy as np
import pytest
from conftest import EXAMPLES, KEYPAD, PROGRAM, Plumb, output_of

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic-errors"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved, so that nothing may remember where it was."""
    folder = tmp_path_factory.mktemp("installed")
    for component in ("program", "library"):
        flags = ["--prefix", folder / "first", "--component", component]
        output_of("cmake", "--install", PROGRAM.parent, *flags)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    (path,) = prefix.rglob("libplumb.so")
    return path


@pytest.fixture(scope="module")
def built(prefix, library):
    """The folder of the examples: cpp/score and c/score by CMake, others by pkg-config."""
    folder = prefix.parent
    for language in ("cpp", "c"):
        source, build = EXAMPLES / language, folder / language
        output_of("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
        output_of("cmake", "--build", build)
    search = {**os.environ, "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "plumb", env=search))
    flags += [*STRICT, f"-Wl,-rpath,{library.parent}"]
    output_of("c++", "-std=c++17", EXAMPLES / "cpp/score.cc", *flags, "-o", folder / "score_cpp")
    output_of("cc", "-std=c99", EXAMPLES / "c/score.c", *flags, "-o", folder / "score_c")
    return folder


@pytest.fixture
def installed(prefix, tmp_path):
    plumb = Plumb(tmp_path)
    plumb.program = prefix / "bin" / "plumb"
    return plumb


SCORERS = ["cpp/score", "c/score", "score_cpp", "score_c"]


def as_text(array):
    return " ".join(f"{value:.9g}" for value in array.flat)


def test_the_command_line_and_both_languages_give_the_same_bits(built, installed, tmp_path):
    model, samples, engine = KEYPAD / "model.onnx", KEYPAD / "samples", tmp_path / "cpp.plumb"
    assert "overflow at level/square" in output_of(built / "cpp/repair", model, samples, engine)
    installed("fix", model, "--precision", "fp16", "--input", samples, "-o", "cli.plumb").expect(0)
    assert engine.read_bytes() == (tmp_path / "cli.plumb").read_bytes()

    for source in (model, engine):
        for name, outputs in installed.run_files(source, "--input", samples).items():
            sound = as_text(np.load(samples / f"{name}.npy"))
            for scorer in SCORERS:
                scores = np.float32(output_of(built / scorer, source, input=sound).split())
                assert scores.tobytes() == outputs["scores"].tobytes(), scorer


@pytest.mark.parametrize("scorer", SCORERS)
def test_an_error_crosses_the_boundary(built, scorer):
    command = [built / scorer, KEYPAD / "model.onnx"]
    done = subprocess.run(command, input="1 2 3", capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "input 'sound': float32 of shape 1x160 takes 640 bytes" in done.stderr


def test_only_the_interface_is_exported(library):
    flags = ["--dynamic", "--defined-only", "--demangle", "-j"]
    symbols = output_of("nm", *flags, library).splitlines()
    assert "plumb_version" in symbols
    for symbol in symbols:
        assert symbol.split(" for ")[-1].startswith(("plumb_", "plumb::v1::")), symbol
        assert "::State::" not in symbol


def test_the_headers_need_only_the_standard_library(prefix):
    headers = list((prefix / "include").rglob("*.h"))
    assert {"plumb.h", "plumb_c.h", "plugin.h"} <= {header.name for header in headers}
    for header in headers:
        for line in header.read_text().splitlines():
            if line.startswith("#include"):
                assert "<plumb/" in line or "/" not in line, f"{header.name}: {line}"
