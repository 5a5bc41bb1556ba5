"""The scripts of `plumb completion`, in the real shells."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from conftest import PROGRAM, output_of

PROMPT = "READY> "
WAIT_SECONDS = 60
STARTS = {"bash": ["bash", "--norc", "--noprofile", "-i"], "zsh": ["zsh", "-f", "-i"]}
SETUPS = {"bash": "", "zsh": "autoload -Uz compinit; compinit -u -D; "}

# What is typed before the tab key, and the last word after it.
COMPLETIONS = {
    "plumb che": "check",
    "plumb comp": "completion",
    "plumb completion z": "zsh",
    "plumb check model.onnx --jun": "--junit",
    "plumb fix model.onnx --keep": "--keep-constants",
    "plumb check model.onnx --keep": "--keep",
    "plumb check model.onnx --precision b": "bf16",
    "plumb check model.onnx --precision=b": "--precision=bf16",
    "plumb check model.onnx --precision mod": "mod",
    "plumb check model.onnx --on openv": "openvino",
    "plumb check model.onnx --on ex": "exec:",
    "plumb bench model.onnx --device v": "vulkan",
    "plumb check mod": "model.onnx",
    "plumb check --layers mod": "model.onnx",
    "plumb fix a.onnx -o mod": "model.onnx",
    "plumb check a.onnx --input a.npy --inp": "--input",
    "plumb check a.onnx --input sam": "sample.npy",
    "plumb diff a.npy sam": "sample.npy",
}


@pytest.fixture
def folder(tmp_path):
    for name in ("model.onnx", "sample.npy"):
        (tmp_path / name).touch()
    return tmp_path


def environment(folder):
    return {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "HOME": str(folder), "TERM": "xterm"}


def last_words_after_tab(shell, setup, folder):
    """Types each line at a terminal, where `plumb` is a function that shows its last argument."""
    leader, follower = pty.openpty()

    def enter(line, awaited):
        os.write(leader, f"{line}\n".encode())
        shown = ""
        while not (found := re.search(awaited, shown, re.DOTALL)):
            assert select.select([leader], [], [], WAIT_SECONDS)[0], shown
            shown += os.read(leader, 1 << 16).decode(errors="replace")
        return found

    streams = {"stdin": follower, "stdout": follower, "stderr": follower}
    command = ["setsid", "--ctty", *STARTS[shell]]
    with subprocess.Popen(command, cwd=folder, env=environment(folder), **streams) as process:
        try:
            echo = 'plumb() { printf "GOT(%s)\\n" "${@: -1}"; }'
            enter(f"{setup}; {echo}; PS1='{PROMPT[:2]}''{PROMPT[2:]}'", PROMPT)
            return {line: enter(f"{line}\t", rf"GOT\((.*?)\).*{PROMPT}")[1] for line in COMPLETIONS}
        finally:
            process.kill()
            os.close(leader)
            os.close(follower)


def require(shell):
    if shell != "bash" and shutil.which(shell) is None:
        pytest.skip(f"{shell} is not installed")


@pytest.mark.parametrize("shell", STARTS)
def test_the_tab_key_completes(folder, shell):
    require(shell)
    setup = f"{SETUPS[shell]}source <(plumb completion {shell})"
    assert last_words_after_tab(shell, setup, folder) == COMPLETIONS


def test_zsh_finds_the_installed_script(folder):
    require("zsh")
    output_of("cmake", "--install", PROGRAM.parent, "--prefix", folder, "--component", "program")
    setup = f"fpath+=({folder}/share/zsh/site-functions); {SETUPS['zsh']}true"
    assert last_words_after_tab("zsh", setup, folder) == COMPLETIONS


def offered_by_fish(line, folder):
    script = "plumb completion fish | source; complete --do-complete $argv[1]"
    offers = output_of("fish", "-c", script, line, cwd=folder, env=environment(folder))
    return [offer.split("\t")[0] for offer in offers.splitlines()]


def test_fish_completes(folder):
    require("fish")
    for line, word in COMPLETIONS.items():
        offers = offered_by_fish(line, folder)
        assert offers[:1] == ([] if line.split()[-1] == word else [word]), line


def test_fish_offers_the_flags_of_the_help(folder):
    require("fish")
    flags = re.findall(r"^  (--[\w-]+)", output_of(PROGRAM, "fix", "--help"), re.MULTILINE)
    assert set(offered_by_fish("plumb fix --", folder)) == {*flags, "--help"}


def test_another_shell_is_refused(plumb):
    plumb("completion", "csh", with_json=False).expect(2, "csh not in {bash,zsh,fish}")
    plumb("completion", with_json=False).expect(2, "SHELL is required")
