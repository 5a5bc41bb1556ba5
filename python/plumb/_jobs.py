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
    """What `fix` did. It has an engine unless the verdict is "fail"."""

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


def accepted(report: Report, force: bool) -> Report:
    """Raises or warns, on behalf of the caller's caller, unless the report is a pass."""
    if report.verdict == "fail" and not force:
        raise refusal(report)
    if not report.passed:
        warnings.warn(str(report), AccuracyWarning, stacklevel=3)
    return report


def load(model: Model, **options: Unpack[ModelOptions]) -> Engine:
    """Opens an engine file, or makes an engine of a model without checking its numbers."""
    require_known("load", options, ModelOptions.__optional_keys__)
    building, threads = building_of(options), threads_of(options)
    return Engine(_core.load(source_of(model, options.get("weights")), building), building, threads)


def check(model: Model, data: Data | None = None, **options: Unpack[CheckOptions]) -> Report:
    """Does the model survive the precision on this data? If not, where and why?

    Without data, the inputs are random, and the verdict is at best "inconclusive".
    """
    require_known("check", options, CheckOptions.__optional_keys__)
    return Report(_core.check(job_of(model, data, options)))


def build(
    model: Model, data: Data | None = None, *, force: bool = False, **options: Unpack[CheckOptions]
) -> Engine:
    """Makes an engine and, given data or `calibrate`, checks it.

    Raises Error if it fails, unless `force` is true. Warns if the engine has not passed, as when
    its precision was changed without data.
    """
    has_data = data is not None or options.get("calibrate") is not None
    known = CheckOptions if has_data else QuantizerOptions
    require_known("build" if has_data else "without data, build", options, known.__optional_keys__)
    job = job_of(model, data, options, force)
    if not has_data:
        engine = Engine(_core.load(job.source, job.building), job.building, job.checking.threads)
        if options.get("precision") not in (None, "fp32") or options.get("layer_precisions"):
            warnings.warn("there is no data, so nothing was checked", AccuracyWarning, stacklevel=2)
        return engine
    outcome, core = _core.build(job)
    report = accepted(Report(outcome), force)
    assert core is not None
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
    """Finds the cheapest repair that passes on the data.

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
    reference: Model | None = None,
    force: bool = False,
    **options: Unpack[QuantizerOptions],
) -> Report:
    """Writes the model to `path` as ONNX: translated, cut, edited or at another precision.

    `inputs` and `outputs` name the tensors to cut between, and `shapes` fixes inputs' sizes.
    `replace` maps a glob of name scopes to an operator, as in {"up*": "Resize(mode=nearest)"}.
    `fold` folds constants and, where every input is fixed, shapes.

    The result is checked on `data`. If it fails, this raises Error and writes nothing, unless
    `force` is true. It warns if what it writes has not passed.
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
    given = {"min_sqnr_db": min_sqnr_db, "progress": progress, "reference": reference}
    job = job_of(model, data, cast(CheckOptions, {**options, **given}), force)
    return accepted(Report(_core.convert(job, path_of(path), edits)), force)
