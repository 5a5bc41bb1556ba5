"""Reading ONNX files: the forms that exporters write, and damaged ones."""

import numpy as np
import onnx
import pytest
from foreign import real
from models import ModelBuilder, run_onnxruntime, value_info
from onnx import TensorProto, helper, numpy_helper

X = np.array([[1, -2, 3, -4]], np.float32)


def save(path, nodes, *, outputs=("y",), opset=17, functions=(), **graph):
    inputs = graph.pop("inputs", [value_info("x", np.float32, [1, 4])])
    infos = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    model = helper.make_model(
        helper.make_graph(nodes, "test", inputs, infos, **graph),
        opset_imports=opsets,
        functions=functions,
        ir_version=9,
    )
    path.write_bytes(model.SerializeToString())
    return path


def node(op_type, inputs, outputs, **attributes):
    return helper.make_node(op_type, inputs.split(" "), outputs.split(" "), **attributes)


def function(name, nodes, opset=17, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **options)


def test_nodes_in_any_order_get_stable_unique_names(plumb, tmp_path):
    nodes = [
        node("Neg", "b", "y"),
        node("Abs", "a", "b", name="twin"),
        node("Relu", "x", "a", name="twin"),
    ]
    model = save(tmp_path / "m.onnx", nodes)
    layers = plumb("inspect", model).expect(0).report["layers"]
    assert [layer["node"] for layer in layers] == ["twin_2", "twin", "Neg_0"]
    np.testing.assert_array_equal(plumb.run(model, {"x": X})["y"], -np.maximum(X, 0))


@pytest.mark.parametrize(
    ("nodes", "phrase"),
    [
        ([node("Add", "x y", "a", name="first"), node("Relu", "a", "y")], "cycle: node 'first'"),
        ([node("Add", "x ghost", "y", name="sum")], "node 'sum' (Add): tensor 'ghost'"),
        ([node("Relu", "x", "y"), node("Abs", "x", "y")], "'y' is defined twice"),
        ([node("Relu", "x", "z")], "outputs: tensor 'y'"),
        ([node("Add", "x", "y", name="sum")], "node 'sum' (Add): input 2 is missing"),
        (
            [node("Unknown", "x", "a", domain="local"), node("Add", "a", "y", name="sum")],
            "node 'sum' (Add): input 2 is missing",
        ),
    ],
)
def test_a_broken_graph_is_refused_by_file_and_node(plumb, tmp_path, nodes, phrase):
    plumb("inspect", save(tmp_path / "m.onnx", nodes)).expect(2, "m.onnx", phrase)


@pytest.mark.parametrize(("opset", "phrase"), [(6, "version_converter"), (99, "newer plumb")])
def test_an_opset_out_of_range_gets_advice(plumb, tmp_path, opset, phrase):
    model = save(tmp_path / "m.onnx", [node("Relu", "x", "y")], opset=opset)
    plumb("inspect", model).expect(2, f"opset {opset}", phrase)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"\x1c\x00\x00\x00TFL3" + bytes(40), "version 0 of TFLite's format"),
        (b"Some notes about a network.", "not an ONNX, TFLite"),
    ],
)
def test_another_kind_of_file_is_recognised(plumb, tmp_path, content, phrase):
    (tmp_path / "m.onnx").write_bytes(content)
    plumb("inspect", "m.onnx").expect(2, phrase)


def test_a_file_cut_anywhere_is_refused(plumb, tmp_path):
    net = ModelBuilder()
    whole = net.build(net.op("Relu", net.input("x", [4]))).SerializeToString()
    for length in range(1, len(whole), 5):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        plumb("inspect", "cut.onnx").expect(2, "cut.onnx")


@pytest.mark.parametrize("raw", [False, True])
def test_every_element_type_is_read_from_either_field(plumb, tmp_path, raw):
    types = ["bool", "float16", "float32", "float64"]
    types += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    arrays = {name: np.array([0, 1, -3, 100]).astype(name) for name in types}
    tensors = [
        helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), [4], array, raw)
        for name, array in arrays.items()
    ]
    results = plumb.run(save(tmp_path / "m.onnx", [], outputs=types, initializer=tensors), {"x": X})
    for name, array in arrays.items():
        np.testing.assert_array_equal(results[name], array, strict=True)


