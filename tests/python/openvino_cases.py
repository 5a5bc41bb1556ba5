"""Small uses of each of OpenVINO's operations. A case takes a tensor of shape IMAGE, and gives one
result or several."""

import numpy as np
import openvino as ov
from openvino import opset1, opset4, opset5, opset6
from openvino import opset15 as ops
from openvino_models import (
    F32,
    I32,
    I64,
    IMAGE,
    attention,
    compressed,
    conditional,
    detection,
    each,
    fake_quantize,
    first_interpolate,
    halves,
    integers,
    interpolate,
    iteration,
    loop,
    model_of,
    node,
    noise,
    op,
    pool,
    port,
    positive,
    prior_boxes,
    recurrent,
    roi_align,
    suppression,
    through_bytes,
    truths,
    window,
)

BY_CHANNEL = np.abs(noise(1, 4, 1, 1)) + 0.5
PLACINGS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple")
AUTO_PADS = ("explicit", "valid", "same_upper", "same_lower")
MASKS = {"ellipsis_mask": [], "new_axis_mask": [], "shrink_axis_mask": []}

MATH = {
    "unary": each(
        13,
        "Abs Asinh Atan Ceiling Cos Cosh Erf Exp Floor HSigmoid HSwish Mish Negative Relu Sigmoid "
        "Sign Sin Sinh SoftPlus SoftSign Swish Tanh",
    ),
    "unary-bounded": each(13, "Acos Asin Atanh Tan", of=lambda x: ops.sigmoid(x)),
    "unary-positive": each(13, "Acosh Log Sqrt", of=positive),
    "unary-integers": each(13, "Abs Ceiling Floor Negative Relu Sign", of=integers),
    "identity": op(16, "Identity", of=ops.relu),
    "finiteness": lambda x: [
        kind(ops.log(ops.floor(x)))
        for kind in (
            ops.is_nan,
            ops.is_finite,
            ops.is_inf,
            lambda y: ops.is_inf(y, {"detect_negative": False}),
        )
    ],
    "binary": each(
        13, "Add Divide FloorMod Maximum Minimum Mod Multiply SquaredDifference Subtract", noise(9)
    ),
    "binary-integers": each(
        13, "Add FloorMod Maximum Mod SquaredDifference", I32([[[2]], [[-3]]] * 2), of=integers
    ),
    "divide-integers": lambda x: ops.divide(ops.abs(integers(x)), I32(4)),
    "power": lambda x: [ops.power(positive(x), noise(9)), ops.power(integers(x), I32(2))],
    "comparisons": each(
        13, "Equal Greater GreaterEqual Less LessEqual NotEqual", I32(2), of=integers
    ),
    "logic": each(
        13,
        "BitwiseAnd BitwiseOr BitwiseXor LogicalAnd LogicalOr LogicalXor Equal NotEqual",
        noise(9) > 0,
        of=truths,
    ),
    "not": each(13, "BitwiseNot LogicalNot", of=truths),
    "select": lambda x: [
        ops.select(truths(x), x, noise(9)),
        ops.select(truths(x), truths(x, 1), truths(x, -1)),
    ],
    "convert": lambda x: [ops.convert(x, bool), ops.convert_like(x, port(I64([1])))],
    "round": lambda x: [ops.round(halves(x), m) for m in ("half_to_even", "half_away_from_zero")],
    "clamp": lambda x: [ops.clamp(x, -0.5, 1.0), ops.clamp(integers(x), -2.5, 3.5)],
    "clamp-unbounded": lambda x: [ops.clamp(y, 0.0, 1e300) for y in (x, integers(x))],
    "activations": lambda x: [
        ops.elu(x, 0.7),
        ops.gelu(x, "erf"),
        ops.gelu(x, "tanh"),
        node(2, "Gelu", x),
        ops.hard_sigmoid(x, F32(0.3), F32(0.4)),
        ops.selu(x, F32([1.2]), F32([0.9])),
        ops.swish(x, F32(0.6)),
    ],
    "prelu": lambda x: [ops.prelu(x, noise(*shape)) for shape in ([1], [4], [9], [4, 1, 1])],
    "softmax": lambda x: [opset1.softmax(x, 1), ops.softmax(x, -2), ops.log_softmax(x, 2)],
    "reductions": each(
        13, "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum", [1, -1], keep_dims=False
    ),
    "reductions-kept": each(13, "ReduceMean ReduceProd ReduceSum", 2, keep_dims=True),
    "reductions-no_axes": each(13, "ReduceMax ReduceSum", I64([]), keep_dims=False),
    "reductions-integers": each(13, "ReduceMax ReduceSum", [2], of=integers, keep_dims=False),
    "reductions-logic": each(
        13, "ReduceLogicalAnd ReduceLogicalOr", [1], of=truths, keep_dims=True
    ),
    "cumsum": lambda x: [ops.cum_sum(x, 2, True, False), ops.cum_sum(x, -1, False, True)],
    "top_k": lambda x: [
        ops.topk(x, 3, 1, "max", "value"),
        ops.topk(x, 2, -1, "min", "value", "i64"),
    ],
    "top_k-by_index": lambda x: ops.topk(x, 3, 2, "max", "index"),
    "matmul": lambda x: [
        ops.matmul(x, noise(9, 3), False, False),
        ops.matmul(x, noise(4, 3, 6), True, True),
        ops.matmul(x, noise(9), False, True),
    ],
    "einsum": lambda x: ops.einsum([x, port(noise(9, 4))], "aBcd,dB->ac"),
    "batch_norm": lambda x: [
        kind(x, *(np.abs(noise(4, 4))), 0.01)
        for kind in (opset1.batch_norm_inference, opset5.batch_norm_inference)
    ],
    "group_norm": lambda x: ops.group_normalization(x, *noise(2, 4), 2, 0.01),
    "lrn": lambda x: ops.lrn(x, [1], 0.3, 0.6, 2.0, 3),
    "mvn": lambda x: [
        *(opset6.mvn(x, axes, True, 0.1, "inside_sqrt") for axes in ([-1], [2, 3], [1, 2, 3], [1])),
        opset6.mvn(x, [2, 3], True, 0.1, "outside_sqrt"),
        opset6.mvn(x, [3], False, 0.1, "inside_sqrt"),
        *(opset4.mvn(x, is_across, True, 0.1) for is_across in (False, True)),
    ],
    "normalize_l2": lambda x: [
        ops.normalize_l2(x, [1], 2.0, "max"),
        ops.normalize_l2(x, [1, 2, 3], 2.0, "add"),
    ],
}

