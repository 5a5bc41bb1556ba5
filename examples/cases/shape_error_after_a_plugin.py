"""A CenterNet fails to build at an Add, four nodes after its DCNv2 plugin."""

from pathlib import Path

import numpy as np
from making import Weights, write_onnx, write_pictures
from walkthrough import Step, add_stand_in, walk_through

# The exporter could not see into the plugin, and declared 1x1 for a result that is 2x4.
NETWORK = r"""
centernet (float[1, 3, 16, 32] image) => (float[1, 2, 4, 8] heatmap)
<float[1, 4, 1, 1] dcn>
{
    stem = Conv <strides = [4, 4]> (image, stem_weights)
    fine = Relu (stem)
    down = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (fine, down_weights)
    coarse = Relu (down)

    offsets = Conv <pads = [1, 1, 1, 1]> (coarse, offset_weights)
    dcn = Plugin <name = "DCNv2", info = "{\"padding\": 1}"> (coarse, offsets, dcn_weights, zeros)
    norm = BatchNormalization (dcn, ones, zeros, zeros, ones)
    relu = Relu (norm)
    up = ConvTranspose <strides = [2, 2]> (relu, up_weights)
    merge = Add (up, fine)

    head = Conv (merge, head_weights)
    heatmap = Sigmoid (head)
}
"""

STEPS = [
    Step(
        "The builder says that an Add cannot join 1x4x2x2 and 1x4x4x8. Which node made that size?",
        "inspect centernet.onnx",
        status=1,
    ),
    Step(
        "Write the plugin as ONNX's own DeformConv, without the wrong declaration.",
        "convert centernet.onnx --opset 19 -o fixed.onnx",
    ),
    Step(
        "Run that on a stand-in for a runtime that has no plugin, against the original.",
        "check fixed.onnx --reference centernet.onnx --input pictures --scale 1/255"
        " --on 'exec:python3 stand_in.py'",
    ),
]


def write_files(folder: Path) -> None:
    random = Weights()
    weights = {
        "stem_weights": random(4, 3, 4, 4, gain=2),
        "down_weights": random(4, 4, 3, 3, gain=2),
        "offset_weights": random(27, 4, 3, 3),  # Two offsets and a mask for each of nine taps.
        "dcn_weights": random(4, 4, 3, 3, gain=4),
        "up_weights": random(4, 4, 2, 2, gain=2),
        "head_weights": random(2, 4, 1, 1),
        "ones": np.ones(4, np.float32),
        "zeros": np.zeros(4, np.float32),
    }
    write_onnx(folder / "centernet.onnx", NETWORK, weights)
    write_pictures(folder / "pictures", 32, [1] * 2)
    add_stand_in(folder)


if __name__ == "__main__":
    walk_through(write_files, STEPS)
