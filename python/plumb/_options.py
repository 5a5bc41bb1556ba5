"""The keywords of every job. The core reads them by name, and judges their values.

A keyword has a docstring only if it differs from the flag of its name, or has no flag.
docs/commands.md explains the others.
"""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

import numpy.typing as npt

from plumb._errors import Error
from plumb._judges import Decode, Metric, decode_of, metric_of
from plumb._operators import Adapter, Operator
from plumb._reports import Fields, Report
from plumb._samples import Data, FilePath, data_of, is_path
from plumb._text import Tokenizer, samples_of
from plumb._torch import ModuleReference, is_module

Request: TypeAlias = dict[str, Any]
Model: TypeAlias = FilePath | bytes | bytearray | memoryview
"""`model` is a path, or the bytes of an ONNX or engine file."""
Reference: TypeAlias = Model | Callable[..., Any]
"""A reference is another model, or a torch.nn.Module."""
TargetOptions: TypeAlias = Mapping[str, object] | FilePath
Progress: TypeAlias = Callable[[str, int, int], object]

Precision: TypeAlias = Literal["fp32", "fp16", "bf16", "int8", "int12", "int16", "fp8", "int4"]
Calibration: TypeAlias = Literal["minmax", "percentile", "entropy", "mse"]
Runtime: TypeAlias = Literal["plumb", "tensorrt", "openvino", "onnxruntime", "tidl", "litert"]
ChannelOrder: TypeAlias = Literal["rgb", "bgr"]
Resize: TypeAlias = Literal["stretch", "crop", "letterbox"]
ResizeFilter: TypeAlias = Literal["bilinear", "bicubic", "opencv"]


@dataclass(frozen=True, kw_only=True)
class Pictures:
    """This says how a picture file becomes an input, as the flags of these names do. Pixels of 0 to
    255 become (pixel - mean) * scale.
    """

    mean: float | Sequence[float] = ()
    scale: float | Sequence[float] = ()
    channel_order: ChannelOrder = "rgb"
    resize: Resize = "stretch"
    shorter_side: int = 0
    """Unless it is 0, it takes the place of `resize`, as torchvision's Resize and CenterCrop do."""
    resize_filter: ResizeFilter = "bilinear"
    """The first two are Pillow's filters, and "opencv" is OpenCV's INTER_LINEAR."""


class LimitOptions(TypedDict, total=False):
    max_tensor: int | None
    max_memory: int | None
    max_nesting: int | None
    max_iterations: int | None


class SourceOptions(LimitOptions, total=False):
    weights: FilePath | None
    outputs: Iterable[str]
    """This lists the tensors of `--output`."""
    pictures: Pictures | None
    """A `Pictures` holds `--mean`, `--scale` and the other picture flags."""
    plugins: Iterable[FilePath | Operator]
    """This lists `--plugin` files and `Operator` objects."""


class DataOptions(TypedDict, total=False):
    shapes: Mapping[str, Sequence[int]] | Sequence[int] | None
    """This is `--shape`, as one shape or a dict by input."""
    round_inputs: bool


class ModelOptions(SourceOptions, total=False):
    """Every function that runs a model takes these keywords."""

    precision: Precision | None
    layer_precisions: Mapping[str, Precision]
    """This is `--layer-precision`, as in `{"*norm*": "fp32"}`."""
    accumulate: Precision
    arithmetic: Precision | None
    threads: int | None
    device: str | None


class QuantizerOptions(ModelOptions, DataOptions, total=False):
    """All of those but `load` take these too. Most are for an integer precision."""

    progress: Progress | None
    """This function gets `(stage, done, total)`, and may raise to cancel."""
    calibrate: Data | None
    """This takes whatever `data` does. Either stands in for the other."""
    calibration: Calibration | None
    per_channel: bool
    """False is `--weight-scales per-tensor`."""
    symmetric: bool
    """True is `--activations symmetric`."""
    power_of_two: bool
    """True is `--scales pow2`."""
    weight_bits: int | None
    activation_bits: int | None
    tuning: bool
    """False is `--no-tuning`."""
    quantize_all: bool
    block_size: int | None
    max_size: int | None
    tokenizer: Tokenizer | None
    """With a `tokenizer.json` or a tokenizer object, samples are texts."""
    quantize_embeddings: bool
    save_calibration: FilePath | None
    load_calibration: FilePath | None
    runtime: Runtime
    """This is `--for`."""
    target_options: TargetOptions | None
    """This is the path of `--target-options`, or the dict itself."""


class JudgeOptions(TypedDict, total=False):
    """These say what the outputs mean, and how many of their answers must survive."""

    judge: str | Mapping[str, str] | None
    """This is one kind, or a dict of kinds by output glob."""
    min_agreement: float | None
    max_divergence: float | None
    metric: Metric | None
    """This function gets a sample's expected and actual outputs, and returns how much survives,
    from 0 to 1.
    """
    decode: Decode | None
    """This function turns a sample's outputs into the answer, or list of answers, to compare."""


class CheckOptions(QuantizerOptions, JudgeOptions, total=False):
    """`build`, `check` and `fix` take these keywords."""

    reference: Reference | None
    """This is a model, or a `torch.nn.Module`."""
    min_sqnr_db: float | None
    """This is `--min-sqnr`."""
    layers: bool


class RuntimeOptions(TypedDict, total=False):
    """`check`, `fix`, `reduce` and `eval` take these keywords for another runtime."""

    on: str | None
    runtime_options: Iterable[str]
    """This lists the values of `--runtime-option`."""
    python: FilePath | None
    """This is `--python`, but its default is the running Python."""
    timeout: int | None


