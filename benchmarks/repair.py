"""What `check` and `fix` cost, in forward passes, on a ViT-Small with an overflow planted."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from costs import print_costs, sample_counts
from networks import vit_small
from onnx import numpy_helper

PLANTED_BLOCK = 6
GAIN = 256


def with_overflow(model: onnx.ModelProto) -> onnx.ModelProto:
    """Makes one block's attention scores 65,536 times larger until they are scaled."""
    writers = {node.output[0]: node for node in model.graph.node}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}

    def multiply(name: str, factor: float) -> None:
        scaled = numpy_helper.to_array(constants[name]) * np.float32(factor)
        constants[name].CopyFrom(numpy_helper.from_array(np.asarray(scaled), name))

    softmax = [node for node in model.graph.node if node.op_type == "Softmax"][PLANTED_BLOCK]
    scaling = writers[softmax.input[0]]
    multiply(scaling.input[1], GAIN**-2)
    for projection in writers[scaling.input[0]].input:
        node = writers[projection]
        while node.op_type != "LayerNormalization":
            if node.op_type in ("MatMul", "Add"):
                multiply(node.input[1], GAIN)
            node = writers[node.input[0]]
    return model


def main() -> None:
    counts = sample_counts(__doc__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = folder / "vit.onnx"
        onnx.save(with_overflow(vit_small()), model)
        flags = (model, "--precision", "fp16")
        commands = {
            "check": ("fail", ("check", *flags)),
            "fix": ("pass", ("fix", *flags, "-o", folder / "fixed.onnx")),
        }
        print_costs(model, commands, counts)


if __name__ == "__main__":
    main()
