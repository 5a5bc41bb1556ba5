"""Shared libraries that supply operators, through the command line and the C interface."""

import ctypes
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import PROGRAM, output_of
from models import ModelBuilder, sqnr_db
from onnx import helper
from plugin_models import IMAGE, UPSAMPLE_SOURCE, compile_plugin, save, upsampled, upsampling_model

FAULTY_SOURCE = Path(__file__).with_name("faulty_plugin.c")
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def include(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", PROGRAM.parent, "--prefix", prefix, "--component", "library")
    return prefix / "include"


@pytest.fixture(scope="module")
def upsample(include):
    return compile_plugin(UPSAMPLE_SOURCE, include.parent / "libupsample.so", include)


@pytest.fixture(scope="module")
def faulty(include):
    return compile_plugin(FAULTY_SOURCE, include.parent / "libfaulty.so", include)


@pytest.fixture
def model(tmp_path):
    return upsampling_model(tmp_path / "model.onnx")


def test_the_example_runs_beside_another_plugin(plumb, tmp_path, upsample, faulty):
    model = upsampling_model(tmp_path / "model.onnx", factor=3)
    (tmp_path / "here.so").symlink_to(upsample)
    outputs = plumb.run(model, {"x": IMAGE}, "--plugin", faulty, "--plugin", "here.so")
    np.testing.assert_array_equal(outputs["y"], upsampled(IMAGE * IMAGE, 3) + 1)


@pytest.mark.parametrize("command", ["inspect", "bench", "check"])
def test_every_command_takes_a_plugin(plumb, model, upsample, command):
    np.save(plumb.folder / "x.npy", IMAGE)
    reply = plumb(command, model, "--plugin", upsample, "--input", "x.npy")
    assert "cannot run" not in reply.expect(0).text


def test_a_narrow_node_is_handed_float32_and_rounded_after(plumb, tmp_path, faulty):
    net = ModelBuilder()
    tiled, _ = net.op(
        "Tile", net.input("x", [2, 3]), np.int64(1), domain="test", outputs=2, gain=0.3, name="y"
    )
    model = save(net, tmp_path / "model.onnx", tiled)
    x = MATRIX / 7
    flags = ["--plugin", faulty, "--precision", "fp16", "--accumulate", "fp16"]
    expected = (np.float32(0.3) * np.float32(np.float16(x.ravel()))).astype(np.float16)
    np.testing.assert_array_equal(plumb.run(model, {"x": x}, *flags)["y"], np.float32(expected))


def test_a_shape_may_follow_from_a_computed_input(plumb, tmp_path, faulty):
    net = ModelBuilder()
    x, count = net.input("x", [2, 3]), net.op("Abs", net.input("n", [], np.int64))
    tiled, version = net.op("Tile", x, count, domain="test", outputs=2)
    model = save(net, tmp_path / "model.onnx", tiled, net.op("Neg", version, name="v"), version=5)
    outputs = plumb.run(model, {"x": MATRIX, "n": np.int64(-2)}, "--plugin", faulty)
    np.testing.assert_array_equal(outputs[tiled], np.tile(MATRIX.ravel(), 2))
    assert outputs["v"].dtype == np.int64
    assert outputs["v"] == -5


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_bodies_use_plugins_and_capture_their_results(plumb, tmp_path, upsample, precision):
    def branch(op_type):
        nodes = [
            helper.make_node("Upsample", ["outer"], [op_type + "_up"], domain="acme"),
            helper.make_node(op_type, [op_type + "_up"], [op_type]),
        ]
        return helper.make_graph(nodes, op_type, [], [helper.make_empty_tensor_value_info(op_type)])

    net = ModelBuilder()
    net.op("Upsample", net.input("x", IMAGE.shape), domain="acme", name="outer")
    flag = net.input("flag", [], np.bool_)
    chosen = net.op("If", flag, then_branch=branch("Neg"), else_branch=branch("Abs"))
    model = save(net, tmp_path / "model.onnx", net.op("Relu", chosen, name="y"))
    x = np.float32(np.float16(IMAGE))
    flags = ["--plugin", upsample, "--precision", precision]
    outputs = plumb.run(model, {"x": x, "flag": np.True_}, *flags)
    np.testing.assert_array_equal(outputs["y"], np.maximum(-upsampled(x, 4), 0))


@pytest.mark.parametrize("result", ["fixed.onnx", "fixed.plumb"])
def test_check_and_fix_see_through_a_plugin(plumb, tmp_path, model, upsample, result):
    x = IMAGE * 300
    np.save(tmp_path / "x.npy", x)
    flags = ["--plugin", upsample, "--precision", "fp16", "--input", "x.npy"]
    assert plumb("check", model, *flags).expect(1, "--plugin").causes == [("overflow", "square")]
    plumb("fix", model, *flags, "-o", result).expect(0)
    outputs = plumb.run(result, {"x": x}, "--plugin", upsample)
    assert sqnr_db(upsampled(x * x) + 1, outputs["y"]) > 40


def test_an_engine_names_its_plugin_and_does_not_load_it(plumb, tmp_path, model, upsample, faulty):
    plumb("build", model, "--plugin", upsample, "--precision", "fp16", "-o", "m.plumb").expect(0)
    assert upsample.name.encode() not in (tmp_path / "m.plumb").read_bytes()
    needs = "built with a plugin for acme::Upsample at version 1"
    plumb("bench", "m.plumb").expect(2, needs, "no plugin is loaded", "--plugin")
    plumb("bench", "m.plumb", "--plugin", faulty).expect(2, needs, "test::Faulty", "test::Tile")
    direct = plumb.run(model, {"x": IMAGE}, "--plugin", upsample, "--precision", "fp16")
    built = plumb.run("m.plumb", {"x": IMAGE}, "--plugin", upsample)
    assert built["y"].tobytes() == direct["y"].tobytes()


def test_a_block_is_replaced_by_a_plugin(plumb, tmp_path, upsample):
    net = ModelBuilder()
    x = net.input("x", IMAGE.shape)
    model = net.save(
        tmp_path / "model.onnx", net.op("Resize", x, "", [1.0, 1.0, 2.0, 2.0], name="up/resize")
    )
    rule = ["--replace", "up=acme::Upsample(factor=2)", "-o", "out.onnx"]
    plumb("convert", model, *rule).expect(2, "no plugin is loaded")
    plumb("convert", model, *rule, "--plugin", upsample).expect(3, "exact")
    (node,) = onnx.load(tmp_path / "out.onnx").graph.node
    assert (node.domain, node.op_type) == ("acme", "Upsample")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"version": 2}, "supply only acme::Upsample (version 1, in 'acme-upsample')"),
        ({"mode": "linear"}, "does not know the attribute 'mode'; it takes factor"),
        ({"factor": 1.5}, "attribute 'factor' must be one integer"),
        ({"factor": -7}, "factor must be from 1 to 64"),
    ],
)
def test_a_node_that_does_not_fit_is_refused(plumb, tmp_path, upsample, options, phrase):
    model = upsampling_model(tmp_path / "model.onnx", **options)
    reply = plumb("bench", model, "--plugin", upsample).expect(2)
    assert phrase in " ".join(reply.text.split())


