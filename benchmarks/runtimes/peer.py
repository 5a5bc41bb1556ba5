"""What a runtime's module offers, and the process in which it is measured."""

import importlib
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from measuring import Array, median_ms
from zoo.fixed import Network

# Gives the network's outputs, in their order. They may last only until the next call.
Runner = Callable[[Array], list[Array]]

MODULES = {
    "ONNX Runtime": "with_onnxruntime",
    "OpenVINO": "with_openvino",
    "MNN": "with_mnn",
    "ncnn": "with_ncnn",
}
WARM_UP_RUNS = 1  # The check of the outputs has already run the network.


class PeerError(Exception):
    """A runtime cannot convert or run a network."""


class Peer(Protocol):
    def version(self) -> str: ...

    def convert(self, network: Network) -> Path:
        """The file that the runtime loads."""

    def load(self, network: Network, file: Path, threads: int) -> Runner:
        """For the CPU, with no float narrower than float32."""


@dataclass
class Start:
    """What it takes to get from a file to the first result."""

    milliseconds: float
    peak_bytes: int


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """What MNN's C++ prints would otherwise break the tables."""
    sys.stdout.flush()
    stdout = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        yield
    finally:
        os.dup2(stdout, sys.stdout.fileno())
        os.close(stdout)


@printing_to_stderr()
def peer_named(name: str) -> Peer:
    return cast(Peer, importlib.import_module(f"runtimes.{MODULES[name]}"))


def converted(network: Network, runtime: str, write: Callable[[Path], None]) -> Path:
    """The network's folder for that runtime. `write` fills it once, and it then appears whole."""
    folder, draft = network.folder / runtime, network.folder / f"{runtime}.part"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        write(draft)
        draft.rename(folder)
    return folder


def run_converter(command: Sequence[object], result: Path) -> None:
    """In the result's folder. A converter may end with 0 though it has written nothing."""
    words = list(map(str, command))
    done = subprocess.run(
        words, cwd=result.parent, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0 or not result.exists():
        last_words = " ".join((done.stdout + done.stderr).splitlines()[-2:])
        raise PeerError(f"its converter ended with {done.returncode}: {last_words}")


def memory_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def serve(pipe: Connection, name: str, network: Network, file: Path, threads: int) -> None:
    """Sends a Start. Then answers a sample with its outputs, and a number of runs with a time."""
    try:
        peer, sample = peer_named(name), np.load(network.sample)
        before, start = memory_bytes("VmRSS"), time.perf_counter()
        run = peer.load(network, file, threads)
        run(sample)
        pipe.send(Start(1e3 * (time.perf_counter() - start), memory_bytes("VmHWM") - before))
        while True:
            question = pipe.recv()
            if isinstance(question, Path):
                pipe.send(run(np.load(question)))
            else:
                pipe.send(median_ms(lambda: run(sample), question, WARM_UP_RUNS))
    except Exception as error:  # The runtimes' errors have no common base class.
        pipe.send(PeerError(" ".join(str(error).split())))


class PeerProcess:
    """A loaded network. In a process of its own, it shares no threads, and a crash is an error."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe
        self.start: Start = self.answer()

    def outputs(self, sample: Path) -> list[Array]:
        self.pipe.send(sample)
        return self.answer()

    def median_ms(self, runs: int) -> float:
        self.pipe.send(runs)
        return self.answer()

    def answer(self) -> Any:
        try:
            answer = self.pipe.recv()
        except EOFError:
            raise PeerError("it crashed") from None
        if isinstance(answer, PeerError):
            raise answer
        return answer


@contextmanager
def started(name: str, network: Network, file: Path, threads: int) -> Iterator[PeerProcess]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs, name, network, file, threads))
    with printing_to_stderr():
        process.start()
    theirs.close()
    try:
        yield PeerProcess(ours)
    finally:
        process.kill()
        process.join()
        ours.close()
