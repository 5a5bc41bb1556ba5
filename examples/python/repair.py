"""Finds why a small keypad-tone classifier fails in float16, repairs it, and runs the engine.

python repair.py keypad.plumb
"""

import sys
from pathlib import Path

import numpy as np

import plumb

keypad = Path(__file__).parent.parent / "keypad"
model = keypad / "model.onnx"
samples = [{"sound": np.load(path)} for path in sorted((keypad / "samples").glob("*.npy"))]

print(plumb.check(model, samples, precision="fp16"), end="\n\n")

repair = plumb.fix(model, samples, precision="fp16")
print(repair, end="\n\n")
repair.save(sys.argv[1])

engine = plumb.load(sys.argv[1])
print(engine)
print("keys:", [int(engine.run(sample)["scores"].argmax()) for sample in samples])
