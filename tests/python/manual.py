"""Reading the manual's pages, and running their blocks as a reader would type them."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass

from conftest import PROGRAM, ROOT, TIMEOUT_SECONDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# A number or a shape, but not the digits of a name such as float16 or block.1.
NUMBER = re.compile(r"(?<![\w.])-?\d+([,.x]\d+)*(e[-+]?\d+)?")


@dataclass
class Block:
    language: str
    text: str


def blocks_of(page):
    return [Block(*found) for found in FENCE.findall(page.read_text())]


def prose_of(page):
    return FENCE.sub("", page.read_text())


def commands_of(block):
    """Each command, with the output that the page shows for it."""
    text = block.text.replace("\\\n", " ")
    if block.language == "sh":
        return [(line, "") for line in text.splitlines()]
    assert text.startswith("$ "), "a console block starts with a command"
    return [part.partition("\n")[::2] for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]


def without_numbers(text):
    return " ".join(NUMBER.sub("#", text).split())


def missing_from(printed, shown):
    """The passages of `shown` that were not printed, whatever their numbers and line breaks."""
    passages = [without_numbers(each) for each in re.split(r"\.\.\.|\n\n", shown)]
    return [each for each in passages if each not in without_numbers(printed)]


def statuses_for(command, shown):
    """Any verdict will do for a check whose output is not shown, but an error never does."""
    verdicts = re.findall(r"^(PASS|FAIL|FIXED)  ", shown, re.MULTILINE)
    if verdicts:
        return {1} if verdicts[-1] == "FAIL" else {0}
    return {0, 1, 3} if command.startswith("plumb check") else {0}


class Reader:
    """Follows a page in `folder`, whose bin/ comes first among the programs."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "prefix"
        self.environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(folder / "bin"), os.environ["PATH"]]),
            "PLUMB": str(PROGRAM),
            "PYTHONPATH": str(PROGRAM.parent / "python"),
        }

    def type(self, command, statuses=(0,)):
        done = subprocess.run(
            ["bash", "-c", command.replace("/opt/plumb", str(self.prefix))],
            cwd=self.folder,
            env=self.environment | self.library_paths(),
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        printed = done.stdout + done.stderr
        assert done.returncode in statuses, f"$ {command}\n{printed}"
        assert "had no effect" not in printed, f"$ {command}\n{printed}"
        return printed

    def library_paths(self):
        """Where the library is, once the page has installed it."""
        return {
            name: str(path)
            for library in self.prefix.rglob("libplumb.so")
            for name, path in [
                ("PKG_CONFIG_PATH", library.parent / "pkgconfig"),
                ("LD_LIBRARY_PATH", library.parent),
            ]
        }

    def follow(self, block):
        if block.language in ("sh", "console"):
            for command, shown in commands_of(block):
                printed = self.type(command, statuses_for(command, shown))
                assert missing_from(printed, shown) == [], f"$ {command}\n{printed}"
        elif block.language == "python":
            (self.folder / "test_snippet.py").write_text(block.text)
            runner = "-m pytest -p no:cacheprovider" if "def test_" in block.text else ""
            self.type(f"{sys.executable} {runner} test_snippet.py")
        elif block.language == "text":
            (self.folder / "list.txt").write_text(block.text)
            self.type("plumb run model.onnx --input list.txt -o listed/")
        else:
            compiler = {"c": "cc -std=c99", "cpp": "c++ -std=c++20"}[block.language]
            (self.folder / f"snippet.{block.language}").write_text(block.text)
            flags = "-Wall -Werror $(pkg-config --cflags --libs plumb)"
            self.type(f"{compiler} snippet.{block.language} {flags} -o snippet && ./snippet")
