"""Small valid files for each fuzz target, made by the builders of the end-to-end tests.

Each function takes a `Plumb` in an empty folder, and yields seeds: the contents of files, by name.
"""

import io
import json
import re

import numpy as np
import onnx
import openvino_cases
import openvino_models
import test_caffe_layers
import test_deformable_convolution
import test_layers
import test_microsoft_ops
import test_tflite
import tflite_cases
from caffe_nets import caffemodel, declare, field, layer, noise
from device_dumps import tidl_stem, trtexec_json
from graph_def import GraphDef, as_binary, as_text
from models import ModelBuilder
from onnx import helper, numpy_helper
from PIL import Image
from tensorflow_cases import CASES
from test_onnx_import import function, node, save
from test_onnx_node_tests import NODE_TESTS, reason_to_refuse
from test_tensorflow import small_network
from tflite_models import TfliteBuilder

LARGEST_SEED = 16_384


def onnx_of_our_own(plumb):
    path = plumb.folder / "model.onnx"
    spellings = [case for case, _ in test_deformable_convolution.SPELLINGS]
    for case in test_layers.CASES + test_microsoft_ops.CASES + spellings:
        case.save(path, constants_from=1)
        yield {path.name: path.read_bytes()}

    twice = function("twice", [node("Add", "a a", "b")])
    save(path, [node("twice", "x", "y", domain="local")], functions=[twice])
    yield {path.name: path.read_bytes()}

    values, places = np.float32([1, 2]), np.int64([0, 3])
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(values, "w"), numpy_helper.from_array(places), [1, 4]
    )
    save(path, [node("Add", "x w", "y")], sparse_initializer=[sparse])
    yield {path.name: path.read_bytes()}

    # Both are large enough to stay in the file until they are needed.
    wide = numpy_helper.from_array(np.ones((4, 256), np.float32), "w")
    nodes = [helper.make_node("Constant", [], ["c"], value=wide), node("Add", "c w", "sum")]
    save(path, [*nodes, node("MatMul", "x sum", "y")], initializer=[wide])
    yield {path.name: path.read_bytes()}

    net = ModelBuilder()
    x = net.op("Conv", net.input("x", ["batch", 2, 6, 6]), net.weights(4, 2, 3, 3), pads=[1] * 4)
    x = net.op("Relu", net.op("BatchNormalization", x, *np.ones((4, 4), np.float32)))
    x = net.op("Reshape", net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), [0, -1])
    model = net.build(net.op("Softmax", net.op("MatMul", x, net.weights(36, 3))))
    yield {path.name: model.SerializeToString()}
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    yield {name: (plumb.folder / name).read_bytes() for name in (path.name, "weights")}


def onnx_node_tests():
    """One for each operator, with the inputs after the first as constants that can be mutated."""
    seen = set()
    for folder in sorted(NODE_TESTS.iterdir(), key=lambda folder: (len(folder.name), folder.name)):
        model = onnx.load(folder / "model.onnx")
        types = frozenset(each.op_type for each in model.graph.node)
        if types <= seen or reason_to_refuse(folder.name.removeprefix("test_"), model.graph):
            continue
        seen |= types
        for index, value in list(enumerate(model.graph.input))[1:]:
            tensor = onnx.load_tensor(folder / "test_data_set_0" / f"input_{index}.pb")
            tensor.name = value.name
            model.graph.initializer.append(tensor)
        del model.graph.input[1:]
        yield {"model.onnx": model.SerializeToString()}


def onnx_seeds(plumb):
    yield from onnx_of_our_own(plumb)
    yield from onnx_node_tests()


def engine_seeds(plumb):
    """A description and its weights, which the target seals with the right checksums."""
    for index, seed in enumerate(onnx_seeds(plumb)):
        for name, content in seed.items():
            (plumb.folder / name).write_bytes(content)
        precision = ["--precision", "fp16"] if index % 4 == 0 else []
        if plumb("build", "model.onnx", *precision, "-o", "m.plumb", with_json=False).status == 0:
            file = (plumb.folder / "m.plumb").read_bytes()
            size = int.from_bytes(file[24:32], "little")
            yield {"description": file[64 : 64 + size], "weights": file[64 + size + -size % 64 :]}


