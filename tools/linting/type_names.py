"""No two headers define the same type in one namespace: the linker would silently keep only one."""

import re
from collections import defaultdict
from pathlib import Path

NAMESPACE = re.compile(r"namespace ([\w:]+) \{")
NAMESPACE_END = re.compile(r"\}  // namespace \S")
DEFINITION = re.compile(r"(?:struct|class|enum class) (\w+)(?: final)?(?: :[^;]*)? \{")


def defined_types(header: Path) -> set[str]:
    namespaces: list[str] = []
    found = set()
    for line in header.read_text(encoding="utf-8").splitlines():
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif NAMESPACE_END.match(line):
            del namespaces[-1:]
        elif defined := DEFINITION.match(line):
            found.add("::".join([*namespaces, defined[1]]))
    return found


def clashes(root: Path) -> list[str]:
    headers = defaultdict(list)
    for header in sorted((root / "src").rglob("*.h")):
        for name in defined_types(header):
            headers[name].append(str(header.relative_to(root)))
    return [
        f"{name} is defined in {' and '.join(places)}"
        for name, places in headers.items()
        if len(places) > 1
    ]
