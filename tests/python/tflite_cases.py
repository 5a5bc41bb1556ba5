"""Small uses of each of TFLite's operators. A case takes a builder and a tensor of shape IMAGE, and
gives one result or several. Those in QUANTIZED also work where that tensor holds levels."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_models import SAME, VALID, Activation, TfliteBuilder, conv, options, schema

IMAGE = [2, 5, 6, 4]
F32, I32, I64 = np.float32, np.int32, np.int64


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(F32)


def op(kind, *constants, of=lambda _net, x: x, **keywords):
    """The case of one operator, whose first input is the tensor or what `of` makes of it."""
    return lambda net, x: net.op(kind, of(net, x), *constants, **keywords)


def several(kind, count, inputs, settings=None):
    def build(net, x):
        results = [net.tensor(None, x.dtype, scale=x.scale, zero=x.zero) for _ in range(count)]
        return net.add(kind, inputs(x), results, settings)

    return build


def scaled(x, factor, zero=7):
    """The quantization of a result whose range is `factor` times that of `x`."""
    if x.scale is None:
        return {}
    return {"scale": x.scale * factor, "zero": 0 if x.dtype == np.int16 else x.zero + zero}


def constant_like(net, x, *shape):
    if x.scale is None:
        return net.constant(noise(*shape))
    levels = np.round(noise(*shape) * 20) + (128 if x.dtype == np.uint8 else 0)
    return net.constant(levels.astype(x.dtype), scale=0.04, zero=128 * (x.dtype == np.uint8))


def weights_for(net, x, shape, axis=0):
    reals = noise(*shape) / 4
    if x.scale is None:
        return net.constant(reals)
    return (
        net.quantized(reals, np.uint8) if x.dtype == np.uint8 else net.quantized(reals, axis=axis)
    )


def layer(kind, shape, settings, axis=0, of=lambda _net, x: x, has_bias=True):
    def build(net, x):
        weights = weights_for(net, x, shape, axis)
        bias = net.bias(noise(shape[axis or 0]), x, weights) if has_bias else None
        return net.op(kind, of(net, x), weights, bias, options=settings, **scaled(x, 3))

    return build


def depthwise(multiplier, **fields):
    settings = conv("DepthwiseConv2D", depthMultiplier=multiplier, **fields)
    return layer("DEPTHWISE_CONV_2D", [1, 3, 2, 4 * multiplier], settings, axis=3)


def dense(depth, **fields):
    return layer("FULLY_CONNECTED", [3, depth], options("FullyConnected", **fields), axis=None)


def transposed(sizes, **fields):
    def build(net, x):
        weights = weights_for(net, x, [3, 3, 2, 4])
        bias = [net.bias(noise(3), x, weights)] if "activation" in fields else []
        result = net.tensor(None, x.dtype, **scaled(x, 3))
        inputs = [[2, *sizes, 3], weights, x, *bias]
        return net.add("TRANSPOSE_CONV", inputs, [result], conv("TransposeConv", **fields))

    return build


def pool(kind, **fields):
    return op(kind, options=conv("Pool2D", filterHeight=3, filterWidth=2, **fields))


def arithmetic(kind, shape, activation=Activation.NONE):
    def build(net, x):
        settings = options(kind.title(), fusedActivationFunction=activation)
        other = constant_like(net, x, *shape)
        return net.op(kind, x, other, options=settings, **scaled(x, 2))

    return build


def with_constant(kind, *shape, **keywords):
    return lambda net, x: net.op(kind, x, constant_like(net, x, *shape), **keywords)


def reduction(kind, axes, keep, factor=1, of=lambda _net, x: x):
    settings = options("Reducer", keepDims=keep)
    return lambda net, x: net.op(
        kind, of(net, x), axes, options=settings, **(scaled(x, factor) if factor != 1 else {})
    )


def bounded(kind, least, **keywords):
    """An operator whose results lie between `least` and 1, for which LiteRT fixes the scale."""

    def build(net, x):
        if x.scale is None:
            return net.op(kind, x, **keywords)
        if x.dtype == np.int16:
            return net.op(kind, x, scale=2**-15, **keywords)
        zero = np.iinfo(x.dtype).min - 128 * least
        return net.op(kind, x, scale=(1 - least) / 256, zero=zero, **keywords)

    return build


def resize(kind, sizes, **fields):
    return op(kind, sizes, options=options(kind.title().replace("_", ""), **fields))


def strided(begin, end, strides, **fields):
    return op("STRIDED_SLICE", begin, end, strides, options=options("StridedSlice", **fields))


def positive(net, x):
    return net.op("ADD", net.op("ABS", x), 0.5)


def truths(net, x, threshold=0.0):
    return net.op("GREATER", x, threshold, dtype=bool)


def integers(net, x):
    return net.op("CAST", net.op("MUL", x, 9.0), dtype=I32)


def sizes_of(net, x):
    return net.op("SHAPE", x, dtype=I32, options=options("Shape", outType=schema.TensorType.INT32))


def softmax(beta):
    return bounded("SOFTMAX", 0, options=options("Softmax", beta=beta))


def concatenation(axis):
    settings = options("Concatenation", axis=axis)
    return lambda net, x: net.op("CONCATENATION", x, x, options=settings)


def product(shape, **fields):
    def build(net, x):
        settings = options("BatchMatMul", **fields)
        return net.op("BATCH_MATMUL", x, constant_like(net, x, *shape), options=settings)

    return build


def arg(kind, axis, dtype):
    code = getattr(schema.TensorType, np.dtype(dtype).name.upper())
    return op(
        kind, axis, dtype=dtype, options=options(kind.title().replace("_", ""), outputType=code)
    )


def suppression(version):
    def build(net, x):
        boxes = net.op("ADD", net.op("LOGISTIC", net.op("RESHAPE", x, [-1, 4])), [0.0, 0, 1, 1])
        scores = net.op("REDUCE_MAX", net.op("SIN", net.op("RESHAPE", x, [-1, 4])), [1])
        types = [I32, I32] if version == 4 else [I32, F32, I32]
        inputs = [boxes, scores, 20, 0.5, 0.7, 0.0][: version + 1]
        results = [net.tensor(None, dtype) for dtype in types]
        return net.add(f"NON_MAX_SUPPRESSION_V{version}", inputs, results)

    return build


MARGINS = [[0, 0], [1, 2], [2, 0], [0, 1]]
ALIGNMENTS = {"": {}, "-corners": {"alignCorners": True}, "-half": {"halfPixelCenters": True}}

QUANTIZED = {
    "conv-same": layer("CONV_2D", [3, 3, 2, 4], conv(stride=(2, 1), activation="RELU6")),
    "conv-valid": layer("CONV_2D", [3, 2, 3, 4], conv(stride=(1, 2), padding=VALID)),
    "conv-dilated": layer("CONV_2D", [3, 2, 3, 4], conv(dilationHFactor=3, dilationWFactor=2)),
    "depthwise": depthwise(1, stride=2, activation="RELU"),
    "depthwise-multiplier": depthwise(
        2, padding=VALID, dilationHFactor=2, activation="RELU_N1_TO_1"
    ),
    "transposed-same": transposed([10, 12], stride=2, padding=SAME, activation="RELU"),
    "transposed-odd": transposed([9, 16], stride=(2, 3), padding=SAME),
    "transposed-valid": transposed([11, 7], stride=(2, 1), padding=VALID),
    "dense-flattens": dense(120, fusedActivationFunction=Activation.RELU),
    "dense-rows": dense(4),
    "dense-keeps": dense(4, keepNumDims=True),
    "max_pool": pool("MAX_POOL_2D", stride=2, activation="RELU"),
    "average_pool-same": pool("AVERAGE_POOL_2D", stride=(2, 1)),
    "average_pool-valid": pool("AVERAGE_POOL_2D", padding=VALID, activation="RELU6"),
    "add": arithmetic("ADD", [4], Activation.RELU),
    "sub": arithmetic("SUB", [6, 1]),
    "mul": arithmetic("MUL", [1, 5, 1, 4], Activation.RELU6),
    "mean-picture": reduction("MEAN", [1, 2], False, 0.5),
    "mean-picture-kept": reduction("MEAN", [2, 1], True, 0.5),
    "mean-channels": reduction("MEAN", [-1], False),
    "sum": reduction("SUM", [1], True, 4),
    "reduce_max": reduction("REDUCE_MAX", [2], False),
    "reduce_min": reduction("REDUCE_MIN", [1, 3], True),
    "softmax": softmax(1.0),
    "softmax-beta": softmax(0.5),
    "logistic": bounded("LOGISTIC", 0),
    "tanh": bounded("TANH", -1),
    "relu": lambda net, x: net.op("RELU", x, **scaled(x, 0.7)),
    "relu6": op("RELU6"),
    "leaky_relu": op("LEAKY_RELU", options=options("LeakyRelu", alpha=0.3)),
    "hard_swish": op("HARD_SWISH"),
    "abs": op("ABS"),
    "prelu": with_constant("PRELU", 4),
    "less": with_constant("LESS", 4, dtype=bool),
    "tile": op("TILE", [1, 2, 1, 3]),
    "reverse": op("REVERSE_V2", [2]),
    "gather_nd": op("GATHER_ND", [[1, 4], [0, 2]]),
    "depth_to_space": op("DEPTH_TO_SPACE", options=options("DepthToSpace", blockSize=2)),
    "maximum": lambda net, x: net.op("MAXIMUM", x, net.op("RELU6", x)),
    "concatenation-channels": concatenation(-1),
    "concatenation-rows": concatenation(1),
    "reshape": op("RESHAPE", [-1, 10, 12]),
    "reshape-option": op("RESHAPE", options=options("Reshape", newShape=[-1, 30])),
    "transpose": op("TRANSPOSE", [0, 2, 3, 1]),
    "pad": op("PAD", MARGINS),
    "slice": op("SLICE", [0, 1, 2, 1], [-1, 2, -1, 2]),
    "strided_slice": strided([0, 4, 1, 0], [0, 0, 5, 3], [1, -2, 2, 1], beginMask=1, endMask=3),
    "split": several("SPLIT", 2, lambda x: [3, x], options("Split", numSplits=2)),
    "split_v": several("SPLIT_V", 2, lambda x: [x, [2, -1], 1], options("SplitV", numSplits=2)),
    "unpack": several("UNPACK", 4, lambda x: [x], options("Unpack", num=4, axis=-1)),
    "pack": lambda net, x: net.op("PACK", x, x, options=options("Pack", valuesCount=2, axis=2)),
    "gather": op("GATHER", [[3, 0]], options=options("Gather", axis=2)),
    "expand_dims": op("EXPAND_DIMS", -2),
    "arg_max": arg("ARG_MAX", 3, I32),
    **{
        f"{kind.lower()}{name}{sizes}": resize(kind, sizes, **fields)
        for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        for name, fields in ALIGNMENTS.items()
        for sizes in ([9, 4], [10, 11])
    },
}

ELEMENTWISE = "CEIL COS ELU EXP FLOOR NEG RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"

CASES = {
    **QUANTIZED,
    "elementwise": lambda net, x: [
        net.op(kind, x) for kind in [*ELEMENTWISE.split(), "LOG_SOFTMAX", "SQUARE", "ZEROS_LIKE"]
    ],
    "roots": lambda net, x: [net.op(kind, positive(net, x)) for kind in ("LOG", "RSQRT", "SQRT")],
    "comparisons": lambda net, x: [
        net.op(kind, integers(net, x), [0, 1, -2, 3], dtype=bool) for kind in COMPARISONS.split()
    ],
    "binary": lambda net, x: [
        net.op(kind, x, noise(6, 4))
        for kind in ("FLOOR_DIV", "FLOOR_MOD", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU")
    ],
    "binary-integers": lambda net, x: [
        net.op(kind, integers(net, x), [2, -3, 4, 5])
        for kind in ("ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MUL", "SUB")
    ],
    "add-integers-relu6": op(
        "ADD", 1, of=integers, options=options("Add", fusedActivationFunction=Activation.RELU6)
    ),
    "logic": lambda net, x: [
        net.op("LOGICAL_AND", truths(net, x), net.op("LOGICAL_NOT", truths(net, x, 1.0))),
        net.op("LOGICAL_OR", truths(net, x), [True, False, False, True]),
    ],
    "div": arithmetic("DIV", [4], Activation.RELU_N1_TO_1),
    "pow": op("POW", noise(4), of=positive),
    "add_n": lambda net, x: net.op("ADD_N", x, net.op("NEG", net.op("ABS", x)), x),
    "gelu": lambda net, x: [
        net.op("GELU", x, options=options("Gelu", approximate=each)) for each in (False, True)
    ],
    "cast": lambda net, x: [net.op("CAST", x, dtype=each) for each in (bool, I64)],
    "select": lambda net, x: net.op("SELECT", truths(net, x), x, net.op("SIN", x), dtype=F32),
    "select-booleans": lambda net, x: net.op(
        "SELECT_V2", *(truths(net, x, t) for t in (0.0, 1.0, -1.0))
    ),
    "select_v2": lambda net, x: net.op("SELECT_V2", truths(net, x), x, noise(4), dtype=F32),
    "fake_quant": op("FAKE_QUANT", options=options("FakeQuant", min=-1.1, max=2.0, numBits=5)),
    "conv-grouped": layer("CONV_2D", [6, 3, 3, 2], conv()),
    "conv_3d": op(
        "CONV_3D",
        noise(2, 1, 3, 4, 3),
        noise(3),
        of=op("EXPAND_DIMS", 2),
        options=conv("Conv3D", (1, 2), strideD=2, dilationWFactor=2, activation="RELU"),
    ),
    "dense-no_bias": layer("FULLY_CONNECTED", [3, 24], None, has_bias=False),
    "l2_pool": pool("L2_POOL_2D", stride=2),
    "l2_normalization": op("L2_NORMALIZATION", options=options("L2Norm")),
    "lrn": op(
        "LOCAL_RESPONSE_NORMALIZATION",
        options=options("LocalResponseNormalization", radius=1, bias=2.0, alpha=0.3, beta=0.6),
    ),
    "batch_matmul": product([4, 3]),
    "batch_matmul-adjoint": product([5, 3, 6], adjX=True, adjY=True),
    "reduce_prod": reduction("REDUCE_PROD", [3], False),
    "reduce_any": reduction("REDUCE_ANY", [1], False, of=truths),
    "reduce_all": reduction("REDUCE_ALL", [-1], True, of=truths),
    "reductions-integers": lambda net, x: [
        reduction(kind, [1, 2], False, of=integers)(net, x) for kind in ("MEAN", "SUM")
    ],
    "reductions-odd_axes": lambda net, x: [
        reduction(kind, axes, False)(net, x)
        for kind in ("MEAN", "SUM")
        for axes in (np.zeros(0, I32), [1, 1, -3], 2)
    ],
    "arg_min": arg("ARG_MIN", [1], I64),
    "cumsum": lambda net, x: [
        net.op("CUMSUM", x, 1, options=options("Cumsum", exclusive=each, reverse=not each))
        for each in (False, True)
    ],
    "top_k": lambda net, x: net.add("TOPK_V2", [x, 3], [net.tensor(None), net.tensor(None, I32)]),
    "pad_v2": op("PADV2", MARGINS, 1.5),
    "pad_v2-list": op("PADV2", I64(MARGINS), [1.5]),
    "mirror_pad": lambda net, x: [
        net.op("MIRROR_PAD", x, MARGINS, options=options("MirrorPad", mode=mode)) for mode in (0, 1)
    ],
    "strided_slice-masks": strided(
        [0, 0, 2], [0, 0, 3], [1, 1, 1], ellipsisMask=1, newAxisMask=2, shrinkAxisMask=4
    ),
    "strided_slice-offset": strided([0, 1, 2, 0], [1, 2, 3, 4], [1, 1, 1, 2], offset=True),
    "squeeze": op(
        "SQUEEZE", of=reduction("SUM", [1, 2], True), options=options("Squeeze", squeezeDims=[-2])
    ),
    "expand_dims-list": op("EXPAND_DIMS", [1]),
    "broadcast_to": op("BROADCAST_TO", [3, *IMAGE]),
    "gather-batched": op("GATHER", [[3], [1]], options=options("Gather", axis=2, batchDims=1)),
    "gather-batched_from_end": op(
        "GATHER", [[3], [1]], options=options("Gather", axis=2, batchDims=-1)
    ),
    "embedding_lookup": lambda net, x: net.op("EMBEDDING_LOOKUP", [1, 0, 1], x),
    "one_hot": lambda net, x: net.op(
        "ONE_HOT", integers(net, x), 3, 2.0, -1.0, dtype=F32, options=options("OneHot", axis=1)
    ),
    "space_to_depth": op(
        "SPACE_TO_DEPTH", of=op("TILE", [1, 2, 1, 1]), options=options("SpaceToDepth", blockSize=2)
    ),
    "space_to_batch": op("SPACE_TO_BATCH_ND", [2, 3], [[1, 0], [1, 2]]),
    "batch_to_space": op("BATCH_TO_SPACE_ND", [1, 2], [[1, 0], [1, 2]]),
    "sizes": lambda net, x: [
        net.op("RANK", x, dtype=I32),
        net.op("FILL", sizes_of(net, x), 2.5, dtype=F32),
        net.op("RANGE", 1, net.op("REDUCE_MAX", sizes_of(net, x), [0]), 2),
    ],
    "where": op("WHERE", of=truths, dtype=I64, shape=[-1, 4]),
    "suppression-4": suppression(4),
    "suppression-5": suppression(5),
    "scatter_nd": lambda net, x: net.op("SCATTER_ND", [[2], [2]], x, [3, *IMAGE[1:]]),
}

# These have a batch of 2 among their constants.
NEED_THEIR_BATCH = ("transposed", "broadcast_to", "gather-batched", "scatter_nd")


def case_model(name, path, batch=IMAGE[0], dtype=F32):
    """The case twice: for an input, and for a layer's result, which has its channels first."""
    net = TfliteBuilder()
    quantization = {
        F32: {},
        np.int8: {"scale": 0.03, "zero": -9},
        np.uint8: {"scale": 0.03, "zero": 119},
        np.int16: {"scale": 2**-13},
    }[dtype]
    x = net.input("x", [batch, *IMAGE[1:]], dtype, **quantization)
    copy = net.op("MAX_POOL_2D", x, options=conv("Pool2D", filterHeight=1, filterWidth=1))
    results = [each for source in (x, copy) for each in np.ravel(CASES[name](net, source))]
    if name.startswith(NEED_THEIR_BATCH):
        net.open_sizes = (2, 2)
    net.save(path, *results)
    return net


