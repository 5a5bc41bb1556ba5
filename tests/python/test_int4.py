"""--precision int4, and products that read narrow weights."""

import numpy as np
import onnx
import openvino
import pytest
from decoders import CACHE, HEAD, KEY_HEADS, Decoder, divergence, logits_of, prompt, save_prompts
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnx import helper, numpy_helper

TEXTS = prompt(48, seed=99, batch=8)


@pytest.fixture
def convert(plumb, tmp_path):
    prompts = save_prompts(tmp_path / "prompts", 32, 48)

    def run(model, *flags, status=0):
        path = plumb.fresh_path("int4", ".onnx")
        words = ["--precision", "int4", "--calibrate", prompts, "--force", "-o", path]
        return path, plumb("convert", model, *words, *flags).expect(status)

    return run


@pytest.fixture
def model(tmp_path):
    return Decoder(loud_layer=True).save(tmp_path / "m.onnx")


def lost(model, compressed):
    return divergence(logits_of(model, TEXTS), logits_of(compressed, TEXTS))


def bits_by_node(path):
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "MatMulNBits"]
    return {node.name: helper.get_node_attr_value(node, "bits") for node in nodes}


def round_to_nearest(model, path):
    """In blocks of 32, with the largest at level -8, as ONNX Runtime's quantizer has them."""
    loaded = onnx.load(model)
    names = {node.input[1] for node in loaded.graph.node if node.op_type == "MatMul"}
    for table in (table for table in loaded.graph.initializer if table.name in names):
        blocks = numpy_helper.to_array(table).reshape(-1, 32, table.dims[1])
        scales = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1)[:, None], axis=1) / -8
        table.raw_data = (np.rint(blocks / scales).clip(-8, 7) * scales).tobytes()
    onnx.save(loaded, path)


def test_it_loses_less_than_rounding_to_the_nearest(convert, model, tmp_path):
    round_to_nearest(model, tmp_path / "nearest.onnx")
    path, reply = convert(model)
    assert lost(model, path) < 0.6 * lost(model, tmp_path / "nearest.onnx")
    bits = bits_by_node(path)
    assert len(bits) == 13
    assert {name for name in bits if bits[name] == 8} <= set(reply.report["widened_layers"])
    assert set(bits.values()) == {4, 8}


@pytest.mark.parametrize("form", [Decoder(), Decoder("grouped"), Decoder(is_tied=True)], ids=str)
def test_plumb_runs_the_file_as_onnx_runtime_does(plumb, convert, tmp_path, form):
    path, _ = convert(form.save(tmp_path / "m.onnx"))
    ids = prompt(20)
    assert sqnr_db(logits_of(path, ids), plumb.run(path, {"input_ids": ids})["logits"]) > 80


def test_rounded_inputs_hold_in_onnx_runtime_without_its_optimizer(convert, model):
    path, _ = convert(model, "--activation-bits", 8)
    assert lost(model, path) < 1.5 * lost(model, convert(model)[0])


def test_a_repair_cannot_promise_a_size(plumb, model):
    words = ["--precision", "int4", "--max-size", "1M", "--input", "prompts", "-o", "fixed.onnx"]
    plumb("fix", model, *words).expect(2, "cannot keep to --max-size")


def test_a_merged_decoder_is_refused_with_the_reason(convert, tmp_path):
    merged = Decoder(is_merged=True).save(tmp_path / "merged.onnx")
    convert(merged, status=2)[1].expect(2, "branches of an If")


def test_a_size_is_kept_and_more_room_loses_less(convert, model):
    sizes = [175_000, 195_000]
    paths = [convert(model, "--max-size", size)[0] for size in sizes]
    assert all(path.stat().st_size <= size for path, size in zip(paths, sizes, strict=True))
    assert lost(model, paths[1]) < lost(model, paths[0])
    convert(model, "--max-size", "20K", status=2)[1].expect(2, "even with 4 bits throughout")


def test_a_divergence_is_met_on_other_texts_with_some_layers_left_narrow(convert, model):
    limit = 0.5 * lost(model, convert(model)[0])
    path, reply = convert(model, "--max-divergence", limit)
    assert reply.report["verdict"] == "pass"
    assert lost(model, path) < 1.2 * limit
    assert 4 in bits_by_node(path).values()


@pytest.mark.parametrize("target", ["tensorrt", "openvino"])
def test_other_targets_get_blocks_of_dequantize_linear(convert, model, target):
    path, _ = convert(model, "--for", target)
    written = onnx.load(path)
    onnx.checker.check_model(written)
    types = {table.name: table.data_type for table in written.graph.initializer}
    readers = [node for node in written.graph.node if node.op_type == "DequantizeLinear"]
    narrow = [node for node in readers if types[node.input[0]] == onnx.TensorProto.INT4]
    assert narrow
    assert all(helper.get_node_attr_value(node, "block_size") >= 32 for node in narrow)
    assert {node.domain for node in written.graph.node} == {""}
    assert lost(model, path) < 0.1


