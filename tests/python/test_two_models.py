"""`check B --reference A`: faults are planted in a twin of a small network, and must be named."""

import numpy as np
import onnx
import pytest
from models import ModelBuilder, run_onnxruntime, sqnr_db
from onnxruntime import quantization
from tflite_models import VALID, TfliteBuilder, conv, options

SHAPE = (1, 3, 12, 12)


def draw(*shape, seed, deviation=0.3):
    return np.random.default_rng(seed).normal(0, deviation, shape).astype(np.float32)


WEIGHTS = {
    "stem": draw(8, 3, 3, 3, seed=1),
    "stem_bias": draw(8, seed=2),
    "mix": draw(8, 8, 1, 1, seed=3),
    "mix_bias": draw(8, seed=4),
    "dense": draw(8, 8, seed=5),
    "head": draw(8, 20, seed=6),
}


def network(path, prefix="", activation="Relu", epsilon=1e-5, counts_padding=0, **weights):
    """`prefix` renames everything inside, as a converter does."""
    net = ModelBuilder()
    held = {
        name: net.constant(each, prefix + name + "_w") for name, each in (WEIGHTS | weights).items()
    }

    def op(kind, name, *inputs, **attributes):
        return net.op(kind, *inputs, name=prefix + name, **attributes)

    y = op("Conv", "stem", net.input("image", SHAPE), held["stem"], held["stem_bias"])
    y = op(activation, "act", y)
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": counts_padding}
    y = op("Conv", "mix", op("AveragePool", "pool", y, **window), held["mix"], held["mix_bias"])
    y = op("Transpose", "last", y, perm=[0, 2, 3, 1])
    y = op("LayerNormalization", "norm", y, np.ones(8, np.float32), epsilon=epsilon)
    y = op("Tanh", "tanh", op("MatMul", "dense", y, held["dense"]))
    return net.save(path, net.op("MatMul", y, held["head"], name="head"))


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for index in range(4):
        np.save(folder / f"{index}.npy", draw(*SHAPE, seed=10 + index, deviation=1))
    return folder


@pytest.fixture
def original(tmp_path):
    return network(tmp_path / "original.onnx")


def agreement(original, other, data):
    inputs = {"image": np.load(data / "0.npy")}
    (expected,), (actual,) = (run_onnxruntime(each, inputs).values() for each in (original, other))
    return sqnr_db(expected, actual)


FAULTS = {
    "attribute": ({"counts_padding": 1}, "pool", "'count_include_pad' is 1"),
    "epsilon": ({"epsilon": 1e-2}, "norm", "'epsilon' is 0.01"),
    "operator": ({"activation": "Softplus"}, "act", "It is Softplus, where the reference has Relu"),
    "transposed": ({"dense": WEIGHTS["dense"].T}, "dense", "transposed"),
    "bgr": ({"stem": WEIGHTS["stem"][:, ::-1]}, "stem", "BGR"),
    "flipped": ({"stem": WEIGHTS["stem"][:, :, ::-1, ::-1]}, "stem", "reverse order along axes"),
    "shuffled": ({"mix": WEIGHTS["mix"][:, [3, 0, 6, 1, 7, 2, 5, 4]]}, "mix", "another order"),
    "no bias": ({"mix_bias": np.zeros(8, np.float32)}, "mix", "mix_bias_w"),
}


