"""The page of --html for results that were made elsewhere: buffers, dumps and other runtimes."""

import base64
import io

import faults
import numpy as np
from foreign import around, flawed, softmax, stack
from PIL import Image

PAGE = ["--html", "page.html"]


def middle_colours(browser):
    def colour(address):
        picture = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))
        return picture.getpixel((picture.width // 2, picture.height // 2))

    return [colour(address) for address in browser.each(".as-pictures img", "it.src")]


def test_a_buffer_is_shown_as_it_is_and_converted(plumb, tmp_path, page):
    orange = np.float32([1, 0.5, 0]).reshape(1, 3, 1, 1)
    expected = orange + np.random.default_rng(0).uniform(0, 0.02, (1, 3, 24, 32)).astype(np.float32)
    np.save(tmp_path / "right.npy", expected)
    expected[:, ::-1].tofile(tmp_path / "fed.bin")
    plumb("diff", "right.npy", "fed.bin", *PAGE, "--html-pictures").expect(1)

    browser = page()
    assert browser.texts("h1") == ["fed.bin differs from right.npy"]
    assert browser.texts("h3") == ["Channel-order"]
    np.testing.assert_allclose(middle_colours(browser), [(255, 128, 0), (0, 128, 255)], atol=12)
    browser.activate(".chooser button", "Converted")
    np.testing.assert_allclose(middle_colours(browser), [(255, 128, 0)] * 2, atol=12)


def test_two_dumps_list_their_tensors_and_what_is_unchecked(plumb, tmp_path, page):
    values = np.random.default_rng(0).normal(size=(8, 40)).astype(np.float32)
    broken = values.copy()
    broken[3, 5:9] = np.nan
    np.savez(tmp_path / "a.npz", same=values, broken=values, short=values, lone=values)
    np.savez(tmp_path / "b.npz", same=values, broken=broken, short=values[0, :3])
    plumb("diff", "a.npz", "b.npz", *PAGE).expect(1)

    browser = page()
    assert browser.texts(".layers td:last-child") == ["exact", "not finite", "unchecked"]
    assert "4 became NaN" in browser.texts(".finding .sentence")[0]
    assert "Unchecked, being only in the expected file: lone." in browser.texts(".verdict p")


def test_a_recorded_run_has_its_layers_without_asking(plumb, tmp_path, page):
    case = faults.square_overflow()
    case.samples = case.samples[:1]
    model, data = case.save(tmp_path)
    flags = ["--input", data, "--precision", "fp16"]
    plumb("run", model, *flags, "-o", "results", "--trace", "traces").expect(0)
    reply = plumb("check", model, *flags, "--traces", "traces", *PAGE).expect(1)
    assert "layers" not in reply.report

    browser = page()
    assert browser.texts("h1") == ["model.onnx goes wrong in the recorded float16 run"]
    assert browser.texts(".node.centre bdi") == browser.texts(".blamed .name") == ["norm/square"]


def test_another_runtime_is_named_with_its_fault_and_its_repair(plumb, tmp_path, page):
    model, data = around(stack).save(tmp_path)
    job = [model, "--input", data, *flawed("concats_on_channels"), *PAGE]
    runtime = plumb("fix", *job, "-o", "fixed.onnx").expect(0).report["runtime"]["name"]
    browser = page()
    assert browser.texts("h1") == [f"model.onnx is repaired in float32 on {runtime}"]
    assert browser.texts("h3") == ["Miscompute at stack"]
    assert browser.texts(".node.centre bdi") == ["stack"]


def test_a_runtime_that_refuses_has_no_measurement(plumb, tmp_path, page):
    model, data = around(softmax).save(tmp_path)
    plumb("check", model, "--input", data, *flawed("refuses_softmax"), *PAGE).expect(1)
    browser = page()
    assert browser.texts(".lede")[0].startswith("In float32, the runtime gave up")
    assert browser.texts(".gauge") == []
    assert browser.texts(".node.centre bdi") == ["softmax"]


def test_a_vendors_settings_stand_in_one_box_before_the_next_step(plumb, page):
    words = ["--precision", "int8", "--for", "tidl", "--min-sqnr", 5, "-o", "out.onnx"]
    model, data = around(softmax).save(plumb.folder)
    report = plumb("fix", model, "--input", data, *words, *PAGE).expect(0).report

    browser = page()
    boxes = browser.each(".advice code", "it.innerText")
    assert "\n".join(report["tidl"]) in boxes
    assert len(browser.texts(".next")) == 1
