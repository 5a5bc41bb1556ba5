"""A caller's arguments, checked and put in the plain form that the core reads."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args

from plumb import _core
from plumb._errors import Error
from plumb._operators import Adapter, Operator
from plumb._samples import CoreData, Data, FilePath, data_of, path_of

MOST_THREADS = 1024
FEWEST_BITS = 4
MOST_BITS = 16
LARGEST_LIMIT = 2**63 - 1
LONGEST_SHORTER_SIDE = 2**16

Model: TypeAlias = FilePath | bytes | bytearray | memoryview
Progress: TypeAlias = Callable[[str, int, int], object]

# Each is in the order of its enumeration in C++.
Precision: TypeAlias = Literal["fp32", "fp16", "bf16", "int8", "int12", "int16"]
Calibration: TypeAlias = Literal["minmax", "percentile", "entropy", "mse"]
Runtime: TypeAlias = Literal["plumb", "tensorrt", "openvino", "onnxruntime", "tidl"]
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


class ModelOptions(TypedDict, total=False):
    """Keywords that every function takes. Inputs and outputs keep their types."""

    weights: FilePath | None
    """The .caffemodel that goes with a .prototxt."""
    precision: Precision | None
    """By default, as the model is typed."""
    layer_precisions: Mapping[str, Precision]
    """By a glob of node names; later ones win."""
    accumulate: Precision
    """For the sums of float16 nodes: "fp32", the default, or "fp16"."""
    outputs: Iterable[str]
    """Any tensors, in place of the model's own outputs."""
    pictures: Pictures | None
    plugins: Iterable[FilePath | Operator]
    """Shared libraries, and operators written in Python."""
    threads: int | None
    """By default, one for each available CPU."""
    max_tensor: int | None
    """The bytes of one tensor. By default, 4 GiB."""
    max_memory: int | None
    """The bytes of a model's weights and one run's tensors. By default, the machine's."""
    max_nesting: int | None
    """Of subgraphs, functions and blocks. By default, 64."""
    max_iterations: int | None
    """Of a loop, with those inside it. By default, 1,000,000."""


class QuantizerOptions(ModelOptions, total=False):
    """Further keywords of all but `load`, for an integer precision."""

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
    """Equalization, bias correction and other adjustments, if they help. By default, true."""
    quantize_all: bool
    """Round every tensor but the outputs."""
    runtime: Runtime
    """The one that will load the result, whose limits the quantizer and `fix` keep."""


class CheckOptions(QuantizerOptions, total=False):
    """Further keywords of `build`, `check` and `fix`."""

    reference: Model | None
    """The float32 original of a model that is already narrow."""
    min_sqnr_db: float | None
    """The pass mark. By default, the precision's."""
    layers: bool
    """Add each layer's range and error to the report."""
    progress: Progress | None
    """Called with (stage, done, total). It may raise, to cancel."""


class Source(NamedTuple):
    path: bytes = b""
    weights: bytes = b""
    contents: bytes | None = None


class CorePictures(NamedTuple):
    mean: list[float]
    scale: list[float]
    channel_order: int
    resize: int
    shorter_side: int
    resize_filter: int


class Quantizer(NamedTuple):
    calibration: int | None
    per_channel: bool | None
    symmetric: bool | None
    power_of_two: bool
    weight_bits: int | None
    activation_bits: int | None
    tuning: bool
    quantize_all: bool
    runtime: int
    calibrate: CoreData


class Limits(NamedTuple):
    max_tensor: int
    max_memory: int
    max_nesting: int
    max_iterations: int


class Building(NamedTuple):
    precision: int | None
    layer_precisions: list[tuple[str, int]]
    accumulate: int
    outputs: list[str]
    pictures: CorePictures | None
    plugins: list[bytes | _core.Operator]
    adapters: list[Adapter]
    limits: Limits
    quantizer: Quantizer | None = None


class Checking(NamedTuple):
    reference: Source | None
    min_sqnr_db: float | None
    layers: bool
    threads: int
    progress: Progress | None
    force: bool


class Job(NamedTuple):
    source: Source
    building: Building
    checking: Checking
    data: CoreData


class Edits(NamedTuple):
    added_outputs: list[str]
    inputs: list[str]
    shapes: list[tuple[str, list[int]]]
    replacements: list[str]
    fold: bool
    opset: int | None


def require_known(function: str, options: Mapping[str, Any], known: Iterable[str]) -> None:
    for name in options.keys() - known:
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")


