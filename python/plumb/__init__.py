"""Runs neural networks, and does not let one go silently wrong.

outputs = plumb.load("model.onnx").run({"image": pixels})
print(plumb.check("model.onnx", samples, precision="fp16"))
plumb.fix("model.onnx", samples, precision="fp16").save("model.plumb")
"""

from plumb import _core
from plumb._diff import diff
from plumb._engine import Binding, Engine
from plumb._errors import AccuracyWarning, Error
from plumb._jobs import Repair, build, check, convert, fix, load
from plumb._operators import Operator, include_dir
from plumb._reports import Doubt, Finding, Report
from plumb._requests import CheckOptions, ModelOptions, Pictures, QuantizerOptions

__version__ = _core.version()

__all__ = [
    "AccuracyWarning",
    "Binding",
    "CheckOptions",
    "Doubt",
    "Engine",
    "Error",
    "Finding",
    "ModelOptions",
    "Operator",
    "Pictures",
    "QuantizerOptions",
    "Repair",
    "Report",
    "build",
    "check",
    "convert",
    "diff",
    "fix",
    "include_dir",
    "load",
]
