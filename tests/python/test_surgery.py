"""Cuts and replacements by name, judged by ONNX Runtime."""

import numpy as np
import onnx
import pytest
from models import ModelBuilder, run_onnxruntime

IMAGE = np.random.default_rng(0).normal(size=(1, 3, 4, 2)).astype(np.float32)


def upsample(net, x, scope, shape):
    """Doubles height and width, channels last, with reshapes and concatenations alone."""
    _, height, width, channels = shape
    x = net.op("Reshape", x, np.array([-1, height, 1, width, 1, channels]), name=f"{scope}/Reshape")
    x = net.op("Concat", x, x, axis=4, name=f"{scope}/concat")
    x = net.op("Concat", x, x, axis=2, name=f"{scope}/concat_1")
    doubled = np.array([-1, 2 * height, 2 * width, channels])
    return net.op("Reshape", x, doubled, name=f"{scope}/Reshape_1")


def detector(path, opset=11):
    net = ModelBuilder(opset)
    x = net.op("Relu", net.input("x", ["batch", 3, 4, 2]), name="stem")
    x = upsample(net, x, "neck/upsample", (1, 3, 4, 2))
    x = upsample(net, x, "neck/upsample_1", (1, 6, 8, 2))
    x = net.op("MatMul", x, net.weights(2, 5), name="head")
    return net.save(path, net.op("Sigmoid", x, name="scores"))


def convert(plumb, model, *flags):
    """Without data, a replacement is tried on random inputs, which is inconclusive."""
    status = 3 if "--replace" in flags and "--input" not in flags else 0
    reply = plumb("convert", model, "-o", "out.onnx", *flags).expect(status)
    onnx.checker.check_model(plumb.folder / "out.onnx", full_check=True)
    return onnx.load(plumb.folder / "out.onnx").graph, reply


def assert_same_outputs(original, edited, inputs):
    actual = run_onnxruntime(edited, inputs)
    for name, expected in run_onnxruntime(original, inputs).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-5, atol=1e-6)


def sizes(info):
    return [dim.dim_value or None for dim in info.type.tensor_type.shape.dim]


@pytest.mark.parametrize("pattern", ["upsample", "upsample*", "neck/upsample/", "*/up?ample*"])
def test_every_scope_becomes_one_resize(plumb, tmp_path, pattern):
    model = detector(tmp_path / "model.onnx")
    graph, reply = convert(plumb, model, "--replace", f"{pattern}=Resize(mode=nearest)")
    assert [node.op_type for node in graph.node] == [
        "Relu",
        "Resize",
        "Resize",
        "MatMul",
        "Sigmoid",
    ]
    assert [(each["block"], each["sqnr_db"]) for each in reply.report["replaced"]] == [
        ("neck/upsample", 200),
        ("neck/upsample_1", 200),
    ]
    assert_same_outputs(model, tmp_path / "out.onnx", {"x": np.concatenate([IMAGE, -IMAGE])})


@pytest.mark.parametrize(
    ("replacement", "phrase"),
    [("Resize(mode=linear)", "agrees to only"), ("Identity", "another shape")],
)
def test_a_wrong_replacement_is_named_and_not_written(plumb, tmp_path, replacement, phrase):
    model = detector(tmp_path / "model.onnx")
    reply = plumb("convert", model, "--replace", f"upsample_1={replacement}", "-o", "out.onnx")
    assert [node for _, node in reply.expect(1, phrase).causes] == ["neck/upsample_1"]
    assert not (tmp_path / "out.onnx").exists()


