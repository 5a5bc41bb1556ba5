"""The page of --html, as a reader meets it in Chromium."""

import json

import faults
import numpy as np
import onnx
import pytest
from detectors import make_case
from integer_cases import PLAIN, loud_filter

HOSTILE_NAMES = [
    "</script><script>document.title='hacked'</script>",
    "<img src=x onerror=\"document.title='hacked'\">",
    "<!--<script>",
    "{{script}} &amp; \\u003c \u2028",
    "__proto__",
]
NAMES_IN_TABLE = ".layers .name"


def report_on(plumb, command, case, *flags, precision="fp16"):
    model, data = case.save(plumb.folder)
    words = [command, model, "--input", data, "--precision", precision]
    return plumb(*words, *flags, "--html", "page.html")


def chain(names, gain=1.0):
    net, x, samples = faults.start(count=1)
    for name in names:
        x = net.op("Mul", x, gain, name=name)
    return faults.Case(net, [x], samples)


def test_the_first_screen_says_what_where_why_and_what_next(plumb, page):
    (finding,) = report_on(plumb, "check", faults.square_overflow()).expect(1).report["findings"]
    browser = page()
    seen = "it.getBoundingClientRect().bottom < innerHeight ? it.textContent : ''"
    assert browser.each("h1", seen) == ["model.onnx goes wrong in float16"]
    assert browser.each("h3", seen) == ["Overflow at norm/square"]
    assert browser.each(".node.centre bdi", seen) == ["norm/square"]
    assert finding["message"].splitlines()[0] in browser.each(".reasons p", seen)
    assert browser.each(".command code", seen) == [finding["command"]]
    assert "float16 ends at 65,504" in browser.texts(".along text")
    assert len(browser.texts(".finding .chart")) == 3


def test_closeups_agree_with_numpy(plumb, page):
    net, x, samples = faults.start(deviation=4)
    output = net.op("Exp", net.op("Abs", x), name="grow")
    report_on(plumb, "check", faults.Case(net, [output], samples)).expect(1)
    browser = page()
    (state,) = json.loads(*browser.texts("#details"))["states"]
    values = state["closeups"][0]["values"]

    inputs = np.abs(np.concatenate([sample["x"] for sample in samples]))
    with np.errstate(over="ignore"):
        overflows = np.isinf(np.exp(np.float32(np.float16(inputs))).astype(np.float16))
    assert values["became_infinite"] == overflows.sum() > 0
    assert f"{overflows.sum()} became infinite" in browser.texts(".finding .sentence")[0]
    peaks = [group["max"] for group in values["channels"]["groups"]]
    assert peaks == pytest.approx(np.exp(inputs).max(axis=(0, 1)), rel=1e-5)
    first = overflows[overflows.any(axis=(1, 2)).argmax()]
    assert [cell is None for cell in values["worst"]["cells"]] == first.ravel().tolist()


def test_names_stay_text(plumb, page):
    report_on(plumb, "check", chain(HOSTILE_NAMES, gain=300.0)).expect(1)
    browser = page()
    assert browser.texts(NAMES_IN_TABLE) == HOSTILE_NAMES
    assert browser.texts(".node.centre bdi")[0] in HOSTILE_NAMES
    assert len(browser.texts("script")) == 3
    assert browser.texts("img") == []
    assert browser.evaluate("document.title") == "model.onnx · plumb check"


def test_the_policy_stops_any_other_script(plumb, tmp_path, chromium):
    report_on(plumb, "check", chain(["a"])).expect(0)
    path = tmp_path / "page.html"
    path.write_text(path.read_text().replace("</main>", "</main><script>window.ran=1</script>"))
    chromium.open(path)
    assert chromium.texts(".badge") == ["Pass"]
    assert chromium.evaluate("window.ran") is None


def test_nan_and_infinity_in_the_reference(plumb, page):
    net, x, samples = faults.start()
    nothing = net.op("Log", net.op("Mul", net.op("Abs", x), 0.0), name="infinite")
    output = net.op("Sub", nothing, nothing, name="nan")
    report_on(plumb, "check", faults.Case(net, [output], samples)).expect(1)
    assert any("has no finite value" in text for text in page().texts(".sentence"))


def test_a_node_in_a_body_is_drawn(plumb, page):
    report_on(plumb, "check", faults.overflow_in_a_branch()).expect(1)
    browser = page()
    assert "root" in browser.texts(".finding .node bdi")
    assert "became infinite" in browser.texts(".finding .sentence")[0]


def test_ten_thousand_layers_are_a_few_elements_and_all_can_be_reached(plumb, page):
    report_on(plumb, "check", chain(f"layer{i}" for i in range(10_000)), precision="fp32").expect(0)
    browser = page()
    assert browser.evaluate("document.querySelectorAll('*').length") < 1000
    browser.focus(".along")
    for key in ["End", "ArrowLeft", "Enter"]:
        browser.press(key)
    assert browser.evaluate("document.activeElement.textContent") == "layer9998"
    assert browser.texts(".opened .node bdi")[-2:] == ["layer9998", "layer9999"]
    browser.type("input", "LAYER777 mul")
    assert browser.texts(NAMES_IN_TABLE) == ["layer777", *(f"layer777{i}" for i in range(10))]