ARRAYS = {
    "reshape": lambda x: [
        ops.reshape(x, [0, -1, 3], True),
        ops.reshape(x, [-1, 27], False),
        ops.reshape(ops.relu(x), ops.gather(ops.shape_of(x, "i32"), [3, 2, 1, 0], 0), False),
    ],
    "squeeze": lambda x: [
        ops.squeeze(ops.unsqueeze(x, [0, -1]), [-1]),
        ops.squeeze(ops.reduce_max(x, [2], True), [1, 2]),
        ops.squeeze(ops.reduce_max(x, [0, 2, 3], True)),
    ],
    "transpose": lambda x: [ops.transpose(x, [0, 2, 3, 1]), ops.transpose(x, I64([]))],
    "concat": lambda x: ops.concat([x, ops.relu(x)], -2),
    "split": lambda x: [ops.split(x, 1, 2), ops.variadic_split(x, -1, [2, -1, 3])],
    "slice": lambda x: [
        ops.slice(x, [-1, 1], [-100, 2**62], [-2, 3], [3, 2]),
        ops.slice(x, [1, 0], [2, 3], [1, 2]),
    ],
    "strided_slice": lambda x: [
        ops.strided_slice(x, [0, 3, 1], [0, 0, 5], [1, -1, 2], [1, 0, 0], [1, 1, 0]),
        ops.strided_slice(
            x, [0, 0, -2], [0, 0, 0], [1, 1, 1], [0] * 3, [0] * 3, [0, 1, 0], [0, 0, 1], [1, 0, 0]
        ),
        node(1, "StridedSlice", x, [0, 1], [1, 3], begin_mask=[0, 0], end_mask=[0, 0], **MASKS),
    ],
    "broadcast": lambda x: [
        ops.broadcast(ops.reduce_max(x, [1], True), ops.shape_of(x)),
        ops.broadcast(x, [3, 1, 1, 1, 1], broadcast_spec="BIDIRECTIONAL"),
        ops.broadcast(ops.reduce_max(x, [0, 2, 3]), [2, 4, 3], [1], "EXPLICIT"),
    ],
    "tile": lambda x: [ops.tile(x, [2, 1]), ops.tile(x, [2, 1, 1, 1, 2])],
    "pad": lambda x: [
        *(ops.pad(x, [0, 1, 2, 0], [0, 0, 1, 3], m) for m in ("edge", "reflect", "symmetric")),
        ops.pad(x, [0, 1, 2, 0], [1, 0, 1, 3], "constant"),
        ops.pad(x, [0, -1, 2, 0], [0, 0, -2, 3], "constant", F32(1.5)),
    ],
    "range": lambda x: [
        ops.range(1, ops.gather(ops.shape_of(x), 3, 0), 2, "i64"),
        ops.range(F32(0.5), ops.gather(ops.shape_of(x), 2, 0), F32(0.75), "f32"),
        opset1.range(I64(9), ops.gather(ops.shape_of(x), 0, 0), I64(-2)),
    ],
    "gather": lambda x: [
        opset1.gather(x, [[3, 0]], 2),
        ops.gather(x, -1, [-1]),
        ops.gather(x, [[3, -1], [1, 0]], 1, 1),
        ops.gather(x, [[3, 2, 0], [1, 0, 5]], 2, -1),
    ],
    "gather_nd": lambda x: [ops.gather_nd(x, [[1, 3], [0, 2]]), ops.gather_nd(x, [[3], [1]], 1)],
    "gather_elements": lambda x: ops.gather_elements(x, ops.convert(truths(x), I32), 2),
    "scatter": lambda x: [
        ops.scatter_update(x, [[1]], noise(1, 1, 4, 6, 9), 0),
        ops.scatter_update(x, [4, 1], noise(2, 4, 2, 9), 2),
        ops.scatter_nd_update(x, [[1, 3, 2], [0, 0, 5]], noise(2, 9)),
        ops.scatter_elements_update(x, I32([[[[2], [0]]]]), noise(1, 1, 2, 1), 3),
    ],
    "scatter-reductions": lambda x: [
        ops.scatter_nd_update(x, [[1, 3, 2], [1, 3, 2]], noise(2, 9), "sum"),
        ops.scatter_elements_update(x, I32([[[[2, 2]]]]), noise(1, 1, 1, 2), 3, "prod"),
    ],
    "roll": lambda x: [ops.roll(x, [2, -11], [2, -1]), ops.roll(x, 1, 1)],
    "one_hot": lambda x: ops.one_hot(ops.abs(integers(x)), 3, F32(2), F32(-1), 1),
    "non_zero": lambda x: ops.non_zero(truths(x), "i32"),
    "shuffle_channels": lambda x: ops.shuffle_channels(ops.tile(x, [3, 1, 1]), 1, 3),
    "blocks": lambda x: [
        each
        for mode in ("blocks_first", "depth_first")
        for each in (
            ops.depth_to_space(ops.concat([x, ops.relu(x)], 1), mode, 2),
            ops.space_to_depth(x, mode, 3),
        )
    ],
    "batches": lambda x: [
        ops.space_to_batch(x, [1, 1, 2, 5], [0, 0, 2, 0], [0, 0, 0, 1]),
        ops.batch_to_space(x, [1, 1, 2, 1], [0, 0, 1, 0], [0, 1, 0, 2]),
    ],
}

