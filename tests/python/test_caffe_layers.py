"""Each Caffe layer, run by plumb and exported to ONNX Runtime, against OpenCV or a formula."""

import itertools

import numpy as np
import pytest
from caffe_nets import by_export, by_opencv, layer, noise, save

X = noise(2, 6, 7, 9)
OTHER = noise(2, 6, 7, 9, seed=1)
PER_CHANNEL = noise(6)
STATISTICS = [noise(6, seed=2), np.abs(noise(6, seed=3)) + 0.1]


def convolution(kind, fields, *shapes):
    return kind, f"convolution_param {{ {fields} }}", [noise(*shape) for shape in shapes]


# The type, its fields, its blobs and perhaps its second bottom.
JUDGED_BY_OPENCV = [
    convolution("Convolution", "num_output: 4 kernel_size: 3 pad: 1 stride: 2", (4, 6, 3, 3), (4,)),
    convolution(
        "Convolution",
        "num_output: 4 kernel_h: 1 kernel_w: 3 pad_h: 0 pad_w: 2 group: 2 dilation: 2 "
        "bias_term: false",
        (4, 3, 1, 3),
    ),
    convolution("Convolution", "num_output: 2 kernel_size: [2, 3]", (2, 6, 2, 3), (2,)),
    convolution(
        "Deconvolution",
        "num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 3",
        (6, 2, 4, 4),
        (6,),
    ),
    ("Pooling", "pooling_param { pool: AVE global_pooling: true }", []),
    ("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", []),
    ("Pooling", "pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }", []),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 4 stride: 3 pad: 1 }", []),
    ("InnerProduct", "inner_product_param { num_output: 5 }", [noise(5, 378), noise(5)]),
    ("InnerProduct", "inner_product_param { num_output: 5 axis: 2 }", [noise(5, 63), noise(5)]),
    ("BatchNorm", "batch_norm_param { eps: 0.01 }", [*STATISTICS, np.float32([3])]),
    ("Scale", "scale_param { bias_term: true }", [PER_CHANNEL, noise(6, seed=1)]),
    ("Scale", "scale_param { axis: 0 }", [], noise(2, 6)),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.5 }", []),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }", []),
    ("MVN", "mvn_param { across_channels: true }", []),
    ("MVN", "mvn_param { normalize_variance: false }", []),
    ("Normalize", "norm_param { across_spatial: false channel_shared: false }", [PER_CHANNEL]),
    ("Normalize", "norm_param { across_spatial: true }", [np.float32([20])]),
    ("Softmax", "", []),
    ("Softmax", "softmax_param { axis: 2 }", []),
    ("ReLU", "relu_param { negative_slope: 0.1 }", []),
    ("PReLU", "", [PER_CHANNEL]),
    ("PReLU", "prelu_param { channel_shared: true }", [np.float32([0.25])]),
    *[(kind, "", []) for kind in ("ReLU", "Sigmoid", "TanH", "AbsVal", "BNLL", "ELU", "Dropout")],
    ("Power", "power_param { power: 2 scale: 0.5 shift: -1 }", []),
    ("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", []),
    ("Eltwise", "eltwise_param { coeff: 0.5 coeff: -1 }", [], OTHER),
    ("Eltwise", "eltwise_param { operation: PROD }", [], OTHER),
    ("Eltwise", "eltwise_param { operation: MAX }", [], OTHER),
    ("Concat", "concat_param { axis: 2 }", [], OTHER),
    ("Crop", "crop_param { offset: 1 offset: 2 }", [], noise(2, 1, 4, 5)),
    ("Flatten", "flatten_param { axis: 1 end_axis: 2 }", []),
    ("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 3 } }", []),
    ("Permute", "permute_param { order: 0 order: 2 order: 3 order: 1 }", []),
]

