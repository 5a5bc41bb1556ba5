"""What `convert` writes, judged by onnx.checker, ONNX Runtime and OpenVINO."""

import numpy as np
import onnx
import openvino
import pytest
from models import ModelBuilder, run_onnxruntime, sqnr_db, value_info
from onnx import helper

SHAPE = (2, 4, 6, 6)
X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)


def convert(plumb, model, *flags):
    path = plumb.fresh_path("converted", ".onnx")
    plumb("convert", model, "-o", path, *flags).expect(0)
    onnx.checker.check_model(path, full_check=True)
    return path


def opset_of(path):
    return next(entry.version for entry in onnx.load(path).opset_import if not entry.domain)


def assert_same_results(expected, actual, least_db=100):
    assert list(expected) == list(actual)
    for name, values in expected.items():
        assert values.dtype == actual[name].dtype
        assert sqnr_db(values, actual[name]) >= least_db


CHANNELS = np.array([1, 2, 3, 4], np.float32)
GRID = np.linspace(-1, 1, 36, dtype=np.float32).reshape(2, 3, 3, 2)
REGIONS = [np.array([[0.5, 1, 4, 5]], np.float32), np.array([1])]
NOTHING = np.zeros(0, np.float32)

# An operator as an early opset spells it: opset, type, inputs after the first, attributes.
EARLY_SPELLINGS = [
    (7, "BatchNormalization", [CHANNELS] * 4, {"spatial": 1}),
    (7, "Clip", [], {"min": -0.5, "max": 0.5}),
    (7, "Clip", [], {"max": 0.5}),
    (7, "Dropout", [], {"ratio": 0.3}),
    (7, "Pad", [], {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "value": 1.5}),
    (7, "Slice", [], {"starts": [1, -4], "ends": [3, 99], "axes": [1, 3]}),
    (7, "Split", [], {"axis": 1, "split": [1, 3], "outputs": 2}),
    (7, "Split", [], {"axis": 1, "outputs": 2}),
    (7, "TopK", [], {"k": 2, "outputs": 2}),
    (7, "Unsqueeze", [], {"axes": [0, 2]}),
    (7, "Squeeze", [], {}),
    (7, "ReduceSum", [], {"axes": [1], "keepdims": 0}),
    (7, "ReduceMean", [], {"axes": [2, 3]}),
    (7, "ReduceMax", [], {}),
    (7, "Softmax", [], {}),
    (7, "LogSoftmax", [], {"axis": 3}),
    (11, "Hardmax", [], {"axis": -2}),
    (7, "Upsample", [], {"scales": [1.0, 1.0, 2.0, 3.0]}),
    (9, "Upsample", [[1.0, 1.0, 2.0, 1.5]], {"mode": "linear"}),
    (9, "Scatter", [np.ones((1, 1, 1, 1), np.int64), X[:1, :1, :1, :1]], {"axis": 2}),
    (10, "Resize", [[1.0, 1.0, 1.7, 2.5]], {}),
    (10, "Resize", [[1.0, 1.0, 0.7, 0.6]], {}),
    (11, "Resize", [NOTHING, NOTHING, np.array([2, 4, 9, 5])], {"mode": "linear"}),
    (10, "RoiAlign", REGIONS, {"output_height": 2, "output_width": 2}),
    (16, "GridSample", [GRID], {"mode": "bicubic"}),
]


@pytest.mark.parametrize("spelling", EARLY_SPELLINGS, ids=lambda each: f"{each[1]}-{each[0]}")
def test_a_raised_opset_computes_the_same(plumb, tmp_path, spelling):
    opset, op_type, inputs, attributes = spelling
    net = ModelBuilder(opset)
    results = net.op(op_type, net.input("x", SHAPE), *inputs, **attributes)
    model = net.save(tmp_path / "m.onnx", *np.atleast_1d(results))
    expected = run_onnxruntime(model, {"x": X})
    for later in (version for version in (9, 10, 11, 13, 18, 21) if version > opset):
        raised = convert(plumb, model, "--opset", later)
        assert opset_of(raised) == later
        assert_same_results(expected, run_onnxruntime(raised, {"x": X}))


