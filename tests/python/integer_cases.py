"""Small networks that round well or badly to integers, and the commands that quantize them."""

import numpy as np
import onnx
from faults import Case, noise
from models import ModelBuilder, run_onnxruntime, sqnr_db

CHANNELS = 8
PER_TENSOR = ["--weight-scales", "per-tensor", "--activations", "symmetric"]
PLAIN = [*PER_TENSOR, "--calibration", "minmax", "--no-tuning"]


def start(deviation=1.0):
    net = ModelBuilder()
    shape = (1, CHANNELS, 12, 12)
    return net, net.input("x", list(shape)), noise(shape, deviation, count=8)


def conv(net, x, gains=1.0, *, reads=CHANNELS, input_gains=1.0, depthwise=False, name=None):
    shape = (CHANNELS, 1 if depthwise else reads, 3, 3)
    weights = net.random.normal(0, 1.2 / np.sqrt(np.prod(shape[1:])), shape)
    weights *= np.reshape(gains, (-1, 1, 1, 1)) * np.reshape(input_gains, (1, -1, 1, 1))
    bias = net.random.normal(0, 0.1, CHANNELS) * (1 if depthwise else gains)
    constants = (weights.astype(np.float32), bias.astype(np.float32))
    return net.op(
        "Conv", x, *constants, pads=[1] * 4, group=CHANNELS if depthwise else 1, name=name
    )


def relu6(net, x):
    return net.op("Clip", x, 0.0, 6.0)


def healthy():
    net, x, samples = start()
    stem = relu6(net, conv(net, x, name="stem"))
    branch = conv(net, relu6(net, conv(net, stem, depthwise=True, name="middle")))
    pooled = net.op("GlobalAveragePool", net.op("Relu", net.op("Add", stem, branch)))
    logits = net.op(
        "Gemm", net.op("Flatten", pooled), net.weights(5, CHANNELS), transB=1, name="head"
    )
    return Case(net, [net.op("Softmax", logits), logits], samples)


def uneven_channels():
    """Folded batch normalization has made some channels faint, and their readers' weights large."""
    net, x, samples = start()
    gains = np.geomspace(1, 1 / 400, CHANNELS)
    faint = relu6(net, conv(net, x, gains))
    restored = relu6(net, conv(net, faint, 1 / gains, depthwise=True, name="depthwise"))
    return Case(net, [conv(net, restored)], samples)


def dead_channel():
    net, x, samples = start()
    alive = (np.arange(CHANNELS) > 0).astype(float)
    first = net.op("Relu", conv(net, x, alive))
    second = conv(net, first, input_gains=np.where(alive, 1, 500), name="reader")
    return Case(net, [second], samples)


def loud_filter():
    net, x, samples = start()
    gains = np.where(np.arange(CHANNELS) == 0, 600, 1)
    output = net.op("Tanh", conv(net, x, gains, name="loud"))
    return Case(net, [output], samples, {("channel-range", "loud")})


def unlike_parts():
    net, x, samples = start()
    large, small = net.op("Relu", conv(net, x, 300.0)), net.op("Relu", conv(net, x))
    joined = net.op("Concat", large, small, axis=1, name="join")
    gains = np.repeat([1 / 300, 1], CHANNELS)
    output = conv(net, joined, reads=2 * CHANNELS, input_gains=gains)
    return Case(net, [output], samples, {("range-mismatch", "join")})


def one_loud_sample():
    net, x, samples = start()
    samples[5]["x"] *= 255
    return Case(net, [conv(net, x, name="first")], samples, {("outliers", "first")})


def few_loud_values():
    net, x, samples = start()
    spike = np.zeros((CHANNELS, 12, 12), np.float32)
    spike[0, 0, 0] = 2000
    spiked = net.op("Add", net.op("Tanh", conv(net, x)), spike, name="spike")
    output = conv(net, net.op("Tanh", spiked))
    return Case(net, [output], samples, {("outliers", "spike")})


def command(plumb, name, case, *flags, precision="int8"):
    if not (plumb.folder / "model.onnx").exists():
        case.save(plumb.folder)
    data = "--calibrate" if name in ("convert", "build") else "--input"
    return plumb(name, "model.onnx", data, "samples", "--precision", precision, *flags)


def exported(plumb, case, *flags, precision="int8"):
    """The graph that `convert` writes, whether or not it passes, and the reply."""
    words = ("-o", "out.onnx", "--force", *flags)
    reply = command(plumb, "convert", case, *words, precision=precision).expect(0)
    onnx.checker.check_model(plumb.folder / "out.onnx", full_check=True)
    return onnx.load(plumb.folder / "out.onnx").graph, reply


def median_db_elsewhere(plumb, case):
    name = case.outputs[-1]
    models = (plumb.folder / "model.onnx", plumb.folder / "out.onnx")
    ratios = [
        sqnr_db(*(run_onnxruntime(model, sample)[name] for model in models))
        for sample in case.samples
    ]
    return np.median(ratios)
