"""--device vulkan, on whatever driver there is. Mesa's lavapipe will do."""

from pathlib import Path

import faults
import numpy as np
import pytest
from conftest import KEYPAD, Plumb
from decoders import Decoder, is_greedy, prompt, save_prompts
from models import ModelBuilder, run_onnxruntime, sqnr_db

GPU = ["--device", "vulkan"]
HALF = ["--precision", "fp16"]
PICTURES = np.random.default_rng(0).normal(size=(6, 1, 3, 12, 12)).astype(np.float32)


def small_network(path: Path, *, with_fallback: bool = False) -> Path:
    """Two convolutions and a classifier. Between the two, "sums" has no shader."""
    net = ModelBuilder()
    x = net.input("x", [1, 3, 12, 12])
    x = net.op("Relu", net.op("Conv", x, net.weights(8, 3, 3, 3, deviation=0.2), pads=[1] * 4))
    if with_fallback:
        x = net.op("CumSum", x, np.int64(3), name="sums")
    x = net.op("Relu", net.op("Conv", x, net.weights(8, 8, 3, 3, deviation=0.2), strides=[2, 2]))
    return net.save(path, net.op("MatMul", net.op("Flatten", x), net.weights(200, 10), name="y"))


@pytest.fixture
def network(tmp_path: Path) -> list[str | Path]:
    """The words for a model and its samples."""
    (tmp_path / "in").mkdir()
    for index, picture in enumerate(PICTURES):
        np.save(tmp_path / "in" / f"{index}.npy", picture)
    return [small_network(tmp_path / "m.onnx"), "--input", "in"]


