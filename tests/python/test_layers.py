"""Network layers in the forms that ONNX's own node tests leave out."""

import itertools

import numpy as np
import pytest
from layer_cases import (
    Arrays,
    assert_agrees,
    assert_survives_damage,
    attempt,
    layer,
    run_reference,
)

arrays = Arrays(1)
normal, uniform, integers, filters = arrays.normal, arrays.uniform, arrays.integers, arrays.filters
f32 = np.float32

CONVOLUTIONS = [
    layer("Conv", normal(2, 4, 9), normal(6, 2, 3), normal(6), group=2, dilations=[2], pads=[3, 0]),
    layer("Conv", normal(1, 2, 4, 5, 6), normal(3, 2, 2, 3, 1), strides=[1, 2, 3], opset=7),
    layer("Conv", normal(1, 3, 7, 6), normal(3, 1, 2, 3), group=3, auto_pad="SAME_LOWER"),
    layer("Conv", normal(0, 2, 4, 4), normal(3, 2, 3, 3), auto_pad="VALID"),
    layer("ConvTranspose", normal(2, 4, 5, 3), normal(4, 3, 3, 2), normal(6), group=2),
    layer("ConvTranspose", normal(1, 3, 4, 4), normal(3, 1, 4, 4), group=3, strides=[2, 2]),
    layer("ConvTranspose", normal(1, 2, 2, 3, 2), normal(2, 2, 3, 1, 2), strides=[2, 3, 1]),
    layer("ConvTranspose", normal(1, 2, 5), normal(2, 2, 3), strides=[2], auto_pad="SAME_LOWER"),
    layer("ConvTranspose", normal(1, 2, 5), normal(2, 2, 5), strides=[2], output_shape=[10]),
    # Strides this long are not split into phases.
    layer("ConvTranspose", normal(2, 4, 3), normal(4, 2, 160), normal(4), group=2, strides=[80]),
    layer(
        "ConvTranspose",
        *(normal(1, 2, 3, 2), normal(2, 3, 10, 4), normal(3)),
        strides=[9, 9],
        pads=[3, 0, 2, 1],
        dilations=[1, 2],
        output_padding=[1, 5],
    ),
]