WINDOWS = {
    **{
        f"{name}-{padding}": case
        for padding in AUTO_PADS
        for name, case in {
            "conv": window("Convolution", noise(3, 4, 3, 2), auto_pad=padding),
            "group_conv": window("GroupConvolution", noise(2, 3, 2, 2, 2), auto_pad=padding),
            "backprop": window("ConvolutionBackpropData", noise(4, 3, 3, 4), auto_pad=padding),
            "backprop-sized": window(
                "ConvolutionBackpropData", noise(4, 3, 3, 4), [12, 10], auto_pad=padding
            ),
            "max_pool": pool("MaxPool", auto_pad=padding),
            "avg_pool": pool("AvgPool", auto_pad=padding, **{"exclude-pad": False}),
        }.items()
    },
    "conv-dilated": window("Convolution", noise(3, 4, 2, 3), dilations=[3, 2]),
    "conv-1d": lambda x: ops.convolution(ops.reduce_max(x, 2), noise(3, 4, 2), [2], [1], [0], [1]),
    "group_backprop": window(
        "GroupConvolutionBackpropData",
        noise(2, 2, 3, 3, 3),
        output_padding=[1, 0],
        dilations=[1, 2],
    ),
    "max_pool-dilated": pool("MaxPool", 8, dilations=[2, 1]),
    "max_pool-ceil": pool("MaxPool", rounding_type="ceil"),
    "max_pool-ceil_torch": pool("MaxPool", 14, rounding_type="ceil_torch", kernel=[2, 2]),
    "max_pool-ceil-valid": pool("MaxPool", rounding_type="ceil", auto_pad="valid"),
    "avg_pool-excluding": pool("AvgPool", rounding_type="ceil", **{"exclude-pad": True}),
    "avg_pool-ceil": pool("AvgPool", rounding_type="ceil", **{"exclude-pad": False}),
    "avg_pool-ceil_torch-dropping": pool(
        "AvgPool",
        14,
        rounding_type="ceil_torch",
        kernel=[2, 2],
        pads_begin=[1, 1],
        **{"exclude-pad": False},
    ),
    "avg_pool-ceil_torch": pool(
        "AvgPool", 14, rounding_type="ceil_torch", **{"exclude-pad": False}
    ),
    "adaptive_pool-global": lambda x: [
        ops.adaptive_avg_pool(x, [1, 1]),
        ops.adaptive_max_pool(x, [1, 1]).output(0),
    ],
    "adaptive_pool-sized": lambda x: [
        ops.adaptive_avg_pool(x, [2, 3]),
        ops.adaptive_max_pool(x, [3, 1], "i32").output(0),
    ],
    **{
        f"interpolate-{mode}-{placing}": interpolate(mode, placing)
        for mode in ("linear", "linear_onnx", "cubic")
        for placing in PLACINGS
    },
    **{
        f"interpolate-{rounding}-{placing}": interpolate("nearest", placing, rounding)
        for rounding in ROUNDINGS
        for placing in ("half_pixel", "asymmetric", "align_corners")
    },
    **{
        f"fractions-{mode}": lambda x, mode=mode: ops.interpolate(
            x, F32([5 / 6, 7 / 9]), mode, "scales", axes=[2, 3]
        )
        for mode in ("linear_onnx", "nearest")
    },
    "interpolate-tensorflow": interpolate("nearest", "tf_half_pixel_for_nn", "floor"),
    "interpolate-first-nearest": first_interpolate("nearest", align_corners=False),
    "interpolate-first-nearest-corners": first_interpolate("nearest", align_corners=True),
    "interpolate-first-linear": first_interpolate("linear", align_corners=False),
    "interpolate-first-corners": first_interpolate("linear", align_corners=True),
    "interpolate-first-cubic": first_interpolate("cubic", align_corners=False),
    "grid_sample": lambda x: [
        ops.grid_sample(x, port(noise(2, 3, 5, 2)), settings)
        for settings in (
            {"mode": "bilinear", "padding_mode": "zeros"},
            {"mode": "nearest", "padding_mode": "border", "align_corners": True},
            {"mode": "bicubic", "padding_mode": "reflection"},
        )
    ],
}

