"""Standard image classifiers with seeded weights, spelled as PyTorch exports them.

The weights are untrained, but scaled so that activations keep an ordinary size. All take one
224x224 picture as "image", and give 1,000 "logits".
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
SIDE = 224
CLASSES = 1000
INPUT = "image"
OUTPUT = "logits"


class Builder:
    """Methods add nodes, and return the name of the tensor that results."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, value: ArrayLike) -> str:
        return self.constant(value, np.int64)

    def normal(self, shape: tuple[int, ...], deviation: float, mean: float = 0) -> str:
        return self.constant(mean + deviation * self.random.standard_normal(shape, np.float32))

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def conv(
        self,
        x: str,
        channels: tuple[int, int],
        size: int = 1,
        stride: int = 1,
        gain: float = 1,
    ) -> str:
        """A convolution from channels[0] to channels[1], with its batch normalization folded in."""
        reads, writes = channels
        weight = self.normal((writes, reads, size, size), gain * (2 / (reads * size * size)) ** 0.5)
        return self.op(
            "Conv",
            x,
            weight,
            self.normal((writes,), 0.05),
            kernel_shape=[size, size],
            strides=[stride, stride],
            pads=[(size - 1) // 2 if size % 2 else 0] * 4,
        )

    def relu(self, x: str) -> str:
        return self.op("Relu", x)

    def gelu(self, x: str) -> str:
        erf = self.op("Erf", self.op("Div", x, self.constant(2**0.5)))
        doubled = self.op("Mul", x, self.op("Add", erf, self.constant(1)))
        return self.op("Mul", doubled, self.constant(0.5))

    def linear(self, x: str, reads: int, writes: int) -> str:
        product = self.op("MatMul", x, self.normal((reads, writes), reads**-0.5))
        return self.op("Add", product, self.normal((writes,), 0.05))

    def layer_norm(self, x: str, width: int) -> str:
        scale, bias = self.normal((width,), 0.1, mean=1), self.normal((width,), 0.05)
        return self.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=1e-6)

    def pooled(self, x: str) -> str:
        return self.op("Flatten", self.op("GlobalAveragePool", x))

    def classifier(self, name: str, features: str, width: int) -> onnx.ModelProto:
        """Adds the last layer, and makes the model."""
        weight, bias = self.normal((CLASSES, width), width**-0.5), self.normal((CLASSES,), 0.05)
        self.op("Gemm", features, weight, bias, transB=1)
        self.nodes[-1].output[0] = OUTPUT
        graph = helper.make_graph(
            self.nodes,
            name,
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
            [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [1, CLASSES])],
            self.constants,
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def bottleneck_branch(net: Builder, x: str, reads: int, writes: int, stride: int) -> str:
    inner = writes // 4
    x = net.relu(net.conv(x, (reads, inner)))
    x = net.relu(net.conv(x, (inner, inner), 3, stride))
    return net.conv(x, (inner, writes), gain=0.3)


def resnet50() -> onnx.ModelProto:
    net = Builder()
    channels = 64
    x = net.relu(net.conv(INPUT, (3, channels), 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate([3, 4, 6, 3]):
        width = 256 << stage
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            change = bottleneck_branch(net, x, channels, width, stride)
            if width != channels:
                x = net.conv(x, (channels, width), 1, stride, gain=0.7)
            x = net.relu(net.op("Add", change, x))
            channels = width
    return net.classifier("resnet50", net.pooled(x), channels)


def attention(net: Builder, x: str, width: int, heads: int) -> str:
    def project(order: list[int]) -> str:
        split = net.integers([1, -1, heads, width // heads])
        by_head = net.op("Reshape", net.linear(x, width, width), split)
        return net.op("Transpose", by_head, perm=order)

    scores = net.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
    scores = net.op("Mul", scores, net.constant((width // heads) ** -0.5))
    mixed = net.op("MatMul", net.op("Softmax", scores, axis=-1), project([0, 2, 1, 3]))
    by_token = net.op("Transpose", mixed, perm=[0, 2, 1, 3])
    return net.linear(net.op("Reshape", by_token, net.integers([1, -1, width])), width, width)


def vit_small() -> onnx.ModelProto:
    net = Builder()
    width, heads, depth, patch = 384, 6, 12, 16
    patches = net.conv(INPUT, (3, width), patch, patch)
    x = net.op("Reshape", patches, net.integers([1, width, -1]))
    x = net.op("Transpose", x, perm=[0, 2, 1])
    x = net.op("Concat", net.normal((1, 1, width), 1), x, axis=1)
    x = net.op("Add", x, net.normal((1, (SIDE // patch) ** 2 + 1, width), 0.2))
    for _ in range(depth):
        x = net.op("Add", x, attention(net, net.layer_norm(x, width), width, heads))
        hidden = net.gelu(net.linear(net.layer_norm(x, width), width, 4 * width))
        x = net.op("Add", x, net.linear(hidden, 4 * width, width))
    class_token = net.op("Gather", net.layer_norm(x, width), net.integers(0), axis=1)
    return net.classifier("vit_small", class_token, width)


def random_image(seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal((1, 3, SIDE, SIDE), np.float32)


def write_random_images(folder: Path, count: int) -> None:
    folder.mkdir()
    for seed in range(count):
        np.save(folder / f"{seed:03}.npy", random_image(seed))
