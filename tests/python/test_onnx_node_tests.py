"""The operator tests that ship in the onnx package, each run through `plumb run`.

Every one must give the expected outputs, or be refused for a reason that is listed here.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

NODE_TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"

UNSUPPORTED_TYPES = {
    number
    for name, number in TensorProto.DataType.items()
    if name.startswith(("STRING", "COMPLEX", "FLOAT8E8M0", "FLOAT4"))
    or name.endswith(("FNUZ", "INT2"))
}

# How `plumb run` saves the types that NumPy lacks.
SAVED_AS = {
    "bfloat16": np.float32,
    "float8_e4m3fn": np.float32,
    "float8_e5m2": np.float32,
    "int4": np.int8,
    "uint4": np.uint8,
}

# The start of a test's name, and why it is refused though its inputs and outputs are supported.
KNOWN_REFUSALS = {
    "bernoulli": "random",
    "image_decoder": "decodes picture files",
    "not_2d": "opset 1",
    "not_3d": "opset 1",
    "not_4d": "opset 1",
    "training_dropout": "random",
}
NOT_RANDOM_AFTER_ALL = "training_dropout_zero_ratio"
# They run, but what they expect was drawn by NumPy. test_noise.py judges plumb's own draws.
DRAWN = {"bernoulli_expanded", "bernoulli_double_expanded", "bernoulli_seed_expanded"}

# Relative and absolute. The expected values of narrow tests were rounded after every NumPy step.
TOLERANCES = {"float16": (4e-3, 2e-3), "bfloat16": (3e-2, 2e-2)}
DEFAULT_TOLERANCE = (1e-3, 2e-6)


def reason_to_refuse(name, graph):
    for value in [*graph.input, *graph.output]:
        if not value.type.HasField("tensor_type"):
            return "sequences, maps and optional values"
        if value.type.tensor_type.elem_type in UNSUPPORTED_TYPES:
            return "an element type"
    if any(node.domain.startswith("ai.onnx.") for node in graph.node):
        return "an operator for training or classical machine learning"
    if name.startswith(NOT_RANDOM_AFTER_ALL):
        return None
    return next((why for start, why in KNOWN_REFUSALS.items() if name.startswith(start)), None)


def assert_matches(actual, expected):
    assert actual.shape == expected.shape
    assert actual.dtype == SAVED_AS.get(expected.dtype.name, expected.dtype)
    if actual.dtype.kind in "biu" or expected.itemsize == 1:
        np.testing.assert_array_equal(actual, expected.astype(actual.dtype))
    else:
        rtol, atol = TOLERANCES.get(expected.dtype.name, DEFAULT_TOLERANCE)
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


@pytest.mark.parametrize(
    "name", sorted({path.name.removeprefix("test_") for path in NODE_TESTS.iterdir()} - DRAWN)
)
def test_node(plumb, name):
    model = NODE_TESTS / f"test_{name}" / "model.onnx"
    data = model.with_name("test_data_set_0")
    graph = onnx.load(model).graph
    flags = ["--input", data, "--threads", 1]
    if reason_to_refuse(name, graph):
        error = plumb("run", model, "-o", "results", *flags).expect(2).report["error"]
        assert error["kind"] != "internal"
        return
    (outputs,) = plumb.run_files(model, *flags).values()
    for index, value in enumerate(graph.output):
        expected = numpy_helper.to_array(onnx.load_tensor(data / f"output_{index}.pb"))
        assert_matches(outputs[value.name], expected)
