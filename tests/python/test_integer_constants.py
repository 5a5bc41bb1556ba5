"""Quantized pointwise operators with a constant of every shape, judged by ONNX Runtime."""

import numpy as np
import pytest
from models import ModelBuilder, run_onnxruntime

SHAPE = (2, 3, 4, 5)
SINGLE = [(1,) * rank for rank in range(5)]
SEVERAL = [(5,), (4, 1), (3, 1, 1), (1, 3, 1, 1), (2, 1, 1, 1), (3, 1, 5), SHAPE]
STEP = np.float32(0.05)


def rounded(net, x, shape=()):
    scale, zero = np.full(shape, STEP), np.full(shape, 128, np.uint8)
    return net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero), scale, zero)


def applications(net, operator, x, constant):
    if operator == "Where":
        return [net.op("Where", net.op("Greater", x, constant), x, -constant)]
    if operator == "Pow":
        return [net.op("Pow", net.op("Abs", x), constant), net.op("Pow", constant, x)]
    if operator == "PRelu":
        return [net.op("PRelu", x, constant)] if constant.ndim <= len(SHAPE) else []
    return [net.op(operator, x, constant), net.op(operator, constant, net.op("Exp", x))]


@pytest.mark.parametrize("before", ["levels", "layer"])
@pytest.mark.parametrize(
    "operator", ["PRelu", "Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Sum", "Mean", "Where"]
)
def test_a_constant_may_have_any_shape(plumb, tmp_path, operator, before):
    net = ModelBuilder()
    x = rounded(net, net.input("x", SHAPE))
    if before == "layer":
        weights = net.random.integers(-9, 9, (3, 3, 1, 1), np.int8)
        x = net.op("Conv", x, net.op("DequantizeLinear", weights, np.float32(0.0613)))
    outputs = []
    for i, shape in enumerate([*SINGLE, *SEVERAL, (1,) * 5]):
        constant = net.random.uniform(0.2, 1.5, shape).astype(np.float32)
        for y in applications(net, operator, x, constant):
            outputs.append(rounded(net, y, SINGLE[i % 2]))
    path = net.save(tmp_path / "m.onnx", *outputs)
    inputs = {"x": net.random.normal(0, 2, SHAPE).astype(np.float32)}
    actual = plumb.run(path, inputs)
    for name, expected in run_onnxruntime(path, inputs).items():
        assert actual[name].shape == expected.shape
        # A near tie may round the other way.
        np.testing.assert_allclose(actual[name], expected, atol=1.01 * STEP)
        assert (actual[name] != expected).mean() < 0.05
