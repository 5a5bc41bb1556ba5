"""Integer precisions in the Python module, and so in the C++ interface under it."""

import numpy as np
import pytest
from conftest import Plumb, as_from_library
from models import ModelBuilder, run_onnxruntime, sqnr_db

import plumb

SAMPLES = np.random.default_rng(1).normal(0, 1, (8, 1, 3, 8, 8)).astype(np.float32)
TYPICAL = np.random.default_rng(2).normal(0, 1.5, (6, 1, 3, 8, 8)).astype(np.float32)


@pytest.fixture
def cli(tmp_path):
    return Plumb(tmp_path)


@pytest.fixture
def model(tmp_path):
    for folder, samples in {"samples": SAMPLES, "typical": TYPICAL}.items():
        (tmp_path / folder).mkdir()
        for index, sample in enumerate(samples):
            np.save(tmp_path / folder / f"{index}.npy", sample)
    net = ModelBuilder()
    x = net.input("x", [1, 3, 8, 8])
    x = net.op("Relu", net.op("Conv", x, net.weights(8, 3, 3, 3), net.weights(8), name="first"))
    x = net.op("Sigmoid", net.op("Conv", x, net.weights(8, 8, 1, 1, deviation=0.1), name="middle"))
    return net.save(tmp_path / "model.onnx", net.op("Conv", x, net.weights(4, 8, 3, 3), name="y"))


CHOICES = [
    ("int8", "", {}),
    ("int12", "", {}),
    ("int16", "", {}),
    ("int8", "--calibrate typical", {"calibrate": list(TYPICAL)}),
    ("int8", "--calibration entropy", {"calibration": "entropy"}),
    ("int8", "--calibration percentile", {"calibration": "percentile"}),
    ("int8", "--calibration minmax", {"calibration": "minmax"}),
    ("int8", "--weight-scales per-tensor", {"per_channel": False}),
    ("int8", "--activations symmetric", {"symmetric": True}),
    ("int8", "--scales pow2", {"power_of_two": True}),
    ("int8", "--weight-bits 6 --activation-bits 12", {"weight_bits": 6, "activation_bits": 12}),
    ("int8", "--no-tuning", {"tuning": False}),
    ("int8", "--quantize-all", {"quantize_all": True}),
    (
        "int8",
        "--layer-precision first=int16 --layer-precision y=fp32",
        {"layer_precisions": {"first": "int16", "y": "fp32"}},
    ),
]


@pytest.mark.parametrize(("precision", "flags", "options"), CHOICES)
def test_build_gives_the_bits_and_json_of_the_command(cli, model, precision, flags, options):
    data = cli.folder / "samples"
    words = ["--precision", precision, "--input", data, *flags.split()]
    expected = cli("build", model, *words, "-o", "cli.plumb").expect(0).report
    engine = plumb.build(model, data, precision=precision, **options)
    assert engine.serialize() == (cli.folder / "cli.plumb").read_bytes()
    assert engine.report.to_dict() == as_from_library(expected, "file", "opset")


@pytest.mark.parametrize("runtime", ["tensorrt", "tidl"])
def test_a_runtimes_limits_are_those_of_the_command(cli, model, runtime):
    data = cli.folder / "samples"
    words = ["--precision", "int8", "--input", data, "--for", runtime]
    expected = cli("check", model, *words).expect(0).report
    report = plumb.check(model, data, precision="int8", runtime=runtime)
    assert report.to_dict() == as_from_library(expected)


def test_a_tidl_config_is_taken_as_by_the_command(cli, model):
    (cli.folder / "frames.txt").write_text("typical\n")
    config = cli.folder / "import.txt"
    config.write_text(f"inputNetFile = {model.name}\nnumParamBits = 10\ninData = frames.txt\n")
    expected = cli("build", config, "-o", "cli.plumb").expect(0).report
    with pytest.raises(plumb.Error, match="data"):
        plumb.build(config)
    engine = plumb.build(config, config)
    assert expected["precision"] == "int10"
    assert engine.serialize() == (cli.folder / "cli.plumb").read_bytes()
    assert engine.report.to_dict() == as_from_library(expected, "file", "opset")


def test_a_failed_check_has_the_findings_of_the_command(cli, model):
    data = cli.folder / "samples"
    reply = cli(
        "check", model, "--precision", "int8", "--input", data, "--min-sqnr", 60, "--layers"
    )
    report = plumb.check(model, data, precision="int8", min_sqnr_db=60, layers=True)
    assert report.findings
    assert report.to_dict() == as_from_library(reply.expect(1).report)


