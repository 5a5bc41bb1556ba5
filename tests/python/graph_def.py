"""Writes small TensorFlow GraphDef files, binary and text, without TensorFlow."""

import struct
from dataclasses import dataclass

import numpy as np

TYPE_CODES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int8": 6,
    "string": 7,
    "int64": 9,
    "bool": 10,
    "qint8": 11,
    "quint8": 12,
    "float16": 19,
}
TYPE_WORDS = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "HALF"}


@dataclass
class Type:
    name: str


@dataclass
class Field:
    """A protobuf field. A list of fields is a nested message."""

    name: str
    number: int
    value: object


def varint(number):
    number &= (1 << 64) - 1
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])


def as_binary(fields):
    parts = []
    for field in fields:
        value = TYPE_CODES[field.value.name] if isinstance(field.value, Type) else field.value
        if isinstance(value, float):
            parts += [varint(field.number << 3 | 5), struct.pack("<f", value)]
        elif isinstance(value, int):
            parts += [varint(field.number << 3), varint(value)]
        else:
            content = as_binary(value) if isinstance(value, list) else value
            parts += [varint(field.number << 3 | 2), varint(len(content)), content]
    return b"".join(parts)


def as_text(fields):
    lines = []
    for field in fields:
        value = field.value
        if isinstance(value, list):
            lines.append(f"{field.name} {{\n{as_text(value)}}}\n")
        elif isinstance(value, Type):
            lines.append(f"{field.name}: DT_{TYPE_WORDS.get(value.name, value.name.upper())}\n")
        elif isinstance(value, bytes):
            escaped = "".join(chr(b) if bytes([b]).isalnum() else f"\\{b:03o}" for b in value)
            lines.append(f'{field.name}: "{escaped}"\n')
        else:
            lines.append(f"{field.name}: {str(value).lower()}\n")
    return "".join(lines)


def dims(shape):
    return [Field("dim", 2, [Field("size", 1, -1 if size is None else size)]) for size in shape]


def tensor(type_name, shape, *elements):
    """The `value` of a Const, from the fields that hold its elements."""
    header = [Field("dtype", 1, Type(type_name)), Field("tensor_shape", 2, dims(shape))]
    return Field("tensor", 8, [*header, *elements])


def attribute_value(value):
    if isinstance(value, Field):
        return value
    if isinstance(value, list):
        return Field("list", 1, [attribute_value(item) for item in value])
    if isinstance(value, str):
        return Field("s", 2, value.encode())
    name, number = {bool: ("b", 5), int: ("i", 3), float: ("f", 4), Type: ("type", 6)}[type(value)]
    return Field(name, number, value)


class GraphDef:
    """`g.Relu(x)` adds a node and returns its name. Inputs that are not names become constants."""

    def __init__(self):
        self.nodes = []

    def __getattr__(self, op):
        return lambda *inputs, name=None, **attributes: self.node(op, inputs, name, attributes)

    def node(self, op, inputs, name, attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = name or f"{op}_{len(self.nodes)}"
        fields = [Field("name", 1, name.encode()), Field("op", 2, op.encode())]
        fields += [Field("input", 3, x.encode()) for x in inputs]
        for key, value in attributes.items():
            entry = [Field("key", 1, key.encode()), Field("value", 2, [attribute_value(value)])]
            fields.append(Field("attr", 5, entry))
        self.nodes.append(Field("node", 1, fields))
        return name

    def constant(self, value, *controls, type_name=None):
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic) and array.dtype != bool:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        type_name = type_name or array.dtype.name
        content = tensor(type_name, array.shape, Field("tensor_content", 4, array.tobytes()))
        return self.Const(*controls, dtype=Type(type_name), value=content)

    def input(self, shape, name="x", type_name="float32"):
        known = [Field("unknown_rank", 3, True)] if shape is None else dims(shape)
        return self.Placeholder(name=name, dtype=Type(type_name), shape=Field("shape", 7, known))

    def save(self, path):
        is_text = path.suffix == ".pbtxt"
        path.write_bytes(as_text(self.nodes).encode() if is_text else as_binary(self.nodes))
        return path
