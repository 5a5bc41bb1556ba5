"""Measures plumb beside ONNX Runtime, OpenVINO, MNN and ncnn, and prints Markdown tables.

The networks are published ones, at a batch of one. Each runtime has a process of its own, and its
results are checked before it is timed. The runtimes take turns, round after round, so that a busy
spell on the machine falls on all of them. Each time is the median of the rounds' medians. The exit
status is 1 if plumb's results are wrong. It needs the environment of `make zoo`.

The judge is ONNX Runtime with its rewriting turned off, and every runtime is set to compute in
float32. A peer whose results are rough is timed and marked, and one that is wrong, or cannot
convert the network, is shown as such. In the table of loading, plumb's figures are those of the
whole program. The peers' leave out Python and their imports, and MNN and ncnn start from files that
were converted beforehand. In the table of INT8, the peers run plumb's Q/DQ graph, though a file
from a peer's own quantizer may suit it better.

Run it on an idle machine, and compare times only within a row.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from measuring import (
    Array,
    PlumbError,
    plumb,
    plumb_outputs,
    processor,
    sqnr_db,
    table_heading,
    table_row,
)
from runtimes.peer import MODULES, WARM_UP_RUNS, PeerError, Start, peer_named, started
from zoo.fixed import Network, fixed

NETWORKS = [
    "resnet-18",
    "resnet-50",
    "mobilenet-v3-small",
    "efficientnet-b0",
    "deit-tiny",
    "distilbert-sst2",
    "detr",
]
SLOW_TO_QUANTIZE = ["detr"]  # It takes longer than all the rest, so its INT8 must be asked for.
INTEGER_PEERS = ["ONNX Runtime", "OpenVINO"]  # The others have quantizers and forms of their own.

AGREEMENT_DB = 80  # Sums in float32 reach this in any order, and 16-bit floats do not.
ROUGH_DB = 40  # A peer may fall to this, as by approximating a function.
SLACK_DB = 6  # Two INT8 runs that break ties differently are seldom further apart.
FEWEST_RUNS = 3
STARTS = 3


@dataclass
class Entrant:
    """One runtime on one file. It has a `problem`, which its cell shows, or else gets times."""

    outputs: Callable[[Path], list[Array]] = lambda _: []
    median_ms: Callable[[int], float] = lambda _: 0
    problem: str = ""
    remark: str = ""
    rounds_ms: list[float] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return statistics.median(self.rounds_ms)

    @property
    def cell(self) -> str:
        return self.problem or f"{self.ms:.{2 if self.ms < 10 else 1}f}{self.remark}"


def bench(network: Network, file: Path, threads: int, runs: int, warm_up: int) -> dict[str, Any]:
    flags = ("--threads", threads, "--runs", runs, "--warm-up", warm_up)
    return plumb("bench", file, "--input", network.sample, *flags)


def plumb_entrant(network: Network, file: Path, threads: int) -> Entrant:
    def outputs(sample: Path) -> list[Array]:
        by_name = plumb_outputs(file, sample, "--threads", threads)
        return [by_name[name] for name in network.entry.outputs]

    return Entrant(
        outputs,
        lambda runs: bench(network, file, threads, runs, WARM_UP_RUNS)["latency_ms"]["median"],
    )


def explained(name: str, network: Network, problem: str, error: PeerError) -> str:
    print(f"{name} {problem} {network.name}: {error}", file=sys.stderr)
    return problem


@cache
def converted_file(name: str, network: Network) -> Path | None:
    try:
        return peer_named(name).convert(network)
    except PeerError as error:
        explained(name, network, "cannot convert", error)
        return None


def peer_entrant(
    stack: ExitStack, name: str, network: Network, file: Path | None, threads: int
) -> Entrant:
    if file is None:
        return Entrant(problem="cannot convert")
    try:
        process = stack.enter_context(started(name, network, file, threads))
    except PeerError as error:
        return Entrant(problem=explained(name, network, "cannot run", error))
    return Entrant(process.outputs, process.median_ms)


def stacked(outputs: Callable[[Path], list[Array]], samples: list[Path]) -> list[Array]:
    """Each output, for all the samples."""
    return [np.stack(each) for each in zip(*map(outputs, samples), strict=True)]


def reference(network: Network, file: Path, samples: list[Path]) -> list[Array]:
    """By ONNX Runtime, with none of its rewriting."""
    from runtimes import with_onnxruntime

    run = with_onnxruntime.load(network, file, threads=1, as_written=True)
    return stacked(lambda sample: run(np.load(sample)), samples)


def least_db(expected: list[Array], actual: list[Array]) -> float:
    return min(sqnr_db(*pair) for pair in zip(expected, actual, strict=True))


def verify(
    entrants: Iterable[Entrant],
    samples: list[Path],
    expected: list[Array],
    mark_db: float,
    rough_db: float | None = None,
) -> None:
    """One that reaches only `rough_db` is still timed, and its cell says how near it came."""
    for each in (entrant for entrant in entrants if not entrant.problem):
        db = least_db(expected, stacked(each.outputs, samples))
        if db < (mark_db if rough_db is None else rough_db):
            each.problem = f"wrong ({db:.0f} dB)"
        elif db < mark_db:
            each.remark = f" ({db:.0f} dB)"


def take_turns(entrants: Iterable[Entrant], options: argparse.Namespace) -> None:
    right = [each for each in entrants if not each.problem]
    slowest_ms = max((each.median_ms(1) for each in right), default=1)
    runs = max(FEWEST_RUNS, round(1e3 * options.seconds / slowest_ms))
    for _ in range(options.rounds):
        for each in right:
            each.rounds_ms.append(each.median_ms(runs))


def lead(own: Entrant, others: Iterable[Entrant]) -> float | None:
    """The time of the fastest of the others over this one's."""
    times = [each.ms for each in others if not each.problem]
    return min(times) / own.ms if times and not own.problem else None


