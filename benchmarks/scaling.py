"""Shows how import and planning time grow with the number of nodes, as a Markdown table.

The tensors are tiny, so the time is that of handling the graph. Each figure is the least of a few
runs of the whole program. It fails if ten times the nodes take more than twenty times as long.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from measuring import PLUMB, processor, table_heading, table_row
from onnx import helper, numpy_helper

SIZES = (5_000, 50_000)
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
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, SHAPE) for i in (0, blocks)
    )
    graph = helper.make_graph(nodes[::-1], "scaling", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def seconds_of(*words: object) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run([PLUMB, *map(str, words)], capture_output=True, check=True)
        times.append(time.perf_counter() - start)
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


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(size, Path(folder)) for size in SIZES)
    print(f"{processor()}\n")
    print(table_heading(["Command", *(f"{size:,} nodes" for size in SIZES), "Growth"]))
    for job in small:
        times = (f"{1000 * each[job]:,.0f} ms" for each in (small, large))
        print(table_row([job, *times, f"{large[job] / small[job]:.1f}x"]))
    return int(any(large[job] > MOST_GROWTH * small[job] for job in small))


if __name__ == "__main__":
    sys.exit(main())