def lstm(net, x, features="", activation="TANH", **fields):
    """`features` has any of: coupled, peepholes, projection, normalization, int8."""
    depth, cells = x.table.shape[-1], 6
    batch = x.table.shape[1 if fields.get("timeMajor") else 0]
    width = 3 if "projection" in features else cells
    random = np.random.default_rng(1)
    weights = net.quantized if "int8" in features else net.constant

    def group(*shape, count=4, wanted=True, store=net.constant):
        values = [store(random.normal(0, 0.5, shape)) for _ in range(count)]
        first = None if "coupled" in features and count > 1 else values[0]
        return [first, *values[1:]] if wanted else [None] * count

    states = [net.tensor([batch, size]) for size in (width, cells)]
    for state in states:
        state.table.isVariable = True
    inputs = [
        x,
        *group(cells, depth, store=weights),
        *group(cells, width, store=weights),
        *group(cells, count=3, wanted="peepholes" in features, store=weights),
        *group(cells),
        *group(width, cells, count=1, wanted="projection" in features, store=weights),
        *group(width, count=1, wanted="projection" in features),
        *states,
        *group(cells, wanted="normalization" in features),
    ]
    fields["fusedActivationFunction"] = getattr(Activation, activation)
    settings = options("UnidirectionalSequenceLSTM", **fields)
    return net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, options=settings)


