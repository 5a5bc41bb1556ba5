"""Caffe's files as people have them: old formats, forks, other sizes, and mistakes."""

import numpy as np
import onnx
import pytest
from caffe_nets import by_export, by_opencv, caffemodel, declare, layer, noise, save

X = noise(1, 3, 8, 8)
CONV = layer("Convolution", "convolution_param { num_output: 4 kernel_size: 3 }", name="conv")
CONV_BLOBS = [noise(4, 3, 3, 3), noise(4)]
NORM_BLOBS = [noise(4, seed=1), np.abs(noise(4, seed=2)), np.float32([2])]
BLOCK = (
    CONV
    + layer("BatchNorm", "", "y", name="norm")
    + layer("Scale", "scale_param { bias_term: true }", "y", name="scale")
    + layer("ReLU", "", "y", name="relu")
)
WEIGHTS = {"conv": CONV_BLOBS, "norm": NORM_BLOBS, "scale": [noise(4, seed=3), noise(4, seed=4)]}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def run(plumb, path, *flags, x=X):
    np.save(plumb.folder / "x.npy", x)
    return plumb("run", path, "--input", "x.npy", "-o", "out", *flags)


def test_in_place_layers_leave_the_blobs_name_to_the_last(plumb):
    path = save(plumb.folder, {"x": X}, BLOCK, WEIGHTS)
    assert_close(plumb.run(path, {"x": X})["y"], by_opencv(path, {"x": X}))
    for name in ("conv", "norm", "scale"):
        found = plumb.run(path, {"x": X}, "--output", f"y@{name}", "--output", "y")[f"y@{name}"]
        (plumb.folder / name).mkdir()
        head = BLOCK[: BLOCK.index("\n", BLOCK.index(f'name: "{name}"'))]
        assert_close(found, by_opencv(save(plumb.folder / name, {"x": X}, head, WEIGHTS), {"x": X}))


def test_an_input_keeps_its_name_when_it_is_overwritten(plumb):
    layers = layer("Power", "power_param { scale: 2 }", tops="x", name="double") + layer("ReLU")
    outputs = plumb.run(save(plumb.folder, {"x": X}, layers), {"x": X})
    assert_close(outputs["y"], np.maximum(2 * X, 0))


def test_batch_norm_and_scale_fold_into_the_convolution(plumb):
    path = save(plumb.folder, {"x": X}, BLOCK, WEIGHTS)
    plumb("convert", path, "-o", "half.onnx", "--precision", "fp16").expect(0)
    nodes = onnx.load(plumb.folder / "half.onnx").graph.node
    assert [node.name for node in nodes if node.op_type != "Cast"] == ["conv", "relu"]


def test_a_tensor_between_batch_norm_and_scale_can_be_a_binding(plumb):
    path = save(plumb.folder, {"x": X}, BLOCK, WEIGHTS)
    expected = plumb.run(path, {"x": X}, "--output", "y@norm", "--output", "y")
    plumb("convert", path, "-o", "more.onnx", "--add-output", "y@norm").expect(0)
    assert_close(plumb.run("more.onnx", {"x": X})["y@norm"], expected["y@norm"])
    plumb("convert", path, "-o", "tail.onnx", "--from", "y@norm").expect(0)
    assert_close(plumb.run("tail.onnx", {"y@norm": expected["y@norm"]})["y"], expected["y"])


def test_a_fault_is_found_and_repaired_under_the_layers_name(plumb):
    x = 300 * X
    path = save(plumb.folder, {"x": x}, layer("Normalize", name="l2"), {"l2": [np.float32([20])]})
    np.save(plumb.folder / "x.npy", x)
    flags = [path, "--input", "x.npy", "--precision", "fp16"]
    assert plumb("check", *flags).expect(1).causes == [("overflow", "l2")]
    plumb("fix", *flags, "-o", "fixed.onnx").expect(0)
    plumb("build", *flags, "--layer-precision", "l2=fp32", "-o", "net.plumb").expect(0)
    for model in ("fixed.onnx", "net.plumb"):
        found = plumb.run(model, {"x": x})["y"]
        np.testing.assert_allclose(found, 20 * x / np.linalg.norm(x), atol=0.02)


def test_the_v1_format(plumb):
    path = plumb.folder / "old.prototxt"
    path.write_text("""
        input: "x" input_dim: 1 input_dim: 3 input_dim: 8 input_dim: 8
        layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1 param: "w"
                 inner_product_param { num_output: 2 } }
        layers { name: "relu" type: RELU bottom: "y" top: "y" }""")
    weights = {"fc": [noise(2, 192), noise(2)]}
    path.with_suffix(".caffemodel").write_bytes(caffemodel(weights, "legacy", v1=True))
    expected = np.maximum(X.reshape(1, -1) @ noise(2, 192).T + noise(2), 0)
    assert_close(plumb.run(path, {"x": X})["y"], expected)


