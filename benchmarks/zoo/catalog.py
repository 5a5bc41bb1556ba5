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
    is_transformer: bool = False  # Only for CLASSIFIERS, since NNCF has to be told.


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


def from_timm(name: str, is_transformer: bool = False) -> Entry:
    wrapper = "TimmWrapperForImageClassification"
    return Entry(
        f"timm/{name}", wrapper, "pictures", "TorchScript", LOGITS, is_transformer=is_transformer
    )


# Those that benchmarks/quantizing.py quantizes, and benchmarks/peers.py times.
CLASSIFIERS = {
    "resnet-18": from_timm("resnet18.a1_in1k"),
    "mobilenet-v3-small": from_timm("mobilenetv3_small_100.lamb_in1k"),
    "efficientnet-b0": from_timm("efficientnet_b0.ra_in1k"),
    "deit-tiny": from_timm("deit_tiny_patch16_224.fb_in1k", is_transformer=True),
    "distilbert-sst2": Entry(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "DistilBertForSequenceClassification",
        "text",
        "TorchScript",
        LOGITS,
        is_transformer=True,
    ),
}
