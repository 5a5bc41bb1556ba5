"""Each test plants one fault in a network, and asks `inspect` where it is."""

import re

import numpy as np
import onnx
import pytest
from models import ModelBuilder, run_onnxruntime, value_info
from onnx import helper
from shape_faults import (
    FAULTS,
    conv,
    detector,
    lenet,
    pool_rounding,
    residual,
    transformer,
    unet,
    upsample,
    written_resize,
)


def save(net, path, output, declarations=(), domains=()):
    """Without shape inference, which would stop at the fault or record its results."""
    outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
    graph = helper.make_graph(
        net.nodes, "test", net.inputs, outputs, net.initializers, value_info=declarations
    )
    opsets = [helper.make_opsetid("", net.opset), *(helper.make_opsetid(d, 1) for d in domains)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def build(folder, network):
    net = ModelBuilder()
    return save(net, folder / "model.onnx", network(net))


def shape_flag(shape):
    return "--shape", "x".join(map(str, shape))


@pytest.mark.parametrize("fault", FAULTS)
def test_the_node_that_made_the_wrong_size_is_blamed(plumb, tmp_path, fault):
    network, shape, culprits, phrase = FAULTS[fault]
    model = build(tmp_path, network)
    reply = plumb("inspect", model, *shape_flag(shape))
    (finding,) = reply.expect(1).report["findings"]
    assert finding["cause"] == "shape"
    assert finding["node"] in culprits
    assert phrase in finding["message"] + finding["remedy"]
    assert "Confirmed" in finding["message"]

    (given,) = reply.report["inputs"]
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_onnxruntime(model, {given["name"]: np.zeros(shape, given["dtype"])})


@pytest.mark.parametrize("network", [unet, residual, detector, transformer, lenet, written_resize])
def test_assumed_sizes_suit_a_sound_model_and_give_its_true_shapes(plumb, tmp_path, network):
    model = build(tmp_path, network)
    report = plumb("inspect", model).expect(0, "all shapes fit").report
    (given,) = report["inputs"]
    results = run_onnxruntime(model, {given["name"]: np.zeros(given["shape"], given["dtype"])})
    assert {o["name"]: tuple(o["shape"]) for o in report["outputs"]} == {
        name: result.shape for name, result in results.items()
    }


@pytest.mark.parametrize("fault", ["pool_rounding", "lost_pads", "lost_stride", "output_padding"])
def test_shapes_inferred_from_the_faulty_model_do_not_mislead(plumb, tmp_path, fault):
    network, _, culprits, _ = FAULTS[fault]
    model = build(tmp_path, network)
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(model)), model)
    (finding,) = plumb("inspect", model).expect(1).report["findings"]
    assert finding["node"] in culprits


def test_independent_faults_are_each_found(plumb, tmp_path):
    def network(net):
        x = pool_rounding(net)
        return net.op("Add", x, conv(net, x, (16, 16), pad=0, name="unpadded"))

    findings = plumb("inspect", build(tmp_path, network)).expect(1).report["findings"]
    assert [finding["node"] for finding in findings] == ["pool", "unpadded"]


def test_a_fault_in_a_branch_is_traced_there(plumb, tmp_path):
    inner = ModelBuilder()
    result = pool_rounding(inner)
    outputs = [value_info(result, np.float32, None)]
    branch = helper.make_graph(inner.nodes, "branch", [], outputs, inner.initializers)
    other = helper.make_graph([], "other", [], [value_info("x", np.float32, None)])
    net = ModelBuilder()
    net.inputs = inner.inputs
    chosen = net.op("If", net.constant(True, "yes"), then_branch=branch, else_branch=other)
    reply = plumb("inspect", save(net, tmp_path / "model.onnx", chosen)).expect(1)
    assert [finding["node"] for finding in reply.report["findings"]] == ["pool"]


def test_a_batch_that_is_declared_open_but_is_not_gets_a_note(plumb, tmp_path):
    plumb("inspect", build(tmp_path, detector)).expect(0, "flatten0 has one written into it")


def plugin_model(folder, declared_size):
    net = ModelBuilder()
    x = conv(net, net.input("x", [1, 3, 16, 16]), (3, 8))
    first = net.op("Warp", conv(net, x, (8, 8), stride=2), name="warp", domain="vendor")
    joined = net.op("Add", x, upsample(net, net.op("Relu", first)))
    last = net.op("Sharpen", joined, name="sharpen", domain="vendor")
    declared = [value_info("warp", np.float32, [1, 8, declared_size, declared_size])]
    return save(net, folder / "model.onnx", last, declared, ["vendor"])


def test_all_unsupported_operators_are_listed_and_passed_with_declared_shapes(plumb, tmp_path):
    report = plumb("inspect", plugin_model(tmp_path, 8)).expect(3, "cannot run 2 nodes").report
    assert [group["operator"] for group in report["unsupported"]] == [
        "vendor::Sharpen",
        "vendor::Warp",
    ]
    assert report["layers"][-2]["outputs"][0]["shape"] == [1, 8, 16, 16]
    assert report["unchecked_nodes"] == 2