def test_what_cannot_be_respelled_is_refused_and_nothing_is_written(plumb, tmp_path):
    net = ModelBuilder(10)
    resized = net.op("Resize", net.input("x", SHAPE), [1.0, 1.0, 0.7, 1.7], name="both_ways")
    model = net.save(tmp_path / "m.onnx", resized)
    (tmp_path / "out.onnx").write_text("earlier")
    plumb("convert", model, "--opset", 13, "-o", "out.onnx").expect(2, "'both_ways'", "no equal")
    plumb("convert", model, "--opset", 9, "-o", "out.onnx").expect(2, "opsets 10 to")
    assert (tmp_path / "out.onnx").read_text() == "earlier"


def classifier(opset):
    net = ModelBuilder(opset)
    x = net.op("Conv", net.input("x", ["batch", 4, 6, 6]), net.weights(4, 4, 3, 3, deviation=0.2))
    x = net.op("Relu", net.op("BatchNormalization", x, *[CHANNELS] * 4))
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net, net.op("Softmax", net.op("Gemm", x, net.weights(4, 3), net.weights(3)))


@pytest.mark.parametrize(("precision", "least_db"), [("fp32", 100), ("fp16", 40)])
def test_names_metadata_and_bindings_survive(plumb, tmp_path, precision, least_db):
    net, output = classifier(11)
    source = net.build(output)
    source.producer_name, source.doc_string, source.model_version = "trainer", "Birds.", 3
    helper.set_model_props(source, {"labels": "wren, owl, kea"})
    onnx.save(source, tmp_path / "m.onnx")
    path = convert(plumb, tmp_path / "m.onnx", "--precision", precision)

    written = onnx.load(path)
    for field in ("producer_name", "doc_string", "model_version", "metadata_props", "opset_import"):
        assert getattr(written, field) == getattr(source, field)
    assert written.graph.input == source.graph.input
    assert written.graph.output == source.graph.output
    assert {"Conv_0", "Gemm_5"} <= {node.name for node in written.graph.node}
    expected = run_onnxruntime(tmp_path / "m.onnx", {"x": X})
    assert_same_results(expected, run_onnxruntime(path, {"x": X}), least_db)
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert sqnr_db(expected[output], compiled(X)[0]) >= least_db


def test_a_cut_gets_the_shape_that_onnx_demands(plumb, tmp_path):
    net, output = classifier(13)
    model = net.build(output)
    del model.graph.value_info[:]
    onnx.save(model, tmp_path / "m.onnx")
    path = convert(plumb, tmp_path / "m.onnx", "--output", "Relu_2")
    assert run_onnxruntime(path, {"x": X})["Relu_2"].shape == (2, 4, 4, 4)


def allows_bfloat16(op_type, opset):
    schema = onnx.defs.get_schema(op_type, opset)
    return "tensor(bfloat16)" in schema.type_constraints[0].allowed_type_strs


