"""Builds OpenVINO models for the tests: single operations, and a small network."""

import numpy as np
import openvino as ov
from openvino import opset1, opset8, opset9
from openvino import opset15 as ops
from openvino.utils.node_factory import NodeFactory

IMAGE = [2, 4, 6, 9]
F32, I32, I64 = np.float32, np.int32, np.int64


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(F32)


def node(opset, kind, *inputs, **attributes):
    """Any operation, by the names that an IR uses."""
    return NodeFactory(f"opset{opset}").create(kind, [port(x) for x in inputs], attributes)


def port(value):
    if isinstance(value, ov.Output):
        return value
    if not isinstance(value, ov.Node):
        array = np.asarray(value)
        value = ops.constant(array.astype(F32) if array.dtype == np.float64 else array)
    return value.output(0)


def op(opset, kind, *constants, of=lambda x: x, **attributes):
    return lambda x: node(opset, kind, of(x), *constants, **attributes)


def each(opset, kinds, *constants, **keywords):
    return lambda x: [op(opset, kind, *constants, **keywords)(x) for kind in kinds.split()]


def model_of(results, parameters):
    """With the outputs y0, y1 and so on."""
    results = results if isinstance(results, list) else [results]
    ports = [p for one in results for p in (one.outputs() if isinstance(one, ov.Node) else [one])]
    for index, output in enumerate(ports):
        output.add_names({f"y{index}"})
    return ov.Model(ports, parameters)


def integers(x):
    return ops.convert(ops.multiply(x, F32(9)), I32)


def truths(x, threshold=0):
    return ops.greater(x, F32(threshold))


def positive(x):
    return ops.add(ops.abs(x), F32(1.5))


def halves(x):
    return ops.multiply(ops.floor(ops.multiply(x, F32(4))), F32(0.5))


def rows(x):
    """Batch, time and 9 features."""
    return ops.reshape(x, [0, -1, 9], True)


def window(kind, *weights, opset=1, **attributes):
    usual = {"strides": [2, 1], "pads_begin": [1, 0], "pads_end": [0, 2], "auto_pad": "explicit"}
    if kind != "AvgPool":
        usual["dilations"] = [1, 1]
    if "Backprop" in kind:
        usual["output_padding"] = [0, 0]
    return op(opset, kind, *weights, **{**usual, **attributes})


def pool(kind, opset=1, **attributes):
    usual = {"kernel": [3, 3], "strides": [2, 2], "pads_end": [1, 1], "rounding_type": "floor"}
    if opset >= 8 and kind == "MaxPool":
        usual |= {"axis": 0, "index_element_type": "i64"}
    return lambda x: window(kind, opset=opset, **{**usual, **attributes})(x).output(0)


def interpolate(mode, placing="half_pixel", rounding="round_prefer_floor", **attributes):
    """Growing one axis and shrinking the other, by sizes and by scales."""
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": placing,
        "nearest_mode": rounding,
        "antialias": False,
        "cube_coeff": -0.6,
        "pads_begin": [0] * 4,
        "pads_end": [0] * 4,
        **attributes,
    }

    def build(x):
        def resized(opset, by, *inputs):
            return node(opset, "Interpolate", x, *inputs, shape_calculation_mode=by, **attributes)

        return [
            resized(11, "sizes", [11, 4], [2, 3]),
            resized(11, "scales", [0.5, 2.0], [3, 2]),
            resized(11, "scales", [1.0, 1.0, 1.75, 0.625]),
            resized(4, "scales", [12, 18], [2.0, 2.0], [2, 3]),
            resized(4, "sizes", [3, 2 if mode == "cubic" else 1], [1.0, 1.0], [2, 3]),
        ]

    return build


def first_interpolate(mode, **attributes):
    settings = {"axes": [2, 3], "mode": mode, "pads_begin": [0], "pads_end": [0], **attributes}
    return lambda x: [opset1.interpolate(x, sizes, settings) for sizes in ([11, 14], [4, 5])]


