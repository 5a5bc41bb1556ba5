"""Stands in for the trtexec of TensorRT $TRTEXEC_VERSION, such as 8.6.

It has each release's flags, files and pitfalls, as NVIDIA's sources for trtexec and for its ONNX
parser show them. ONNX Runtime does the computing, and the "engine" is the model as that release
would understand it. Each command line is added to $TRTEXEC_LOG.
"""

import json
import math
import os
import re
import sys
from pathlib import Path

RELEASE = tuple(map(int, os.environ["TRTEXEC_VERSION"].split(".")))
FIRST, NEVER = (7, 0), (99, 0)
FLAGS = {  # the first release that has each, and the first that has not
    **dict.fromkeys(["onnx", "saveEngine", "loadEngine", "loadInputs", "shapes"], (FIRST, NEVER)),
    **dict.fromkeys(["iterations", "warmUp", "duration", "exportOutput"], (FIRST, NEVER)),
    **dict.fromkeys(["inputIOFormats", "plugins", "useDLACore"], (FIRST, NEVER)),
    **dict.fromkeys(["fp16", "int8", "calib"], (FIRST, (11, 0))),
    "allowGPUFallback": (FIRST, NEVER),
    "precisionConstraints": ((8, 2), (11, 0)),
    **dict.fromkeys(["layerPrecisions", "layerOutputTypes"], ((8, 4), (11, 0))),
    "explicitBatch": (FIRST, (10, 0)),
    "noTF32": ((7, 1), NEVER),
    "dumpRawBindingsToFile": ((8, 6), NEVER),
    "stronglyTyped": ((9, 0), NEVER),
    "includeDataTransfers": ((11, 0), NEVER),
}
KNOWN = [flag for flag, (first, end) in FLAGS.items() if first <= RELEASE < end]
FORMAT_TYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8", "int32": "int32"}
if RELEASE >= (9, 0):
    FORMAT_TYPES |= {name: name for name in ("int64", "bool", "uint8")}
WORDS_OF_8_6 = {"fp32": "Float", "fp16": "Half", "int32": "Int32", "int8": "Int8", "bool": "Bool"}


def banner(word):
    major, minor = RELEASE
    number = f"{major}{minor}01" if major < 10 else f"{major}{minor:02}00"
    version = f" [TensorRT v{number}]" if major >= 8 else ""
    return f"&&&& {word} TensorRT.trtexec{version} # trtexec {' '.join(sys.argv[1:])}"


def refuse(message):
    sys.exit(f"[E] {message}\n{banner('FAILED')}")


def entries(text, strips_quotes=True):
    found = {}
    for entry in filter(None, (text or "").split(",")):
        if entry.startswith("'") and strips_quotes:
            _, name, value = entry.split("'")
            found[name] = value[1:]
        else:
            name, _, value = entry.partition(":") if RELEASE == FIRST else entry.rpartition(":")
            found[name] = value
    return found


def type_of(info):
    return helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type).name


def binding_types(graph, given):
    """By input name."""
    types = [type_of(each) for each in graph.input]
    if RELEASE < (9, 0):
        types = ["int32" if each == "int64" else each for each in types]
    if "inputIOFormats" in given:
        words = [each.partition(":")[0] for each in given["inputIOFormats"].split(",")]
        if unknown := set(words) - FORMAT_TYPES.keys():
            refuse(f"Invalid DataType {unknown}")
        types = [FORMAT_TYPES[word] for word in words]
    elif RELEASE <= (10, 0):
        types = ["float32" if each == "int8" or RELEASE == FIRST else each for each in types]
    return dict(zip([each.name for each in graph.input], types, strict=True))


def misread_half_bounds(graph, constants):
    for node in graph.node:
        for name in node.input[1:] if node.op_type == "Clip" else []:
            if name in constants and constants[name].data_type == onnx.TensorProto.FLOAT16:
                bits = numpy_helper.to_array(constants[name]).tobytes() + bytes(2)
                bound = np.frombuffer(bits, np.float32).astype(np.float16).reshape(())
                constants[name].CopyFrom(numpy_helper.from_array(bound, name))