def test_constants_in_every_form(plumb, tmp_path):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "listed")
    flat = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([1, 2])), [2, 2])
    pairs = numpy_helper.from_array(np.array([[0, 1], [1, 0]]))
    forms = {
        "value_float": (1.5, np.float32(1.5)),
        "value_floats": ([1.0, 2.0], np.array([1, 2], np.float32)),
        "value_int": (3, np.int64(3)),
        "value_ints": ([3, 4], np.array([3, 4])),
        "sparse_value": (flat, np.array([[0, 5], [7, 0]], np.float32)),
    }
    model = save(
        tmp_path / "m.onnx",
        [helper.make_node("Constant", [], [name], **{name: v[0]}) for name, v in forms.items()],
        outputs=[*forms, "listed", "given"],
        inputs=[value_info("x", np.float32, [1, 4]), value_info("given", np.float32, [1, 4])],
        initializer=[numpy_helper.from_array(2 * X, "given")],
        sparse_initializer=[helper.make_sparse_tensor(values, pairs, [2, 2])],
    )
    results = plumb.run(model, {"x": X})
    for name, (_, expected) in forms.items():
        np.testing.assert_array_equal(results[name], expected, strict=True)
    np.testing.assert_array_equal(results["listed"], results["sparse_value"])
    np.testing.assert_array_equal(results["given"], 2 * X)


def test_everything_unsupported_is_listed_at_once(plumb, tmp_path):
    nodes = [
        node("Mystery", "x", "a", name="first", domain="local"),
        node("Relu", "a", "b", name="second", flavour=1),
        node("DequantizeLinear", "crumbs b", "y"),
    ]
    crumbs = helper.make_tensor("crumbs", TensorProto.INT2, [2], [1, 0])
    model = save(tmp_path / "m.onnx", nodes, initializer=[crumbs], opset=21)
    plumb("bench", model).expect(2, "local::Mystery", "'flavour'", "int2")


def external_model(folder, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1, 4])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    return save(folder / "m.onnx", [node("Add", "x w", "y")], initializer=[tensor])


@pytest.mark.parametrize("offset", [0, 3, 64])
def test_external_data_is_read_at_any_offset(plumb, tmp_path, offset):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "w.bin").write_bytes(bytes(offset) + X.tobytes() + bytes(5))
    model = external_model(tmp_path, location="weights/w.bin", offset=offset)
    np.testing.assert_array_equal(plumb.run(model, {"x": X})["y"], 2 * X)


