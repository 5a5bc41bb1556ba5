"""What a check found."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

CoreFinding: TypeAlias = tuple[str, str, str, str, list[str]]
CoreDoubt: TypeAlias = tuple[str, str, str]
CoreReport: TypeAlias = tuple[int, float, list[CoreFinding], list[CoreDoubt], list[str], str, str]

# In the order of the enumeration in C++.
Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    """One root cause, such as "overflow", and the model's own name for the node to blame."""

    cause: str
    node: str
    message: str
    remedy: str
    nodes: list[str] = field(repr=False)
    """Those that recover the outputs when they run in float32."""

    def __str__(self) -> str:
        return f"{self.cause} at {self.node}: {self.message} {self.remedy}".strip()


@dataclass(frozen=True)
class Doubt:
    """Why a check that found no fault does not show that the model is right."""

    reason: str
    """Such as "made-up-inputs" or "no-reference"."""
    message: str
    remedy: str
    """What would settle it."""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


class Report:
    """A verdict. It prints as the command does, and is true only if it passed."""

    verdict: Verdict
    passed: bool
    """Whether the verdict is "pass"."""
    sqnr_db: float
    """Signal to error on the worst sample or, for integers, the median. NaN if there is none."""
    findings: list[Finding]
    """Worst first."""
    doubts: list[Doubt]
    notes: list[str]

    def __init__(self, report: CoreReport) -> None:
        verdict, self.sqnr_db, findings, doubts, self.notes, self._text, self._json = report
        self.verdict = get_args(Verdict)[verdict]
        self.passed = self.verdict == "pass"
        self.doubts = [Doubt(*doubt) for doubt in doubts]
        self.findings = [Finding(*finding) for finding in findings]

    def to_dict(self) -> dict[str, Any]:
        """What the command's --json writes."""
        return json.loads(self._json)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text.rstrip()