def choose_types(graph, given):
    """A layer that is not pinned may run in float16, and these are the ones where it shows. The
    square in a ReduceL2 is a layer without a name."""
    pinned = entries(given.get("layerPrecisions"))
    types = {each.name: type_of(each) for each in [*graph.input, *graph.value_info]}
    for node in graph.node:
        if node.name in entries(given.get("layerOutputTypes")) and node.op_type == "Greater":
            refuse(f"{node.name}: the result of a comparison cannot be fp32")
    for position, node in reversed(list(enumerate(graph.node))):
        is_free = node.op_type == "Mul" and node.name not in pinned
        if (is_free or node.op_type == "ReduceL2") and types.get(node.input[0]) == "float32":
            x, big, limited = node.input[0], f"{node.name}/big", f"{node.name}/limited"
            graph.initializer.append(numpy_helper.from_array(np.float32(256), big))
            node.input[:] = [limited if each == x else each for each in node.input]
            graph.node.insert(position, helper.make_node("Min", [x, big], [limited]))


def build(given):
    model = onnx.shape_inference.infer_shapes(onnx.load(given["onnx"]))
    graph = model.graph
    constants = {each.name: each for each in graph.initializer}
    for node in graph.node:
        # The first release that takes an int8 constant is not known; 8.2 does not.
        if node.op_type == "DequantizeLinear" and node.input[0] in constants and RELEASE <= (8, 2):
            refuse(f"{node.name}: only activation types allowed as input to this layer")
        if node.op_type == os.environ.get("TRTEXEC_REFUSES"):
            refuse(f"No importer for {node.op_type} in {given.get('plugins')}")
        if "useDLACore" in given and node.op_type == "Softmax":
            moved = "Unsupported on DLA. Switching this layer's device type to GPU."
            print(f"[W] [TRT] Layer '{node.name}' (SOFTMAX): {moved}")
    if "useDLACore" in given and "stronglyTyped" in given:
        refuse("The DLA takes no strongly typed network")
    if RELEASE <= (8, 4):
        misread_half_bounds(graph, constants)
    if "fp16" in given:
        choose_types(graph, given)
    model.doc_string = json.dumps({"types": binding_types(graph, given)})
    onnx.save(model, given["saveEngine"])


def downstream(graph, names):
    found = set(names)
    for node in graph.node:
        if found & set(node.input):
            found |= set(node.output)
    return found


def read_input(info, stored, is_shape_tensor, given):
    sizes = entries(given.get("shapes")).get(info.name)
    numbers = sizes and [int(each) for each in sizes.split("x")]
    declared = [each.dim_value or 1 for each in info.type.tensor_type.shape.dim]
    # Only the flags for shapes take quotes off in every release.
    files = entries(given.get("loadInputs"), not (7, 1) <= RELEASE <= (8, 2))
    if is_shape_tensor:
        if numbers and info.name in files and RELEASE >= (8, 4):
            width = np.int64 if RELEASE >= (11, 0) else np.int32
            numbers = np.fromfile(files[info.name], width)[: math.prod(declared)]
        return np.ones(declared) if numbers is None else np.reshape(numbers, declared)
    shape = numbers or declared
    if info.name not in files:
        if RELEASE >= (8, 2) and files:
            refuse("Invalid tensor names found in --loadInputs flag.")
        return np.random.default_rng(0).uniform(0, 2, shape)
    content = Path(files[info.name]).read_bytes()
    needed = math.prod(shape) * np.dtype(stored).itemsize
    if len(content) < needed and RELEASE >= (8, 5):
        refuse(f"Unexpected file size for input file: {files[info.name]}")
    return np.frombuffer(content.ljust(needed, b"\0")[:needed], stored).reshape(shape)


