"""Measures how soon ResNet-50 is ready in plumb and in ONNX Runtime, and prints a Markdown table.

Each figure is a median over fresh processes, which take turns. The files are in the page cache, and
the libraries are imported before the clock starts. plumb is called through its C interface.

ONNX Runtime packs its weights when it opens a model, and plumb in the first run. So the time that
includes the first run is the fairer one.
"""

import argparse
import ctypes
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from measuring import PLUMB, Array, plumb, processor, sqnr_db, table_heading, table_row
from networks import INPUT, OUTPUT, random_image, resnet50

AGREEMENT_DB = 80
FLOAT32 = 1
LEVELS = onnxruntime.GraphOptimizationLevel

# Seconds until loaded, and until the first result; that result.
Timing = tuple[float, float, Array]
Opener = Callable[[Path, int], Timing]


class CTensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
        ("byte_size", ctypes.c_size_t),
    )


def time_plumb(path: Path, threads: int) -> Timing:
    library = ctypes.CDLL(str(PLUMB.with_name("libplumb.so")))
    library.plumb_error_message.restype = ctypes.c_char_p

    def call(name: str, *arguments: object) -> None:
        function = getattr(library, name)
        function.restype = ctypes.c_void_p
        if error := function(*arguments):
            raise RuntimeError(library.plumb_error_message(ctypes.c_void_p(error)).decode())

    image = random_image()
    shape = (ctypes.c_int64 * image.ndim)(*image.shape)
    given = CTensor(INPUT.encode(), FLOAT32, image.ndim, shape, image.ctypes.data, image.nbytes)
    engine, context, result = ctypes.c_void_p(), ctypes.c_void_p(), CTensor()
    one, none = ctypes.c_size_t(1), ctypes.c_size_t(0)

    start = time.perf_counter()
    call("plumb_engine_load", bytes(path), ctypes.byref(engine))
    call("plumb_context_create", engine, threads, ctypes.byref(context))
    loaded = time.perf_counter()
    call("plumb_context_run", context, ctypes.byref(given), one, None, none)
    call("plumb_context_output", context, OUTPUT.encode(), ctypes.byref(result))
    done = time.perf_counter()
    scores = np.frombuffer(ctypes.string_at(result.data, result.byte_size), np.float32)
    return loaded - start, done - start, scores


def open_session(
    path: Path, threads: int, optimizes: bool, saving: str = ""
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = (
        LEVELS.ORT_ENABLE_ALL if optimizes else LEVELS.ORT_DISABLE_ALL
    )
    options.optimized_model_filepath = saving
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def time_onnxruntime(path: Path, threads: int) -> Timing:
    """A model that it has optimized already is opened without optimizing."""
    image = random_image()
    start = time.perf_counter()
    session = open_session(path, threads, optimizes=path.stem != "optimized")
    loaded = time.perf_counter()
    (scores,) = session.run([OUTPUT], {INPUT: image})
    return loaded - start, time.perf_counter() - start, scores.ravel()


def write_files(folder: Path) -> dict[str, tuple[Opener, Path]]:
    model, engine, optimized = folder / "a.onnx", folder / "a.plumb", folder / "optimized.onnx"
    onnx.save(resnet50(), model)
    plumb("build", model, "-o", engine)
    open_session(model, 1, optimizes=True, saving=str(optimized))
    return {
        "plumb, engine file": (time_plumb, engine),
        "plumb, ONNX file": (time_plumb, model),
        "ONNX Runtime": (time_onnxruntime, model),
        "ONNX Runtime, optimized beforehand": (time_onnxruntime, optimized),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        ways = write_files(Path(folder))
        timings: dict[str, list[Timing]] = {name: [] for name in ways}
        for _ in range(arguments.rounds):
            for name, (opener, path) in ways.items():
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    timings[name].append(fresh.apply(opener, (path, arguments.threads)))

    print(f"{processor()}; ONNX Runtime {onnxruntime.__version__}; threads: {arguments.threads}\n")
    print(table_heading(["ResNet-50", "Load (ms)", "Load and first run (ms)"]))
    for name, rounds in timings.items():
        loads, totals, results = zip(*rounds, strict=True)
        if (agreement := sqnr_db(timings["ONNX Runtime"][0][2], results[0])) < AGREEMENT_DB:
            sys.exit(f"{name} agrees with ONNX Runtime to only {agreement:.0f} dB")
        print(table_row([name, *(round(1e3 * statistics.median(s)) for s in (loads, totals))]))


if __name__ == "__main__":
    main()
