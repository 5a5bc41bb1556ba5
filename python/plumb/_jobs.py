"""The functions that judge, make or repair a model."""

import warnings
from typing import Unpack

from plumb import _core
from plumb._engine import Engine
from plumb._errors import AccuracyWarning, Error, refusal
from plumb._options import (
    CheckKeywords,
    CheckOptions,
    ConvertKeywords,
    FixKeywords,
    Model,
    ModelOptions,
    QuantizerOptions,
    ReduceKeywords,
    Request,
    request_of,
)
from plumb._reports import Change, Fields, Price, Report
from plumb._samples import Data, FilePath


class Repair(Report):
    """This is the report of `fix`, with the repair that it found."""

    engine: Engine | None
    """This is None if no repair was found, or a file was written."""
    changes: list[Change]
    """Each `Change` is one edit."""
    prices: list[Price]
    """A quantized model has a `Price` for each step."""
    excluded_layers: list[str]
    """These layers were left wide.

    They have the names of the float model's ONNX file.
    """
    exclusions: dict[str, str]
    """By the tool's name, this code makes another quantizer skip those layers."""

    def __init__(self, fields: Fields, request: Request) -> None:
        super().__init__(fields)
        self.changes = [Change(*change) for change in fields["changes"]]
        self.prices = [Price(*price) for price in fields["prices"]]
        self.excluded_layers = fields["excluded_layers"]
        self.exclusions = fields["exclusions"]
        core = fields["engine"]
        self.engine = None if core is None else Engine(core, request, Report(fields))

    def save(self, path: FilePath) -> list[str]:
        """Saves the engine, or raises `Error` if there is none."""
        if self.engine is not None:
            return self.engine.save(path)
        if self.verdict == "fail":
            raise refusal(self)
        raise Error(f"the repair is already in {self.files[0]}; load or copy that file")


def accepted(report: Report, force: bool) -> Report:
    """Raises or warns, on behalf of the caller's caller, unless the report is a pass."""
    if report.verdict == "fail" and not force:
        raise refusal(report)
    if not report.passed:
        warnings.warn(str(report), AccuracyWarning, stacklevel=3)
    return report


def load(model: Model, **options: Unpack[ModelOptions]) -> Engine:
    """Makes an engine without checking its numbers.

    The model is a path, or the bytes of an ONNX or engine file. The precision must be a float one,
    since quantizing needs data; `build` does that. A model that is already quantized is loaded as
    it is stored.
    """
    request = request_of("load", ModelOptions, options, model=model)
    return Engine(_core.load(request), request)


def check(model: Model, data: Data | None = None, **options: Unpack[CheckKeywords]) -> Report:
    """Says whether the model is right, and if not, where and why. Without data it cannot pass.

    The model is judged at the `precision`, `on` another runtime, or from `traces`. One that is
    already quantized needs no precision. At an integer precision, ranges are learned from
    `calibrate`, or else from the data.

    The data is a path as `--input` takes it, one sample, or any iterable of paths or samples. A
    sample is a dict of arrays by input name, or just an array for a model with one input. An array
    is always one sample, with its batch axis. Each sample is run many times, so those of a
    generator are copied into memory. Anything with `len` and indexing is read on demand, and must
    give the same sample each time.

    `junit` names a file for `Report.junit`. If the job cannot be done, the file holds that error.
    """
    return Report(_core.check(request_of("check", CheckKeywords, options, model=model, data=data)))


def build(
    model: Model, data: Data | None = None, *, force: bool = False, **options: Unpack[CheckOptions]
) -> Engine:
    """Makes an engine and, given data, checks it. A failure raises `Error` unless `force` is true.
    `calibrate` counts as data. An engine that has not passed gives an `AccuracyWarning`, as when
    its precision was changed without data.
    """
    if data is None and options.get("calibrate") is None:
        request = request_of("without data, build", QuantizerOptions, options, model=model)
        engine = Engine(_core.load(request), request)
        if options.get("precision") not in (None, "fp32") or options.get("layer_precisions"):
            warnings.warn("there is no data, so nothing was checked", AccuracyWarning, stacklevel=2)
        return engine
    request = request_of("build", CheckOptions, options, model=model, data=data, force=force)
    fields = _core.build(request)
    return Engine(fields["engine"], request, accepted(Report(fields), force))


def fix(
    model: Model,
    data: Data | None = None,
    path: FilePath | None = None,
    **options: Unpack[FixKeywords],
) -> Repair:
    """Finds the cheapest repair that passes. Given a `path`, it writes the repair and makes no
    engine. The path is an .onnx, a .plumb or, for a TIDL config, a .txt. With `on`, it is the very
    file that was verified on the runtime. A TIDL config names its own data.
    """
    request = request_of("fix", FixKeywords, options, model=model, data=data, path=path)
    return Repair(_core.fix(request), request)


def reduce(
    model: Model, data: Data | None, path: FilePath, **options: Unpack[ReduceKeywords]
) -> Report:
    """Writes to a folder the smallest model that the runtime `on` still gets wrong. The verdict is
    the whole model's on that runtime. `files` is empty if nothing could be written.
    """
    request = request_of("reduce", ReduceKeywords, options, model=model, data=data, path=path)
    return Report(_core.reduce(request))


def convert(
    model: Model,
    path: FilePath,
    *,
    data: Data | None = None,
    force: bool = False,
    **options: Unpack[ConvertKeywords],
) -> Report:
    """Writes ONNX. If that fails on `data`, it raises `Error` and writes nothing, unless `force` is
    true.

    The model may be translated, cut between `inputs` and `outputs`, edited, or put in another
    precision. `shapes` fixes the sizes of inputs. A replacement that does not match its block
    raises too.

    Whatever is written without having passed gives an `AccuracyWarning`. Where there is no data,
    and neither precision nor operators change, `passed` says only that the model was written.
    """
    request = request_of(
        "convert", ConvertKeywords, options, model=model, data=data, path=path, force=force
    )
    return accepted(Report(_core.convert(request)), force)
