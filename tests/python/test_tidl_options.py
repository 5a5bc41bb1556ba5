"""The options of edgeai-tidl-tools, judged by import configs, worked values and Python's parser."""

import ast
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import Plumb, as_from_library
from models import ModelBuilder
from onnx import numpy_helper
from tflite_models import TfliteBuilder, conv, options

import plumb

SAMPLES = np.random.default_rng(3).normal(0, 1, (6, 1, 3, 8, 8)).astype(np.float32)
SCALE_TYPE = "advanced_options:quantization_scale_type"
PREQUANTIZED = "advanced_options:prequantized_model"
FOLD = "advanced_options:pre_batchnorm_fold"
FEATURES = "advanced_options:output_feature_16bit_names_list"
WEIGHTS = "advanced_options:params_16bit_names_list"


def advanced(**keys):
    return {f"advanced_options:{key}": value for key, value in keys.items()}


def save_samples(folder, samples):
    folder.mkdir(exist_ok=True)
    for index, sample in enumerate(samples):
        np.save(folder / f"{index:02}.npy", sample)


@pytest.fixture
def cli(tmp_path):
    """Beside it lies a network on which each option has an effect, with its samples."""
    net = ModelBuilder()
    x = net.op("Add", net.input("x", [1, 3, 8, 8]), np.float32(0.5), name="shifted")
    weights = net.random.normal(0, 0.2, (16, 3, 3, 3)).astype(np.float32)
    weights[0, 0, 0, 0] = 6
    x = net.op("Relu", net.op("Conv", x, weights, pads=[1] * 4, name="stem"), name="stem/relu")
    filters = net.random.normal(0, 0.3, (16, 1, 3, 3)).astype(np.float32)
    filters[3] *= 40
    biases = np.float32([-300] + [0.1] * 15)
    x = net.op("Relu", net.op("Conv", x, filters, biases, group=16, name="dw"), name="dw/relu")
    last = net.weights(2, 16, 1, 1)
    net.save(tmp_path / "net.onnx", net.op("Conv", x, last, np.float32([0, 1]), name="y"))
    save_samples(tmp_path / "data", SAMPLES)
    save_samples(tmp_path / "nhwc", SAMPLES.transpose(0, 1, 3, 4, 2))
    return Plumb(tmp_path)


def given(cli, dictionary):
    """The flag for a dictionary, or for the text of one."""
    path = cli.fresh_path("options", ".txt")
    path.write_text(dictionary if isinstance(dictionary, str) else json.dumps(dictionary))
    return "--target-options", path.name


def convert(cli, model, *flags, data="data"):
    """The reply, and the constants of the rehearsal, which hold all of its levels and scales."""
    reply = cli("convert", model, "--input", data, "-o", "out.onnx", "--force", *flags).expect(0)
    constants = onnx.load(cli.folder / "out.onnx").graph.initializer
    return reply, {each.name: numpy_helper.to_array(each).tolist() for each in constants}


def printed(reply):
    """The first dictionary in the text, as Python reads it."""
    start = reply.stdout.index("{\n")
    return ast.literal_eval(reply.stdout[start : reply.stdout.index(" }\n", start) + 2])


EQUIVALENTS = [
    ({"accuracy_level": 0}, "calibrationOption = 64"),
    ({"accuracy_level": "2"}, "calibrationOption = 132"),
    ({"accuracy_level": 9, **advanced(activation_clipping=0)}, "calibrationOption = 6"),
    ({"accuracy_level": 9, **advanced(weight_clipping=0)}, "calibrationOption = 5"),
    ({"accuracy_level": 9, **advanced(bias_calibration=False)}, "calibrationOption = 3"),
    ({"accuracy_level": 9, **advanced(channel_wise_quantization=1)}, "calibrationOption = 15"),
    ({"accuracy_level": 9, **advanced(bias_clipping=1)}, "calibrationOption = 71"),
    ({"tensor_bits": 16}, "numParamBits = 16"),
    ({SCALE_TYPE: 1}, "quantizationStyle = 3"),
    ({SCALE_TYPE: 4, "accuracy_level": 0}, "quantizationStyle = 6\ncalibrationOption = 4"),
    ({SCALE_TYPE: 4, "accuracy_level": 2}, "quantizationStyle = 6\ncalibrationOption = 132"),
    (
        {SCALE_TYPE: 4, **advanced(bias_calibration=0)},
        "quantizationStyle = 6\ncalibrationOption = 0",
    ),
    ({FOLD: 0}, "foldPreBnConv2D = 0"),
    ({FEATURES: "stem/relu"}, "outputFeature16bitNamesList = stem/relu"),
    ({WEIGHTS: "dw/relu, y"}, "params16bitNamesList = dw/relu y"),
]


