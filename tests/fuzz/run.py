"""Fuzzes each reader in turn, from its seeds and from what earlier runs have found.

`make fuzz` runs it, and FUZZ='--seconds 60 onnx caffe' chooses the time and the targets. An input
is a few files in one envelope. A model is read, inspected and, if it is small, run. The corpus, the
logs and any input that found a fault stay in build-sanitized/corpus. To see a fault again:

    build-sanitized/tests/fuzz/fuzz_replay onnx build-sanitized/corpus/onnx-crash-*

Once it is fixed, put that input in tests/fuzz/faults/TARGET/ under a telling name, and the tests
will replay it. A new reader gets a line in targets.cc, and seeds in seeds.py.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from conftest import ROOT, Plumb
from seeds import LARGEST_SEED, TARGETS, write_seeds

BUILD = ROOT / "build-sanitized"
FLAGS = [f"-max_len={LARGEST_SEED}", "-timeout=20", "-malloc_limit_mb=512", "-print_final_stats=1"]
# With so many features, that schedule's bookkeeping would take two thirds of the time.
FLAGS += ["-entropic=0"]


def fuzz(target, seconds, scratch):
    """Returns whether no fault was found."""
    corpus = BUILD / "corpus" / target
    write_seeds(TARGETS[target](Plumb(scratch)), corpus)
    log = corpus.with_suffix(".log")
    command = [BUILD / "tests/fuzz/fuzzer", f"--target={target}", *FLAGS]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", corpus]
    with log.open("w") as output:
        done = subprocess.run(command, cwd=scratch, stderr=output, check=False)
    progress = re.findall(r"^#(\d+).* cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)
    runs, edges = map(int, progress[-1]) if progress else (0, 0)
    result = f"FAULT: see {log}" if done.returncode else "no fault"
    print(f"{target:12}{runs:12,} runs{edges:8,} edges  {result}", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}; there are {', '.join(TARGETS)}")
    passed = []
    for target in arguments.targets:
        with tempfile.TemporaryDirectory() as scratch:
            passed.append(fuzz(target, arguments.seconds, Path(scratch)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
