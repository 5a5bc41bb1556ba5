"""4-bit integers, 8-bit floats and block scales: read, run and written.

The judges are ml_dtypes, ONNX's reference evaluator and ONNX Runtime.
"""

import ml_dtypes
import numpy as np
import onnx
import pytest
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4
FLOAT8 = [E4M3, E5M2]
LOW_BITS = [*FLOAT8, INT4, UINT4]
ONE = np.float32(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def all_values(dtype):
    return np.arange(256 if dtype in FLOAT8 else 16, dtype=np.uint8).view(dtype)


def some_values(dtype, *shape):
    values = all_values(dtype)
    return np.random.default_rng(0).choice(values[np.abs(values.astype(float)) <= 448], shape)


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def hard_floats(dtype):
    """Every value, every tie between two, the floats next to those, and what is too large."""
    exact = all_values(dtype).astype(np.float32)
    grid = np.unique(exact[np.isfinite(exact)])
    beyond = 2 * grid[-1] - grid[-2]
    grid = np.float32([-beyond, *grid, beyond])
    marks = np.concatenate([exact, grid, (grid[1:] + grid[:-1]) / 2])
    near = [np.nextafter(marks, np.float32(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([marks, *near, np.float32([1e-40, 3e38, -3e38, np.inf, -np.inf])])


def assert_same_floats(actual, expected):
    expected = expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


def assert_as_reference(plumb, path, inputs):
    evaluator = ReferenceEvaluator(str(path))
    outputs = plumb.run(path, inputs)
    for name, expected in zip(evaluator.output_names, evaluator.run(None, inputs), strict=True):
        np.testing.assert_array_equal(outputs[name].astype(float), expected.astype(float))


def pair(net, x, scale, zero, **attributes):
    levels = net.op("QuantizeLinear", x, scale, zero, **attributes)
    return net.op("DequantizeLinear", levels, scale, zero, **attributes)


def kernels_of(plumb, path):
    return plumb("bench", path, "--layers", "--runs", 1).expect(0).stdout


@pytest.mark.parametrize("dtype", FLOAT8)
@pytest.mark.parametrize("saturate", [0, 1])
def test_floats_round_to_8_bits_as_in_ml_dtypes(plumb, path, dtype, saturate):
    x = hard_floats(dtype)
    net = ModelBuilder(21)
    net.input("x", x.shape)
    zero = np.zeros((), dtype)
    fused = net.op("QuantizeLinear", "x", ONE, zero, saturate=saturate)
    outputs = [
        net.op("Cast", "x", to=code_of(dtype), saturate=saturate),
        net.op("CastLike", "x", zero, saturate=saturate),
        net.op("QuantizeLinear", "x", ONE, output_dtype=code_of(dtype), saturate=saturate),
        net.op("DequantizeLinear", fused, ONE, zero),
    ]
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = (np.clip(x, -largest, largest) if saturate else x).astype(dtype)
    for actual in plumb.run(net.save(path, *outputs), {"x": x}).values():
        assert_same_floats(actual, expected)


@pytest.mark.parametrize("dtype", LOW_BITS)
def test_every_code_is_read_as_in_ml_dtypes(plumb, path, dtype):
    values = all_values(dtype)
    net = ModelBuilder(21)
    x = net.input("x", values.shape, dtype)
    net.save(path, net.op("Cast", x, to=code_of(np.float32)), net.op("DequantizeLinear", x, ONE))
    (plumb.folder / "x.raw").write_bytes(numpy_helper.from_array(values).raw_data)
    (from_raw,) = plumb.run_files(path, "--input", "x.raw").values()
    from_floats = plumb.run(path, {"x": values.astype(np.float32)})
    for actual in [*from_raw.values(), *from_floats.values()]:
        assert_same_floats(actual, values)


@pytest.mark.parametrize(
    ("dtype", "data", "phrase"),
    [
        (E4M3, np.float32([17]), "cannot hold its value 17"),
        (INT4, np.int8([8]), "cannot hold its value 8"),
        (E4M3, np.ones(1, E4M3), "does not record which"),
        (E5M2, np.ones(1, E5M2), "does not record which"),
    ],
)
def test_data_is_never_changed_or_guessed(plumb, path, dtype, data, phrase):
    net = ModelBuilder(21)
    net.save(path, net.op("DequantizeLinear", net.input("x", [1], dtype), ONE))
    np.save(plumb.folder / "x.npy", data)
    plumb("run", path, "--input", "x.npy", "-o", "out").expect(2, phrase)


@pytest.mark.parametrize("dtype", LOW_BITS)
@pytest.mark.parametrize(
    ("scales", "attributes"),
    [
        ((), {}),
        ((7,), {"axis": 1}),
        ((3, 2, 37), {"axis": 1, "block_size": 4}),
        ((3, 7, 3), {"axis": -1, "block_size": 16}),
    ],
)
def test_pairs_agree_with_onnx(plumb, path, dtype, scales, attributes):
    net = ModelBuilder(21)
    x = net.input("x", [3, 7, 37])
    scale = np.asarray(np.abs(noise(*scales)) / 4 + 0.003, np.float32)
    zero = np.zeros(scales, dtype) if dtype in FLOAT8 else np.asarray(some_values(dtype, *scales))
    levels = net.op("QuantizeLinear", x, scale, zero, **attributes)
    net.save(path, levels, pair(net, x, scale, zero, **attributes))
    assert_as_reference(plumb, path, {"x": noise(3, 7, 37)})


def test_an_offset_for_8_bit_floats_is_refused(plumb, path):
    net = ModelBuilder(21)
    net.save(path, pair(net, net.input("x", [4]), ONE, np.ones((), E4M3)))
    plumb("bench", path).expect(2, "QuantizeLinear_0", "must be 0")


@pytest.mark.parametrize("dtype", [E4M3, INT4])
@pytest.mark.parametrize("operator", ["Add", "MatMul"])
def test_arithmetic_on_low_bits_is_refused(plumb, path, dtype, operator):
    net = ModelBuilder(21)
    x = net.input("x", [4], dtype)
    net.save(path, net.op(operator, x, x))
    plumb("bench", path).expect(2, f"{operator}_0", "cast it first")


def stored_model(dtype, count, storage):
    values = some_values(dtype, count)
    net = ModelBuilder(21)
    if storage == "listed":
        net.initializers.append(helper.make_tensor("w", code_of(dtype), [count], values))
    elif storage == "attribute":
        net.op("Constant", value=numpy_helper.from_array(values), name="w")
    else:
        net.constant(values, "w")
    return net.build(net.op("DequantizeLinear", "w", net.input("x", []), name="y")), values


@pytest.mark.parametrize("dtype", LOW_BITS)
@pytest.mark.parametrize("storage", ["raw", "listed", "attribute", "external"])
def test_weights_stay_packed_through_every_file(plumb, path, dtype, storage):
    count = 20_001
    model, values = stored_model(dtype, count, storage)
    onnx.save(model, path, save_as_external_data=storage == "external")
    plumb("build", path, "-o", "model.plumb").expect(0)
    plumb("convert", "model.plumb", "-o", "again.onnx").expect(0)
    again = plumb.folder / "again.onnx"
    onnx.checker.check_model(again, full_check=True)
    (written,) = onnx.load(again).graph.initializer
    assert written.raw_data == numpy_helper.from_array(values).raw_data
    assert (plumb.folder / "model.plumb").stat().st_size < len(written.raw_data) + 1000
    for file in (path, "model.plumb"):
        assert_same_floats(plumb.run(file, {"x": ONE})["y"], values)


@pytest.mark.parametrize("storage", ["raw", "listed"])
def test_too_few_packed_bytes_are_refused(plumb, path, storage):
    model, _ = stored_model(INT4, 6, storage)
    model.graph.initializer[0].dims[0] = 7
    onnx.save(model, path)
    plumb("inspect", path).expect(2, "'w'", "holds 3 bytes", "takes 4")


def test_a_cast_of_weights_is_not_folded(plumb, path):
    net = ModelBuilder(21)
    weights = net.op("Cast", some_values(INT4, 100, 100), to=code_of(np.float32))
    net.save(path, net.op("MatMul", net.input("x", [1, 100]), net.op("Mul", weights, 0.5)))
    plumb("build", path, "-o", "model.plumb").expect(0)
    assert (plumb.folder / "model.plumb").stat().st_size < 6000


@pytest.mark.parametrize("dtype", [*LOW_BITS, np.int8])
@pytest.mark.parametrize("gathers_first", [False, True])
def test_rows_of_a_table_are_gathered(plumb, path, dtype, gathers_first):
    table = some_values(INT4 if dtype == np.int8 else dtype, 90, 64).astype(dtype)
    scales = np.abs(noise(90, 2))
    net = ModelBuilder(21)
    ids = net.input("ids", [2, 3], np.int64)
    if gathers_first:
        rows = [net.op("Gather", each, ids) for each in (table, scales)]
        result = net.op("DequantizeLinear", *rows, axis=2, block_size=32, name="y")
    else:
        reals = net.op("DequantizeLinear", table, scales, axis=1, block_size=32)
        result = net.op("Gather", reals, ids, name="y")
    net.save(path, result)
    inputs = {"ids": np.array([[0, 89, 5], [-1, 7, 7]])}
    expected = (table.astype(np.float32) * scales.repeat(32, axis=1))[inputs["ids"]]
    np.testing.assert_array_equal(plumb.run(path, inputs)["y"], expected)

    # ONNX's Gather takes no low-bit type, so the file must cast around it.
    plumb("convert", path, "-o", "again.onnx").expect(0)
    again = plumb.folder / "again.onnx"
    onnx.checker.check_model(again, full_check=True)
    np.testing.assert_array_equal(ReferenceEvaluator(str(again)).run(None, inputs)[0], expected)


@pytest.mark.parametrize("dtype", LOW_BITS)
def test_low_bits_are_moved(plumb, path, dtype):
    net = ModelBuilder(21)
    levels = net.op("QuantizeLinear", net.input("x", [3, 5, 19]), 0.25, np.zeros((), dtype))
    turned = net.op("Transpose", levels, perm=[2, 0, 1])
    padded = net.op("Pad", turned, np.int64([0, 1, 0, 0, 0, 2]), np.array(3).astype(dtype))
    joined = net.op("Concat", padded, padded, axis=1)
    flat = net.op("Reshape", joined, np.int64([-1]))
    net.save(path, flat, net.op("DequantizeLinear", turned, 0.5))
    assert_as_reference(plumb, path, {"x": noise(3, 5, 19)})


@pytest.mark.parametrize("dtype", [INT4, UINT4])
@pytest.mark.parametrize("scales", [(), (8,)])
def test_4_bit_weights_run_on_the_integer_kernels(plumb, path, dtype, scales):
    net = ModelBuilder(21)
    x = pair(net, net.input("x", [1, 8, 6, 8]), 0.03, np.uint8(128))
    scale, zero = np.asarray(np.abs(noise(*scales))), np.asarray(some_values(dtype, *scales))
    filters = net.op("DequantizeLinear", some_values(dtype, 8, 8, 3, 3), scale, zero, axis=0)
    matrix = net.op("DequantizeLinear", some_values(dtype, 8, 8), scale, zero, axis=1)
    net.save(path, net.op("Conv", x, filters), net.op("MatMul", x, matrix))
    inputs = {"x": noise(1, 8, 6, 8)}
    outputs = plumb.run(path, inputs)
    for name, expected in run_onnxruntime(path, inputs).items():
        assert sqnr_db(expected, outputs[name]) > 110
    kernels = kernels_of(plumb, path)
    assert "integer conv" in kernels
    assert "integer matmul" in kernels


@pytest.mark.parametrize("dtype", FLOAT8)
def test_8_bit_floats_are_fused_between_layers(plumb, path, dtype):
    net = ModelBuilder(19)
    x = net.input("x", [1, 8, 9, 9])
    for _ in range(2):
        # Powers of two keep every sum exact, so that no tie can go another way.
        weights = np.clip(np.round(noise(8, 8, 3, 3)), -2, 2).astype(dtype)
        filters = net.op("DequantizeLinear", weights, np.full(8, 0.125, np.float32), axis=0)
        x = net.op("Relu", net.op("Conv", pair(net, x, 0.5, np.zeros((), dtype)), filters))
    net.save(path, x)
    inputs = {"x": np.round(8 * noise(1, 8, 9, 9)) / 8}
    assert sqnr_db(run_onnxruntime(path, inputs)[x], plumb.run(path, inputs)[x]) > 100
    assert "plain" not in kernels_of(plumb, path)


@pytest.mark.parametrize(
    ("dtype", "attributes", "opset", "ir_version"),
    [(E4M3, {}, 19, 9), (INT4, {}, 21, 10), (np.int8, {"block_size": 2}, 21, 10)],
)
def test_the_opset_is_raised_as_far_as_needed(plumb, path, dtype, attributes, opset, ir_version):
    net = ModelBuilder(13)
    shape = (3, 2) if attributes else (4,)
    x = net.op("ReduceMean", net.input("x", [3, 4, 2]), axes=[2], keepdims=0)
    rounded = pair(net, x, np.full(shape, 0.2, np.float32), np.zeros(shape, dtype), **attributes)
    model = net.build(net.op("Softmax", rounded, name="y"))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, [3, 4]))
    onnx.save(model, path)
    plumb("convert", path, "-o", "raised.onnx").expect(0)
    raised = plumb.folder / "raised.onnx"
    onnx.checker.check_model(raised, full_check=True)
    written = onnx.load(raised)
    assert (written.opset_import[0].version, written.ir_version) == (opset, ir_version)
    inputs = {"x": noise(3, 4, 2)}
    assert sqnr_db(run_onnxruntime(raised, inputs)["y"], plumb.run(path, inputs)["y"]) > 100
    plumb("convert", path, "-o", "low.onnx", "--opset", opset - 1).expect(2, f"opset {opset}")
