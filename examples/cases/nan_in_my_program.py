"""A float16 detector is right from Python, and NaN from a C++ program."""

from pathlib import Path

import numpy as np
from making import Weights, write_onnx, write_pictures
from PIL import Image
from walkthrough import Step, walk_through

# Convolutions with SiLU, which has no upper bound, and a head of one anchor and three classes.
NETWORK = """
detector (float[1, 3, 32, 32] images) => (float[1, 64, 8] predictions)
<int64[3] cell_shape = {1, 8, 64}>
{
    stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (images, stem_weights)
    stem_gate = Sigmoid (stem)
    stem_silu = Mul (stem, stem_gate)

    stage = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (stem_silu, stage_weights)
    stage_gate = Sigmoid (stage)
    stage_silu = Mul (stage, stage_gate)

    neck = Conv (stage_silu, neck_weights)
    neck_gate = Sigmoid (neck)
    neck_silu = Mul (neck, neck_gate)

    head = Conv (neck_silu, head_weights)
    cells = Reshape (head, cell_shape)
    rows = Transpose <perm = [0, 2, 1]> (cells)
    predictions = Sigmoid (rows)
}
"""

DATA = "--input pictures --scale 1/255"
STEPS = [
    Step(
        "Compare the input that Python prepares with what the engine found in its float16 binding.",
        "diff from_python.npy from_program.npy",
        status=1,
    ),
    Step(
        "Make a float16 model whose bindings stay float32, and ask which layers TensorRT must pin.",
        f"fix yolo.onnx --precision fp16 {DATA} --for tensorrt --keep-constants -o fixed.onnx",
    ),
    Step(
        "Feed it floats, as the program does.",
        f"check fixed.onnx --reference yolo.onnx {DATA}",
    ),
]


def write_buffers(folder: Path, picture: Path) -> None:
    floats = np.asarray(Image.open(picture), np.float32).transpose(2, 0, 1)[None] / 255
    np.save(folder / "from_python.npy", floats)

    # The program's mistake: a memcpy of floats, as far as the float16 binding has room.
    binding = np.frombuffer(floats.tobytes(), np.float16, count=floats.size)
    np.save(folder / "from_program.npy", binding.reshape(floats.shape))


def write_files(folder: Path) -> None:
    random = Weights()
    weights = {
        "stem_weights": random(8, 3, 3, 3, gain=300),
        "stage_weights": random(16, 8, 3, 3, gain=300),
        "neck_weights": random(16, 16, 1, 1, gain=1 / 200),
        "head_weights": random(8, 16, 1, 1, gain=1 / 100),
    }
    write_onnx(folder / "yolo.onnx", NETWORK, weights)

    # Only the last picture is bright enough to overflow: a second fault, which Python has not met.
    pictures = write_pictures(folder / "pictures", 32, [0.4] * 7 + [1])
    write_buffers(folder, pictures[0])


if __name__ == "__main__":
    walk_through(write_files, STEPS)
