"""What became of a buffer."""

from typing import Any

from plumb import _core
from plumb._arrays import to_core
from plumb._errors import Error
from plumb._reports import Report
from plumb._samples import is_path, path_of


def diff(expected: Any, actual: Any, *, min_sqnr_db: float = 60) -> Report:
    """How `actual` differs: in type, padding, layout, channel order or scale, or else where.

    Give two arrays, an array and the bytes of a buffer, or the paths of two files or dumps.
    """
    mark = float(min_sqnr_db)
    if is_path(expected) != is_path(actual):
        raise Error(
            "diff takes two paths or none; read the file with numpy.load or Path.read_bytes"
        )
    if is_path(expected):
        return Report(_core.diff_files(path_of(expected), path_of(actual), mark))
    if isinstance(actual, bytes | bytearray | memoryview):
        return Report(_core.diff_bytes(to_core(expected, "expected"), bytes(actual), mark))
    return Report(_core.diff(to_core(expected, "expected"), to_core(actual, "actual"), mark))
