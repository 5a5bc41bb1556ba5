"""Single nodes of network layers, and the ways in which the tests judge them."""

import copy
import warnings
from dataclasses import dataclass, field

import numpy as np
import onnx
from models import run_onnxruntime, value_info
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

ABSURD_INTEGERS = [0, -7, 2**40, 2**63 - 1]


class Arrays:
    """Seeded random tensors."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def normal(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def uniform(self, low, high, *shape):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def integers(self, dtype, low, high, *shape):
        return self.random.integers(low, high, shape, dtype=dtype, endpoint=True)

    def filters(self, *shape):
        """Seven bits, which ONNX Runtime's AVX2 kernels multiply without saturating."""
        return self.integers(np.int8, -63, 63, *shape)


@dataclass
class Layer:
    """One node. An input that is None is left out."""

    op_type: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    opset: int = 21
    outputs: int = 1
    domain: str = ""

    def __str__(self):
        return self.op_type

    @property
    def output_names(self):
        return [f"y{index}" for index in range(self.outputs)]

    def save(self, path, constants_from=None):
        """Writes the model, and returns its inputs. Those from `constants_from` on are weights."""
        names = ["" if each is None else f"x{index}" for index, each in enumerate(self.inputs)]
        given = [(name, np.asarray(x)) for name, x in zip(names, self.inputs, strict=True) if name]
        feeds = dict(given[:constants_from])
        node = helper.make_node(self.op_type, names, self.output_names, "layer", domain=self.domain)
        node.attribute.extend(helper.make_attribute(*each) for each in self.attributes.items())
        graph = helper.make_graph(
            [node],
            "test",
            [value_info(name, x.dtype, x.shape) for name, x in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in self.output_names],
            [numpy_helper.from_array(x, name) for name, x in given if name not in feeds],
        )
        opsets = {self.domain: 1, "": self.opset}
        imports = [helper.make_opsetid(*each) for each in opsets.items()]
        onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=10), path)
        return feeds


def layer(op_type, *inputs, opset=21, outputs=1, domain="", **attributes):
    return Layer(op_type, list(inputs), attributes, opset, outputs, domain)


def run_reference(path, inputs):
    evaluator = ReferenceEvaluator(str(path))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


def assert_close(expected, actual, levels=0):
    """Integers may be `levels` apart."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=5e-5)
    else:
        assert np.abs(actual.astype(np.int64) - expected).max(initial=0) <= levels


def assert_agrees(plumb, case, judge=run_onnxruntime, like=None, levels=0):
    """Runs `case` with its parameters as weights and as inputs. The judge runs `like`, if given."""
    path = plumb.fresh_path("judged", ".onnx")
    expected = judge(path, (like or case).save(path, 1))
    for constants_from in (1, None):
        path = plumb.fresh_path("model", ".onnx")
        actual = plumb.run(path, case.save(path, constants_from))
        for name in case.output_names:
            assert_close(expected[name], actual[name], levels)


def attempt(plumb, case):
    path = plumb.fresh_path("model", ".onnx")
    sample = plumb.fresh_path("sample", ".npz")
    np.savez(sample, **case.save(path, 1))
    return plumb("run", path, "--input", sample, "-o", plumb.fresh_path("results"))


def damaged_tensor(x, random):
    x = np.array(x)
    damage = random.integers(6)
    if damage == 0:
        return None
    if damage == 1 or x.size == 0:
        return x[None]
    if damage == 2 or x.ndim == 0:
        values = [np.nan, np.inf, -1e30] if x.dtype.kind == "f" else ABSURD_INTEGERS
        x.flat[random.integers(x.size)] = random.choice(values).astype(x.dtype)
        return x
    axis = random.integers(x.ndim)
    if damage == 3:
        return x.take(0, axis)
    return x.take(np.zeros(random.choice([0, 1, x.shape[axis] + 1]), int), axis)


def damaged_attribute(value, random):
    if isinstance(value, list):
        position = random.integers(len(value))
        changed = [damaged_attribute(value[position], random)] * random.integers(1, 3)
        return value[:position] + changed + value[position + 1 :]
    if isinstance(value, int):
        return int(random.choice([*ABSURD_INTEGERS, value + 1]))
    return value[:-1] if isinstance(value, str) else float(random.choice([0, -7, np.nan, 1e30]))


def damaged(case, random):
    """A copy of a valid node, with one input or attribute made wrong."""
    case = copy.deepcopy(case)
    if case.attributes and random.integers(3) == 0:
        name = str(random.choice(list(case.attributes)))
        case.attributes[name] = damaged_attribute(case.attributes[name], random)
    else:
        index = random.choice([i for i, x in enumerate(case.inputs) if x is not None])
        case.inputs[index] = damaged_tensor(case.inputs[index], random)
    return case


def assert_survives_damage(plumb, cases):
    """A damaged node gives a result or a refusal, and never a crash."""
    random = np.random.default_rng(0)
    for case in cases:
        wrong = damaged(case, random)
        reply = attempt(plumb, wrong)
        assert reply.status in (0, 2), repr(wrong)
        assert "a fault of its own" not in reply.text, repr(wrong)
