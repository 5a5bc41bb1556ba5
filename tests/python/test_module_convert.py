"""The Python module: convert."""

import numpy as np
import onnx
import pytest
from caffe_nets import layer, noise, save
from conftest import Plumb
from models import ModelBuilder, run_onnxruntime
from plugin_models import IMAGE, upsampled

import plumb


@pytest.fixture
def blocks(tmp_path):
    """Relu, then an upsampling by Concat and Reshape in the scope "up", then Neg."""
    net = ModelBuilder()
    relu = net.op("Relu", net.input("x", ["batch", 2, 3, 4]), name="relu")
    y = net.op("Reshape", relu, np.int64([-1, 2, 3, 1, 4, 1]), name="up/open")
    y = net.op("Concat", y, y, axis=3, name="up/down")
    y = net.op("Concat", y, y, axis=5, name="up/across")
    y = net.op("Reshape", y, np.int64([-1, 2, 6, 8]), name="up/close")
    return net.save(tmp_path / "blocks.onnx", net.op("Neg", y, name="y"))


def test_convert_writes_what_the_command_writes(tmp_path, blocks):
    out = tmp_path / "out.onnx"
    report = plumb.convert(
        blocks,
        out,
        add_outputs=["relu"],
        shapes={"x": IMAGE.shape},
        replace={"up": "Resize(mode=nearest)"},
        data=iter([IMAGE]),
        fold=True,
        opset=19,
    )
    assert "Resize" in str(report)
    assert [node.op_type for node in onnx.load(out).graph.node] == ["Relu", "Resize", "Neg"]
    outputs = run_onnxruntime(out, {"x": IMAGE})
    np.testing.assert_array_equal(outputs["y"], -upsampled(outputs["relu"]))
    flags = ["--add-output", "relu", "--shape", "x=1x2x3x4", "--fold", "--opset", 19]
    flags += ["--replace", "up=Resize(mode=nearest)", "-o", "cli.onnx"]
    np.save(tmp_path / "x.npy", IMAGE)
    Plumb(tmp_path)("convert", blocks, *flags, "--input", "x.npy").expect(0)
    assert out.read_bytes() == (tmp_path / "cli.onnx").read_bytes()


def test_convert_cuts_between_tensors(tmp_path, blocks):
    out = tmp_path / "out.onnx"
    plumb.convert(blocks.read_bytes(), out, inputs="relu", outputs="up/close")
    np.testing.assert_array_equal(
        run_onnxruntime(out, {"relu": IMAGE})["up/close"], upsampled(IMAGE)
    )


def test_convert_checks_a_python_operator_against_the_block(tmp_path, blocks):
    def convert(evaluate):
        operator = plumb.Operator(
            "acme::Up", evaluate, shapes=lambda x: (*x[:2], 6, 8), first_version=3
        )
        return plumb.convert(
            blocks, out, replace={"up": "acme::Up"}, plugins=[operator], data=IMAGE
        )

    out = tmp_path / "out.onnx"
    with pytest.raises(plumb.Error, match="does not compute what") as caught:
        convert(lambda x: np.tile(x, (2, 2)))
    assert caught.value.report.findings[0].node == "up"
    assert not out.exists()
    assert convert(upsampled).to_dict()["replaced"][0]["nodes"] == 4
    assert {each.domain: each.version for each in onnx.load(out).opset_import}["acme"] == 3


def test_convert_gives_a_caffe_network_another_size(tmp_path):
    pooling = layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }")
    network = save(tmp_path, {"x": noise(1, 3, 8, 8)}, pooling)
    Plumb(tmp_path)("convert", network, "--shape", "x=2x3x11x14", "-o", "cli.onnx").expect(0)
    plumb.convert(network, tmp_path / "ours.onnx", shapes={"x": (2, 3, 11, 14)})
    assert (tmp_path / "ours.onnx").read_bytes() == (tmp_path / "cli.onnx").read_bytes()


def test_convert_spares_its_source(blocks):
    with pytest.raises(plumb.Error, match="overwrite"):
        plumb.convert(blocks, blocks, outputs="relu")
