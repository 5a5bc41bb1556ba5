"""Arrays to and from the core, which knows only type numbers, shapes and dense memory."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from plumb import _core
from plumb._errors import Error

Array: TypeAlias = npt.NDArray[Any]
ToCore: TypeAlias = tuple[int, Array]
FromCore: TypeAlias = tuple[int, list[int], bytearray]

# Numbered as ONNX numbers them.
DTYPES: dict[int, np.dtype[Any]] = {
    1: np.dtype(np.float32),
    2: np.dtype(np.uint8),
    3: np.dtype(np.int8),
    4: np.dtype(np.uint16),
    5: np.dtype(np.int16),
    6: np.dtype(np.int32),
    7: np.dtype(np.int64),
    9: np.dtype(np.bool_),
    10: np.dtype(np.float16),
    11: np.dtype(np.float64),
    12: np.dtype(np.uint32),
    13: np.dtype(np.uint64),
    16: np.dtype(ml_dtypes.bfloat16),
    17: np.dtype(ml_dtypes.float8_e4m3fn),
    19: np.dtype(ml_dtypes.float8_e5m2),
    21: np.dtype(ml_dtypes.uint4),
    22: np.dtype(ml_dtypes.int4),
}
NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def from_dlpack(value: Any) -> Array:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as refusal:
        try:
            bits = _core.bfloat16_bits(value)
        except TypeError:
            bits = None
        if bits is None:
            raise refusal from None
        return bits.view(ml_dtypes.bfloat16)


def as_array(value: Any, place: str) -> Array:
    """The same numbers in the same type, copied only if they are not dense, aligned and native."""
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            array = np.asarray(value)
        else:
            array = from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        kind = type(value).__name__
        raise Error(f"{place}: this {kind} is not an array in the CPU's memory: {error}") from error
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def to_core(value: Any, place: str, expected: np.dtype[Any] | None = None) -> ToCore:
    array = as_array(value, place)
    number = NUMBERS.get(array.dtype)
    if number is None:
        wanted = "real numbers" if expected is None else expected
        found = type(value).__name__ if array.dtype == object and not array.ndim else array.dtype
        raise Error(f"{place} takes {wanted}, but was given {found}; convert it first")
    return number, array


def from_core(packed: FromCore) -> Array:
    number, shape, memory = packed
    if DTYPES[number] == ml_dtypes.int4:
        # The core extends the sign over the byte, and ml_dtypes does not.
        return np.ndarray(shape, np.int8, memory).astype(ml_dtypes.int4)
    return np.ndarray(shape, DTYPES[number], memory)
