"""SSD's priors and detections, against OpenCV and against a direct reading of the algorithm."""

import numpy as np
import openvino
import pytest
from caffe_nets import by_export, by_opencv, layer, noise, save

CLASSES = 4
PRIOR_FIELDS = "min_size: 12 max_size: 20 aspect_ratio: 2 variance: [0.1, 0.1, 0.2, 0.2]"


def detector(folder, detection, images=1, prior_fields=PRIOR_FIELDS, box_sets=1, classes=CLASSES):
    """A 5x6 map with 4 priors a cell, whose offsets and scores are inputs."""
    inputs = {
        "image": noise(images, 1, 40, 48),
        "offsets": noise(images, 120 * 4 * box_sets) / 2,
        "scores": 1 / (1 + np.exp(-noise(images, 120 * CLASSES))),
    }
    layers = layer("Pooling", "pooling_param { kernel_size: 8 stride: 8 }", "image", "map")
    layers += layer("PriorBox", f"prior_box_param {{ {prior_fields} }}", "map image", "priors")
    fields = f"detection_output_param {{ num_classes: {classes} {detection} }}"
    layers += layer("DetectionOutput", fields, "offsets scores priors")
    return save(folder, inputs, layers), inputs


def overlap(a, b):
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


def decode(offsets, priors, code):
    corners, variances = priors.reshape(2, -1, 4)
    sizes = corners[:, 2:] - corners[:, :2]
    moves = offsets * variances
    if code != "CENTER_SIZE":
        return corners + moves * (np.tile(sizes, 2) if code == "CORNER_SIZE" else 1)
    centres = corners[:, :2] + sizes / 2 + moves[:, :2] * sizes
    reach = sizes * np.exp(moves[:, 2:]) / 2
    return np.hstack([centres - reach, centres + reach])


def detect(inputs, priors, code, background, top_k, keep):
    rows = []
    for image, scores in enumerate(inputs["scores"].reshape(-1, 120, CLASSES)):
        offsets = inputs["offsets"][image].reshape(120, -1, 4)
        found = []
        for label in sorted(set(range(CLASSES)) - {background}):
            boxes = decode(offsets[:, label % offsets.shape[1]], priors, code)
            kept = []
            for i in np.argsort(-scores[:, label], kind="stable")[:top_k]:
                if scores[i, label] > 0.6 and all(overlap(boxes[i], boxes[k]) <= 0.3 for k in kept):
                    kept.append(i)
            found += [[image, label, scores[i, label], *boxes[i]] for i in kept]
        rows += sorted(sorted(found, key=lambda row: -row[2])[:keep], key=lambda row: row[1])
    return np.float32(rows)[None, None]


@pytest.mark.parametrize(
    "fields",
    [
        "flip: true clip: false",
        "flip: false clip: true aspect_ratio: 3 offset: 0.25",
        "flip: true clip: false step_h: 7 step_w: 9 min_size: 16 max_size: 30",
    ],
)
def test_priors_agree_with_opencv(plumb, fields):
    inputs = {"image": noise(1, 1, 40, 48), "map": noise(1, 1, 5, 6)}
    fields = f"prior_box_param {{ {PRIOR_FIELDS} {fields} }}"
    path = save(plumb.folder, inputs, layer("PriorBox", fields, "map image"))
    found = plumb.run(path, inputs)["y"]
    np.testing.assert_allclose(found, by_opencv(path, inputs), atol=1e-6)


def test_detections_agree_with_opencv(plumb):
    fields = """share_location: true background_label_id: 0 code_type: CENTER_SIZE keep_top_k: 20
                confidence_threshold: 0.5 nms_param { nms_threshold: 0.4 top_k: 30 }"""
    path, inputs = detector(plumb.folder, fields, prior_fields=PRIOR_FIELDS + " clip: false")
    found, expected = (
        sorted(rows[0, 0].tolist(), key=lambda row: row[2])
        for rows in (plumb.run(path, inputs)["y"], by_opencv(path, inputs))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "case",
    [
        ("CENTER_SIZE", 1, 0, 10, None, 1),
        ("CENTER_SIZE", 3, 0, 25, 7, 1),
        ("CORNER", 2, -1, None, 9, 1),
        ("CORNER_SIZE", 2, 2, None, None, CLASSES),
        ("CENTER_SIZE", 2, 0, 200, 200, CLASSES),
    ],
)
def test_detections_come_in_caffes_order_on_every_runtime(plumb, case):
    code, images, background, top_k, keep, box_sets = case
    fields = f"""code_type: {code} background_label_id: {background} keep_top_k: {keep or -1}
                 share_location: {box_sets == 1} confidence_threshold: 0.6
                 nms_param {{ top_k: {top_k or -1} }}"""
    path, inputs = detector(plumb.folder, fields, images, box_sets=box_sets)
    if code == "CORNER":
        inputs["offsets"] /= 4  # so that no box turns inside out
    outputs = plumb.run(path, inputs, "--output", "y", "--output", "priors")
    expected = detect(inputs, outputs["priors"], code, background, top_k, keep)
    plumb("convert", path, "-o", "net.onnx").expect(0)
    compiled = openvino.Core().compile_model(
        plumb.folder / "net.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    for found in (outputs["y"], by_export(plumb, path, inputs)["y"], compiled(inputs)[0]):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("keep", [-1, 5])
def test_no_detection_gives_a_blank_row_for_each_image(plumb, keep):
    path, inputs = detector(plumb.folder, f"confidence_threshold: 1 keep_top_k: {keep}", images=2)
    for outputs in (plumb.run(path, inputs), by_export(plumb, path, inputs)):
        assert outputs["y"].tolist() == [[[[0] + [-1] * 6, [1] + [-1] * 6]]]


def test_check_judges_what_enters_the_selection(plumb):
    path, inputs = detector(plumb.folder, "code_type: CENTER_SIZE keep_top_k: 5")
    np.savez(plumb.folder / "x.npz", **inputs)
    plumb("check", path, "--input", "x.npz", "--precision", "fp16").expect(0, "y/scores", "y/boxes")
    assert by_export(plumb, path, inputs, "--precision", "fp16")["y"].shape == (1, 1, 5, 7)


def test_priors_and_classes_that_do_not_match_the_heads_are_explained(plumb):
    path, _ = detector(plumb.folder, "", prior_fields=PRIOR_FIELDS + " flip: false")
    plumb("inspect", path).expect(2, "'priors' (line 5) makes 3 priors", "4. Set flip: true")
    path, _ = detector(plumb.folder, "", prior_fields="min_size: 12")
    plumb("inspect", path).expect(2, "Check its min_size, max_size and aspect_ratio")
    path, _ = detector(plumb.folder, "", classes=3)
    plumb("inspect", path).expect(2, "'num_classes' is 3, but 'scores' holds 4 scores")
