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
    """What `fix` did. It has an engine, unless the verdict is "fail" or it wrote a file."""

    engine: Engine | None
    changes: list[Change]
    prices: list[Price]
    """Only for a quantized model."""
    excluded_layers: list[str]
    """The layers that its repair left wide, by their names in the float model's ONNX file."""
    exclusions: dict[str, str]
    """The code that makes another quantizer leave those in float, by the tool's name."""

    def __init__(self, fields: Fields, request: Request) -> None:
        super().__init__(fields)
        self.changes = [Change(*change) for change in fields["changes"]]
        self.prices = [Price(*price) for price in fields["prices"]]
        self.excluded_layers = fields["excluded_layers"]
        self.exclusions = fields["exclusions"]
        core = fields["engine"]
        self.engine = None if core is None else Engine(core, request, Report(fields))

    def save(self, path: FilePath) -> list[str]:
        """As `Engine.save`. Raises Error if no repair was found."""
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
    """Opens an engine file, or makes an engine of a model without checking its numbers."""
    request = request_of("load", ModelOptions, options, model=model)
    return Engine(_core.load(request), request)


def check(model: Model, data: Data | None = None, **options: Unpack[CheckKeywords]) -> Report:
    """Is the model right at the precision, `on` a runtime or in `traces`? If not, where and why?

    Without data, the inputs are random, and the verdict is at best "inconclusive".
    """
    return Report(_core.check(request_of("check", CheckKeywords, options, model=model, data=data)))


def build(
    model: Model, data: Data | None = None, *, force: bool = False, **options: Unpack[CheckOptions]
) -> Engine:
    """Makes an engine and, given data or `calibrate`, checks it.

    Raises Error if it fails, unless `force` is true. Warns if the engine has not passed, as when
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
    """Finds the cheapest repair that passes on the data, which a TIDL config names by itself.

    Given a `path`, it writes the repair there and makes no engine: an .onnx, a .plumb or, for a
    TIDL config, a .txt. With `on`, that is the very file that was verified on the runtime.
    """
    request = request_of("fix", FixKeywords, options, model=model, data=data, path=path)
    return Repair(_core.fix(request), request)


def reduce(
    model: Model, data: Data | None, path: FilePath, **options: Unpack[ReduceKeywords]
) -> Report:
    """Writes to the folder `path` the smallest model that the runtime `on` still gets wrong.

    The verdict is the whole model's on that runtime. `files` is empty if nothing could be written.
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
    """Writes the model to `path` as ONNX: translated, cut, edited or at another precision.

    `shapes` fixes the sizes of inputs. The result is checked on `data`. If it fails, this raises
    Error and writes nothing, unless `force` is true. It warns if what it writes has not passed.
    """
    request = request_of(
        "convert", ConvertKeywords, options, model=model, data=data, path=path, force=force
    )
    return accepted(Report(_core.convert(request)), force)
