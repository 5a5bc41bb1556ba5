"""Float16 layers in an integer model, judged by ONNX Runtime."""

import onnx
import pytest
from faults import Case
from integer_cases import PLAIN, command, conv, median_db_elsewhere, start


def three_layers(gain=1.0):
    net, x, samples = start()
    hidden = net.op("Relu", conv(net, x, name="first"))
    hidden = conv(net, hidden, name="middle")
    loud = net.op("Mul", hidden, [gain], name="middle_gain")
    hidden = net.op("Mul", loud, [1 / gain], name="middle_loss")
    return Case(net, [conv(net, net.op("Relu", hidden), name="last")], samples)


def weight_types(path):
    """The stored type of each convolution's weights."""
    graph = onnx.load(path).graph
    types = {each.name: each.data_type for each in graph.initializer}
    types |= {n.output[0]: types.get(n.input[0]) for n in graph.node if "Dequantize" in n.op_type}
    return {
        n.name: onnx.TensorProto.DataType.Name(types[n.input[1]])
        for n in graph.node
        if n.op_type == "Conv"
    }


@pytest.mark.parametrize("rules", [["middle*=fp16"], ["*=fp16", "first=int8", "last=int8"]])
def test_an_integer_model_can_have_float16_layers(plumb, rules):
    case = three_layers()
    flags = [word for rule in rules for word in ("--layer-precision", rule)]
    report = command(plumb, "convert", case, *flags, "-o", "out.onnx").expect(0).report
    types = weight_types(plumb.folder / "out.onnx")
    assert types == {"first": "INT8", "middle": "FLOAT16", "last": "INT8"}
    assert median_db_elsewhere(plumb, case) == pytest.approx(report["sqnr_db"], abs=1.5)


def test_it_keeps_its_formats_and_bits_as_an_engine(plumb):
    flags = ["--layer-precision", "middle*=fp16"]
    built = command(plumb, "build", three_layers(), *flags, "-o", "out.plumb").expect(0).report
    again = plumb("check", "out.plumb", "--input", "samples", "--reference", "model.onnx")
    assert again.expect(0).report["sqnr_db"] == built["sqnr_db"]


@pytest.mark.parametrize("job", [["check"], ["fix", "-o", "out.onnx"]])
@pytest.mark.parametrize("tuning", [[], PLAIN])
def test_an_overflow_among_those_layers_is_not_blamed_on_the_integers(plumb, job, tuning):
    flags = ["--layer-precision", "middle*=fp16", *tuning, *job[1:]]
    report = command(plumb, job[0], three_layers(gain=6e4), *flags).expect(1).report
    assert [(f["cause"], f["node"]) for f in report["findings"]] == [("overflow", "middle_gain")]


def test_those_layers_are_held_to_the_pass_mark_of_float16(plumb):
    net, x, samples = start()
    shifted = net.op("Add", conv(net, x, name="first"), [400.0], name="middle_add")
    case = Case(net, [net.op("Sub", shifted, [400.0], name="middle_sub")], samples)
    rule = ["--layer-precision", "middle*=fp16", "--min-sqnr"]
    db = command(plumb, "check", case, *rule, 10).expect(0).report["sqnr_db"]
    assert 15 < db < 30
    reply = command(plumb, "check", case, *rule[:2]).expect(1, "layers miss their 30 dB")
    assert "plumb fix" not in reply.text
