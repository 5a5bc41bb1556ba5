"""TIDL's configs as models and as data, judged by NumPy, ONNX Runtime and worked values."""

import csv

import numpy as np
import onnx
import pytest
from caffe_nets import caffemodel, layer
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnx import numpy_helper
from PIL import Image

SIDE = 12
MEAN, SCALE = np.float32([104, 117, 123]), 1 / 64
PIXELS = np.random.default_rng(5).integers(0, 256, (6, SIDE, SIDE, 3), np.uint8)
IMPORT = f"""modelType = 2
inputNetFile = "..\\models\\net.onnx"
outputNetFile = "out/net.bin"
inDataFormat = 0
inDataNorm = 1
inMean = 104 117 123
inScale = {SCALE} {SCALE} {SCALE}
inData = "frames.txt"
"""


def normalized(pixels):
    return ((pixels[..., ::-1] - MEAN) * np.float32(SCALE)).transpose(2, 0, 1)[None]


def network(gains=1.0, bias=0.1):
    net = ModelBuilder()
    x = net.input("x", [1, 3, SIDE, SIDE])
    x = net.op("Conv", x, net.weights(4, 3, 3, 3, deviation=0.2), pads=[1] * 4, name="stem")
    gains = np.float32(gains).reshape(-1, 1, 1, 1)
    filters = net.random.normal(0, 0.3, (4, 1, 3, 3)).astype(np.float32) * gains
    biases = np.float32([bias, 0.013, -0.07, 0.2])
    x = net.op("Conv", net.op("Relu", x, name="stem/relu"), filters, biases, group=4, name="dw")
    x = net.op("Clip", x, 0.0, 6.0, name="dw/relu")
    return net, net.op("Conv", x, net.weights(2, 4, 1, 1), name="y")


@pytest.fixture
def config(tmp_path):
    """Writes the pictures, and then a network and its import config with further lines."""
    for folder in ("configs", "models"):
        (tmp_path / folder).mkdir()
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / "configs" / f"{index}.png")
    lines = [f"{index}.png {index % 2}\n" for index in range(len(PIXELS))]
    (tmp_path / "configs" / "frames.txt").write_text("".join(lines))

    def write(*more, made=None):
        net, output = made or network()
        net.save(tmp_path / "models" / "net.onnx", output)
        (tmp_path / "configs" / "import.txt").write_text(IMPORT + "\n".join(more))
        return "configs/import.txt"

    return write


def in_float(plumb, array):
    return run_onnxruntime(plumb.folder / "models" / "net.onnx", {"x": array})["y"]


def exported(plumb, path, *flags):
    """The constants that each node reads, by its name and by what it quantizes."""
    plumb("convert", path, "-o", "out.onnx", "--force", *flags).expect(0, "rehearsal")
    graph = onnx.load(plumb.folder / "out.onnx").graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    writers = {node.output[0]: node for node in graph.node}
    return {
        node.name: {
            "input_step": constants[writers[node.input[0]].input[1]],
            "levels": constants[writers[node.input[1]].input[0]],
            "step": constants[writers[node.input[1]].input[1]],
            "bias": constants.get(node.input[-1]),
        }
        for node in graph.node
        if node.op_type == "Conv"
    }


def test_a_config_gives_the_model_the_preprocessing_and_the_frames(plumb, config):
    results = plumb.run_files(config("numFrames = 2"), "--precision", "fp32")
    assert list(results) == ["0", "1"]
    assert sqnr_db(in_float(plumb, normalized(PIXELS[1])), results["1"]["y"]) > 100


def test_flags_win(plumb, config):
    path = config("numParamBits = 12", "foldPreBnConv2D = 0")
    assert plumb("check", path).expect(0, "for int12", "rehearsal").report["precision"] == "int12"
    assert plumb("check", path, "--precision", "int8").report["precision"] == "int8"
    flags = ["--precision", "fp32", "--mean", 0, "--input", "configs/3.png"]
    expected = in_float(plumb, normalized(PIXELS[3] + MEAN[::-1]))
    assert sqnr_db(expected, plumb.run_files(path, *flags)["3"]["y"]) > 100


def test_pictures_are_resized_and_then_cropped_even_by_an_engine(plumb, config):
    path = config("resizeWidth = 16", "resizeHeight = 14")
    large = np.random.default_rng(6).integers(0, 256, (14, 16, 3), np.uint8)
    Image.fromarray(large).save(plumb.folder / "large.png")
    plumb("build", path, "--precision", "fp32", "-o", "net.plumb").expect(0)
    result = plumb.run_files("net.plumb", "--input", "large.png")["large"]["y"]
    assert sqnr_db(in_float(plumb, normalized(large[1:13, 2:14])), result) > 100


