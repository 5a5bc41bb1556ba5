"""Checks that the tests of several importers share."""

import numpy as np
import onnx
import onnxruntime


def assert_same_outputs(actual, expected, tolerance=1e-4, levels=0):
    """Names, order, types and shapes are equal. Integers may be `levels` apart."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        rtol, atol = (tolerance, tolerance) if wanted.dtype.kind == "f" else (0, levels)
        got = actual[name].astype(float)
        np.testing.assert_allclose(got, wanted.astype(float), rtol, atol, err_msg=name)


def converted(plumb, model, *flags):
    """What `convert` writes, once it has passed ONNX's strictest check."""
    path = plumb.fresh_path("converted", ".onnx")
    plumb("convert", model, "-o", path, *flags).expect(0)
    result = onnx.load(path)
    onnx.checker.check_model(result, full_check=True)
    return result


def operators_of(model):
    return [node.op_type for node in model.graph.node]


def run_onnxruntime(model, inputs):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    # Without this, its products of bytes may saturate on processors that lack VNNI.
    settings.add_session_config_entry("session.x64quantprecision", "1")
    # Without this, it rounds the input of a product with compressed weights.
    settings.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    values = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})
    return {each.name: value for each, value in zip(session.get_outputs(), values, strict=True)}
