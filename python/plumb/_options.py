"""The keywords of every job. The core reads them by name, and judges their values."""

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
Reference: TypeAlias = Model | Callable[..., Any]
"""Another model, or a torch.nn.Module."""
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
    """How a picture file becomes an input: (pixel - mean) * scale, for pixels of 0 to 255."""

    mean: float | Sequence[float] = ()
    scale: float | Sequence[float] = ()
    channel_order: ChannelOrder = "rgb"
    resize: Resize = "stretch"
    shorter_side: int = 0
    """Unless it is 0, it takes the place of `resize`, as torchvision's Resize and CenterCrop."""
    resize_filter: ResizeFilter = "bilinear"
    """Pillow's bilinear or bicubic filter, or OpenCV's INTER_LINEAR."""


class LimitOptions(TypedDict, total=False):
    max_tensor: int | None
    """The bytes of one tensor. By default, 4 GiB."""
    max_memory: int | None
    """The bytes of a model's weights and one run's tensors. By default, the machine's."""
    max_nesting: int | None
    """Of subgraphs, functions and blocks. By default, 64."""
    max_iterations: int | None
    """Of a loop, with those inside it. By default, 1,000,000."""


class SourceOptions(LimitOptions, total=False):
    weights: FilePath | None
    """The .caffemodel of a .prototxt, or the .bin of an .xml."""
    outputs: Iterable[str]
    """Any tensors, in place of the model's own outputs."""
    pictures: Pictures | None
    plugins: Iterable[FilePath | Operator]
    """Shared libraries, and operators written in Python."""


class DataOptions(TypedDict, total=False):
    shapes: Mapping[str, Sequence[int]] | Sequence[int] | None
    """Sizes that neither the model nor the data give, by input or for the only one."""
    round_inputs: bool
    """Round a file's wider floats for a narrow input, as a check always does."""


class ModelOptions(SourceOptions, total=False):
    """Keywords of every function that runs a model. Inputs and outputs keep their types."""

    precision: Precision | None
    """By default, as the model is typed."""
    layer_precisions: Mapping[str, Precision]
    """By a glob of node names; later ones win."""
    accumulate: Precision
    """For the sums of float16 nodes: "fp32", the default, or "fp16"."""
    arithmetic: Precision | None
    """Inside float16 nodes. With "fp16", intermediate values are half too, and subnormals are zero.

    By default a model runs with "fp32", and is checked and fixed for both.
    """
    threads: int | None
    """By default, one for each available CPU."""
    device: str | None
    """Where it runs: "cpu", which is the default, "vulkan" for the best GPU, or "vulkan:N"."""


class QuantizerOptions(ModelOptions, DataOptions, total=False):
    """Further keywords of all but `load`. Most are for an integer precision."""

    progress: Progress | None
    """Called with (stage, done, total). It may raise, to cancel."""
    calibrate: Data | None
    """What ranges are learned from. By default, the data of the call."""
    calibration: Calibration | None
    """By default "mse", or "minmax" if that does better."""
    per_channel: bool
    """The scales of weights. By default, true."""
    symmetric: bool
    """Of activations."""
    power_of_two: bool
    """Only such scales."""
    weight_bits: int | None
    """From 4 to 16. By default, the precision's."""
    activation_bits: int | None
    tuning: bool
    """Balancing, compensated rounding and other adjustments, if they help. By default, true."""
    quantize_all: bool
    """Round every tensor but the outputs."""
    block_size: int | None
    """So many 4-bit weights along a matrix product's sum share a scale. With "int4", 32 do."""
    max_size: int | None
    """With "int4", the layers that gain most get 8 bits until the model has so many bytes."""
    tokenizer: Tokenizer | None
    """With one, the data and `calibrate` are texts for a language model."""
    quantize_embeddings: bool
    """Round embedding tables too."""
    save_calibration: FilePath | None
    """A file for what was learned from the data."""
    load_calibration: FilePath | None
    """Such a file, in place of `calibrate`. It is refused if the model or the options differ."""
    runtime: Runtime
    """The one that will load the result, whose limits the quantizer and `fix` keep."""
    target_options: TargetOptions | None
    """The dict that edgeai-tidl-tools compiles with, or its file. It implies runtime="tidl"."""


class JudgeOptions(TypedDict, total=False):
    """What the outputs mean, and how many of their answers must survive."""

    judge: str | Mapping[str, str] | None
    """A kind, such as "logits" or "logits:1" with its axis, for all outputs or for each glob."""
    min_agreement: float | None
    """From 0 to 1. By default, under 0.85 fails and from 0.97 passes."""
    max_divergence: float | None
    """Judge logits by their mean divergence, in nats. With "int4", it decides what gets 8 bits."""
    metric: Metric | None
    """From one sample's expected and actual outputs to how much survives, from 0 to 1."""
    decode: Decode | None
    """From one sample's outputs to its answer, such as a text, or to a list of answers."""


class CheckOptions(QuantizerOptions, JudgeOptions, total=False):
    """Further keywords of `build`, `check` and `fix`."""

    reference: Reference | None
    """The float32 original of a model that is already narrow."""
    min_sqnr_db: float | None
    """The pass mark. By default, the precision's."""
    layers: bool
    """Add each layer's range and error to the report."""


