"""The com.microsoft operators, judged by ONNX Runtime, which defines them."""

from functools import partial

import numpy as np
import pytest
from layer_cases import Arrays, assert_agrees, assert_survives_damage, attempt, layer

arrays = Arrays(3)
normal, uniform, integers, filters = arrays.normal, arrays.uniform, arrays.integers, arrays.filters
contrib = partial(layer, domain="com.microsoft")
f32, i32 = np.float32, np.int32

FUSED = [
    contrib("Gelu", normal(3, 4)),
    contrib("BiasGelu", normal(3, 4), normal(4)),
    contrib("FastGelu", normal(3, 4), normal(4)),
    contrib("QuickGelu", normal(3, 4)),
    contrib("FusedMatMul", normal(2, 4, 3), normal(2, 5, 4), transA=1, transB=1, alpha=0.5),
    contrib("FusedMatMul", normal(3, 2, 4), normal(4, 2, 5), transBatchA=1, transBatchB=1),
    contrib("FusedGemm", normal(3, 4), normal(5, 4), normal(5), transB=1, activation="Tanh"),
    contrib("FusedGemm", normal(3, 4), normal(4, 5), activation="LeakyRelu", activation_alpha=0.3),
    contrib(
        "FusedConv",
        *(normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(3), normal(1, 3, 2, 2)),
        strides=[2, 2],
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
]


def embeddings(segment_ids, *mask_and_positions, outputs):
    segments = None if segment_ids is None else normal(2, 8)
    return contrib(
        "EmbedLayerNormalization",
        *(integers(i32, 0, 9, 2, 3), segment_ids, normal(10, 8), normal(6, 8), segments),
        *(normal(8), normal(8), *mask_and_positions),
        outputs=outputs,
    )


NORMALIZATIONS = [
    contrib("SkipLayerNormalization", normal(2, 3, 8), normal(3, 8), normal(8)),
    contrib("SkipLayerNormalization", *normal(2, 2, 3, 8), *normal(3, 8), outputs=4),
    contrib("SkipSimplifiedLayerNormalization", *normal(2, 2, 3, 8), *normal(2, 8), outputs=4),
    embeddings(integers(i32, 0, 1, 2, 3), i32([[1, 1, 0], [1, 0, 0]]), outputs=2),
    embeddings(None, None, i32([[5, 0, 2]]), outputs=3),
]


def attention(*optional, columns=24, **attributes):
    projection = [normal(2, 3, 6), normal(6, columns) / 2, normal(columns)]
    return contrib("Attention", *projection, *optional, num_heads=2, **attributes)


def multi_head(*optional, keys=3, **attributes):
    sequences = [normal(2, 3, 8), normal(2, keys, 8), normal(2, keys, 8)]
    return contrib("MultiHeadAttention", *sequences, *optional, num_heads=2, **attributes)


ATTENTION = [
    attention(),
    attention(i32([3, 1]), scale=0.3),
    attention(i32([3, 2, 1, 0])),
    attention(i32([[1, 0, 1], [0, 0, 1]]), None, normal(1, 2, 3, 3), mask_filter_value=-2.0),
    attention(integers(i32, 0, 1, 2, 3, 3) | np.eye(3, dtype=i32)),
    attention(i32([[1, 0, 1, 1, 1]] * 2), normal(2, 2, 2, 2, 4), unidirectional=1, outputs=2),
    attention(columns=22, qkv_hidden_sizes=[8, 8, 6]),
    multi_head(normal(24), i32([5, 2]), keys=5),
    multi_head(None, i32([[1, 0, 1], [1, 1, 0]]), normal(2, 1, 3, 3)),
    multi_head(normal(24), None, None, *normal(2, 2, 2, 4, 4), unidirectional=1, outputs=3),
    contrib("MultiHeadAttention", normal(2, 3, 8), *normal(2, 2, 2, 5, 4), normal(24), num_heads=2),
    contrib("RotaryEmbedding", normal(2, 3, 8), [4], *normal(2, 9, 2)),
    contrib("RotaryEmbedding", normal(1, 2, 3, 4), [[7, 0, 2]], *normal(2, 9, 2), interleaved=1),
    contrib(
        "RotaryEmbedding",
        *(normal(1, 3, 16), [[1, 2, 3]], *normal(2, 9, 2)),
        num_heads=2,
        rotary_embedding_dim=4,
    ),
]


def group_query(lengths, steps, cache, *optional, packed=False, **attributes):
    """`lengths` count the new `steps` too. `cache` is the number of rows that the past has."""
    batch = len(lengths)
    sequences = [normal(batch, steps, 64), *normal(2, batch, steps, 32)]
    if packed:
        sequences = [np.concatenate(sequences, axis=2), None, None]
    past = [None, None] if cache is None else normal(2, batch, 2, cache, 16)
    return contrib(
        "GroupQueryAttention",
        *(*sequences, *past, i32(lengths) - 1, i32(max(lengths)), *optional),
        num_heads=4,
        kv_num_heads=2,
        outputs=3,
        **attributes,
    )


ANGLES = uniform(-1, 1, 2, 12, 8)

GROUP_QUERY = [
    group_query([4, 4], 4, None),
    group_query([4], 4, 0, *ANGLES, do_rotary=1, packed=True),
    group_query([4], 4, 9, local_window_size=2),
    group_query([6], 1, 5, *ANGLES, do_rotary=1, rotary_interleaved=1, softcap=1.5, scale=0.4),
    group_query([6, 3], 1, 8, *ANGLES, do_rotary=1, local_window_size=4),
    group_query([7], 3, 4, *ANGLES, [[9, 2, 5]], normal(1, 4, 3, 7), do_rotary=1),
]


def packed(bits, zero_points, bias=None):
    """Five columns of 40 rows: the third block of 16 is partly filled."""
    weights = integers(np.uint8, 0, 255, 5, 3, 2 * bits)
    return contrib(
        "MatMulNBits",
        *(normal(2, 3, 40), weights, uniform(0.001, 0.01, 15), zero_points, None, bias),
        K=40,
        N=5,
        bits=bits,
        block_size=16,
    )


def quantized(*shape):
    return integers(np.uint8, 0, 255, *shape), uniform(0.01, 0.03), integers(np.uint8, 99, 150)


RESULT = f32(0.03), np.uint8(110)
COLUMN_SCALES = uniform(0.001, 0.01, 4)

QUANTIZED = [
    packed(4, None),
    packed(4, integers(np.uint8, 0, 255, 5, 2), normal(5)),
    packed(4, uniform(0, 15, 15)),
    packed(8, integers(np.uint8, 0, 255, 5, 3)),
    packed(2, None),
    contrib("DynamicQuantizeMatMul", normal(3, 9), filters(9, 4), COLUMN_SCALES, None, normal(4)),
    contrib(
        "DynamicQuantizeMatMul", normal(2, 3, 9), filters(9, 4), f32(0.01), None, normal(1, 1, 4)
    ),
    contrib(
        "QAttention",
        *(quantized(2, 3, 8)[0], filters(8, 24), normal(24), f32(0.01), uniform(0.001, 0.01, 24)),
        *(i32([5, 4]), np.uint8(128), np.zeros(24, np.int8), normal(2, 2, 2, 2, 4)),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    contrib(
        "MatMulIntegerToFloat",
        *(quantized(2, 3, 300)[0], filters(300, 4), f32(0.01), COLUMN_SCALES),
        *(np.uint8(128), filters(4), normal(4)),
    ),
    contrib("QGemm", *quantized(3, 9), filters(4, 9), COLUMN_SCALES, filters(4), transB=1),
    contrib(
        "QGemm",
        *(*quantized(3, 9), filters(9, 4), f32(0.01), np.int8(0), i32([5, -900, 0, 77]), *RESULT),
        alpha=0.5,
    ),
    contrib("QuantizeLinear", normal(5), f32(0.001), np.int16(3)),
    contrib("QLinearAdd", *quantized(2, 9), *quantized(9), *RESULT),
    contrib("QLinearMul", *quantized(2, 9), *quantized(2, 1), *RESULT),
    contrib("QLinearSigmoid", *quantized(2, 9), f32(1 / 256), np.uint8(0)),
    contrib("QLinearLeakyRelu", *quantized(2, 9), *RESULT, alpha=0.2),
    contrib("QLinearConcat", *RESULT, *quantized(2, 3), *quantized(2, 4), axis=1),
    contrib("QLinearGlobalAveragePool", *quantized(1, 3, 4, 5), *RESULT, channels_last=1),
    contrib("QLinearAveragePool", *quantized(1, 2, 5, 5), *RESULT, kernel_shape=[2, 3]),
    contrib("QLinearSoftmax", *quantized(2, 3, 4), f32(1 / 256), np.uint8(0), axis=1),
]
QUANTIZED[-1].attributes["opset"] = 13  # `layer` would take that keyword for the model's opset.

CASES = FUSED + NORMALIZATIONS + ATTENTION + GROUP_QUERY + QUANTIZED


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_onnxruntime(plumb, case):
    # Its integer kernels round in their own order.
    assert_agrees(plumb, case, levels=1 if case.op_type.startswith("QLinear") else 0)


def test_damaged_layers_are_computed_or_refused(plumb):
    assert_survives_damage(plumb, CASES)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (attention(do_rotary=1), "'do_rotary' is 1"),
        (contrib("MultiHeadAttention", normal(1, 2, 2, 3, 4), num_heads=2), "packed"),
        (group_query([4], 4, None, smooth_softmax=1), "'smooth_softmax'"),
        (group_query([4], 4, None, None, None, None, None, normal(4)), "'head_sink'"),
    ],
    ids=str,
)
def test_an_option_that_is_not_implemented_is_refused(plumb, case, phrase):
    attempt(plumb, case).expect(2, phrase)
