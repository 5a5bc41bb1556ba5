"""Stands in for the trtexec of TensorRT $TRTEXEC_VERSION, with its flags and its files.

As in the real one, an unknown flag is fatal. ONNX Runtime does the computing. Each command line is
added to $TRTEXEC_LOG.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

VERSION = float(os.environ["TRTEXEC_VERSION"])
ALWAYS = (7, 99)
FLAGS = {  # the first release that has each, and the first that has not
    **dict.fromkeys(["onnx", "saveEngine", "loadEngine", "loadInputs", "shapes"], ALWAYS),
    **dict.fromkeys(["iterations", "warmUp", "duration", "exportOutput", "inputIOFormats"], ALWAYS),
    **dict.fromkeys(["fp16", "int8"], (7, 11)),
    **dict.fromkeys(["precisionConstraints", "layerPrecisions", "layerOutputTypes"], (8.4, 11)),
    "explicitBatch": (7, 10),
    "noTF32": (7.1, 99),
    "dumpRawBindingsToFile": (8.6, 99),
    "stronglyTyped": (10, 99),
}
KNOWN = [flag for flag, (first, end) in FLAGS.items() if first <= VERSION < end]


def entries(text):
    pairs = (entry.rpartition(":") for entry in text.split(","))
    return {name.strip("'"): value for name, _, value in pairs}


def read_inputs(session, given):
    import numpy as np

    types = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}
    shapes = entries(given.get("shapes", ""))
    feed = {}
    for each in session.get_inputs():
        dtype = types[each.type]
        stored = np.int32 if dtype == np.int64 and VERSION < 10 else dtype
        shape = map(int, shapes[each.name].split("x")) if each.name in shapes else each.shape
        values = np.fromfile(entries(given["loadInputs"])[each.name], stored)
        feed[each.name] = values.astype(dtype).reshape(list(shape))
    return feed


def write_outputs(results, given):
    if "dumpRawBindingsToFile" in given:
        for name, array in results.items():
            sizes = ".".join(map(str, array.shape))
            kind = array.dtype.name.replace("float", "fp")
            array.tofile(f"{re.sub(r'[^A-Za-z0-9._,-]', '_', name)}.output.{sizes}.{kind}.raw")
    else:
        listed = [
            {
                "name": name,
                "dimensions": "x".join(map(str, array.shape)),
                "values": [float(f"{value:.6g}") for value in array.ravel()],
            }
            for name, array in results.items()
        ]
        Path(given["exportOutput"]).write_text(json.dumps(listed))


def main():
    if sys.argv[1:] == ["--help"]:
        print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{VERSION * 1000:.0f}] # trtexec --help")
        print("\n".join(f"  --{flag}    Unlike --fp16, it does this" for flag in KNOWN))
        return
    given = {flag[2:]: value for flag, _, value in (word.partition("=") for word in sys.argv[1:])}
    with Path(os.environ["TRTEXEC_LOG"]).open("a") as log:
        print(json.dumps(given), file=log)
    if unknown := given.keys() - KNOWN:
        sys.exit(f"[E] Unknown option: {unknown}")

    import onnxruntime

    if "onnx" in given:
        shutil.copy(given["onnx"], given["saveEngine"])
    session = onnxruntime.InferenceSession(given.get("loadEngine") or given["onnx"])
    names = [output.name for output in session.get_outputs()]
    results = session.run(names, read_inputs(session, given))
    write_outputs(dict(zip(names, results, strict=True)), given)


if __name__ == "__main__":
    main()
