"""An evaluator that really rounds: the outside judge of float16 models.

ONNX Runtime's CPU provider runs float16 nodes in float32 and skips the rounding between them. Here
ONNX's reference implementation computes each node alone, on float32 copies of its inputs, and NumPy
rounds the results to the types that the model declares.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

NARROW = ("float16", "bfloat16")


def widened(array):
    return array.astype(np.float32) if array.dtype.name in NARROW else array


def declared_types(graph):
    infos = [*graph.value_info, *graph.output]
    return {info.name: info.type.tensor_type.elem_type for info in infos}


def run_graph(graph, opsets, known):
    values = known | {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    types = declared_types(graph)
    for node in graph.node:
        if node.op_type == "If":
            wanted = "then_branch" if values[node.input[0]].item() else "else_branch"
            results = run_graph(helper.get_node_attr_value(node, wanted), opsets, values)
        else:
            feed = {name: widened(values[name]) for name in node.input if name}
            alone = helper.make_graph(
                [node],
                "alone",
                [helper.make_empty_tensor_value_info(name) for name in feed],
                [helper.make_empty_tensor_value_info(name) for name in node.output],
            )
            results = ReferenceEvaluator(alone, opsets=opsets).run(None, feed)
        for name, result in zip(node.output, results, strict=True):
            values[name] = np.asarray(result).astype(helper.tensor_dtype_to_np_dtype(types[name]))
    return [values[output.name] for output in graph.output]


def run_strictly(path, inputs):
    """Outputs by name."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True)
    opsets = {each.domain: each.version for each in model.opset_import}
    with np.errstate(all="ignore"):
        results = run_graph(model.graph, opsets, inputs)
    return {info.name: result for info, result in zip(model.graph.output, results, strict=True)}


def float32_nodes(path):
    """The names of the main graph's nodes, casts aside, that give a float32 result."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = declared_types(graph)
    return [
        node.name
        for node in graph.node
        if node.op_type != "Cast" and types[node.output[0]] == onnx.TensorProto.FLOAT
    ]
