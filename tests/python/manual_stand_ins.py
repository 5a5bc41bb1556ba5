"""The files and programs that the manual's commands name, in small forms that need no network."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import detectors
import numpy as np
from conftest import EXAMPLES, PROGRAM, ROOT
from decoders import VOCABULARY, Decoder, save_prompts
from manual import Reader
from models import ModelBuilder, run_onnxruntime
from PIL import Image
from plugin_models import upsampling_model

SIDE = 16

# With a Python that has PyTorch and transformers, the published Flan-T5 is exported and used.
EXPORTING_PYTHON = os.environ.get("MANUAL_PYTHON")

RUN_PYTHON = f'exec "{sys.executable}" "$@"'
EXPORT_T5 = f'exec "{EXPORTING_PYTHON}" "$@"' if EXPORTING_PYTHON else 'exec mv small_t5 "$2"'

# What would download, build or log in only makes sure that its arguments exist.
# tests/packages installs with the real pip.
PROGRAMS = {
    "plumb": f'exec "{PROGRAM}" "$@"',
    "python": f'if [ "$1" = examples/flan_t5/export.py ]; then {EXPORT_T5}; fi; {RUN_PYTHON}',
    "python3": RUN_PYTHON,
    "pip": f'for last; do :; done; cd "{ROOT}" && test -e "$last"',
    "make": f'exec "{shutil.which("make")}" --dry-run -C "{ROOT}" "$@"',
    "cmake": f'[ "$1" = --build ] || exec "{shutil.which("cmake")}" "$@"',
    "optimum-cli": 'for last; do :; done; mv small_decoder "$last"',
    "scp": 'cp "$1" .',
    "ssh": 'for last; do :; done; exec sh -c "$last"',
    "trtexec": "TRTEXEC_VERSION=10.7 TRTEXEC_LOG=trtexec.log "
    f'exec "{sys.executable}" "{Path(__file__).with_name("mock_trtexec.py")}" "$@"',
}


def write_programs(folder):
    (folder / "bin").mkdir()
    for name, script in PROGRAMS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    for name in ("examples", "python", "tools"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "build").symlink_to(PROGRAM.parent)
    (folder / "docs").mkdir()


def classifier(path, reverses_channels=False):
    net = ModelBuilder()
    filters = net.random.normal(0, 0.5, (16, 3, 3, 3)).astype(np.float32)
    filters = filters[:, ::-1].copy() if reverses_channels else filters
    images = net.input("images", ["batch", 3, SIDE, SIDE])
    stem = net.op("Conv", images, filters, pads=[1, 1, 1, 1], name="stem")
    features = net.op("Relu", stem, name="features")
    pooled = net.op("Flatten", net.op("GlobalAveragePool", features))
    scores = net.op("MatMul", pooled, net.weights(16, 4), name="head")
    net.save(path, net.op("Identity", scores, name="logits"))


def tinted(random):
    """Noise around one colour, as bytes with the channels last."""
    return (random.uniform(0, 191, 3) + random.uniform(0, 64, (SIDE, SIDE, 3))).astype(np.uint8)


def save_picture(path, random):
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(tinted(random)).save(path)


def write_classifier(folder):
    """With data in each form. The labels of val/ are the float model's own answers."""
    classifier(folder / "model.onnx")
    classifier(folder / "converted.onnx", reverses_channels=True)
    random = np.random.default_rng(0)
    for name in ("samples", "typical"):
        (folder / name).mkdir()
        for index in range(8):
            pixels = tinted(random).transpose(2, 0, 1)[None] / np.float32(255)
            np.save(folder / name / f"{index}.npy", pixels)
    for name in ("photos/0.png", "photos/1.png", "cats/tabby 1.jpg", "dogs/beagle.v2, asleep.png"):
        save_picture(folder / name, random)
    for index in range(24):
        pixels = tinted(random)
        inputs = {"images": pixels.transpose(2, 0, 1)[None] / np.float32(255)}
        label = run_onnxruntime(folder / "model.onnx", inputs)["logits"].argmax()
        (folder / "val" / str(label)).mkdir(exist_ok=True, parents=True)
        Image.fromarray(pixels).save(folder / "val" / str(label) / f"{index}.png")


