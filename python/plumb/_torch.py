"""A PyTorch module as the reference. PyTorch is imported only by those who pass one."""

import inspect
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, TypeAlias

from plumb._arrays import FromCore, ToCore, from_core, to_core
from plumb._errors import Error

Recorded: TypeAlias = tuple[str, str, str, ToCore]
"""A tensor's name, its submodule's name and class, which an output lacks, and its values."""


def is_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def tensors_in(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """In the order in which the exporters flatten them, each with the key that leads to it."""
    if isinstance(value, sys.modules["torch"].Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from tensors_in(item, str(key))
    elif isinstance(value, tuple | list):
        keys = getattr(value, "_fields", [""] * len(value))
        for key, item in zip(keys, value, strict=True):
            yield from tensors_in(item, key)


def copy_of(tensor: Any) -> ToCore:
    """A copy, since a later layer may work in place."""
    values = tensor.detach().cpu()
    values = values.float() if values.is_floating_point() else values
    return to_core(values.numpy().copy(), "the reference")


class Recorder:
    """Keeps what enters and leaves each submodule. What enters shows the functions before it."""

    def __init__(self, module: Any) -> None:
        self.names = {each: name for name, each in module.named_modules()}
        self.names[module] = type(module).__name__
        self.running = [module]
        self.recorded: list[Recorded] = []
        self.versions: dict[int, tuple[Any, int]] = {}
        self.counts: Counter[str] = Counter()

    def enter(self, submodule: Any, arguments: Any) -> None:
        self.keep(arguments, f"input of {self.names[submodule]}", self.running[-1])
        self.running.append(submodule)

    def leave(self, submodule: Any, _arguments: Any, results: Any) -> None:
        self.keep(results, f"result of {self.names[submodule]}", self.running.pop())

    def keep(self, values: Any, name: str, maker: Any) -> None:
        for _, tensor in tensors_in(values):
            _, version = self.versions.get(id(tensor), (None, None))
            if tensor.is_floating_point() and version != tensor._version:
                self.versions[id(tensor)] = (tensor, tensor._version)
                self.counts[name] += 1
                unique = name if self.counts[name] == 1 else f"{name} ({self.counts[name]})"
                self.recorded.append(
                    (unique, self.names[maker], type(maker).__name__, copy_of(tensor))
                )


class ModuleReference:
    """Runs the module for the core, as for inference, and leaves it as it was."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __call__(self, inputs: dict[str, FromCore], with_layers: bool) -> list[Recorded]:
        torch = sys.modules["torch"]
        recorder = Recorder(self.module)
        with ExitStack() as undo, torch.no_grad():
            for each in self.module.modules():
                undo.callback(setattr, each, "training", each.training)
                each.training = False
                is_scripted = isinstance(each, torch.jit.ScriptModule)
                if with_layers and each is not self.module and not is_scripted:
                    undo.callback(each.register_forward_pre_hook(recorder.enter).remove)
                    undo.callback(each.register_forward_hook(recorder.leave).remove)
            results = self.run({name: self.tensor_of(each) for name, each in inputs.items()})
        outputs = [(name, "", "", copy_of(tensor)) for name, tensor in tensors_in(results)]
        return recorder.recorded + outputs

    def tensor_of(self, packed: FromCore) -> Any:
        tensor = sys.modules["torch"].from_numpy(from_core(packed))
        weights = next((p for p in self.module.parameters() if p.is_floating_point()), None)
        if weights is None:
            return tensor
        return tensor.to(weights.device, weights.dtype if tensor.is_floating_point() else None)

    def run(self, inputs: dict[str, Any]) -> Any:
        """By keyword if the model's inputs are named after the parameters, and else in order."""
        try:
            parameters = inspect.signature(self.module.forward).parameters.keys()
        except ValueError:  # A scripted module has no signature.
            parameters = {}.keys()
        try:
            if inputs.keys() <= parameters:
                return self.module(**inputs)
            return self.module(*inputs.values())
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            given = ", ".join(f"{name} {tuple(each.shape)}" for name, each in inputs.items())
            raise Error(
                f"the reference fails on the model's inputs, {given}: {error}. "
                "Wrap it in a module that takes them as the model does"
            ) from error
