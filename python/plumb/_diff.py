"""What became of a buffer."""

from typing import Any, Unpack

import numpy as np

from plumb import _core
from plumb._arrays import NUMBERS, to_core
from plumb._errors import Error
from plumb._options import DiffKeywords, request_of
from plumb._reports import Report
from plumb._samples import is_path


def diff(expected: Any, actual: Any, **options: Unpack[DiffKeywords]) -> Report:
    """Says how two arrays, an array and bytes, or two files or dumps differ.

    They may differ in type, padding, layout, channel order or scale. Otherwise it says where the
    differences lie. `shapes` and `dtype` describe an expected file that is raw.
    """
    request = request_of("diff", DiffKeywords, options)
    if "dtype" in request:
        dtype = np.dtype(request["dtype"])
        if dtype not in NUMBERS:
            raise Error(f"`dtype` must be a native type of real numbers; found {dtype}")
        request["dtype"] = NUMBERS[dtype]
    if is_path(expected) != is_path(actual):
        raise Error(
            "diff takes two paths or none; read the file with numpy.load or Path.read_bytes"
        )
    if is_path(expected):
        return Report(_core.diff_files(expected, actual, request))
    if isinstance(actual, bytes | bytearray | memoryview):
        return Report(_core.diff_bytes(to_core(expected, "expected"), bytes(actual), request))
    return Report(_core.diff(to_core(expected, "expected"), to_core(actual, "actual"), request))