class StopOptions(CheckOptions, RuntimeOptions, total=False):
    """`reduce`, `check` and `fix` take these keywords."""

    time_limit: float | None
    should_stop: Callable[[], bool] | None
    """Once this function returns true, `check`, `fix` or `reduce` gives what it has found."""


class DumpOptions(TypedDict, total=False):
    layer_info: FilePath | None
    runner: str | None


class PageOptions(TypedDict, total=False):
    html: FilePath | bool | None
    """A path gets the page. True draws its charts without writing a file."""
    html_pictures: bool


class ScoringOptions(TypedDict, total=False):
    labels: FilePath | Iterable[int] | None
    """This may also list each sample's class number."""
    use_labels: bool
    """False is `--no-labels`."""
    classes: FilePath | None
    label_offset: int | None
    numbering: Literal["ids", "sorted", "coco80"] | None
    head: (
        Literal[
            "classes",
            "ssd",
            "yolov5",
            "yolov8",
            "end-to-end",
            "yolox",
            "nanodet",
            "rt-detr",
            "detr",
            "boxes-scores",
            "detections",
            "tensorflow",
            "segmentation",
            "tokens",
        ]
        | None
    )
    min_score: float | None
    nms_iou: float | None


class SearchOptions(StopOptions, total=False):
    on_report: Callable[[Report], object] | None
    """In `check` and `fix`, this function gets the report so far as findings arrive."""
    generate: int | None


class CheckKeywords(SearchOptions, ScoringOptions, DumpOptions, PageOptions, total=False):
    traces: FilePath | None
    junit: FilePath | None


class FixKeywords(SearchOptions, ScoringOptions, PageOptions, total=False):
    allow_float32: bool
    """False is `--no-fp32`."""
    allow_edits: bool
    """False is `--keep-constants`."""
    headroom: float
    max_drop: float | None
    opset: int | None
    calibration_cache: FilePath | None


class ReduceKeywords(StopOptions, total=False):
    real_weights: bool


class ConvertKeywords(QuantizerOptions, JudgeOptions, total=False):
    inputs: Iterable[str]
    """This lists the tensors of `--from`."""
    add_outputs: Iterable[str]
    """This lists the tensors of `--add-output`."""
    replace: Mapping[str, str] | None
    """This is a dict, as in `{"up*": "Resize(mode=nearest)"}`."""
    fold: bool
    opset: int | None
    calibration_cache: FilePath | None
    reference: Reference | None
    min_sqnr_db: float | None


class InspectKeywords(SourceOptions, DataOptions, total=False):
    layers: bool
    csv: FilePath | None
    weight_bits: int | None
    target_options: TargetOptions | None


class EvalKeywords(QuantizerOptions, RuntimeOptions, ScoringOptions, PageOptions, total=False):
    reference: Reference | None


class BenchKeywords(QuantizerOptions, total=False):
    runs: int | None
    warm_up: int | None
    layers: bool
    generate: int | None


class RunKeywords(QuantizerOptions, total=False):
    trace: FilePath | None
    trace_format: Literal["npy", "tidl", "polygraphy"] | None
    generate: int | None


class DiffKeywords(LimitOptions, DumpOptions, PageOptions, total=False):
    min_sqnr_db: float
    shapes: Sequence[int] | None
    dtype: npt.DTypeLike | None
    layers: bool


def model_of(model: Any) -> Any:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not is_path(model):
        advice = "; call its SerializeToString()" if hasattr(model, "SerializeToString") else ""
        raise Error(f"a model is a path or bytes; found {type(model).__name__}{advice}")
    return model


def reference_of(reference: Any) -> Any:
    return ModuleReference(reference) if is_module(reference) else model_of(reference)


def plugins_of(given: Any) -> list[Any]:
    plugins = [given] if is_path(given) or isinstance(given, Operator) else given
    return [Adapter(each) if isinstance(each, Operator) else each for each in plugins]


def target_options_of(given: Any) -> Any:
    """A dict becomes JSON. Paths and NumPy's numbers become text, as the runtimes make them."""
    if isinstance(given, Mapping):
        return json.dumps({str(key): value for key, value in given.items()}, default=str)
    if not is_path(given):
        raise Error(f"`target_options` must be a dict or a path; found {type(given).__name__}")
    return given


def listener_of(given: Callable[[Report], object]) -> Callable[[Fields], object]:
    return lambda fields: given(Report(fields))


def request_of(function: str, known: Any, options: Mapping[str, Any], **more: Any) -> Request:
    """Gathers a call's arguments for the core. `known` is the TypedDict of its `options`."""
    for name in options.keys() - known.__optional_keys__:
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    given = {**options, **more}
    tokenizer = given.pop("tokenizer", None)
    for name in ("data", "calibrate"):
        if tokenizer is not None and given.get(name) is not None:
            given[name] = samples_of(given[name], tokenizer)
    for name, value in given.items():
        if isinstance(value, str) and not value:
            raise Error(f"`{name}` is empty; give a value, or leave it out")
    request = {name: value for name, value in given.items() if value is not None or name == "model"}
    request["default_python"] = sys.executable
    for name, convert in [
        ("model", model_of),
        ("reference", reference_of),
        ("plugins", plugins_of),
        ("target_options", target_options_of),
        ("calibrate", data_of),
        ("data", data_of),
        ("on_report", listener_of),
        ("metric", metric_of),
        ("decode", decode_of),
    ]:
        if name in request:
            request[name] = convert(request[name])
    return request
