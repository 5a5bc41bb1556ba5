"""The shipped example, and the demo that repairs it."""

import os
import subprocess
from pathlib import Path

import numpy as np
from models import run_onnxruntime

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
KEYS = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "star", "0", "hash"]


def test_the_example_hears_every_key():
    sound = np.concatenate([np.load(EXAMPLES / f"keypad/samples/key_{key}.npy") for key in KEYS])
    scores = run_onnxruntime(EXAMPLES / "keypad/model.onnx", {"sound": sound})["scores"]
    assert scores.argmax(axis=1).tolist() == list(range(len(KEYS)))


def test_the_demo_finds_and_repairs_the_overflow(plumb):
    environment = {**os.environ, "PLUMB": str(plumb.program)}
    done = subprocess.run(
        [EXAMPLES / "demo.sh"], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "overflow at level/square" in done.stdout
