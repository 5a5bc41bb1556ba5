"""A Caffe MobileNet-SSD misses boxes, and finds false ones, once it is imported into TIDL."""

from pathlib import Path

from making import Floats, Weights, field, write_pictures
from walkthrough import Step, walk_through

SIDE = 32

IMPORT_CONFIG = f"""modelType = 0
inputNetFile = "ssd.prototxt"
inputParamsFile = "ssd.caffemodel"
numParamBits = 8
inDataNorm = 1
inMean = 128 128 128
inScale = {1 / 128} {1 / 128} {1 / 128}
inFileFormat = 2
inData = "frames.txt"
"""

PRIORS = "prior_box_param { min_size: 8 variance: [0.1, 0.1, 0.2, 0.2] }"
DETECTION = """detection_output_param {
  num_classes: 3 code_type: CENTER_SIZE confidence_threshold: 0.2 keep_top_k: 20
  nms_param { nms_threshold: 0.45 top_k: 64 } }"""

STEPS = [
    Step("Rehearse the import, from TIDL's own config.", "check import.txt", status=1),
    Step("Ask for the config that cures it.", "fix import.txt --min-sqnr 25 -o fixed.txt"),
    Step("Count the boxes of the float model that the new config finds.", "eval fixed.txt"),
]


def layer(name: str, kind: str, bottoms: list[str], settings: str = "") -> str:
    wiring = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
    return f'layer {{ name: "{name}" type: "{kind}" {wiring} top: "{name}" {settings} }}\n'


def convolution(name: str, bottom: str, filters: Floats, more: str = "") -> str:
    count, _, size, _ = filters.shape
    settings = f"num_output: {count} kernel_size: {size} pad: {size // 2} bias_term: false {more}"
    return layer(name, "Convolution", [bottom], f"convolution_param {{ {settings} }}")


def prototxt(filters: dict[str, Floats]) -> str:
    text = f'input: "data" input_shape {{ dim: [1, 3, {SIDE}, {SIDE}] }}\n'
    features = "data"
    for name, more in [("conv1", "stride: 2"), ("conv2/dw", "stride: 2 group: 8"), ("conv2", "")]:
        text += convolution(name, features, filters[name], more)
        features = f"{name}/relu"
        text += layer(features, "ReLU", [name])

    for head in ("loc", "conf"):
        text += convolution(head, features, filters[head])
        text += layer(f"{head}/perm", "Permute", [head], "permute_param { order: [0, 2, 3, 1] }")
    rows = "reshape_param { shape { dim: [0, -1, 3] } }"
    return (
        text
        + layer("boxes", "Flatten", ["loc/perm"])
        + layer("conf/rows", "Reshape", ["conf/perm"], rows)
        + layer("conf/softmax", "Softmax", ["conf/rows"], "softmax_param { axis: 2 }")
        + layer("scores", "Flatten", ["conf/softmax"])
        + layer("priors", "PriorBox", [features, "data"], PRIORS)
        + layer("detections", "DetectionOutput", ["boxes", "scores", "priors"], DETECTION)
    )


def caffe_layer(name: str, filters: Floats) -> bytes:
    shape = b"".join(field(1, size) for size in filters.shape)
    blob = field(7, shape) + field(5, filters.astype("<f4").tobytes())
    return field(100, field(1, name) + field(7, blob))


def write_files(folder: Path) -> None:
    random = Weights()
    filters = {
        "conv1": random(8, 3, 3, 3, gain=2),
        "conv2/dw": random(8, 1, 3, 3, gain=2),
        "conv2": random(16, 8, 1, 1, gain=2),
        "loc": random(4, 16, 1, 1),
        "conf": random(3, 16, 1, 1),
    }
    # A nearly dead channel, whose folded batch normalization made its depthwise filter huge.
    filters["conv1"][0] /= 200
    filters["conv2/dw"][0] *= 200

    (folder / "ssd.prototxt").write_text(prototxt(filters))
    (folder / "ssd.caffemodel").write_bytes(b"".join(map(caffe_layer, filters, filters.values())))
    (folder / "import.txt").write_text(IMPORT_CONFIG)
    pictures = write_pictures(folder / "pictures", SIDE, [1] * 12)
    (folder / "frames.txt").write_text("".join(f"pictures/{path.name}\n" for path in pictures))


if __name__ == "__main__":
    walk_through(write_files, STEPS)