def integer_lstm(net, x, **fields):
    """As the converter writes Keras's layer."""
    random = np.random.default_rng(1)
    weights = [net.quantized(random.normal(0, 0.5, [6, size])) for size in [4] * 4 + [6] * 4]
    biases = [net.bias(random.normal(0, 0.5, 6), x, each) for each in weights[:4]]
    levels = {"dtype": np.int8, "scale": 0.007, "zero": -6}
    states = [net.tensor([2, 6], **levels), net.tensor([2, 6], np.int16, scale=2**-14)]
    for state in states:
        state.table.isVariable = True
    inputs = [x, *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    settings = options(
        "UnidirectionalSequenceLSTM", fusedActivationFunction=Activation.TANH, **fields
    )
    y = net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, options=settings, **levels)
    inner = [*(net.tensor([0]) for _ in range(4)), net.tensor([0], **levels)]
    net.graph.operators[-1].intermediates = [each.index for each in inner]
    return y


def detector(net, has_background=True, **fields):
    random = np.random.default_rng(2)
    anchors = np.hstack([random.uniform(0.3, 0.7, (30, 2)), random.uniform(0.2, 0.4, (30, 2))])
    offsets = net.input("offsets", [1, 30, 4])
    scores = net.op("LOGISTIC", net.input("logits", [1, 30, 3 + has_background]))
    settings = {
        "max_detections": 8,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_score_threshold": 0.5,
        "nms_iou_threshold": 0.3,
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        **fields,
    }
    results = [net.tensor([], name=name) for name in ("boxes", "classes", "scores", "count")]
    inputs = [offsets, scores, anchors]
    return net.add("TFLite_Detection_PostProcess", inputs, results, flexbuffers.Dumps(settings))


