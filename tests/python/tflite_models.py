"""Writes small TFLite files, and runs them in LiteRT.

net = TfliteBuilder()
x = net.input("x", [1, 8, 8, 3], np.int8, scale=0.05, zero=-3)
weights = net.quantized(np.random.randn(4, 3, 3, 3), axis=0)
bias = net.bias(np.random.randn(4), x, weights)
y = net.op("CONV_2D", x, weights, bias, name="y", scale=0.2, options=conv(stride=2))
outputs = run_litert(net.save("net.tflite", y), net.random_inputs())
"""

from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
Activation = schema.ActivationFunctionType


def options(kind, **fields):
    """An operator's options, by the schema's names: `options("Softmax", beta=1.0)`."""
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(table, name), f"{kind}Options has no {name}"
        setattr(table, name, value)
    return table


def conv(kind="Conv2D", stride=1, padding=SAME, activation="NONE", **fields):
    """The options of a convolution or a pool. `stride` is a number, or a height and a width."""
    height, width = np.broadcast_to(stride, 2).tolist()
    return options(
        kind,
        padding=padding,
        strideH=height,
        strideW=width,
        fusedActivationFunction=getattr(Activation, activation),
        **fields,
    )


@dataclass
class Tensor:
    index: int
    name: str
    dtype: np.dtype
    scale: np.ndarray | None
    zero: np.ndarray | None
    table: schema.TensorT  # What is written, for tests that want other fields.


class TfliteBuilder:
    def __init__(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.operatorCodes = []
        self.model.buffers = [schema.BufferT()]
        self.inputs = []
        self.open_sizes = (4, 8)  # Both are tried, to find the shapes that depend on them.

    def tensor(self, shape, dtype=np.float32, name=None, scale=None, zero=0, axis=0):
        """A size of -1 is open. A shape of None is what LiteRT finds when the file is saved."""
        table = schema.TensorT()
        table.name = name or f"t{len(self.graph.tensors)}"
        table.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if shape is not None:
            table.shape = [1 if size < 0 else size for size in shape]
            table.shapeSignature = list(shape) if -1 in shape else None
        if scale is not None:
            scale = np.atleast_1d(scale).astype(np.float32)
            zero = np.broadcast_to(zero, scale.shape).astype(np.int64)
            table.quantization = schema.QuantizationParametersT()
            table.quantization.scale, table.quantization.zeroPoint = scale, zero
            table.quantization.quantizedDimension = axis
        self.graph.tensors.append(table)
        index = len(self.graph.tensors) - 1
        return Tensor(index, table.name, np.dtype(dtype), scale, zero, table)

    def input(self, name, shape, dtype=np.float32, **quantization):
        tensor = self.tensor(shape, dtype, name, **quantization)
        self.graph.inputs.append(tensor.index)
        self.inputs.append(tensor)
        return tensor

    def constant(self, values, **fields):
        """Lists and numbers become int32 or float32. Arrays keep their type, except float64."""
        array = np.asarray(values)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        elif array.dtype == np.int64 and not isinstance(values, np.ndarray):
            array = array.astype(np.int32)
        tensor = self.tensor(array.shape, array.dtype, **fields)
        self.store(tensor, array)
        return tensor

    def store(self, tensor, array):
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        tensor.table.buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)

    def quantized(self, reals, dtype=np.int8, axis=None, name=None):
        """Symmetric weights, with a scale for each entry of `axis` if that is given."""
        others = tuple(each for each in range(reals.ndim) if each != axis)
        scale = np.abs(reals).max(axis=others, keepdims=True) / 127
        zero = 128 if dtype == np.uint8 else 0
        levels = (np.round(reals / scale) + zero).astype(dtype)
        return self.constant(levels, name=name, scale=scale.ravel(), zero=zero, axis=axis or 0)

    def bias(self, reals, x, weights, name=None):
        """The bias of a layer, in the type and scale that its input and weights call for."""
        if x.scale is None:
            return self.constant(reals, name=name)
        scale = x.scale * weights.scale
        levels = np.round(reals / scale).astype(np.int64 if x.dtype == np.int16 else np.int32)
        return self.constant(levels, name=name, scale=scale)

    def op(self, kind, *inputs, options=None, name=None, shape=None, dtype=None, **quantization):
        """An operator with one result, which has the type and scale of the first input unless
        they are given."""
        like = next(each for each in inputs if isinstance(each, Tensor))
        if dtype is None and not quantization:
            quantization = {"scale": like.scale, "zero": like.zero}
        result = self.tensor(shape, dtype or like.dtype, name, **quantization)
        self.add(kind, inputs, [result], options)
        return result

    def add(self, kind, inputs, outputs, options=None):
        """An input may be a tensor, a constant's values, or None for one that is left out. A
        `kind` that is not builtin is a custom operator, whose options are bytes."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if kind == "BROADCAST_TO" else 1  # LiteRT has no first version of it.
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [self._index(each) for each in inputs]
        operator.outputs = [each.index for each in outputs]
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode = kind
            operator.customOptions = list(options or b"")
        elif options is not None:
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__.removesuffix("T")
            )
            operator.builtinOptions = options
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs

    def _index(self, value):
        if value is None:
            return -1
        return (value if isinstance(value, Tensor) else self.constant(value)).index

    def random_inputs(self, seed=0, open_size=1):
        """Normal floats, and integers from their whole range if they are levels."""
        random = np.random.default_rng(seed)

        def values(tensor):
            declared = tensor.table.shapeSignature or tensor.table.shape
            shape = [open_size if size < 0 else size for size in declared]
            if tensor.dtype.kind == "f":
                return random.standard_normal(shape)
            if tensor.scale is None:
                return random.integers(0, 2, shape)
            limits = np.iinfo(tensor.dtype)
            return random.integers(limits.min, limits.max, shape, endpoint=True)

        return {each.name: np.asarray(values(each), each.dtype) for each in self.inputs}

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, path, *outputs):
        self.graph.outputs = [each.index for each in outputs]
        if any(table.shape is None for table in self.graph.tensors):
            self._fill_in_shapes()
        Path(path).write_bytes(self.to_bytes())
        return Path(path)

    def _fill_in_shapes(self):
        """As the converter does. A size is open if it changes with the inputs' open sizes."""
        content = self.to_bytes()
        small, large = (
            _invoked(content, self.random_inputs(open_size=size)).get_tensor_details()
            for size in self.open_sizes
        )
        for one, other in zip(small, large, strict=True):
            if one["index"] < len(self.graph.tensors):
                table = self.graph.tensors[one["index"]]
                if table.shape is None:
                    is_open = one["shape"] != other["shape"]
                    table.shape = np.where(is_open, 1, one["shape"]).tolist()
                    if is_open.any():
                        table.shapeSignature = np.where(is_open, -1, one["shape"]).tolist()


def _invoked(content, inputs, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    details = interpreter.get_input_details()
    for each in details:
        interpreter.resize_tensor_input(each["index"], inputs[each["name"]].shape)
    interpreter.allocate_tensors()
    for each in details:
        interpreter.set_tensor(each["index"], inputs[each["name"]])
    interpreter.invoke()
    return interpreter


def run_litert(path, inputs, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
    """The outputs by name. `kernels` may also be "BUILTIN_REF", or "BUILTIN" for XNNPACK."""
    interpreter = _invoked(Path(path).read_bytes(), inputs, OpResolverType[kernels])
    return {
        each["name"]: interpreter.get_tensor(each["index"])
        for each in interpreter.get_output_details()
    }