def of_config(cli, lines):
    text = f"modelType = 2\ninputNetFile = net.onnx\ncalibrationOption = 7\n{lines}\n"
    (cli.folder / "import.txt").write_text(text)
    return convert(cli, "import.txt")[1]


def test_the_defaults_are_those_of_edgeai_tidl_tools(cli):
    reply, constants = convert(cli, "net.onnx", *given(cli, {}))
    assert constants == of_config(cli, "")
    assert printed(reply) == {"tensor_bits": 8, "accuracy_level": 1, SCALE_TYPE: 0, FOLD: 1}
    assert "tidl" not in reply.report


@pytest.mark.parametrize(("dictionary", "lines"), EQUIVALENTS)
def test_a_dictionary_and_what_is_printed_of_it_match_the_import_config(cli, dictionary, lines):
    reply, constants = convert(cli, "net.onnx", *given(cli, dictionary))
    assert constants == of_config(cli, lines)
    assert constants != of_config(cli, "")
    assert printed(reply) == reply.report["tidl_options"]
    assert convert(cli, "net.onnx", *given(cli, repr(printed(reply))))[1] == constants


def test_only_the_first_frames_calibrate_and_the_input_is_not_taken_for_pixels(cli):
    samples = np.abs(np.tile(SAMPLES[:1], (22, 1, 1, 1, 1)))
    samples /= samples.max()
    save_samples(
        cli.folder / "ramp", samples * np.arange(1, 23, dtype=np.float32).reshape(-1, 1, 1, 1, 1)
    )
    for frames, more in [(20, {}), (18, advanced(calibration_frames=18))]:
        reply, _ = convert(cli, "net.onnx", *given(cli, {"accuracy_level": 2, **more}), data="ramp")
        reply.expect(0, f"only the first {frames} of 22 samples")
        graph = onnx.load(cli.folder / "out.onnx").graph
        (first,) = [node for node in graph.node if node.input[0] == "x"]
        (step,) = [each for each in graph.initializer if each.name == first.input[1]]
        assert numpy_helper.to_array(step) == pytest.approx(frames / 256)


def test_a_literal_is_read_as_python_reads_it(cli):
    literal = r"""{  # It's from a script: "}"
        'tensor_bits': 16, 'platform': "J7", "version": '7.2', 'import': None,
        'artifacts_folder': r'C:\new' '\\b\'"#\x41\u00e9é\n\t',
        'advanced_options:params_16bit_names_list': ('y, '  # More follow.
                                                     'nope'),
        'priority': [True, False, (1,), -1.5e-3, .5, +2, {'a': 1.},],
        'tensor_bits': 8,
    }"""
    reply, _ = convert(cli, "net.onnx", *given(cli, f"\ufeff# Options.\noptions = {literal}\n"))
    expected = json.loads(json.dumps(ast.literal_eval(literal)))
    assert printed(reply).items() >= expected.items()
    reply.expect(0, "name nope, which the model lacks")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("{\n'tidl_tools_path': os.environ['T'],\n}", "line 2: expected a number"),
        ("{'tensor_bits': 2 * 8}", "runs no Python"),
        ("{**required}", "json.dump"),
        ("{'a': f'{b}'}", "an expression"),
        ("{'a': 'b}", "ends on its line"),
        ("{'a': 1", "found the end"),
        ("{} {}", "nothing after"),
        ("", "expected a dictionary"),
        pytest.param("{'a': " + "[" * 100_000, "at most 8 levels", id="deep"),
        pytest.param("{" + "'a': 1," * 2000 + "}", "at most 1000 items", id="long"),
        pytest.param(" " * 2**21, "may have 1,048,576", id="large"),
        ("{'tensor_bits': 12}", "tensor_bits must be 8, 16 or 32; found 12"),
        ("{'accuracy_level': 3}", "accuracy_level must be 0, 1, 2 or 9"),
        (repr({SCALE_TYPE: 2}), "must be 0, 1, 3 or 4"),
        (repr({FOLD: True}), "as the word True"),
        (repr({WEIGHTS: ["y"]}), "one string"),
        (repr(advanced(calibration_frames=0)), "above 0"),
        ("{'advanced_options': {}}", "only TVM"),
        ("{'tensor_bits': 16, 'inference_precision_mode': 1}", "only TIDL's integers"),
    ],
)
def test_a_bad_dictionary_is_refused_by_name(cli, text, phrase):
    flag, path = given(cli, text)
    cli("inspect", "net.onnx", flag, path).expect(2, path, phrase)