def calibration_seeds(plumb):
    """A model, and then each array of its calibration."""
    net = ModelBuilder()
    uneven = np.float32([[1, 0.01, 0], [2, -0.02, 0]])
    hidden = net.op("Relu", net.op("MatMul", net.input("x", [1, 2]), uneven))
    model = net.save(plumb.folder / "m.onnx", net.op("Gemm", hidden, net.weights(3, 2)))
    np.save(plumb.folder / "x.npy", np.float32(net.random.choice([-1, 0.5, 1], (8, 1, 2))))
    flags = ["--precision", "int8", "--input", "x.npy", "--save-calibration", "saved"]
    plumb("check", model, *flags)
    arrays = np.load(plumb.folder / "saved")
    files = {name.replace("/", "-"): written(np.save, arrays[name]) for name in arrays}
    yield {"m.onnx": model.read_bytes(), **files}


def caffe_seeds(_plumb):
    def network(inputs, layers, blobs=(), style="float"):
        weights = caffemodel({"y": blobs}, style, v1=style == "legacy")
        return {"net.prototxt": (declare(inputs) + layers).encode(), "net.caffemodel": weights}

    x = test_caffe_layers.X
    styles = ["float", "legacy", "double", "float16"]
    for index, (kind, fields, blobs, *second) in enumerate(test_caffe_layers.JUDGED_BY_OPENCV):
        inputs = dict(zip("xz", [x, *second], strict=False))
        yield network(inputs, layer(kind, fields, " ".join(inputs)), blobs, styles[index % 4])
    for kind, fields, blobs, _ in test_caffe_layers.WORKED:
        yield network({"x": x}, layer(kind, fields), blobs)

    yield network({"x": x}, layer("SPP", "spp_param { pyramid_height: 2 }"))
    yield network({"x": x}, layer("Slice", "slice_param { axis: 1 slice_point: 2 }", tops="y z"))
    yield network({"x": x}, layer("Interp", "interp_param { zoom_factor: 2 pad_beg: 0 }"))
    source = (
        "memory_data_param { batch_size: 1 channels: 3 height: 4 width: 4 } transform_param { "
        "mean_value: 104 scale: 0.5 crop_size: 4 resize_param { height: 5 width: 6 } }"
    )
    yield network({}, layer("MemoryData", source, "", "x label") + layer("ReLU"))
    regions = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.5 }"
    yield network({"x": x, "z": noise(2, 5)}, layer("ROIPooling", regions, "x z"))

    priors = "prior_box_param { min_size: 4 max_size: 6 aspect_ratio: 2 variance: 0.1 step: 2 }"
    choice = "num_classes: 2 keep_top_k: 5 nms_param { nms_threshold: 0.4 top_k: 9 }"
    yield network(
        {"x": noise(1, 1, 2, 2), "offsets": noise(1, 64), "scores": noise(1, 32)},
        layer("PriorBox", priors, "x x", "p")
        + layer("DetectionOutput", f"detection_output_param {{ {choice} }}", "offsets scores p"),
    )
    old = 'input: "x" input_dim: [1, 2, 4, 4] layers { name: "y" type: RELU bottom: "x" top: "y" }'
    yield {"net.prototxt": old.encode()}


def tensorflow_seeds(_plumb):
    graphs = [small_network()]
    for index, case in enumerate(CASES.values()):
        graph = GraphDef()
        shape = [None, *case.shape[1:]] if index % 3 == 0 else case.shape
        case.build(graph, graph.input(shape), noise(*case.shape))
        graphs.append(graph)
    for index, graph in enumerate(graphs):
        yield {"model.pb": as_binary(graph.nodes)}
        if index % 10 == 0:
            yield {"model.pbtxt": as_text(graph.nodes).encode()}


