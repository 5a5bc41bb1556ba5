"""Replays the fuzzer's seeds, which must stay readable, and the inputs that once found a fault."""

import itertools
import subprocess

import pytest
from conftest import PROGRAM, ROOT, TIMEOUT_SECONDS
from seeds import TARGETS, write_seeds

FAULTS = ROOT / "tests" / "fuzz" / "faults"
# Each engine seed costs a run of the program.
MOST_SEEDS = {"engine": 12}


def replay(target, paths, folder):
    command = [PROGRAM.parent / "tests" / "fuzz" / "fuzz_replay", target, *paths]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
    )
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_reach_the_end_of_their_reader(plumb, tmp_path, target):
    seeds = itertools.islice(TARGETS[target](plumb), MOST_SEEDS.get(target))
    lines = replay(target, write_seeds(seeds, tmp_path / "seeds"), tmp_path)
    # A few models refuse the random inputs that they are run on.
    assert sum(line.endswith(" read") for line in lines) > 0.8 * len(lines)


@pytest.mark.parametrize("path", sorted(FAULTS.glob("*/*")), ids=lambda path: path.name)
def test_a_past_fault_ends_in_a_result_or_a_refusal(tmp_path, path):
    assert len(replay(path.parent.name, [path], tmp_path)) == 1