@pytest.mark.parametrize(
    ("entries", "phrase"),
    [
        ({"location": "../outside.bin"}, "inside the model's folder"),
        ({"location": "{folder}/outside.bin"}, "inside the model's folder"),
        ({"location": "link.bin"}, "leads out of the model's folder"),
        ({"location": "absent.bin"}, "Copy that file beside the model"),
        ({"location": "w.bin", "offset": "4"}, "cut short"),
        ({"location": "w.bin", "offset": str(2**64 - 8)}, "cut short"),
        ({"location": "w.bin", "offset": "-7"}, "not a number of bytes"),
        ({"location": "w.bin", "length": "8"}, "takes 16"),
    ],
)
def test_external_data_is_confined_and_bounded(plumb, tmp_path, entries, phrase):
    entries = {key: value.format(folder=tmp_path) for key, value in entries.items()}
    model = external_model(tmp_path / "model", **entries)
    (tmp_path / "outside.bin").write_bytes(X.tobytes())
    (model.parent / "w.bin").write_bytes(X.tobytes())
    (model.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    plumb("inspect", model).expect(2, "initializer 'w'", phrase)


def test_functions_take_attributes_and_defaults_and_call_each_other(plumb, tmp_path):
    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    inner = function("Leak", [leaky], attribute_protos=[helper.make_attribute("slope", 0.5)])
    calls = [
        node("Leak", "a", "x", domain="local"),
        node("Leak", "x", "b", domain="local", slope=0.25),
    ]
    model = save(
        tmp_path / "m.onnx",
        [node("Twice", "x", "b", domain="local"), node("Twice", "b", "y", domain="local")],
        functions=[inner, function("Twice", calls)],
    )
    np.testing.assert_array_equal(plumb.run(model, {"x": X})["y"], np.where(X < 0, X / 64, X))


def test_a_function_keeps_the_meaning_of_its_own_opset(plumb, tmp_path):
    x = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    model = save(
        tmp_path / "m.onnx",
        [node("Old", "x", "y", domain="local")],
        inputs=[value_info("x", np.float32, x.shape)],
        functions=[function("Old", [node("Softmax", "a", "b")], opset=11)],
    )
    expected = np.exp(x) / np.exp(x).sum(axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(plumb.run(model, {"x": x})["y"], expected, rtol=1e-5)
    plumb("convert", model, "-o", "out.onnx").expect(0)
    exported = run_onnxruntime(tmp_path / "out.onnx", {"x": x})
    np.testing.assert_allclose(exported["y"], expected, rtol=1e-5)


def test_functions_that_never_end_are_refused(plumb, tmp_path):
    call = [node("F0", "x", "y", domain="local")]
    endless = [function("F0", [node("F0", "a", "b", domain="local")])]
    plumb("inspect", save(tmp_path / "m.onnx", call, functions=endless)).expect(2, "calls itself")

    doubling = [
        function(f"F{i}", [node(f"F{i + 1}", *ends, domain="local") for ends in ("at", "tb")])
        for i in range(28)
    ]
    plumb("inspect", save(tmp_path / "m.onnx", call, functions=doubling)).expect(2, "limit of")


def test_one_call_that_repeats_a_large_attribute_is_refused(plumb, tmp_path):
    constant = helper.make_node("Constant", [], ["b"])
    constant.attribute.add(name="value", ref_attr_name="big", type=onnx.AttributeProto.TENSOR)
    big = numpy_helper.from_array(np.zeros(1 << 20, np.uint8))
    model = save(
        tmp_path / "m.onnx",
        [node("Repeat", "x", "y", domain="local", big=big)],
        functions=[function("Repeat", [constant] * 100_000, attributes=["big"])],
    )
    plumb("inspect", model).expect(2, "limit of")


def test_a_function_may_use_a_large_attribute_twice(plumb, tmp_path):
    constants = [helper.make_node("Constant", [], [name]) for name in "cd"]
    for each in constants:
        each.attribute.add(name="value", ref_attr_name="big", type=onnx.AttributeProto.TENSOR)
    body = [*constants, node("Add", "c d", "sum"), node("Mul", "a sum", "b")]
    big = np.arange(4096, dtype=np.float32).reshape(-1, 4)
    model = save(
        tmp_path / "m.onnx",
        [node("Twice", "x", "y", domain="local", big=numpy_helper.from_array(big))],
        functions=[function("Twice", body, attributes=["big"])],
    )
    np.testing.assert_array_equal(plumb.run(model, {"x": X})["y"], X * 2 * big)


def test_a_node_without_outputs_is_dropped_by_folding(plumb, tmp_path):
    nodes = [helper.make_node("Log", ["x"], [], domain="local"), node("Relu", "x", "y")]
    plumb("convert", save(tmp_path / "m.onnx", nodes), "--fold", "-o", "out.onnx").expect(0)
    assert [each.op_type for each in onnx.load(tmp_path / "out.onnx").graph.node] == ["Relu"]


def test_a_functions_external_constant_reaches_another_runtime(plumb, tmp_path):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1, 4])
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="w.bin")
    (tmp_path / "w.bin").write_bytes(X.tobytes())
    nodes = [helper.make_node("Constant", [], ["w"], value=weights), node("Add", "a w", "b")]
    call = [node("Shift", "x", "y", domain="local")]
    model = save(tmp_path / "m.onnx", call, functions=[function("Shift", nodes)])
    plumb("check", model, *real("onnxruntime")).expect(3, "exact")


def test_bodies_capture_through_two_levels_and_may_leave_types_out(plumb, tmp_path):
    def body(nodes, inputs, outputs):
        infos = [
            [onnx.ValueInfoProto(name=n) for n in names.split()] for names in (inputs, outputs)
        ]
        return helper.make_graph(nodes, "body", *infos)

    branches = {
        "then_branch": body([node("Add", "sum late", "t")], "", "t"),
        "else_branch": body([], "", "x"),
    }
    turn = body([node("If", "go", "next", **branches)], "i go sum", "go next")
    constants = {"count": np.int64(3), "yes": np.True_}
    model = save(
        tmp_path / "m.onnx",
        [node("Loop", "count yes x", "y", body=turn), node("Abs", "x", "late")],
        initializer=[numpy_helper.from_array(np.array(v), name) for name, v in constants.items()],
    )
    np.testing.assert_array_equal(plumb.run(model, {"x": X})["y"], X + 3 * abs(X))


def test_an_omitted_output_in_the_middle(plumb, tmp_path):
    net = ModelBuilder()
    x = net.input("x", [1, 4])
    outputs = net.op("LayerNormalization", x, net.weights(4), outputs=3)
    net.nodes[0].output[1] = ""
    model = net.save(tmp_path / "m.onnx", outputs[2])
    (result,) = plumb.run(model, {"x": X}).values()
    np.testing.assert_allclose(result, [[1 / X.std()]], rtol=1e-5)