@pytest.mark.parametrize("style", ["double", "legacy", "float64", "float32", "float16"])
def test_every_way_of_storing_a_blob(plumb, style):
    weights = {"conv": [blob.astype(np.float16) for blob in CONV_BLOBS]}
    expected = by_opencv(save(plumb.folder, {"x": X}, CONV, weights), {"x": X})
    path = save(plumb.folder, {"x": X}, CONV, weights, style)
    assert_close(plumb.run(path, {"x": X})["y"], expected)


def test_nvidias_batch_norm_has_five_blobs_and_ignores_the_factor(plumb):
    x = noise(2, 4)
    mean, variance, _, scale, bias = blobs = NORM_BLOBS + WEIGHTS["scale"]
    norm = layer("BatchNorm", "batch_norm_param { scale_bias: true }")
    path = save(plumb.folder, {"x": x}, norm, {"y": blobs}, "float32")
    assert_close(
        plumb.run(path, {"x": x})["y"], (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    )


def test_a_shared_blob_may_be_stored_once(plumb):
    shared = 'param { name: "gain" }'
    layers = layer("Scale", shared, tops="a") + layer("Scale", shared, "a")
    path = save(plumb.folder, {"x": X}, layers, {"a": [noise(3)]})
    assert_close(plumb.run(path, {"x": X})["y"], X * noise(3)[:, None, None] ** 2)


def test_text_as_editors_and_generators_write_it(plumb):
    text = """\ufeff# caf\u00e9 { "
        input: 'x'; input_shape: { dim: [1, 3, 8, 8] }
        layer < name: "a" type: "Po" 'wer', bottom: "\\170" top: "y" # the "top
                power_param { scale: -2.5e0f shift: .5 } >"""
    path = plumb.folder / "My Net.TXT"
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert_close(plumb.run(path, {"x": X})["y"], 0.5 - 2.5 * X)


def test_only_the_test_phase_of_a_training_network_runs(plumb):
    def added(rule, shift):
        return layer("Power", f"power_param {{ shift: {shift} }} {rule}", "y", name=f"add{shift}")

    layers = [
        'state { stage: "deploy" level: 2 }\n',
        layer("Data", "include { phase: TRAIN }", "", "x label"),
        layer("Data", "include { phase: TEST }", "", "x label"),
        layer("Power"),
        added("include { phase: TRAIN }", 1),
        added("exclude { phase: TRAIN }", 2),
        added('include { stage: "deploy" }', 4),
        added('include { not_stage: "deploy" }', 8),
        added("include { min_level: 3 } include { max_level: 2 }", 16),
        added("exclude { min_level: 1 }", 32),
        layer("SoftmaxWithLoss", "", "y label", "loss"),
    ]
    path = save(plumb.folder, {}, "".join(layers))
    run(plumb, path).expect(2, "data layer", "--shape x=1x3x224x224")
    run(plumb, path, "--shape", "1x3x8x8").expect(0, "left out: 'loss'")
    assert_close(plumb.run(path, {"x": X}, "--shape", "x=1x3x8x8")["y"], X + 22)


def test_a_forks_field_is_a_note_if_harmless_and_otherwise_a_refusal(plumb):
    harmless = "default_forward_type: FLOAT16\n" + layer("ReLU", "quantization_param { bits: 8 }")
    path = save(plumb.folder, {"x": X}, harmless)
    run(plumb, path).expect(0, "'default_forward_type'", "'quantization_param'")
    path = save(plumb.folder, {"x": X}, layer("ReLU", "relu_param { upper_limit: 6 }"))
    run(plumb, path).expect(2, "'upper_limit'", "could change the result")


def test_all_unsupported_layers_are_listed_and_can_be_cut_off(plumb):
    layers = layer("ReLU", tops="a") + layer("Python", "", "a", "b") + layer("ReLU", "", "b", "c")
    path = save(plumb.folder, {"x": X}, layers + layer("Reorg", "", "c"))
    run(plumb, path).expect(
        2, "'b': the Caffe layer type Python", "'y': the Caffe layer type Reorg"
    )
    assert_close(plumb.run(path, {"x": X}, "--output", "a")["a"], np.maximum(X, 0))


def test_a_prototxt_alone_can_be_inspected_and_nothing_else(plumb):
    path = save(plumb.folder, {"x": X}, BLOCK)
    plumb("inspect", path).expect(0, "1x4x6x6", "3,888 MACs", "structure alone")
    run(plumb, path).expect(2, "--weights FILE")
    plumb("convert", path, "-o", "net.onnx").expect(2, "--weights FILE")


def test_the_weights_are_found_beside_the_prototxt_unless_in_doubt(plumb):
    path = save(plumb.folder, {"x": X}, BLOCK)
    (plumb.folder / "iter_100.caffemodel").write_bytes(caffemodel(WEIGHTS))
    run(plumb, path).expect(0, "iter_100.caffemodel, the only")
    (plumb.folder / "iter_200.caffemodel").write_bytes(caffemodel(WEIGHTS)[:-9])
    run(plumb, path).expect(2, "iter_100.caffemodel and", "Choose with --weights")
    run(plumb, path, "--weights", "iter_100.caffemodel").expect(0)
    run(plumb, path, "--weights", "iter_200.caffemodel").expect(2, "cut short or damaged")
    run(plumb, "iter_100.caffemodel").expect(2, "add --weights iter_100.caffemodel")


@pytest.mark.parametrize(
    ("weights", "phrases"),
    [
        ({"conv": [noise(4, 3, 1, 9), noise(4)]}, ["must have shape 4x3x3x3", "holds 4x3x1x9"]),
        ({"conv": CONV_BLOBS[:1]}, ["trained with bias_term: false"]),
        ({"conv_1": CONV_BLOBS}, ["no weights under this name", "'conv_1'"]),
    ],
)
def test_weights_that_do_not_match_are_explained(plumb, weights, phrases):
    path = save(plumb.folder, {"x": X}, CONV, weights)
    run(plumb, path).expect(2, "layer 'conv' (Convolution, line 2)", *phrases)


def test_another_size_comes_from_the_data_or_from_a_flag(plumb):
    layers = CONV + layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }", "y", "z")
    x = noise(2, 3, 11, 14)
    expected = by_opencv(save(plumb.folder, {"x": x}, layers, WEIGHTS), {"x": x})
    path = save(plumb.folder, {"x": X}, layers, WEIGHTS)
    run(plumb, path, x=x).expect(0, "'x' is 2x3x11x14 where the .prototxt has 1x3x8x8")
    assert_close(plumb.run(path, {"x": x})["z"], expected)
    assert_close(by_export(plumb, path, {"x": x}, "--shape", "2x3x11x14")["z"], expected)


