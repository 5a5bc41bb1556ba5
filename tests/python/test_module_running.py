"""The Python module: loading and running."""

import ctypes
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from conftest import KEYPAD, Plumb
from models import ModelBuilder
from PIL import Image

import plumb

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


def engine_of(op_type, dtype=np.float32, shape=None):
    net = ModelBuilder(opset=21)
    y = net.op(op_type, net.input("x", shape, dtype), name="y")
    return plumb.load(net.build(y).SerializeToString())


def product_engine(size, depth, **options):
    net = ModelBuilder()
    y, weights = net.input("x", ["rows", size]), net.weights(size, size, deviation=size**-0.5)
    for _ in range(depth):
        y = net.op("MatMul", y, weights)
    return plumb.load(net.build(net.op("Neg", y, name="y")).SerializeToString(), **options)


class Foreign:
    """Another library's tensor, which offers only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class ForeignBfloat16(Foreign):
    """NumPy cannot export this type, so it exports uint16, and the type code is overwritten."""

    def __dlpack__(self, **_):
        type_code_offset, bfloat = 20, 4
        capsule = self.array.view(np.uint16).__dlpack__()
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(address + type_code_offset).value = bfloat
        return capsule


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.filterwarnings("ignore::plumb.AccuracyWarning")
def test_the_command_line_and_python_give_the_same_bits(tmp_path, precision):
    program, model, samples = Plumb(tmp_path), KEYPAD / "model.onnx", KEYPAD / "samples"
    program("build", model, "--precision", precision, "-o", "cli.plumb").expect(0)
    built = plumb.build(model.read_bytes(), precision=precision)
    assert built.serialize() == (tmp_path / "cli.plumb").read_bytes()
    engines = [built, plumb.load(tmp_path / "cli.plumb"), plumb.load(built.serialize())]
    expected = program.run_files(model, "--input", samples, "--precision", precision)
    for name, outputs in expected.items():
        for engine in engines:
            scores = engine.run({"sound": np.load(samples / f"{name}.npy")})["scores"]
            assert scores.tobytes() == outputs["scores"].tobytes()


LAYOUTS = {
    "strided": GRID[::2, 1::2],
    "reversed": GRID[::-1, ::-1],
    "fortran": np.asfortranarray(GRID),
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "read-only": np.frombuffer(GRID.tobytes(), np.float32),
    "unaligned": np.frombuffer(b"." + GRID.tobytes(), np.float32, offset=1),
    "big-endian": GRID.astype(">f4"),
    "empty": GRID[:0],
    "scalar": np.float32(3),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_own_numbers(layout):
    x = LAYOUTS[layout]
    np.testing.assert_array_equal(engine_of("Neg").run({"x": x})["y"], -x, strict=True)


@pytest.mark.parametrize("layout", ["strided", "fortran", "read-only"])
def test_dlpack_is_taken(layout):
    x = LAYOUTS[layout]
    np.testing.assert_array_equal(engine_of("Neg").run({"x": Foreign(x)})["y"], -x, strict=True)


def test_dlpack_may_hold_strided_bfloat16():
    x = GRID.astype(ml_dtypes.bfloat16).T[::2]
    y = engine_of("Neg", x.dtype).run({"x": ForeignBfloat16(x)})["y"]
    np.testing.assert_array_equal(np.float32(y), -np.float32(x), strict=True)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqefd", ml_dtypes.bfloat16])
def test_every_type_goes_in_and_comes_out(dtype):
    x = GRID.astype(dtype)
    y = engine_of("Transpose", dtype).run({"x": x})["y"]
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, (6, 4), x.T.tobytes())


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "int4", "uint4"])
def test_every_low_bit_value_goes_in_and_comes_out(name):
    codes = np.arange(16 if "int" in name else 256, dtype=np.uint8)
    x = codes.view(getattr(ml_dtypes, name)).reshape(2, -1)
    y = engine_of("Transpose", x.dtype).run({"x": x})["y"]
    assert (y.dtype, y.tobytes()) == (x.dtype, x.T.tobytes())
    net = ModelBuilder(opset=21)
    wide = net.op("Cast", net.input("x", None, x.dtype), to=1, name="y")
    y = plumb.load(net.build(wide).SerializeToString()).run({"x": x})["y"]
    np.testing.assert_array_equal(y, np.float32(x))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": GRID}, "input 'x' takes float16, but was given float32"),
        ({"x": GRID.tolist()}, "input 'x' takes float16, but was given float64"),
        ({"x": np.complex64(GRID)}, "input 'x' takes float16, but was given complex64"),
        ({"x": None}, "input 'x' takes float16, but was given NoneType"),
        ({"x": [[1], [2, 3]]}, "input 'x': this list is not an array"),
        ({"x": np.float16(GRID.T)}, "'x'.*(4x6.*6x4|6x4.*4x6)"),
        ({"z": GRID}, "no input 'z'; it has 'x'"),
        ({}, "input 'x' is missing"),
        (GRID, "run takes a dict, {'x': array}"),
    ],
)
def test_a_wrong_input_is_refused_and_spoils_nothing(inputs, message):
    engine = engine_of("Neg", np.float16, [4, 6])
    with pytest.raises(plumb.Error, match=message):
        engine.run(inputs)
    np.testing.assert_array_equal(engine.run({"x": np.float16(GRID)})["y"], -GRID)


def test_outputs_are_the_callers_own():
    net = ModelBuilder()
    same = net.op("Identity", net.input("x", [4, 6]))
    fixed = net.op("Neg", GRID)
    engine = plumb.load(net.build(same, fixed).SerializeToString())
    x = GRID.copy()
    for output in engine.run({"x": x}).values():
        output[:] = 7
    np.testing.assert_array_equal(x, GRID)
    np.testing.assert_array_equal(engine.run({"x": x})[fixed], -GRID)


def test_an_engine_describes_itself():
    engine = engine_of("Neg", shape=["batch", None, 3])
    assert engine.inputs == (plumb.Binding("x", np.dtype(np.float32), ("batch", None, 3)),)
    assert "input   x: float32[batch, ?, 3]" in repr(engine)


@pytest.mark.parametrize(
    ("model", "options", "kind", "message"),
    [
        ("absent.onnx", {}, "io", "absent.onnx"),
        ("caf\udce9.onnx", {}, "io", "caf"),
        ("a\0b", {}, "usage", "not a path"),
        (b"junk", {}, "malformed", "4 bytes"),
        (7, {}, "usage", "a path or bytes"),
        (KEYPAD / "model.onnx", {"precision": "fp7"}, "usage", "'fp32', 'fp16', 'bf16'"),
        (KEYPAD / "model.onnx", {"threads": -7}, "usage", "threads"),
        (KEYPAD / "model.onnx", {"threads": 10**6}, "usage", "threads"),
        (KEYPAD / "model.onnx", {"outputs": "nothing"}, "usage", "'nothing'"),
    ],
)
def test_errors_have_a_kind_and_cross_processes(model, options, kind, message):
    with pytest.raises(plumb.Error, match=message) as caught:
        plumb.load(model, **options)
    assert pickle.loads(pickle.dumps(caught.value)).kind == kind


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="precison"):
        plumb.load(KEYPAD / "model.onnx", precison="fp16")


def test_threads_share_an_engine():
    engine = product_engine(64, 4)
    inputs = [{"x": np.full((1 + i % 5, 64), i, np.float32)} for i in range(400)]
    expected = [engine.run(each)["y"].tobytes() for each in inputs]
    with ThreadPoolExecutor(8) as pool:
        assert [each["y"].tobytes() for each in pool.map(engine.run, inputs)] == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_engine_survives_a_fork():
    engine, inputs = product_engine(256, 2, threads=2), {"x": np.ones((256, 256), np.float32)}
    expected = engine.run(inputs)["y"]
    child = os.fork()
    if child == 0:
        try:
            is_same = np.array_equal(engine.run(inputs)["y"], expected)
            del engine
            os._exit(0 if is_same else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_limits_hold_for_every_run():
    net = ModelBuilder()
    model = net.build(net.op("Neg", net.input("x", None), name="y")).SerializeToString()
    engine = plumb.load(model, max_tensor=GRID[0].nbytes)
    assert engine.run({"x": GRID[0]})["y"].shape == (6,)
    with pytest.raises(plumb.Error, match="would take 96 bytes") as raised:
        engine.run({"x": GRID})
    assert raised.value.kind == "limit"


def test_an_engine_draws_new_noise_in_every_run():
    net = ModelBuilder()
    noise = net.op("RandomNormalLike", net.input("x", GRID.shape), name="y", seed=3.0)
    engines = [plumb.load(net.build(noise).SerializeToString()) for _ in range(2)]
    first, again = ([engine.run({"x": GRID})["y"] for _ in range(2)] for engine in engines)
    assert not np.any(first[0] == first[1])
    np.testing.assert_array_equal(first, again)


def test_the_way_of_resizing_is_applied_and_kept(tmp_path, echo):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 45, 3), np.uint8))
    picture.save(tmp_path / "a.png")
    model = echo([8, 8, 3])
    pictures = plumb.Pictures(resize="crop", shorter_side=10, resize_filter="bicubic")
    plumb.load(model, pictures=pictures).save(tmp_path / "m.plumb")
    assert plumb.load(tmp_path / "m.plumb").pictures == pictures
    result = Plumb(tmp_path).run_files("m.plumb", "--input", "a.png")["a"]["y"]
    expected = picture.resize((15, 10), Image.Resampling.BICUBIC).crop((4, 1, 12, 9))
    np.testing.assert_allclose(result, expected, atol=1.2)
    with pytest.raises(plumb.Error, match="contradicts"):
        plumb.load(model, pictures=plumb.Pictures(resize="letterbox", shorter_side=10))
