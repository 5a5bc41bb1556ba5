"""What plumb raises."""

from collections.abc import Sequence
from typing import Any

from plumb._reports import Finding, Report

KINDS = {1: "malformed", 2: "unsupported", 3: "bad-shape", 4: "limit", 5: "io", 6: "usage"}


class Error(Exception):
    """The job could not be done. `kind` is "malformed", "unsupported", "bad-shape", "limit", "io"
    or "usage", or else "wrong" for a result that failed its check. A "wrong" error has the `report`
    that says why. For a bad shape, `findings` name the node that made the wrong size.
    """

    __module__ = "plumb"

    def __init__(
        self,
        message: str,
        kind: str = "usage",
        report: Report | None = None,
        findings: Sequence[Finding] = (),
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.report = report
        self.findings = list(findings)


class AccuracyWarning(UserWarning):
    """`build` or `convert` made a model that has not passed a check."""

    __module__ = "plumb"


def from_core(message: str, kind: int, findings: list[Any]) -> Error:
    return Error(message, KINDS[kind], findings=[Finding(*finding) for finding in findings])


def refusal(report: Report) -> Error:
    return Error(str(report), "wrong", report, report.findings)
