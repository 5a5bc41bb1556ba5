"""Text in place of token ids, through the `tokenizers` package."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from plumb._arrays import Array
from plumb._errors import Error

Tokenizer: TypeAlias = str | os.PathLike[str] | Any
"""This is a tokenizer.json or its folder, a tokenizers.Tokenizer, or a fast tokenizer of
transformers.
"""


def _read(path: Path) -> Any:
    try:
        import tokenizers
    except ImportError as error:
        raise Error("text needs the `tokenizers` package; `pip install tokenizers`") from error
    path = path / "tokenizer.json" if path.is_dir() else path
    try:
        # A file keeps whatever its last user set, which would cut a prompt short or pad it.
        settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        return tokenizers.Tokenizer.from_str(json.dumps(settings))
    except Exception as error:  # It raises nothing more specific.
        raise Error(f"cannot read the tokenizer {path}: {error}") from error


def tokenizer_of(given: Tokenizer) -> Any:
    is_path = isinstance(given, str | os.PathLike)
    tokenizer = _read(Path(given)) if is_path else getattr(given, "backend_tokenizer", given)
    # From version 1 of the package, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def encode(tokenizer: Any, text: object) -> Array:
    """The text's tokens, as 1 x length."""
    if not isinstance(text, str):
        raise Error(f"with a tokenizer, each sample is a text; found {text!r:.60}")
    encoding = tokenizer.encode(text)
    ids = np.array(encoding.ids, np.int64)[np.array(encoding.attention_mask, bool)]
    if ids.size == 0:
        raise Error(f"the text {text!r:.60} has no tokens")
    return ids[None]


def samples_of(texts: str | Iterable[str], given: Tokenizer) -> list[Array]:
    tokenizer = tokenizer_of(given)
    is_one = isinstance(texts, str) or not isinstance(texts, Iterable)
    return [encode(tokenizer, text) for text in ([texts] if is_one else texts)]


def continuation(tokenizer: Any, prompt: list[int], tokens: list[int]) -> str:
    """The text that the tokens add. By themselves, some decode without their leading space."""
    before: str = tokenizer.decode(prompt)
    whole: str = tokenizer.decode(prompt + tokens)
    return whole.removeprefix(before) if whole.startswith(before) else tokenizer.decode(tokens)
