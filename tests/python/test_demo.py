"""The shipped example, and the demo that repairs it."""

import os

import numpy as np
from conftest import EXAMPLES, KEYPAD, output_of
from models import run_onnxruntime

KEYS = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "star", "0", "hash"]


def test_the_example_hears_every_key():
    sound = np.concatenate([np.load(KEYPAD / f"samples/key_{key}.npy") for key in KEYS])
    scores = run_onnxruntime(KEYPAD / "model.onnx", {"sound": sound})["scores"]
    assert scores.argmax(axis=1).tolist() == list(range(len(KEYS)))


def test_the_demo_finds_and_repairs_the_overflow(plumb):
    environment = {**os.environ, "PLUMB": str(plumb.program)}
    words = [EXAMPLES / "demo.sh", KEYPAD, plumb.folder / "fixed.onnx"]
    assert "overflow at level/square" in output_of(*words, env=environment)