ROWS = X.reshape(2, 1, -1, 1)
WORKED = [
    ("ReLU6", "", [], np.clip(X, 0, 6)),
    ("Clip", "clip_param { min: -0.5 max: 1 }", [], np.clip(X, -0.5, 1)),
    ("Swish", "swish_param { beta: 2 }", [], X / (1 + np.exp(-2 * X))),
    ("Threshold", "threshold_param { threshold: 0.5 }", [], X > 0.5),
    ("Log", "log_param { base: 10 scale: 2 shift: 20 }", [], np.log10(20 + 2 * X)),
    ("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }", [], X * 0.75),
    ("Bias", "bias_param { axis: 2 num_axes: -1 }", [noise(7, 9)], X + noise(7, 9)),
    ("Scale", "scale_param { num_axes: 0 }", [np.float32(3)], X * 3),
    ("Tile", "tile_param { axis: 2 tiles: 3 }", [], np.tile(X, (1, 1, 3, 1))),
    ("Upsample", "upsample_param { scale: 3 }", [], X.repeat(3, 2).repeat(3, 3)),
    ("ShuffleChannel", "shuffle_channel_param { group: 2 }", [], X[:, [0, 3, 1, 4, 2, 5]]),
    ("Permute", "permute_param { order: 2 }", [], X.transpose(2, 0, 1, 3)),
    (
        "Reshape",
        "reshape_param { axis: 1 num_axes: 1 shape { dim: 2 dim: -1 } }",
        [],
        X.reshape(2, 2, 3, 7, 9),
    ),
    ("Reduction", "reduction_param { axis: 2 coeff: 2 }", [], 2 * X.sum((2, 3))),
    ("Reduction", "reduction_param { axis: -1 operation: ASUM }", [], np.abs(X).sum(3)),
    ("Reduction", "reduction_param { axis: 1 operation: SUMSQ }", [], (X * X).sum((1, 2, 3))),
    ("Reduction", "reduction_param { operation: MEAN }", [], X.mean()),
    ("ArgMax", "argmax_param { axis: 1 }", [], X.argmax(1, keepdims=True)),
    ("ArgMax", "argmax_param { axis: 1 top_k: 2 out_max_val: true }", [], -np.sort(-X, 1)[:, :2]),
    (
        "ArgMax",
        "argmax_param { out_max_val: true }",
        [],
        np.concatenate([ROWS.argmax(2, keepdims=True), ROWS.max(2, keepdims=True)], 1),
    ),
    (
        "InnerProduct",
        "inner_product_param { num_output: 4 axis: -1 transpose: true bias_term: false }",
        [noise(9, 4)],
        X @ noise(9, 4),
    ),
    *[
        (
            kind,
            "convolution_param { num_output: 6 kernel_size: 1 bias_term: false }",
            [PER_CHANNEL.reshape(6, 1, 1, 1)],
            X * PER_CHANNEL[:, None, None],
        )
        for kind in ("ConvolutionDepthwise", "DepthwiseConvolution")
    ],
    (
        "BatchNorm",
        "batch_norm_param { use_global_stats: false }",
        [*STATISTICS, np.float32([1])],
        (X - X.mean((0, 2, 3), keepdims=True)) / np.sqrt(X.var((0, 2, 3), keepdims=True) + 1e-5),
    ),
    ("BatchNorm", "batch_norm_param { eps: 4 }", [*STATISTICS, np.float32([0])], X / 2),
]


