"""A folder of src/ includes only itself and the folders that CMakeLists.txt lists before it."""

import re
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
LAYER = re.compile(r"^plumb_layer\((\w+)", re.MULTILINE)


def objection(layers: list[str], layer: str, header: str, is_quoted: bool) -> str | None:
    parts = header.split("/")
    if is_quoted and (parts[0] not in layers or ".." in parts):
        return f'"{header}" must be named by its path from src/'
    if len(parts) > 1 and parts[0] in layers and layers.index(parts[0]) > layers.index(layer):
        return f"{layer}/ may not include {header}: {parts[0]}/ is a later layer"
    return None


def violations(root: Path, files: list[Path]) -> list[str]:
    layers = LAYER.findall((root / "CMakeLists.txt").read_text(encoding="utf-8"))
    found = []
    for file in files:
        name = file.relative_to(root)
        if name.parts[0] != "src":
            continue
        layer = name.parts[1]
        if layer not in layers:
            found.append(f"{name}: {layer} is not a layer in CMakeLists.txt")
            continue
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (reason := objection(layers, layer, include[2], include[1] == '"')):
                found.append(f"{name}:{number}: {reason}")
    return found
