"""Shows how import, planning and diagnosis grow with the number of nodes, as Markdown tables.

The tensors are tiny, so the time is that of handling the graph. Each figure is the least of a few
runs of the whole program. It fails if ten times the nodes take more than twenty times as long.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from measuring import PLUMB, processor, table_heading, table_row
from onnx import helper, numpy_helper

SIZES = (5_000, 50_000)
FAULTY_SIZES = (1_000, 10_000)
MOST_GROWTH = 20
REPEATS = 3
SHAPE = (1, 4, 4, 4)


def residual_network(node_count: int) -> onnx.ModelProto:
    """Unnamed nodes in reverse order, so that they must be named and sorted too."""
    random = np.random.default_rng(0)
    nodes, weights = [], [numpy_helper.from_array(np.ones(4, np.float32), "ones")]
    blocks = node_count // 5
    for i in range(blocks):
        kernel = random.normal(0, 0.1, (4, 4, 1, 1)).astype(np.float32)
        weights.append(numpy_helper.from_array(kernel, f"w{i}"))
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"a{i}"]),
            helper.make_node("BatchNormalization", [f"a{i}", *["ones"] * 4], [f"b{i}"]),
            helper.make_node("Relu", [f"b{i}"], [f"c{i}"]),
            helper.make_node("Add", [f"c{i}", f"x{i}"], [f"d{i}"]),
            helper.make_node("Tanh", [f"d{i}"], [f"x{i + 1}"]),
        ]
    return chain_of(nodes, weights, blocks)


def overflowing_network(node_count: int) -> onnx.ModelProto:
    """Each block takes the root of a square that float16 cannot hold."""
    nodes, gains = [], []
    blocks = node_count // 5
    for i in range(blocks):
        gains.append(numpy_helper.from_array(np.array(1000 + i, np.float32), f"g{i}"))
        nodes += [
            helper.make_node("Mul", [f"x{i}", f"g{i}"], [f"a{i}"]),
            helper.make_node("Mul", [f"a{i}", f"a{i}"], [f"b{i}"]),
            helper.make_node("Sqrt", [f"b{i}"], [f"c{i}"]),
            helper.make_node("Div", [f"c{i}", f"g{i}"], [f"d{i}"]),
            helper.make_node("Cos", [f"d{i}"], [f"x{i + 1}"]),
        ]
    return chain_of(nodes, gains, blocks)


def chain_of(
    nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], blocks: int
) -> onnx.ModelProto:
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, SHAPE) for i in (0, blocks)
    )
    graph = helper.make_graph(nodes[::-1], "scaling", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def seconds_of(*words: object, status: int = 0) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        done = subprocess.run([PLUMB, *map(str, words)], capture_output=True, check=False)
        times.append(time.perf_counter() - start)
        if done.returncode != status:
            sys.exit(f"{words[0]} ended with status {done.returncode}: {done.stderr.decode()}")
    return min(times)


def measure(node_count: int, folder: Path) -> dict[str, float]:
    model, sample = folder / "model.onnx", folder / "sample.npy"
    onnx.save(residual_network(node_count), model)
    np.save(sample, np.ones(SHAPE, np.float32))
    return {
        "`inspect`: import and shapes": seconds_of("inspect", model),
        "`convert`: import and export": seconds_of("convert", model, "-o", folder / "out.onnx"),
        "`run`: import, simplify, plan and run": seconds_of(
            "run", model, "--input", sample, "-o", folder / "results", "--threads", 1
        ),
    }


def measure_diagnosis(node_count: int, folder: Path) -> dict[str, float]:
    model, sample = folder / "model.onnx", folder / "sample.npy"
    onnx.save(overflowing_network(node_count), model)
    np.save(sample, np.ones(SHAPE, np.float32))
    words = ("check", model, "--input", sample, "--precision", "fp16", "--threads", 1)
    return {"`check`: an overflow in every block": seconds_of(*words, status=1)}


def print_growth(sizes: tuple[int, int], times_of: Callable[[int, Path], dict[str, float]]) -> bool:
    """Returns whether the growth is acceptable."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = (times_of(size, Path(folder)) for size in sizes)
    print()
    print(table_heading(["Command", *(f"{size:,} nodes" for size in sizes), "Growth"]))
    for job in small:
        times = (f"{1000 * each[job]:,.0f} ms" for each in (small, large))
        print(table_row([job, *times, f"{large[job] / small[job]:.1f}x"]))
    return all(large[job] <= MOST_GROWTH * small[job] for job in small)


def main() -> int:
    print(processor())
    outcomes = [
        print_growth(SIZES, measure),
        print_growth(FAULTY_SIZES, measure_diagnosis),
    ]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
