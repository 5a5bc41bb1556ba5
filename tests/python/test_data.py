"""Arrays, raw files, folders and lists, as NumPy and people write them."""

import io
import zipfile

import numpy as np
import pytest
from models import ModelBuilder
from onnx import numpy_helper

NUMPY_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.fixture
def subtract(tmp_path):
    net = ModelBuilder()
    output = net.op("Sub", net.input("a", [1, 2]), net.input("b", [1, 2]), name="y")
    return net.save(tmp_path / "subtract.onnx", output)


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def pair(value):
    return np.full((1, 2), value, np.float32)


def firsts(results):
    """The first element of each sample's output, by the sample's name, in order."""
    return [(name, outputs["y"].flat[0]) for name, outputs in results.items()]


def refusal(plumb, model, *flags):
    return plumb("run", model, "-o", "out", *flags).expect(2).stderr


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_every_type_and_order_survives(plumb, echo, tmp_path, dtype, byte_order, order):
    values = (ramp(2, 3, 4) * 7 % 5).astype(dtype)
    np.save(tmp_path / "a.npy", values.astype(byte_order + dtype, order=order))
    result = plumb.run_files(echo([2, 3, 4], dtype), "--input", "a.npy")["a"]["y"]
    np.testing.assert_array_equal(result, values, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (0, 3)])
def test_every_npy_version(plumb, echo, tmp_path, version, shape):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, ramp(*shape), version)
    result = plumb.run_files(echo(shape), "--input", "a.npy")["a"]["y"]
    np.testing.assert_array_equal(result, ramp(*shape), strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_may_hold_other_things(plumb, echo, tmp_path, save):
    save(tmp_path / "a.npz", caption="a cat", x=ramp(40, 50), extra={"pickled": 1})
    reply = plumb("run", echo([40, 50]), "--input", "a.npz", "-o", "out")
    reply.expect(0, "not used: 'caption' and 'extra'")
    np.testing.assert_array_equal(np.load(tmp_path / "out/a.npz")["y"], ramp(40, 50))


def test_zip64_directory(plumb, echo, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 8)
        np.savez(tmp_path / "a.npz", x=ramp(9))
    assert b"PK\x06\x06" in (tmp_path / "a.npz").read_bytes()
    np.testing.assert_array_equal(plumb.run_files(echo([9]), "--input", "a.npz")["a"]["y"], ramp(9))


def test_unnamed_arrays_go_in_order(plumb, subtract, tmp_path):
    np.savez(tmp_path / "s.npz", pair(5), pair(2))
    assert firsts(plumb.run_files(subtract, "--input", "s.npz")) == [("s", 3)]


def test_wrong_key_is_named_and_can_be_overridden(plumb, echo, tmp_path):
    np.savez(tmp_path / "s.npz", image=pair(4))
    message = refusal(plumb, echo([1, 2]), "--input", "s.npz")
    assert "no array for input 'x'" in message
    assert "it holds 'image'" in message
    assert firsts(plumb.run_files(echo([1, 2]), "--input", "x=s.npz")) == [("s", 4)]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_never_changes_a_result(plumb, echo, tmp_path, save):
    buffer = io.BytesIO()
    save(buffer, x=ramp(64))
    whole = buffer.getvalue()
    model = echo([64])
    for position in range(0, len(whole), 7):
        flipped = whole[:position] + bytes([whole[position] ^ 0xFF]) + whole[position + 1 :]
        for damaged in (flipped, whole[:position]):
            (tmp_path / "a.npz").write_bytes(damaged)
            reply = plumb("run", model, "--input", "a.npz", "-o", "out")
            if reply.status == 0:
                np.testing.assert_array_equal(np.load(tmp_path / "out/a.npz")["y"], ramp(64))
            else:
                reply.expect(2, "a.npz")


@pytest.mark.parametrize(
    ("array", "phrase"),
    [
        (np.array(["a"]), "NumPy type 'U1'"),
        (np.array([{}]), "pickled"),
        (np.zeros(1, "c8"), "NumPy type 'c8'"),
        (np.zeros(1, [("a", "f4")]), "named fields"),
    ],
)
def test_non_numeric_arrays_are_refused(plumb, echo, tmp_path, array, phrase):
    np.save(tmp_path / "a.npy", array)
    assert phrase in refusal(plumb, echo([1]), "--input", "a.npy")


@pytest.mark.parametrize(
    ("shape", "phrase"),
    [
        ((1, 4, 5, 3), "NHWC where the model wants NCHW"),
        ((3, 4, 5), "batch axis is missing"),
        ((4, 5, 3), "HWC where the model wants NCHW"),
        ((1, 3, 5, 4), "height and width swapped"),
        ((2, 3, 4, 5), "first size is fixed at 1"),
        ((1, 1, 3, 4, 5), "one axis too many"),
    ],
)
def test_wrong_shape_gets_advice(plumb, echo, tmp_path, shape, phrase):
    np.savez(tmp_path / "a.npz", x=ramp(*shape))
    assert phrase in refusal(plumb, echo([1, 3, 4, 5]), "--input", "a.npz")


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        (np.float64([0.1]), np.float32),
        (np.uint8([200]), np.float32),
        (np.int64([-7]), np.int32),
        (np.float32([3]), np.int64),
        (np.int64([1]), np.bool_),
        (np.float32([0.5]), np.float16),
    ],
)
def test_safe_conversion_is_noted(plumb, echo, tmp_path, stored, wanted):
    np.save(tmp_path / "a.npy", stored)
    reply = plumb("run", echo([1], wanted), "--input", "a.npy", "-o", "out").expect(0)
    assert f"{stored.dtype} data was" in reply.report["notes"][0]
    result = np.load(tmp_path / "out/a.npz")["y"]
    np.testing.assert_array_equal(result, stored.astype(wanted), strict=True)


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        (np.float64([1e300]), np.float32),
        (np.float32([0.5]), np.int32),
        (np.float32([np.nan]), np.int32),
        (np.int64([2**31]), np.int32),
        (np.int64([-1]), np.uint64),
        (np.int64([2**53 + 1]), np.float64),
        (np.int64([2]), np.bool_),
        (np.float32([0.1]), np.float16),
    ],
)
def test_lossy_conversion_is_refused(plumb, echo, tmp_path, stored, wanted):
    np.save(tmp_path / "a.npy", stored)
    assert "cannot hold its value" in refusal(plumb, echo([1], wanted), "--input", "a.npy")


