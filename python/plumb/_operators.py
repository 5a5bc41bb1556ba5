"""Operators written in Python."""

import operator
import traceback
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from plumb import _core
from plumb._arrays import DTYPES, NUMBERS, FromCore, ToCore, from_core, to_core
from plumb._errors import Error

CoreAttribute: TypeAlias = tuple[str, bool, FromCore | bytes | list[bytes]]
MOST_SHAPE_INPUTS = 32


def include_dir() -> Path:
    """Gives the include folder for compiling a C plugin."""
    return Path(__file__).parent / "include"


@dataclass(frozen=True)
class Operator:
    """This is an operator for `plugins`, named "DOMAIN::NAME". `evaluate`, `shapes` and `types` get
    one argument for each input, and the node's attributes by keyword. By default, outputs have the
    first input's shape and type. An input that is left out is None. With several `outputs`, each
    function returns a tuple. For the positions in `shape_inputs`, `shapes` gets the array itself.
    `first_version` and `last_version` limit the versions of the domain.

    Narrow floats arrive as float32, and results are rounded afterwards. Threads may call the
    functions at once, and equal inputs must give equal results. An exception, or an array that
    contradicts `shapes` or `types`, becomes an `Error` that names the node and the function.
    """

    name: str
    evaluate: Callable[..., Any]
    """It maps arrays to arrays."""
    _: KW_ONLY
    shapes: Callable[..., Any] | None = None
    """It maps shapes to shapes."""
    types: Callable[..., Any] | None = None
    """It maps dtypes to dtypes."""
    outputs: int = 1
    shape_inputs: Sequence[int] = ()
    first_version: int = 1
    last_version: int | None = None

    def __post_init__(self) -> None:
        rules = [rule for rule in (self.shapes, self.types) if rule is not None]
        if not all(map(callable, [self.evaluate, *rules])):
            raise Error(f"evaluate, shapes and types of {self.name} must be functions")
        if self.outputs < 1:
            raise Error(f"{self.name} must have at least one output; found {self.outputs}")
        if any(position not in range(MOST_SHAPE_INPUTS) for position in self.shape_inputs):
            raise Error(f"shape_inputs of {self.name} must be from 0 to {MOST_SHAPE_INPUTS - 1}")


def attribute_value(is_tensor: bool, packed: FromCore | bytes | list[bytes]) -> Any:
    if isinstance(packed, bytes):
        return packed.decode(errors="surrogateescape")
    if isinstance(packed, list):
        return [attribute_value(False, text) for text in packed]
    array = from_core(packed)
    return array if is_tensor else array.tolist()


class Adapter:
    """An Operator as the core calls it. It must outlive every engine that was built with it."""

    def __init__(self, definition: Operator) -> None:
        self.definition = definition
        self.has_types = definition.types is not None
        self.has_shapes = definition.shapes is not None
        domain, _, name = definition.name.rpartition("::")
        self.core = _core.Operator(
            self,
            getattr(definition.evaluate, "__qualname__", definition.name),
            domain,
            name,
            (definition.first_version, definition.last_version or 0),
            definition.outputs,
            sum(1 << position for position in set(definition.shape_inputs)),
        )

    def types(self, inputs: list[FromCore], attributes: list[CoreAttribute]) -> list[int]:
        dtypes = [DTYPES.get(number) for number, _, _ in inputs]
        results = [np.dtype(each) for each in self.call(self.definition.types, dtypes, attributes)]
        for dtype in results:
            if dtype not in NUMBERS:
                raise Error(f"its type rule gave {dtype}, which plumb lacks")
        return [NUMBERS[dtype] for dtype in results]

    def shapes(self, inputs: list[FromCore], attributes: list[CoreAttribute]) -> list[list[int]]:
        def seen(position: int, packed: FromCore) -> Any:
            number, shape, _ = packed
            if not number:
                return None
            return from_core(packed) if position in self.definition.shape_inputs else tuple(shape)

        given = [seen(position, packed) for position, packed in enumerate(inputs)]
        results = self.call(self.definition.shapes, given, attributes)
        try:
            return [[operator.index(size) for size in shape] for shape in results]
        except TypeError:
            raise Error(
                f"its shape rule must give sequences of integers; found {results}"
            ) from None

    def evaluate(self, inputs: list[FromCore], attributes: list[CoreAttribute]) -> list[ToCore]:
        arrays = [from_core(packed) if packed[0] else None for packed in inputs]
        results = self.call(self.definition.evaluate, arrays, attributes)
        return [to_core(result, f"output {number}") for number, result in enumerate(results, 1)]

    def call(self, function: Any, inputs: list[Any], attributes: list[CoreAttribute]) -> list[Any]:
        keywords = {name: attribute_value(kind, packed) for name, kind, packed in attributes}
        results = function(*inputs, **keywords)
        count = self.definition.outputs
        if count == 1:
            return [results]
        if not isinstance(results, tuple | list) or len(results) != count:
            raise Error(f"it declares {count} outputs, so it must return a tuple of {count}")
        return list(results)

    @staticmethod
    def describe(error: Exception) -> bytes:
        """The core adds the names of the node and the plugin."""
        text = str(error)
        if not isinstance(error, Error):
            text = f"it raised {type(error).__name__}: {text}"
            for frame in traceback.extract_tb(error.__traceback__)[-1:]:
                if frame.filename != __file__:
                    text += f" (at {frame.filename}:{frame.lineno})"
        return text.encode(errors="replace")
