"""Small TensorFlow graphs, each with its result worked out in NumPy from the operator's definition.

A case takes a GraphDef, the name of its input and the input's value. It returns the name of the
result, and the value that it must have.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from graph_def import Type

IMAGE = (2, 7, 8, 4)
ONES = [1, 1, 1, 1]
CASES = {}


@dataclass
class Case:
    build: object
    shape: tuple
    needs_sizes: bool


def case(*variants, shape=IMAGE, needs_sizes=False):
    def register(build):
        for variant in variants or [()]:
            arguments = variant if isinstance(variant, tuple) else (variant,)
            name = "-".join([build.__name__, *map(str, arguments)])
            CASES[name] = Case(lambda *given, a=arguments: build(*given, *a), shape, needs_sizes)
        return build

    return register


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def same_pads(size, extent, stride):
    total = max((-(-size // stride) - 1) * stride + extent - size, 0)
    return total // 2, total - total // 2


def windows(x, kernel, stride, dilation=1, pads=None, fill=0.0):
    """N x rows x columns x C x kernel, with SAME padding unless `pads` are given."""
    extents = [(k - 1) * dilation + 1 for k in kernel]
    pads = pads or [same_pads(x.shape[i + 1], extents[i], stride) for i in range(2)]
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, extents, axis=(1, 2))
    return view[:, ::stride, ::stride, :, ::dilation, ::dilation]


def convolved(x, w, stride=1, dilation=1, pads=None):
    return np.einsum("nhwcij,ijco->nhwo", windows(x, w.shape[:2], stride, dilation, pads), w)


def held_first(g, x):
    """The same tensor, as the result of a layer."""
    return g.MaxPool(x, ksize=ONES, strides=ONES, padding="VALID")


@case((1, 1), (2, 1), (3, 1), (1, 2))
def conv_same(g, x, value, stride, dilation):
    w = noise(3, 2, 4, 5)
    steps, gaps = [1, stride, stride, 1], [1, dilation, dilation, 1]
    y = g.Conv2D(x, w, strides=steps, dilations=gaps, padding="SAME")
    return y, convolved(value, w, stride, dilation)


@case()
def conv_explicit_nchw(g, x, value):
    w, bias = noise(3, 2, 4, 5), noise(5)
    layout = {"data_format": "NCHW"}
    pads = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 0, 1, 2, 3, 0]}
    y = g.Conv2D(g.Transpose(x, [0, 3, 1, 2]), w, strides=[1, 1, 2, 2], **pads, **layout)
    y = g.Transpose(g.BiasAdd(y, bias, **layout), [0, 2, 3, 1])
    return y, convolved(value, w, 2, pads=[(1, 2), (3, 0)]) + bias


@case(needs_sizes=True)
def conv_grouped(g, x, value):
    w = noise(3, 3, 2, 6)
    halves = [convolved(value[..., :2], w[..., :3]), convolved(value[..., 2:], w[..., 3:])]
    return g.Conv2D(x, w, strides=ONES, padding="SAME"), np.concatenate(halves, -1)


@case()
def conv_after_pad(g, x, value):
    w = noise(3, 3, 4, 2)
    padded = g.Pad(held_first(g, x), [[0, 0], [1, 0], [2, 1], [0, 0]])
    y = g.Conv2D(padded, w, strides=[1, 2, 2, 1], padding="VALID")
    return y, convolved(value, w, 2, pads=[(1, 0), (2, 1)])


@case(shape=(2, 9, 4))
def conv_1d(g, x, value):
    w, bias = noise(1, 3, 4, 4), noise(4)
    for _ in range(2):
        y = g.Conv2D(g.ExpandDims(x, -3), w, strides=ONES, padding="SAME")
        x = g.BiasAdd(g.Squeeze(y, squeeze_dims=[-3]), bias)
        value = convolved(value[:, None], w)[:, 0] + bias
    return x, value


@case()
def depthwise(g, x, value):
    w = noise(3, 3, 4, 2)
    y = np.einsum("nhwcij,ijcm->nhwcm", windows(value, (3, 3), 2), w)
    name = g.DepthwiseConv2dNative(x, w, strides=[1, 2, 2, 1], padding="SAME")
    return name, y.reshape(*y.shape[:3], 8)


@case(("SAME", 14, 15), ("SAME", 13, 16), ("VALID", 15, 18))
def conv_transposed(g, x, value, padding, height, width):
    w = noise(3, 3, 5, 4)
    y = np.zeros((2, 16, 18, 5), np.float32)
    for i, j in itertools.product(range(3), range(3)):
        y[:, i : i + 14 : 2, j : j + 16 : 2] += value @ w[i, j].T
    top, left = (same_pads(size, 3, 2)[0] if padding == "SAME" else 0 for size in (height, width))
    batch = g.StridedSlice(g.Shape(x), [0], [1], [1], shrink_axis_mask=1)
    sizes = g.Pack(batch, height, width, 5)
    name = g.Conv2DBackpropInput(sizes, w, x, strides=[1, 2, 2, 1], padding=padding)
    return name, y[:, top : top + height, left : left + width]


@case("fused", "apart")
def conv_atrous(g, x, value, form):
    """As tf.nn.atrous_conv2d writes it, with its padding computed from the input's shape."""
    w = noise(3, 3, 4, 2)
    sizes = g.StridedSlice(g.Shape(x), [1], [3], [1])
    slack = g.FloorMod(g.Neg(g.Add(sizes, 6)), 3)
    spread = g.SpaceToBatchND(x, [3, 3], g.Pack([3, 3], g.Add(slack, 3), axis=1))
    y = g.Conv2D(spread, w, strides=ONES, padding="VALID")
    y = g.BatchToSpaceND(
        g.Identity(y) if form == "apart" else y, [3, 3], g.Pack([0, 0], slack, axis=1)
    )
    return y, convolved(value, w, dilation=3)


