"""The models, and what each takes and gives."""

from dataclasses import dataclass
from typing import Literal

Exporter = Literal["TorchScript", "Dynamo"]
Medium = Literal["pictures", "text", "speech"]


@dataclass(frozen=True)
class Entry:
    repository: str
    model_class: str  # Its name in transformers.
    medium: Medium
    exporter: Exporter
    outputs: tuple[str, ...]
    encoder_only: bool = False
    any_picture_size: bool = False


HIDDEN = ("last_hidden_state",)
LOGITS = ("logits",)

CATALOG = {
    "resnet-50": Entry(
        "microsoft/resnet-50", "ResNetForImageClassification", "pictures", "Dynamo", LOGITS
    ),
    "vit-base": Entry(
        "google/vit-base-patch16-224", "ViTForImageClassification", "pictures", "Dynamo", LOGITS
    ),
    "detr": Entry(
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        "pictures",
        "TorchScript",
        ("logits", "pred_boxes"),
        any_picture_size=True,
    ),
    "minilm": Entry(
        "sentence-transformers/all-MiniLM-L6-v2", "BertModel", "text", "Dynamo", HIDDEN
    ),
    "gpt2": Entry("openai-community/gpt2", "GPT2LMHeadModel", "text", "Dynamo", LOGITS),
    "whisper-tiny-encoder": Entry(
        "openai/whisper-tiny", "WhisperModel", "speech", "TorchScript", HIDDEN, encoder_only=True
    ),
    "flan-t5-small-encoder": Entry(
        "google/flan-t5-small", "T5EncoderModel", "text", "TorchScript", HIDDEN
    ),
}