def test_an_inner_product_refuses_another_size(plumb):
    product = layer("InnerProduct", "inner_product_param { num_output: 2 bias_term: false }")
    path = save(plumb.folder, {"x": X}, product, {"y": [noise(2, 192)]})
    run(plumb, path, x=noise(1, 3, 9, 9)).expect(2, "does not take the data's size", "holds 2x192")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_prototxt_in_utf_16(plumb, encoding):
    path = save(plumb.folder, {"x": X}, layer("ReLU", tops="é"))
    path.write_text("\ufeff" + path.read_text(), encoding)
    np.testing.assert_array_equal(plumb.run(path, {"x": X})["é"], np.maximum(X, 0))


def test_a_top_without_elements_is_refused(plumb):
    fields = "convolution_param { num_output: 1 kernel_size: 1 pad: 4 bias_term: false }"
    layers = layer("Deconvolution", fields, tops="a")
    layers += layer("SPP", "spp_param { pyramid_height: 2 }", "a")
    path = save(plumb.folder, {"x": X}, layers, {"a": [noise(3, 1, 1, 1)]})
    run(plumb, path).expect(2, "layer 'a'", "1x1x0x0, which has no elements")


def test_sizes_that_do_not_fit_are_traced(plumb):
    layers = CONV + layer("ReLU", "", "y", "a") + layer("Concat", "", "x a", "b")
    path = save(plumb.folder, {"x": X}, layers + layer("Tile", "tile_param { tiles: 2 }", "b", "c"))
    assert plumb("inspect", path).expect(1).report["findings"][0]["node"] == "conv"


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('layer { name: "a"', "line 2: the block 'layer' is never closed"),
        ('layer { name: "a }', "line 2: a string has no closing quote"),
        ("a {" * 100_000, "nest more than 64 deep"),
        ('net: "train.prototxt" base_lr: 0.1', "describes a solver"),
        (layer("ReLU", bottoms="w"), "its bottom 'w' is neither"),
        (layer("ReLU") + layer("TanH", name="again"), "its top 'y' is already written"),
        (layer("Eltwise"), "it has 1 bottom, but takes at least 2"),
        (layer("Pooling", "pooling_param { kernel_size: -7 }"), "'kernel_size' is '-7' on line 2"),
        (layer("Pooling", "pooling_param { pool: MEDIAN }"), "one of MAX, AVE and STOCHASTIC"),
        (layer("Softmax", "softmax_param { axis: 1 axis: 2 }"), "'axis' is given twice"),
        (layer("Tile", "tile_param { tiles: 2147483647 }"), "layer 'y' (Tile, line 2)"),
        (layer("SPP", "spp_param { pyramid_height: 2147483647 }"), "layer 'y' (SPP, line 2)"),
    ],
    ids=range(12),
)
def test_a_mistake_is_refused_with_its_place(plumb, text, phrase):
    path = plumb.folder / "net.prototxt"
    path.write_text(declare({"x": X}) + text)
    run(plumb, path).expect(2, "net.prototxt", phrase)