def test_the_table_sorts_by_keyboard(plumb, page):
    reply = report_on(plumb, "check", faults.square_overflow(), "--layers").expect(1)
    by_size = sorted(reply.report["layers"], key=lambda layer: layer["max"])
    browser = page()
    browser.activate("th button", "Max")
    assert browser.texts(NAMES_IN_TABLE) == [layer["node"] for layer in by_size]
    browser.press("Enter")
    assert browser.texts(NAMES_IN_TABLE)[0] == by_size[-1]["node"]
    browser.activate("th button", "Own")
    assert browser.texts(NAMES_IN_TABLE)[0] == "norm/square"


def test_themes_and_a_narrow_window(plumb, page):
    report_on(plumb, "check", chain(["/long/name" * 20, "b", "c"], gain=300.0)).expect(1)
    paper = "getComputedStyle(document.body).backgroundColor"
    dark = page(theme="dark").evaluate(paper)
    browser = page(width=360)
    assert browser.evaluate("document.documentElement.scrollWidth") == 360
    assert browser.evaluate(paper) != dark
    browser.activate("#theme")
    assert browser.evaluate(paper) == dark


def test_a_repair_is_shown_before_and_after(plumb, page):
    report_on(plumb, "fix", faults.square_overflow(), "-o", "fixed.onnx").expect(0)
    browser = page()
    assert browser.texts(".badge") == ["Fixed"]
    assert browser.each(".gauge .bar i", "it.className") == ["low", "high"]
    assert "became infinite" in browser.texts(".finding .sentence")[0]
    browser.activate(".finding .chooser button", "After")
    assert "became infinite" not in browser.texts(".finding .sentence")[0]


def test_integer_weights_show_their_channels_and_grid(plumb, tmp_path, page):
    report_on(plumb, "check", loud_filter(), *PLAIN, precision="int8").expect(1)
    browser = page()
    weights = onnx.numpy_helper.to_array(onnx.load(tmp_path / "model.onnx").graph.initializer[0])
    step = max(np.abs(weights).max() / 127, np.abs(weights[:, ::2] + weights[:, 1::2]).max() / 128)
    lost = (np.round(weights / step) == 0).sum()
    sentence = browser.texts(".finding .sentence")[0]
    assert f"in steps of {step:.3g}" in sentence
    assert f"{lost} became zero" in sentence
    assert "Range of each channel (axis 0)" in browser.texts(".finding figcaption")
    assert browser.texts("#roundings td")[:2] == ["loud", "weights, 8 bits"]


def test_a_quantized_model_is_drawn_with_its_own_layers(plumb, page):
    model, data = loud_filter().save(plumb.folder)
    flags = ["--precision", "int8", *PLAIN, "--calibrate", data, "-o", "int8.onnx", "--force"]
    plumb("convert", model, *flags).expect(0)
    flags = ["--reference", model, "--input", data, "--html", "page.html"]
    plumb("check", "int8.onnx", *flags).expect(1)
    browser = page()
    assert browser.texts(".finding .node small > :first-child") == ["Conv", "Tanh"]
    assert browser.texts(NAMES_IN_TABLE) == browser.texts(".finding .node bdi")


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
def test_both_models_boxes_lie_on_the_picture(plumb, tmp_path, page, resize):
    truth, results = make_case(tmp_path, "end-to-end", resize)
    model = onnx.load(tmp_path / "m.onnx")
    table = model.graph.initializer[-1]
    timid = onnx.numpy_helper.to_array(table) * np.float32([1, 1, 1, 1, 0.7, 1])
    table.CopyFrom(onnx.numpy_helper.from_array(timid, table.name))
    onnx.save(model, tmp_path / "timid.onnx")
    flags = ["--input", "images", "--labels", "truth.json", "--resize", resize, "--html-pictures"]
    reply = plumb("eval", "timid.onnx", "--reference", "m.onnx", *flags, "--html", "page.html")
    changed = reply.expect(0).report["changed_most"]

    browser = page()
    assert browser.texts(".pictures bdi") == [each["sample"] for each in changed]
    image = next(
        it for it in truth["images"] if changed[0]["sample"].endswith("/" + it["file_name"])
    )
    size = [image["width"], image["height"]]
    assert browser.each(".frame img", "[it.naturalWidth, it.naturalHeight]")[0] == size
    found = sorted(
        (it for it in results if it["image_id"] == image["id"]), key=lambda it: -it["score"]
    )
    for kind, least in [("reference", 0.5), ("engine", 0.5 / 0.7)]:
        corner = "[it.style.left, it.style.top].map(parseFloat)"
        drawn = browser.each(f".pictures figure:first-child .box.{kind}", corner)
        wanted = [100 * np.divide(it["bbox"][:2], size) for it in found if it["score"] >= least]
        np.testing.assert_allclose(drawn, wanted, atol=0.01)
