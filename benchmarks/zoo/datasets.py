"""Many samples for a classifier, from the user's pictures or sentences."""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import TypeVar

import numpy as np
import transformers
from PIL import Image

from zoo.catalog import Entry
from zoo.export import Sample, picture_preparer

Item = TypeVar("Item")

PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png"}
SENTENCE_TOKENS = 32


def drawn(items: list[Item], count: int) -> list[Item]:
    """At random, since folders are often sorted by class, but the same each time."""
    random.Random(0).shuffle(items)
    return items[:count]


def prepared_pictures(entry: Entry, folder: Path, count: int) -> Iterator[Sample]:
    prepare = picture_preparer(entry)
    files = sorted(each for each in folder.rglob("*") if each.suffix.lower() in PICTURE_SUFFIXES)
    for file in drawn(files, count):
        with Image.open(file) as picture:
            yield prepare([picture.convert("RGB")])


def manual_sentences() -> list[str]:
    """The plain sentences of Python's reference manual, which comes with Python."""
    text = " ".join(" ".join(topics.values()).split())
    return re.findall(r"(?<=\. )[A-Z][A-Za-z ,;-]{40,200}\.", text)


def prepared_sentences(entry: Entry, file: Path | None, count: int) -> Iterator[Sample]:
    """All have one length, since a quantizer may stack the tensors of its samples."""
    tokenize = transformers.AutoTokenizer.from_pretrained(entry.repository)
    lines = file.read_text(encoding="utf-8").splitlines() if file else manual_sentences()
    shape = {"padding": "max_length", "truncation": True, "max_length": SENTENCE_TOKENS}
    for sentence in drawn(sorted({line.strip() for line in lines} - {""}), count):
        yield dict(tokenize([sentence], return_tensors="np", **shape))


def write_split(samples: Iterator[Sample], folder: Path, calibrating: int) -> int:
    """Puts the first in calibrate/ and the rest in judge/, and counts those."""
    judging = 0
    for index, sample in enumerate(samples):
        part = folder / ("calibrate" if index < calibrating else "judge")
        part.mkdir(exist_ok=True)
        np.savez(part / f"{index:06}.npz", allow_pickle=False, **sample)
        judging += index >= calibrating
    return judging
