"""Joins source files, so that clang-tidy goes through the standard headers once for several."""

import re
from pathlib import Path

# Formatted code has what it defines outside classes and functions at the start of a line.
DEFINITION = re.compile(
    r"^(?:(?:struct|class|enum class|enum|#define) (\w+)"
    r"|(?!namespace)[a-zA-Z\[][^\n(={]*[ *&](\w+) ?[(={])",
    re.MULTILINE,
)


def defined_names(source: Path) -> set[str]:
    """Roughly. A name that is missed costs time only, since a bundle that fails is taken apart."""
    found = DEFINITION.findall(source.read_text(encoding="utf-8"))
    return {type_name or other_name for type_name, other_name in found}


def bundled(sources: list[Path], most: int) -> list[list[Path]]:
    """Groups of at most `most` files, in which no two define one name."""
    groups: list[tuple[list[Path], set[str]]] = []
    for source in sources:
        names = defined_names(source)
        for members, taken in groups:
            if len(members) < most and taken.isdisjoint(names):
                members.append(source)
                taken.update(names)
                break
        else:
            groups.append(([source], names))
    return [members for members, _ in groups]


def joined_text(sources: list[Path]) -> str:
    """Pasted and not included, because some checks look at the main file alone."""
    return "".join(source.read_text(encoding="utf-8") for source in sources)
