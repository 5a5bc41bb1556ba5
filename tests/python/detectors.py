"""Pictures with boxes in COCO's format, and models that detect them in each kind of head."""

import json

import numpy as np
from models import ModelBuilder
from onnx import TensorProto
from PIL import Image
from pycocotools import mask

SIZE = 64
SHORTER_SIDE = 72
BOXES = 252  # Three for each cell of the grids at strides of 8, 16 and 32.
IDS = [2, 5, 9]
PICTURES = 12
SHAPES = [(128, 64), (96, 192), (256, 256)]


def make_scene(random, width, height):
    """Objects as x, y, width, height and class, and guesses near them with a score too."""
    count = random.integers(1, 6)
    sizes = random.uniform(0.15, 0.3, (count, 2))
    boxes = np.hstack([random.uniform(0.1, 0.6, (count, 2)), sizes]) * ([width, height] * 2)
    objects = np.column_stack([boxes, random.integers(0, len(IDS), count)])
    guesses = objects[random.integers(0, count, 10)]
    guesses[:, :4] += random.uniform(-0.18, 0.18, (10, 4)) * np.tile(guesses[:, 2:4], 2)
    guesses[:2, 4] = random.integers(0, len(IDS), 2)
    return objects, np.column_stack([guesses, random.uniform(0.05, 1, 10)])


def in_input(guesses, width, height, resize):
    """Corners in the input's pixels."""
    factors = np.array([SIZE / width, SIZE / height])
    if resize == "shorter-side":
        factors[:] = SHORTER_SIDE / min(width, height)
    elif resize != "stretch":
        factors[:] = factors.max() if resize == "crop" else factors.min()
    shift = (SIZE - factors * [width, height]) / 2
    start = guesses[:, :2] * factors + shift
    return np.hstack([start, start + guesses[:, 2:4] * factors])


def encode(head, corners, classes, scores):
    if head == "ssd":
        rows = np.column_stack([0 * scores, classes + 1, scores, corners / SIZE])
        return np.vstack([rows, [-1, 0, 0, 0, 0, 0, 0]])[None, None]
    if head == "end-to-end":
        return np.vstack([np.column_stack([corners, scores, classes]), np.zeros(6)])[None]
    centred = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    chosen = np.eye(len(IDS))[classes.astype(int)]
    root = np.sqrt(scores)[:, None]
    rows = np.hstack(
        [centred, root, chosen * root] if head == "yolov5" else [centred, chosen * root**2]
    )
    rows = np.pad(rows, [(0, BOXES - len(rows)), (0, 0)])
    return (rows if head == "yolov5" else rows.T)[None]


def suppress(guesses, iou):
    boxes = guesses[:, :4].tolist()
    hides = (mask.iou(boxes, boxes, [0] * len(boxes)) > iou) & (guesses[:, 4] == guesses[:, 4:5])
    kept = []
    for i in np.argsort(-guesses[:, 5]):
        if not hides[i, kept].any():
            kept.append(i)
    return guesses[kept]


def make_case(folder, head, resize="stretch", spoil=lambda output: output):
    """A model that looks its output up by the picture's shade. Returns what it detects."""
    random = np.random.default_rng(3)
    (folder / "images").mkdir(exist_ok=True)
    truth = {"info": {}, "images": [], "annotations": []}
    truth["categories"] = [{"id": each, "name": f"kind {each}"} for each in IDS]
    outputs, results = [], []
    for i in range(PICTURES):
        width, height = SHAPES[i % len(SHAPES)]
        Image.new("L", (width, height), i).save(folder / "images" / f"{i}.png")
        truth["images"].append({"id": i, "file_name": f"{i}.png", "width": width, "height": height})
        objects, guesses = make_scene(random, width, height)
        for *box, kind in objects.tolist():
            number = len(truth["annotations"]) + 1
            entry = {"image_id": i, "category_id": IDS[int(kind)], "bbox": box, "area": 1}
            truth["annotations"].append({**entry, "id": number, "iscrowd": int(number % 7 == 0)})
        classes, scores = guesses[:, 4], guesses[:, 5]
        outputs.append(encode(head, in_input(guesses, width, height, resize), classes, scores))
        if head.startswith("yolo"):
            guesses = suppress(guesses, 0.6 if head == "yolov5" else 0.7)
        results += [
            {"image_id": i, "category_id": IDS[int(kind)], "bbox": box, "score": score}
            for *box, kind, score in guesses.tolist()
        ]
    (folder / "truth.json").write_text(json.dumps(truth), encoding="utf-8-sig")

    net = ModelBuilder()
    flat = net.op("Reshape", net.input("x", [1, 1, SIZE, SIZE]), np.array([-1]))
    centre = net.op("Gather", flat, np.array(SIZE * SIZE // 2 + SIZE // 2))
    shade = net.op("Cast", net.op("Round", centre), to=TensorProto.INT64)
    table = spoil(np.array(outputs)).astype(np.float32)
    net.save(folder / "m.onnx", net.op("Gather", table, shade))
    return truth, results
