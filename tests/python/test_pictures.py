"""Pictures and their preprocessing, judged against Pillow and OpenCV."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

WIDTH, HEIGHT = 37, 22
ORIENTATION_TAG = 0x0112


@pytest.fixture
def picture():
    pixels = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    return Image.fromarray(pixels)


@pytest.fixture
def read(plumb, echo):
    """What the model is fed for a picture. By default it takes RGB rows of any size."""

    def run(path, *flags, shape=("h", "w", 3), dtype=np.float32):
        (outputs,) = plumb.run_files(echo(shape, dtype), "--input", path, *flags).values()
        return outputs["y"]

    return run


def saved(picture, path, **options):
    picture.save(path, **options)
    return path


def resized(picture, size):
    """Pillow's bilinear filter, in floats so that it does not round."""
    bands = [band.convert("F").resize(size, Image.Resampling.BILINEAR) for band in picture.split()]
    return np.stack(bands, axis=-1)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(".png", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    + [(".BMP", mode) for mode in ("RGB", "RGBA", "L", "P", "1")],
)
def test_lossless_formats(read, picture, tmp_path, suffix, mode):
    path = saved(picture.convert(mode), tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read(path), Image.open(path).convert("RGB"))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg(read, picture, tmp_path, mode, progressive):
    inked = picture.convert(mode)
    if mode == "CMYK":
        inked = Image.merge(mode, [*inked.split()[:3], picture.convert("L")])
    path = saved(inked, tmp_path / "a.jpg", progressive=progressive)
    # Builds of libjpeg may round differently.
    np.testing.assert_allclose(read(path), Image.open(path).convert("RGB"), atol=2)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(read, picture, tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[ORIENTATION_TAG] = orientation
    path = saved(picture, tmp_path / f"a{suffix}", exif=exif)
    np.testing.assert_allclose(read(path), ImageOps.exif_transpose(Image.open(path)), atol=2)


def test_sixteen_bits_are_all_kept(read, tmp_path):
    depths = np.random.default_rng(0).integers(0, 65536, (HEIGHT, WIDTH), np.uint16)
    path = saved(Image.fromarray(depths), tmp_path / "a.png")
    result = read(path, "--scale", 257, shape=[HEIGHT, WIDTH], dtype=np.uint16)
    np.testing.assert_array_equal(result, depths, strict=True)


def test_top_down_bmp_with_bit_fields(read, tmp_path):
    header = struct.pack("<IiiHHI20x", 40, 2, -2, 1, 16, 3)
    masks = struct.pack("<3I", 0xF800, 0x07E0, 0x001F)
    pixels = struct.pack("<4H", 0xF800, 0x07E0, 0x001F, 0xFFFF)
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<8xI", 66) + header + masks + pixels)
    expected = [[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]]
    np.testing.assert_array_equal(read("a.bmp"), expected)


def test_bmp_that_lacks_one_byte(plumb, echo, picture, tmp_path):
    path = saved(picture.resize((8, 8)), tmp_path / "a.bmp")
    path.write_bytes(path.read_bytes()[:-1])
    plumb("run", echo([1, 3, 8, 8]), "--input", path, "-o", "out").expect(2, "cut short")


def test_bmp_of_os2_is_refused(plumb, echo, tmp_path):
    header = struct.pack("<I4H", 12, 4, 1, 1, 8)
    start = b"BM" + struct.pack("<8xI", 14 + 12 + 768)
    (tmp_path / "a.bmp").write_bytes(start + header + bytes(768) + bytes([252, 253, 254, 255]))
    plumb("run", echo([1, 3, 1, 4]), "--input", "a.bmp", "-o", "out").expect(2, "save it as PNG")


def test_content_outranks_the_name(read, picture, tmp_path):
    np.testing.assert_array_equal(read(saved(picture, tmp_path / "a.jpg", format="PNG")), picture)


def test_layout_follows_the_model(read, picture, tmp_path):
    path = saved(picture, tmp_path / "a.png")
    rows = np.asarray(picture)
    planes = rows.transpose(2, 0, 1)
    np.testing.assert_array_equal(read(path, shape=["n", 3, HEIGHT, WIDTH]), planes[None])
    np.testing.assert_array_equal(read(path, shape=[3, HEIGHT, WIDTH]), planes)
    np.testing.assert_array_equal(read(path, shape=[1, HEIGHT, WIDTH, 3], dtype="u1"), rows[None])
    np.testing.assert_array_equal(read(path, shape=["h", "w", 4]), picture.convert("RGBA"))
    grey = read(path, shape=[1, 1, HEIGHT, WIDTH])
    np.testing.assert_allclose(grey[0, 0], picture.convert("F"), atol=1e-3)
    assert read(path, shape=[1, 3, 2 * HEIGHT, "w"]).shape == (1, 3, 2 * HEIGHT, 2 * WIDTH)


def test_mean_and_scale_follow_the_channel_order(read, picture, tmp_path):
    flags = ["--channel-order", "BGR", "--mean", "104, 117,-3", "--scale", "1/255"]
    expected = (np.asarray(picture)[..., ::-1] - [104, 117, -3]) / 255
    np.testing.assert_allclose(read(saved(picture, tmp_path / "a.png"), *flags), expected, 1e-6)


@pytest.mark.parametrize("size", [(8, 5), (90, 61), (16, 40), (1, 2)])
def test_stretch(read, picture, tmp_path, size):
    result = read(saved(picture, tmp_path / "a.png"), shape=[1, size[1], size[0], 3])
    np.testing.assert_allclose(result[0], resized(picture, size), atol=1e-3)


def test_crop_and_letterbox(read, picture, tmp_path):
    path = saved(picture, tmp_path / "a.png")
    cropped = read(path, "--resize", "crop", shape=[11, 11, 3])
    np.testing.assert_allclose(cropped, resized(picture, (19, 11))[:, 4:15], atol=1e-3)
    boxed = read(path, "--resize", "letterbox", shape=[20, 20, 3])
    bars = [(4, 4), (0, 0), (0, 0)]
    expected = np.pad(resized(picture, (20, 12)), bars, constant_values=114)
    np.testing.assert_allclose(boxed, expected, atol=1e-3)


@pytest.mark.parametrize("size", [(8, 5), (90, 61), (16, 40), (1, 2), (WIDTH, 11)])
def test_filters(read, picture, tmp_path, size):
    path, shape = saved(picture, tmp_path / "a.png"), [1, size[1], size[0], 3]
    # Both libraries round to bytes, and Pillow does so after each axis.
    cubic = read(path, "--resize-filter", "bicubic", shape=shape)[0]
    np.testing.assert_allclose(cubic, picture.resize(size, Image.Resampling.BICUBIC), atol=1.2)
    linear = read(path, "--resize-filter", "opencv", shape=shape)[0]
    np.testing.assert_allclose(linear, cv2.resize(np.asarray(picture), size), atol=1)


@pytest.mark.parametrize(
    ("stored", "scaled", "corner"),
    [
        # The longer side is rounded down, and half a margin to the even number.
        ((37, 22), (26, 16), (6, 1)),
        ((22, 37), (16, 26), (1, 6)),
        ((30, 25), (19, 16), (2, 1)),
        ((33, 25), (21, 16), (4, 1)),
        ((9, 9), (16, 16), (1, 1)),
    ],
)
def test_the_shorter_side_follows_torchvision(read, picture, tmp_path, stored, scaled, corner):
    picture = picture.resize(stored)
    path, whole = saved(picture, tmp_path / "a.png"), resized(picture, scaled)
    left, top = corner
    cropped = read(path, "--shorter-side", 16, shape=[14, 14, 3])
    np.testing.assert_allclose(cropped, whole[top : top + 14, left : left + 14], atol=1e-3)
    np.testing.assert_allclose(read(path, "--shorter-side", 16), whole, atol=1e-3)


def test_an_engine_file_keeps_the_way_of_resizing(plumb, echo, read, picture, tmp_path):
    path, shape = saved(picture, tmp_path / "a.png"), [14, 14, 3]
    flags = ["--shorter-side", 16, "--resize-filter", "bicubic"]
    plumb("build", echo(shape), *flags, "-o", "m.plumb").expect(0)
    for given, meant in [
        ([], flags),
        (["--resize-filter", "bilinear"], flags[:2]),
        (["--resize", "letterbox"], ["--resize", "letterbox", *flags[2:]]),
        (["--shorter-side", 0], ["--resize", "crop", *flags[2:]]),
    ]:
        result = plumb.run_files("m.plumb", "--input", path, *given)["a"]["y"]
        np.testing.assert_array_equal(result, read(path, *meant, shape=shape))
    # An older plumb refuses a feature that it does not know, so only a file that needs it has it.
    assert b"picture_resizing" in (tmp_path / "m.plumb").read_bytes()
    plumb("build", echo(shape), "--resize", "crop", "-o", "plain.plumb").expect(0)
    assert b"picture_resizing" not in (tmp_path / "plain.plumb").read_bytes()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp"])
def test_damaged_pictures(plumb, echo, picture, tmp_path, suffix):
    path = saved(picture, tmp_path / f"a{suffix}")
    whole = path.read_bytes()
    command = ["run", echo([1, 3, 8, 8]), "--input", path, "-o", "out"]
    for kept in (0, 2, 20, len(whole) // 2, len(whole) - 100):
        path.write_bytes(whole[:kept])
        plumb(*command).expect(2, path.name)
    for position in range(60):
        path.write_bytes(whole[:position] + b"\xff" + whole[position + 1 :])
        reply = plumb(*command)
        assert reply.status == 0 or reply.report["error"]["kind"] != "internal"


@pytest.mark.parametrize(
    ("shape", "dtype", "flags", "phrase"),
    [
        ([1, 100], "f4", [], "has no height, width"),
        ([4, 3, 8, 8], "f4", [], "takes 4 at once"),
        ([1, 1, 8, 8], "f4", ["--mean", "1,2,3"], "--mean has 3 values"),
        ([1, 3, 8, 8], "u1", ["--mean", "200"], "cannot hold"),
        ([1, 3, 8, 8], "f4", ["--scale", "1/0"], "expected a finite number"),
        ([1, 3, 8, 8], "f4", ["--shorter-side", "7"], "does not cover"),
        ([1, 3, 8, 8], "f4", ["--shorter-side", "9", "--resize", "stretch"], "contradicts"),
    ],
)
def test_refusals(plumb, echo, picture, tmp_path, shape, dtype, flags, phrase):
    path = saved(picture, tmp_path / "a.png")
    plumb("run", echo(shape, dtype), "--input", path, "-o", "out", *flags).expect(2, phrase)


def test_picture_flags_are_not_silently_ignored(plumb, echo, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((1, 3, 8, 8), np.float32))
    reply = plumb("run", echo([1, 3, 8, 8]), "--input", "a.npy", "--mean", 1, "-o", "out")
    reply.expect(2, "apply to pictures")
