"""The options that messages name are real ones, in the shell and in Python."""

import dataclasses
import inspect
import re
import typing

import numpy as np
import pytest
from conftest import KEYPAD, PROGRAM, ROOT, output_of

import plumb
from plumb import _options

COMMANDS = ["check", "fix", "reduce", "diff", "eval", "build", "run", "bench", "inspect", "convert"]
MODEL = KEYPAD / "model.onnx"
SAMPLES = KEYPAD / "samples"
WORDING = ROOT / "src" / "report" / "wording.cc"
QUOTES_OTHER_PROGRAMS = ("python_target.cc", "unreadable_files.cc")

# From each flag to its keyword, as wording.cc has them.
TABLE = {
    flag: (keyword or flag.replace("-", "_")).partition("=")[0]
    for flag, keyword in re.findall(r'^    \{"([^"]+)"(?:, "([^"]+)")?', WORDING.read_text(), re.M)
}


def library_sources():
    """Their strings, with those that go on in the next line joined, and without comments."""
    for path in (ROOT / "src").rglob("*"):
        if path.suffix in (".cc", ".h") and path != WORDING:
            code = re.sub(r"^\s*//.*", "", path.read_text(), flags=re.M)
            yield path, re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r'"\s*\n\s*"', "", code))


def flags_of(command):
    return set(re.findall(r"^  --?([a-z][\w-]*)", output_of(PROGRAM, command, "--help"), re.M))


def keywords_of(command):
    parameters = inspect.signature(getattr(plumb, command)).parameters
    (options,) = typing.get_args(parameters["options"].annotation)
    keywords = {*parameters, *options.__optional_keys__}
    if "pictures" in keywords:
        keywords |= {field.name for field in dataclasses.fields(plumb.Pictures)}
    return keywords


def test_every_mention_is_in_the_table():
    mentions = {
        mention
        for _, strings in library_sources()
        for text in strings
        for mention in re.findall(r"<<(plumb [a-z]+|(?!plumb )[a-z][\w-]*)", text)
    }
    assert {"min-sqnr", "plumb fix"} <= mentions
    assert mentions - set(TABLE) - {f"plumb {command}" for command in COMMANDS} == set()


def test_the_table_has_only_real_flags():
    assert {flag.split()[0] for flag in TABLE} - set().union(*map(flags_of, COMMANDS)) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_a_keyword_as_the_table_spells_it(command):
    # Results have `to_dict`, engines `save` and the module `devices`. Random weights are default.
    flags = flags_of(command) - {"json", "operators", "devices", "random-weights"}
    flags -= {"o"} if command == "build" else set()
    assert len(flags) > 5
    assert {TABLE[flag] for flag in flags} - keywords_of(command) == set()


def test_only_the_shell_spells_flags_itself():
    others = ("trtexec --", "tf2onnx", "Polygraphy")
    flag = re.compile(rf"(?<![\w-])--({'|'.join(TABLE)})(?![\w-])")
    spelled = [
        (path.name, text)
        for path, strings in library_sources()
        if "cli" not in path.relative_to(ROOT).parts and path.name not in QUOTES_OTHER_PROGRAMS
        for text in strings
        if flag.search(text) and not any(other in text for other in others)
    ]
    assert spelled == []


TEXTS = [
    lambda: plumb.check(MODEL),
    lambda: plumb.check(MODEL, SAMPLES, precision="fp16"),
    lambda: plumb.check(MODEL, SAMPLES, precision="int8"),
    lambda: plumb.check(MODEL, SAMPLES, timeout=5),
    lambda: plumb.check(MODEL, SAMPLES, shapes={"sound": (2, 3)}),
    lambda: plumb.fix(MODEL, SAMPLES, precision="fp16"),
    lambda: plumb.fix(MODEL, SAMPLES),
    lambda: plumb.eval(MODEL, SAMPLES),
    lambda: plumb.bench(MODEL, runs=1),
    lambda: plumb.inspect(MODEL, weight_bits=8),
    lambda: plumb.diff(np.ones(3), np.ones(3), dtype="int8"),
]


@pytest.mark.parametrize("job", TEXTS)
def test_no_text_holds_a_flag_or_a_mark(job):
    try:
        result = job()
        text = f"{result} {result.to_dict()} {result.notes}"
    except plumb.Error as error:
        text = str(error)
    assert not re.search(r"<<|(?<![\w-])--[a-z]", text)


def test_values_are_spelled_as_python_writes_them():
    with pytest.raises(plumb.Error, match=re.escape('`html="report.html"`')):
        plumb.check(MODEL, html=MODEL)


@pytest.mark.parametrize(
    ("keyword", "literal"),
    [
        ("precision", _options.Precision),
        ("calibration", _options.Calibration),
        ("runtime", _options.Runtime),
        ("channel_order", _options.ChannelOrder),
        ("resize", _options.Resize),
        ("resize_filter", _options.ResizeFilter),
    ],
)
def test_the_annotations_list_the_choices_of_the_core(keyword, literal):
    options = {keyword: "other"}
    if hasattr(plumb.Pictures, keyword):
        options = {"pictures": plumb.Pictures(**options)}
    with pytest.raises(plumb.Error) as caught:
        plumb.check(MODEL, **options)
    assert f"one of {', '.join(map(repr, typing.get_args(literal)))};" in str(caught.value)