def tflite_seeds(plumb):
    path = plumb.folder / "model.tflite"
    level_types = [np.int8, np.uint8, np.int16]
    for index, name in enumerate(tflite_cases.CASES):
        tflite_cases.case_model(name, path, batch=-1 if index % 3 == 0 else 2)
        yield {path.name: path.read_bytes()}
        if name in tflite_cases.QUANTIZED and index % 2 == 0:
            tflite_cases.case_model(name, path, dtype=level_types[index % 3])
            yield {path.name: path.read_bytes()}

    def stored(store):
        return lambda net, x: net.op("FULLY_CONNECTED", x, store(net, noise(6, 8)), None)

    def recurrent(features):
        return lambda net, x: tflite_cases.lstm(
            net, net.op("SUM", x, [2], shape=[2, 5, 4]), features
        )

    for build in [
        *test_tflite.DYNAMIC_RANGE.values(),
        *map(stored, test_tflite.STORAGE.values()),
        *map(recurrent, ["normalization", "int8 coupled peepholes projection"]),
        lambda net, _x: tflite_cases.integer_lstm(
            net, net.input("z", [2, 3, 4], np.int8, scale=0.1)
        ),
        lambda net, _x: tflite_cases.detector(net),
        lambda net, _x: tflite_cases.detector(net, use_regular_nms=True),
    ]:
        net = TfliteBuilder()
        net.save(path, *np.ravel(build(net, net.input("x", tflite_cases.IMAGE))))
        yield {path.name: path.read_bytes()}


def openvino_seeds(plumb):
    path = plumb.folder / "model.xml"
    models = [openvino_models.small_network(is_quantized=True)]
    for index, name in enumerate(openvino_cases.CASES):
        is_open = index % 3 == 0 and not name.startswith(openvino_cases.NEED_SIZES)
        shape = [-1, 4, -1, 9] if is_open else openvino_models.IMAGE
        models.append(openvino_cases.case_model(name, shape))
    for model in models:
        openvino_models.ov.serialize(model, path)
        text = re.sub(rb"\s*\n\s*", b"", path.read_bytes())
        yield {path.name: text, "model.bin": path.with_suffix(".bin").read_bytes()}


def written(write, *arguments, **keywords):
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


def array_seeds(_plumb):
    x = np.arange(6).reshape(2, 3)
    arrays = [x.astype(dtype) for dtype in ("<f4", ">f8", "f2", "i1", "u8", "?")]
    for array in [*arrays, np.asfortranarray(x), np.stack([x, x])]:
        yield {"a.npy": written(np.save, array)}
        yield {"a.npz": written(np.savez, x=array, label=1)}
    yield {"a.npz": written(np.savez_compressed, x=x)}
    yield {"input_0.pb": numpy_helper.from_array(arrays[0], "x").SerializeToString()}


def bmp_seeds(_plumb):
    """With an EXIF block, as JPEG and PNG files hold one."""
    picture = Image.fromarray(np.arange(45, dtype=np.uint8).reshape(3, 5, 3))
    for orientation, mode in enumerate(["1", "L", "P", "RGB", "RGBA"], start=3):
        exif = Image.Exif()
        exif[0x0112] = orientation
        yield {"a.bmp": written(picture.convert(mode).save, "BMP"), "exif": exif.tobytes()[6:]}


LISTS = {
    "a.txt": "# two\na.png 1\nb c.png 0\n",
    "b.csv": 'file,label\r\na.png,cat\r\n"b c.png",dog\r\n',
    "c.tsv": "# Results\n\nclass\tnote\tfile name\n1\t\ta.png\n0\tx\tb c.png\n",
}


def list_seeds(_plumb):
    for name, text in LISTS.items():
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
            yield {name: text.encode(encoding), "a.png": b"", "b c.png": b""}