def test_keys_that_are_skipped_or_not_rehearsed_get_a_note(cli):
    def notes(dictionary):
        return cli("inspect", "net.onnx", *given(cli, dictionary)).expect(0).report["notes"]

    idle = {"artifacts_folder": "a", "debug_level": 3, "deny_list": "", "max_num_subgraphs": 16}
    assert notes(idle | advanced(mixed_precision_factor=-1, weight_clipping=1, num_cores=2)) == []
    for dictionary, phrase in [
        ({"tensor_bit": 16}, "did you mean tensor_bits?"),
        ({"quantization_scale_type": 4}, f"did you mean {SCALE_TYPE}?"),
        (advanced(accuracy_level=2), "did you mean accuracy_level?"),
        ({"colour": 1}, "does not know the key 'colour'"),
        (advanced(mixed_precision_factor=1.2), "1.2 is not rehearsed"),
        ({"deny_list:layer_type": "Relu"}, '"Relu" is not rehearsed'),
        (advanced(channel_wise_quantization=1), "only with accuracy_level = 9"),
        ({"tensor_bits": 32}, "nothing is rounded"),
    ]:
        (note,) = notes(dictionary)
        assert phrase in note


def test_flags_win_unless_no_dictionary_could_say_so(cli):
    usual = given(cli, {})
    asymmetric = convert(cli, "net.onnx", *usual, "--activations", "asymmetric")[1]
    assert asymmetric == convert(cli, "net.onnx", *given(cli, {SCALE_TYPE: 4}))[1]
    check = ["check", "net.onnx", "--input", "data", *usual]
    cli(*check, "--precision", "int12").expect(2, "cannot ask for 12-bit weights")
    cli(*check, "--calibration", "minmax").expect(2, "that way of calibrating")
    cli(*check, "--precision", "fp32").expect(0, "--target-options had no effect")
    cli(*check, "--for", "tensorrt").expect(2, "TensorRT has no --target-options")
    (cli.folder / "import.txt").write_text("inputNetFile = net.onnx")
    cli("inspect", "import.txt", *usual).expect(2, "settings of its own")
    cli("fix", *check[1:], "-o", usual[1]).expect(2, "would overwrite")


def test_inspect_and_eval_take_the_bits(cli):
    wide = given(cli, {"tensor_bits": 16})
    cli("inspect", "net.onnx", *wide, "--csv", "layers.csv").expect(0)
    assert f",16,{6 / 2**15:.6g}," in (cli.folder / "layers.csv").read_text()
    net = ModelBuilder()
    y = net.op("Conv", net.input("x", [1, 3, 8, 8]), net.weights(5, 3, 8, 8))
    net.save(cli.folder / "classes.onnx", net.op("Flatten", y))
    cli("eval", "classes.onnx", "--input", "data", *wide).expect(0, "int16", "rehearsal")


def test_advice_is_in_the_dictionarys_terms(cli):
    check = ["check", "net.onnx", "--input", "data"]
    wide = {"tensor_bits": 16, "accuracy_level": 2}
    reply = cli(*check, *given(cli, wide)).expect(1, f"Set {FOLD} = 0", "--target-options")
    assert reply.causes == [("padding", "stem")]
    clipped = cli(*check, *given(cli, wide | {"accuracy_level": 0, FOLD: 0}), "--min-sqnr", 45)
    clipped.expect(1, "Set accuracy_level = 2")
    narrow = cli(*check, *given(cli, {FOLD: 0}), "--min-sqnr", 35).expect(1, "16bit_names_list")
    for word in ("calibrationOption", "NamesList", "foldPreBn"):
        assert word not in reply.text + clipped.text + narrow.text