def test_raw_frames_are_planes_of_pixels(plumb, config):
    path = config("numParamBits = 32")
    PIXELS[..., ::-1].transpose(0, 3, 1, 2).tofile(plumb.folder / "frames.y")
    (plumb.folder / "infer.txt").write_text("inData = frames.y\nnumFrames = 3\n")
    results = plumb.run_files(path, "--input", "infer.txt")
    assert len(results) == 3
    assert sqnr_db(in_float(plumb, normalized(PIXELS[2])), results["frames_2"]["y"]) > 100
    (plumb.folder / "frames.y").write_bytes(bytes(1000))
    plumb("check", path, "--input", "infer.txt", "--precision", "fp16").expect(2, "whole number")


def test_an_inference_config_brings_its_labels(plumb, config):
    net, y = network()
    path = config(made=(net, net.op("Flatten", net.op("GlobalAveragePool", y))))
    text = "netBinFile = a.bin\ninFileFormat = 2\ninData = frames.txt\nnumFrames = 4\n"
    (plumb.folder / "configs" / "infer.txt").write_text(text)
    reply = plumb("eval", path, "--input", "configs/infer.txt")
    assert reply.expect(0, "frames.txt", "flatters", "netBinFile").report["samples"] == 4
    plumb("check", "configs/infer.txt").expect(2, "give the import config")


def test_a_caffe_network_takes_the_configs_size_and_weights(plumb):
    fields = "convolution_param { num_output: 1 kernel_size: 1 bias_term: false }"
    text = 'input: "x" input_shape { dim: 4 dim: 1 dim: 2 dim: 2 }\n' + layer("Convolution", fields)
    (plumb.folder / "net.prototxt").write_text(text)
    (plumb.folder / "w.caffemodel").write_bytes(caffemodel({"y": [np.full((1, 1, 1, 1), 3.0)]}))
    (plumb.folder / "import.cfg").write_text(
        "inputNetFile = net.prototxt\ninputParamsFile = w.caffemodel\ninWidth = 5\ninHeight = 3\n"
    )
    x = np.ones((1, 1, 3, 5), np.float32)
    np.testing.assert_array_equal(
        plumb.run("import.cfg", {"x": x}, "--precision", "fp32")["y"], 3 * x
    )


def test_a_config_with_frames_is_checked_against_traces(plumb, config):
    path = config("numFrames = 1")
    plumb("run", path, "--precision", "fp32", "-o", "out", "--trace", "traces").expect(0)
    plumb("check", path, "--precision", "fp32", "--traces", "traces").expect(0, "PASS")


def test_slips_are_pointed_out_once(plumb, config):
    path = config("numParamBits=16", "foldPreBnConv2d = 0", 'params16bitNamesList = "dw, nope"')
    reply = plumb("check", path, "--min-sqnr", 0)
    reply.expect(0, "line 9", "did you mean foldPreBnConv2D", "outputNetFile", "name nope,")
    assert reply.text.count("a space on each side") == 1
    assert reply.report["precision"] == "int8"


def test_the_fold_pads_black_pixels_and_is_blamed_for_it(plumb, config):
    path = config("numParamBits = 16", "calibrationOption = 128")
    net, output = network()
    del net.nodes[0].attribute[:]
    net.inputs.clear()
    net.input("x", [1, 3, SIDE + 2, SIDE + 2])
    unpadded = net.save(plumb.folder / "unpadded.onnx", output)
    black = normalized(np.pad(PIXELS[0], [(1, 1), (1, 1), (0, 0)]))
    expected = run_onnxruntime(unpadded, {"x": black})["y"]
    assert sqnr_db(expected, plumb.run_files(path)["0"]["y"]) > 60

    reply = plumb("check", path).expect(1, "Confirmed", "foldPreBnConv2D = 0", "-1.92")
    assert reply.causes == [("padding", "stem")]
    plumb("check", path, "--min-sqnr", 0).expect(0, "changes its border")
    for cure in (["foldPreBnConv2D = 0"], ["foldPreBnConv2D = 2", "inDataPadInTIDL = 1"]):
        assert "border" not in plumb("check", config("numParamBits = 16", *cure)).expect(0).text


def test_ranges_are_the_mean_of_the_frames_extremes_and_are_blamed_for_clipping(plumb, config):
    path = config("numParamBits = 16", "foldPreBnConv2D = 0", "numFrames = 3")
    Image.new("RGB", (SIDE, SIDE), tuple(MEAN[::-1].astype(int))).save(
        plumb.folder / "configs/0.png"
    )
    least = np.mean([0, normalized(PIXELS[1]).min(), normalized(PIXELS[2]).min()])
    most = np.mean([0, normalized(PIXELS[1]).max(), normalized(PIXELS[2]).max()])
    step = exported(plumb, path)["stem"]["input_step"]
    assert step * 2**15 == pytest.approx(max(-least, most), rel=1e-5)
    reply = plumb("check", path).expect(1, "Add 128 to calibrationOption")
    assert [cause for cause, _ in reply.causes] == ["calibration"]


