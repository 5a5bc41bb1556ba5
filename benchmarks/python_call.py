"""What a call from Python costs: a model of one Relu on four numbers, beside ONNX Runtime."""

import statistics
import timeit
from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

import plumb

CALLS = 2000
ROUNDS = 25


def trivial_model() -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "trivial", [x], [y])
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()


def microseconds(call: Callable[[], object]) -> float:
    """The median over rounds of the mean over a round's calls."""
    return statistics.median(timeit.repeat(call, number=CALLS, repeat=ROUNDS)) / CALLS * 1e6


def main() -> None:
    model = trivial_model()
    engine = plumb.load(model)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    dense = {"x": np.ones((1, 4), np.float32)}
    strided = {"x": np.ones((1, 8), np.float32)[:, ::2]}
    calls: dict[str, Callable[[], object]] = {
        "plumb": lambda: engine.run(dense),
        "plumb, strided input": lambda: engine.run(strided),
        "ONNX Runtime": lambda: session.run(None, dense),
    }
    for name, call in calls.items():
        print(f"{name:22}{microseconds(call):6.1f} microseconds a call")


if __name__ == "__main__":
    main()
