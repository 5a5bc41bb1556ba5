"""What ONNX's own operator tests leave out: old opsets, odd shapes, special values, every type.

Each test gathers many nodes in one model, and compares all their outputs with an outside judge.
"""

import itertools

import numpy as np
import pytest
from layer_cases import run_reference
from models import ModelBuilder, run_onnxruntime, value_info
from onnx import TensorProto, helper, numpy_helper

OPSETS = [7, 9, 10, 11, 12, 13, 17, 18, 21]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
SPECIALS = np.array([np.nan, -np.inf, np.inf, 0, -0.0, 0.5, -0.5, 1, -1, 2.5, -30, 30], np.float32)
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
INT64_MAX = 2**63 - 1


def words(text):
    return text.split()


class Trial(ModelBuilder):
    """A model all of whose nodes are outputs, and which remembers the values of its inputs."""

    def __init__(self, opset):
        super().__init__(opset, seed=opset)
        self.feed = {}

    def given(self, array):
        name = self.input(f"input_{len(self.feed)}", array.shape, array.dtype)
        self.feed[name] = array
        return name

    def positive(self, *shape):
        return self.given(self.random.uniform(0.5, 2, shape).astype(np.float32))

    def shape(self, least_rank=1):
        return self.random.integers(1, 6, self.random.integers(least_rank, 5)).tolist()

    def axes(self, rank):
        """Some axes in any order, counted from either end where the opset allows."""
        axes = self.random.permutation(rank)[: self.random.integers(1, rank + 1)]
        return (axes - rank * self.random.integers(0, 1 + (self.opset >= 11), len(axes))).tolist()

    def spelled(self, op_type, x, inputs_since, lists, **attributes):
        """A node whose `lists` are attributes before that opset, and inputs from it on."""
        if self.opset < inputs_since:
            return self.op(op_type, x, **lists, **attributes)
        return self.op(op_type, x, *lists.values(), **attributes)

    def compare(self, plumb, judge):
        nodes = {name: node for node in self.nodes for name in node.output}
        path = self.save(plumb.fresh_path("model", ".onnx"), *nodes)
        outputs = plumb.run(path, self.feed)
        for name, expected in judge(path, self.feed).items():
            actual, place = outputs[name], str(nodes[name])
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), place
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, err_msg=place)
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=place)


@pytest.mark.parametrize("opset", OPSETS)
def test_reductions(plumb, opset):
    net = Trial(opset)
    for kind, keepdims, _ in itertools.product(REDUCTIONS, [0, 1], range(3)):
        shape = net.shape()
        x, since = net.positive(*shape), 13 if kind == "Sum" else 18
        net.spelled(f"Reduce{kind}", x, since, {"axes": net.axes(len(shape))}, keepdims=keepdims)
        net.op("ArgMax", x, axis=net.axes(len(shape))[0], keepdims=keepdims)
    net.op("ReduceMean", net.positive(3, 4), keepdims=0)
    net.compare(plumb, run_onnxruntime)


@pytest.mark.parametrize("opset", OPSETS)
def test_slices(plumb, opset):
    net = Trial(opset)
    bounds = [*range(-6, 7), INT64_MAX, -INT64_MAX]
    for _ in range(60):
        shape = net.shape()
        axes = net.axes(len(shape))
        starts, ends = net.random.choice(bounds, (2, len(axes))).tolist()
        lists = {"starts": starts, "ends": ends, "axes": axes}
        if opset >= 10:
            lists["steps"] = net.random.choice([1, 2, -1, -2, -3, 2**40], len(axes)).tolist()
        net.spelled("Slice", net.positive(*shape), 10, lists)
    net.compare(plumb, run_reference)


@pytest.mark.parametrize("opset", OPSETS)
def test_pads_wider_than_the_tensor(plumb, opset):
    net = Trial(opset)
    for mode in ["constant", "reflect", "edge", *(["wrap"] if opset >= 19 else [])] * 8:
        shape = net.shape()
        pads = net.random.choice([0, 0, 1, 2, 7], 2 * len(shape)).tolist()
        if opset < 11:
            net.op("Pad", net.positive(*shape), pads=pads, mode=mode, value=-3.0)
        else:
            net.op("Pad", net.positive(*shape), pads, -3.0, mode=mode)
    net.compare(plumb, run_reference)


def test_negative_pads_crop(plumb):
    net = Trial(13)
    for mode, pads in itertools.product(
        ["constant", "edge", "reflect"], [[-1, 0, 0, -2], [2, -1, -1, 1], [-2, 2, 1, -1]]
    ):
        net.op("Pad", net.positive(5, 6), pads, mode=mode)
    net.compare(plumb, run_onnxruntime)