SEQUENCES = {
    **{
        f"{kind}-{direction}": recurrent(kind, direction)
        for kind in ("LSTM", "GRU", "RNN")
        for direction in (None, "forward", "reverse", "bidirectional")
    },
    "GRU-late_reset": recurrent("GRU", "forward", linear_before_reset=True),
    "RNN-relu": recurrent("RNN", "forward", activations=["relu"]),
    "attention": attention(),
    "attention-causal": attention(causal=True),
    "attention-added_mask": attention(noise(6, 5), F32(0.7)),
    "attention-boolean_mask": attention(np.tri(6, 5, 1, dtype=bool)),
    "attention-no_mask": attention(F32(0), F32(0.7)),
    "if-then": conditional(-1),
    "if-else": conditional(1),
    "iterator": iteration(0, 1, -1),
    "iterator-reversed": iteration(-1, -1, 0),
    "loop-counted": loop(3, 10),
    "loop-conditional": loop(-1, 3),
}

RATIOS = {"min_size": [8.0, 12.0], "max_size": [14.0, 20.0], "aspect_ratio": [2.0, 3.0]}
CLUSTERS = {"width": [8.0, 12.0], "height": [14.0, 5.0], "variance": [0.1, 0.1, 0.2, 0.2]}

DETECTION = {
    "prior_box": prior_boxes(**RATIOS, flip=True, clip=True),
    "prior_box-step": prior_boxes(**RATIOS, step=7.0, min_max_aspect_ratios_order=False),
    "prior_box-first": prior_boxes(opset1.prior_box, min_size=[8.0], variance=[]),
    "prior_box-clustered": prior_boxes(ops.prior_box_clustered, **CLUSTERS, clip=False),
    "prior_box-clustered-steps": prior_boxes(
        ops.prior_box_clustered, **CLUSTERS, step_widths=4.0, step_heights=7.0
    ),
    "detection": detection(),
    "detection-few": detection(keep_top_k=[3], clip_after_nms=True, background_label_id=-1),
    "detection-top_k": detection(keep_top_k=[-1], top_k=4, clip_before_nms=True),
    "detection-corners": detection(code_type="caffe.PriorBoxParameter.CORNER", keep_top_k=[-1]),
    "detection-by_class": detection(3, share_location=False, variance_encoded_in_target=True),
    "suppression": suppression(),
    "suppression-centres": suppression(
        box_encoding="center", sort_result_descending=False, output_type="i32"
    ),
    **{f"roi_align-{m}": roi_align(m) for m in ("asymmetric", "half_pixel_for_nn", "half_pixel")},
}

