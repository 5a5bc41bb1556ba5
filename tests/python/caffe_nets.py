"""Writes small Caffe networks: the text by hand, the weights straight in protobuf's wire format."""

import cv2
import numpy as np
import onnx
import onnxruntime


def varint(number):
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def blob(array, style="float"):
    """`style` is float, double, legacy (four sizes), or a raw type: float64, float32, float16."""
    if style == "legacy":
        sizes = (1,) * (4 - array.ndim) + array.shape
        header = b"".join(field(i + 1, size) for i, size in enumerate(sizes))
    else:
        header = field(7, field(1, b"".join(map(varint, array.shape))))
    if style == "double":
        return header + field(8, array.astype("<f8").tobytes())
    if style in ("float", "legacy"):
        return header + field(5, array.astype("<f4").tobytes())
    raw_type = ["float64", "float32", "float16"].index(style)
    return header + field(10, raw_type) + field(12, array.astype(style).tobytes())


def caffemodel(weights, style="float", v1=False):
    layer_field, name_field, blob_field = (2, 4, 6) if v1 else (100, 1, 7)
    return b"".join(
        field(
            layer_field,
            field(name_field, name.encode())
            + b"".join(field(blob_field, blob(np.asarray(array), style)) for array in arrays),
        )
        for name, arrays in weights.items()
    )


def layer(kind, fields="", bottoms="x", tops="y", name=None):
    """Named after its first top unless `name` is given. Bottoms and tops are between spaces."""
    wiring = [f'bottom: "{blob}"' for blob in bottoms.split()]
    wiring += [f'top: "{blob}"' for blob in tops.split()]
    name = name or tops.split()[0]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(wiring)} {fields} }}\n'


def declare(inputs):
    text = ""
    for name, array in inputs.items():
        sizes = " ".join(f"dim: {size}" for size in array.shape)
        text += layer("Input", f"input_param {{ shape {{ {sizes} }} }}", "", name, f"{name}_input")
    return text


def save(folder, inputs, layers, weights=None, style="float"):
    """Writes net.prototxt, and net.caffemodel if there are weights. Returns the first's path."""
    path = folder / "net.prototxt"
    path.write_text(declare(inputs) + layers)
    if weights:
        path.with_suffix(".caffemodel").write_bytes(caffemodel(weights, style))
    return path


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def by_opencv(path, inputs):
    """The result of the last layer."""
    weights = path.with_suffix(".caffemodel")
    net = cv2.dnn.readNetFromCaffe(str(path), str(weights) if weights.exists() else "")
    net.enableFusion(False)
    for name, array in inputs.items():
        net.setInput(array, name)
    return net.forward()


def by_export(plumb, path, inputs, *flags):
    """The outputs of ONNX Runtime for what `convert` writes, once ONNX's checker has passed it."""
    exported = plumb.fresh_path("exported", ".onnx")
    plumb("convert", path, "-o", exported, *flags).expect(0)
    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} <= {""}
    session = onnxruntime.InferenceSession(exported)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))