def test_rounding_to_half_on_request(plumb, echo):
    result = plumb.run(echo([1], np.float16), {"x": np.float32([0.1])}, "--round-inputs")
    np.testing.assert_array_equal(result["y"], np.float16([0.1]), strict=True)


@pytest.mark.parametrize("stacked", [(3, 2, 4), (6, 4)])
@pytest.mark.parametrize("order", "CF")
def test_npy_stacks_samples(plumb, echo, tmp_path, stacked, order):
    np.save(tmp_path / "s.npy", np.asarray(ramp(*stacked), order=order))
    results = plumb.run_files(echo([2, 4]), "--input", "s.npy")
    assert list(results) == ["s_0", "s_1", "s_2"]
    np.testing.assert_array_equal([each["y"] for each in results.values()], ramp(3, 2, 4))


def test_open_batch_takes_the_whole_array(plumb, echo, tmp_path):
    np.save(tmp_path / "s.npy", ramp(3, 2))
    assert list(plumb.run_files(echo(["batch", 2]), "--input", "s.npy")) == ["s"]
    assert len(plumb.run_files(echo(["batch", 2]), "--input", "s.npy", "--shape", "x=1x2")) == 3


def test_raw_file(plumb, echo, tmp_path):
    ramp(1, 2, 3).tofile(tmp_path / "a.raw")
    result = plumb.run_files(echo(["batch", 2, 3]), "--input", "a.raw")["a"]["y"]
    np.testing.assert_array_equal(result, ramp(1, 2, 3), strict=True)
    assert "add --shape" in refusal(plumb, echo([1, "h", "w"]), "--input", "a.raw")
    result = plumb.run_files(echo([1, "h", "w"]), "--input", "a.raw", "--shape", "1x3x2")["a"]["y"]
    np.testing.assert_array_equal(result, ramp(1, 3, 2), strict=True)


@pytest.mark.parametrize(
    ("content", "wanted", "phrase"),
    [
        (ramp(6).tobytes(), np.float16, "twice the size: float32 data for a float16 input"),
        (ramp(6, dtype="f2").tobytes(), np.float32, "half the size: float16 data for a float32"),
        (ramp(6, dtype="u1").tobytes(), np.float32, "uint8 data for a float32"),
        (ramp(30).tobytes(), np.float32, "5 samples in one file"),
        (ramp(7).tobytes(), np.float32, "4 bytes too many"),
        (ramp(5).tobytes(), np.float32, "4 bytes too few"),
        (b"1.0 2.0 3.0\n", np.float32, "written as text"),
        (b"", np.float32, "empty"),
    ],
)
def test_raw_file_of_the_wrong_size(plumb, echo, tmp_path, content, wanted, phrase):
    (tmp_path / "a.bin").write_bytes(content)
    assert phrase in refusal(plumb, echo(["batch", 6], wanted), "--input", "a.bin")


