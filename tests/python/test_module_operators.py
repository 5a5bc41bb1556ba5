"""The Python module: operators written in Python."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import EXAMPLES
from models import ModelBuilder, sqnr_db
from onnx import numpy_helper
from plugin_models import IMAGE, UPSAMPLE_SOURCE, compile_plugin, save, upsampled, upsampling_model
from scripts import run_python

import plumb


def upsample(evaluate=upsampled, shapes=lambda x: (1, 2, 6, 8), **options):
    return plumb.Operator("acme::Upsample", evaluate, shapes=shapes, **options)


@pytest.fixture
def model(tmp_path):
    return upsampling_model(tmp_path / "model.onnx")


def test_the_python_example_and_the_c_example_agree(tmp_path):
    model = upsampling_model(tmp_path / "model.onnx", factor=3)
    library = compile_plugin(UPSAMPLE_SOURCE, tmp_path / "up.so", plumb.include_dir())
    np.save(tmp_path / "x.npy", IMAGE)
    example = EXAMPLES / "python" / "custom_operator.py"
    done = run_python(example, model, tmp_path / "x.npy", tmp_path / "y.npy")
    assert done.returncode == 0, done.stderr
    from_c = plumb.load(model.read_bytes(), plugins=[library]).run({"x": IMAGE})["y"]
    for y in (from_c, np.load(tmp_path / "y.npy")):
        np.testing.assert_array_equal(y, upsampled(IMAGE * IMAGE, 3) + 1)


def test_inputs_and_attributes_arrive_as_python_values(tmp_path):
    seen = {}

    def evaluate(x, omitted, count, **attributes):
        seen.update(attributes, omitted=omitted)
        return x.ravel()[: int(count)], x.T > 0

    attributes = {
        "i": 3,
        "f": 0.5,
        "s": "a\0é",
        "ints": [1, 2],
        "floats": [1.5],
        "texts": ["a", ""],
    }
    net = ModelBuilder()
    inputs = net.input("x", IMAGE.shape), "", net.input("count", [], np.int32)
    table = numpy_helper.from_array(IMAGE)
    head, signs = net.op("Two", *inputs, domain="test", outputs=2, table=table, **attributes)
    model = save(net, tmp_path / "model.onnx", head, net.op("Not", signs, name="y"))
    operator = plumb.Operator(
        "test::Two",
        evaluate,
        outputs=2,
        types=lambda x, *_, **__: (x, bool),
        shapes=lambda x, _, count, **__: ([count], x[::-1]),
        shape_inputs=[2],
    )
    engine = plumb.load(model, plugins=[operator])
    for count in (5, 0):
        outputs = engine.run({"x": IMAGE, "count": np.int32(count)})
        np.testing.assert_array_equal(outputs[head], IMAGE.ravel()[:count])
        np.testing.assert_array_equal(outputs["y"], IMAGE.T <= 0, strict=True)
    np.testing.assert_array_equal(seen.pop("table"), IMAGE)
    assert seen == {**attributes, "omitted": None}


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (upsample(shapes=None), "shape rule: .* as 1x2x6x8, but the rule gives 1x2x3x4"),
        (upsample(lambda x: np.float64(upsampled(x))), "type rule: .* as float64"),
        (upsample(lambda x: None), "was given NoneType"),
        (upsample(lambda x: 1 / 0), r"raised ZeroDivisionError.*test_module_operators.py:\d+"),
        (upsample(shapes=lambda x: (1, 2.0)), "sequences of integers"),
        (upsample(shapes=lambda x: (2**70,)), ""),
        (upsample(types=lambda x: complex), "complex128"),
        (upsample(types=lambda x: np.float16), "give float32"),
        (upsample(outputs=2), "tuple of 2"),
    ],
)
def test_a_faulty_operator_is_blamed_by_name(model, operator, message):
    with pytest.raises(plumb.Error, match=rf"node 'up' \(Upsample\): plugin '.*'.*{message}"):
        plumb.load(model, plugins=[operator]).run({"x": IMAGE})


def test_an_attribute_is_not_ignored(tmp_path):
    model = upsampling_model(tmp_path / "model.onnx", mode="linear")
    with pytest.raises(plumb.Error, match="'mode'"):
        plumb.load(model, plugins=[upsample()]).run({"x": IMAGE})


def test_ctrl_c_passes_through_an_operator(model):
    def interrupted(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plumb.check(model, IMAGE, precision="fp16", plugins=[upsample(interrupted)])


def test_a_standard_operator_cannot_be_redefined(model):
    with pytest.raises(plumb.Error, match="may not redefine the standard operator Relu"):
        plumb.load(model, plugins=[plumb.Operator("Relu", abs)])


def test_an_operator_of_the_default_domain_follows_the_opset(tmp_path):
    net = ModelBuilder(opset=11)
    model = save(net, tmp_path / "model.onnx", net.op("Flip", net.input("x", [2]), name="y"))
    flip = plumb.Operator("Flip", np.flip)
    plumb.convert(
        model, tmp_path / "out.onnx", plugins=[flip], precision="bf16", data=np.float32([1, 2])
    )
    engine = plumb.load(tmp_path / "out.onnx", plugins=[flip])
    assert engine.run({"x": np.float32([1, 2])})["y"].tolist() == [2, 1]


def test_a_repaired_engine_needs_its_operator_again(model):
    x = IMAGE * 300
    repair = plumb.fix(model, x, precision="fp16", plugins=[upsample()])
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(repair.engine.run, [{"x": x}] * 16):
            assert sqnr_db(upsampled(x * x) + 1, outputs["y"]) > 40
    with pytest.raises(plumb.Error, match=r"acme::Upsample.*no plugin is loaded.*`plugins`"):
        plumb.load(repair.engine.serialize())


def test_an_engine_that_its_operator_refers_to_is_collected(model):
    def make():
        engine = plumb.load(model, plugins=[upsample(lambda x: engine and upsampled(x))])
        return weakref.ref(engine)

    reference = make()
    gc.collect()
    assert reference() is None
