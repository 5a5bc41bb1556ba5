"""What a job found."""

import html
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

Fields: TypeAlias = dict[str, Any]
Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    """One root cause, such as "overflow", and the model's own name for the node to blame."""

    cause: str
    node: str
    message: str
    remedy: str
    nodes: list[str] = field(repr=False)
    """Those that recover the outputs in float32, or the trail from a wrong size to the failure."""
    reference_node: str = field(default="", repr=False)
    """For a "model-difference", the node or submodule of the reference that it differs from."""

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


@dataclass(frozen=True)
class Change:
    """One thing that a repair did to the model."""

    method: str
    """Such as "rescale" or "float32"."""
    node: str
    message: str
    nodes: list[str] = field(repr=False)
    """Those that it widens or rewrites."""


@dataclass(frozen=True)
class Price:
    """What the float model, the model as first quantized, or a repair's step gives and costs."""

    step: str
    """Such as "fp32", "int8" or "+ int16"."""
    sqnr_db: float | None
    """None for the float model, as `agreement` is."""
    agreement: float | None
    on_runtime: bool
    """Whether those two were measured on the runtime of `on`, and not in plumb."""
    accuracy: float | None
    """The headline metric, with `max_drop`."""
    weight_bytes: int
    wide_mac_share: float
    latency_ms: float | None
    """None without `on`, or if the runtime gave no time."""


class Summary:
    """What every job gives. It prints as the command does, and a notebook shows its page."""

    notes: list[str]
    files: list[Path]
    """Those that the job wrote."""
    html: str | None
    """The page of `check`, `fix`, `eval` or `diff`, which works offline."""

    def __init__(self, fields: Fields) -> None:
        self.notes = fields["notes"]
        self.files = [Path(os.fsdecode(file)) for file in fields["files"]]
        self.html = fields["html"] or None
        self._text: str = fields["text"]
        self._json: str = fields["json"]

    def to_dict(self) -> dict[str, Any]:
        """What the command's JSON holds."""
        return json.loads(self._json)

    def __bool__(self) -> bool:
        """Refused, so that `assert plumb.eval(...)` cannot pass for a test of accuracy."""
        raise TypeError(
            f"{type(self).__name__} is no verdict; compare its figures, or call plumb.check"
        )

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str | None:
        if self.html is None:
            return None
        # Without allow-same-origin, the page's script cannot reach the notebook.
        return (
            '<iframe title="plumb report" sandbox="allow-scripts" width="100%" height="720" '
            f'style="border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


class Report(Summary):
    """A verdict. It is true only if it passed."""

    verdict: Verdict
    passed: bool
    """Whether the verdict is "pass"."""
    sqnr_db: float
    """Signal to error on the worst sample or, for integers, the median. NaN if there is none."""
    agreement: float | None
    """The share of float32's answers that survive, in the output that keeps the fewest."""
    findings: list[Finding]
    """Worst first."""
    doubts: list[Doubt]
    cut_short: Literal["time-limit", "interrupt"] | None
    """Why it holds only what had been found by then. None if the job ran to its end."""
    accuracy: dict[str, float]
    """Where there are labels, the model's metrics, as `eval` gives them."""
    reference_accuracy: dict[str, float]
    """The float model's."""

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self.verdict = fields["verdict"]
        self.passed = self.verdict == "pass"
        self.sqnr_db = fields["sqnr_db"]
        self.agreement = fields["agreement"]
        self.findings = [Finding(*finding) for finding in fields["findings"]]
        self.doubts = [Doubt(*doubt) for doubt in fields["doubts"]]
        self.cut_short = fields["cut_short"] or None
        self.accuracy = fields["accuracy"]
        self.reference_accuracy = fields["reference_accuracy"]

    def __bool__(self) -> bool:
        return self.passed