def sparse_constant(net, dense_values, block=None):
    """A matrix as compressed rows, perhaps of blocks of `block` columns."""
    rows = dense_values.reshape(len(dense_values), -1, block or 1)
    is_kept = rows.any(axis=2)
    tensor = net.tensor(dense_values.shape, dense_values.dtype)
    net.store(tensor, rows[is_kept])
    axes = [schema.DimensionMetadataT() for _ in range(3 if block else 2)]
    axes[0].denseSize, axes[-1].denseSize = len(rows), block or 0
    axes[1].format = schema.DimensionType.SPARSE_CSR
    axes[1].arraySegmentsType = schema.SparseIndexVector.Int32Vector
    axes[1].arraySegments = schema.Int32VectorT()
    axes[1].arraySegments.values = [0, *np.cumsum(is_kept.sum(axis=1)).tolist()]
    axes[1].arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    axes[1].arrayIndices = schema.Uint8VectorT()
    axes[1].arrayIndices.values = np.nonzero(is_kept)[1].tolist()
    sparsity = tensor.table.sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.dimMetadata = list(range(len(axes))), axes
    sparsity.blockMap = [1] if block else None
    return tensor


def small_network(dtype=F32, shape=(1, 12, 12, 3)):
    """A stem, an inverted residual and a classifier."""
    net = TfliteBuilder()
    zero = {np.int8: -3, np.uint8: 125}.get(dtype, 0)
    levels = {} if dtype == F32 else {"scale": 2**-13 if dtype == np.int16 else 0.03, "zero": zero}
    x = net.input("image", shape, dtype, **levels)

    def named(name, result):
        result.name = result.table.name = name
        return result

    stem = named("stem", layer("CONV_2D", [4, 3, 3, 3], conv(stride=2, activation="RELU6"))(net, x))
    y = named("depthwise", depthwise(1, activation="RELU")(net, stem))
    y = named("project", layer("CONV_2D", [4, 1, 1, 4], conv())(net, y))
    y = net.op("ADD", stem, y, name="sum", options=options("Add"))
    y = named("pool", reduction("MEAN", [1, 2], False)(net, y))
    return net, named("logits", dense(4)(net, y))