def write_t5(folder):
    """Flan-T5's three faults, at nodes of the same names."""
    net = ModelBuilder()

    def normalized(x, scope):
        square = net.op("Pow", x, 2.0, name=f"/encoder/{scope}/layer_norm/Pow")
        mean = net.op("ReduceMean", square, axes=[-1])
        return net.op("Div", x, net.op("Sqrt", net.op("Add", mean, 1e-6)))

    x = net.op("Gather", net.weights(32, 16), net.input("input_ids", [1, "length"], np.int64))
    kept = net.op("Cast", net.input("attention_mask", [1, "length"], np.int64), to=1)
    hidden = net.op("Sub", 1.0, net.op("Unsqueeze", kept, [1, 2]))
    lowest = net.constant(-3.4e38, "/encoder/Constant_7_output_0")
    mask = net.op("Squeeze", net.op("Mul", hidden, lowest, name="/encoder/Mul"), [1])
    scores = net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))
    x = net.op("MatMul", net.op("Softmax", net.op("Add", scores, mask)), x)
    x = normalized(net.op("MatMul", x, net.weights(16, 16, deviation=100)), "block.1/layer.0")
    large = net.op("Mul", net.op("Tanh", net.op("MatMul", x, net.weights(16, 16))), 40_000.0)
    x = net.op("Add", large, large, name="/encoder/block.2/layer.1/Add")
    x = net.op("Div", x, net.op("ReduceMax", net.op("Abs", x), axes=[-1]), name="embeddings")
    (folder / "small_t5" / "samples").mkdir(parents=True)
    net.save(folder / "small_t5" / "model.onnx", x)
    for index in range(8):
        ids = net.random.integers(32, size=(1, 6))
        np.savez(folder / f"small_t5/samples/{index}", input_ids=ids, attention_mask=ids * 0 + 1)


def write_exported_t5(folder):
    """As `make demo-t5` leaves it."""
    write_t5(folder)
    Reader(folder).type("python examples/flan_t5/export.py t5")


def write_decoder(folder):
    (folder / "small_decoder").mkdir()
    Decoder(late_overflow=True).save(folder / "small_decoder" / "model.onnx")
    words = {f"w{token}": token for token in range(VOCABULARY)}
    tokenizer = {
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"},
    }
    (folder / "small_decoder" / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_prompts(folder / "prompts", 3, 24)
    save_prompts(folder / "texts", 8, 24, seed=1)


def write_detector(folder):
    detectors.make_case(folder, "yolov8", "letterbox")
    (folder / "m.onnx").rename(folder / "yolo.onnx")
    (folder / "truth.json").rename(folder / "instances.json")


def write_tidl_options(folder):
    (folder / "options.json").write_text(json.dumps({"tensor_bits": 8, "accuracy_level": 1}))


def write_custom_model(folder):
    upsampling_model(folder / "custom.onnx")


def case(name):
    """Writes the files of one of the worked cases."""

    def write(folder):
        sys.path.insert(0, str(EXAMPLES / "cases"))
        try:
            importlib.import_module(name).write_files(folder)
        finally:
            sys.path.pop(0)

    return write


# What each page needs beside the classifier.
FILES = {
    "README": [write_exported_t5],
    "tutorial": [write_t5],
    "eval": [write_detector],
    "language-models": [write_decoder],
    "runtimes": [case("wrong_after_upsampling")],
    "tidl": [case("missed_boxes_on_tidl"), write_tidl_options],
    "buffers": [case("nan_in_my_program")],
    "shape-errors": [case("shape_error_after_a_plugin"), case("wrong_after_upsampling")],
    "embedding": [write_custom_model],
}


def write_stand_ins(folder, name):
    write_programs(folder)
    write_classifier(folder)
    for write in FILES.get(name, []):
        write(folder)