@case("MaxPool", "AvgPool")
def pool_same(g, x, value, op):
    reduce = np.nanmax if op == "MaxPool" else np.nanmean
    name = getattr(g, op)(x, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="SAME")
    return name, reduce(windows(value, (3, 3), 2, fill=np.nan), axis=(4, 5))


@case(False, True)
def fused_batch_norm(g, x, value, is_training):
    scale, shift, mean, variance = noise(4, 4) ** 2
    name = g.FusedBatchNormV3(x, scale, shift, mean, variance, is_training=is_training)
    if is_training:
        mean, variance = value.mean((0, 1, 2)), value.var((0, 1, 2))
    return name, (value - mean) / np.sqrt(variance + 1e-4) * scale + shift


def source_positions(size, wanted, mode):
    at = np.arange(wanted)
    if mode == "align_corners":
        return at * (size - 1) / (wanted - 1)
    return (at + 0.5) * size / wanted - 0.5 if mode == "half_pixel_centers" else at * size / wanted


@case(
    *itertools.product(
        ["Bilinear", "NearestNeighbor"], ["plain", "align_corners", "half_pixel_centers"], [14, 5]
    )
)
def resize(g, x, value, kind, mode, height):
    for axis, wanted in ((1, height), (2, 16)):
        size = value.shape[axis]
        at = source_positions(size, wanted, mode)
        if kind == "Bilinear":
            value = np.apply_along_axis(
                lambda v, at=at: np.interp(at, range(len(v)), v), axis, value
            )
        else:
            nearest = np.floor(at if mode == "plain" else at + 0.5).astype(int)
            value = np.take(value, np.minimum(nearest, size - 1), axis)
    flags = {} if mode == "plain" else {mode: True}
    return getattr(g, "Resize" + kind)(x, [height, 16], **flags), value