def label_seeds(_plumb):
    for name, text in LISTS.items():
        yield {name: text.encode()}
    yield {"b.csv": LISTS["b.csv"].encode("utf-16"), "classes.txt": b"dog, hound\ncat\n"}
    yield {"a.txt": b"1\n0\n"}
    yield {"a.npy": written(np.save, [1, 0])}
    masks = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    yield {"a.npy": written(np.save, masks)}
    for mode in ("1", "L", "P"):
        yield {"a.png": written(Image.fromarray(masks[0]).convert(mode).save, "PNG")}
    images = [{"id": 1, "file_name": "a.png"}, {"id": "b", "file_name": "b c.png"}]
    coco = {
        "images": [{**image, "width": 8, "height": 6} for image in images],
        "categories": [{"id": 3, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
    }
    yield {"a.json": json.dumps(coco).encode()}


CONFIG = """modelType = {kind}
inputNetFile = "{network}"  # the model
inDataNorm = 1
inMean = 104 117 123
inScale = 0.5 0.5 0.5
inWidth = 4
inHeight = 4
inNumChannels = 3
inData = "frames.txt"
numFrames = 2
"""
SETTINGS = [
    "numParamBits = 12\nnumFeatureBits = 16\nquantizationStyle = 3\ncalibrationOption = 7\n",
    "resizeWidth = 6\nresizeHeight = 6\ninResizeType = 1\ninDataFormat = 1\n",
    'inFileFormat = 1\ninElementType = 6\noutDataNamesList = "y"\nparams16bitNamesList = "y"\n',
]


def config_seeds(_plumb):
    net = ModelBuilder()
    model = net.build(net.op("Relu", net.input("x", [1, 3, "h", "w"]), name="y"))
    prototxt = declare({"x": noise(1, 3, 4, 4)}) + layer("ReLU")
    networks = [(2, "n.onnx", model.SerializeToString()), (0, "n.prototxt", prototxt.encode())]
    for settings, encoding in zip(SETTINGS, ["utf-8", "utf-8-sig", "utf-16"], strict=True):
        for kind, name, content in networks:
            config = CONFIG.format(kind=kind, network=name) + settings
            yield {"import.txt": config.encode(encoding), name: content, "frames.txt": b"a.png\n"}
    options = {
        "tensor_bits": 8,
        "advanced_options:output_feature_16bit_names_list": "y",
        "a": [None],
    }
    yield {"options.py": repr(options).encode()}
    yield {"options.json": json.dumps(options).encode()}


def dump_seeds(plumb):
    x = np.arange(12, dtype=np.float32).reshape(1, 2, 2, 3)
    for era in (2019, 2023, 2025):
        stem = tidl_stem(era, 1, x.shape)
        traces = {f"{stem}.y": x.astype(np.int16).tobytes(), f"{stem}_float.bin": x.tobytes()}
        yield {"net.layer_info.txt": b"0 0 data\n1 1 conv 1\n", **traces}
    sized = "Final shape is 1x2 reported by the output allocator.\n3, 4"
    entry = f'"name" : "y", "dimensions" : "-1x2", "values" : [ {sized} ]'
    yield {"out.json": f"[ {{ {entry} }} ]".encode()}
    yield {"out.json": trtexec_json({"y": x, "odd": np.float32([np.nan, -np.inf])}).encode()}
    yield {"x.input.1.2.2.3.fp32.raw": x.tobytes(), "n.output.12.int32.raw": x.tobytes()}
    yield {"x.npy": written(np.save, x), "y.bin": x.tobytes()}
    yield {"all.npz": written(np.savez, x=x, y=-x)}

    net = ModelBuilder()
    net.save(plumb.folder / "m.onnx", net.op("Relu", net.input("x", x.shape)))
    np.save(plumb.folder / "x.npy", x)
    flags = ["--trace", "traces", "--trace-format", "polygraphy"]
    plumb("run", "m.onnx", "--input", "x.npy", "-o", "out", *flags).expect(0)
    for path in sorted((plumb.folder / "traces").rglob("*.json")):
        yield {path.name: path.read_bytes()}


TARGETS = {
    "onnx": onnx_seeds,
    "caffe": caffe_seeds,
    "tensorflow": tensorflow_seeds,
    "tflite": tflite_seeds,
    "openvino": openvino_seeds,
    "engine": engine_seeds,
    "arrays": array_seeds,
    "bmp": bmp_seeds,
    "lists": list_seeds,
    "labels": label_seeds,
    "tidl": config_seeds,
    "dumps": dump_seeds,
    "calibration": calibration_seeds,
}


def write_seeds(seeds, folder):
    """Packs each as targets.h says. Returns their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, seed in enumerate(seeds):
        packed = b"".join(field(1, name.encode()) + field(2, data) for name, data in seed.items())
        if len(packed) <= LARGEST_SEED:
            paths.append(folder / f"seed-{index}")
            paths[-1].write_bytes(packed)
    return paths
