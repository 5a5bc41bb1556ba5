"""Prints docs/python.md from the docstrings and annotations of python/plumb.

The page has the first paragraph of each docstring. Later paragraphs are for help().
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).resolve().parents[1]
WIDTH = 110


def summary(item: Any) -> str:
    if item.docstring is None:
        return ""
    return " ".join(item.docstring.value.split("\n\n")[0].split())


def wrapped(text: str, hanging: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )


def entry(label: str, item: Any) -> str:
    return wrapped(f"- `{label}`: {summary(item)}", "  ")


def listed(names: list[str]) -> str:
    *rest, last = (f"`{name}`" for name in names)
    return f"{', '.join(rest)} and {last}" if rest else last


def call_of(name: str, function: Any) -> str:
    words: list[str] = []
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in words:
            words.append("*")
        if parameter.kind is griffe.ParameterKind.var_keyword:
            words.append(f"**{parameter.name}")
        elif parameter.name != "self":
            words.append(parameter.name + (f"={parameter.default}" if parameter.default else ""))
    return f"{name}({', '.join(words)})"


def signature(name: str, function: Any) -> str:
    return f"{call_of(name, function)} -> {function.returns}"


def keywords_of(function: Any) -> dict[str, Any]:
    """The members of the TypedDict in its `**options: Unpack[...]`."""
    if "options" not in function.parameters:
        return {}
    path = function.parameters["options"].annotation.slice.canonical_path
    return dict(function.modules_collection[path].all_members)


def function_entries(functions: dict[str, Any], commands_page: str) -> Iterator[str]:
    """A function takes the flags of its command. One that has no command lists its keywords."""
    for name, function in functions.items():
        text = f"- `{signature(name, function)}`: {summary(function)}"
        keywords = sorted(keywords_of(function))
        if keywords and "." not in name and f"\n## {name}\n" not in commands_page:
            text += f" Its keywords are {listed(keywords)}."
        yield wrapped(text, "  ")


def keyword_blocks(functions: dict[str, Any], commands_page: str) -> Iterator[str]:
    """A keyword has a docstring only if it differs from the flag of its name, or has no flag."""
    keywords: dict[str, Any] = {}
    for function in functions.values():
        for name, keyword in keywords_of(function).items():
            if name not in keywords or keyword.docstring:
                keywords[name] = keyword
    plain = sorted(name for name, keyword in keywords.items() if not keyword.docstring)
    flags = re.findall(r"^- `--([\w-]+)", commands_page, re.MULTILINE)
    if unexplained := [name for name in plain if name.replace("_", "-") not in flags]:
        sys.exit(f"{listed(unexplained)}: a keyword that is no flag needs a docstring")
    yield wrapped(
        "A function takes the [flags of its command](commands.md) in snake case, with sizes in "
        f"bytes: {listed(plain)}."
    )
    yield "These differ from their flags, or have none:"
    yield "\n".join(entry(name, keywords[name]) for name in sorted(keywords.keys() - set(plain)))


def class_blocks(kind: Any) -> Iterator[str]:
    bases = f"({', '.join(map(str, kind.bases))})" if kind.bases else ""
    yield f"### {kind.name}{bases}"
    members = [each for name, each in kind.members.items() if not name.startswith("_")]
    plain = [each.name for each in members if not each.docstring]
    plain = [name for name in plain if f"`{name}`" not in summary(kind)]
    yield wrapped(summary(kind) + (f" It has {listed(plain)}." if plain else ""))
    entries = [
        entry(signature(each.name, each) if each.is_function else each.name, each)
        for each in members
        if each.docstring
    ]
    if entries:
        yield "\n".join(entries)


def record_entry(record: Any) -> str:
    fields = [name for name, each in record.attributes.items() if not name.startswith("_")]
    return entry(f"{record.name}({', '.join(fields)})", record)


def page_blocks() -> Iterator[str]:
    package: Any = griffe.load("plumb", search_paths=[ROOT / "python"], allow_inspection=False)
    commands_page = (ROOT / "docs" / "commands.md").read_text()
    # `eval` is public, though it is not in __all__.
    public = {
        name: package[name].final_target
        for name in sorted([*package.exports, "eval"])
        if package[name].is_alias
    }
    public |= {f"testing.{name}": package["testing"][name] for name in package["testing"].exports}
    functions = {name: each for name, each in public.items() if each.is_function}
    classes = [each for each in public.values() if each.is_class]
    typed_dicts = [
        each
        for each in classes
        if each.module.name == "_options" and "dataclass" not in each.labels
    ]
    records = [each for each in classes if "dataclass" in each.labels]

    yield "# Python"
    yield wrapped(f"{summary(package)} `tools/python_reference.py` prints this page.")
    yield "## Functions"
    yield wrapped(f"{summary(package['_options.Model'])} {summary(package['_samples.Data'])}")
    yield "\n".join(function_entries(functions, commands_page))
    yield "## Keywords"
    yield from keyword_blocks(functions, commands_page)
    yield wrapped(f"{listed([each.name for each in typed_dicts])} are typed dicts of keywords.")
    yield "## Classes"
    for kind in classes:
        if kind not in records + typed_dicts:
            yield from class_blocks(kind)
    yield "## Data classes"
    yield "\n".join(map(record_entry, records))


if __name__ == "__main__":
    print("\n\n".join(page_blocks()))