def shown(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}"


def print_latencies(networks: list[Network], options: argparse.Namespace) -> bool:
    print(
        "\n## FP32 latency\n\nMilliseconds. Speed is the fastest peer's time over plumb's.\n"
        f"A result that is right to under {AGREEMENT_DB} dB has that ratio beside its time.\n"
    )
    print(table_heading(["Network", "Threads", "plumb", *options.peers, "Speed"]))
    speeds, is_right = [], True
    for network in networks:
        files = {name: converted_file(name, network) for name in options.peers}
        expected = reference(network, network.model, [network.sample])
        for threads in options.threads:
            with ExitStack() as stack:
                own = plumb_entrant(network, network.model, threads)
                peers = [peer_entrant(stack, name, network, files[name], threads) for name in files]
                verify([own], [network.sample], expected, AGREEMENT_DB)
                verify(peers, [network.sample], expected, AGREEMENT_DB, ROUGH_DB)
                take_turns([own, *peers], options)
            speeds.append(lead(own, peers))
            is_right &= not own.problem
            cells = [each.cell for each in (own, *peers)]
            print(table_row([network.name, threads, *cells, shown(speeds[-1])]), flush=True)
    if known := [speed for speed in speeds if speed]:
        print(f"\nThe geometric mean of Speed is {statistics.geometric_mean(known):.2f}.")
    return is_right


def start_plumb(network: Network, threads: int) -> Start:
    """The whole command, less its one timed run, which is its second."""
    start = time.perf_counter()
    report = bench(network, network.model, threads, runs=1, warm_up=0)
    whole_ms = 1e3 * (time.perf_counter() - start)
    return Start(whole_ms - report["latency_ms"]["median"], report["peak_memory_bytes"])


def start_peer(name: str, network: Network, file: Path, threads: int) -> Start:
    with started(name, network, file, threads) as process:
        return process.start


def start_cell(start: Callable[[], Start], count: int) -> str:
    try:
        starts = [start() for _ in range(count)]
    except PeerError:
        return "cannot run"
    milliseconds = statistics.median(each.milliseconds for each in starts)
    peak_bytes = statistics.median(each.peak_bytes for each in starts)
    return f"{milliseconds:.0f} / {peak_bytes / 1e6:.0f}"


