"""A model's layers and shapes, without running it."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from plumb import _core
from plumb._arrays import DTYPES
from plumb._options import InspectKeywords, Model, request_of
from plumb._reports import Fields, Report
from plumb._samples import Data


@dataclass(frozen=True)
class TensorInfo:
    """What only a run could tell is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int, ...] | None


@dataclass(frozen=True)
class Layer:
    """This is one node of an inspection."""

    node: str
    operator: str
    outputs: list[TensorInfo]
    parameters: int
    macs: int


def infos_of(tensors: list[Any]) -> list[TensorInfo]:
    return [
        TensorInfo(name, DTYPES.get(number), None if shape is None else tuple(shape))
        for name, number, shape in tensors
    ]


class Inspection(Report):
    """It fails if sizes do not fit, and is inconclusive if plumb cannot run the model."""

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    layers: list[Layer]
    """They are in running order."""

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self.inputs = infos_of(fields["inputs"])
        self.outputs = infos_of(fields["outputs"])
        self.layers = [
            Layer(node, operator, infos_of(outputs), parameters, macs)
            for node, operator, outputs, parameters, macs in fields["layers"]
        ]


def inspect(
    model: Model, data: Data | None = None, **options: Unpack[InspectKeywords]
) -> Inspection:
    """Works out every shape, and names the node that makes a wrong size.

    The sizes of inputs are those of the data, or else of `shapes`, or else the model's own.
    """
    request = request_of("inspect", InspectKeywords, options, model=model, data=data)
    return Inspection(_core.inspect(request))