def recurrent(kind, direction=None, **attributes):
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    leading = [] if direction is None else [2 if direction == "bidirectional" else 1]
    biases = 3 * (gates + attributes.get("linear_before_reset", False))
    usual = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
    attributes = {"hidden_size": 3, "activations": usual[kind], "clip": 0.0, **attributes}
    weights = [noise(*leading, 3 * gates, 9) / 3, noise(*leading, 3 * gates, 3) / 3]
    weights.append(noise(*leading, biases))
    states = [noise(2, *leading, 3), -noise(2, *leading, 3) / 2][: 2 if kind == "LSTM" else 1]
    if direction is None:
        first = op(1, "ReduceMean", [1, 2], keep_dims=False)
        return op(4, f"{kind}Cell", *states, *weights, of=first, **attributes)
    lengths = I32([24, 17])
    attributes["direction"] = direction
    return op(5, f"{kind}Sequence", *states, lengths, *weights, of=rows, **attributes)


def attention(*extra, causal=False):
    def build(x):
        keys = ops.slice(ops.sin(x), [0], [5], [1], [2])
        return node(13, "ScaledDotProductAttention", x, keys, ops.abs(keys), *extra, causal=causal)

    return build


def parameter_like(value):
    return ops.parameter(port(value).get_partial_shape(), port(value).get_element_type())


def conditional(threshold):
    def build(x):
        result = ops.if_op(port(ops.greater(ops.reduce_mean(x, [0, 1, 2, 3]), F32(threshold))))
        a, b, factor = parameter_like(x), parameter_like(x), parameter_like(noise(9))
        then = [ops.result(ops.multiply(a, factor)), ops.result(a)]
        otherwise = [ops.result(ops.relu(b)), ops.result(ops.negative(b))]
        result.set_then_body(ov.Model(then, [a, factor]))
        result.set_else_body(ov.Model(otherwise[::-1], [b]))
        result.set_input(port(x), a, b)
        result.set_input(port(noise(9)), factor, None)
        return [result.set_output(*pair) for pair in zip(then, otherwise, strict=True)]

    return build


def iteration(start, stride, end):
    def build(x):
        first, peak = ops.gather(x, [0], 2), ops.reduce_max(x, [0, 1, 2, 3])
        item, state, bound = (parameter_like(value) for value in (first, first, peak))
        total = ops.result(ops.minimum(ops.add(ops.multiply(state, F32(0.5)), item), bound))
        result = ops.tensor_iterator()
        result.set_function(ov.Model([total], [item, state, bound]))
        result.set_invariant_input(bound, port(peak))
        result.set_sliced_input(item, port(x), start, stride, 1, end, 2)
        result.set_merged_input(state, port(first), total.output(0))
        return [
            result.get_concatenated_slices(total.output(0), start, stride, 1, end, 2),
            result.get_iter_value(total.output(0), -1),
        ]

    return build


def loop(count, limit):
    """Counts its turns into a state, until `count` or until the turn numbered `limit`."""

    def build(x):
        turn, state, step = ops.parameter([], I64), parameter_like(x), parameter_like(x)
        total = ops.result(ops.add(ops.multiply(state, step), ops.convert(turn, F32)))
        goes_on = ops.result(ops.less(turn, I64(limit)))
        peaks = ops.result(ops.reduce_max(state, [0, 2], True))
        result = ops.loop(port(I64(count)), port(True))
        result.set_function(ov.Model([total, goes_on, peaks], [turn, state, step]))
        result.set_special_body_ports([0, 1])
        result.set_invariant_input(step, port(ops.sin(x)))
        result.set_merged_input(state, port(x), total.output(0))
        outputs = [
            result.get_iter_value(total.output(0), -1),
            result.get_iter_value(peaks.output(0), -1),
            result.get_concatenated_slices(peaks.output(0), 0, 1, 1, -1, 2),
        ]
        result.validate_and_infer_types()
        return outputs

    return build


def prior_boxes(kind=opset8.prior_box, **attributes):
    def build(x):
        sizes = ops.gather(ops.shape_of(x), [2, 3], 0)
        return kind(sizes, port(I64([60, 45])), {"offset": 0.3, "variance": [0.1], **attributes})

    return build


def detection(box_sets=1, **attributes):
    """For 18 priors and 3 classes."""

    def build(x):
        flat = ops.reshape(x, [2, -1], False)
        offsets = ops.multiply(ops.slice(flat, [0], [72 * box_sets], [1], [1]), F32(0.3))
        scores = ops.sigmoid(ops.slice(flat, [-54], [216], [1], [1]))
        sizes = {"min_size": [22.0], "max_size": [30.0], "offset": 0.5, "variance": [0.1, 0.2] * 2}
        priors = ops.unsqueeze(opset8.prior_box(port([3, 3]), port([45, 45]), sizes), 0)
        if attributes.get("variance_encoded_in_target"):
            priors = ops.gather(priors, [0], 1)
        usual = {"keep_top_k": [14], "nms_threshold": 0.4, "confidence_threshold": 0.6}
        usual |= {"normalized": True, "code_type": "caffe.PriorBoxParameter.CENTER_SIZE"}
        return opset8.detection_output(offsets, scores, priors, {**usual, **attributes})

    return build