def test_a_replacement_takes_the_blocks_own_constants(plumb, tmp_path):
    net = ModelBuilder(opset=13)
    x = net.input("x", [1, 3, 4, 2])
    for scope in ("a/norm", "b/norm"):
        mean = net.op("ReduceMean", x, axes=[-1], name=f"{scope}/mean")
        centred = net.op("Sub", x, mean, name=f"{scope}/sub")
        square = net.op("Mul", centred, centred, name=f"{scope}/square")
        variance = net.op("ReduceMean", square, axes=[-1], name=f"{scope}/variance")
        floored = net.op("Add", variance, 0.01, name=f"{scope}/add")
        unit = net.op(
            "Div", centred, net.op("Sqrt", floored, name=f"{scope}/sqrt"), name=f"{scope}/div"
        )
        gain = net.constant(net.random.normal(size=2).astype(np.float32), f"{scope}/gamma")
        x = net.op("Mul", unit, gain, name=scope)
    model = net.save(tmp_path / "model.onnx", x)
    rule = "norm=LayerNormalization(#0, gamma, epsilon=0.01)"
    graph, reply = convert(plumb, model, "--replace", rule)
    assert [node.op_type for node in graph.node] == ["LayerNormalization"] * 2
    assert reply.report["opset"] == 17
    assert_same_outputs(model, tmp_path / "out.onnx", {"x": IMAGE})


def test_nodes_without_a_scope_form_blocks_by_connection(plumb, tmp_path):
    net = ModelBuilder()
    x = net.input("x", [1, 3, 4, 2])
    for layer in range(2):
        gate = net.op("HardSigmoid", x, alpha=1 / 6, name=f"swish{layer}_gate")
        x = net.op("Neg", net.op("Mul", x, gate, name=f"swish{layer}_product"))
    model = net.save(tmp_path / "model.onnx", x)
    graph, _ = convert(plumb, model, "--replace", "swish*=HardSwish")
    assert [node.op_type for node in graph.node] == ["HardSwish", "Neg"] * 2


@pytest.mark.parametrize(
    ("rule", "phrase"),
    [
        ("upsample", "PATTERN=OPERATOR"),
        ("nothing=Relu", "no scope or node matches"),
        ("upsample=Enlarge", "not supported"),
        ("upsample=Resize(colour=red)", "colour"),
        ("upsample=Add(#0, #1)", "no input #1"),
        ("upsample=Mul(#0, gamma)", "end in 'gamma'"),
        ("upsample=Resize(#0, _, [1.0, 2.0)", "closing ]"),
    ],
)
def test_a_mistaken_rule_is_explained(plumb, tmp_path, rule, phrase):
    model = detector(tmp_path / "model.onnx")
    plumb("convert", model, "--replace", rule, "-o", "out.onnx").expect(2, phrase)


def test_a_cut_computes_what_the_middle_of_the_model_did(plumb, tmp_path):
    model = detector(tmp_path / "model.onnx")
    middle = "neck/upsample/Reshape_1"
    convert(plumb, model, "--add-output", middle, "--add-output", "head")
    probed = run_onnxruntime(tmp_path / "out.onnx", {"x": IMAGE})
    assert list(probed) == ["scores", middle, "head"]

    graph, _ = convert(plumb, model, "--from", middle, "--output", "head")
    assert [(each.name, sizes(each)) for each in graph.input] == [(middle, [None, 6, 8, 2])]
    cut = run_onnxruntime(tmp_path / "out.onnx", {middle: probed[middle]})
    np.testing.assert_array_equal(cut["head"], probed["head"])


def test_a_cut_that_no_output_needs_is_refused(plumb, tmp_path):
    model = detector(tmp_path / "model.onnx")
    flags = ["--from", "stem", "--from", "head", "-o", "out.onnx"]
    plumb("convert", model, *flags).expect(2, "no output depends on 'stem'")


def test_fixed_shapes_let_their_arithmetic_fold(plumb, tmp_path):
    net = ModelBuilder()
    x = net.input("x", ["batch", 3, "height", 2])
    batch = net.op("Slice", net.op("Shape", x), np.array([0]), np.array([1]))
    flat = net.op("Reshape", x, net.op("Concat", batch, np.array([-1]), axis=0))
    model = net.save(tmp_path / "model.onnx", flat)

    graph, _ = convert(plumb, model, "--fold")
    assert len(graph.node) == 4
    graph, _ = convert(plumb, model, "--shape", "x=1x3x4x2", "--fold")
    assert [node.op_type for node in graph.node] == ["Reshape"]
    assert (sizes(graph.input[0]), sizes(graph.output[0])) == ([1, 3, 4, 2], [1, 24])
    assert_same_outputs(model, tmp_path / "out.onnx", {"x": IMAGE})