def strided_slice(g, x, entries):
    """What TensorFlow writes for `x[entries]`."""
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    bounds = []
    for i, entry in enumerate(entries):
        if isinstance(entry, slice):
            bounds.append((entry.start or 0, entry.stop or 0, entry.step or 1))
            masks["begin"] |= (entry.start is None) << i
            masks["end"] |= (entry.stop is None) << i
        elif isinstance(entry, int):
            bounds.append((entry, entry + 1, 1))
            masks["shrink_axis"] |= 1 << i
        else:
            bounds.append((0, 0, 1))
            masks["new_axis" if entry is None else "ellipsis"] |= 1 << i
    columns = np.array(bounds, np.int32).T.copy()
    return g.StridedSlice(x, *columns, **{f"{name}_mask": bits for name, bits in masks.items()})


SLICES = [
    np.s_[..., 1:3],
    np.s_[:, -1, ::-2],
    np.s_[1, ..., None, -2, 3:0:-1],
    np.s_[None, :, None, 2:100, ..., 0],
    np.s_[0, 1, 2],
    np.s_[:, 1, 2],
    np.s_[-1, -100:-1:3],
]


@case(*itertools.product(range(len(SLICES)), ["plain", "held"]))
def sliced(g, x, value, index, form):
    x = held_first(g, x) if form == "held" else x
    return strided_slice(g, x, SLICES[index]), value[SLICES[index]]


@case(*itertools.product(["1,2", "3", "-2", "0", "0,1", "0,1,2", "1,3"], [False, True]))
def mean(g, x, value, listed, keep):
    axes = [int(axis) for axis in listed.split(",")]
    return g.Mean(held_first(g, x), axes, keep_dims=keep), value.mean(tuple(axes), keepdims=keep)


@case()
def rearranged(g, x, value):
    held = held_first(g, x)
    parts = g.SplitV(held, [3, -1], 2, num_split=2)
    y = g.ConcatV2(f"{parts}:1", x, g.Tile(parts, [1, 1, 2, 1]), -2)
    expected = np.concatenate([value[:, :, 3:], value, *[value[:, :, :3]] * 2], 2)
    y = g.Slice(g.ReverseV2(y, [1]), [0, 1, 2, 1], [-1, 4, -1, 2])
    pads = [[0, 0], [2, 1], [0, 3], [1, 0]]
    y = g.Unpack(g.MirrorPad(y, pads, mode="SYMMETRIC"), num=7, axis=1)
    return f"{y}:1", np.pad(expected[:, ::-1][:, 1:5, 2:, 1:3], pads, "symmetric")[:, 1]


@case()
def broadcasting(g, x, value):
    held, row = held_first(g, x), noise(8, 1)
    gate = g.Reshape(g.Sigmoid(g.Max(held, [1, 2])), [-1, 1, 1, 4])
    y = g.SelectV2(g.Greater(held, row), g.Mul(held, gate), g.Sub(g.Sum(x, [0, 1]), held))
    gated = value / (1 + np.exp(-value.max((1, 2), keepdims=True)))
    return y, np.where(value > row, gated, value.sum((0, 1)) - value)


POINTWISE = {
    "Log1p": (lambda g, x: g.Mul(g.Log1p(g.Mul(x, 1e-9)), 1e9), lambda x: x),
    "ZerosLike": (lambda g, x: g.Sub(g.ZerosLike(x), x), np.negative),
    "Expm1": (lambda g, x: g.Expm1(x), np.expm1),
    "FloorMod": (lambda g, x: g.FloorMod(x, -0.75), lambda x: x % -0.75),
    "FloorDiv": (
        lambda g, x: g.FloorDiv(g.Cast(x, DstT=Type("int32")), 2),
        lambda x: np.trunc(x) // 2,
    ),
    "DivNoNan": (lambda g, x: g.DivNoNan(x, g.Relu(x)), lambda x: x > 0),
    "ClipByValue": (lambda g, x: g.ClipByValue(x, -1.0, g.OnesLike(x)), lambda x: x.clip(-1, 1)),
    "Cumsum": (lambda g, x: g.Cumsum(x, 1, exclusive=True), lambda x: x.cumsum(1) - x),
    "ArgMax": (lambda g, x: g.ArgMax(x, 1), lambda x: x.argmax(1)),
    "Any": (lambda g, x: g.Any(g.Less(x, -1.0), 3), lambda x: (x < -1).any(3)),
    "TopK": (lambda g, x: g.TopKV2(x, 2) + ":1", lambda x: (-x).argsort()[..., :2]),
    "BandPart": (lambda g, x: g.MatrixBandPart(x, 2, 0), lambda x: np.triu(np.tril(x), -2)),
    "GatherNd": (lambda g, x: g.GatherNd(x, g.Where(g.Greater(x, 1.0))), lambda x: x[x > 1]),
    "FakeQuant": (
        lambda g, x: g.FakeQuantWithMinMaxVars(x, -0.6, 3.15, num_bits=4),
        lambda x: np.floor(x.clip(-0.5, 3.25) * 4 + 0.5) / 4,
    ),
}