@pytest.mark.parametrize("scale_type", [0, 4])
@pytest.mark.parametrize("mark", [25, 45])
def test_fix_writes_options_that_give_what_was_verified(cli, scale_type, mark):
    own = {"artifacts_folder": "out", SCALE_TYPE: scale_type}
    flags = ["net.onnx", "--input", "data", "--min-sqnr", mark]
    fixed = cli("fix", *flags, *given(cli, own), "-o", "fixed.json").expect(0)
    written = json.loads((cli.folder / "fixed.json").read_text())
    assert written == printed(fixed) == fixed.report["tidl_options"]
    assert written.items() >= (own | {FOLD: 0}).items()
    assert "calibrationOption" not in fixed.text
    again = cli("check", *flags, "--target-options", "fixed.json").expect(0)
    assert again.report["sqnr_db"] == pytest.approx(fixed.report["after"]["sqnr_db"])


def test_a_plain_model_gets_both_forms_and_may_be_asymmetric(cli):
    flags = ["--for", "tidl", "--precision", "int8", "--activations", "asymmetric"]
    reply, _ = convert(cli, "net.onnx", *flags)
    assert "quantizationStyle = 6" in reply.expect(0, "TDA4VM").report["tidl"]
    assert reply.report["tidl_options"] == {"tensor_bits": 8, SCALE_TYPE: 4, FOLD: 0}
    assert reply.report["tidl_prequantized_options"] == {"tensor_bits": 8, PREQUANTIZED: 1}
    reply, _ = convert(cli, "net.onnx", "--for", "tidl", "--precision", "int12")
    reply.expect(0, "cannot ask for 12-bit weights", "only at 8 bits")
    assert not {"tidl_options", "tidl_prequantized_options"} & reply.report.keys()
    cli("convert", "net.onnx", "--for", "tidl", "-o", "a.onnx").expect(2, "needs an integer")


def test_a_qdq_file_needs_prequantized_model_and_8_bits(cli):
    convert(cli, "net.onnx", "--precision", "int8")
    stored = {"tensor_bits": 8, PREQUANTIZED: 1}
    assert printed(cli("convert", "out.onnx", "--for", "tidl", "-o", "a.onnx").expect(0)) == stored
    check = ["check", "out.onnx", "--input", "data", "--reference", "net.onnx", "--min-sqnr", 0]
    reply = cli(*check, *given(cli, stored)).expect(0, "run as it is quantized")
    assert reply.report["sqnr_db"] == cli(*check).report["sqnr_db"]
    cli(*check, *given(cli, {})).expect(2, f"only with {PREQUANTIZED} = 1")
    cli(*check, *given(cli, stored | {"tensor_bits": 16})).expect(2, "only at 8 bits")
    cli("inspect", "net.onnx", *given(cli, stored)).expect(2, "give the quantized model")


def test_a_model_with_only_quantized_weights_is_refused(cli):
    net = ModelBuilder()
    weights = net.op("DequantizeLinear", np.ones((2, 3, 1, 1), np.int8), np.float32(0.1))
    path = net.save(cli.folder / "w.onnx", net.op("Conv", net.input("x", [1, 3, 8, 8]), weights))
    cli("inspect", path, *given(cli, {PREQUANTIZED: 1})).expect(2, "only the model's weights")


def test_a_quantized_tflite_file_needs_scale_type_3(cli):
    net = TfliteBuilder()
    x = net.input("x", [1, 8, 8, 3], np.int8, scale=0.05)
    weights = net.quantized(np.random.default_rng(0).normal(0, 1, (4, 3, 3, 3)), axis=0)
    bias = net.bias(np.zeros(4), x, weights)
    y = net.op("CONV_2D", x, weights, bias, name="y", scale=0.2, options=conv())
    path = net.save(cli.folder / "net.tflite", y)
    cli("inspect", path, *given(cli, {PREQUANTIZED: 1})).expect(2, f"only with {SCALE_TYPE} = 3")
    reply = cli("convert", path, *given(cli, {SCALE_TYPE: 3}), "-o", "out.onnx").expect(0)
    cli("inspect", "out.onnx", *given(cli, printed(reply))).expect(0, "run as it is quantized")


