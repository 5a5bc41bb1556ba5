"""A TensorFlow YOLO is right in its framework, and finds nonsense on a device."""

from pathlib import Path

import numpy as np
from making import Floats, Weights, field, write_pictures
from walkthrough import Step, add_stand_in, walk_through

SIDE, CHANNELS = 16, 4

DATA = "--input pictures --scale 1/255"
DEVICE = "--on 'exec:python3 stand_in.py --bug concat'"
STEPS = [
    Step(
        "Which node does the device get wrong? A script stands in for it.",
        f"check yolo.pb {DATA} {DEVICE}",
        status=1,
    ),
    Step(
        "Write the smallest model that shows it, for the vendor.",
        f"reduce yolo.pb {DATA} {DEVICE} -o for_the_vendor",
    ),
    Step(
        "Do not wait for the answer: find an equivalent model that the device gets right.",
        f"fix yolo.pb {DATA} {DEVICE} -o fixed.onnx",
    ),
]


def shape_message(shape: tuple[int, ...]) -> bytes:
    return b"".join(field(2, field(1, size)) for size in shape)


class FrozenGraph:
    """A GraphDef. Each method adds a node, and returns its name."""

    FLOAT, INT32 = 1, 3

    def __init__(self) -> None:
        self.content = b""

    def node(self, name: str, op: str, *inputs: str, **attributes: bytes) -> str:
        fields = [field(1, name), field(2, op), *(field(3, each) for each in inputs)]
        fields += [field(5, field(1, key) + field(2, value)) for key, value in attributes.items()]
        self.content += field(1, b"".join(fields))
        return name

    def placeholder(self, name: str, *shape: int) -> str:
        sizes = field(7, shape_message(shape))
        return self.node(name, "Placeholder", dtype=field(6, self.FLOAT), shape=sizes)

    def constant(self, name: str, values: Floats | list[int] | int) -> str:
        code, dtype = (self.FLOAT, "<f4") if isinstance(values, np.ndarray) else (self.INT32, "<i4")
        array = np.asarray(values, dtype)
        tensor = field(1, code) + field(2, shape_message(array.shape)) + field(4, array.tobytes())
        return self.node(name, "Const", dtype=field(6, code), value=field(8, tensor))

    def convolution(self, name: str, x: str, filters: Floats, stride: int = 1) -> str:
        kernel = self.constant(f"{name}/kernel", filters.transpose(2, 3, 1, 0))
        strides = field(1, b"".join(field(3, step) for step in (1, stride, stride, 1)))
        return self.node(name, "Conv2D", x, kernel, strides=strides, padding=field(2, "SAME"))

    def reshape(self, name: str, x: str, shape: list[int]) -> str:
        return self.node(name, "Reshape", x, self.constant(f"{name}/shape", shape))

    def twice(self, name: str, x: str, axis: int) -> str:
        return self.node(name, "ConcatV2", x, x, self.constant(f"{name}/axis", axis))


def upsample(graph: FrozenGraph, x: str, side: int) -> str:
    """Repeats each pixel, as people did for runtimes that could not resize."""
    x = graph.reshape("upsample/spread", x, [1, side, 1, side, 1, CHANNELS])
    x = graph.twice("upsample/columns", x, axis=4)
    x = graph.twice("upsample/rows", x, axis=2)
    return graph.reshape("upsample/merge", x, [1, 2 * side, 2 * side, CHANNELS])


def write_files(folder: Path) -> None:
    random, graph = Weights(), FrozenGraph()
    x = graph.placeholder("image", 1, SIDE, SIDE, 3)
    x = graph.convolution("fine/conv", x, random(CHANNELS, 3, 3, 3), stride=2)
    fine = graph.node("fine/leaky", "LeakyRelu", x)
    x = graph.convolution("coarse/conv", fine, random(CHANNELS, CHANNELS, 3, 3), stride=2)
    coarse = graph.node("coarse/leaky", "LeakyRelu", x)
    x = graph.node("route", "AddV2", upsample(graph, coarse, SIDE // 4), fine)
    graph.convolution("predictions", x, random(8, CHANNELS, 1, 1))

    (folder / "yolo.pb").write_bytes(graph.content)
    write_pictures(folder / "pictures", SIDE, [1] * 2)
    add_stand_in(folder)


if __name__ == "__main__":
    walk_through(write_files, STEPS)
