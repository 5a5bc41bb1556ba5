"""Exports the encoder of Google's Flan-T5-small as ONNX, with some prompts to check it on.

python export.py t5      writes t5/model.onnx and t5/samples
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer, T5EncoderModel

NAME = "google/flan-t5-small"

PROMPTS = [
    "Translate to German: The ferry leaves at seven, but only if the fog has lifted by then.",
    "Is it raining?",
    "Answer yes or no: can a heron swim?",
    "Summarize: After the storm took down the power lines, the village school held its lessons "
    "outdoors for nine days, and the children asked whether they might stay until the summer.",
    "What is 17 times 23?",
    "Is this review positive or negative? The soup was cold, and so was the welcome.",
    "Name a fruit.",
    "Correct the grammar: she don't know where the keys is.",
]


class Encoder(torch.nn.Module):
    """Takes and gives bare tensors, as the exporter wants."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = T5EncoderModel.from_pretrained(NAME).encoder

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.encoder(input_ids, attention_mask).last_hidden_state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    (folder / "samples").mkdir(parents=True, exist_ok=True)

    tokenize = AutoTokenizer.from_pretrained(NAME)
    for index, prompt in enumerate(PROMPTS):
        np.savez(folder / "samples" / f"{index}.npz", **tokenize(prompt, return_tensors="np"))

    example = tokenize(PROMPTS[:2], padding=True, return_tensors="pt")
    inputs, outputs = ["input_ids", "attention_mask"], ["embeddings"]
    # The tracing exporter names each node after its submodule, but warns at length that it is old.
    warnings.simplefilter("ignore")
    torch.onnx.export(
        Encoder().eval(),
        tuple(example[name] for name in inputs),
        folder / "model.onnx",
        input_names=inputs,
        output_names=outputs,
        dynamic_axes={name: {0: "batch", 1: "length"} for name in inputs + outputs},
        opset_version=17,
        dynamo=False,
    )
    print(f"Wrote {folder / 'model.onnx'}, and {len(PROMPTS)} samples in {folder / 'samples'}.")


if __name__ == "__main__":
    main()