@pytest.mark.parametrize("prefix", ["", "n_"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_explained_and_repaired(plumb, original, data, fault, prefix):
    change, node, phrase = FAULTS[fault]
    model = network(plumb.folder / "model.onnx", prefix, **change)
    flags = ["--reference", original, "--input", data]
    reply = plumb("check", model, *flags).expect(1, phrase, "Confirmed")
    assert reply.causes == [("model-difference", prefix + node)]
    assert reply.report["findings"][0]["reference_node"] == node

    repaired = plumb("fix", model, *flags, "-o", "fixed.onnx").expect(0)
    assert "float32_nodes" not in repaired.report
    assert agreement(original, model, data) < 60
    assert agreement(original, plumb.folder / "fixed.onnx", data) > 100


def test_a_renamed_twin_passes_with_its_layers_paired(plumb, original, data):
    twin = network(plumb.folder / "twin.onnx", "n_")
    report = (
        plumb("check", twin, "--reference", original, "--input", data, "--layers").expect(0).report
    )
    pairs = {layer["node"]: layer["reference_node"] for layer in report["layers"]}
    assert {"n_pool": "pool", "n_norm": "norm", "n_dense": "dense"}.items() <= pairs.items()


def test_two_faults_are_both_named(plumb, original, data):
    model = network(plumb.folder / "model.onnx", "n_", counts_padding=1, dense=WEIGHTS["dense"].T)
    reply = plumb("check", model, "--reference", original, "--input", data).expect(1)
    assert reply.causes == [("model-difference", "n_pool"), ("model-difference", "n_dense")]


def test_a_norm_that_is_spelled_in_another_way_gets_no_made_up_cause(plumb):
    """Dividing by the peak first inflates the epsilon. No one operator or constant is wrong."""

    def norm(path, is_shrunk):
        net = ModelBuilder()
        x = net.input("x", (4, 64))
        peak = net.op("ReduceMax", net.op("Abs", x), axes=[-1]) if is_shrunk else None
        y = net.op("Div", x, peak) if is_shrunk else x
        y = net.op("ReduceMean", net.op("Mul", y, y), axes=[-1], name="mean")
        y = net.op("Sqrt", net.op("Add", y, np.float32(1e-3)))
        return net.save(
            path, net.op("Div", x, net.op("Mul", y, peak) if is_shrunk else y, name="y")
        )

    x = draw(4, 64, seed=0, deviation=1)
    x[:, 0] = 300
    np.save(plumb.folder / "x.npy", x)
    model, reference = norm(plumb.folder / "b.onnx", True), norm(plumb.folder / "a.onnx", False)
    reply = plumb("check", model, "--reference", reference, "--input", "x.npy").expect(1)
    assert reply.causes == [("model-difference", "mean")]
    assert "where the reference has" not in reply.text


def test_a_span_with_nothing_in_common_is_not_blamed_on_one_node(plumb):
    def chain(path, seed):
        net = ModelBuilder(seed=seed)
        y = net.input("x", (4, 16))
        for width, next_width in zip([16, *[20 + seed] * 19], [*[20 + seed] * 19, 16], strict=True):
            y = net.op("Tanh", net.op("MatMul", y, net.weights(width, next_width, deviation=0.3)))
        return net.save(path, net.op("Neg", y, name="y"))

    np.save(plumb.folder / "x.npy", draw(4, 16, seed=0, deviation=1))
    model, reference = chain(plumb.folder / "b.onnx", 1), chain(plumb.folder / "a.onnx", 2)
    reply = plumb("check", model, "--reference", reference, "--input", "x.npy")
    finding = reply.expect(1, "no one of them is blamed").report["findings"][-1]
    assert finding["cause"] == "model-difference"
    assert len(finding["nodes"]) >= 39


def test_outputs_that_changed_places_are_named(plumb):
    def heads(path, order):
        net = ModelBuilder()
        x = net.input("x", (4, 16))
        weights = [draw(16, 8, seed=seed) for seed in order]
        return net.save(
            path, *[net.op("MatMul", x, w, name=f"{path.stem}{i}") for i, w in enumerate(weights)]
        )

    np.save(plumb.folder / "x.npy", draw(4, 16, seed=0, deviation=1))
    model, reference = (
        heads(plumb.folder / "b.onnx", [2, 1]),
        heads(plumb.folder / "a.onnx", [1, 2]),
    )
    reply = plumb("check", model, "--reference", reference, "--input", "x.npy")
    reply.expect(1, "'b0' holds the reference's 'a1'")
    assert reply.causes == [("model-difference", "b0")]


def tflite_twin(path, **weights):
    """The stem and the mixing layer, with the channels last and the ReLU fused."""
    held = WEIGHTS | weights
    net = TfliteBuilder()
    y = net.input("input_1", (1, 12, 12, 3))
    for name, activation in [("stem", "RELU"), ("mix", "NONE")]:
        kernel = np.ascontiguousarray(held[name].transpose(0, 2, 3, 1))
        window = conv(padding=VALID, activation=activation)
        y = net.op("CONV_2D", y, kernel, held[name + "_bias"], options=window, name=f"model/{name}")
    return net.save(path, net.op("SOFTMAX", y, options=options("Softmax", beta=1), name="Identity"))


@pytest.fixture
def onnx_twin(tmp_path):
    net = ModelBuilder()
    y = net.op(
        "Conv", net.input("image", SHAPE), WEIGHTS["stem"], WEIGHTS["stem_bias"], name="stem"
    )
    y = net.op("Conv", net.op("Relu", y), WEIGHTS["mix"], WEIGHTS["mix_bias"], name="mix")
    return net.save(tmp_path / "twin.onnx", net.op("Softmax", y, axis=1, name="mask"))


def test_formats_and_layouts_may_differ(plumb, onnx_twin, data):
    sound = tflite_twin(plumb.folder / "sound.tflite")
    plumb("check", onnx_twin, "--reference", sound, "--input", data).expect(0)

    np.save(plumb.folder / "last.npy", np.load(data / "0.npy").transpose(0, 2, 3, 1))
    flags = ["--reference", onnx_twin, "--input", "last.npy"]
    plumb("check", sound, *flags).expect(0)
    wrong = tflite_twin(plumb.folder / "wrong.tflite", stem=WEIGHTS["stem"][:, ::-1])
    assert plumb("check", wrong, *flags).expect(1, "BGR").causes == [
        ("model-difference", "model/stem")
    ]

    plumb("fix", wrong, *flags, "-o", "fixed.tflite").expect(0)
    assert (plumb.folder / "fixed.tflite").read_bytes() == sound.read_bytes()


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, data):
        self.feeds = iter({"image": np.load(each)} for each in sorted(data.iterdir()))

    def get_next(self):
        return next(self.feeds, None)


def quantized_elsewhere(source, data, style):
    path = source.with_name(f"{style}.onnx")
    if style == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        form = getattr(quantization.QuantFormat, style)
        kinds = {
            "op_types_to_quantize": ["Conv", "MatMul"],
            "activation_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(source, path, Calibration(data), quant_format=form, **kinds)
    return path


@pytest.mark.parametrize("style", ["QDQ", "QOperator", "dynamic"])
def test_rounding_elsewhere_is_ranked_and_repaired(plumb, data, style):
    """One huge weight leaves the others of its layer a level or two. It reads a dead channel."""
    stem, bias, mix = (WEIGHTS[name].copy() for name in ["stem", "stem_bias", "mix"])
    stem[0], bias[0], mix[0, 0] = 0, 0, 150
    source = network(plumb.folder / "float.onnx", stem=stem, stem_bias=bias, mix=mix)
    model = quantized_elsewhere(source, data, style)
    flags = ["--reference", source, "--input", data]
    reply = plumb("check", model, *flags).expect(1)
    assert not {"model-difference", "unexplained"} & {cause for cause, _ in reply.causes}
    assert "mix" in reply.causes[0][1]

    report = plumb("fix", model, *flags, "-o", "fixed.onnx").expect(0).report
    assert "mix" in report["excluded_layers"] and "head" not in report["excluded_layers"]
    assert 0 < report["prices"][-1]["wide_mac_share"] < 1
    fixed = plumb.folder / "fixed.onnx"
    assert agreement(source, fixed, data) > max(agreement(source, model, data) + 6, 20)
    assert any("Quantize" in node.op_type for node in onnx.load(fixed).graph.node)


@pytest.mark.parametrize(
    ("node", "change"),
    [
        ("dense", {"dense": WEIGHTS["dense"].T}),
        ("mix", {"mix": WEIGHTS["mix"] * 3}),
        ("stem", {"stem_bias": WEIGHTS["stem_bias"] * -5}),
    ],
)
def test_a_real_difference_is_told_from_rounding(plumb, original, data, node, change):
    model = quantized_elsewhere(network(plumb.folder / "wrong.onnx", **change), data, "QDQ")
    reply = plumb("check", model, "--reference", original, "--input", data, "--min-sqnr", 25)
    assert reply.expect(1).causes[0] == ("model-difference", node)


def attention(
    path, order=("query", "key"), length="tokens", softmax="Softmax", names=("x", "mask")
):
    """The layers keep their names, whichever weights they get."""
    net = ModelBuilder()
    x, mask = net.input(names[0], (length, 16)), net.input(names[1], (1, length))
    weights = {"query": draw(16, 16, seed=1), "key": draw(16, 16, seed=2)}
    query, key = (
        net.op("MatMul", x, weights[held], name=name)
        for name, held in zip(weights, order, strict=True)
    )
    y = net.op("Add", net.op("MatMul", query, net.op("Transpose", key)), mask)
    y = (
        net.op("Softmax", y)
        if softmax == "Softmax"
        else net.op("Tanh", net.op("Exp", net.op("Neg", y)))
    )
    return net.save(path, net.op("MatMul", y, x, name="y"))


def save_tokens(folder, *lengths):
    folder.mkdir()
    for length in lengths:
        arrays = {
            "x": draw(length, 16, seed=length, deviation=1),
            "mask": np.zeros((1, length), np.float32),
        }
        np.savez(folder / f"{length}.npz", **arrays)
    return folder


def test_swapped_queries_and_keys_are_not_taken_for_another_layout(plumb):
    model = attention(plumb.folder / "b.onnx", order=("key", "query"))
    flags = [
        "--reference",
        attention(plumb.folder / "a.onnx"),
        "--input",
        save_tokens(plumb.folder / "s", 9),
    ]
    (finding,) = plumb("check", model, *flags).expect(1).report["findings"]
    assert finding["nodes"] == ["query", "key"]


def test_a_model_with_open_sizes_gets_no_nodes_of_a_reference_with_fixed_ones(plumb):
    model = attention(plumb.folder / "b.onnx", softmax="other")
    flags = ["--input", save_tokens(plumb.folder / "s", 9), "-o", "fixed.onnx"]
    fixed = attention(plumb.folder / "a.onnx", length=9)
    plumb("fix", model, "--reference", fixed, *flags).expect(2, "whose sizes are fixed")
    plumb("fix", model, "--reference", attention(plumb.folder / "a.onnx"), *flags).expect(0)


def test_dynamic_quantization_is_ranked_on_samples_of_several_lengths(plumb):
    source, data = attention(plumb.folder / "a.onnx"), save_tokens(plumb.folder / "s", 9, 20, 24)
    model = quantized_elsewhere(source, data, "dynamic")
    reply = plumb("check", model, "--reference", source, "--input", data, "--min-sqnr", 50)
    assert {"query_quant", "key_quant"} <= {
        row["node"] for row in reply.expect(1).report["ranking"]
    }


def test_inputs_that_are_paired_without_their_names_get_a_note(plumb):
    model, other = (
        attention(plumb.folder / "b.onnx"),
        attention(plumb.folder / "a.onnx", names="pq"),
    )
    reply = plumb(
        "check", model, "--reference", other, "--input", save_tokens(plumb.folder / "s", 9)
    )
    assert "'mask' with the reference's 'q'" in "".join(reply.expect(0).report["notes"])


def test_the_page_shows_both_sides(plumb, original, data, page):
    model = network(plumb.folder / "model.onnx", "<b>", epsilon=1e-2)
    plumb("check", model, "--reference", original, "--input", data, "--html", "page.html").expect(1)
    shown = page()
    assert shown.texts("h1") == ["model.onnx differs from its reference"]
    assert "Evidence" not in shown.texts("h4")
    own, theirs = shown.texts(".sides li")
    assert own.startswith("<b>norm: LayerNormalization") and "0.01" in own
    assert theirs.startswith("norm: LayerNormalization") and "1e-05" in theirs