@pytest.mark.parametrize("opset", OPSETS)
def test_attributes_that_became_inputs(plumb, opset):
    net = Trial(opset)
    x = net.positive(2, 1, 6, 1)
    net.op("Squeeze", x)
    net.spelled("Squeeze", x, 13, {"axes": [3]})
    net.spelled("Unsqueeze", x, 13, {"axes": [0, 5]})
    net.spelled("Split", x, 13, {"split": [1, 0, 5]}, axis=2, outputs=3)
    net.op("Split", x, axis=2, outputs=3, **({"num_outputs": 3} if opset >= 18 else {}))
    net.spelled("Clip", x, 11, {"min": 0.8, "max": 1.2})
    net.spelled("Clip", x, 11, {"min": 1.0})
    net.spelled("Dropout", x, 12, {"ratio": 0.3})
    net.spelled("TopK", x, 10, {"k": 4 if opset < 10 else [4]}, axis=2, outputs=2)
    net.op(
        "DepthToSpace", net.op("SpaceToDepth", net.positive(2, 3, 4, 6), blocksize=2), blocksize=2
    )
    for axis in range(5):
        net.op("Flatten", x, axis=axis)
    net.compare(plumb, run_onnxruntime)


@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.float16, np.float32, np.int64])
def test_movement_of_every_element_size(plumb, dtype):
    net = Trial(18)
    for shape in [*(net.shape() for _ in range(12)), [2, 0, 3]]:
        x = net.given(net.random.integers(0, 2 if dtype == np.bool_ else 99, shape).astype(dtype))
        rank = len(shape)
        axis = net.axes(rank)[0] if all(shape) else 0
        net.op("Transpose", x, perm=net.random.permutation(rank).tolist())
        net.op("Tile", x, net.random.integers(1, 4, rank))
        net.op("Expand", x, [2, *(size if size != 1 else 3 for size in shape)])
        net.op("Concat", x, net.op("Identity", x), x, axis=axis)
        net.op("Gather", x, net.random.integers(-shape[axis], shape[axis], (2, 3)), axis=axis)
        net.op("Gather", x, np.int32(-1), axis=axis)
        net.op("Where", net.random.random(shape[-1]) < 0.5, x, np.ones((), dtype))
    net.compare(plumb, lambda _path, _feed: numpy_movement(net))


def numpy_movement(net):
    """NumPy's own answers: both peers lack some of these operators for some types."""
    functions = {
        "Transpose": lambda x, perm: x.transpose(perm),
        "Tile": np.tile,
        "Expand": lambda x, shape: np.broadcast_to(x, shape),
        "Identity": np.copy,
        "Concat": lambda *parts, axis: np.concatenate(parts, axis),
        "Gather": np.take,
        "Where": np.where,
    }
    known = net.feed | {each.name: numpy_helper.to_array(each) for each in net.initializers}
    for node in net.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        arguments = [known[name] for name in node.input]
        known[node.name] = np.asarray(functions[node.op_type](*arguments, **attributes))
    return {node.name: known[node.name] for node in net.nodes}


def test_broadcasting(plumb):
    net = Trial(17)
    for op_type in ["Add", "Sub", "Mul", "Div", "Pow", "Less", "Max", "Min", "Sum"] * 6:
        shape = np.array([*net.shape(least_rank=0), 67])
        operands = []
        for _ in range(3 if op_type in ("Max", "Min", "Sum") else 2):
            sizes = np.where(net.random.random(len(shape)) < 0.4, 1, shape)
            operands.append(net.positive(*sizes[net.random.integers(len(shape) + 1) :]))
        net.op(op_type, *operands)
    for _ in range(20):
        shape = np.array(net.shape(least_rank=0), int)
        test, yes, no = (np.where(net.random.random(len(shape)) < 0.4, 1, shape) for _ in range(3))
        net.op("Where", net.random.random(test) < 0.5, net.positive(*yes), net.positive(*no))
    net.compare(plumb, run_onnxruntime)


