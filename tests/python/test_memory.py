"""Memory grows neither with shapes nor with trials, and --max-memory holds for the whole job."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import PROGRAM
from models import ModelBuilder, run_onnxruntime, sqnr_db, value_info
from onnx import TensorProto, helper

MIB = 1 << 20
SIDE = 1024  # A square matrix of floats takes 4 MiB.

# A process starts with the peak of the one that it was forked from, so that one must be small.
MEASURER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024)
"""

pytestmark = pytest.mark.skipif(
    PROGRAM.is_file() and b"__asan_init" in PROGRAM.read_bytes(),
    reason="a sanitizer's own memory would be measured",
)


def measured(folder, *words, status=0):
    """The command's peak resident size, and its report."""
    command = [PROGRAM, *words, "--json", "report.json"]
    done = subprocess.run(
        [sys.executable, "-S", "-c", MEASURER, *map(str, command)],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    ended, peak = map(int, done.stdout.splitlines()[-1].split())
    assert ended == status, done.stdout + done.stderr
    return peak, json.loads((folder / "report.json").read_text())


def save_samples(folder, lengths, width=SIDE):
    folder.mkdir()
    random = np.random.default_rng(1)
    for index, length in enumerate(lengths):
        np.savez(folder / f"s{index:02}.npz", x=random.standard_normal((length, width), np.float32))
    return folder


def levels(net, dtype, *shape):
    return net.constant(net.random.integers(0, 100, shape).astype(dtype))


def four_bits(net, x):
    packed, scales = levels(net, np.uint8, SIDE, SIDE // 32, 16), net.weights(SIDE * SIDE // 32)
    sizes = {"K": SIDE, "N": SIDE, "bits": 4, "block_size": 32}
    return net.op("MatMulNBits", x, packed, scales, domain="com.microsoft", **sizes)


def in_blocks(net):
    quantized, scales = levels(net, np.int8, SIDE, SIDE), net.weights(SIDE // 32, SIDE)
    return net.op("DequantizeLinear", quantized, scales, axis=0, block_size=32)


def blocked(net, x):
    return net.op("MatMul", x, in_blocks(net))


def blocked_pair(net, x):
    scales = net.constant(np.full((SIDE // 32, SIDE), 0.25, np.float32))
    zeros = net.constant(np.zeros((SIDE // 32, SIDE), np.int8))
    weights = net.weights(SIDE, SIDE)
    for op_type in ("QuantizeLinear", "DequantizeLinear"):
        weights = net.op(op_type, weights, scales, zeros, axis=0, block_size=32)
    return net.op("MatMul", x, weights)


def arithmetic(net, x):
    weights = net.op("Cast", net.op("Transpose", in_blocks(net)), to=TensorProto.DOUBLE)
    weights = net.op("Cast", net.op("Neg", weights), to=TensorProto.FLOAT)
    return net.op("MatMul", x, net.op("Mul", weights, net.weights(SIDE)))


def generated(net, x):
    ones = helper.make_tensor("one", TensorProto.FLOAT, [1], [1])
    return net.op("MatMul", x, net.op("ConstantOfShape", np.int64([SIDE, SIDE]), value=ones))


def recurrent(net, x):
    hidden = SIDE // 4
    weights = net.op("Unsqueeze", net.op("Mul", in_blocks(net), 1e-3), np.int64([0]))
    steps = net.op("Unsqueeze", x, np.int64([1]))
    states = net.weights(1, SIDE, hidden, deviation=0.01)
    return net.op("LSTM", steps, weights, states, hidden_size=hidden)


def in_a_loop(net, x):
    start = len(net.nodes)
    result = four_bits(net, "carried")
    nodes, net.nodes = net.nodes[start:], net.nodes[:start]
    go = value_info("go", bool, [])
    inputs = [value_info("trip", np.int64, []), go, value_info("carried", np.float32, None)]
    body = helper.make_graph(nodes, "body", inputs, [go, value_info(result, np.float32, None)])
    return net.op("Loop", np.int64(2), np.bool_(True), x, name="loop", body=body)


def large_results(net, x):
    return net.op("Tile", x, np.int64([1, 64]))


@pytest.mark.parametrize(
    "layer",
    [four_bits, blocked, blocked_pair, arithmetic, generated, recurrent, in_a_loop, large_results],
)
def test_memory_does_not_grow_with_the_shapes_met(tmp_path, layer):
    net = ModelBuilder(opset=21)
    output = value_info(layer(net, net.input("x", ["length", SIDE])), np.float32, None)
    graph = helper.make_graph(net.nodes, "test", net.inputs, [output], net.initializers)
    opsets = [helper.make_opsetid("", net.opset), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), tmp_path / "m.onnx")
    peaks = []
    for name, lengths in [("same", [20] * 2), ("growing", range(5, 21))]:
        data = save_samples(tmp_path / name, lengths)
        peak, report = measured(tmp_path, "run", "m.onnx", "--input", data, "-o", f"{name}_out")
        peaks.append(peak)
    assert peaks[1] < peaks[0] + 28 * MIB  # Each plan's own copy would add 60.

    expected = run_onnxruntime(tmp_path / "m.onnx", dict(np.load(data / "s15.npz")))
    for name, found in np.load(tmp_path / report["files"][-1]).items():
        assert sqnr_db(expected[name], found) > 80


def product(net, x):
    return net.op("MatMul", x, net.weights(SIDE, SIDE, deviation=1 / 32))


def in_a_constant_node(net, x):
    weights = np.float32(net.random.normal(0, 1 / 32, (SIDE, SIDE)))
    return net.op("MatMul", x, net.op("Constant", value=onnx.numpy_helper.from_array(weights)))


def normalized_convolution(net, x):
    x = net.op("Reshape", x, np.int64([-1, SIDE, 1, 1]))
    x = net.op("Conv", x, net.weights(SIDE, SIDE, 1, 1, deviation=1 / 32))
    statistics = np.float32(net.random.uniform(0.5, 1, (4, SIDE)))
    return net.op("Flatten", net.op("BatchNormalization", x, *statistics))


def on_integers(net, x):
    def rounded(x):
        grid = np.float32(1 / 16), np.uint8(128)
        return net.op("DequantizeLinear", net.op("QuantizeLinear", x, *grid), *grid)

    weights = np.eye(SIDE, dtype=np.int8)[net.random.permutation(SIDE)]
    weights = net.op("DequantizeLinear", weights, np.float32(1), np.int8(0))
    return rounded(net.op("MatMul", rounded(x), weights))


def embedded(model, path):
    onnx.save(model, path)


def beside(model, path, offset=0):
    """ONNX appends to a file of weights that is already there."""
    path.with_suffix(".data").write_bytes(bytes(offset))
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) >= MIB:
            onnx.external_data_helper.set_external_data(tensor, path.with_suffix(".data").name)
    onnx.save(model, path)


def misaligned(model, path):
    beside(model, path, offset=1)


@pytest.mark.parametrize(
    ("layer", "save"),
    [
        (product, embedded),
        (product, beside),
        (product, misaligned),
        (in_a_constant_node, embedded),
        (normalized_convolution, embedded),
        (on_integers, embedded),
    ],
)
def test_weights_are_held_only_as_they_are_packed(tmp_path, layer, save):
    data = save_samples(tmp_path / "data", [30, 20])
    peaks, sizes = [], []
    for depth in (2, 14):
        net = ModelBuilder()
        x = net.input("x", ["length", SIDE])
        for _ in range(depth):
            x = layer(net, x)
        model, path = net.build(x), tmp_path / f"{depth}.onnx"
        sizes.append(model.ByteSize())
        save(model, path)
        peak, report = measured(tmp_path, "run", path, "--input", data, "-o", f"out{depth}")
        peaks.append(peak)
    # Without a dot product, integers are packed in up to twice their size.
    copies = (
        2.5 if layer is on_integers and "vnni" not in Path("/proc/cpuinfo").read_text() else 1.5
    )
    assert peaks[1] - peaks[0] < copies * (sizes[1] - sizes[0])

    expected = run_onnxruntime(path, dict(np.load(data / "s01.npz")))
    assert sqnr_db(expected[x], np.load(tmp_path / report["files"][-1])[x]) > 80


def test_winograds_method_reads_the_plain_weights_only_for_a_spoilt_tile(tmp_path):
    net = ModelBuilder()
    image = net.input("x", [1, 256, 28, 28])
    weights = [net.weights(256, 256, 3, 3, deviation=1 / 48) for _ in range(10)]
    y = net.op("Sum", *(net.op("Conv", image, each, pads=[1] * 4) for each in weights))
    model = net.save(tmp_path / "m.onnx", y)
    x = net.random.standard_normal((1, 256, 28, 28), np.float32)
    peaks = []
    for corner in (0, np.nan):
        x[0, 0, 0, 0] = corner
        np.save(tmp_path / "x.npy", x)
        peak, report = measured(tmp_path, "run", model, "--input", "x.npy", "-o", f"out{corner}")
        peaks.append(peak)
        found = np.load(tmp_path / report["files"][0])[y]
        np.testing.assert_allclose(found, run_onnxruntime(model, {"x": x})[y], atol=1e-3)
    assert peaks[0] < peaks[1] - model.stat().st_size / 2


def save_residual_network(path, growth):
    """48 MiB. With growth, its stream spans more than any one scale can bring into float16."""
    net = ModelBuilder()
    x = net.input("x", ["length", SIDE])

    def normalized(x):
        power = net.op("ReduceMean", net.op("Mul", x, x), axes=[-1])
        return net.op("Div", x, net.op("Sqrt", net.op("Add", power, 1e-5)))

    x = net.op("MatMul", x, net.weights(SIDE, SIDE, deviation=1 / 32))
    for layer in range(11):
        weights = net.weights(SIDE, SIDE, deviation=growth**layer / 32)
        x = net.op("Add", x, net.op("MatMul", normalized(x), weights))
    return net.save(path, normalized(x))


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    save_residual_network(folder / "sound.onnx", growth=1)
    save_residual_network(folder / "loud.onnx", growth=4)
    save_samples(folder / "data", [1, 1])
    return folder


def test_repairs_that_were_only_tried_are_not_kept(networks):
    words = ["fix", "loud.onnx", "--precision", "fp16", "--input", "data", "-o", "fixed.onnx"]
    peak, report = measured(networks, *words)
    assert {change["method"] for change in report["changes"]} == {"rescale", "float32"}
    assert peak < 9 * (networks / "loud.onnx").stat().st_size


@pytest.mark.parametrize(
    ("command", "status", "mebibytes"),
    [
        ("run sound.onnx --precision int8 -o out", 0, 96),
        ("check loud.onnx --precision fp16 --layers", 1, 128),
        ("fix loud.onnx --precision fp16 -o out.onnx", 0, 220),
        ("build sound.onnx --precision fp16 -o out.plumb", 0, 80),
        ("eval sound.onnx --precision bf16 --head classes", 0, 80),
        ("convert sound.onnx --precision int8 -o out.onnx", 0, 104),
        ("check sound.onnx --precision int8", 0, 128),
    ],
)
def test_a_limit_holds_and_changes_no_result(networks, command, status, mebibytes):
    words = [*command.split(), "--input", "data"]

    def outcome(*flags):
        peak, report = measured(networks, *words, *flags, status=status)
        written = sorted([*networks.glob("out.*"), *networks.glob("out/*")])
        text = json.dumps(report).replace(f" --max-memory {mebibytes}M", "")  # Advice repeats it.
        return peak, (text, [contents(path) for path in written])

    def contents(path):
        if path.suffix == ".npz":
            return [array.tobytes() for array in np.load(path).values()]
        return path.read_bytes()

    free_peak, free = outcome()
    held_peak, held = outcome("--max-memory", f"{mebibytes}M")
    assert held_peak < mebibytes * MIB < free_peak
    assert held == free


def test_weights_for_winograds_method_give_way_too(tmp_path):
    net = ModelBuilder()
    x = net.input("x", [1, 256, 28, 28])
    for _ in range(10):
        x = net.op("Conv", x, net.weights(256, 256, 3, 3, deviation=1 / 48), pads=[1] * 4)
    net.save(tmp_path / "m.onnx", x)
    np.save(tmp_path / "x.npy", net.random.standard_normal((1, 256, 28, 28), np.float32))
    words = ["run", "m.onnx", "--input", "x.npy", "-o"]
    measured(tmp_path, *words, "free")
    peak, _ = measured(tmp_path, *words, "held", "--max-memory", "64M")
    assert peak < 64 * MIB
    assert np.array_equal(*(np.load(tmp_path / name / "x.npz")[x] for name in ("free", "held")))


@pytest.mark.parametrize("mebibytes", [64, 80])
def test_a_job_that_cannot_fit_is_refused_within_the_limit(networks, mebibytes):
    words = ["fix", "loud.onnx", "--precision", "fp16", "--input", "data", "-o", "never.onnx"]
    peak, report = measured(networks, *words, "--max-memory", f"{mebibytes}M", status=2)
    assert peak < mebibytes * MIB
    assert report["error"]["kind"] == "limit"
    assert f"over the limit of {mebibytes} MiB; --max-memory raises" in report["error"]["message"]
    assert not (networks / "never.onnx").exists()


def test_a_stack_of_samples_may_be_larger_than_the_limit(tmp_path):
    net = ModelBuilder()
    net.save(tmp_path / "m.onnx", net.op("ReduceSum", net.input("x", [SIDE, SIDE])))
    np.save(tmp_path / "x.npy", np.ones((20, SIDE, SIDE), np.float32))
    words = ["run", "m.onnx", "--input", "x.npy", "-o", "out", "--max-memory", "64M"]
    peak, report = measured(tmp_path, *words)
    assert peak < 64 * MIB
    assert len(report["files"]) == 20


@pytest.mark.parametrize(("loudness", "status"), [(1, 0), (1e5, 1)])
def test_a_check_keeps_no_record_of_each_sample(tmp_path, loudness, status):
    net = ModelBuilder()
    output = net.op("MatMul", net.input("x", [1, 16]), net.weights(16, 10, deviation=1))
    net.save(tmp_path / "m.onnx", output)
    peaks = []
    for count in (4_000, 24_000):
        samples = np.random.default_rng(1).standard_normal((count, 1, 16), np.float32)
        samples[5::8] *= loudness
        np.save(tmp_path / "x.npy", samples)
        words = ["check", "m.onnx", "--input", "x.npy", "--precision", "fp16", "--layers"]
        # The same command's peak varies by a mebibyte, at either count.
        runs = [measured(tmp_path, *words, status=status) for _ in range(3)]
        for _, report in runs:
            assert report["samples"] == report["answers"][0]["count"] == count
            assert report["ruined_samples"] == status * count // 8
        peaks.append(np.median([peak for peak, _ in runs]))
    assert peaks[1] - peaks[0] < 2 * MIB
