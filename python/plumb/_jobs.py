"""The functions that take a model."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Unpack, cast

from plumb import _core
from plumb._engine import Engine
from plumb._errors import AccuracyWarning, refusal
from plumb._reports import CoreReport, Report
from plumb._requests import (
    CheckOptions,
    Edits,
    Job,
    Model,
    ModelOptions,
    Progress,
    QuantizerOptions,
    building_of,
    integer_of,
    job_of,
    names_of,
    require_known,
    source_of,
    threads_of,
)
from plumb._samples import Data, FilePath, path_of


class Repair(Report):
    """What `fix` did. It has passed if it has an engine."""

    engine: Engine | None

    def __init__(self, report: CoreReport, core: _core.Engine | None, job: Job) -> None:
        super().__init__(report)
        self.engine = None
        if core is not None:
            self.engine = Engine(core, job.building, job.checking.threads, Report(report))

    def save(self, path: FilePath) -> list[str]:
        """As `Engine.save`. Raises Error if no repair was found."""
        if self.engine is None:
            raise refusal(self)
        return self.engine.save(path)


def load(model: Model, **options: Unpack[ModelOptions]) -> Engine:
    """Opens an engine file, or makes an engine of a model without checking its numbers."""
    require_known("load", options, ModelOptions.__optional_keys__)
    building, threads = building_of(options), threads_of(options)
    return Engine(_core.load(source_of(model, options.get("weights")), building), building, threads)


def check(model: Model, data: Data | None = None, **options: Unpack[CheckOptions]) -> Report:
    """Does the model survive the precision on this data? If not, where and why?

    Without data, the inputs are random, which proves little.
    """
    require_known("check", options, CheckOptions.__optional_keys__)
    return Report(_core.check(job_of(model, data, options)))


def build(model: Model, data: Data | None = None, **options: Unpack[CheckOptions]) -> Engine:
    """Makes an engine and, given data or `calibrate`, checks it.

    Raises Error if an output is not finite, and warns if the engine is under the pass mark.
    """
    has_data = data is not None or options.get("calibrate") is not None
    known = CheckOptions if has_data else QuantizerOptions
    require_known("build" if has_data else "without data, build", options, known.__optional_keys__)
    job = job_of(model, data, options)
    if not has_data:
        return Engine(_core.load(job.source, job.building), job.building, job.checking.threads)
    outcome, core = _core.build(job)
    report = Report(outcome)
    if core is None:
        raise refusal(report)
    if not report.passed:
        warnings.warn(str(report), AccuracyWarning, stacklevel=2)
    return Engine(core, job.building, job.checking.threads, report)


def fix(
    model: Model,
    data: Data,
    *,
    allow_float32: bool = True,
    allow_edits: bool = True,
    headroom: float = 2,
    **options: Unpack[CheckOptions],
) -> Repair:
    """Finds the cheapest repair that is verified on every sample.

    It may keep nodes in float32, and edit constants by clamping, raising and rescaling them.
    Values should stay below overflow by the factor `headroom`.
    """
    require_known("fix", options, CheckOptions.__optional_keys__)
    job = job_of(model, data, options)
    return Repair(*_core.fix(job, bool(allow_float32), bool(allow_edits), float(headroom)), job)


def convert(
    model: Model,
    path: FilePath,
    *,
    inputs: Iterable[str] = (),
    add_outputs: Iterable[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    replace: Mapping[str, str] | None = None,
    data: Data | None = None,
    min_sqnr_db: float | None = None,
    fold: bool = False,
    opset: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[QuantizerOptions],
) -> Report:
    """Writes the model to `path` as ONNX: translated, cut, edited or at another precision.

    `inputs` and `outputs` name the tensors to cut between, and `shapes` fixes inputs' sizes.
    `replace` maps a glob of name scopes to an operator, as in {"up*": "Resize(mode=nearest)"}.
    Each replacement is checked on `data`; if one is wrong, this raises Error and writes nothing.
    `fold` folds constants and, where every input is fixed, shapes.
    """
    require_known("convert", options, QuantizerOptions.__optional_keys__)
    edits = Edits(
        names_of(add_outputs, "add_outputs"),
        names_of(inputs, "inputs"),
        [
            (str(name), [integer_of(size, f"a size of '{name}'", 0, 2**31) for size in shape])
            for name, shape in (shapes or {}).items()
        ],
        [f"{pattern}={operator}" for pattern, operator in (replace or {}).items()],
        bool(fold),
        None if opset is None else integer_of(opset, "opset", 1, 2**31 - 1),
    )
    checking = cast(CheckOptions, {**options, "min_sqnr_db": min_sqnr_db, "progress": progress})
    job = job_of(model, data, checking)
    report = Report(_core.convert(job, path_of(path), edits))
    if not report.passed:
        raise refusal(report)
    return report