def test_scales_and_biases_are_the_worked_ones(plumb, config):
    layers = exported(plumb, config("calibrationOption = 64"))
    assert layers["stem"]["input_step"] == 1
    assert layers["y"]["input_step"] == 6 / 256
    assert np.abs(layers["y"]["levels"].astype(int)).max() in (127, 128)
    sum_step = layers["dw"]["input_step"] * layers["dw"]["step"]
    bias_step = np.ceil(0.2 / 128 / sum_step) * sum_step
    levels = np.round(np.float32([0.1, 0.013, -0.07, 0.2]) / bias_step).clip(-128, 127)
    np.testing.assert_allclose(layers["dw"]["bias"], levels * bias_step, rtol=1e-5)


def test_a_large_bias_coarsens_the_weights(plumb, config):
    path = config("foldPreBnConv2D = 0", made=network(bias=-300))
    depthwise = exported(plumb, path)["dw"]
    assert 1 <= depthwise["step"] * depthwise["input_step"] * 2**15 / 300 < 2
    reply = plumb("check", path, "--min-sqnr", 22).expect(1, "Its bias reaches 300")
    assert reply.causes[0] == ("range-mismatch", "dw")


def test_the_lists_and_flags_widen_layers(plumb, config):
    def widths(*lines):
        layers = exported(plumb, config(*lines))
        return [8 * layers[name]["levels"].itemsize for name in ("stem", "dw", "y")]

    assert widths('outputFeature16bitNamesList = "stem/relu"') == [16, 8, 8]
    assert widths('params16bitNamesList = "dw/relu y"') == [8, 16, 16]
    assert widths("calibrationOption = 48") == [16, 16, 8]
    assert exported(plumb, config("calibrationOption = 8"))["dw"]["step"].shape == (4,)


@pytest.mark.parametrize("mark", [22, 42])
def test_fix_writes_a_config_that_gives_what_was_verified(plumb, config, mark):
    path = config(made=network(gains=[1, 1, 1, 40]))
    fixed = plumb("fix", path, "--min-sqnr", mark, "-o", "elsewhere/fixed.txt")
    assert "foldPreBnConv2D = 0" in fixed.expect(0, "For TIDL's import config").report["tidl"]
    changes = [(change["cause"], change["node"]) for change in fixed.report["changes"]]
    assert changes[0] == ("padding", "stem")
    assert all(f"\n{cause} at {node}\n" in fixed.stdout for cause, node in changes)
    assert "calibrationOption" not in [node for _, node in changes]
    again = plumb("check", "elsewhere/fixed.txt", "--min-sqnr", mark).expect(0)
    assert again.report["sqnr_db"] == pytest.approx(fixed.report["after"]["sqnr_db"])


@pytest.mark.parametrize("name", ["models/net.onnx", "configs/frames.txt", "configs/import.txt"])
def test_nothing_that_a_config_names_is_overwritten(plumb, config, name):
    path = config()
    before = (plumb.folder / name).read_bytes()
    plumb("fix", path, "-o", name).expect(2, "would overwrite")
    assert (plumb.folder / name).read_bytes() == before


def test_the_layer_table_counts_as_tidl_does_and_keeps_names_as_text(plumb):
    net = ModelBuilder()
    weights = np.float32([1, 0.3] * 27).reshape(2, 3, 3, 3)
    x = net.op("Conv", net.input("x", [1, 3, 8, 8]), weights, pads=[1] * 4, name="conv")
    x = net.op("BatchNormalization", x, *np.float32([[1, 1], [0, 0], [0, 0], [1, 1]]), epsilon=0.0)
    x = net.op("Relu", x, name='=cmd|"a",b')
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.op("Transpose", net.op("Conv", x, net.weights(5, 2, 1, 1)), perm=[0, 2, 3, 1], name="p")
    path = net.save(plumb.folder / "net.onnx", net.op("Flatten", x))
    plumb("inspect", path, "--csv", "layers.csv").expect(0, "6 rows")
    with (plumb.folder / "layers.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["kind"], row["output_shape"], int(row["macs"])) for row in rows[1:-1]] == [
        ("Convolution", "1x2x8x8", 128 * (27 + 2)),
        ("Pooling", "1x2x4x4", 32 * 4),
        ("Convolution", "1x5x4x4", 80 * 2),
        ("Flatten", "1x1x1x80", 80),
    ]
    assert (rows[1]["output"], rows[3]["output"]) == ('\'=cmd|"a",b', "p")
    rounded = np.round(weights * 128).clip(-128, 127) / 128
    assert float(rows[1]["weight_sqnr_db"]) == pytest.approx(sqnr_db(weights, rounded), abs=1e-3)
    plumb("inspect", path, "--csv", path).expect(2, "would overwrite")