@pytest.fixture
def no_driver(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("VK_ICD_FILENAMES", "/none")
    monkeypatch.setenv("VK_DRIVER_FILES", "/none")


def test_inspect_lists_devices_without_a_model_or_on_request(plumb: Plumb, network: list) -> None:
    devices = plumb("inspect").expect(0, "vulkan:0").report["devices"]
    assert [device["id"] for device in devices[:2]] == ["cpu", "vulkan:0"]
    assert plumb("inspect", "--devices").expect(0).report["devices"] == devices
    both = plumb("inspect", network[0], "--devices").expect(0).report
    assert both["devices"] == devices
    assert both["layers"]
    assert "devices" not in plumb("inspect", network[0]).expect(0).report
    plumb("inspect", "--layers").expect(2, "MODEL is required")


@pytest.mark.parametrize(("flags", "least_db"), [([], 100), (HALF, 50)], ids=["fp32", "fp16"])
def test_a_run_is_right_and_names_its_device(
    plumb: Plumb, network: list, flags: list[str], least_db: float
) -> None:
    reply = plumb("run", *network, *flags, *GPU, "-o", "out").expect(0, "Every node ran there")
    device = reply.report["device"]
    assert device["name"] in reply.text
    assert ("software driver" in reply.text) == (device["kind"] == "software")
    assert (device["mac_share"], device["submissions"], device["cpu_steps"]) == (1, 1, [])
    for picture, file in zip(PICTURES, reply.report["files"], strict=True):
        expected = run_onnxruntime(network[0], {"x": picture})["y"]
        assert sqnr_db(expected, np.load(plumb.folder / file)["y"]) > least_db


def test_bench_lists_what_has_no_shader_with_its_transfers(plumb: Plumb, tmp_path: Path) -> None:
    model = small_network(tmp_path / "m.onnx", with_fallback=True)
    device = plumb("bench", model, "--runs", 1, *GPU).expect(0, "on the CPU").report["device"]
    (step,) = device["cpu_steps"]
    assert step["nodes"] == ["sums"]
    assert 8 * 12 * 12 * 4 <= step["transferred_bytes"] < device["transferred_bytes"]
    assert (device["mac_share"], device["submissions"]) == (1, 2)
    layers = (
        plumb("bench", model, "--runs", 1, "--layers", *GPU).expect(0, "(CPU)").report["layers"]
    )
    assert all(layer["on_device"] for layer in layers if layer["macs"] > 0)


def test_the_device_joins_what_the_cpu_has_computed(plumb: Plumb, tmp_path: Path) -> None:
    net = ModelBuilder()
    x = net.input("x", [1, 3, 12, 12])
    joined = net.op("Concat", net.op("CumSum", x, np.int64(3)), net.op("Abs", x), axis=0, name="y")
    model, inputs = net.save(tmp_path / "m.onnx", joined), {"x": PICTURES[0]}
    assert sqnr_db(run_onnxruntime(model, inputs)["y"], plumb.run(model, inputs, *GPU)["y"]) > 100


def test_the_cpu_may_be_named(plumb: Plumb, network: list) -> None:
    device = plumb("bench", *network, "--runs", 1, "--device", "cpu").expect(0).report["device"]
    assert (device["id"], device["mac_share"], device["submissions"]) == ("cpu", 1, 0)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_sound_model_passes_and_departs_nowhere(
    plumb: Plumb, network: list, precision: str
) -> None:
    words = ["check", *network, "--precision", precision, "--layers"]
    on_cpu = plumb(*words).expect(0).report
    report = plumb(*words, *GPU).expect(0, "Rehearsed on the CPU", "no single node").report
    rehearsal = report["rehearsal"]
    assert rehearsal["sqnr_db"] == on_cpu["sqnr_db"]
    assert report["sqnr_db"] > min(100, on_cpu["sqnr_db"] - 3)
    assert (rehearsal["departures"], rehearsal["unchecked_tensors"]) == ([], 0)
    assert rehearsal["statistics"]["samples"] == len(PICTURES)
    assert rehearsal["statistics"]["gap"] < 0.01
    assert report["device"]["mac_share"] == 1
    assert [row["node"] for row in report["layers"]] == [row["node"] for row in on_cpu["layers"]]


def test_an_overflow_is_found_and_its_repair_holds_there(plumb: Plumb) -> None:
    data = ["--input", KEYPAD / "samples"]
    reply = plumb("check", KEYPAD / "model.onnx", *data, *HALF, *GPU).expect(1)
    assert reply.causes[0] == ("overflow", "level/square")
    assert "--device vulkan" in reply.report["findings"][0]["command"]
    plumb("fix", KEYPAD / "model.onnx", *data, *HALF, *GPU, "-o", "fixed.plumb").expect(
        0, "FIXED", "on the device"
    )
    sound = np.load(min((KEYPAD / "samples").glob("*.npy")))
    (expected,) = run_onnxruntime(KEYPAD / "model.onnx", {"sound": sound}).values()
    (actual,) = plumb.run("fixed.plumb", {"sound": sound}, *GPU).values()
    assert sqnr_db(expected, actual) > 30


def test_a_named_device_leaves_no_doubt_of_its_arithmetic(plumb: Plumb, tmp_path: Path) -> None:
    net, x, samples = faults.start(deviation=8)
    model, data = faults.Case(net, [net.op("Softplus", x)], samples).save(tmp_path)
    words = ["check", model, "--input", data, *HALF]
    plumb(*words).expect(3, "device-arithmetic")
    plumb(*words, *GPU).expect(0)
    assert plumb(*words, *GPU, "--arithmetic", "fp16").expect(1).causes[0][0] == "overflow"


def test_a_check_in_which_nothing_ran_there_is_inconclusive(plumb: Plumb, network: list) -> None:
    net = ModelBuilder()
    net.save(network[0], net.op("CumSum", net.input("x", [1, 3, 12, 12]), np.int64(3)))
    report = plumb("check", *network, *GPU).expect(3, "all of them ran on the CPU").report
    assert [doubt["reason"] for doubt in report["doubts"]] == ["other-device"]


def test_eval_scores_the_device(plumb: Plumb, network: list) -> None:
    best = [run_onnxruntime(network[0], {"x": each})["y"].argmax() for each in PICTURES]
    best[0] = (best[0] + 1) % 10
    lines = [f"{index}.npy {label}\n" for index, label in enumerate(best)]
    (plumb.folder / "labels.txt").write_text("".join(lines))
    report = plumb("eval", *network, "--labels", "labels.txt", *GPU).expect(0, "Device:").report
    assert report["engine"]["top1"] == pytest.approx(5 / 6)
    assert report["device"]["submissions"] == 1


@pytest.mark.parametrize("form", [Decoder(), Decoder("grouped"), Decoder(is_merged=True)], ids=str)
def test_a_generation_lists_its_attention_as_on_the_cpu(
    plumb: Plumb, tmp_path: Path, form: Decoder
) -> None:
    model, ids = form.save(tmp_path / "m.onnx"), prompt(5)
    np.savez(tmp_path / "prompt.npz", input_ids=ids)
    reply = plumb("run", model, "--input", "prompt.npz", "--generate", 6, *GPU, "-o", "out")
    report = reply.expect(0, "A token takes").report
    assert is_greedy(model, ids, np.load(tmp_path / report["files"][0])["tokens"])
    assert any("Attention" in step["kernel"] for step in report["device"]["cpu_steps"])
    assert 0.5 < report["device"]["mac_share"] < 1


def test_a_generation_is_judged_and_timed_there(plumb: Plumb, tmp_path: Path) -> None:
    words = [Decoder().save(tmp_path / "m.onnx"), "--input", save_prompts(tmp_path / "in", 2, 5)]
    words += ["--generate", 4, *HALF, *GPU]
    assert plumb("check", *words).expect(0, "A token takes").report["generation"]["passes"]
    assert plumb("bench", *words, "--runs", 1).expect(0).report["device"]["submissions"] > 1


def test_the_page_names_the_device(plumb: Plumb, network: list, page) -> None:
    small_network(network[0], with_fallback=True)
    reply = plumb("check", *network, *HALF, *GPU, "--html", "page.html").expect(0)
    browser = page()
    assert browser.texts("h1") == [f"m.onnx passes in float16 on {reply.report['device']['name']}"]
    (section,) = browser.texts("#device")
    assert "sums" in section
    assert "no single node departs" in section


@pytest.mark.usefixtures("no_driver")
@pytest.mark.parametrize("command", ["run", "bench", "check", "fix", "eval"])
def test_no_driver_is_an_error_and_nothing_is_run(
    plumb: Plumb, network: list, command: str
) -> None:
    output = ["-o", "out.onnx"] if command in ("run", "fix") else []
    reply = plumb(command, *network, *HALF, *GPU, *output).expect(2, "driver")
    assert reply.report["error"]["kind"] == "unsupported"
    assert not (plumb.folder / "out.onnx").exists()


@pytest.mark.usefixtures("no_driver")
def test_without_a_driver_there_is_still_the_cpu(plumb: Plumb, network: list) -> None:
    devices = plumb("inspect").expect(0, "no Vulkan device").report["devices"]
    assert [device["id"] for device in devices] == ["cpu"]
    plumb("check", *network).expect(0)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--device", "vulkan:99"], "vulkan:0"),
        (["--device", "vulkan:first"], "--device: "),
        (["--device", "cuda"], "name cpu, vulkan or vulkan:N"),
        ([*GPU, "--on", "onnxruntime"], "--on judges another runtime"),
        ([*GPU, "--traces", "in"], "--traces judges another runtime"),
    ],
)
def test_a_choice_that_cannot_be_obeyed_is_refused(
    plumb: Plumb, network: list, words: list[str], phrase: str
) -> None:
    assert plumb("check", *network, *words).expect(2, phrase).report["error"]["kind"] == "usage"
