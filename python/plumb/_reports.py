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
    """This is one root cause, such as "overflow", and the node to blame."""

    cause: str
    node: str
    message: str
    remedy: str
    nodes: list[str] = field(repr=False)
    """These recover the outputs in float32, or lead from a wrong size to the failure."""
    reference_node: str = field(default="", repr=False)
    """For a "model-difference", this is the part of the reference that the node differs from."""

    def __str__(self) -> str:
        return f"{self.cause} at {self.node}: {self.message} {self.remedy}".strip()


@dataclass(frozen=True)
class Doubt:
    """This says why a check is inconclusive."""

    reason: str
    """Examples are "made-up-inputs" and "no-reference"."""
    message: str
    remedy: str
    """This would settle it."""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


@dataclass(frozen=True)
class Change:
    """This is one edit of a repair."""

    method: str
    """Examples are "rescale" and "float32"."""
    node: str
    message: str
    nodes: list[str] = field(repr=False)
    """The edit widens or rewrites these."""


@dataclass(frozen=True)
class Price:
    """This is what one step of a quantized model's repair gives and costs.

    The first two steps are the float model, and the model as first quantized.
    """

    step: str
    """Examples are "fp32", "int8" and "+ int16"."""
    sqnr_db: float | None
    """This is None for the float model, as `agreement` is."""
    agreement: float | None
    on_runtime: bool
    """If true, those two were measured on the runtime of `on`, and not in plumb."""
    accuracy: float | None
    """With `max_drop`, this is the headline metric."""
    weight_bytes: int
    wide_mac_share: float
    latency_ms: float | None
    """This is None without `on`, or if the runtime gave no time."""


class Summary:
    """Every job's result prints as its command does, and a notebook shows its page. Testing a
    result without a verdict for truth raises `TypeError`.

    The notebook shows the page in a sandboxed frame. The charts of each layer take further runs, so
    `check` and `fix` draw them only if given `html`. A page leaves out a runtime's command and
    options, and has none of your pictures unless `html_pictures` is true.
    """

    notes: list[str]
    files: list[Path]
    """The job wrote these."""
    html: str | None
    """This is the page of `check`, `fix`, `eval` or `diff`."""

    def __init__(self, fields: Fields) -> None:
        self.notes = fields["notes"]
        self.files = [Path(os.fsdecode(file)) for file in fields["files"]]
        self.html = fields["html"] or None
        self._text: str = fields["text"]
        self._json: str = fields["json"]

    def to_dict(self) -> dict[str, Any]:
        """Gives the command's JSON."""
        return json.loads(self._json)

    def __bool__(self) -> bool:
        """Raises, so that `assert plumb.eval(...)` cannot pass for a test of accuracy."""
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
    """A report is true only if it passed."""

    verdict: Verdict
    """This is "pass", "fail" or "inconclusive"."""
    passed: bool
    sqnr_db: float
    """This is the signal to error of the worst sample or, for integers, the median.

    It is NaN if there is none.
    """
    agreement: float | None
    """This share of float32's answers survives in the worst output."""
    findings: list[Finding]
    """The worst `Finding` comes first."""
    doubts: list[Doubt]
    cut_short: Literal["time-limit", "interrupt"] | None
    """This is "time-limit", "interrupt" or None."""
    accuracy: dict[str, float]
    """Given labels, these are the model's metrics."""
    reference_accuracy: dict[str, float]
    """These are the float model's."""
    junit: str | None
    """For `check`, this is JUnit XML, in which only a pass is green."""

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
        self.junit = fields["junit"] or None

    def __bool__(self) -> bool:
        return self.passed
