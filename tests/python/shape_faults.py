"""Small networks whose sizes do not fit, or fit only some inputs."""

import numpy as np


def ints(*values):
    return np.array(values, np.int64)


def conv(net, x, channels, kernel=3, stride=1, pad=None, **attributes):
    pad = kernel // 2 if pad is None else pad
    weights = net.weights(channels[1], channels[0], kernel, kernel)
    y = net.op("Conv", x, weights, strides=[stride] * 2, pads=[pad] * 4, **attributes)
    return net.op("Relu", y)


def pool(net, x, **attributes):
    return net.op("MaxPool", x, **{"kernel_shape": [2, 2], "strides": [2, 2], **attributes})


def upsample(net, x, scale=2.0, **attributes):
    return net.op("Resize", x, "", [1.0, 1.0, scale, scale], **attributes)


def classify(net, x, channels):
    features = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.op("Gemm", features, net.weights(10, channels), transB=1)


def unet(net, shape=("n", 3, "h", "w"), scale=2.0, concat_axis=1):
    first = conv(net, net.input("x", shape), (3, 4))
    second = conv(net, pool(net, first, name="pool1"), (4, 8))
    bottom = conv(net, pool(net, second, name="pool2"), (8, 8))
    up = net.op(
        "Concat", upsample(net, bottom, scale, name="up"), second, axis=concat_axis, name="j"
    )
    up = net.op("Concat", upsample(net, conv(net, up, (16, 4))), first, axis=1)
    return conv(net, up, (8, 2))


def residual(net, main=None, shortcut=None, width=16):
    x = conv(net, net.input("x", [1, 3, 32, 32]), (3, 8))
    y = conv(net, x, (8, 16), stride=2)
    y = conv(net, y, (16, width), name="main", **(main or {}))
    skip = conv(net, x, (8, 16), name="shortcut", **{"kernel": 1, "stride": 2, **(shortcut or {})})
    return classify(net, conv(net, net.op("Add", y, skip), (16, 16)), 16)


def detector(net, sides=(32, 32), anchors=80):
    x = conv(net, net.input("x", ["n", 3, *sides]), (3, 8), stride=2)
    heads = []
    for level in range(2):
        x = conv(net, x, (8, 8), stride=2)
        boxes = net.op("Transpose", conv(net, x, (8, 4)), perm=[0, 2, 3, 1])
        heads.append(net.op("Reshape", boxes, ints(1, -1, 4), name=f"flatten{level}"))
    return net.op(
        "Mul", net.op("Concat", *heads, axis=1), net.weights(1, anchors, 4), name="decode"
    )


def transformer(net, length=-1, keys=(0, 2, 3, 1), positions=False):
    x = net.op("Gather", net.weights(50, 32), net.input("ids", ["n", "length"], np.int64))
    if positions:
        x = net.op("Add", x, net.weights(1, 16, 32), name="add_positions")
    for layer in range(3):
        parts = []
        for part, order in (("q", (0, 2, 1, 3)), ("k", keys), ("v", (0, 2, 1, 3))):
            heads = net.op("MatMul", x, net.weights(32, 32))
            heads = net.op("Reshape", heads, ints(0, length, 4, 8), name=f"{part}{layer}")
            parts.append(net.op("Transpose", heads, perm=order, name=f"{part}{layer}_t"))
        keys = (0, 2, 3, 1)
        scores = net.op("Softmax", net.op("MatMul", parts[0], parts[1]))
        mixed = net.op("Transpose", net.op("MatMul", scores, parts[2]), perm=[0, 2, 1, 3])
        x = net.op("Add", x, net.op("Reshape", mixed, ints(0, length, 32)))
    return x


def lenet(net):
    x = pool(net, conv(net, net.input("x", [1, 1, "h", "w"]), (1, 4), kernel=5, pad=0))
    return net.op("Gemm", net.op("Flatten", x), net.weights(10, 4 * 12 * 12), transB=1, name="fc")


def pool_rounding(net):
    x = conv(net, net.input("x", [1, 3, 28, 28]), (3, 8))
    pooled = conv(net, pool(net, x, kernel_shape=[3, 3], name="pool"), (8, 8))
    return net.op("Concat", conv(net, x, (8, 8), stride=2), pooled, axis=1)


def lost_output_padding(net):
    x = conv(net, net.input("x", [1, 3, 32, 32]), (3, 8))
    down, weights = conv(net, x, (8, 8), stride=2), net.weights(8, 8, 3, 3)
    up = net.op("ConvTranspose", down, weights, strides=[2, 2], pads=[1] * 4, name="up")
    return net.op("Add", x, net.op("Relu", up))


def wrong_channels(net):
    x = conv(net, net.input("x", [1, 3, 16, 16]), (3, 12), name="narrow")
    x = net.op("BatchNormalization", x, *(np.ones(12, np.float32) for _ in range(4)))
    return classify(net, conv(net, pool(net, x), (16, 8)), 8)


def missing_part(net):
    x = net.input("x", [1, 3, 8, 8])
    joined = net.op("Concat", conv(net, x, (3, 4)), conv(net, x, (3, 6)), axis=1, name="join")
    return conv(net, joined, (13, 4))


def lost_group(net):
    x = conv(net, net.input("x", [1, 3, 16, 16]), (3, 8))
    return classify(net, conv(net, x, (1, 8), name="depthwise"), 8)


def squeezed_batch(net):
    x = net.op("GlobalAveragePool", conv(net, net.input("x", ["n", 3, 8, 8]), (3, 8)))
    x = net.op("Relu", net.op("Squeeze", x, name="squeeze"))
    return net.op("Softmax", x, axis=1)


