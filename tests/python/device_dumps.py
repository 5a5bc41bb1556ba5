"""A small detector, and the dumps that a device would leave of it, with faults to order."""

import numpy as np
import onnx
from models import ModelBuilder
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

# What a TIDL run records: fused layers, the head before its Permute, and so flattened unpermuted.
TIDL_LAYERS = ["relu1", "relu2", "relu3", "pool", "loc_perm", "loc_flat", "conf_perm", "boxes"]


def detector():
    net = ModelBuilder()

    def conv(x, name, shape, **attributes):
        deviation = (2 / np.prod(shape[1:])) ** 0.5
        weights = net.weights(*shape, deviation=deviation)
        bias = net.weights(shape[0], deviation=0.1)
        pads = [shape[2] // 2] * 4
        return net.op("Conv", x, weights, bias, pads=pads, name=name, **attributes)

    x = net.input("data", [1, 3, 24, 32])
    x = net.op("Relu", conv(x, "conv1", (8, 3, 3, 3)), name="relu1")
    x = net.op("Relu", conv(x, "block/conv2", (8, 1, 3, 3), group=8), name="relu2")
    x = net.op("Relu", conv(x, "block/conv3", (8, 8, 1, 1)), name="relu3")
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    heads = []
    for name, count in [("loc", 12), ("conf", 6)]:
        head = conv(x, name, (count, 8, 1, 1))
        head = net.op("Transpose", head, perm=[0, 2, 3, 1], name=f"{name}_perm")
        heads.append(net.op("Flatten", head, name=f"{name}_flat"))
    return net.build(net.op("Concat", *heads, axis=1, name="boxes"))


def sample(seed=0):
    return np.random.default_rng(seed).integers(0, 256, (1, 3, 24, 32)).astype(np.float32) / 128


def device_run(model, x, after):
    """Every tensor by name. `after(name, value)` gives what the device makes of each."""
    values = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    computed = {"data": after("data", x)}
    for node in model.graph.node:
        feed = {name: (values | computed)[name] for name in node.input}
        (result,) = ReferenceEvaluator(node).run(None, feed)
        computed[node.name] = after(node.name, result.astype(np.float32))
    return computed


def spoiling(target, spoil):
    return lambda name, value: spoil(value) if name == target else value


def unchanged(_name, value):
    return value


def save_detector(tmp_path):
    built = detector()
    onnx.save(built, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", sample())
    return built


def check(plumb, *flags, traces="traces", data="x.npy"):
    return plumb("check", "model.onnx", "--input", data, "--traces", traces, *flags)


def aligned(reply):
    return {row["name"]: row["tensor"] for row in reply.report["traces"]}


def save_arrays(folder, arrays):
    folder.mkdir(parents=True)
    for name, value in arrays.items():
        np.save(folder / f"{name.replace('/', '_')}.npy", value)


def tidl_stem(era, number, shape):
    n, c, h, w = (1,) * (4 - len(shape)) + shape
    size = f"{c:05}_{w:05}x{h:05}"
    return {
        2019: f"infer_ssd_2.txt_{number:04}_{size}",
        2023: f"tidl_trace{number:04}_{n:05}_{size}",
        2025: f"tidl_trace_subgraph_0_{number:04}_{n:04}_0001_00001_{size}",
    }[era]


def write_tidl(folder, model, *, era=2025, bits=8, fault=unchanged, narrowed=None, names=True):
    """Rounds each layer's result with a power-of-two scale, as TIDL does."""
    levels = {}

    def after(name, value):
        value = fault(name, value)
        if name not in {"data", "relu1", "relu2", "relu3", "pool", "loc", "conf", "boxes"}:
            return value
        kind = np.dtype(f"{'i' if value.min() < 0 else 'u'}{bits // 8}")
        scale = 2 ** np.floor(np.log2(np.iinfo(kind).max / np.abs(value).max()))
        scale *= 16 if name == narrowed else 1
        stored = np.rint(value * scale).clip(np.iinfo(kind).min, np.iinfo(kind).max)
        levels[name] = stored.astype(kind)
        return (stored / scale).astype(np.float32)

    device_run(model, sample(), after)
    split = levels["loc"].size
    parts = np.split(levels["boxes"].ravel(), [split])
    unpermuted = [part.reshape(12, 16, -1).transpose(2, 0, 1).ravel() for part in parts]
    levels |= {
        "loc_perm": levels["loc"],
        "conf_perm": levels["conf"],
        "loc_flat": levels["loc"].ravel(),
        "boxes": np.concatenate(unpermuted),
    }
    folder.mkdir()
    lines = []
    for number, name in enumerate(["data", *TIDL_LAYERS]):
        levels[name].tofile(folder / f"{tidl_stem(era, number, levels[name].shape)}.y")
        lines.append(f"{number + 5} {number} {name} \r\n")
    if names:
        (folder / "net.bin.layer_info.txt").write_text("".join(lines))


def trtexec_json(arrays):
    entries = [
        f'{{ "name" : "{name}"\n, "dimensions" : "{"x".join(map(str, value.shape))}"\n'
        f', "values" : [ {", ".join(f"{x:g}" for x in value.ravel())} ]\n}}'
        for name, value in arrays.items()
    ]
    return "[\n" + "\n, ".join(entries) + "\n]\n"
