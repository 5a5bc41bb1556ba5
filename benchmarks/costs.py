"""Times whole commands, in forward passes of their model."""

import argparse
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from measuring import plumb, processor, table_heading, table_row
from networks import write_random_images


def sample_counts(description: str | None) -> list[int]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--samples", nargs="+", type=int, default=[1, 4, 16])
    return parser.parse_args().samples


def timed(verdict: str, *words: object) -> float:
    """The seconds that a whole command takes, from reading the model to writing the result."""
    start = time.perf_counter()
    report = plumb(*words)
    if report["verdict"] != verdict:
        raise SystemExit(f"plumb {words[0]} gave '{report['verdict']}', and not '{verdict}'")
    return time.perf_counter() - start


def print_costs(
    model: Path, commands: Mapping[str, tuple[str, Sequence[object]]], counts: Sequence[int]
) -> None:
    """A table of what commands cost in forward passes of `model`, on so many random pictures.

    Each has a title, the verdict that it must give, and its words without the data.
    """
    bench = plumb("bench", model)
    forward = bench["latency_ms"]["median"] / 1e3
    print(f"{processor()}, {bench['threads']} threads: a pass takes {forward * 1e3:.0f} ms\n")
    titles = [each for title in commands for each in (f"{title} (s)", "Passes a sample")]
    print(table_heading(["Samples", *titles]))
    for count in counts:
        data = model.parent / f"samples_{count}"
        write_random_images(data, count)
        cells: list[object] = [count]
        for verdict, words in commands.values():
            seconds = timed(verdict, *words, "--input", data)
            cells += [f"{seconds:.1f}", f"{seconds / forward / count:.1f}"]
        print(table_row(cells), flush=True)