def test_calibration_data_alone_is_also_checked_on(cli, model):
    cli("build", model, "--precision", "int8", "--calibrate", "typical", "-o", "a.plumb").expect(0)
    engine = plumb.build(model, precision="int8", calibrate=iter(TYPICAL))
    assert engine.report.to_dict()["samples"] == len(TYPICAL)
    assert engine.serialize() == (cli.folder / "a.plumb").read_bytes()


@pytest.mark.parametrize("kind", ["onnx", "plumb"])
def test_fix_gives_the_repair_of_the_command(cli, model, kind):
    data, typical = cli.folder / "samples", cli.folder / "typical"
    words = ["--precision", "int8", "--input", data, "--calibrate", typical, "--min-sqnr", 55]
    expected = cli("fix", model, *words, "-o", f"cli.{kind}").expect(0).report
    repair = plumb.fix(model, data, precision="int8", calibrate=typical, min_sqnr_db=55)
    assert str(repair).startswith("FIXED  Built an engine. In int8")
    repair.save(cli.folder / f"ours.{kind}")
    assert (cli.folder / f"ours.{kind}").read_bytes() == (cli.folder / f"cli.{kind}").read_bytes()
    if kind == "plumb":
        assert repair.to_dict() == as_from_library(expected, "file", "opset")


def test_a_converted_model_is_right_and_is_checked_as_it_is_stored(cli, model):
    data, ours = cli.folder / "samples", cli.folder / "ours.onnx"
    cli("convert", model, "--precision", "int8", "--calibrate", data, "-o", "cli.onnx").expect(0)
    plumb.convert(model, ours, precision="int8", calibrate=data)
    assert ours.read_bytes() == (cli.folder / "cli.onnx").read_bytes()
    real, rounded = (run_onnxruntime(path, {"x": SAMPLES[0]})["y"] for path in (model, ours))
    assert 20 < sqnr_db(real, rounded) < 60

    expected = cli("check", ours, "--input", data).report
    (doubt,) = expected["doubts"]
    doubt["remedy"] = doubt["remedy"].replace("--reference", "`reference`")
    assert plumb.check(ours, data).to_dict() == expected
    expected = cli("check", ours, "--input", data, "--reference", model).expect(0).report
    assert expected["precision"] == "int8"
    assert plumb.check(ours, data, reference=model).to_dict() == expected
    with pytest.raises(plumb.Error, match="already quantized"):
        plumb.fix(ours, data)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"precision": "fp16", "tuning": False}, "needs an integer precision"),
        ({"precision": "fp16", "layer_precisions": {"y": "int8"}}, "names a quantized format"),
        ({"precision": "int8", "accumulate": "fp16"}, "integer sums are exact"),
        ({"precision": "int8", "weight_bits": 3}, "from 4 to 16"),
        ({"precision": "int8", "calibration": "best"}, "must be one of"),
        ({"precision": "int8", "calibrate": [np.zeros(3, np.float32)]}, "shape"),
        ({"precision": "int8", "headroom": 4}, "for float16 and bfloat16"),
    ],
)
def test_what_does_not_apply_is_refused(model, options, phrase):
    with pytest.raises(plumb.Error, match=phrase):
        plumb.fix(model, list(SAMPLES), **options)


def test_nothing_is_built_from_made_up_ranges(model, tmp_path):
    for job in (plumb.load, plumb.build):
        with pytest.raises(plumb.Error, match="real data"):
            job(model, precision="int8")
    with pytest.raises(plumb.Error, match="real data"):
        plumb.convert(model, tmp_path / "out.onnx", precision="int8")
    assert not (tmp_path / "out.onnx").exists()


def test_a_repair_has_the_prices_and_exclusions_of_the_command(cli, model):
    flags = ["--precision", "int8", "--min-sqnr", 45, "-o", "out.onnx"]
    report = cli("fix", model, "--input", "samples", *flags).expect(0).report
    repair = plumb.fix(model, list(SAMPLES), precision="int8", min_sqnr_db=45)
    assert [vars(price) for price in repair.prices] == report["prices"]
    assert repair.excluded_layers == report["excluded_layers"] != []
    assert repair.exclusions == report["exclusions"]
