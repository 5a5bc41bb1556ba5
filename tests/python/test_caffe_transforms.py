"""A data layer's `transform_param`, judged by OpenCV, with which Caffe prepares pictures."""

import cv2
import numpy as np
import pytest
from caffe_nets import layer, save

MEAN = "mean_value: 104 mean_value: 117 mean_value: 123"
SHAPE = ["--shape", "x=1x3x8x8"]


@pytest.fixture
def pixels(tmp_path):
    """Those of a.png, in OpenCV's order."""
    drawn = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
    cv2.imwrite(str(tmp_path / "a.png"), drawn)
    return drawn


def network(plumb, kind, fields):
    return save(plumb.folder, {}, layer(kind, fields, "", "x label") + layer("Power"))


def fed(plumb, model, *flags):
    return plumb.run_files(model, "--input", "a.png", *flags)["a"]["y"][0].transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("Data", f"transform_param {{ {MEAN} scale: 0.5 mirror: true }}"),
        ("Data", f"transform_param {{ {MEAN} }} data_param {{ scale: 0.5 batch_size: 64 }}"),
    ],
)
def test_mean_and_scale_apply_to_pictures_only(plumb, pixels, kind, fields):
    path, shape = network(plumb, kind, fields), ["--shape", "x=1x3x21x30"]
    expected = (pixels - np.float32([104, 117, 123])) / 2
    np.testing.assert_array_equal(fed(plumb, path, *shape), expected)
    plumb("build", path, *shape, "--input", "a.png", "-o", "m.plumb").expect(0, "mean 104,117,123")
    np.testing.assert_array_equal(fed(plumb, "m.plumb"), expected)
    np.testing.assert_array_equal(fed(plumb, path, *shape, "--mean", 0), pixels / 2)
    x = np.ones((1, 3, 21, 30), np.float32)
    np.testing.assert_array_equal(plumb.run(path, {"x": x}, *shape)["y"], x)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (
            "ImageData",
            "transform_param { crop_size: 8 } image_data_param { new_height: 11 new_width: 13 }",
        ),
        (
            "AnnotatedData",
            "transform_param { crop_size: 8 resize_param { prob: 1 resize_mode: WARP height: 11 "
            "width: 13 interp_mode: LINEAR } }",
        ),
    ],
)
def test_a_stretched_picture_is_cropped(plumb, pixels, kind, fields):
    path = network(plumb, kind, fields)
    expected = cv2.resize(pixels, (13, 11))[1:9, 2:10]
    np.testing.assert_allclose(fed(plumb, path, *SHAPE), expected, atol=1)
    plumb("bench", path, "--shape", "x=1x3x9x9").expect(2, "'crop_size' is 8")


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ('transform_param { mean_file: "mean.binaryproto" }', "'mean_file'"),
        ('data_param { mean_file: "mean.binaryproto" }', "'mean_file'"),
        ("transform_param { crop_size: 8 }", "--shorter-side"),
        ("transform_param { resize_param { resize_mode: FIT_SMALL_SIZE } }", "WARP"),
        ("transform_param { resize_param { height: 8 width: 8 pad_value: 1 } }", "'pad_value'"),
        ("transform_param { std_value: 58 }", "'std_value'"),
    ],
)
@pytest.mark.usefixtures("pixels")
def test_what_cannot_be_applied_is_refused(plumb, fields, phrase):
    path = network(plumb, "Data", fields)
    plumb("run", path, *SHAPE, "--input", "a.png", "-o", "out").expect(2, "layer 'x'", phrase)
    plumb("inspect", path, *SHAPE).expect(0, phrase)


def test_where_caffe_ignores_it_a_note_says_so(plumb, pixels):
    transform = f"transform_param {{ {MEAN} }}"
    shape = "input_param { shape { dim: 1 dim: 3 dim: 21 dim: 30 } }"
    path = save(
        plumb.folder, {}, layer("Input", shape + transform, "", "x") + layer("Power", transform)
    )
    plumb("inspect", path).expect(0, "the Input layer 'x'", "has no effect in 'y'")
    np.testing.assert_array_equal(fed(plumb, path, "--channel-order", "bgr"), pixels)
