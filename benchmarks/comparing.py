"""What `check --reference` costs, in forward passes, on two ResNet-50s with no name in common.

It compares them as they are, and with one layer's kernels mirrored. Times are of whole commands.
"""

import tempfile
from pathlib import Path

import onnx
from costs import print_costs, sample_counts
from networks import resnet50
from onnx import compose, numpy_helper

PLANTED_LAYER = 30


def with_flipped_kernels(model: onnx.ModelProto) -> onnx.ModelProto:
    """Mirrors the weights of one late 3x3 convolution."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [constants[node.input[1]] for node in model.graph.node if node.op_type == "Conv"]
    weights = next(each for each in layers[PLANTED_LAYER:] if each.dims[-1] == 3)
    flipped = numpy_helper.to_array(weights)[..., ::-1, ::-1]
    weights.CopyFrom(numpy_helper.from_array(flipped, weights.name))
    return model


def main() -> None:
    counts = sample_counts(__doc__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        original, sound, wrong = (folder / f"{each}.onnx" for each in ("a", "sound", "wrong"))
        onnx.save(resnet50(), original)
        onnx.save(compose.add_prefix(resnet50(), "b_"), sound)
        onnx.save(with_flipped_kernels(onnx.load(sound)), wrong)
        commands = {
            "Sound": ("pass", ("check", sound, "--reference", original)),
            "Wrong": ("fail", ("check", wrong, "--reference", original)),
        }
        print_costs(original, commands, counts)


if __name__ == "__main__":
    main()
