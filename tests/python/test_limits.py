"""What is over a limit is refused by name, and the flag that the message gives lets it through."""

import numpy as np
import pytest
from caffe_nets import layer
from caffe_nets import save as save_caffe
from graph_def import GraphDef, tensor
from models import ModelBuilder, value_info
from onnx import helper
from PIL import Image

ONE = {"x": np.float32([1])}
MEBIBYTE = 1 << 18  # in floats


def refusal(plumb, *words):
    reply = plumb(*words).expect(2)
    assert reply.report["error"]["kind"] == "limit"
    return reply.report["error"]["message"]


def run_words(plumb, model):
    np.savez(plumb.folder / "x.npz", **ONE)
    return "run", model, "--input", "x.npz", "-o", "out"


def growing(path, size, source=None):
    """Sums `size` copies of the input, or of a constant."""
    net = ModelBuilder()
    x = net.input("x", [1])
    copies = net.op("Tile", x if source is None else source, np.int64([size]), name="grow")
    return net.save(path, net.op("Add", x, net.op("ReduceSum", copies), name="y"))


@pytest.mark.parametrize("source", [None, [1.0]], ids=["computed", "constant"])
def test_a_large_tensor(plumb, tmp_path, source):
    huge = growing(tmp_path / "huge.onnx", 1 << 31, source)
    message = refusal(plumb, *run_words(plumb, huge))
    assert "node 'grow' (Tile)" in message
    assert "would take 8 GiB, over the limit of 4 GiB; --max-tensor raises it" in message

    model = growing(tmp_path / "m.onnx", MEBIBYTE, source)
    assert "'grow'" in refusal(plumb, *run_words(plumb, model), "--max-tensor", "1023K")
    assert plumb.run(model, ONE, "--max-tensor", "1 MiB")["y"] == MEBIBYTE + 1


def test_a_large_model_can_still_be_inspected(plumb, tmp_path):
    plumb("inspect", growing(tmp_path / "m.onnx", 1 << 31)).expect(0, "2147483648")


@pytest.mark.parametrize(
    "command",
    [
        "bench",
        "check --precision fp16",
        "check --precision int8 --quantize-all --input x.npz",
        "fix --precision fp16 --input x.npz -o out.onnx",
        "build --input x.npz -o out.plumb",
        "eval --precision fp16 --input x.npz",
    ],
)
def test_every_command_that_runs_a_model_keeps_the_limits(plumb, tmp_path, command):
    np.savez(tmp_path / "x.npz", **ONE)
    words = [*command.split(), growing(tmp_path / "m.onnx", MEBIBYTE), "--max-tensor", "64k"]
    assert "over the limit of 64 KiB" in refusal(plumb, *words)


def test_an_engine_file_takes_the_limits_of_whoever_loads_it(plumb, tmp_path):
    plumb("build", growing(tmp_path / "m.onnx", MEBIBYTE), "-o", "m.plumb").expect(0)
    assert "'grow'" in refusal(plumb, *run_words(plumb, "m.plumb"), "--max-tensor", "64K")


def test_tensors_that_fit_alone_but_not_together(plumb, tmp_path):
    net = ModelBuilder()
    x = net.input("x", [1])
    parts = [net.op("Tile", x, np.int64([MEBIBYTE * size]), name=f"t{size}") for size in (1, 3, 2)]
    model = net.save(tmp_path / "m.onnx", *parts)
    message = refusal(plumb, *run_words(plumb, model), "--max-memory", "5M")
    assert "node 't3' (Tile) has a tensor of 3 MiB" in message
    assert "over the limit of 5 MiB; --max-memory raises it" in message
    assert len(plumb.run(model, ONE, "--max-memory", "0.02G")) == 3


def test_data_is_refused_before_it_is_unpacked_or_made(plumb, tmp_path):
    net = ModelBuilder()
    net.save(tmp_path / "m.onnx", net.op("Relu", net.input("x", [1, 1, 512, 512])))
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros((1, 1, 512, 512), np.float32))
    Image.new("L", (2, 2)).save(tmp_path / "x.png")
    for data, place in [(["x.npz"], "x.npz: array 'x'"), (["x.png"], "x.png"), ([], "input 'x'")]:
        words = ["bench", "m.onnx", "--runs", 1, *(f"--input={path}" for path in data)]
        assert place in refusal(plumb, *words, "--max-tensor", "64K")
        plumb(*words, "--max-tensor", "1M").expect(0)
    assert "x.npz: array 'x'" in refusal(plumb, "diff", "x.npz", "x.npz", "--max-tensor", "64K")


def test_constants_that_a_small_file_only_describes(plumb, tmp_path):
    g = GraphDef()
    zeros = [g.Const(value=tensor("float32", [MEBIBYTE]), name=f"c{i}") for i in range(3)]
    g.AddN(g.input([MEBIBYTE]), *zeros)
    model = g.save(tmp_path / "m.pb")
    assert "node 'c0'" in refusal(plumb, "inspect", model, "--max-tensor", "64K")
    assert "node 'c2'" in refusal(plumb, "inspect", model, "--max-memory", "2.5M")


def test_caffes_prior_boxes(plumb, tmp_path):
    priors = layer("PriorBox", "prior_box_param { min_size: 2 }", "x x")
    model = save_caffe(tmp_path, {"x": np.zeros((1, 1, 64, 64))}, priors)
    assert "layer 'y' (PriorBox" in refusal(plumb, "inspect", model, "--max-tensor", "127K")
    plumb("inspect", model, "--max-tensor", "128K").expect(0)


