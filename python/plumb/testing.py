"""Assertions for the tests of a model. They need no test framework."""

from typing import Unpack

from plumb._jobs import check
from plumb._options import CheckKeywords, Model
from plumb._reports import Report
from plumb._samples import Data

__all__ = ["assert_passes"]


def assert_passes(
    model: Model, data: Data | None = None, **options: Unpack[CheckKeywords]
) -> Report:
    """Calls `check`, and returns its report if it passes. A failure or an inconclusive check
    raises `AssertionError`, whose message is the report.

    A check that cannot be done raises `plumb.Error`, as `check` does.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and not this function.
    report = check(model, data, **options)
    if not report.passed:
        raise AssertionError(str(report))
    return report