def print_starts(networks: list[Network], options: argparse.Namespace) -> bool:
    threads, count = options.threads[-1], min(options.rounds, STARTS)
    print(
        "\n## Loading and memory\n\nMilliseconds / peak MB, in a fresh process, from the file to"
        f" the first result, on {threads} thread(s).\nMNN and ncnn start from their converted"
        " files. plumb's figures are its whole process's;\nthe peers' leave out Python and the"
        " import of their libraries.\n"
    )
    print(table_heading(["Network", "ONNX file (MB)", "plumb", *options.peers]))
    for network in networks:
        cells = [start_cell(partial(start_plumb, network, threads), count)]
        for name in options.peers:
            file = converted_file(name, network)
            cells.append(
                start_cell(partial(start_peer, name, network, file, threads), count)
                if file
                else "cannot convert"
            )
        megabytes = f"{network.model.stat().st_size / 1e6:.0f}"
        print(table_row([network.name, megabytes, *cells]), flush=True)
    return True


def quantize(network: Network, folder: Path) -> tuple[Path, Path]:
    """plumb's default INT8, as an engine file and as the same graph in Q/DQ form."""
    engine, quantized = folder / "int8.plumb", folder / "int8.onnx"
    # Speed is wanted even of a network that so few samples calibrate badly.
    flags = ("--precision", "int8", "--calibrate", network.sample.parent, "--force")
    plumb("build", network.model, *flags, "-o", engine)
    plumb("convert", engine, "-o", quantized)
    return engine, quantized


def print_integer_rows(network: Network, folder: Path, options: argparse.Namespace) -> bool:
    engine, quantized = quantize(network, folder)
    expected = reference(network, network.model, network.samples)
    file_db = least_db(expected, reference(network, quantized, network.samples))
    is_right = True
    for threads in options.threads:
        with ExitStack() as stack:
            floats, own = (plumb_entrant(network, x, threads) for x in (network.model, engine))
            peers = [peer_entrant(stack, x, network, quantized, threads) for x in INTEGER_PEERS]
            verify([floats], [network.sample], [each[:1] for each in expected], AGREEMENT_DB)
            verify([own, *peers], network.samples, expected, file_db - SLACK_DB)
            take_turns([floats, own, *peers], options)
        is_right &= not floats.problem and not own.problem
        cells = [floats.cell, own.cell, shown(lead(own, [floats])), *(x.cell for x in peers)]
        print(table_row([network.name, threads, *cells, shown(lead(own, peers))]), flush=True)
    return is_right


def print_integers(networks: list[Network], options: argparse.Namespace) -> bool:
    print(
        "\n## INT8 latency\n\nMilliseconds. The peers run the Q/DQ form of plumb's default INT8."
        f" Each result is as near to FP32,\nwithin {SLACK_DB} dB, as that file's when it is run in"
        " floats. Speed is the faster peer's time over plumb's.\n"
    )
    titles = ["Network", "Threads", "plumb FP32", "plumb INT8", "Gain", *INTEGER_PEERS, "Speed"]
    print(table_heading(titles))
    wanted = [each for each in networks if options.networks or each.name not in SLOW_TO_QUANTIZE]
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [print_integer_rows(network, Path(folder), options) for network in wanted]
    return all(verdicts)


TABLES = {"latency": print_latencies, "loading": print_starts, "int8": print_integers}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS)
    parser.add_argument("--peers", nargs="+", choices=MODULES, default=list(MODULES))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--seconds", type=float, default=0.25, help="the length of the slowest runtime's turn"
    )
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    networks = [fixed(name) for name in options.networks or NETWORKS]
    versions = ", ".join(f"{name} {peer_named(name).version()}" for name in options.peers)
    print(f"{processor()}; {versions}")
    verdicts = [TABLES[table](networks, options) for table in options.tables]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except PlumbError as error:
        sys.exit(str(error))