def test_openvino_runs_its_form(convert, model):
    path, _ = convert(model, "--for", "openvino")
    hints = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    compiled = openvino.Core().compile_model(path, "CPU", hints)
    ids, empty = prompt(20), np.zeros((1, KEY_HEADS, 0, HEAD), np.float32)
    feed = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(20)[None],
    }
    actual = compiled(feed | {f"past_key_values.{name}": empty for name in CACHE})["logits"]
    assert sqnr_db(logits_of(path, ids), actual) > 60


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--for", "litert"], "LiteRT"),
        (["--for", "tidl"], "TIDL"),
        (["--weight-bits", 4], "does not go with"),
        (["--block-size", 48], "--block-size"),
    ],
)
def test_what_has_no_such_form_is_refused(convert, model, flags, phrase):
    convert(model, *flags, status=2)[1].expect(2, phrase)


def test_a_saved_calibration_gives_the_same_file(plumb, convert, model, tmp_path):
    path, _ = convert(model, "--save-calibration", "saved.npz")
    words = [
        "--precision",
        "int4",
        "--load-calibration",
        "saved.npz",
        "--force",
        "-o",
        "again.onnx",
    ]
    plumb("convert", model, *words).expect(0)
    assert np.array_equal(logits_of(path, TEXTS), logits_of(tmp_path / "again.onnx", TEXTS))


def packed_product(path, bits, depth, columns, block, has_zero_points, level=0):
    """Gives the model and its weights as floats."""
    net = ModelBuilder(seed=depth)
    blocks = -(-depth // block)
    levels = net.random.integers(0, 2**bits, (columns, blocks, block), np.uint8)
    scales = net.random.uniform(0.01, 0.02, (columns, blocks)).astype(np.float32)
    zeros = net.random.integers(0, 2**bits, (columns, blocks + blocks % 2 * (bits == 4)), np.uint8)

    def pack(values):
        return values if bits == 8 else values[..., ::2] | values[..., 1::2] << 4

    inputs = [pack(levels), scales, *([pack(zeros)] if has_zero_points else [])]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    x = net.input("x", ["rows", depth])
    model = net.build(net.op("MatMulNBits", x, *inputs, name="y", domain="com.microsoft", **sizes))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, path)
    centre = zeros[:, :blocks, None] if has_zero_points else 2 ** (bits - 1)
    weights = (levels.astype(np.float32) - centre) * scales[..., None]
    return path, weights.reshape(columns, -1)[:, :depth].T.astype(np.float64)


@pytest.mark.parametrize("rows", [1, 5, 70])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("bits", "depth", "block"), [(4, 96, 32), (4, 200, 64), (8, 272, 16)])
def test_accuracy_level_4_rounds_each_block_of_a_row(
    plumb, tmp_path, bits, depth, block, has_zero_points, rows
):
    x = np.random.default_rng(rows).normal(size=(rows, depth)).astype(np.float32)
    sizes = (bits, depth, 150, block, has_zero_points)
    exact, weights = packed_product(tmp_path / "exact.onnx", *sizes)
    assert sqnr_db(x @ weights, plumb.run(exact, {"x": x})["y"]) > 110

    rounded, _ = packed_product(tmp_path / "rounded.onnx", *sizes, level=4)
    blocks = np.pad(x, [(0, 0), (0, -depth % block)]).reshape(rows, -1, block)
    steps = np.abs(blocks).max(axis=-1, keepdims=True) / np.float32(127)
    nearest = (np.rint(blocks / steps) * steps).reshape(rows, -1)[:, :depth]
    actual = plumb.run(rounded, {"x": x})["y"]
    assert sqnr_db(nearest @ weights, actual) > 65  # A tie may fall either way.
    assert sqnr_db(run_onnxruntime(rounded, {"x": x})["y"], actual) > 35


@pytest.mark.parametrize("precision", ["int4", "int8"])
def test_a_half_model_is_quantized_once_it_is_widened(plumb, tmp_path, precision):
    net = ModelBuilder()
    weights = net.random.normal(size=(64, 32)).astype(np.float16)
    y = net.op("MatMul", net.input("x", [4, 64], np.float16), weights, name="y")
    net.save(tmp_path / "half.onnx", y)
    x = net.random.normal(size=(4, 64)).astype(np.float16)
    np.save(tmp_path / "x.npy", x)
    words = ["--precision", precision, "--input", "x.npy", "-o", "small.onnx"]
    plumb("convert", "half.onnx", *words).expect(2, "--precision fp32")
    plumb("convert", "half.onnx", "--precision", "fp32", "-o", "wide.onnx").expect(0)
    plumb("convert", "wide.onnx", *words, "--force").expect(0)
    actual = run_onnxruntime(tmp_path / "small.onnx", {"x": x})["y"]
    assert actual.dtype == np.float16
    assert sqnr_db(x.astype(np.float32) @ weights, actual) > 18