def unary_operators():
    """All that ONNX defines with one float input, and no attribute that must be given."""
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    names -= {"Bernoulli", "Multinomial", "Optional", "Det", "EyeLike", "Resize"}
    for name in sorted(names):
        if onnx.defs.has(name, 13) and not name.startswith(("Random", "Sequence", "SplitTo")):
            schema = onnx.defs.get_schema(name, 13)
            takes_floats = bool(schema.inputs) and "tensor(float)" in schema.inputs[0].types
            needs_more = any(attribute.required for attribute in schema.attributes.values())
            if schema.min_input == schema.min_output == 1 and takes_floats and not needs_more:
                yield name


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("opset", [13, 16, 22])
def test_narrow_types_are_valid_for_every_operator_in_any_opset(plumb, tmp_path, precision, opset):
    net = ModelBuilder(13)
    x = net.op("Abs", net.input("x", SHAPE))
    # The checker fails on this one's default axes.
    attributes = {"MeanVarianceNormalization": {"axes": [0, 2, 3]}}
    results = [net.op(name, x, **attributes.get(name, {})) for name in unary_operators()]
    results += [net.op(name, x, x) for name in ("Pow", "PRelu", "Equal", "GreaterOrEqual")]
    results += [net.op("Einsum", x, x, equation="abij,abjk->abik")]
    results += [net.op("CumSum", x, 1), *net.op("TopK", x, np.array([2]), outputs=2)]
    assert len(results) > 60
    model = net.save(tmp_path / "m.onnx", *results)
    assert opset_of(convert(plumb, model, "--precision", precision, "--opset", opset)) == opset


@pytest.mark.parametrize("op_type", ["Relu", "LeakyRelu", "Softplus"])
def test_bfloat16_raises_the_opset_no_further_than_it_must(plumb, tmp_path, op_type):
    net = ModelBuilder(11)
    model = net.save(tmp_path / "m.onnx", net.op(op_type, net.input("x", SHAPE)))
    first = next(opset for opset in range(11, 24) if allows_bfloat16(op_type, opset))
    assert opset_of(convert(plumb, model, "--precision", "bf16")) == first


@pytest.mark.parametrize(("precision", "least_db"), [("fp32", 100), ("fp16", 40)])
def test_bodies_capture_again_and_share_their_weights(plumb, tmp_path, precision, least_db):
    def branch(op_type):
        nodes = [
            helper.make_node("MatMul", ["hidden", "w"], ["product"]),
            helper.make_node(op_type, ["product", "x"], ["result"]),
            helper.make_node("Identity", ["hidden"], ["same"]),
        ]
        outputs = [value_info(name, np.float32, [2, 32]) for name in ("result", "same")]
        return helper.make_graph(nodes, op_type, [], outputs)

    net = ModelBuilder(13)
    net.constant(net.random.normal(size=(32, 32)).astype(np.float32), "w")
    net.op("Tanh", net.input("x", [2, 32]), name="hidden")
    choice = net.input("choice", [], np.bool_)
    results = net.op("If", choice, then_branch=branch("Add"), else_branch=branch("Mul"), outputs=2)
    model = net.save(tmp_path / "m.onnx", *results)
    path = convert(plumb, model, "--precision", precision, "--opset", 16)

    assert path.stat().st_size < 32 * 32 * (4 if precision == "fp32" else 2) + 2000
    for choice in (True, False):
        inputs = {"x": X.ravel()[:64].reshape(2, 32), "choice": np.array(choice)}
        assert_same_results(run_onnxruntime(model, inputs), run_onnxruntime(path, inputs), least_db)
    assert len(openvino.Core().read_model(path).outputs) == 2


@pytest.mark.parametrize("plugin", ["DCNv2", "Plugin"])
def test_a_dcn_plugin_becomes_standard_onnx(plumb, tmp_path, plugin):
    net = ModelBuilder(11)
    x, weights = net.input("x", SHAPE), net.weights(3, 4, 3, 3)
    if plugin == "DCNv2":
        offsets, mask = net.weights(2, 18, 4, 4), net.weights(2, 9, 4, 4)
        result = net.op(plugin, x, offsets, mask, weights, padding=0)
    else:
        result = net.op(plugin, x, net.weights(2, 27, 4, 4), weights, info='{"padding": 0}')
        net.nodes[-1].attribute.append(helper.make_attribute("name", "DCNv2"))
    model = net.save(tmp_path / "m.onnx", result)
    path = convert(plumb, model)
    assert opset_of(path) == 19
    assert_same_results(plumb.run(model, {"x": X}), run_onnxruntime(path, {"x": X}))