QUANTIZATION = {
    "fake_quantize-unsigned": fake_quantize(256, 0, 2.55),
    "fake_quantize-signed": fake_quantize(256, -1.28, 1.27),
    "fake_quantize-narrow": fake_quantize(255, -BY_CHANNEL, BY_CHANNEL),
    "fake_quantize-offset": fake_quantize(256, 0.3 - BY_CHANNEL, BY_CHANNEL),
    "fake_quantize-positive": fake_quantize(16, 0.25, 1.3),
    "fake_quantize-wide": fake_quantize(1024, -2, 2 * 511 / 512),
    "fake_quantize-rescaling": fake_quantize(256, -1, 2, 0, 255),
    "fake_quantize-binary": fake_quantize(2, -0.1, 0.3, -1, 1),
    "fake_quantize-weights": lambda x: ops.matmul(
        x, fake_quantize(255, -BY_CHANNEL[0, :, 0], BY_CHANNEL[0, :, 0])(noise(4, 9)), False, True
    ),
    "bytes-unsigned": through_bytes(np.uint8, 0.011, 97),
    "bytes-signed": through_bytes(np.int8, BY_CHANNEL / 99, -5),
    "compressed-int8": compressed([6, 18], ov.Type.i8),
    "compressed-uint8": compressed([6, 18], ov.Type.u8, np.uint8([[3], [200]] * 3)),
    "compressed-fraction": compressed([6, 18], ov.Type.i8, F32(0.4), by=()),
    "compressed-uint4": compressed([6, 3, 6], ov.Type.u4, np.uint8(8), (6, 3, 1), np.float16),
    "compressed-int4": compressed([6, 3, 6], ov.Type.i4, by=(6, 3, 1)),
    "compressed-f8e4m3": compressed([6, 18], ov.Type.f8e4m3),
    "compressed-f8e5m2": compressed([6, 18], ov.Type.f8e5m2),
}

CASES = MATH | ARRAYS | WINDOWS | SEQUENCES | DETECTION | QUANTIZATION

# These are refused where the picture's size is open.
NEED_SIZES = (
    "fractions-nearest",
    "backprop-sized",
    "adaptive_pool-sized",
    "prior_box",
    "detection",
)


def case_model(name, shape=IMAGE):
    x = ops.parameter(shape, F32, name="x")
    x.output(0).set_names({"x"})
    return model_of(CASES[name](x), [x])
