"""Runs clang-tidy in parallel, and remembers what has passed.

A pass is filed under a hash of all that could change it: the file, the project's headers that it
includes, the flags, the settings and the tool's version. No path of the checkout is among them,
so checkouts share their passes. Nor are the system's headers, so delete ~/.cache/plumb/lint after
upgrading a library.
"""

import hashlib
import json
import math
import os
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from linting.bundles import bundled, joined_text
from linting.project import OWN_INCLUDE, ROOT, llvm_tool

BUILD = ROOT / "build" / "lint"
INCLUDE_ROOTS = [ROOT / name for name in ("src", "include", "tests", "benchmarks")]
INCLUDE_ROOTS.append(BUILD / "generated")
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plumb" / "lint"

EXTRA_FLAGS = [
    "-Wno-unknown-warning-option",
    # Highway would otherwise include each kernel again for every instruction set.
    "-DHWY_COMPILE_ONLY_STATIC",
]
LARGEST_BUNDLE = 8
TALLY = re.compile(r"^\d+ (warning|error)s?.* generated\.\n", re.MULTILINE)
COMPLAINT_START = re.compile(r"^(?=\S+:\d+:\d+: error: )", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]


def parsing_flags(command: str) -> tuple[str, ...]:
    """The flags that bear on what the code means. The rest may be GCC's alone."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    kept = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std=", "-W"))]
    return (*(word for word in kept if word != "-Werror"), *EXTRA_FLAGS)


def compiled_units() -> dict[Path, Unit]:
    """From a build folder of its own, in which each file is listed by itself."""
    options = ["-DPLUMB_UNITY=OFF", "-DPLUMB_TESTS=ON", "-DPLUMB_BENCHMARKS=ON"]
    options += ["-DPLUMB_PYTHON=ON", f"-DPython_EXECUTABLE={ROOT}/.venv/bin/python"]
    for command in (
        ["make", "--silent", "venv"],
        ["cmake", "-S", ".", "-B", str(BUILD), "-G", "Ninja", *options],
        ["cmake", "--build", str(BUILD), "--target", "schemas"],
    ):
        subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    entries = json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
    units = [Unit(Path(each["file"]).resolve(), parsing_flags(each["command"])) for each in entries]
    return {unit.source: unit for unit in units if not unit.source.is_relative_to(BUILD)}


@cache
def direct_includes(file: Path) -> list[Path]:
    found = []
    for name in OWN_INCLUDE.findall(file.read_text(encoding="utf-8")):
        candidates = (folder / name for folder in [file.parent, *INCLUDE_ROOTS])
        found += [candidate.resolve() for candidate in candidates if candidate.is_file()][:1]
    return found


@cache
def files_read_by(source: Path) -> frozenset[Path]:
    seen = {source}
    waiting = [source]
    while waiting:
        fresh = set(direct_includes(waiting.pop())) - seen
        seen |= fresh
        waiting += fresh
    return frozenset(seen)


@cache
def tool_version() -> str:
    command = [llvm_tool("clang-tidy"), "--version"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return next(line for line in text.splitlines() if "version" in line)


@cache
def fingerprint(unit: Unit) -> str:
    digest = hashlib.sha256()
    for word in (tool_version(), str(unit.source), *unit.flags):
        digest.update(word.replace(str(ROOT), "").encode() + b"\0")
    for file in [ROOT / ".clang-tidy", *sorted(files_read_by(unit.source))]:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def tidy(source: Path, flags: tuple[str, ...]) -> list[str]:
    command = [llvm_tool("clang-tidy"), "--quiet", str(source), "--", *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return []
    text = TALLY.sub("", done.stdout + done.stderr).replace(f"{ROOT}/", "")
    parts = [part for part in COMPLAINT_START.split(text) if part]
    return parts or [f"{source}: clang-tidy ended with status {done.returncode}\n"]


def tidy_together(bundle: list[Unit]) -> list[str]:
    sources = [unit.source for unit in bundle]
    folders = sorted({f"-iquote{source.parent}" for source in sources})
    # Inside the checkout, so that .clang-tidy holds for it.
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        joined = Path(scratch) / f"bundle{sources[0].suffix}"
        joined.write_text(joined_text(sources), encoding="utf-8")
        return tidy(joined, (*bundle[0].flags, *folders))


def complaints_about(bundle: list[Unit]) -> list[str]:
    """Files may merely clash with each other, so a complaint counts only against a file alone."""
    if len(bundle) == 1:
        if complaints := tidy(bundle[0].source, bundle[0].flags):
            return complaints
    elif tidy_together(bundle):
        half = len(bundle) // 2
        return complaints_about(bundle[:half]) + complaints_about(bundle[half:])
    PASSES.mkdir(parents=True, exist_ok=True)
    for unit in bundle:
        (PASSES / fingerprint(unit)).touch()
    return []


def bundles_to_check(units: list[Unit], cores: int) -> list[list[Unit]]:
    """What has not passed before. The files of a bundle share their language and flags."""
    stale = [unit for unit in units if not (PASSES / fingerprint(unit)).exists()]
    most = min(LARGEST_BUNDLE, math.ceil(len(stale) / cores))
    alike = defaultdict(list)
    for unit in stale:
        alike[unit.flags, unit.source.suffix].append(unit.source)
    return [
        [Unit(source, flags) for source in group]
        for (flags, _), sources in alike.items()
        for group in bundled(sources, most)
    ]


def sources_covering(files: list[Path], units: dict[Path, Unit]) -> tuple[set[Path], list[Path]]:
    """The sources through which all of `files` are read, and the files that none reads."""
    sources = {file for file in files if file in units}
    unread = []
    for file in files:
        if any(file in files_read_by(source) for source in sources):
            continue
        readers = [source for source in units if file in files_read_by(source)]
        if readers:
            sources.add(min(readers, key=lambda source: len(files_read_by(source))))
        else:
            unread.append(file)
    return sources, unread


def check(files: list[Path]) -> bool:
    units = compiled_units()
    sources, unread = sources_covering(files, units)
    for file in unread:
        print(f"{file.relative_to(ROOT)}: the build neither compiles nor includes it")
    said: set[str] = set()  # A header's fault comes back with each file that includes it.
    cores = len(os.sched_getaffinity(0))
    bundles = bundles_to_check([units[source] for source in sorted(sources)], cores)
    with ThreadPoolExecutor(cores) as pool:
        for complaints in pool.map(complaints_about, bundles):
            print("".join(each for each in complaints if each not in said), end="", flush=True)
            said.update(complaints)
    return not said and not unread
