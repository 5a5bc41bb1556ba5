"""Runs a model that has an acme::Upsample node, with that operator written in NumPy.

python custom_operator.py model.onnx input.npy output.npy
"""

import sys

import numpy as np
import numpy.typing as npt

import plumb


def upsample(x: npt.NDArray[np.float32], *, factor: int = 2) -> npt.NDArray[np.float32]:
    return x.repeat(factor, axis=2).repeat(factor, axis=3)


def upsampled_shape(x: tuple[int, ...], *, factor: int = 2) -> tuple[int, ...]:
    batch, channels, height, width = x
    return batch, channels, height * factor, width * factor


model, source, destination = sys.argv[1:]
operator = plumb.Operator("acme::Upsample", upsample, shapes=upsampled_shape)
engine = plumb.load(model, plugins=[operator])
outputs = engine.run({engine.inputs[0].name: np.load(source)})
np.save(destination, outputs[engine.outputs[0].name])