def dropped_axis(net):
    x = net.input("x", [2, 5, 8])
    mean = net.op("ReduceMean", x, axes=[-1], keepdims=0, name="mean")
    return net.op("Sub", x, net.op("Abs", mean))


def short_slice(net):
    x = conv(net, net.input("x", [1, 3, 16, 16]), (3, 8))
    left = net.op("Slice", x, ints(0), ints(4), ints(1))
    right = net.op("Slice", x, ints(4), ints(7), ints(1), name="right")
    return conv(net, net.op("Mul", left, net.op("Sigmoid", right)), (4, 4))


def written_resize(net):
    x = conv(net, net.input("x", [1, 3, "h", "w"]), (3, 8), stride=2)
    up = net.op("Resize", conv(net, x, (8, 8), stride=2), "", "", ints(1, 8, 24, 32), name="up")
    return net.op("Add", x, conv(net, up, (8, 8)))


def focus(net):
    x = net.input("x", [1, 3, "h", "w"])
    rest, axes, steps = ints(999, 999), ints(2, 3), ints(2, 2)
    parts = [net.op("Slice", x, ints(i, i), rest, axes, steps, name=f"part{i}") for i in (0, 1)]
    return conv(net, net.op("Concat", *parts, axis=1), (6, 4))


def any_layout(net):
    return conv(net, net.input("x", ["a", "b", "c", "d"]), (3, 4), name="stem")


def written_state(net):
    steps = net.op("Transpose", net.input("x", ["n", 6, 4]), perm=[1, 0, 2])
    weights = net.weights(1, 24, 4), net.weights(1, 24, 8), "", "", net.weights(1, 1, 8)
    return net.op("GRU", steps, *weights, hidden_size=8, name="gru")


# The network, its input's shape, the nodes that may be blamed, and a phrase of the explanation.
FAULTS = {
    "odd_skip": (unet, (1, 3, 50, 50), {"pool2"}, "multiples of 4"),
    "odd_skip_on_two_levels": (unet, (1, 3, 64, 51), {"pool1", "pool2"}, "1x3x64x52"),
    "written_batch": (detector, (2, 3, 32, 32), {"flatten0"}, "batch size is written"),
    "anchor_table": (lambda n: detector(n, "hw", 6000), (1, 3, 272, 352), {"decode"}, "240x320"),
    "missing_part": (missing_part, (1, 3, 8, 8), {"join"}, "joins 1x4x8x8 and 1x6x8x8"),
    "written_length": (lambda n: transformer(n, 16), (1, 20), {"q0"}, "sequence length is written"),
    "written_length_batched": (lambda n: transformer(n, 16), (2, 32), {"q0"}, "sequence length"),
    "position_table": (
        lambda n: transformer(n, positions=True),
        (1, 20),
        {"add_positions"},
        "1x16",
    ),
    "keys_not_transposed": (lambda n: transformer(n, keys=(0, 2, 1, 3)), (1, 20), {"k0_t"}, "perm"),
    "classifier_size": (lenet, (1, 1, 32, 32), {"fc"}, "1x1x28x28"),
    "pool_rounding": (pool_rounding, (1, 3, 28, 28), {"pool"}, "ceil_mode=1"),
    "lost_pads": (lambda n: residual(n, {"pad": 0}), (1, 3, 32, 32), {"main"}, "pads=[1, 1, 1, 1]"),
    "dilated_pads": (
        lambda n: residual(n, {"dilations": [2, 2]}),
        (1, 3, 32, 32),
        {"main"},
        "pads=[2, 2, 2, 2]",
    ),
    "lost_stride": (
        lambda n: residual(n, shortcut={"stride": 1}),
        (1, 3, 32, 32),
        {"shortcut"},
        "strides=[2, 2]",
    ),
    "extra_stride": (
        lambda n: residual(n, {"stride": 2}),
        (1, 3, 32, 32),
        {"main"},
        "strides=[1, 1]",
    ),
    "wide_branch": (lambda n: residual(n, width=24), (1, 3, 32, 32), {"main"}, "1x16x16x16"),
    "output_padding": (lost_output_padding, (1, 3, 32, 32), {"up"}, "output_padding=[1, 1]"),
    "wrong_scale": (lambda n: unet(n, scale=4.0), (1, 3, 32, 32), {"up"}, "scale of 2"),
    "nhwc_axis": (lambda n: unet(n, concat_axis=3), (1, 3, 32, 32), {"j"}, "axis=1"),
    "wrong_channels": (wrong_channels, (1, 3, 16, 16), {"narrow"}, "16 is needed"),
    "lost_group": (lost_group, (1, 3, 16, 16), {"depthwise"}, "group=8"),
    "squeezed_batch": (squeezed_batch, (1, 3, 8, 8), {"squeeze"}, "the batch"),
    "dropped_axis": (dropped_axis, (2, 5, 8), {"mean"}, "keepdims=1"),
    "short_slice": (short_slice, (1, 3, 16, 16), {"right"}, "1x4x16x16"),
    "written_resize": (written_resize, (1, 3, 96, 96), {"up"}, "1x3x48x64"),
    "odd_focus": (focus, (1, 3, 33, 33), {"part0", "part1"}, "multiples of 2"),
    "nhwc_data": (any_layout, (1, 20, 20, 3), {"stem"}, "NHWC"),
    "written_state": (written_state, (3, 6, 4), {"gru"}, "1x6x4"),
}