def suppression(**attributes):
    def build(x):
        boxes = ops.add(ops.sigmoid(ops.reshape(x, [2, -1, 4], False)), F32([0, 0, 1, 1]))
        scores = ops.slice(ops.reshape(x, [2, 4, -1], False), [0], [2], [1], [1])
        limits = port(I64([4])), port([0.6]), port([0.9])
        return opset9.non_max_suppression(boxes, scores, *limits, **attributes)

    return build


def roi_align(placing):
    regions = F32([[1, 2, 9, 7], [0, 0, 17, 11], [3, 3, 3.5, 3.5]])
    return lambda x: opset9.roi_align(x, regions, I32([1, 0, 1]), 2, 3, 2, 0.5, "avg", placing)


def fake_quantize(levels, low, high, *results, of=lambda x: x):
    bounds = [F32(bound) for bound in (low, high, *(results or (low, high)))]
    return lambda x: ops.fake_quantize(of(x), *bounds, levels)


def through_bytes(dtype, scale, zero):
    """What OpenVINO makes of ONNX's QuantizeLinear and DequantizeLinear, step by step."""

    def build(x):
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
        floats = fake_quantize(256, *((end - zero) * scale for end in ends), *ends)(x)
        levels = ops.convert(floats, dtype)
        centred = ops.subtract(ops.convert(levels, F32), ops.convert(port(dtype(zero)), F32))
        return [floats, levels, centred, ops.multiply(centred, F32(scale))]

    return build


def compressed(shape, kind, zeros=None, by=(6, 1), storage=F32):
    """A product with weights that are integers, a Convert, perhaps a Subtract, and a Multiply."""

    def build(x):
        least = -(2 ** (kind.bitwidth - 1)) * kind.is_signed()
        levels = np.random.default_rng(0).integers(least, least + 2**kind.bitwidth, shape)
        weights = ops.convert(
            ov.op.Constant(kind, ov.Shape(shape), levels.ravel().tolist()), storage
        )
        if zeros is not None:
            weights = ops.subtract(weights, ops.convert(port(zeros), storage))
        weights = ops.multiply(weights, port((2.0 ** np.round(noise(*by) - 6)).astype(storage)))
        weights = ops.convert(ops.reshape(weights, [6, 18], False), F32)
        return ops.matmul(ops.tile(x, [2]), weights, False, True)

    return build


def small_network(shape=(1, 3, 12, 12), is_quantized=False, has_bytes=False):
    """A stem, a depthwise residual and a classifier, perhaps with FakeQuantize as NNCF puts it, or
    as OpenVINO reads it from ONNX."""

    def named(name, result):
        result.set_friendly_name(name)
        result.output(0).set_names({name})
        return result

    def rounded(x, low=-6.4, high=6.35):
        if has_bytes:
            return through_bytes(np.uint8, (high - low) / 255, round(255 * low / (low - high)))(x)[
                -1
            ]
        return fake_quantize(256, low, high)(x) if is_quantized else x

    def weights(*sizes):
        reals = noise(*sizes) / 4
        bound = np.abs(reals).max(tuple(range(1, len(sizes))), keepdims=True)
        return fake_quantize(255, -bound, bound)(reals) if is_quantized else port(reals)

    x = named("image", ops.parameter(list(shape), F32))
    y = named("stem", window("Convolution", weights(4, 3, 3, 3))(rounded(x)))
    stem = rounded(ops.relu(ops.add(y, noise(1, 4, 1, 1))), 0, 5.1)
    same = {"auto_pad": "same_upper", "strides": [1, 1]}
    y = named("depthwise", window("GroupConvolution", weights(4, 1, 1, 3, 3), **same)(stem))
    y = named("sum", ops.add(stem, rounded(y)))
    y = rounded(ops.reduce_mean(rounded(y), [2, 3]))
    y = named("dense", ops.matmul(y, weights(5, 4), False, True))
    return ov.Model([named("logits", ops.add(y, noise(1, 5)))], [x])