def test_a_result_whose_size_depends_on_the_data(plumb, tmp_path):
    net = ModelBuilder()
    ones = net.op("Expand", net.input("x", [1]), np.int64([10, 10, 10]))
    model = net.save(tmp_path / "m.onnx", net.op("NonZero", ones, name="y"))
    assert "'y' (NonZero): int64" in refusal(plumb, *run_words(plumb, model), "--max-tensor", "8K")


def loop(name, trips, start, inner_trips=None, collects=False):
    """Adds one to `start` in each iteration, or in each of those of a loop inside it."""
    value, result = f"{name}_in", f"{name}_out"
    step = helper.make_node("Add", [value, "one"], [result])
    if inner_trips:
        step = loop(result, inner_trips, value)
    parameters = [value_info(f"{name}_i", np.int64, []), value_info(f"{name}_go", bool, [])]
    parameters.append(value_info(value, np.float32, [1]))
    results = [parameters[1], *[value_info(result, np.float32, [1])] * (1 + collects)]
    body = helper.make_graph([step], name, parameters, results)
    outputs = [name, f"{name}_all"][: 1 + collects]
    return helper.make_node("Loop", [trips, "", start], outputs, name, body=body)


def with_node(path, node):
    net = ModelBuilder()
    net.input("x", [1])
    for name, value in {"one": [1.0], "ten": np.int64(10), "ever": 2**62, "yes": True}.items():
        net.constant(value, name)
    net.nodes.append(node)
    return net.save(path, *node.output)


def test_a_loop_counts_the_iterations_of_those_inside_it(plumb, tmp_path):
    model = with_node(tmp_path / "m.onnx", loop("y", "ten", "x", inner_trips="ten"))
    message = refusal(plumb, *run_words(plumb, model), "--max-iterations", 99)
    assert "node 'y' (Loop)" in message
    assert "99 iterations; --max-iterations raises it" in message

    # Each run starts afresh.
    np.save(tmp_path / "three.npy", np.ones((3, 1), np.float32))
    results = plumb.run_files(model, "--input", "three.npy", "--max-iterations", 110)
    assert [outputs["y"] for outputs in results.values()] == [101] * 3


@pytest.mark.parametrize("source", [None, [1.0]], ids=["computed", "constant"])
def test_the_steps_of_a_recurrent_layer_are_iterations(plumb, tmp_path, source):
    net = ModelBuilder()
    x = net.input("x", [1])
    sequence = net.op("Expand", x if source is None else source, np.int64([30, 1, 1]))
    weights = net.weights(1, 1, 1)
    y = net.op("RNN", sequence, weights, weights, hidden_size=1, name="y")
    words = run_words(plumb, net.save(tmp_path / "m.onnx", net.op("Add", x, y)))
    assert "node 'y' (RNN)" in refusal(plumb, *words, "--max-iterations", 29)
    plumb(*words, "--max-iterations", 30).expect(0)


def test_a_node_over_a_limit_is_not_inspected_as_a_misfit(plumb, tmp_path):
    net = ModelBuilder()
    table = net.op("Add", net.input("rows", [1 << 16, 1]), net.input("columns", [1, 1 << 16]))
    reply = plumb("inspect", net.save(tmp_path / "m.onnx", table))
    assert reply.expect(3, "plumb cannot run 1 node", "over the limit").causes == []


def test_what_a_loop_collects_is_limited_while_it_grows(plumb, tmp_path):
    model = with_node(tmp_path / "m.onnx", loop("y", "ever", "x", collects=True))
    for flag in ("--max-tensor", "--max-memory"):
        message = refusal(plumb, *run_words(plumb, model), flag, "4K")
        assert "node 'y' (Loop): what it collects" in message
        assert flag in message


def nested(path, depth):
    """Built in place, since Python's protobuf cannot copy so deep a message."""
    net = ModelBuilder()
    net.constant(True, "yes")
    model = net.build(net.op("Neg", net.input("x", [1]), name="v0"))
    graph = model.graph
    del graph.node[:]
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["yes"], output=[f"v{level}"])
        other, graph = (
            node.attribute.add(name=name, type="GRAPH").g for name in ("else_branch", "then_branch")
        )
        other.node.add(op_type="Identity", input=["x"], output=[f"w{level}"])
        other.output.add(name=f"w{level}")
        graph.output.add(name=f"v{level + 1}")
    graph.node.add(op_type="Neg", input=["x"], output=[f"v{depth}"])
    path.write_bytes(model.SerializeToString())
    return path


def test_deep_subgraphs(plumb, tmp_path):
    model = nested(tmp_path / "m.onnx", 65)
    phrase = "subgraphs nest more than 64 deep; --max-nesting raises the limit"
    assert phrase in refusal(plumb, "inspect", model)
    plumb("build", model, "-o", "m.plumb", "--max-nesting", 65).expect(0)
    assert phrase in refusal(plumb, "inspect", "m.plumb")
    assert plumb.run("m.plumb", ONE, "--max-nesting", 65)["v0"] == -1


def test_the_deepest_nesting_that_may_be_asked_for_fits_the_stack(plumb, tmp_path):
    assert plumb.run(nested(tmp_path / "m.onnx", 256), ONE, "--max-nesting", 256)["v0"] == -1


@pytest.mark.parametrize("value", ["lots", "0", "-1G", "4X", "G", "1e30", "nan"])
def test_a_size_that_is_none_is_refused(plumb, value):
    plumb("inspect", "m.onnx", f"--max-memory={value}").expect(2, "a size such as 512M or 8G")