class RuntimeOptions(TypedDict, total=False):
    """Keywords of `check`, `fix`, `reduce` and `eval`, for another runtime."""

    on: str | None
    """Such as "onnxruntime", "openvino:GPU", "trtexec" or "exec:COMMAND"."""
    runtime_options: Iterable[str]
    """Flags of trtexec, or "NAME=VALUE" for a provider or a device."""
    python: FilePath | None
    """The Python that has ONNX Runtime or OpenVINO. By default, the one that is running."""
    timeout: int | None
    """The seconds after which a build counts as hanging. By default, 1800."""


class StopOptions(CheckOptions, RuntimeOptions, total=False):
    """Keywords of `reduce`, which `check` and `fix` take too."""

    time_limit: float | None
    """The seconds after which the job gives what it has found, with `cut_short` set."""
    should_stop: Callable[[], bool] | None
    """Asked often. True ends the job as the time limit does."""


class DumpOptions(TypedDict, total=False):
    layer_info: FilePath | None
    """TIDL's layer_info.txt. By default, one among the traces, or in the folder above."""
    runner: str | None
    """Which of Polygraphy's runners to judge. By default, the first but ONNX Runtime."""


class PageOptions(TypedDict, total=False):
    html: FilePath | bool | None
    """A file for the page, with charts of every layer. True draws them, and writes no file."""
    html_pictures: bool
    """Put small copies of your pictures in the page."""


class ScoringOptions(TypedDict, total=False):
    labels: FilePath | Iterable[int] | None
    """A file, a folder of masks, or each sample's class. By default, those of the data."""
    use_labels: bool
    """If false, float's answers serve, whatever labels the data has."""
    classes: FilePath | None
    """The model's classes, one name a line, for labels that are names."""
    label_offset: int | None
    """A label plus this is the model's class."""
    numbering: Literal["ids", "sorted", "coco80"] | None
    """What a detector's classes count through."""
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
    """How the outputs are read. By default, by their shapes and values."""
    min_score: float | None
    """From which a box counts for precision and recall. By default, 0.5."""
    nms_iou: float | None
    """The overlap above which a box suppresses another."""


class SearchOptions(StopOptions, total=False):
    on_report: Callable[[Report], object] | None
    """Gets the report so far before a search starts, and after each finding that comes early."""
    generate: int | None
    """Judge so many steps of a language model's generation after each sample."""


class CheckKeywords(SearchOptions, ScoringOptions, DumpOptions, PageOptions, total=False):
    traces: FilePath | None
    """The dump of a run made elsewhere, which is judged in place of a run here."""


class FixKeywords(SearchOptions, ScoringOptions, PageOptions, total=False):
    allow_float32: bool
    """Nodes may be kept in float32. By default, true."""
    allow_edits: bool
    """Constants may be clamped, raised and rescaled. By default, true."""
    headroom: float
    """The factor by which values should stay below overflow. By default, 2."""
    max_drop: float | None
    """At an integer precision, the percentage points by which top-1, AP50 or mean IoU may fall."""
    opset: int | None
    calibration_cache: FilePath | None
    """With runtime="tensorrt" and int8, a file for the scales."""


class ReduceKeywords(StopOptions, total=False):
    real_weights: bool
    """Write the nodes' own weights and inputs, and not random ones."""


class ConvertKeywords(QuantizerOptions, JudgeOptions, total=False):
    inputs: Iterable[str]
    """With `outputs`, the tensors to cut between."""
    add_outputs: Iterable[str]
    replace: Mapping[str, str] | None
    """From a glob of name scopes to an operator, as in {"up*": "Resize(mode=nearest)"}."""
    fold: bool
    """Fold constants and, where every input is fixed, shapes."""
    opset: int | None
    calibration_cache: FilePath | None
    reference: Reference | None
    min_sqnr_db: float | None


class InspectKeywords(SourceOptions, DataOptions, total=False):
    layers: bool
    """Print every layer, however many there are."""
    csv: FilePath | None
    """A file for the layers as TIDL would list them, with their MACs and weight errors."""
    weight_bits: int | None
    """Of the weights in that table."""
    target_options: TargetOptions | None


class EvalKeywords(QuantizerOptions, RuntimeOptions, ScoringOptions, PageOptions, total=False):
    reference: Reference | None


class BenchKeywords(QuantizerOptions, total=False):
    runs: int | None
    """By default, about two seconds' worth."""
    warm_up: int | None
    """Untimed runs after the first, which is never counted. By default, 3."""
    layers: bool
    """Also time each step."""
    generate: int | None
    """Time a language model's generation of so many tokens."""


class RunKeywords(QuantizerOptions, total=False):
    trace: FilePath | None
    """A folder for the inputs and every layer's result."""
    trace_format: Literal["npy", "tidl", "polygraphy"] | None
    generate: int | None
    """Write so many of a language model's likeliest tokens, as "tokens"."""


class DiffKeywords(LimitOptions, DumpOptions, PageOptions, total=False):
    min_sqnr_db: float
    """The pass mark for floats. By default, 60. Integers must be equal."""
    shapes: Sequence[int] | None
    """The shape of an expected file that is raw."""
    dtype: npt.DTypeLike | None
    """The type of such a file. By default, it is told by the size."""
    layers: bool
    """List every tensor of two dumps, and not only those that differ."""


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
    """All of a call's arguments for the core. `known` is the TypedDict of its `options`."""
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
