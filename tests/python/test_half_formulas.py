"""What each operator computes with `--arithmetic fp16`, against its formula in NumPy."""

import half_device as device
import numpy as np
import onnx
import pytest
from half_device import h
from models import ModelBuilder, value_info

FP16 = ("--precision", "fp16")
HALF = ("--arithmetic", "fp16")
SHAPE = (1, 4, 6, 8)
ROW, CHANNELS = np.ones(8, np.float32), np.ones(4, np.float32)
LAST = np.int64([-1])


def windows(x):
    """The four taps of each 2x2 window, along a new last axis."""
    return np.stack([x[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], -1)


def padded_average(x):
    def sums(y):
        return windows(np.pad(y, [(0, 0), (0, 0), (1, 1), (1, 1)])).sum(-1)

    return h(h(sums(x)) / sums(np.ones_like(x)))


def gelu_by_tanh(x):
    cubic = h(x + h(h(h(x * x) * x) * h(0.044715)))
    return h(h(x / 2) * h(1 + h(np.tanh(h(cubic * h((2 / np.pi) ** 0.5))))))


def local_response(x):
    squares = np.pad(h(x * x), [(0, 0), (1, 1), (0, 0), (0, 0)])
    means = h(h(squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 3)
    return h(x / h(h(h(means * 0.5) + 1) ** 0.75))


def variance_norm(x):
    centred = h(x - device.mean(x, (0, 2, 3)))
    return h(centred / h(np.sqrt(device.mean(h(centred * centred), (0, 2, 3)))))


def unit_length(x):
    length = h(np.sqrt(device.total(h(x * x))))
    return h(x / np.where(length == 0, 1, length))


def ramp(x, slope):
    return np.clip(h(h(x * h(slope)) + 0.5), 0, 1)


POOL = {"kernel_shape": [2, 2], "strides": [2, 2]}
# The operator, its further inputs, its attributes, and its formula.
OPERATORS = [
    ("Sigmoid", [], {}, device.sigmoid),
    ("Softplus", [], {}, device.softplus),
    ("Mish", [], {}, lambda x: h(x * h(np.tanh(device.softplus(x))))),
    ("Swish", [], {}, lambda x: h(x * device.sigmoid(x))),
    ("Gelu", [], {}, device.gelu),
    ("Gelu", [], {"approximate": "tanh"}, gelu_by_tanh),
    ("Elu", [], {"alpha": 0.7}, lambda x: device.elu(x, 0.7)),
    ("Selu", [], {}, lambda x: h(device.elu(x, 1.67326319) * h(1.05070102))),
    ("Softsign", [], {}, lambda x: h(x / h(1 + abs(x)))),
    ("HardSigmoid", [], {}, lambda x: ramp(x, 0.2)),
    ("HardSwish", [], {}, lambda x: h(x * ramp(x, 1 / 6))),
    ("Mean", ["x", "x"], {}, lambda x: h(h(h(x + x) + x) / 3)),
    ("Softmax", [], {}, device.softmax),
    ("LogSoftmax", [], {}, device.log_softmax),
    ("ReduceSum", [LAST], {}, device.total),
    ("ReduceMean", [LAST], {}, device.mean),
    ("ReduceMean", [], {"keepdims": 0}, lambda x: device.mean(x, None).reshape(())),
    ("ReduceSumSquare", [LAST], {}, lambda x: device.total(h(x * x))),
    ("ReduceL2", [LAST], {}, lambda x: h(np.sqrt(device.total(h(x * x))))),
    ("ReduceLogSum", [LAST], {}, lambda x: h(np.log(device.total(x)))),
    ("ReduceLogSumExp", [LAST], {}, lambda x: h(np.log(device.total(h(np.exp(x)))))),
    ("GlobalAveragePool", [], {}, lambda x: device.mean(x, (2, 3))),
    ("GlobalLpPool", [], {}, lambda x: h(np.sqrt(device.total(h(x * x), (2, 3))))),
    ("AveragePool", [], POOL | {"pads": [1] * 4}, padded_average),
    ("LpPool", [], POOL | {"p": 3}, lambda x: h(h(windows(h(abs(x) ** 3)).sum(-1)) ** (1 / 3))),
    ("LayerNormalization", [ROW], {}, device.layer_norm),
    ("RMSNormalization", [ROW], {"epsilon": 1e-3}, lambda x: device.rms_norm(x, epsilon=1e-3)),
    ("InstanceNormalization", [CHANNELS, 0 * CHANNELS], {}, lambda x: device.layer_norm(x, (2, 3))),
    (
        "GroupNormalization",
        [CHANNELS, 0 * CHANNELS],
        {"num_groups": 2},
        lambda x: device.layer_norm(x.reshape(2, -1)).reshape(SHAPE),
    ),
    ("LpNormalization", [], {}, unit_length),
    ("MeanVarianceNormalization", [], {}, variance_norm),
    ("LRN", [], {"size": 3, "alpha": 0.5}, local_response),
    (
        "SkipLayerNormalization",
        ["x", ROW],
        {"domain": "com.microsoft"},
        lambda x: device.layer_norm(h(x + x)),
    ),
    (
        "MatMul",
        [np.eye(8, dtype=np.float32) * 3e-5 + np.eye(8, k=1, dtype=np.float32)],
        {},
        lambda x: x @ np.eye(8, k=1),
    ),
    ("Transpose", [], {}, lambda x: x.T),
]


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator[0])
def test_an_operator_follows_its_formula_in_half(plumb, operator):
    op_type, more, attributes, formula = operator
    net = ModelBuilder()
    result = net.op(op_type, net.input("x", SHAPE), *more, **attributes)
    graph = onnx.helper.make_graph(
        net.nodes, "one", net.inputs, [value_info(result, np.float32, None)], net.initializers
    )
    opsets = [onnx.helper.make_opsetid("", 24), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets)
    onnx.save(model, plumb.folder / "model.onnx")
    # From values that are flushed, through ordinary ones, to those whose squares and sums overflow.
    unit = np.random.default_rng(1).uniform(-0.5, 1, SHAPE)
    samples = [np.float32(unit * size) for size in (1e-4, 1e-2, 1, 14, 400, 6e4)]
    np.save(plumb.folder / "x.npy", np.stack(samples))
    results = plumb.run_files("model.onnx", "--input", "x.npy", *FP16, *HALF)
    for x, found in zip(samples, results.values(), strict=True):
        with np.errstate(all="ignore"):
            wanted = formula(h(x))
        # A library's exp may fall on the other side of a rounding.
        np.testing.assert_allclose(found[result], wanted, rtol=2e-3, equal_nan=True)
        assert np.sum((found[result] != wanted) & np.isfinite(wanted)) <= wanted.size / 50


def test_a_long_mean_divides_by_an_exact_count(plumb):
    net = ModelBuilder()
    model = net.save(
        plumb.folder / "m.onnx",
        net.op("GlobalAveragePool", net.input("x", [1, 1, 512, 256]), name="y"),
    )
    x = np.full((1, 1, 512, 256), 0.25, np.float32)
    assert plumb.run(model, {"x": x}, *FP16, *HALF)["y"] == 0.25
    assert plumb.run(model, {"x": 2 * x}, *FP16, *HALF)["y"] == np.inf
    # Term by term, the sum stops growing at 512.
    assert plumb.run(model, {"x": x}, *FP16, *HALF, "--accumulate", "fp16")["y"] == 2**-8


def test_a_batch_norm_is_folded_before_it_is_rounded(plumb):
    net = ModelBuilder()
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    norm = net.op(
        "BatchNormalization",
        net.input("x", [1, 1]),
        one,
        zero,
        zero,
        zero,
        epsilon=2.0**-16,
        name="y",
    )
    model = net.save(plumb.folder / "m.onnx", norm)
    assert plumb.run(model, {"x": np.float32([[0.5]])}, *FP16, *HALF)["y"] == 128