def test_special_values(plumb):
    net = Trial(20)
    x, column = net.given(SPECIALS), net.given(SPECIALS[:, None])
    unary = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Elu Erf Exp Floor HardSigmoid
        HardSwish IsInf IsNaN LeakyRelu Log Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus
        Softsign Sqrt Tanh ThresholdedRelu Shrink ArgMax ArgMin"""
    for op_type in words(unary):
        net.op(op_type, x)
    for op_type in words("Add Sub Mul Div Pow Max Min Equal Less LessOrEqual Greater"):
        net.op(op_type, x, column)
    net.op("Mod", x, column, fmod=1)
    net.op("Clip", x, -1.0, 1.0)
    net.op("Clip", x, 1.0, -1.0)
    net.op("Cast", x, to=TensorProto.BOOL)
    pairs = net.given(np.array(list(itertools.product(SPECIALS, repeat=2))))
    for op_type in ["ReduceMax", "ReduceMin", "ReduceSum", "ReduceProd", "ReduceL2"]:
        net.op(op_type, pairs, [1])
    net.compare(plumb, run_reference)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_at_their_limits(plumb, dtype):
    net = Trial(18)
    limits = np.iinfo(dtype)
    candidates = [limits.min, limits.min + 1, -7, -1, 0, 1, 2, 7, limits.max - 1, limits.max]
    values = np.array([value for value in candidates if value >= limits.min], dtype)
    x, column = net.given(values), net.given(values[:, None])
    for op_type in words("Add Sub Mul Div Mod Max Min Less Equal BitwiseAnd BitwiseXor"):
        net.op(op_type, x, column)
    for op_type in ["Abs", "Sign", "BitwiseNot", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin"]:
        net.op(op_type, x)
    net.op("Mod", x, column, fmod=1)
    net.op("Clip", x, dtype(2), dtype(limits.max - 1))
    net.op("Pow", x, dtype(3))
    if limits.min == 0:
        net.op("BitShift", x, column, direction="LEFT")
        net.op("BitShift", x, column, direction="RIGHT")
    net.compare(plumb, run_reference)


def test_indexing_and_ranking(plumb):
    net = Trial(18)
    x = net.given(net.random.integers(0, 3, (4, 5, 3)).astype(np.float32))
    for axis in range(-1, 2):
        indices = net.random.integers(-3, 3, (3, 2, 2))
        net.op("GatherElements", x, indices, axis=axis)
        net.op("ScatterElements", x, indices, net.positive(3, 2, 2), axis=axis, reduction="add")
        net.op("TopK", x, [2], axis=axis, largest=axis % 2, outputs=2)
        net.op("ArgMin", x, axis=axis, select_last_index=1)
        net.op("CumSum", x, axis, exclusive=1, reverse=1)
        net.op("Unique", x, axis=axis, sorted=axis % 2, outputs=4)
        net.op("Compress", x, [True, False, True], axis=axis)
        net.op("OneHot", [[-9, -2], [1, 4]], 4, [0.5, 2.0], axis=axis)
        net.op("Trilu", x, axis * 2, upper=axis % 2)
    net.op("GatherND", x, net.random.integers(-3, 3, (4, 6, 1)), batch_dims=1)
    net.op("ScatterND", x, [[1, 2], [-1, 0], [1, 2]], net.positive(3, 3), reduction="mul")
    net.op("ReverseSequence", x, [1, 5, 3, 2], batch_axis=0, time_axis=1)
    net.op("NonZero", x)
    net.op("Det", net.positive(3, 5, 5))
    net.compare(plumb, run_onnxruntime)


@pytest.mark.parametrize("length", [1, 2, 7, 16, 400])
def test_fourier_transforms(plumb, length):
    net = Trial(20)
    for parts, inverse, onesided in [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)]:
        x = net.given(net.random.normal(size=(2, 9, 3, parts)))
        net.op("DFT", x, length, 1, inverse=inverse, onesided=onesided)
    signal = net.given(net.random.normal(size=(2, 500, 1)))
    net.op("STFT", signal, 33, net.random.normal(size=length), length)
    net.compare(plumb, run_reference)


def body(nodes, inputs, outputs):
    return helper.make_graph([helper.make_node(*node) for node in nodes], "body", inputs, outputs)


def floats(name, *shape):
    return value_info(name, np.float32, shape)


@pytest.mark.parametrize("trips", [0, 2, INT64_MAX])
def test_loop_that_reads_outer_values_and_stops_itself(plumb, trips):
    net = Trial(13)
    step, last = net.op("Neg", net.positive(3)), net.constant(4)
    loop = body(
        [
            ("Add", ["total", step], ["next"]),
            ("Mul", ["next", "total"], ["collected"]),
            ("Less", ["trip", last], ["again"]),
        ],
        [value_info("trip", np.int64, []), value_info("go", bool, []), floats("total", 3)],
        [value_info("again", bool, []), floats("next", 3), floats("collected", 3)],
    )
    net.op("Loop", net.given(np.array(trips)), True, net.positive(3), body=loop, outputs=2)
    net.compare(plumb, run_onnxruntime)


@pytest.mark.parametrize("shape", [[], [1]])
def test_loop_counter_has_the_rank_that_the_body_declares(plumb, shape):
    net = Trial(13)
    loop = body(
        [("Identity", ["go"], ["again"]), ("Neg", ["trip"], ["collected"])],
        [value_info("trip", np.int64, shape), value_info("go", bool, shape)],
        [value_info("again", bool, shape), value_info("collected", np.int64, shape)],
    )
    net.op("Loop", net.given(np.array(3)), "", body=loop)
    net.compare(plumb, run_onnxruntime)


@pytest.mark.parametrize("opset", [8, 9, 16])
def test_scan_in_both_directions(plumb, opset):
    net = Trial(opset)
    scan = body(
        [("Mul", ["state", "a"], ["scaled"]), ("Add", ["scaled", "b"], ["next"])],
        [floats("state", 3), floats("a", 3), floats("b", 3)],
        [floats("next", 3), floats("scaled", 3)],
    )
    if opset == 8:
        inputs = ["", net.positive(2, 3), net.positive(2, 4, 3), net.positive(2, 4, 3)]
        layout = {"directions": [0, 1]}
    else:
        inputs = [net.positive(3), net.positive(3, 4), net.positive(4, 3)]
        layout = {
            "scan_input_axes": [1, 0],
            "scan_input_directions": [0, 1],
            "scan_output_axes": [1],
            "scan_output_directions": [1],
        }
    net.op("Scan", *inputs, body=scan, num_scan_inputs=2, outputs=2, **layout)
    net.compare(plumb, run_onnxruntime)
