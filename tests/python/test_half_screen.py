"""When `check` suspects half arithmetic from the ranges of one run, and so runs it too."""

import faults
import numpy as np
import onnx
import pytest
from models import ModelBuilder, value_info

FP16 = ("--precision", "fp16")
HALF = ("--arithmetic", "fp16")
LAST = np.int64([-1])


def test_a_healthy_model_is_run_once(plumb):
    net, x, samples = faults.start()
    x = net.op("LayerNormalization", faults.attention(net, x), np.ones(16, np.float32))
    x = faults.spelled_norm(net, faults.dense(net, net.op("Elu", x)))
    scores = net.op("Sigmoid", net.op("Sub", x, 9.0))
    model, data = faults.Case(net, [net.op("Concat", x, scores, axis=1)], samples).save(
        plumb.folder
    )
    assert "half arithmetic" not in plumb("check", model, "--input", data, *FP16).expect(0).text


def around(centre, deviation, shape):
    return [{"x": s["x"] + np.float32(centre)} for s in faults.noise(shape, deviation, count=2)]


def with_peaks(samples, peak, count):
    for sample in samples:
        sample["x"][..., :count] = peak
    return samples


def softmax_tail(net):
    samples = with_peaks(around(-9.75, 0.01, (1, 4, 1000)), 0, 1)
    return net.op("Softmax", net.input("x", [1, 4, 1000])), samples


def mask_area(net):
    mask = net.op("Sigmoid", net.input("x", [1, 16384]))
    return net.op("ReduceSum", mask, LAST), with_peaks(around(-10.5, 0.3, (1, 16384)), 3, 4)


def pooled_percentages(net):
    mask = net.op("Mul", net.op("Sigmoid", net.input("x", [1, 1, 16384])), 100.0)
    return net.op("GlobalAveragePool", mask), with_peaks(around(-10.5, 0.3, (1, 1, 16384)), 3, 4)


def many_subnormal_weights(net):
    weights = np.full((4096, 4), 5e-5, np.float32)
    weights[:8] = 0.1
    return net.op("MatMul", net.input("x", [1, 4096]), weights), around(0.5, 0.2, (1, 4096))


def by_halves(first, second):
    return np.repeat(np.float32([first, second]), 32)


def two_gains(net):
    gain = by_halves(1, 100)
    louder = net.op("Relu", net.op("Mul", net.input("x", [1, 64]), gain))
    return net.op("Mul", louder, gain), faults.noise((1, 64), by_halves(1, 3e-5))


def magnified_elu(net):
    result = net.op("Mul", net.op("Elu", net.input("x", [1, 64])), by_halves(1, 400))
    return result, faults.noise((1, 64), by_halves(1, 0.001))


def gelu_tail(net):
    return net.op("Gelu", net.input("x", [1, 64])), around(-3.4, 0.2, (1, 64))


@pytest.mark.parametrize(
    "make",
    [
        softmax_tail,
        mask_area,
        pooled_percentages,
        many_subnormal_weights,
        two_gains,
        magnified_elu,
        gelu_tail,
    ],
)
def test_small_losses_that_add_up_are_screened(plumb, make):
    net = ModelBuilder(20)
    result, samples = make(net)
    model, data = faults.Case(net, [result], samples).save(plumb.folder)
    plumb("check", model, "--input", data, *FP16, *HALF).expect(1)
    report = plumb("check", model, "--input", data, *FP16).expect(3).report
    assert [doubt["reason"] for doubt in report["doubts"]] == ["device-arithmetic"]


def test_a_few_subnormal_weights_cost_no_second_run(plumb):
    net = ModelBuilder()
    weights = np.random.default_rng(2).normal(0, 0.02, (2048, 16)).astype(np.float32)
    assert np.sum(abs(weights) < 2**-14) > 50
    result = net.op("MatMul", net.op("Relu", net.input("x", [1, 2048])), weights)
    model, data = faults.Case(net, [result], faults.noise((1, 2048))).save(plumb.folder)
    assert "half arithmetic" not in plumb("check", model, "--input", data, *FP16).expect(0).text


def test_fix_does_not_rely_on_the_screen(plumb):
    """The screen follows no loss through a matrix product, so it misses the second gain."""
    net = ModelBuilder()
    gain = np.diag(by_halves(1, 100))
    result = net.op("MatMul", net.op("MatMul", net.input("x", [1, 64]), gain), gain)
    samples = faults.noise((1, 64), by_halves(1, 1e-5))
    model, data = faults.Case(net, [result], samples).save(plumb.folder)
    plumb("check", model, "--input", data, *FP16, *HALF).expect(1)
    plumb("fix", model, "--input", data, *FP16, "-o", "fixed.onnx").expect(0)
    plumb("check", "fixed.onnx", "--input", data, "--reference", model, *HALF).expect(0)


def test_a_harmless_overflow_passes(plumb):
    net, x, samples = faults.start(deviation=6)
    result = net.op("Where", net.op("Greater", x, 10.0), x, net.op("Softplus", x))
    model, data = faults.Case(net, [result], samples).save(plumb.folder)
    plumb("check", model, "--input", data, *FP16).expect(0)
    plumb("check", model, "--input", data, *FP16, "--arithmetic", "fp16").expect(0)


def test_a_node_in_a_body_is_screened_and_blamed(plumb):
    net, x, samples = faults.start(deviation=200)
    nodes = {
        "then_branch": onnx.helper.make_node("ReduceL2", [x], ["length"], "length", axes=[-1]),
        "else_branch": onnx.helper.make_node("ReduceMax", [x], ["most"], "most", axes=[-1]),
    }
    branches = {
        key: onnx.helper.make_graph([node], key, [], [value_info(node.name, np.float32, None)])
        for key, node in nodes.items()
    }
    is_loud = net.op("Greater", net.op("ReduceMax", x, keepdims=0), 1.0)
    model, data = faults.Case(net, [net.op("If", is_loud, **branches)], samples).save(plumb.folder)
    assert plumb("check", model, "--input", data, *FP16).expect(3).causes == [
        ("overflow", "length")
    ]


def test_an_attention_node_overflows_in_its_scores(plumb):
    net = ModelBuilder(23)
    x = net.input("x", [1, 2, 8, 16])
    result = net.op("Attention", x, x, x, name="attention")
    model, data = faults.Case(net, [result], faults.noise((1, 2, 8, 16), 200)).save(plumb.folder)
    reply = plumb("check", model, "--input", data, *FP16).expect(3)
    assert reply.causes == [("overflow", "attention")]
    assert "Inside it, a matrix product reaches" in reply.report["findings"][0]["message"]


def test_a_model_that_arrives_in_float16_is_screened(plumb):
    net = ModelBuilder()
    norm = net.op(
        "LayerNormalization",
        net.input("x", [1, 8, 16], np.float16),
        np.ones(16, np.float16),
        name="norm",
    )
    model, data = faults.Case(net, [norm], faults.noise((1, 8, 16), 300)).save(plumb.folder)
    assert plumb("check", model, "--input", data).expect(3).causes == [("overflow", "norm")]
    assert plumb("check", model, "--input", data, *HALF).expect(1).causes == [("overflow", "norm")]
