"""What a check found."""

import json
from dataclasses import dataclass, field
from typing import Any, TypeAlias

CoreFinding: TypeAlias = tuple[str, str, str, str, list[str]]
CoreReport: TypeAlias = tuple[bool, float, list[CoreFinding], list[str], str, str]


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


class Report:
    """A verdict. It prints as the command does, and is true only if it passed."""

    passed: bool
    sqnr_db: float
    """Signal to error on the worst sample or, for integers, the median. NaN if there is none."""
    findings: list[Finding]
    """Worst first."""
    notes: list[str]

    def __init__(self, report: CoreReport) -> None:
        self.passed, self.sqnr_db, findings, self.notes, self._text, self._json = report
        self.findings = [Finding(*finding) for finding in findings]

    def to_dict(self) -> dict[str, Any]:
        """What the command's --json writes."""
        return json.loads(self._json)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text.rstrip()
