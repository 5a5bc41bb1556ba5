"""Real inputs: sentences, the photographs that scikit-image ships, and speech from eSpeak NG."""

import subprocess
import tempfile
import wave
from pathlib import Path

import numpy as np
import skimage.data
from measuring import Array
from PIL import Image

SENTENCES = [
    "The ferry leaves at seven, but only if the fog has lifted by then.",
    "Sourdough needs little more than flour, water, salt and a whole day of patience.",
    "Is it raining?",
    "After the storm took down the power lines, the village school held its lessons outdoors for "
    "nine days, and the children asked whether they might stay there until the summer.",
    "In 1969, two people walked on the Moon while a third circled above them.",
]

SPEECH_RATE = 16_000


def photographs() -> list[Image.Image]:
    names = ["chelsea.png", "astronaut.png", "coffee.png", "rocket.jpg", "motorcycle_left.png"]
    return [Image.open(Path(skimage.data.data_dir, name)).convert("RGB") for name in names]


def spoken(sentence: str) -> Array:
    """At SPEECH_RATE, from -1 to 1."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "speech.wav"))
        subprocess.run(["espeak-ng", "-w", path, sentence], check=True)
        with wave.open(path) as file:
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
            step = file.getframerate() / SPEECH_RATE
    return np.interp(np.arange(0, len(sound), step), np.arange(len(sound)), sound)
