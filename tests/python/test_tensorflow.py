"""Frozen TensorFlow graphs, judged by worked values, OpenCV and ONNX Runtime."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from graph_def import Field, GraphDef, Type, dims, tensor
from tensorflow_cases import CASES, IMAGE, ONES, convolved, noise

FLOAT = Type("float32")


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def run(plumb, graph, inputs, *flags):
    return plumb.run(graph.save(plumb.fresh_path("model", ".pb")), inputs, *flags)


def converted(plumb, graph, *flags):
    path = plumb.fresh_path("model", ".onnx")
    plumb("convert", graph.save(path.with_suffix(".pb")), "-o", path, *flags).expect(0)
    return onnx.load(path)


def run_onnxruntime(model, inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("known", ["all", "all but batch", "rank", "nothing"])
@pytest.mark.parametrize("name", CASES)
def test_operators_give_worked_values_here_and_in_onnxruntime(plumb, name, known):
    case = CASES[name]
    shapes = {"all": case.shape, "rank": [None] * len(case.shape), "nothing": None}
    shape = shapes.get(known, [None, *case.shape[1:]])
    graph, value = GraphDef(), noise(*case.shape)
    result, expected = case.build(graph, graph.input(shape), value)
    graph.Identity(result, name="y")
    if case.needs_sizes and known in ("rank", "nothing"):
        model = graph.save(plumb.folder / "model.pb")
        np.save(plumb.folder / "x.npy", value)
        error = plumb("run", model, "--input", "x.npy", "-o", "out").expect(2).report["error"]
        assert error["kind"] != "internal"
        return
    assert_close(run(plumb, graph, {"x": value})["y"], expected)
    model = converted(plumb, graph)
    if known != "nothing":
        onnx.checker.check_model(model, full_check=True)
    assert_close(run_onnxruntime(model, {"x": value})[0], expected)


def small_network(shape=(None, 16, 16, 3)):
    """Convolutions with each spelling of batch normalization, a residual and a classifier."""
    g = GraphDef()
    scale, shift, mean, variance = noise(4, 8) ** 2 + 0.5
    layout = {"data_format": "NHWC", "padding": "SAME"}
    x = g.Conv2D(g.input(shape), noise(3, 3, 3, 8), strides=[1, 2, 2, 1], name="stem", **layout)
    x = g.FusedBatchNorm(
        x, scale, shift, mean, variance, is_training=False, epsilon=1e-3, name="bn"
    )
    x = g.Relu6(x, name="stem/relu")
    y = g.DepthwiseConv2dNative(x, noise(3, 3, 8, 1), strides=ONES, name="depthwise", **layout)
    factor = g.Mul(g.Rsqrt(g.Add(variance, 1e-3)), scale)
    y = g.Add(g.Mul(y, factor, name="scaled"), g.Sub(shift, g.Mul(mean, factor)))
    y = g.BiasAdd(g.Conv2D(g.Relu(y), noise(1, 1, 8, 8) / 8, strides=ONES, **layout), shift)
    y = g.Mean(g.Add(x, y, name="sum"), [1, 2], keep_dims=False)
    g.Softmax(g.BiasAdd(g.MatMul(y, noise(8, 5) / 8, name="dense"), noise(5)), name="scores")
    return g


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_a_network_agrees_with_opencv(plumb, tmp_path, suffix):
    graph, x = small_network(), noise(1, 16, 16, 3)
    peer = cv2.dnn.readNetFromTensorflow(str(graph.save(tmp_path / "peer.pb")))
    peer.setInput(x.transpose(0, 3, 1, 2))
    outputs = plumb.run(graph.save(tmp_path / f"model{suffix}"), {"x": x})
    assert list(outputs) == ["scores"]
    assert_close(outputs["scores"], peer.forward())


def test_an_export_has_one_transpose_and_folded_normalizations(plumb):
    nodes = converted(plumb, small_network()).graph.node
    expected = "Transpose Conv Clip Conv Relu Conv Add ReduceMean Gemm Softmax"
    assert [node.op_type for node in nodes] == expected.split()
    assert {"stem", "depthwise", "sum", "dense", "scores"} <= {node.name for node in nodes}


@pytest.mark.parametrize("shape", [IMAGE, [None, *IMAGE[1:]]])
def test_space_to_batch_becomes_one_dilated_convolution(plumb, shape):
    graph = GraphDef()
    CASES["conv_atrous-fused"].build(graph, graph.input(shape), noise(*IMAGE))
    nodes = converted(plumb, graph).graph.node
    assert [node.op_type for node in nodes] == ["Transpose", "Conv", "Transpose"]


def test_any_tensor_comes_back_in_its_own_layout_under_the_name_given(plumb):
    x = noise(3, 16, 16, 3)
    names = ["stem:0", "stem", "bn", "stem/relu", "stem/relu:nchw", "x:0", "scores:0"]
    outputs = run(plumb, small_network(), {"x:0": x}, *(f"--output={name}" for name in names))
    assert list(outputs) == names
    assert_close(outputs["stem"], convolved(x, noise(3, 3, 3, 8), 2))
    assert_close(outputs["stem:0"], outputs["stem"])
    assert_close(outputs["stem/relu"], outputs["bn"].clip(0, 6))
    assert_close(outputs["stem/relu:nchw"], outputs["stem/relu"].transpose(0, 3, 1, 2))
    assert_close(outputs["x:0"], x)
    assert_close(outputs["scores:0"], run(plumb, small_network(), {"x": x})["scores"])


def test_flags_take_either_spelling_of_an_input(plumb, tmp_path):
    model = small_network().save(tmp_path / "model.pb")
    np.save(tmp_path / "x.npy", noise(2, 16, 16, 3))
    (outputs,) = plumb.run_files(model, "--input", "x:0=x.npy", "--shape", "x:0=2x16x16x3").values()
    assert outputs["scores"].shape == (2, 5)


def test_a_placeholder_without_a_shape_takes_it_from_its_reader(plumb):
    model = converted(plumb, small_network(shape=None))
    onnx.checker.check_model(model, full_check=True)
    sizes = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    assert sizes == [0, 0, 0, 3]


@pytest.mark.parametrize("has_default", [False, True])
def test_a_training_flag_is_fixed_at_false(plumb, tmp_path, has_default):
    g = GraphDef()
    x = g.input([3])
    if has_default:
        flag = g.PlaceholderWithDefault(True, name="is_training", dtype=Type("bool"))
    else:
        flag = g.input([], "is_training", "bool")
    choice = g.Switch(flag, flag)
    if_false, if_true = g.Identity(choice), g.Identity(f"{choice}:1")
    data = g.Switch(x, g.Identity(flag))
    training = g.SomeTrainingOperator(f"{data}:1", name="training")
    inference = g.Mul(data, g.constant(2.0, f"^{if_false}"))
    shifts = g.constant(1.0, f"^{if_false}"), g.constant(100.0, f"^{if_true}")
    g.Add(g.Merge(training, inference), g.Merge(*shifts), name="y")
    outputs = run(plumb, g, {"x": np.float32([1, 2, 3])})
    assert list(outputs) == ["y"]
    assert_close(outputs["y"], [3, 5, 7])
    model = g.save(tmp_path / "model.pb")
    plumb("inspect", model).expect(0, "'is_training' was taken for a training flag")
    plumb("inspect", model, "--output", "training").expect(2, "inference does not take")


def test_defaults_assertions_and_savers_are_not_inputs_or_outputs(plumb):
    g = GraphDef()
    x = g.input([3])
    message = g.Const(dtype=Type("string"), value=tensor("string", []))
    guard = g.Assert(g.All(g.Greater(x, 0.0), [0]), message)
    keep = g.PlaceholderWithDefault(1.0, dtype=FLOAT)
    g.RealDiv(x, keep, f"^{guard}", name="y")
    g.Identity(message, name="save/control_dependency")
    g.input([2], "labels")
    g.nodes.reverse()
    outputs = run(plumb, g, {"x": np.float32([1, 2, 3])})
    assert list(outputs) == ["y"]
    assert_close(outputs["y"], [1, 2, 3])


def test_select_chooses_rows_by_a_vector_and_refuses_to_guess_whether_it_is_one(plumb):
    def choosing(shape):
        g = GraphDef()
        x = g.input([2, 2])
        g.Select(g.input(shape, "rows", "bool"), x, g.Neg(x), name="y")
        return g

    inputs = {"x": np.float32([[1, 2], [3, 4]]), "rows": np.array([True, False])}
    assert_close(run(plumb, choosing([2]), inputs)["y"], [[1, 2], [-3, -4]])
    unknown = choosing(None).save(plumb.folder / "unknown.pb")
    plumb("build", unknown, "-o", "m.plumb").expect(2, "how many axes")


def test_dropout_is_removed(plumb):
    g = GraphDef()
    x, keep = g.input([3]), g.input([], "keep_prob")
    mask = g.Floor(g.Add(keep, g.Add(g.Mul(g.RandomUniform(g.Shape(x)), 1.0), 0.0)))
    g.Neg(g.Mul(g.RealDiv(x, keep, name="dropout/div"), mask, name="dropout/mul"), name="y")
    assert_close(run(plumb, g, {"x": np.float32([1, 2, 3])})["y"], [-1, -2, -3])


def test_flattening_an_open_batch_leaves_no_arithmetic_on_shapes(plumb):
    g = GraphDef()
    x = g.Conv2D(g.input([None, 7, 8, 4]), noise(1, 1, 4, 6), strides=ONES, padding="SAME")
    batch = g.StridedSlice(g.Shape(x), [0], [1], [1], shrink_axis_mask=1)
    g.Reshape(x, g.Pack(batch, -1, 2))
    model = converted(plumb, g)
    assert len(model.graph.node) == 4
    sizes = [dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim]
    assert sizes == [0, 168, 2]
    expected = convolved(noise(*IMAGE), noise(1, 1, 4, 6)).reshape(2, -1, 2)
    assert_close(run_onnxruntime(model, {"x": noise(*IMAGE)})[0], expected)


def test_a_cut_is_in_tensorflows_layout(plumb):
    flags = ["--output=stem", "--output=sum", "--output=scores"]
    whole = run(plumb, small_network(), {"x": noise(1, 16, 16, 3)}, *flags)
    model = converted(plumb, small_network(), "--from", "stem:0", "--add-output", "sum")
    scores, total = run_onnxruntime(model, {"stem:0": whole["stem"]})
    assert_close(scores, whole["scores"])
    assert_close(total, whole["sum"])


def test_an_upsampling_scope_between_layers_is_replaced_by_resize(plumb):
    g, value, w = GraphDef(), noise(*IMAGE), noise(1, 1, 4, 4)
    x = g.Conv2D(g.input(IMAGE), w, strides=ONES, padding="SAME")
    x = g.Reshape(x, [-1, 7, 1, 8, 1, 4], name="upsample/apart")
    x = g.ConcatV2(x, x, 2, name="upsample/rows")
    x = g.ConcatV2(x, x, 4, name="upsample/columns")
    x = g.Reshape(x, [-1, 14, 16, 4], name="upsample/whole")
    g.Conv2D(x, w, strides=ONES, padding="SAME")
    model = converted(plumb, g, "--replace", "upsample=Resize(mode=nearest)", "--force")
    assert "Concat" not in [node.op_type for node in model.graph.node]
    expected = convolved(convolved(value, w).repeat(2, 1).repeat(2, 2), w)
    assert_close(run_onnxruntime(model, {"x": value})[0], expected)


def test_an_iterator_stands_for_the_inputs(plumb):
    g = GraphDef()
    shapes = [Field("shape", 7, dims([None, 2]))] * 2
    batch = g.IteratorGetNext(
        g.IteratorV2(), name="batch", output_types=[FLOAT, FLOAT], output_shapes=shapes
    )
    g.Sub(batch, f"{batch}:1", name="y")
    a, b = noise(2, 3, 2)
    assert_close(run(plumb, g, {"batch:0": a, "batch:1": b})["y"], a - b)


@pytest.mark.parametrize(
    ("mode", "type_name", "stored", "expected"),
    [
        ("MIN_COMBINED", "quint8", np.uint8([0, 1, 255]), [-1.03, -0.93, 24.47]),
        ("MIN_COMBINED", "qint8", np.int8([-128, -127, 127]), [-1.03, -0.93, 24.47]),
        ("MIN_FIRST", "quint8", np.uint8([0, 10, 255]), [-1.0, 0.0, 24.5]),
        ("SCALED", "qint8", np.int8([-127, 0, 127]), [-24.47, 0.0, 24.47]),
    ],
)
def test_quantized_weights(plumb, mode, type_name, stored, expected):
    g = GraphDef()
    weights = g.Dequantize(g.constant(stored, type_name=type_name), -1.03, 24.47, mode=mode)
    g.Mul(g.input([3]), weights, name="y")
    assert_close(run(plumb, g, {"x": np.ones(3, np.float32)})["y"], expected)


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_listed_constants_repeat_their_last_value(plumb, tmp_path, suffix):
    g = GraphDef()
    lists = [
        tensor("float32", [3], Field("float_val", 5, 1.5), Field("float_val", 5, -2.0)),
        tensor("float32", [2]),
        tensor("float16", [2], Field("half_val", 13, 0x3C00)),
        tensor("int8", [], Field("int_val", 7, -3)),
    ]
    parts = [g.Reshape(g.Cast(g.Const(value=value), DstT=FLOAT), [-1]) for value in lists]
    g.ConcatV2(g.input([1]), *parts, 0, name="y")
    outputs = plumb.run(g.save(tmp_path / f"model{suffix}"), {"x": np.float32([9])})
    assert_close(outputs["y"], [9, 1.5, -2, -2, 0, 0, 1, 1, -3])


def test_all_that_is_unsupported_is_listed_at_once(plumb, tmp_path):
    g = GraphDef()
    x = g.Relu(g.input(IMAGE), name="fine")
    y = g.Conv2D(g.Lgamma(x, name="first"), noise(1, 1, 4, 4), strides=ONES, padding="SAME")
    y = g.Relu(g.Mean(g.BiasAdd(y, noise(4)), [1]), slope=2.0, name="second")
    y = g.Add(y, g.VariableV2(name="third"))
    g.Switch(y, g.Any(g.Greater(x, 0.0), [0, 1, 2, 3]), name="fourth")
    g.Identity("fourth:1")
    model = g.save(tmp_path / "model.pb")
    phrases = ["Lgamma", "attribute 'slope' of Relu", "freeze the graph", "depends on data"]
    plumb("bench", model).expect(2, "'first'", "'second'", "'third'", "'fourth'", *phrases)
    plumb("bench", model, "--output", "fine", "--runs", 1).expect(0)


def test_check_and_fix_speak_in_the_graphs_own_names(plumb, tmp_path):
    g = GraphDef()
    x = g.Conv2D(g.input(IMAGE), noise(1, 1, 4, 4) * 300, strides=ONES, padding="SAME")
    energy = g.Sum(g.Square(x, name="norm/Square"), [3], keep_dims=True)
    g.Mul(x, g.Rsqrt(energy), name="y")
    np.save(tmp_path / "x.npy", noise(*IMAGE))
    flags = [g.save(tmp_path / "model.pb"), "--precision", "fp16", "--input", "x.npy"]
    assert plumb("check", *flags).expect(1).causes == [("overflow", "norm/Square")]
    plumb("fix", *flags, "-o", "fixed.onnx").expect(0)
    plumb("check", "fixed.onnx", "--reference", "model.pb", "--input", "x.npy").expect(0)


def test_a_scalar_of_unknown_rank_can_be_transposed(plumb):
    g = GraphDef()
    g.Transpose(g.Relu(g.input(None)), np.zeros(0, np.int32), name="y")
    assert run(plumb, g, {"x": np.float32(3)})["y"] == 3


def test_a_transposed_convolution_in_groups_is_refused(plumb, tmp_path):
    g = GraphDef()
    x = g.input([1, 5, 5, 4])
    g.Conv2DBackpropInput([1, 5, 5, 6], noise(1, 1, 3, 4), x, strides=ONES, padding="SAME")
    plumb("bench", g.save(tmp_path / "model.pb")).expect(2, "6 channels", "in groups")


def test_a_node_with_endless_attributes_is_refused(plumb, tmp_path):
    g = GraphDef()
    g.Relu(g.input(IMAGE), shapes=[Field("shape", 7, [])] * 2000)
    plumb("bench", g.save(tmp_path / "model.pb")).expect(2, "more than 1,024 attributes")


DAMAGE = {
    "which is not in the graph": lambda g: g.Relu("missing"),
    "has a cycle": lambda g: g.Relu(g.Add("x", "loop", name="loop")),
    "two nodes are named": lambda g: g.Relu("x", name="x"),
    "too few": lambda g: g.Add("x"),
    "but takes 1": lambda g: g.Relu("x", "x"),
    "positive sizes": lambda g: g.MaxPool("x", ksize=[1, 0, 1, 1], strides=ONES, padding="SAME"),
    "would take 8 GiB": lambda g: g.Add("x", g.Const(value=tensor("float32", [1 << 31]))),
    "must be from 1 to": lambda g: g.Split(0, "x", num_split=1 << 40),
    "must be a list of sizes": lambda g: g.Conv2DBackpropInput(
        np.zeros((4, 0), np.int32), noise(1, 1, 2, IMAGE[3]), "x", strides=ONES, padding="SAME"
    ),
    "looks like an output": lambda g: g.NoOp(),
}


@pytest.mark.parametrize("phrase", DAMAGE)
def test_damage_is_explained(plumb, tmp_path, phrase):
    graph = GraphDef()
    graph.input(IMAGE)
    DAMAGE[phrase](graph)
    plumb("inspect", graph.save(tmp_path / "model.pb")).expect(2, "model.pb", phrase)


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("saved_model.pb", b"\x08\x01\x12\x02\x0a\x00", "SavedModel"),
        ("model.ckpt.meta", b"\x0a\x04\x2a\x02\x31\x35", "checkpoint"),
        ("model.ckpt.data-00000-of-00001", bytes(40), "checkpoint"),
        ("model.keras", b"PK\x03\x04" + bytes(26) + b"metadata.json", "Keras model"),
        ("model.h5", b"\x89HDF\r\n", "Keras"),
        ("model.tflite", b"\x1c\0\0\0TFL3", "begins like a TFLite model"),
        ("model.uff", b"\x08\x01\x10\x01", "UFF"),
        ("model.xml", b'<?xml version="1.0"?>\n<net name="m" version="11">', "OpenVINO"),
        ("model.bin", b"ftrt" + bytes(20), "TensorRT engine"),
        ("model.pb", b"\x0a\x7f\x0a\x01x", "cut short"),
        ("model.pbtxt", b'node {\n  name: "x"\n  colour: 3\n}', "line 3"),
    ],
)
def test_other_files_are_recognized(plumb, tmp_path, name, content, phrase):
    (tmp_path / name).write_bytes(content)
    plumb("inspect", name).expect(2, phrase)
    if name == "saved_model.pb":
        plumb("inspect", tmp_path).expect(2, phrase)
