"""Where exports are kept, so that each model is exported once."""

import contextlib
import os
import sys
from pathlib import Path

from zoo.catalog import CATALOG, CLASSIFIERS

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plumb" / "zoo"


def exported(name: str) -> Path:
    """The folder with the model's model.onnx and samples/."""
    folder = CACHE / name
    if not folder.exists():
        from zoo.export import export  # PyTorch takes seconds to import.

        entry = (CATALOG | CLASSIFIERS)[name]
        print(f"Exporting {entry.repository} to {folder}", file=sys.stderr)
        with contextlib.redirect_stdout(sys.stderr):
            export(entry, folder)
    return folder
