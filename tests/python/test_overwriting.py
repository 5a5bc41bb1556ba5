"""No file that a job reads is written over, however the job comes to read or write it."""

import json

import numpy as np
import onnx
import pytest
from caffe_nets import caffemodel
from models import ModelBuilder

INTEGERS = "--precision int8 --no-tuning --for tensorrt"
PROTOTXT = """input: "x"
input_shape { dim: 1 dim: 8 }
layer { name: "y" type: "InnerProduct" bottom: "x" top: "y"
        inner_product_param { num_output: 4 bias_term: false } }
"""

# Each command reads the file, though no argument names it.
READERS = {
    "external data": ("m.onnx --input x.npy", "m.onnx.data"),
    "the reference's": ("whole.onnx --input x.npy --reference m.onnx", "m.onnx.data"),
    "a config's model's": ("import.txt --input x.npy", "m.onnx.data"),
    "found weights": ("net.prototxt --input x.npy", "net.caffemodel"),
    "a listed sample": ("m.onnx --input list.txt", "x.npy"),
    "a sample in a folder": ("m.onnx --input x.npy --calibrate folder", "folder/x.npy"),
    "a test data set": ("m.onnx --input test_data_set_0", "test_data_set_0/input_0.pb"),
}


def save_external(net, path, output):
    model = net.build(output)
    (path.parent / f"{path.name}.data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")


def product(seed=0):
    net = ModelBuilder(seed=seed)
    return net, net.op("MatMul", net.input("x", [1, 8]), net.weights(8, 64), name="y")


@pytest.fixture(autouse=True)
def files(tmp_path):
    net, y = product()
    net.save(tmp_path / "whole.onnx", y)
    save_external(net, tmp_path / "m.onnx", y)
    x = np.random.default_rng(1).normal(size=(1, 8)).astype(np.float32)
    for folder in ("folder", "test_data_set_0"):
        (tmp_path / folder).mkdir()
    for name in ("x.npy", "folder/x.npy"):
        np.save(tmp_path / name, x)
    onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), tmp_path / "test_data_set_0/input_0.pb")
    (tmp_path / "list.txt").write_text("x.npy\n")
    (tmp_path / "import.txt").write_text("modelType = 2\ninputNetFile = m.onnx\n")
    (tmp_path / "net.prototxt").write_text(PROTOTXT)
    (tmp_path / "net.caffemodel").write_bytes(caffemodel({"y": [np.ones((4, 8), np.float32)]}))


@pytest.mark.parametrize(("words", "read"), READERS.values(), ids=READERS)
@pytest.mark.parametrize("way", ["side file", "link", "hard link"])
def test_a_file_that_is_read_is_refused_as_a_result(plumb, words, read, way):
    path = plumb.folder / read
    before = path.read_bytes()
    result = f"-o q.onnx --calibration-cache {read}"
    if way != "side file":
        result = "-o link.onnx"
        link = plumb.folder / "link.onnx"
        link.symlink_to(path) if way == "link" else link.hardlink_to(path)
    plumb(*f"convert {words} {INTEGERS} {result}".split()).expect(2, "which is being read")
    assert path.read_bytes() == before
    assert not (plumb.folder / "q.onnx").exists()


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("convert whole.onnx -o new/../whole.onnx", "whole.onnx"),
        ("convert whole.onnx -o new/newer/../../here/whole.onnx", "whole.onnx"),
        ("inspect m.onnx --csv new/../whole.onnx", "whole.onnx"),
        ("check m.onnx --html new/../whole.onnx", "whole.onnx"),
        ("run m.onnx --input x.npz -o new/..", "x.npz"),
    ],
)
def test_a_path_through_a_folder_that_is_yet_to_be_made(plumb, words, name):
    (plumb.folder / "here").symlink_to(".")
    np.savez(plumb.folder / "x.npz", x=np.ones((1, 8), np.float32))
    before = (plumb.folder / name).read_bytes()
    plumb(*words.split()).expect(2, "would overwrite")
    assert (plumb.folder / name).read_bytes() == before


def test_results_of_a_run_spare_the_calibration_data(plumb):
    np.savez(plumb.folder / "folder/x.npz", x=np.ones((1, 8), np.float32))
    words = "run m.onnx --precision int8 --calibrate folder --input x.npy -o folder"
    plumb(*words.split()).expect(2, "which is being read")
    assert list(np.load(plumb.folder / "folder/x.npz")) == ["x"]


@pytest.mark.parametrize(
    "words",
    [
        "check m.onnx --input x.npy --traces dump",
        "diff dump dump",
        "check missing.onnx --traces dump",
        "check m.onnx --no-such-flag",
    ],
)
def test_a_report_spares_a_dump_even_if_the_job_ends_before_reading_it(plumb, words):
    run = "run m.onnx --input x.npy -o out --trace dump --trace-format polygraphy"
    plumb(*run.split()).expect(0)
    before = (plumb.folder / "dump/x.json").read_bytes()
    plumb(*words.split(), "--json", "dump/x.json", with_json=False).expect(2)
    assert (plumb.folder / "dump/x.json").read_bytes() == before


def test_an_error_replaces_an_earlier_report(plumb):
    plumb("inspect", "m.onnx", "--json", "r.json", with_json=False).expect(0)
    plumb("inspect", "missing.onnx", "--json", "r.json", with_json=False).expect(2)
    assert json.loads((plumb.folder / "r.json").read_text())["error"]["kind"] == "io"


def test_a_small_model_may_take_the_name_that_goes_with_its_sources_weights(plumb):
    (plumb.folder / "m.onnx").rename(plumb.folder / "original.onnx")
    plumb("convert", "original.onnx", "-o", "m.onnx").expect(0)
    plumb("check", "m.onnx", "--reference", "original.onnx", "--input", "x.npy").expect(0)


def test_an_engine_knows_its_sources_weights(plumb):
    check = ("check", "m.plumb", "--reference", "m.onnx", "--input", "x.npy")
    plumb("build", "m.onnx", "-o", "m.plumb").expect(0)
    assert "another file" not in plumb(*check).expect(0).text

    graph = (plumb.folder / "m.onnx").read_bytes()
    net, y = product(seed=5)
    save_external(net, plumb.folder / "m.onnx", y)
    assert (plumb.folder / "m.onnx").read_bytes() == graph
    plumb(*check).expect(1, "other weights")
