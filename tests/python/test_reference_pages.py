"""docs/commands.md and docs/python.md are what their generators print, and leave nothing out."""

import inspect
import re
import sys
import typing

from conftest import PROGRAM, ROOT, output_of

import plumb

COMMANDS_PAGE = ROOT / "docs" / "commands.md"
PYTHON_PAGE = ROOT / "docs" / "python.md"


def test_the_command_page_is_current():
    printed = output_of(PROGRAM, "manual")
    assert COMMANDS_PAGE.read_text() == printed, "run: build/plumb manual > docs/commands.md"


def test_the_python_page_is_current():
    printed = output_of(sys.executable, ROOT / "tools" / "python_reference.py")
    advice = "run: .venv/bin/python tools/python_reference.py > docs/python.md"
    assert PYTHON_PAGE.read_text() == printed, advice


def options_on_the_page(command):
    """Those under its heading, and the shared ones that are said to be for it."""
    options = set()
    applies = False
    for block in COMMANDS_PAGE.read_text().split("\n\n"):
        if block.startswith("## "):
            applies = block == f"## {command}"
        elif block.startswith("For "):
            is_job = command not in ("completion", "manual")
            applies = is_job and (f"`{command}`" in block) != block.startswith("For every job")
        elif applies:
            options |= set(re.findall(r"^- `(-[\w-]+)", block, re.MULTILINE))
    return options


def test_the_command_page_gives_each_command_the_options_of_its_help():
    commands = re.findall(r"^  ([a-z]+)  ", output_of(PROGRAM, "--help"), re.MULTILINE)
    assert {"check", "completion", "manual"} <= set(commands)
    for command in commands:
        helped = re.findall(r"^  (-[\w-]+)", output_of(PROGRAM, command, "--help"), re.MULTILINE)
        assert options_on_the_page(command) == set(helped), command


def test_the_python_page_has_every_public_name_and_keyword():
    names = {*plumb.__all__, "eval", "assert_passes"}
    for function in filter(inspect.isfunction, vars(plumb).values()):
        if options := inspect.signature(function).parameters.get("options"):
            names |= typing.get_args(options.annotation)[0].__optional_keys__
    assert "min_sqnr_db" in names
    assert (
        names - set(re.findall(r"(?:`|### )(?:testing\.)?(\w+)", PYTHON_PAGE.read_text())) == set()
    )
