"""Data: files, or samples in memory."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from plumb._arrays import Array, ToCore, as_array, to_core
from plumb._errors import Error

FilePath: TypeAlias = str | os.PathLike[str]
Sample: TypeAlias = Mapping[str, Any] | Array
Data: TypeAlias = FilePath | Sample | Iterable[FilePath] | Iterable[Sample]
"""`data` is a path as [`--input`](data.md) takes it, one sample, or an iterable of either. A sample
is a dict of arrays by input name, or one array with its batch axis.
"""

# Paths, or a count of samples and a function that gives one.
CoreData: TypeAlias = list[FilePath] | tuple[int, Callable[[int], dict[str, ToCore]]]

# What the core takes for the name of a model's only input.
ONLY_INPUT = ""


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_sample(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "__dlpack__")


def packed_sample(sample: Any, index: int) -> dict[str, ToCore]:
    if not is_sample(sample):
        raise Error(
            f"sample {index} is a {type(sample).__name__}, but must be a dict of arrays by input "
            "name, or an array for a model with one input"
        )
    if not isinstance(sample, Mapping):
        return {ONLY_INPUT: to_core(sample, f"sample {index}")}
    return {str(name): to_core(sample[name], f"sample {index}: input '{name}'") for name in sample}


def kept(item: Any, index: int) -> Any:
    """A copy, since a generator may use its arrays again for the next sample."""
    if isinstance(item, Mapping):
        return {name: as_array(item[name], f"sample {index}").copy() for name in item}
    return as_array(item, f"sample {index}").copy() if is_sample(item) else item


def data_of(data: Any) -> CoreData:
    items: Sequence[Any]
    if is_path(data) or is_sample(data):
        items = [data]
    elif hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        items = data
    elif isinstance(data, Iterable):
        # Each sample is run many times, and an iterator can be read only once.
        items = [kept(item, index) for index, item in enumerate(data)]
    else:
        raise Error(f"data is a path, a sample or an iterable of either; found {data!r:.80}")
    if len(items) == 0:
        raise Error("the data has no samples; is it a generator that has been used up?")
    if is_path(items[0]):
        return [items[index] for index in range(len(items))]
    return len(items), lambda index: packed_sample(items[index], index)