def test_a_plugin_that_declares_a_wrong_shape_is_blamed(plumb, tmp_path):
    (finding,) = plumb("inspect", plugin_model(tmp_path, 2)).expect(1).report["findings"]
    assert finding["node"] == "warp"
    assert "1x8x8x8" in finding["message"]


def test_a_wrong_declaration_is_a_finding_only_if_believing_it_breaks_a_node(plumb, tmp_path):
    net = ModelBuilder()
    output = residual(net)
    wrong = [value_info("main", np.float32, [1, 16, 5, 5])]
    reply = plumb("inspect", save(net, tmp_path / "wrong.onnx", output, wrong)).expect(1)
    assert [finding["node"] for finding in reply.report["findings"]] == ["main"]

    stale = [*wrong, value_info("shortcut", np.float32, [1, 16, 5, 5])]
    plumb("inspect", save(net, tmp_path / "stale.onnx", output, stale)).expect(0, "is declared as")


def test_parameters_and_macs_are_counted(plumb, tmp_path):
    report = plumb("inspect", build(tmp_path, lenet), *shape_flag((1, 1, 28, 28))).expect(0).report
    assert report["parameters"] == 4 * 25 + 10 * 576
    assert report["macs"] == 4 * 25 * 24 * 24 + 10 * 576


def test_a_large_model_is_summarized(plumb, tmp_path):
    net = ModelBuilder()
    x = net.input("x", [1, 4])
    for _ in range(1000):
        x = net.op("Relu", net.op("MatMul", x, net.weights(4, 4)))
    model = save(net, tmp_path / "model.onnx", x)
    assert len(plumb("inspect", model).expect(0).stdout.splitlines()) < 40
    assert len(plumb("inspect", model, "--layers").expect(0).stdout.splitlines()) > 2000


@pytest.mark.parametrize("command", [("run", "-o", "results"), ("bench",), ("check",)])
def test_other_commands_give_the_same_explanation(plumb, tmp_path, command):
    model = build(tmp_path, unet)
    (tmp_path / "samples").mkdir()
    sizes = {"a": 50} if command == ("bench",) else {"a": 16, "b": 50}
    for name, size in sizes.items():
        np.savez(tmp_path / "samples" / name, x=np.zeros((1, 3, size, size), np.float32))
    expected = plumb("inspect", model, "--input", "samples").expect(1).report["findings"]
    reply = plumb(command[0], model, "--input", "samples", *command[1:]).expect(2, "shape at pool2")
    assert reply.report["findings"] == expected


def embeddings(net):
    """A table of 50 tokens and one of 16 positions, small enough that `inspect` looks them up."""
    ids = net.input("ids", ["batch", "length"], np.int64)
    tokens = net.op("Gather", net.weights(50, 4), ids, name="tokens")
    length = net.op("Gather", net.op("Shape", ids), np.int64(1))
    places = net.op("Range", np.int64(0), length, np.int64(1))
    return net.op("Add", tokens, net.op("Gather", net.weights(16, 4), places, name="positions"))


def test_no_other_shape_is_said_to_cure_a_token_beyond_its_table(plumb, tmp_path):
    model = build(tmp_path, embeddings)
    np.save(tmp_path / "ids.npy", np.int64([[1, 2, 70, 3, 4]]))
    (finding,) = plumb("inspect", model, "--input", "ids.npy").expect(1).report["findings"]
    assert finding["node"] == "tokens"
    assert "index 70 is out of range" in finding["message"]
    assert "Not confirmed" in finding["message"]
    assert "Confirmed" not in plumb("run", model, "--input", "ids.npy", "-o", "y").expect(2).text


def gathers_ninth_column(net):
    return net.op("Gather", net.input("ids", [1, "length"]), np.int64([8]), axis=1, name="ninth")


@pytest.mark.parametrize(
    ("network", "ids", "node"),
    [
        (embeddings, np.ones((1, 20), np.int64), "positions"),
        (gathers_ninth_column, np.ones((1, 5), np.float32), "ninth"),
    ],
)
def test_a_shape_that_is_confirmed_for_an_index_really_runs(plumb, tmp_path, network, ids, node):
    model = build(tmp_path, network)
    np.save(tmp_path / "ids.npy", ids)
    (finding,) = plumb("inspect", model, "--input", "ids.npy").expect(1).report["findings"]
    assert finding["node"] == node
    shape = re.search(r"Confirmed: with 'ids' at (\d+)x(\d+),", finding["message"]).groups()
    run_onnxruntime(model, {"ids": np.ones([int(size) for size in shape], ids.dtype)})
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_onnxruntime(model, {"ids": ids})
