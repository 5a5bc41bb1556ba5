"""Language models, token by token."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from plumb import _core
from plumb._arrays import Array, ToCore, as_array, from_core, to_core
from plumb._errors import Error
from plumb._samples import ONLY_INPUT

Prompt: TypeAlias = Sequence[int] | Array | Mapping[str, Any]
"""A prompt is token ids, a batch of them, or a dict with those and a mask or an encoder's result.
"""


def packed_tokens(tokens: Any, what: str) -> ToCore:
    ids = np.asarray(tokens) if isinstance(tokens, int | Sequence) else as_array(tokens, what)
    if ids.size == 0 or ids.dtype.kind not in "iu":
        raise Error(f"{what} must be token ids, and at least one; found {tokens!r:.60}")
    return to_core(np.atleast_2d(ids), what)


def packed_prompt(prompt: Prompt) -> dict[str, ToCore]:
    if not isinstance(prompt, Mapping):
        return {ONLY_INPUT: packed_tokens(prompt, "the prompt")}
    return {str(name): to_core(prompt[name], f"input '{name}'") for name in prompt}


class Generator:
    """It keeps a decoder's cache for one sequence or batch, on one thread."""

    def __init__(self, core: _core.Generator, owner: object) -> None:
        self._core = core
        self._owner = owner  # It keeps the engine's operators alive.

    @property
    def length(self) -> int:
        """It has read this many tokens."""
        return self._core.length()

    def start(self, prompt: Prompt) -> Array:
        """Begins a sequence, and gives the next token's logits, batch x vocabulary."""
        return from_core(self._core.start(packed_prompt(prompt)))

    def append(self, tokens: int | Sequence[int] | Array) -> Array:
        """Reads further tokens, and gives the next logits.

        The tokens are one id, a list of them, or an array of batch x count.
        """
        return from_core(self._core.append(packed_tokens(tokens, "the tokens")))

    def generate(self, prompt: Prompt, count: int, stop_tokens: Iterable[int] = ()) -> Array:
        """Gives the likeliest tokens, batch x count.

        A row ends with one of `stop_tokens`, which is then repeated until all rows have ended.
        """
        return from_core(self._core.generate(packed_prompt(prompt), count, list(stop_tokens)))