def test_folder_in_name_order(plumb, echo, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    np.savez(folder / "b.npz", x=pair(2))
    np.save(folder / "b.npy", pair(1))
    np.save(folder / "a.npy", pair(0))
    (folder / "a.npy").rename(folder / "A 1.NPY")
    for name in ("._b.npz", "README.txt", "weights.bin"):
        (folder / name).write_text("unrelated")
    results = plumb.run_files(echo([1, 2]), "--input", "in/")
    assert firsts(results) == [("A 1", 0), ("b", 1), ("b-2", 2)]


def test_folder_of_class_folders(plumb, echo, tmp_path):
    assert "holds no samples" in refusal(plumb, echo([1, 2]), "--input", ".")
    for value, name in enumerate(["cat", "dog"]):
        (tmp_path / "in" / name).mkdir(parents=True)
        np.save(tmp_path / "in" / name / "0.npy", pair(value))
    assert firsts(plumb.run_files(echo([1, 2]), "--input", "in")) == [("0", 0), ("0-2", 1)]


@pytest.mark.parametrize(("names", "sign"), [(["", ""], 1), (["b", "a"], -1)])
def test_onnx_test_data_sets(plumb, subtract, tmp_path, names, sign):
    for number in (9, 10):
        folder = tmp_path / f"test_data_set_{number}"
        folder.mkdir()
        for index, value in enumerate([number, 1]):
            proto = numpy_helper.from_array(pair(value), names[index])
            (folder / f"input_{index}.pb").write_bytes(proto.SerializeToString())
    expected = [("test_data_set_9", 8 * sign), ("test_data_set_10", 9 * sign)]
    assert firsts(plumb.run_files(subtract, "--input", ".")) == expected
    assert firsts(plumb.run_files(subtract, "--input", "test_data_set_9/")) == expected[:1]


def test_named_inputs_pair_up(plumb, subtract, tmp_path):
    np.save(tmp_path / "three.npy", ramp(3, 2))
    np.save(tmp_path / "two.npy", ramp(2, 2))
    np.save(tmp_path / "one=1.npy", pair(1))
    results = plumb.run_files(subtract, "--input", "a=one=1.npy", "--input", "b=three.npy")
    assert firsts(results) == [("three_0", 1), ("three_1", -1), ("three_2", -3)]
    for words, phrase in [
        (["a=three.npy", "b=two.npy"], "'a' has 3 samples, but input 'b' has 2"),
        (["a=two.npy"], "no data for input 'b'"),
        (["c=two.npy"], "no input 'c'; it has 'a' and 'b'"),
        (["two.npy"], "--input NAME=PATH"),
    ]:
        assert phrase in refusal(plumb, subtract, *(f"--input={word}" for word in words))


def test_input_that_the_chosen_output_does_not_need(plumb, subtract, tmp_path):
    np.save(tmp_path / "s.npy", pair(1))
    flags = ["--input", "a=s.npy", "--input", "b=s.npy", "--output", "b", "-o", "out"]
    plumb("run", subtract, *flags).expect(0, "a=s.npy was not used")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "marked utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_list_file(plumb, echo, tmp_path, encoding, newline):
    (tmp_path / "lists/data").mkdir(parents=True)
    for value, name in enumerate(["plain", "two words", "café"]):
        np.save(tmp_path / "lists/data" / name, pair(value))
    lines = [
        "# samples",
        "data/café.npy 7",
        "",
        "  data/two words.npy\ttabby cat ",
        '"data/two words.npy",3',
        "data\\plain.npy",
        str(tmp_path / "lists/data/plain.npy"),
    ]
    text = "\ufeff" * encoding.startswith("marked") + newline.join(lines)
    (tmp_path / "lists/all.txt").write_bytes(text.encode(encoding.split()[-1]))
    results = plumb.run_files(echo([1, 2]), "--input", "lists/all.txt")
    assert [value for _, value in firsts(results)] == [2, 1, 1, 0, 0]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "latin-1"])
def test_an_encoding_is_not_guessed(plumb, echo, tmp_path, encoding):
    np.save(tmp_path / "café.npy", pair(0))
    (tmp_path / "all.txt").write_bytes("café.npy\n".encode(encoding))
    assert "save the list as UTF-8" in refusal(plumb, echo([1, 2]), "--input", "all.txt")


def test_a_listed_path_is_not_sought_in_the_current_folder(plumb, echo, tmp_path):
    np.save(tmp_path / "a.npy", pair(0))
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/all.txt").write_text("a.npy\n")
    message = refusal(plumb, echo([1, 2]), "--input", "lists/all.txt")
    assert "relative to the list's folder" in message


def test_list_from_a_spreadsheet(plumb, echo, tmp_path):
    np.save(tmp_path / "a.npy", pair(4))
    (tmp_path / "all.csv").write_text("file;label\na.npy;cat\n;\n")
    assert firsts(plumb.run_files(echo([1, 2]), "--input", "all.csv")) == [("a", 4)]


def test_list_names_the_bad_line(plumb, echo, tmp_path):
    np.save(tmp_path / "a.npy", pair(0))
    (tmp_path / "all.txt").write_bytes(b"a.npy\r\n\r\nb.npy\r\n")
    message = refusal(plumb, echo([1, 2]), "--input", "all.txt")
    assert "all.txt, line 3: there is no file 'b.npy'" in message
