"""A stand-in for a device, for `--on exec:`. It is no vendor's runtime.

It runs ONNX's reference implementation, whose float16 is NumPy's and so really overflows. A bug may
be planted in it, as an edit that it makes to every graph before running it.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator


def lose_fused_transposes(graph: onnx.GraphProto) -> None:
    """A Transpose that only a MatMul reads is fused into it, and forgotten.

    A tensor that is an output cannot be fused away, so looking at it hides the bug.
    """
    outputs = {output.name for output in graph.output}
    for node in graph.node:
        if node.op_type != "Transpose" or node.output[0] in outputs:
            continue
        if [each.op_type for each in graph.node if node.output[0] in each.input] == ["MatMul"]:
            node.attribute[0].ints.sort()


def concatenate_on_channels(graph: onnx.GraphProto) -> None:
    """A Concat gets the right shape, but copies its parts as if its axis were always 1."""
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if node.op_type == "Concat" and node.attribute[0].i not in (0, 1):
            name = node.output[0]
            node.output[0] = f"{name}.right"
            nodes += [
                helper.make_node("Shape", node.output, [f"{name}.shape"]),
                helper.make_node("Concat", node.input, [f"{name}.wrong"], axis=1),
                helper.make_node("Reshape", [f"{name}.wrong", f"{name}.shape"], [name]),
            ]
    del graph.node[:]
    graph.node.extend(nodes)


BUGS = {"transpose": lose_fused_transposes, "concat": concatenate_on_channels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bug", choices=BUGS)
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()

    print("runtime: the stand-in")
    model = onnx.load(options.model)
    if options.bug:
        BUGS[options.bug](model.graph)
    device = ReferenceEvaluator(model)

    options.outputs.mkdir(exist_ok=True)
    for sample in options.inputs.glob("*.npz"):
        with np.errstate(all="ignore"):
            results = device.run(None, dict(np.load(sample)))
        named = dict(zip(device.output_names, results, strict=True))
        np.savez(options.outputs / sample.name, **named)


if __name__ == "__main__":
    main()
