"""The operators that draw random numbers."""

import math
import sys

import numpy as np
import onnx
import pytest
from models import ModelBuilder

COUNT = 100_000
X = {"x": np.zeros(COUNT, np.float32)}


def normal_share_below(values):
    return np.array([(1 + math.erf((value - 2) / (3 * math.sqrt(2)))) / 2 for value in values])


@pytest.mark.parametrize("is_like", [False, True])
@pytest.mark.parametrize(
    ("operator", "attributes", "share_below"),
    [
        ("RandomNormal", {"mean": 2.0, "scale": 3.0}, normal_share_below),
        ("RandomUniform", {"low": -1.0, "high": 3.0}, lambda values: (values + 1) / 4),
    ],
)
def test_noise_has_its_distribution(plumb, tmp_path, operator, attributes, share_below, is_like):
    net = ModelBuilder()
    x = net.input("x", [COUNT])
    attributes = {**attributes, "seed": 0.0}
    if is_like:
        noise = net.op(operator + "Like", x, **attributes)
    else:
        noise = net.op(operator, shape=[COUNT], **attributes)
    y = plumb.run(net.save(tmp_path / "m.onnx", net.op("Add", x, noise, name="y")), X)["y"]
    # Kolmogorov and Smirnov's bound, which true noise exceeds once in a thousand draws.
    distance = np.abs(share_below(np.sort(y)) - np.arange(COUNT) / COUNT).max()
    assert distance < 1.95 / math.sqrt(COUNT)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 4 / math.sqrt(COUNT)


@pytest.fixture
def noisy(tmp_path):
    net = ModelBuilder()
    x = net.input("x", [COUNT])
    a, b = (net.op("RandomNormalLike", x, name=name, seed=1.0) for name in "ab")
    np.savez(tmp_path / "x.npz", **X)
    return net.save(tmp_path / "m.onnx", net.op("Add", x, net.op("Sub", a, b), name="y"))


def test_each_node_draws_its_own_noise_in_every_form_of_the_model(plumb, noisy):
    y = plumb.run(noisy, X)["y"]
    assert y.std() == pytest.approx(math.sqrt(2), rel=0.02)
    plumb("build", noisy, "-o", "m.plumb").expect(0, "new ones in every run")
    plumb("convert", noisy, "--fold", "-o", "folded.onnx").expect(0)
    for model in ("m.plumb", "folded.onnx"):
        np.testing.assert_array_equal(plumb.run(model, X)["y"], y)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("seed", [{}, {"seed": 0.0}])
def test_every_run_draws_anew_and_only_a_seed_repeats_the_series(plumb, tmp_path, seed, precision):
    net = ModelBuilder()
    x = net.input("x", [1000])
    noises = net.op("RandomNormal", shape=[1000], **seed), net.op("RandomUniformLike", x, **seed)
    net.save(tmp_path / "m.onnx", *(net.op("Add", x, noise) for noise in noises))
    np.save(tmp_path / "x.npy", np.zeros((2, 1000), np.float32))
    flags = ["--input", "x.npy", "--precision", precision]
    first, second = (list(plumb.run_files("m.onnx", *flags).values()) for _ in range(2))
    for name in first[0]:
        assert abs(np.corrcoef(first[0][name], first[1][name])[0, 1]) < 0.25
        for before, again in zip(first, second, strict=True):
            assert np.array_equal(before[name], again[name]) == bool(seed)
    assert plumb("check", "m.onnx", "--input", "x.npy", "--precision", "fp16").status == 0


def test_a_noisy_model_is_checked_and_exported_with_its_noise(plumb, noisy, tmp_path):
    plumb("check", noisy, "--precision", "fp16", "--input", "x.npz").expect(0)
    plumb("convert", noisy, "--precision", "fp16", "-o", "half.onnx").expect(0)
    half = onnx.load(tmp_path / "half.onnx")
    onnx.checker.check_model(half, full_check=True)
    assert [node.op_type for node in half.graph.node].count("RandomNormalLike") == 2


def test_another_runtime_is_compared_only_on_given_noise(plumb, noisy):
    elsewhere = ["--on", "onnxruntime", "--python", sys.executable]
    plumb("check", noisy, *elsewhere).expect(2, "draws random numbers", "--from a")
    plumb("convert", noisy, "--from", "a", "--from", "b", "-o", "given.onnx").expect(0)
    plumb("check", "given.onnx", *elsewhere).expect(3, "exact")
