"""The module `plumb` has a function for each job of the command line, and gives the same bits.
Ctrl-C ends a job between two runs of the model. `help()` says more about each name.

A single run, or a build in another runtime, is finished before Ctrl-C takes effect.

To run a model, call `plumb.load("model.onnx").run({"image": pixels})`. To judge it, print
`plumb.check("model.onnx", samples, precision="fp16")`. To repair it, call `plumb.fix` with the same
arguments, and `save` the result.

A function takes the flags of its command as keywords in snake case, and `plumb COMMAND --help`
explains them. Sizes are in bytes.
"""

from plumb import _core
from plumb import testing as testing
from plumb._devices import Device, devices
from plumb._diff import diff
from plumb._engine import Binding, Engine
from plumb._errors import AccuracyWarning, Error
from plumb._generator import Generator
from plumb._inspect import Inspection, Layer, TensorInfo, inspect
from plumb._jobs import Repair, build, check, convert, fix, load, reduce
from plumb._measure import Accuracy, Latency, bench, run
from plumb._measure import eval as eval  # Not in __all__, since it would hide the builtin.
from plumb._operators import Operator, include_dir
from plumb._options import CheckOptions, ModelOptions, Pictures, QuantizerOptions
from plumb._reports import Change, Doubt, Finding, Price, Report, Summary

__version__ = _core.version()

__all__ = [
    "Accuracy",
    "AccuracyWarning",
    "Binding",
    "Change",
    "CheckOptions",
    "Device",
    "Doubt",
    "Engine",
    "Error",
    "Finding",
    "Generator",
    "Inspection",
    "Latency",
    "Layer",
    "ModelOptions",
    "Operator",
    "Pictures",
    "Price",
    "QuantizerOptions",
    "Repair",
    "Report",
    "Summary",
    "TensorInfo",
    "bench",
    "build",
    "check",
    "convert",
    "devices",
    "diff",
    "fix",
    "include_dir",
    "inspect",
    "load",
    "reduce",
    "run",
]