def choice(value: str, literal: Any, option: str) -> int:
    choices = get_args(literal)
    if not isinstance(value, str) or value.lower() not in choices:
        raise Error(f"{option} must be one of {', '.join(map(repr, choices))}; found {value!r}")
    return choices.index(value.lower())


def names_of(names: Iterable[str], option: str) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if not isinstance(name, str):
            raise Error(f"{option} must be text; found {name!r}")
    return listed


def integer_of(value: Any, option: str, least: int, most: int) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise Error(f"{option} must be an integer from {least} to {most}; found {value!r}")
    return int(value)


def threads_of(options: ModelOptions) -> int:
    """0 stands for all."""
    return integer_of(options.get("threads") or 0, "threads", 0, MOST_THREADS)


def limits_of(options: Mapping[str, Any]) -> Limits:
    """0 stands for the default."""
    return Limits(
        *(integer_of(options.get(name) or 0, name, 0, LARGEST_LIMIT) for name in Limits._fields)
    )


def source_of(model: Model, weights: FilePath | None = None) -> Source:
    if isinstance(model, bytes | bytearray | memoryview):
        if weights is not None:
            raise Error("weights go with the path of a Caffe .prototxt, and not with bytes")
        return Source(contents=bytes(model))
    if not isinstance(model, str | os.PathLike):
        advice = "; call its SerializeToString()" if hasattr(model, "SerializeToString") else ""
        raise Error(f"a model is a path or bytes; found {type(model).__name__}{advice}")
    return Source(path_of(model), b"" if weights is None else path_of(weights))


def pictures_of(pictures: Pictures) -> CorePictures:
    def numbers(given: float | Sequence[float]) -> list[float]:
        return [float(each) for each in given] if isinstance(given, Iterable) else [float(given)]

    return CorePictures(
        numbers(pictures.mean),
        numbers(pictures.scale),
        choice(pictures.channel_order, ChannelOrder, "channel_order"),
        choice(pictures.resize, Resize, "resize"),
        integer_of(pictures.shorter_side, "shorter_side", 0, LONGEST_SHORTER_SIDE),
        choice(pictures.resize_filter, ResizeFilter, "resize_filter"),
    )


def building_of(options: ModelOptions) -> Building:
    precision, pictures = options.get("precision"), options.get("pictures")
    layers = options.get("layer_precisions", {})
    given = options.get("plugins", ())
    plugins = [given] if isinstance(given, str | os.PathLike | Operator) else list(given)
    adapters = [Adapter(plugin) for plugin in plugins if isinstance(plugin, Operator)]
    libraries = [path_of(plugin) for plugin in plugins if not isinstance(plugin, Operator)]
    return Building(
        None if precision is None else choice(precision, Precision, "precision"),
        [
            (glob, choice(layers[glob], Precision, "a layer's precision"))
            for glob in names_of(layers, "the keys of layer_precisions")
        ],
        choice(options.get("accumulate", "fp32"), Precision, "accumulate"),
        names_of(options.get("outputs", ()), "outputs"),
        None if pictures is None else pictures_of(pictures),
        [*libraries, *(adapter.core for adapter in adapters)],
        adapters,
        limits_of(options),
    )


def quantizer_of(options: Mapping[str, Any]) -> Quantizer | None:
    """None, unless one of its options is given."""
    given = {name: options[name] for name in Quantizer._fields if options.get(name) is not None}
    if not given:
        return None

    def flag(name: str) -> bool | None:
        return bool(given[name]) if name in given else None

    def bits(name: str) -> int | None:
        return integer_of(given[name], name, FEWEST_BITS, MOST_BITS) if name in given else None

    method = given.get("calibration")
    return Quantizer(
        None if method is None else choice(method, Calibration, "calibration"),
        flag("per_channel"),
        flag("symmetric"),
        bool(given.get("power_of_two")),
        bits("weight_bits"),
        bits("activation_bits"),
        bool(given.get("tuning", True)),
        bool(given.get("quantize_all")),
        choice(given.get("runtime", "plumb"), Runtime, "runtime"),
        data_of(given.get("calibrate")),
    )


def job_of(model: Model, data: Data | None, options: CheckOptions, force: bool = False) -> Job:
    reference, mark = options.get("reference"), options.get("min_sqnr_db")
    checking = Checking(
        None if reference is None else source_of(reference),
        None if mark is None else float(mark),
        bool(options.get("layers")),
        threads_of(options),
        options.get("progress"),
        bool(force),
    )
    # The data comes last, so that a mistake elsewhere does not use up a generator.
    source = source_of(model, options.get("weights"))
    building = building_of(options)._replace(quantizer=quantizer_of(options))
    return Job(source, building, checking, data_of(data))
