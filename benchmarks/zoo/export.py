"""Downloads a model by name, and writes model.onnx and samples/ for it."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from measuring import Array
from PIL import Image

from zoo.catalog import Entry
from zoo.inputs import SENTENCES, SPEECH_RATE, photographs, spoken

Sample = dict[str, Array]

# Which of the five inputs go into each sample. The first is exported with, and holds two because
# Dynamo would take a batch of one as fixed.
BATCHES = [(0, 1), (2,), (3,), (4,)]
DETECTION_SIZE = {"shortest_edge": 384, "longest_edge": 640}
OPSETS = {"TorchScript": 17, "Dynamo": 18}


class Plain(torch.nn.Module):
    """Takes and gives bare tensors, as the exporters want."""

    def __init__(self, model: Any, inputs: list[str], outputs: tuple[str, ...]) -> None:
        super().__init__()
        self.model = model
        self.inputs = inputs
        self.outputs = outputs

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        results = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(results[name] for name in self.outputs)


def picture_preparer(entry: Entry) -> Callable[[list[Image.Image]], Sample]:
    """Makes a batch of pictures into the model's inputs, as its publisher does."""
    size = {"size": DETECTION_SIZE} if entry.any_picture_size else {}
    processor = transformers.AutoImageProcessor.from_pretrained(
        entry.repository, use_fast=False, **size
    )

    def prepare(pictures: list[Image.Image]) -> Sample:
        # The processor of timm's models gives only PyTorch's tensors.
        tensors = processor(pictures, return_tensors="pt")
        return {name: tensor.numpy() for name, tensor in tensors.items()}

    return prepare


def picture_samples(entry: Entry) -> list[Sample]:
    prepare, pictures = picture_preparer(entry), photographs()
    return [prepare([pictures[i] for i in batch]) for batch in BATCHES]


def text_samples(entry: Entry) -> list[Sample]:
    tokenize = transformers.AutoTokenizer.from_pretrained(entry.repository)
    tokenize.pad_token = tokenize.pad_token or tokenize.eos_token
    texts = [[SENTENCES[i] for i in batch] for batch in BATCHES]
    return [dict(tokenize(text, padding=True, return_tensors="np")) for text in texts]


def speech_samples(entry: Entry) -> list[Sample]:
    prepare = transformers.AutoFeatureExtractor.from_pretrained(entry.repository)
    sounds = [[spoken(SENTENCES[i]) for i in batch] for batch in BATCHES]
    return [dict(prepare(each, sampling_rate=SPEECH_RATE, return_tensors="np")) for each in sounds]


def open_axes(entry: Entry, rank: int) -> dict[int, str]:
    if entry.medium == "text":
        return {0: "batch", 1: "sequence"}
    if entry.any_picture_size:
        return {0: "batch", rank - 2: "height", rank - 1: "width"}
    return {0: "batch"}


def load(entry: Entry, inputs: list[str]) -> Plain:
    # DETR would otherwise download its backbone a second time, only to overwrite it.
    settings = {"use_pretrained_backbone": False} if entry.any_picture_size else {}
    model = getattr(transformers, entry.model_class).from_pretrained(entry.repository, **settings)
    model.config.use_cache = False
    return Plain(model.get_encoder() if entry.encoder_only else model, inputs, entry.outputs).eval()


def write_model(entry: Entry, example: Sample, path: Path) -> None:
    axes = {name: open_axes(entry, array.ndim) for name, array in example.items()}
    if entry.exporter == "Dynamo":
        settings: dict[str, Any] = {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),)}
    else:
        is_by_token = entry.medium == "text" and "Classification" not in entry.model_class
        output_axes = open_axes(entry, 0) if is_by_token else {0: "batch"}
        all_axes = axes | dict.fromkeys(entry.outputs, output_axes)
        settings = {"dynamo": False, "dynamic_axes": all_axes}
    with torch.no_grad():
        torch.onnx.export(
            load(entry, list(example)),
            tuple(torch.from_numpy(array) for array in example.values()),
            str(path),
            input_names=list(example),
            output_names=list(entry.outputs),
            opset_version=OPSETS[entry.exporter],
            verbose=False,
            **settings,
        )


def export(entry: Entry, folder: Path) -> None:
    """The folder appears only once it is complete."""
    make = {"pictures": picture_samples, "text": text_samples, "speech": speech_samples}
    samples = make[entry.medium](entry)
    draft = folder.with_name(folder.name + ".part")
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "samples").mkdir(parents=True)
    for index, sample in enumerate(samples):
        np.savez(draft / "samples" / f"{index}.npz", allow_pickle=False, **sample)
    write_model(entry, samples[0], draft / "model.onnx")
    draft.rename(folder)
