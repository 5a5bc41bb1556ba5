"""Trains the demo's network, which hears which telephone key is pressed.

It takes 20 ms of 16-bit sound as it comes from the sound card, and evens out the loudness by
dividing by the root mean square. That first squares each sample, and in float16 no sample beyond
255 can be squared. The sound is synthesized here. Run this file to write model.onnx and samples/.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Floats = NDArray[np.float32]
Keys = NDArray[np.int64]

# Each key sounds the tone of its row together with the tone of its column.
KEYS = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "star", "0", "hash"]
ROW_HERTZ = np.array([697, 770, 852, 941])
COLUMN_HERTZ = np.array([1209, 1336, 1477])
SAMPLE_RATE = 8000
LENGTH = 160

HIDDEN = 96
EPSILON = 1e-3
STEPS = 1500
BATCH = 128
LEARNING_RATE = 0.1
MOMENTUM = 0.9


def record(keys: Keys, random: np.random.Generator) -> Floats:
    """Key presses from a whisper to nearly full scale, a little out of tune, with hiss."""
    each_tone = (len(keys), 2, 1)
    hertz = np.stack([ROW_HERTZ[keys // 3], COLUMN_HERTZ[keys % 3]], axis=1)[..., None]
    cycles = hertz * random.uniform(0.985, 1.015, each_tone) * np.arange(LENGTH) / SAMPLE_RATE
    tones = np.sin(2 * np.pi * (cycles + random.uniform(0, 1, each_tone)))
    sound = (random.uniform(0.5, 1, each_tone) * tones).sum(axis=1)
    sound += random.normal(0, 0.5, sound.shape)
    loudness = np.exp(random.uniform(np.log(20), np.log(8000), (len(keys), 1)))
    return np.clip(np.round(loudness * sound), -32768, 32767).astype(np.float32)


def forward(weights: dict[str, Floats], sound: Floats) -> tuple[Floats, Floats, Floats]:
    """The levelled sound, the hidden layer and the keys' scores."""
    level = sound / np.sqrt(np.mean(sound * sound, axis=1, keepdims=True) + EPSILON)
    hidden = np.maximum(level @ weights["filters.weight"] + weights["filters.bias"], 0)
    return level, hidden, hidden @ weights["keys.weight"] + weights["keys.bias"]


def gradients(weights: dict[str, Floats], sound: Floats, keys: Keys) -> dict[str, Floats]:
    """Of the mean cross-entropy."""
    level, hidden, scores = forward(weights, sound)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    at_scores = (odds / odds.sum(axis=1, keepdims=True) - np.eye(len(KEYS))[keys]) / len(keys)
    at_hidden = (at_scores @ weights["keys.weight"].T) * (hidden > 0)
    return {
        "filters.weight": level.T @ at_hidden,
        "filters.bias": at_hidden.sum(axis=0),
        "keys.weight": hidden.T @ at_scores,
        "keys.bias": at_scores.sum(axis=0),
    }


def train(random: np.random.Generator) -> dict[str, Floats]:
    weights = {
        "filters.weight": random.normal(0, 0.02, (LENGTH, HIDDEN)).astype(np.float32),
        "filters.bias": np.zeros(HIDDEN, np.float32),
        "keys.weight": random.normal(0, 0.1, (HIDDEN, len(KEYS))).astype(np.float32),
        "keys.bias": np.zeros(len(KEYS), np.float32),
    }
    velocity = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for step in range(STEPS):
        keys = random.integers(len(KEYS), size=BATCH)
        for name, gradient in gradients(weights, record(keys, random), keys).items():
            velocity[name] = MOMENTUM * velocity[name] + gradient
            weights[name] -= LEARNING_RATE * (1 - step / STEPS) * velocity[name]
    return weights


def to_onnx(weights: dict[str, Floats]) -> onnx.ModelProto:
    nodes = [
        helper.make_node("Mul", ["sound", "sound"], ["squares"], "level/square"),
        helper.make_node("ReduceMean", ["squares"], ["power"], "level/mean", axes=[1]),
        helper.make_node("Add", ["power", "epsilon"], ["safe_power"], "level/add_epsilon"),
        helper.make_node("Sqrt", ["safe_power"], ["loudness"], "level/sqrt"),
        helper.make_node("Div", ["sound", "loudness"], ["level"], "level/divide"),
        helper.make_node("Gemm", ["level", "filters.weight", "filters.bias"], ["tones"], "filters"),
        helper.make_node("Relu", ["tones"], ["hidden"], "relu"),
        helper.make_node("Gemm", ["hidden", "keys.weight", "keys.bias"], ["scores"], "keys"),
    ]
    constants = {**weights, "epsilon": np.array(EPSILON, np.float32)}
    graph = helper.make_graph(
        nodes,
        "keypad",
        [helper.make_tensor_value_info("sound", TensorProto.FLOAT, ["batch", LENGTH])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", len(KEYS)])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    random = np.random.default_rng(0)
    weights = train(random)
    keys = random.integers(len(KEYS), size=10_000)
    _, _, scores = forward(weights, record(keys, random))
    print(f"{np.mean(scores.argmax(axis=1) == keys):.1%} of 10,000 new presses are heard rightly")

    folder = Path(__file__).parent
    onnx.save(to_onnx(weights), folder / "model.onnx")
    (folder / "samples").mkdir(exist_ok=True)
    for name, sound in zip(KEYS, record(np.arange(len(KEYS)), random), strict=True):
        np.save(folder / "samples" / f"key_{name}.npy", sound[None])


if __name__ == "__main__":
    main()