POOLS = [
    layer("MaxPool", normal(2, 3, 7, 6), kernel_shape=[3, 2], strides=[2, 2], outputs=2, opset=8),
    layer("MaxPool", normal(2, 2, 4, 5, 3), kernel_shape=[2, 2, 2], storage_order=1, outputs=2),
    layer("MaxPool", normal(1, 2, 2, 9), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    layer("MaxPool", integers(np.int8, -128, 127, 1, 2, 9), kernel_shape=[3], pads=[2, 1]),
    *(
        layer(
            "AveragePool",
            normal(1, 2, 8, 9),
            kernel_shape=[4, 3],
            strides=[3, 2],
            pads=[1, 0, 0, 1],
            ceil_mode=1,
            count_include_pad=counts,
        )
        for counts in (0, 1)
    ),
    layer("GlobalLpPool", normal(2, 3, 4, 5), p=3),
    layer("GlobalMaxPool", normal(2, 3, 4)),
    layer("Col2Im", normal(2, 8, 12), [4, 6], [2, 2], strides=[1, 2], pads=[0, 1, 0, 1]),
]

NORMALIZATIONS = [
    *(
        layer(op_type, normal(2, 3, 4), opset=11, **axis)
        for op_type in ("Softmax", "LogSoftmax", "Hardmax")
        for axis in ({}, {"axis": 0})
    ),
    layer("BatchNormalization", normal(4, 3), *normal(3, 3), uniform(1, 2, 3), opset=9),
    layer(
        "BatchNormalization",
        *(normal(2, 3, 4), *normal(3, 3, 4), uniform(1, 2, 3, 4)),
        spatial=0,
        opset=7,
    ),
    layer("InstanceNormalization", normal(2, 3, 7), normal(3), normal(3), opset=7),
    layer("GroupNormalization", normal(2, 6, 3, 2), normal(6), normal(6), num_groups=3),
    layer("LayerNormalization", normal(2, 3, 4), normal(2, 1, 4), normal(2, 1, 4), outputs=3),
    layer("LayerNormalization", normal(2, 3, 4), normal(4), normal(4), opset=11),
    layer("SimplifiedLayerNormalization", normal(2, 3, 4), normal(4), outputs=2, opset=14),
    layer("LpNormalization", f32([[0, 0], [-3, 4]]), p=1),
    layer("LRN", normal(2, 3, 4, 2), size=9, alpha=0.7, beta=0.6, bias=1.5),
]

PRODUCTS = [
    layer("MatMul", normal(2, 1, 3, 4), normal(5, 4, 2)),
    layer("MatMul", normal(3, 0), normal(0, 2)),
    layer("MatMul", integers(np.int32, -99, 99, 4), integers(np.int32, -99, 99, 2, 4, 3)),
    layer("Gemm", normal(4, 3), normal(4, 2), normal(3, 1), transA=1, beta=0.5, opset=7),
]

RESIZES = [
    layer("Upsample", normal(1, 2, 3, 4), scales=[1.0, 1.0, 2.0, 1.5], mode="linear", opset=7),
    layer("Upsample", normal(1, 2, 3, 4), f32([1, 1, 2.5, 3]), opset=9),
    layer("Resize", normal(1, 2, 8, 5), f32([1, 1, 0.75, 1.5]), opset=10),
    layer("Resize", normal(1, 2, 8, 5), f32([1, 1, 0.5, 2]), mode="linear", opset=10),
    layer("Resize", integers(np.int32, 0, 2**30, 2, 3), None, None, [5, 2]),
    layer("Resize", normal(1, 2, 3, 4, 5), None, f32([1, 1, 2, 0.5, 3]), mode="linear"),
    layer(
        "Resize",
        *(normal(1, 1, 4, 6), f32([]), f32([]), [1, 1, 7, 4]),
        coordinate_transformation_mode="tf_half_pixel_for_nn",
        opset=11,
    ),
]

REGIONS = f32([[1, -3, -2, 9, 7], [0, 2.2, 3.1, 2.4, 30], [1, 40, 40, 50, 50]])

VISION = [
    layer("MaxRoiPool", normal(2, 3, 8, 9), REGIONS, pooled_shape=[2, 3], spatial_scale=0.5),
    layer("RoiAlign", normal(2, 3, 8, 9), REGIONS[:, 1:], [1, 0, 1], output_width=3, opset=10),
    layer("RoiAlign", normal(2, 3, 8, 9), REGIONS[:, 1:], [1, 0, 1], mode="max", sampling_ratio=2),
    *(
        layer(
            "GridSample",
            *(normal(2, 3, 4, 5), uniform(-4, 4, 2, 3, 6, 2)),
            mode=mode,
            padding_mode=padding,
            align_corners=aligns,
            opset=16,
        )
        for mode, padding, aligns in itertools.product(
            ["bilinear", "nearest"], ["zeros", "border", "reflection"], [0, 1]
        )
    ),
    layer("AffineGrid", normal(2, 2, 3), [2, 1, 3, 4]),
    layer("NonMaxSuppression", normal(2, 40, 4), normal(2, 3, 40), [9], f32([0.2]), f32([-0.5])),
    layer("NonMaxSuppression", normal(1, 4, 4), normal(1, 1, 4)),
]


def recurrent(op_type, direction, **attributes):
    """A layer with every optional input, whose sequences have different lengths."""
    rows = {"RNN": 1, "GRU": 3, "LSTM": 4}[op_type] * 3
    count = 2 if direction == "bidirectional" else 1
    weights = [normal(count, rows, 2), normal(count, rows, 3) / 2, normal(count, 2 * rows)]
    state = [normal(count, 4, 3)]
    if op_type == "LSTM":
        state += [normal(count, 4, 3), normal(count, 9)]
    return layer(
        op_type,
        *(normal(5, 4, 2), *weights, np.int32([5, 1, 3, 4]), *state),
        outputs=3 if op_type == "LSTM" else 2,
        hidden_size=3,
        direction=direction,
        **attributes,
    )


RECURRENT = [
    *(
        recurrent(op_type, direction)
        for op_type in ("RNN", "GRU", "LSTM")
        for direction in ("forward", "reverse", "bidirectional")
    ),
    recurrent("GRU", "bidirectional", linear_before_reset=1, clip=0.8),
    recurrent("LSTM", "forward", input_forget=1, clip=0.8, opset=7),
    recurrent("RNN", "bidirectional", activations=["Relu", "Softsign"]),
    recurrent(
        "LSTM",
        "forward",
        activations=["HardSigmoid", "Softsign", "ScaledTanh"],
        activation_alpha=[0.3, 0.9],
        activation_beta=[0.4, 1.2],
    ),
]


def activations(*shape):
    return integers(np.uint8, 0, 255, *shape)


QUANTIZED = [
    layer("QuantizeLinear", f32([np.inf, -np.inf, 0.5, 1.5, 2.5]), f32(1), np.int8(3), opset=10),
    layer("QuantizeLinear", normal(2, 7, 3), uniform(0.01, 0.1, 2, 3, 3), block_size=3),
    layer("DequantizeLinear", filters(2, 3, 4), uniform(0.1, 1, 4), filters(4), axis=-1),
    layer("DequantizeLinear", np.int32([2**30, -5]), f32(0.5), opset=13),
    layer("DynamicQuantizeLinear", normal(3, 5), outputs=3),
    layer("MatMulInteger", activations(2, 3, 600), filters(600, 4), np.uint8(9), filters(4)),
    layer("ConvInteger", activations(1, 4, 6), activations(2, 2, 3), np.uint8(7), group=2),
    layer(
        "QLinearConv",
        *(activations(2, 4, 5, 5), f32(0.02), np.uint8(120)),
        *(filters(6, 2, 3, 3), uniform(0.001, 0.01, 6), np.zeros(6, np.int8)),
        *(f32(0.05), np.uint8(128), integers(np.int32, -999, 999, 6)),
        group=2,
        pads=[1, 1, 1, 1],
    ),
    layer(
        "QLinearMatMul",
        *(activations(3, 8), f32(0.02), np.uint8(120)),
        *(filters(8, 4), uniform(0.001, 0.01, 4), np.zeros(4, np.int8)),
        *(f32(0.02), np.uint8(128)),
    ),
]

CASES = CONVOLUTIONS + POOLS + NORMALIZATIONS + PRODUCTS + RESIZES + VISION + RECURRENT + QUANTIZED

# ONNX Runtime lacks these, or departs from the reference.
REFERENCE_CASES = [
    layer("GroupNormalization", normal(2, 6, 3), normal(3), normal(3), num_groups=3, opset=18),
    layer("LRN", normal(4, 4, 2, 2), size=2, alpha=0.7),
    layer("Resize", activations(1, 5, 4), None, None, [1, 8, 9], mode="cubic"),
    layer("Resize", normal(1, 9, 7), None, f32([1, 0.3, 2.2]), mode="cubic", antialias=1),
    layer("GridSample", normal(1, 2, 3, 4), uniform(-2, 2, 1, 3, 3, 2), mode="cubic"),
    layer("MaxUnpool", normal(1, 1, 2), [[[1, 2]]], kernel_shape=[2], strides=[2]),
    layer("NegativeLogLikelihoodLoss", normal(3, 4), [1, 9, 0], normal(4), ignore_index=9),
    layer("MatMulInteger", np.full((1, 999), 255, np.uint8), np.full((999, 2), 255, np.uint8)),
    layer(
        "Attention",
        *(normal(2, 3, 8), normal(2, 4, 4), normal(2, 4, 6), normal(3, 5)),
        *(normal(2, 2, 2, 2), normal(2, 2, 2, 3)),
        q_num_heads=4,
        kv_num_heads=2,
        is_causal=1,
        softcap=2.0,
        outputs=4,
        opset=23,
    ),
    layer(
        "RotaryEmbedding",
        *(normal(1, 2, 3, 6), normal(9, 2), normal(9, 2), [[4, 8, 0]]),
        rotary_embedding_dim=4,
        interleaved=1,
        opset=23,
    ),
    layer(
        "LinearAttention",
        *(normal(2, 3, 8), normal(2, 3, 4), normal(2, 3, 6), normal(2, 2, 2, 3)),
        *(uniform(-1, 0, 2, 3, 4), uniform(0, 1, 2, 3, 1)),
        q_num_heads=4,
        kv_num_heads=2,
        outputs=2,
        opset=27,
    ),
    layer("CausalConvWithState", normal(2, 3, 1), normal(3, 1, 4), outputs=2, opset=27),
    *(
        layer("Einsum", *(normal(*shape) for shape in shapes), equation=equation)
        for equation, *shapes in [
            ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
            ("ij,jk,kl,l->i", (2, 3), (3, 4), (4, 5), (5,)),
            ("...ij, ...jk", (2, 1, 3, 4), (5, 4, 2)),
            ("i...j,j->...i", (2, 3, 4, 5), (5,)),
            ("iji,jjj->j", (3, 2, 3), (2, 2, 2)),
            ("bA,c", (2, 3), (4,)),
            ("ij,ij->j", (1, 3), (4, 3)),
            (",i->", (), (3,)),
            ("ij,jk->ki", (2, 0), (0, 3)),
        ]
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_onnxruntime(plumb, case):
    assert_agrees(plumb, case)


@pytest.mark.parametrize("case", REFERENCE_CASES, ids=str)
def test_agrees_with_the_reference(plumb, case):
    assert_agrees(plumb, case, run_reference)


@pytest.mark.parametrize("seed", range(24))
def test_transposed_convolution_of_any_geometry(plumb, seed):
    some = Arrays(seed)
    size, kernel, strides, dilations = some.integers(np.int64, 1, 4, 4, 2)
    reach = (size - 1) * strides + (kernel - 1) * dilations + 1
    case = layer(
        "ConvTranspose",
        *(some.normal(2, 4, *size), some.normal(4, 3, *kernel), some.normal(6)),
        group=2,
        strides=strides.tolist(),
        dilations=dilations.tolist(),
        pads=some.random.integers(np.tile((reach + 1) // 2, 2)).tolist(),
        output_padding=some.random.integers(strides).tolist(),
    )
    assert_agrees(plumb, case)


def test_damaged_layers_are_computed_or_refused(plumb):
    assert_survives_damage(plumb, CASES + REFERENCE_CASES)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (
            layer("Conv", normal(1, 64, 3), normal(2, 32, 1)),
            "the input has 64 channels, but the weights expect 32",
        ),
        (layer("Conv", normal(1, 1, 3), normal(1, 1, 5)), "the window spans 5 on axis 2"),
        (layer("Conv", normal(1, 1, 3), normal(1, 1, 1), strides=[0]), "'strides' holds 0"),
        (layer("MatMul", normal(2, 3), normal(4, 5)), "has 3 columns, but the second has 4 rows"),
        (layer("MatMul", normal(2, 3), np.ones((3, 2))), "is float32 and input 2 is float64"),
        (layer("Resize", normal(2), None, f32([2]), [4]), "both 'scales' and 'sizes'"),
        (layer("Einsum", normal(2), equation="i->j"), "'j' must be in an input"),
        (
            layer("RNN", *normal(3, 1, 1, 1), None, np.int32([2]), hidden_size=1),
            "a sequence length is 2, but must be from 0 to 1",
        ),
    ],
    ids=str,
)
def test_a_misfit_is_explained(plumb, case, phrase):
    attempt(plumb, case).expect(2, "layer", phrase)
