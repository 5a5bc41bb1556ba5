"""Seeded weights and pictures, and just enough of ONNX and protobuf to write the cases' models."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.float32]


class Weights:
    """Untrained weights. At a gain of 1, a layer's results are about as large as its inputs."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def __call__(self, *shape: int, gain: float = 1) -> Floats:
        """The first axis is that of the results."""
        deviation = gain / np.sqrt(np.prod(shape[1:]))
        return self.random.normal(0, deviation, shape).astype(np.float32)


def write_pictures(folder: Path, side: int, brightness: Sequence[float]) -> list[Path]:
    """Smooth patches of colour. There is one picture for each brightness, from 0 to 1."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(1)
    paths = [folder / f"{index:02}.png" for index in range(len(brightness))]
    for path, level in zip(paths, brightness, strict=True):
        patches = random.uniform(0, 255 * level, (side // 4, side // 4, 3)).astype(np.uint8)
        Image.fromarray(patches).resize((side, side), Image.Resampling.BICUBIC).save(path)
    return paths


def write_onnx(path: Path, text: str, weights: Mapping[str, Floats]) -> None:
    """`text` is a graph in ONNX's own syntax. Each node takes the name of its result."""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
    for node in model.graph.node:
        node.name = node.output[0]
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)


def convert_to_ir(path: Path) -> None:
    """Writes the .xml and .bin beside an ONNX file, with OpenVINO."""
    # Importing its converter would send telemetry, and only its runtime is wanted.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    model = openvino.Core().read_model(path)
    openvino.save_model(model, path.with_suffix(".xml"), compress_to_fp16=False)


def field(number: int, value: int | str | bytes) -> bytes:
    """One protobuf field. A message is its fields, one after another."""
    if isinstance(value, int):
        return varint(8 * number) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(8 * number + 2) + varint(len(content)) + content


def varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low + 128]) + varint(rest) if rest else bytes([low])
