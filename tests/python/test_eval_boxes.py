"""`plumb eval` on detectors, judged by pycocotools."""

import json

import numpy as np
import pytest
from detectors import IDS, SHORTER_SIDE, SIZE, make_case
from models import ModelBuilder
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def judge(truth, results, min_score=0.5):
    coco = COCO()
    coco.dataset = truth
    coco.createIndex()
    scoring = COCOeval(coco, coco.loadRes(results), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    hits = answers = objects = 0
    for each in scoring.evalImgs:
        if each and each["aRng"] == scoring.params.areaRng[0]:
            counted = (np.array(each["dtScores"]) >= min_score) & ~each["dtIgnore"][0].astype(bool)
            hits += (counted & (each["dtMatches"][0] > 0)).sum()
            answers += counted.sum()
            objects += (each["gtIgnore"] == 0).sum()
    return {
        "coco_ap": scoring.stats[0],
        "coco_ap50": scoring.stats[1],
        "precision": hits / answers,
        "recall": hits / objects,
    }


def evaluate(plumb, *flags):
    return plumb("eval", "m.onnx", "--input", "images", "--labels", "truth.json", *flags)


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox", "shorter-side"])
@pytest.mark.parametrize("head", ["ssd", "yolov5", "yolov8", "end-to-end"])
def test_metrics_agree_with_pycocotools(plumb, tmp_path, head, resize):
    expected = judge(*make_case(tmp_path, head, resize), min_score=0.3)
    fit = ["--shorter-side", SHORTER_SIDE] if resize == "shorter-side" else ["--resize", resize]
    report = evaluate(plumb, *fit, "--min-score", 0.3).expect(0).report
    assert report["head"] == head
    assert report["reference"].pop("ap50") == pytest.approx(expected["coco_ap50"], abs=0.01)
    assert report["reference"] == pytest.approx(expected, abs=1e-6)
    assert 0.1 < expected["coco_ap"] < 0.9


def test_categories_follow_the_data_or_their_names(plumb, tmp_path):
    truth, results = make_case(tmp_path, "end-to-end")
    expected = pytest.approx(judge(truth, results)["coco_ap"])
    (tmp_path / "classes.txt").write_text("".join(f"Kind {each}\n" for each in IDS))
    truth["categories"].append({"id": 0, "name": "the parent of all"})
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    reply = evaluate(plumb, "--classes", "classes.txt").expect(0, "the parent of all")
    assert reply.report["reference"]["coco_ap"] == expected
    report = evaluate(plumb).expect(0, "numbered otherwise").report
    assert report["reference"]["coco_ap"] < 0.05
    flags = report["better_numbering"].split()
    assert evaluate(plumb, *flags).expect(0).report["reference"]["coco_ap"] == expected


def test_the_ids_or_cocos_80_can_be_chosen(plumb, tmp_path):
    def renumbered(output):
        output[..., 5] = np.array(IDS)[output[..., 5].astype(int)] - 1
        return output

    expected = judge(*make_case(tmp_path, "end-to-end", spoil=renumbered))["coco_ap"]
    assert evaluate(plumb).expect(0).report["better_numbering"].startswith("--numbering coco80")
    for flags in (["--numbering", "coco80"], ["--numbering", "ids", "--label-offset", -1]):
        report = evaluate(plumb, *flags).expect(0).report
        assert report["reference"]["coco_ap"] == pytest.approx(expected)


def with_centres(output):
    """As RT-DETR gives them."""
    start, end = output[..., :2], output[..., 2:4]
    return np.concatenate([(start + end) / 2 / SIZE, (end - start) / SIZE, output[..., 4:]], -1)


def with_corners(output):
    centre, reach = output[..., :2], output[..., 2:4] / 2
    return np.concatenate([centre - reach, centre + reach, output[..., 4:]], -1)


def undecoded(largest_logarithm):
    """As YOLOX gives them: offsets from each cell, and logarithms of sizes."""

    def spoil(output):
        random, shape = np.random.default_rng(0), output[..., :2].shape
        offsets, sizes = random.normal(0.5, 0.8, shape), random.uniform(0, largest_logarithm, shape)
        return np.concatenate([offsets, sizes, output[..., 4:]], -1)

    return spoil


WRONG_BOXES = [
    ("end-to-end", with_centres, "end before they begin"),
    ("yolov5", with_corners, "corners are read"),
    ("yolov5", undecoded(3), "outside the input"),
    ("yolov5", undecoded(4.5), "first few pixels"),
    ("ssd", lambda output: output * [1, 1, 1, SIZE, SIZE, SIZE, SIZE], "other units"),
]


@pytest.mark.parametrize(("head", "spoil", "phrase"), WRONG_BOXES)
def test_a_head_whose_boxes_make_no_sense_is_refused(plumb, tmp_path, head, spoil, phrase):
    make_case(tmp_path, head, spoil=spoil)
    evaluate(plumb).expect(2, f"the head '{head}'", phrase)
    evaluate(plumb, "--head", head).expect(2, phrase)
    plumb("eval", "m.onnx", "--input", "images", "--precision", "fp16").expect(2, phrase)


@pytest.mark.parametrize(("head", "spoil"), [case[:2] for case in WRONG_BOXES])
def test_an_engine_whose_boxes_make_no_sense_only_scores_badly(plumb, tmp_path, head, spoil):
    make_case(tmp_path, head)
    (tmp_path / "m.onnx").rename(tmp_path / "float.onnx")
    make_case(tmp_path, head, spoil=spoil)
    report = evaluate(plumb, "--reference", "float.onnx").expect(0).report
    assert report["engine"]["ap50"] < 0.1 < report["reference"]["ap50"]


def test_without_labels_float_is_right(plumb, tmp_path):
    make_case(tmp_path, "yolov8")
    report = plumb("eval", "m.onnx", "--input", "images", "--reference", "m.onnx").expect(0).report
    metrics = ["ap50", "coco_ap", "coco_ap50", "precision", "recall"]
    assert report["engine"] == pytest.approx(dict.fromkeys(metrics, 1))
    assert report["difference"] == {"value": 0, "low": 0, "high": 0}


def test_a_doubtful_head_must_be_named(plumb, tmp_path):
    make_case(tmp_path, "ssd")
    evaluate(plumb, "--head", "end-to-end").expect(2, "rows of 6")
    evaluate(plumb, "--head", "classes").expect(2, "has boxes")
    net = ModelBuilder()
    rows = net.op("Reshape", net.input("x", [1, 1, SIZE, SIZE]), np.array([1, -1, 16]))
    net.save(tmp_path / "m.onnx", net.op("Add", rows, 5.0))
    evaluate(plumb).expect(2, "1x256x16", "--head")
    evaluate(plumb, "--head", "yolov5").expect(2, "scores of 0 to 1")


def test_annotations_given_to_json_are_not_overwritten(plumb, tmp_path):
    make_case(tmp_path, "ssd")
    before = (tmp_path / "truth.json").read_bytes()
    reply = plumb("eval", "m.onnx", "--input", "images", "--json", "truth.json", with_json=False)
    reply.expect(2, "--labels")
    assert (tmp_path / "truth.json").read_bytes() == before
