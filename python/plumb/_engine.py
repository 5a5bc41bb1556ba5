"""A model that is ready to run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from plumb import _core
from plumb._arrays import DTYPES, Array, from_core, to_core
from plumb._devices import Device
from plumb._errors import Error
from plumb._generator import Generator, Prompt
from plumb._options import Pictures, Request
from plumb._reports import Report
from plumb._samples import FilePath
from plumb._text import Tokenizer, continuation, encode, tokenizer_of


@dataclass(frozen=True)
class Binding:
    """This is an input or output. An open size is its name, or None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    """If the rank is open too, the shape is None."""

    def __repr__(self) -> str:
        sizes = ["..."] if self.shape is None else self.shape
        listed = ", ".join("?" if size is None else str(size) for size in sizes)
        return f"{self.name}: {self.dtype}[{listed}]"


def binding_of(name: str, number: int, sizes: list[int] | None, symbols: list[str]) -> Binding:
    if sizes is None:
        return Binding(name, DTYPES[number], None)
    pairs = zip(sizes, symbols, strict=True)
    shape = tuple(size if size >= 0 else symbol or None for size, symbol in pairs)
    return Binding(name, DTYPES[number], shape)


class Engine:
    """An engine never changes, and threads may share it. It survives `fork` on the CPU, but not on
    a GPU. The GIL is released during all work. By default one call uses every CPU, and calls that
    overlap it use one each; `threads=N` gives every call N.

    On a GPU, arrays stay in the host's memory. Such an engine raises after `fork`, so start workers
    with `spawn`.
    """

    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    notes: list[str]
    pictures: Pictures
    device: Device
    report: Report | None
    """This is its check, if it was made with data."""

    def __init__(self, core: _core.Engine, request: Request, report: Report | None = None) -> None:
        self.inputs = tuple(binding_of(*binding) for binding in core.inputs())
        self.outputs = tuple(binding_of(*binding) for binding in core.outputs())
        self.notes = core.notes()
        self.pictures = Pictures(**core.pictures())
        self.device = Device(*core.device())
        self.report = report
        self._core = core
        # The core calls operators, but does not keep them alive.
        self._plugins = request.get("plugins")
        self._input_types = {binding.name: binding.dtype for binding in self.inputs}
        self._output_names = [binding.name for binding in self.outputs]
        self._threads = threads = _core.threads(request)
        # Calls that overlap already use several CPUs, so by default only the first spreads out.
        self._first_runner = [_core.Runner(core, threads)]
        self._further_runners: list[_core.Runner] = []
        self._further_threads = threads or 1

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Takes a dict of NumPy arrays or DLPack CPU tensors, and gives new arrays. No type is
        converted. Each input must have its binding's type. The types that NumPy lacks are those of
        `ml_dtypes`: bfloat16, float8_e4m3fn, float8_e5m2, int4 and uint4.

        A dense array is read where it lies, even if it is read-only. One that is strided, in
        Fortran order, unaligned or byte-swapped is copied first. You may keep and change the
        outputs.
        """
        if not isinstance(inputs, dict | Mapping):
            example = ", ".join(f"{name!r}: array" for name in self._input_types)
            raise Error(f"run takes a dict, {{{example}}}, but was given {type(inputs).__name__}")
        packed = {
            str(name): to_core(value, f"input '{name}'", self._input_types.get(name))
            for name, value in inputs.items()
        }
        runner, home = self._take_runner()
        try:
            results = runner.run(packed)
        finally:
            home.append(runner)
        return dict(zip(self._output_names, map(from_core, results), strict=True))

    def generator(self) -> Generator:
        """Runs a language model token by token, for your own sampling."""
        return Generator(_core.Generator(self._core, self._threads), self)

    @overload
    def generate(
        self, prompt: str, count: int, *, tokenizer: Tokenizer, stop_tokens: Iterable[int] = ()
    ) -> str: ...

    @overload
    def generate(self, prompt: Prompt, count: int, *, stop_tokens: Iterable[int] = ()) -> Array: ...

    def generate(
        self,
        prompt: str | Prompt,
        count: int,
        *,
        tokenizer: Tokenizer | None = None,
        stop_tokens: Iterable[int] = (),
    ) -> str | Array:
        """Continues token ids, or a text with a `tokenizer`, by the likeliest tokens.

        It ends after `count` tokens, or at one of `stop_tokens`. Token ids give an array of batch x
        count, and a text gives the new text.
        """
        if tokenizer is None:
            if isinstance(prompt, str):
                raise Error('a text needs its model\'s tokenizer, as in tokenizer="tokenizer.json"')
            return self.generator().generate(prompt, count, stop_tokens)
        own = tokenizer_of(tokenizer)
        ids = encode(own, prompt)
        tokens = self.generator().generate(ids, count, stop_tokens)
        return continuation(own, ids[0].tolist(), tokens[0].tolist())

    def save(self, path: FilePath) -> list[str]:
        """Writes a `.plumb` or `.onnx` file, and returns notes on what ONNX cannot express.

        The file is written whole or not at all.
        """
        return self._core.save(path)

    def serialize(self) -> bytes:
        """Gives the bytes of its engine file."""
        return self._core.serialize()

    def _take_runner(self) -> tuple[_core.Runner, list[_core.Runner]]:
        """Gives one that no other call is using, and the list to which it goes back."""
        for home in (self._first_runner, self._further_runners):
            try:
                return home.pop(), home
            except IndexError:
                continue
        return _core.Runner(self._core, self._further_threads), self._further_runners

    def __repr__(self) -> str:
        lines = ["plumb.Engine"]
        lines += [f"  input   {binding}" for binding in self.inputs]
        lines += [f"  output  {binding}" for binding in self.outputs]
        if self.device.kind != "cpu":
            lines += [f"  device  {self.device.id}, {self.device.name}"]
        if self.report is not None:
            lines += ["", str(self.report)]
        return "\n".join(lines)