@case(*POINTWISE)
def single(g, x, value, name):
    build, work = POINTWISE[name]
    return build(g, held_first(g, x)), work(value)


@case(shape=(2, 5, 8))
def attention(g, x, value):
    """A block of BERT, as its original implementation spells it."""
    w, bias, table = noise(8, 8), noise(8), noise(8, 6)
    length = g.StridedSlice(g.Shape(x), [1], [2], [1], shrink_axis_mask=1)
    dense = g.BiasAdd(g.MatMul(g.Reshape(x, [-1, 8]), w, transpose_b=True), bias)
    heads = g.Transpose(g.Reshape(dense, g.Pack(-1, length, 2, 4)), [0, 2, 1, 3])
    weights = g.Softmax(g.Mul(g.BatchMatMul(heads, heads, adj_y=True), 0.05))
    context = g.Reshape(g.Transpose(g.BatchMatMulV2(weights, heads), [0, 2, 1, 3]), g.Shape(x))
    tokens = g.ArgMax(x, -1)
    embedded = g.Einsum(g.OneHot(tokens, 8, 1.0, 0.0), table, equation="abc,cd->abd")
    y = g.ConcatV2(context, g.Add(embedded, g.GatherV2(table, tokens, 0)), 2)

    split = (value @ w.T + bias).reshape(2, 5, 2, 4).transpose(0, 2, 1, 3)
    scores = np.exp(split @ split.swapaxes(-1, -2) * 0.05)
    mixed = (scores / scores.sum(-1, keepdims=True) @ split).transpose(0, 2, 1, 3)
    return y, np.concatenate([mixed.reshape(2, 5, 8), 2 * table[value.argmax(-1)]], 2)


@case()
def yolo_head(g, x, value):
    """Box centres on a grid whose size comes from the input's."""
    held = held_first(g, x)
    height, width = (strided_slice(g, g.Shape(held), [axis]) for axis in (1, 2))
    rows = g.Tile(strided_slice(g, g.Range(0, height, 1), np.s_[:, None]), g.Pack(1, width))
    columns = g.Tile(strided_slice(g, g.Range(0, width, 1), np.s_[None, :]), g.Pack(height, 1))
    grid = g.Cast(g.ExpandDims(g.Pack(columns, rows, axis=-1), 2), DstT=Type("float32"))
    offsets = g.Sigmoid(g.Reshape(held, g.Pack(-1, height, width, 2, 2)))
    cells = np.stack(np.meshgrid(range(8), range(7)), -1)[:, :, None]
    return g.Add(offsets, grid), 1 / (1 + np.exp(-value.reshape(2, 7, 8, 2, 2))) + cells


@case(shape=(4,))
def suppression(g, x, value):
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3], [5, 5, 6, 6]])
    scores = g.Add(g.Mul(x, 0.0), [0.5, 0.6, 0.9, 0.1])
    return g.NonMaxSuppressionV3(boxes, scores, len(value), 0.5, 0.2), np.array([2, 1])