@pytest.mark.parametrize("command", ["bench", "check"])
@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        ("rule", "its own shape rule: it computed output 1 as 2x3, but the rule gives 2x5"),
        ("type", "its own type rule: it computed output 1 as int32, but the rule gives float32"),
        ("long", "wrote past the end of output 1"),
        ("short", "left 1 element of output 1"),
        ("no output", "did not compute output 1"),
        ("no shape", "gave output 1 no shape"),
        ("negative", "-7"),
        ("index", "declares 1 output"),
        ("refuses", "not today"),
    ],
)
def test_a_faulty_plugin_is_blamed_and_not_a_later_node(
    plumb, tmp_path, faulty, command, fault, phrase
):
    net = ModelBuilder()
    x = net.input("x", [2, 3])
    copy = net.op("Faulty", x, domain="test", name="copy", fault=fault)
    model = save(net, tmp_path / "model.onnx", net.op("Add", net.op("Relu", copy), x))
    text = " ".join(plumb(command, model, "--plugin", faulty).expect(2).text.split())
    for expected in ("copy", "plugin 'trials'", phrase):
        assert expected in text
    assert "Add" not in text


def test_what_is_no_plugin_is_refused(plumb, tmp_path, model, include, upsample):
    newer = compile_plugin(FAULTY_SOURCE, tmp_path / "newer.so", include, "-DABI=2")
    other = compile_plugin(FAULTY_SOURCE, tmp_path / "other.so", include, "-Dplumb_plugin_entry=f")
    for path, phrase in [
        ("absent.so", "No such file"),
        (model, "must be a shared library"),
        (newer, "version 2 of the plugin interface"),
        (other, "is not a plugin for plumb"),
        (upsample, "both supply acme::Upsample"),
    ]:
        reply = plumb("bench", model, "--plugin", upsample, "--plugin", path).expect(2)
        assert phrase in " ".join(reply.text.split())


def test_the_c_interface_takes_plugins(model, include, upsample):
    (path,) = include.parent.rglob("libplumb.so")
    library = ctypes.CDLL(path)
    load = library.plumb_engine_load_with_plugins
    load.restype = ctypes.c_void_p
    library.plumb_error_message.restype = ctypes.c_char_p
    engine, plugins = ctypes.c_void_p(), (ctypes.c_char_p * 1)(bytes(upsample))

    error = ctypes.c_void_p(load(bytes(model), None, ctypes.c_size_t(0), ctypes.byref(engine)))
    assert b"no plugin is loaded" in library.plumb_error_message(error)
    library.plumb_error_free(error)
    assert load(bytes(model), plugins, ctypes.c_size_t(1), ctypes.byref(engine)) is None
    assert library.plumb_engine_output_count(engine) == 1
    library.plumb_engine_free(engine)


def test_several_scopes_of_reshape_and_concat_become_plugins(plumb, tmp_path, upsample):
    net = ModelBuilder()
    x = net.input("x", IMAGE.shape)
    batch, channels, height, width = IMAGE.shape
    for scope, factor in (("upsample", 1), ("upsample_1", 2)):
        apart = np.array([batch, channels, factor * height, 1, factor * width, 1])
        x = net.op("Reshape", x, apart, name=f"{scope}/apart")
        x = net.op("Concat", x, x, axis=3, name=f"{scope}/rows")
        x = net.op("Concat", x, x, axis=5, name=f"{scope}/columns")
        whole = np.array([batch, channels, 2 * factor * height, 2 * factor * width])
        x = net.op("Reshape", x, whole, name=f"{scope}/whole")
    model = net.save(tmp_path / "model.onnx", x)
    rule = ["--replace", "upsample=acme::Upsample(factor=2)", "--plugin", upsample]
    assert len(plumb("convert", model, *rule, "-o", "out.onnx").expect(3).report["replaced"]) == 2
    result = plumb.run("out.onnx", {"x": IMAGE}, "--plugin", upsample)[x]
    np.testing.assert_array_equal(result, IMAGE.repeat(4, axis=2).repeat(4, axis=3))
