"""Building small ONNX models, and judging results against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def value_info(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class ModelBuilder:
    """A node and its first output share a name, such as "Relu_3".

    net = ModelBuilder()
    x = net.input("x", ["batch", 4])
    path = net.save(tmp_path / "model.onnx", net.op("MatMul", x, net.weights(4, 2)))
    """

    def __init__(self, opset=17, seed=0):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.inputs = []
        self.nodes = []
        self.initializers = []

    def input(self, name, shape, dtype=np.float32):
        self.inputs.append(value_info(name, dtype, shape))
        return name

    def constant(self, value, name=None):
        """Python's floats become float32; arrays keep their type."""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        name = name or f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, *shape, deviation=1.0):
        return self.constant(self.random.normal(0, deviation, shape).astype(np.float32))

    def op(self, op_type, *inputs, name=None, outputs=1, **attributes):
        """Inputs that are not names become constants. Returns a name, or a list of several."""
        name = name or f"{op_type}_{len(self.nodes)}"
        read = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        written = [name, *(f"{name}_{index}" for index in range(1, outputs))]
        self.nodes.append(helper.make_node(op_type, read, written, name=name, **attributes))
        return name if outputs == 1 else written

    def build(self, *outputs):
        infos = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, infos, self.initializers)
        model = helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", self.opset)]
        )
        if any(node.domain == "com.microsoft" for node in self.nodes):
            model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        model.ir_version = max(model.ir_version, 4)  # Before 4, constants had to be inputs too.
        return onnx.shape_inference.infer_shapes(model)

    def save(self, path, *outputs):
        onnx.save(self.build(*outputs), path)
        return path


def run_onnxruntime(path, inputs):
    """Outputs by name, with the graph run as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def sqnr_db(expected, actual):
    """The ratio of signal to error in decibels: infinite if equal, NaN if either holds NaN."""
    assert expected.shape == actual.shape
    expected = expected.astype(np.float64)
    error = np.sum((expected - actual.astype(np.float64)) ** 2)
    return np.inf if error == 0 else 10 * np.log10(np.sum(expected**2) / error)