@pytest.mark.parametrize("scale_type", [0, 4])
@pytest.mark.parametrize("activation", ["RELU", "RELU6"])
def test_a_tflite_models_layers_have_the_names_of_its_tensors(cli, scale_type, activation):
    random = np.random.default_rng(0)
    net = TfliteBuilder()

    def layer(x, channels, name, **fields):
        weights, bias = random.normal(0, 0.3, (4, 3, 3, channels)), random.normal(0, 0.1, 4)
        return net.op("CONV_2D", x, weights, bias, name=name, options=conv(**fields))

    first = layer(net.input("x", [1, 8, 8, 3]), 3, "a/Relu;a/Conv2D", activation=activation)
    fused = options(
        "Add", fusedActivationFunction=conv(activation=activation).fusedActivationFunction
    )
    added = net.op("ADD", first, layer(first, 4, "b"), name="sum;add", options=fused)
    head = net.op("RESHAPE", layer(added, 4, "y"), [1, 64, 4], name="flat")
    path = net.save(cli.folder / "net.tflite", net.op("LOGISTIC", head, name="scores"))
    flags = [*given(cli, {SCALE_TYPE: scale_type}), "--layer-precision", "*=int16"]
    reply, constants = convert(cli, path, *flags, data="nhwc")
    assert printed(reply)[WEIGHTS] == "a/Relu;a/Conv2D, b, y"
    assert printed(reply)[FEATURES] == "x, a/Relu;a/Conv2D, b, sum;add, y"
    again, read_back = convert(cli, path, *given(cli, printed(reply)), data="nhwc")
    assert printed(again) == printed(reply)
    assert read_back == constants


def test_a_name_that_a_list_cannot_hold_is_pointed_out(cli):
    net = ModelBuilder()
    y = net.op("Conv", net.input("x", [1, 3, 8, 8]), net.weights(2, 3, 1, 1), name='a "b"\\')
    path = net.save(cli.folder / "odd.onnx", y)
    reply, _ = convert(cli, path, *given(cli, {}), "--layer-precision", "*=int16")
    assert printed(reply.expect(0, "rename that tensor"))[WEIGHTS] == 'a "b"\\'


def test_the_traces_of_several_cores_must_be_stitched(cli):
    flags = ["net.onnx", "--input", "data/00.npy"]
    cli("run", *flags, "-o", "out", "--trace", "traces", "--trace-format", "tidl").expect(0)
    whole = list((cli.folder / "traces" / "00").glob("*.bin"))
    for trace in whole:
        trace.with_name(f"C7x_1_{trace.name}").write_bytes(bytes(trace.stat().st_size))
    cli("check", *flags, "--traces", "traces/00").expect(0, "PASS")
    for trace in whole:
        trace.unlink()
    cli("check", *flags, "--traces", "traces/00").expect(2, "stitch the traces first")


def test_python_takes_a_dict_or_a_path(cli):
    model, data = cli.folder / "net.onnx", cli.folder / "data"
    dictionary = {"tensor_bits": np.int64(16), "artifacts_folder": Path("out"), FOLD: 0}
    flag, path = given(cli, {"tensor_bits": 16, FOLD: 0})
    expected = as_from_library(cli("check", model, "--input", data, flag, path).report)
    for form in (dictionary, cli.folder / path):
        report = plumb.check(model, data, target_options=form).to_dict()
        assert (report["precision"], report["sqnr_db"]) == ("int16", expected["sqnr_db"])
    fixed = plumb.fix(model, data, target_options={}, min_sqnr_db=25)
    assert fixed.to_dict()["tidl_options"][FOLD] == 0
    assert "`target_options`: there is no key" in str(
        plumb.inspect(model, target_options={"Tensor_bits": 8})
    )
    with pytest.raises(plumb.Error, match="must be a dict or a path"):
        plumb.check(model, data, target_options=[{}])