def assert_gives(plumb, path, inputs, **expected):
    for outputs in (plumb.run(path, inputs), by_export(plumb, path, inputs)):
        assert outputs.keys() == expected.keys()
        for name, values in expected.items():
            assert outputs[name].shape == np.shape(values)
            np.testing.assert_allclose(outputs[name], values, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("case", JUDGED_BY_OPENCV, ids=lambda case: case[0])
def test_a_layer_agrees_with_opencv(plumb, case):
    kind, fields, blobs, *second = case
    inputs = dict(zip("xz", [X, *second], strict=False))
    path = save(plumb.folder, inputs, layer(kind, fields, " ".join(inputs)), blobs and {"y": blobs})
    assert_gives(plumb, path, inputs, y=by_opencv(path, inputs))


@pytest.mark.parametrize("case", WORKED, ids=lambda case: case[0])
def test_a_layer_agrees_with_its_formula(plumb, case):
    kind, fields, blobs, expected = case
    path = save(plumb.folder, {"x": X}, layer(kind, fields), blobs and {"y": blobs})
    assert_gives(plumb, path, {"x": X}, y=expected)


def pool_by_hand(x, method, kernel, stride, pad):
    def windows(size):
        count = -(-(size + 2 * pad - kernel) // stride) + 1
        count -= pad > 0 and (count - 1) * stride >= size + pad
        return [
            (i * stride - pad, min(i * stride - pad + kernel, size + pad)) for i in range(count)
        ]

    rows, columns = windows(x.shape[2]), windows(x.shape[3])
    y = np.empty((*x.shape[:2], len(rows), len(columns)), np.float32)
    for (i, (top, bottom)), (j, (left, right)) in itertools.product(
        enumerate(rows), enumerate(columns)
    ):
        seen = x[:, :, max(top, 0) : bottom, max(left, 0) : right]
        if method == "MAX":
            y[:, :, i, j] = seen.max((2, 3), initial=np.finfo(np.float32).min)
        else:
            y[:, :, i, j] = seen.sum((2, 3)) / ((bottom - top) * (right - left))
    return y


def test_pooling_rounds_clips_and_divides_as_caffe_does(plumb):
    x = noise(1, 2, 7, 10)
    layers, expected = "", {}
    for method, kernel, stride in itertools.product(["MAX", "AVE"], range(1, 9), range(1, 5)):
        for pad in range(1 if method == "AVE" and stride > kernel else 0, min(kernel, 4)):
            if kernel - stride < 7 + 2 * pad:
                name = f"{method}_{kernel}_{stride}_{pad}"
                fields = f"pool: {method} kernel_size: {kernel} stride: {stride} pad: {pad}"
                layers += layer("Pooling", f"pooling_param {{ {fields} }}", tops=name)
                expected[name] = pool_by_hand(x, method, kernel, stride, pad)
    assert_gives(plumb, save(plumb.folder, {"x": x}, layers), {"x": x}, **expected)


def test_pyramid_pooling_joins_its_levels(plumb):
    x = noise(2, 3, 8, 8)
    levels = [pool_by_hand(x, "MAX", side, side, 0).reshape(2, -1) for side in (8, 4, 2)]
    path = save(plumb.folder, {"x": x}, layer("SPP", "spp_param { pyramid_height: 3 }"))
    assert_gives(plumb, path, {"x": x}, y=np.concatenate(levels, 1))


def test_layers_with_several_tops(plumb):
    layers = layer("Slice", "slice_param { slice_point: 1 slice_point: 4 }", tops="a b c")
    layers += layer("Slice", "slice_param { slice_dim: 0 }", "c", "d e")
    layers += layer("Split", "", "a", "f g") + layer("Silence", "", "g", "", "quiet")
    path = save(plumb.folder, {"x": X}, layers)
    assert_gives(plumb, path, {"x": X}, b=X[:, 1:4], d=X[:1, 4:], e=X[1:, 4:], f=X[:, :1])


def test_layers_that_look_rows_up(plumb):
    inputs = {"x": X, "ids": np.float32([1, 1, 0])}
    layers = layer("BatchReindex", "", "x ids", "picked")
    layers += layer("Embed", "embed_param { num_output: 4 input_dim: 2 }", "ids", "embedded")
    path = save(plumb.folder, inputs, layers, {"embedded": [noise(2, 4), noise(4)]})
    assert_gives(
        plumb, path, inputs, picked=X[[1, 1, 0]], embedded=noise(2, 4)[[1, 1, 0]] + noise(4)
    )


def test_axpy_gates_each_channel(plumb):
    inputs = {"a": noise(2, 6, 1, 1), "x": X, "z": OTHER}
    path = save(plumb.folder, inputs, layer("Axpy", "", "a x z"))
    assert_gives(plumb, path, inputs, y=inputs["a"] * X + OTHER)


def test_interp_aligns_the_corners(plumb):
    x = np.float32([[[[0, 4], [8, 12]]]])
    path = save(plumb.folder, {"x": x}, layer("Interp", "interp_param { zoom_factor: 2 }"))
    assert_gives(plumb, path, {"x": x}, y=[[[[0, 2, 4], [4, 6, 8], [8, 10, 12]]]])


def test_roi_pooling_takes_each_bins_maximum(plumb):
    inputs = {"x": X, "rois": np.float32([[1, 2, 0, 12, 6]])}
    fields = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.5 }"
    path = save(plumb.folder, inputs, layer("ROIPooling", fields, "x rois"))
    assert_gives(plumb, path, inputs, y=X[1:, :, :4, 1:7].reshape(1, 6, 2, 2, 2, 3).max((3, 5)))


def test_a_bilinear_filler_gives_an_added_deconvolution_its_weights(plumb):
    x = np.ones((1, 1, 1, 1), np.float32)
    fields = "num_output: 1 kernel_size: 4 stride: 2 bias_term: false"
    fields = f'convolution_param {{ {fields} weight_filler {{ type: "bilinear" }} }}'
    path = save(plumb.folder, {"x": x}, layer("Deconvolution", fields), {"other": [x]})
    tent = [0.25, 0.75, 0.75, 0.25]
    assert_gives(plumb, path, {"x": x}, y=np.outer(tent, tent)[None, None])