def infer(model, given):
    """Each output, with the sizes that are known before the run."""
    graph, types = model.graph, json.loads(model.doc_string)["types"]
    sizes = {node.input[1] for node in graph.node if node.op_type in ("Reshape", "Expand")}
    feed = {}
    for each in graph.input:
        is_shape_tensor = bool(downstream(graph, [each.name]) & sizes)
        values = read_input(each, types[each.name], is_shape_tensor, given)
        feed[each.name] = values.astype(type_of(each))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    counted = {node.output[0] for node in graph.node if node.op_type == "NonZero"}
    # From 11.0, results stay on the GPU unless something asks for them; 11.1 copies them once.
    is_copied = RELEASE != (11, 0) or given.keys() & {"includeDataTransfers", "exportOutput"}
    for each, array in zip(graph.output, session.run(None, feed), strict=True):
        narrowed = array.astype(np.int32) if array.dtype == np.int64 and RELEASE < (9, 0) else array
        known = (array.shape[0], -1) if each.name in counted else array.shape
        yield each.name, known, narrowed if is_copied else np.zeros_like(narrowed)


def dump_raw(name, known, array):
    word = array.dtype.name.replace("float", "fp")
    word = WORDS_OF_8_6[word] if RELEASE == (8, 6) else word
    stem = re.sub(r"[^A-Za-z0-9._,-]", "_", name)
    path = Path(f"{stem}.output.{'.'.join(map(str, known))}.{word}.raw")
    path.write_bytes(b"" if -1 in known else array.tobytes())


def exported(name, known, array):
    if array.dtype == np.int8 and RELEASE <= (8, 4):
        values = ", ".join(array.tobytes().decode("latin-1"))
    else:
        values = ", ".join(f"{float(value):g}" for value in array.ravel())
    if -1 in known:
        final = "x".join(map(str, array.shape))
        sentence = f"Final shape is {final} reported by the output allocator.\n"
        values = sentence + values if RELEASE >= (10, 7) else ""
    sizes = "x".join(map(str, known))
    return f'{{ "name" : "{name}"\n  , "dimensions" : "{sizes}"\n  , "values" : [ {values} ]\n  }}'


def summarize_times(model, given):
    """Made-up times: 2 ms in float and 3 in integers, or ten times that without a warm-up."""
    is_quantized = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
    compute = (3 if is_quantized else 2) * (10 if given.get("warmUp") == "0" else 1)
    for title, median in {"Host Latency": compute + 0.5, "GPU Compute": compute}.items():
        figures = {"min": median - 1, "max": median + 2, "mean": median + 1, "median": median}
        if RELEASE < (8, 0):
            print(f"[I] {title}", *(f"[I] {k}: {v} ms" for k, v in figures.items()), sep="\n")
        else:
            label = "Latency" if title == "Host Latency" else "GPU Compute Time"
            print(f"[I] {label}:", ", ".join(f"{k} = {v} ms" for k, v in figures.items()))


def main():
    pairs = [word[2:].partition("=") for word in sys.argv[1:]]
    given = {flag: value for flag, _, value in pairs}
    with Path(os.environ["TRTEXEC_LOG"]).open("a") as log:
        print(json.dumps(given), file=log)
    if given.keys() - KNOWN or len(given) < len(pairs):
        refuse(f"Unknown option: {given.keys() - KNOWN}")
    if "plugins" in given and not Path(given["plugins"]).is_file():
        refuse(f"Could not load plugin library: {given['plugins']}")
    if "onnx" in given:
        build(given)
    engine = onnx.load(given.get("loadEngine") or given["saveEngine"])
    outputs = list(infer(engine, given))
    summarize_times(engine, given)
    for output in outputs if "dumpRawBindingsToFile" in given else []:
        dump_raw(*output)
    if "exportOutput" in given:
        text = "[\n  " + "\n, ".join(exported(*output) for output in outputs) + "\n]\n"
        Path(given["exportOutput"]).write_bytes(text.encode("latin-1"))


print(banner("RUNNING"), flush=True)
if sys.argv[1:] == ["--help"]:
    print("\n".join(f"  --{flag}    Unlike --fp16, it does this" for flag in KNOWN))
else:
    import numpy as np
    import onnx
    import onnxruntime
    from onnx import helper, numpy_helper

    main()
