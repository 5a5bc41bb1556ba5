"""Outputs are judged by what they mean. NumPy says what the answers are."""

import numpy as np
import pytest
from exported_detectors import HEIGHT, WIDTH, yolov8_rows
from models import ModelBuilder
from PIL import Image

HALF = ("--precision", "fp16", "--arithmetic", "fp32")


def save_samples(folder, samples):
    folder.mkdir()
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:03}.npz", **sample)
    return folder


def twins(plumb, build, samples, *flags):
    """Checks `build(net, True)`, which has a planted error, against `build(net, False)`."""
    paths = []
    for is_wrong in (True, False):
        net = ModelBuilder()
        paths.append(net.save(plumb.fresh_path("model", ".onnx"), *build(net, is_wrong)))
    data = save_samples(plumb.fresh_path("data"), samples)
    return plumb("check", paths[0], "--reference", paths[1], "--input", data, *flags)


def disturbed(plumb, values, errors, name, *flags, then=(), more_inputs=None):
    """The output is x in the reference, and x + error in the model, each after the `then` ops."""
    more_inputs = more_inputs or {}

    def build(net, is_wrong):
        x, error = (net.input(each, values[0].shape) for each in ("x", "error"))
        for key, value in more_inputs.items():
            net.input(key, value.shape, value.dtype)
        result = net.op("Add", x, net.op("Mul", error, float(is_wrong)))
        for op_type in then:
            result = net.op(op_type, result)
        return [net.op("Identity", result, name=name)]

    samples = [
        {"x": np.float32(x), "error": np.float32(error), **more_inputs}
        for x, error in zip(values, errors, strict=True)
    ]
    return twins(plumb, build, samples, *HALF, *flags)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def close_races(count, flipped, classes=1000):
    """Logits whose best class leads by 0.25, and small errors that turn the first `flipped`."""
    values = np.clip(3 * normal(count, 1, classes), -9, 9).round(1)
    values[:, 0, :2] = [10.25, 10]
    errors = np.zeros_like(values)
    errors[:flipped, 0, 1] = 0.5
    return values, errors


def test_a_common_offset_of_logits_is_no_signal(plumb):
    values, errors = normal(1, 1, 20, 500) - 100, normal(1, 1, 20, 500, seed=1)
    output = disturbed(plumb, values, errors, "logits").expect(1).report["outputs"][0]
    kept = np.mean(values.argmax(-1) == (values + errors).argmax(-1))
    assert output["kind"] == "logits"
    assert output["sqnr_db"] == pytest.approx(0, abs=0.3)
    assert output["agreement"] == pytest.approx(kept, abs=0.051)
    disturbed(plumb, values, errors, "logits", "--judge", "tensor").expect(0, "as a plain tensor")


def test_the_divergence_is_kullback_and_leiblers(plumb):
    values, errors = normal(2, 1, 10), 0.5 * normal(2, 1, 10, seed=1)
    p, q = (np.exp(x) / np.exp(x).sum(-1, keepdims=True) for x in (values, values + errors))
    for then, kind in [((), "logits"), (["Softmax"], "probabilities")]:
        output = disturbed(plumb, values, errors, "logits", then=then).report["outputs"][0]
        assert output["kind"] == kind
        assert output["divergence"] == pytest.approx(np.sum(p * np.log(p / q)) / 2, rel=0.02)


@pytest.mark.parametrize(("flipped", "status"), [(0, 0), (6, 0), (7, 1)])
def test_lost_answers_fail_whatever_the_ratio(plumb, flipped, status):
    reply = disturbed(plumb, *close_races(40, flipped), "logits").expect(status)
    assert reply.report["sqnr_db"] > 40
    assert reply.report["agreement"] == pytest.approx(1 - flipped / 40)
    assert ("the same on all 40 samples" if flipped == 0 else "best class changes on") in reply.text


def test_the_limit_can_be_set(plumb):
    races = close_races(40, 2)
    disturbed(plumb, *races, "logits", "--min-agreement", 0.95).expect(0)
    disturbed(plumb, *races, "logits", "--min-agreement", 0.96).expect(1, "on 5% of 40 samples")
    disturbed(plumb, *races, "y", "--min-agreement", 0.9).expect(3, "none could be counted")
    disturbed(plumb, *races, "logits", "--min-agreement", 95).expect(2, "from 0 to 1")
    disturbed(plumb, *close_races(40, 20), "logits", "--min-sqnr", 0).expect(0)


def test_near_ties_are_excused(plumb):
    values, errors = close_races(10, 5)
    values[:, 0, 0] = 10.01
    disturbed(plumb, values, errors, "logits").expect(0, "5 of 10 samples, by a near tie")


def test_enough_answers_that_survive_pass_a_low_ratio(plumb):
    values = normal(40, 1, 10)
    values[:, 0, 3] += 8
    errors = 0.2 * normal(40, 1, 10, seed=1)
    reply = disturbed(plumb, values, errors, "logits").expect(0, "does not harm the answers")
    assert reply.report["sqnr_db"] < 30
    disturbed(plumb, values[:8], errors[:8], "logits").expect(1)
    disturbed(plumb, values, errors, "logits", "--min-sqnr", 30).expect(1)
    errors[5, 0, 0] = 30
    disturbed(plumb, values, errors, "logits").expect(1)


def test_flat_logits_are_not_ruined_by_the_usual_error(plumb, tmp_path):
    net = ModelBuilder()
    product = net.op("MatMul", net.input("x", [1, 16]), np.float32(3 * normal(16, 10)))
    model = net.save(tmp_path / "m.onnx", net.op("Add", product, np.float32([-90] * 10)))
    inputs = np.float32(normal(9, 1, 16, seed=1))
    inputs[4] *= 0.03
    data = save_samples(tmp_path / "in", [{"x": x} for x in inputs])
    flags = ["--precision", "int8", "--activation-bits", 6, "--no-tuning", "--input", data]
    plumb("check", model, *flags).expect(0, "under the pass mark in 1 of 9")


def test_only_the_users_word_sets_the_mean_of_logits_aside(plumb):
    values = normal(2, 1, 10)
    disturbed(plumb, values, np.ones_like(values), "logits").expect(1)
    disturbed(plumb, values, np.ones_like(values), "y", "--judge", "y=logits").expect(0)


def test_the_background_does_not_hide_a_lost_object(plumb):
    values = 3 * normal(8, 1, 1, 64, 64).repeat(3, axis=2)
    values[:, 0, 0] += 9
    values[:, 0, 1, :4, :5] += 9.25
    errors = np.zeros_like(values)
    errors[:, 0, 1, :2, :5] = -0.5
    reply = disturbed(plumb, values, errors, "logits").expect(1, "50% of 160 foreground pixels")
    assert reply.report["outputs"][0]["kind"] == "segmentation"


def test_scores_near_zero_raise_no_alarm(plumb):
    values, errors = np.full((1, 1, 512), -9.0), np.full((1, 1, 512), 0.5)
    reply = disturbed(plumb, values, errors, "y", then=["Sigmoid"]).expect(0, "as scores")
    worked = 1 / (1 + np.exp(8.5)) - 1 / (1 + np.exp(9))
    assert reply.report["outputs"][0]["largest_error"] == pytest.approx(worked, rel=0.01)
    disturbed(plumb, values + 9, errors, "y", then=["Sigmoid"]).expect(1)


def test_a_loud_item_does_not_hide_a_ruined_one_in_its_batch(plumb):
    values, errors = normal(1, 4, 100), np.zeros((1, 4, 100))
    values[0, 0] *= 100
    errors[0, 2] = 0.5 * normal(100, seed=1)
    reply = disturbed(plumb, values, errors, "y").expect(1, "index 2 of its batch")
    worked = 10 * np.log10(np.sum(values[0, 2] ** 2) / np.sum(errors**2))
    assert reply.report["sqnr_db"] == pytest.approx(worked, abs=0.1)


def test_a_single_value_near_zero_does_not_fail_its_batch(plumb):
    values = normal(1, 500, 1)
    values[0, 7] = 1e-3
    disturbed(plumb, values, np.full_like(values, 1e-3), "y").expect(0)


def test_the_answers_of_a_batch_do_not_excuse_an_item_of_garbage(plumb):
    values = normal(1, 64, 40)
    values[0, :, 3] += 8
    errors = np.zeros_like(values)
    errors[0, 5, 9] = 30
    disturbed(plumb, values, errors, "logits").expect(1, "index 5 of its batch")


def test_a_long_vector_does_not_bury_the_others(plumb):
    values, errors = normal(1, 1, 6, 16), 0.5 * normal(1, 1, 6, 16, seed=1)
    values[0, 0, 0] *= 300
    output = disturbed(plumb, values, errors, "hidden").expect(1).report["outputs"][0]
    a, b = values[0, 0], (values + errors)[0, 0]
    cosines = np.sum(a * b, -1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    assert (output["kind"], output["cosine"]) == ("embeddings", pytest.approx(cosines.min(), 1e-3))


def test_only_the_users_word_sets_the_length_of_embeddings_aside(plumb):
    values = normal(1, 1, 6, 16)
    disturbed(plumb, values, values, "hidden").expect(1)
    disturbed(plumb, values, values, "hidden", "--judge", "hid*=embeddings").expect(0)


@pytest.mark.parametrize("name", ["hidden", "logits", "y"])
def test_padded_positions_are_left_out(plumb, name):
    mask = np.array([[1, 1, 1, 0], [0, 0, 1, 1]])
    values = normal(1, 2, 4, 16)
    errors = 50 * normal(1, 2, 4, 16, seed=1) * (1 - mask)[..., None]
    disturbed(plumb, values, errors, name, more_inputs={"attention_mask": mask}).expect(0)
    disturbed(plumb, values, errors, name, more_inputs={"attention_mask": 1 - mask}).expect(1)
    errors[0, 0, 3, 0] = 1e6
    reply = disturbed(plumb, values, errors, name, more_inputs={"attention_mask": mask})
    reply.expect(0 if name == "logits" else 1)


@pytest.mark.parametrize(("error", "status"), [(1.06, 0), (2.0, 1)])
def test_only_a_ruined_cache_counts(plumb, error, status):
    def build(net, is_wrong):
        x, past = net.input("x", [1, 10]), net.input("past.0", [1, 2, 3, 8])
        factor = error if is_wrong else 1.0
        caches = [net.op("Mul", past, factor, name=f"present.{i}") for i in range(12)]
        return [*caches, net.op("Neg", x, name="logits")]

    sample = {"x": np.float32(normal(1, 10)), "past.0": np.float32(normal(1, 2, 3, 8))}
    reply = twins(plumb, build, [sample], *HALF).expect(status)
    if status == 0:
        assert reply.stdout.startswith("PASS  In float16, the best class")
        assert "the worst of 12 states" in reply.stdout


def test_a_part_is_named_by_its_axis_and_range(plumb):
    def build(net, is_wrong):
        x = net.input("x", [1, 9, 3])
        small = net.op("Mul", x, 2.0 if is_wrong else 1.0)
        return [net.op("Concat", net.op("Mul", x, 900.0), small, axis=2, name="y")]

    reply = twins(plumb, build, [{"x": np.float32(normal(1, 9, 3))}], *HALF)
    reply.expect(1, "FAIL  In float16, y (axis 2: 3 to 5) is wrong")


def suppression(offset):
    """Pairs of neighbouring small boxes, moved by `offset` as classes are kept apart."""
    net = ModelBuilder()
    boxes, scores = net.input("boxes", [1, 16, 4]), net.input("scores", [1, 1, 16])
    shifted = net.op("Add", boxes, offset, name="shifted")
    rows = net.op("NonMaxSuppression", shifted, scores, np.array([99]), [0.5], [0.3])
    kept = net.op("Gather", boxes, net.op("Gather", rows, np.array(2), axis=1), axis=1)
    left = np.repeat(np.arange(8) * 64.0, 2) + np.tile([6, 12], 8)
    corners = np.stack([left, 0 * left + 6, left + 12, 0 * left + 26], axis=-1)
    sample = {"boxes": np.float32([corners]), "scores": np.float32([[np.linspace(0.4, 0.9, 16)]])}
    return net, kept, sample


@pytest.mark.parametrize(("offset", "status"), [(0.0, 0), (51200.0, 1)])
def test_boxes_that_suppression_loses_are_counted_and_repaired(plumb, tmp_path, offset, status):
    net, kept, sample = suppression(offset)
    model, data = net.save(tmp_path / "m.onnx", kept), save_samples(tmp_path / "in", [sample])
    reply = plumb("check", model, "--input", data, *HALF).expect(status)
    plumb("convert", model, *HALF[:2], "-o", "half.onnx")
    survivors = plumb.run("half.onnx", sample)[kept].shape[1]
    assert reply.report["agreement"] == survivors / 16
    if status == 1:
        assert reply.causes == [("precision-loss", "shifted")]
        plumb("fix", model, "--input", data, *HALF, "-o", "fixed.onnx").expect(0)
        assert plumb.run("fixed.onnx", sample)[kept].shape == (1, 16, 4)


@pytest.mark.parametrize("choice", ["ArgMax", "TopK", "Greater", "NonZero"])
@pytest.mark.parametrize(("margin", "status"), [(0.01, 0), (0.25, 1)])
def test_a_choice_in_the_model_is_excused_by_its_margin(plumb, choice, margin, status):
    def build(net, is_wrong):
        error = np.float32([0, 0.5 * is_wrong] + [0] * 998)
        x = net.op("Add", net.input("x", [1, 1000]), error, name="sum")
        if choice == "ArgMax":
            return [net.op("ArgMax", x, axis=1, name="y")]
        if choice == "TopK":
            return [net.op("TopK", x, np.array([5]), outputs=2, name="y")[1]]
        above = net.op("Greater", x, 10 + margin / 2, name="above")
        return [above if choice == "Greater" else net.op("NonZero", above, name="y")]

    values, _ = close_races(4, 0)
    values[:, 0, 0] = 10 + margin
    reply = twins(plumb, build, [{"x": np.float32(x)} for x in values], *HALF).expect(status)
    (answers,) = reply.report["answers"]
    assert answers["changed"] >= 4
    assert answers["near_ties"] == (0 if status else answers["changed"])


def end_to_end(net, is_wrong, error):
    """Rows of corners, score and class. The wrong model lists them in the opposite order."""
    pooled = net.op("GlobalAveragePool", net.input("images", [1, 3, 64, 64]))
    scores = np.linspace(0.9, 0.4, 6) - is_wrong * np.array(error)
    rows = np.float32([[10 * i, 5, 10 * i + 8, 30, score, i % 2] for i, score in enumerate(scores)])
    ranks = net.op("Add", net.op("ReduceMean", pooled, keepdims=0), np.float32(range(6)))
    _, order = net.op("TopK", ranks, np.array([6]), largest=int(is_wrong), outputs=2)
    chosen = net.op("Gather", rows[None], order, axis=1)
    return [net.op("MatMul", chosen, np.eye(6, dtype=np.float32), name="detections")]


@pytest.mark.parametrize(("error", "status"), [([0] * 6, 0), ([0, 0, 0, 0, 0.3, 0.2], 1)])
def test_a_detectors_boxes_are_counted_in_any_order(plumb, error, status):
    samples = [{"images": np.float32(normal(1, 3, 64, 64))}]
    reply = twins(plumb, lambda *given: end_to_end(*given, error), samples, *HALF)
    reply.expect(status, "2 of 6 boxes change" if status else "all 6 boxes survive")


def yolov8_with_more(net, more, lost):
    """Eight objects of two classes score 0.35, and `lost` of them fall under the threshold."""
    shade = net.op("ReduceMean", net.input("images", [1, 3, HEIGHT, WIDTH]), keepdims=0)
    (rows,) = yolov8_rows([(20 * i, 30, 15, 40, i % 2, 0.35 - 0.08 * (i < lost)) for i in range(8)])
    table = np.hstack([rows, 3 * normal(len(rows), more)]).T[None]
    return [net.op("Add", np.float32(table), shade, name="output0")]


@pytest.mark.parametrize("more", [1, 32, 51])
@pytest.mark.parametrize(("lost", "status"), [(0, 0), (4, 1)])
def test_boxes_count_beside_an_angle_a_mask_or_key_points(plumb, more, lost, status):
    samples = [{"images": np.zeros((1, 3, HEIGHT, WIDTH), np.float32)}]
    reply = twins(plumb, lambda net, bad: yolov8_with_more(net, more, bad * lost), samples, *HALF)
    reply.expect(status, "4 of 8 boxes change" if status else "all 8 boxes survive")


def test_only_the_user_has_such_boxes_scored_alone(plumb, tmp_path):
    net = ModelBuilder()
    model = net.save(tmp_path / "m.onnx", *yolov8_with_more(net, 51, 0))
    np.save(tmp_path / "x.npy", np.zeros((1, 3, HEIGHT, WIDTH), np.float32))
    command = ("eval", model, "--reference", model, "--input", "x.npy", "--min-score", 0.3)
    plumb(*command).expect(2, "key points", "--head yolov8")
    assert plumb(*command, "--head", "yolov8").expect(0).report["engine"]["recall"] == 1


def test_an_integer_repair_brings_the_answers_back(plumb, tmp_path):
    """Two classes race for the lead, and eight bits cannot tell them apart."""
    net = ModelBuilder()
    weights = 5 * normal(16, 10)
    weights[:, 1] = weights[:, 0] + 0.02 * normal(16, seed=1)
    product = net.op("MatMul", net.input("x", [1, 16]), np.float32(weights))
    model = net.save(
        tmp_path / "m.onnx", net.op("Add", product, np.float32([70, 70] + [0] * 8), name="logits")
    )
    inputs = np.float32(normal(30, 1, 16, seed=2))
    data = save_samples(tmp_path / "in", [{"x": x} for x in inputs])
    flags = ["--precision", "int8", "--weight-bits", 6, "--no-tuning", "--input", data]
    reply = plumb("check", model, *flags).expect(1, "the best class changes")
    assert reply.report["sqnr_db"] > 20
    assert reply.report["findings"]
    plumb("fix", model, *flags, "-o", "fixed.onnx").expect(0)
    runs = [plumb.run_files(path, "--input", data).values() for path in (model, "fixed.onnx")]
    classes = [[outputs["logits"].argmax() for outputs in run] for run in runs]
    assert np.mean(np.equal(*classes)) >= 0.85


def test_a_cache_of_fixed_size_does_not_hide_the_logits(plumb):
    more = {"attention_mask": np.array([[1, 1, 0, 0]]), "past": np.ones((1, 2, 4, 2), np.float32)}

    def build(net, is_wrong):
        for name, value in more.items():
            net.input(name, value.shape, value.dtype)
        logits = net.op("Mul", net.input("x", [1, 1, 9]), -1.0 if is_wrong else 1.0, name="logits")
        return [logits, net.op("Neg", "past", name="present")]

    twins(plumb, build, [{"x": np.float32(normal(1, 1, 9)), **more}], *HALF).expect(1)


def test_the_same_choice_must_give_the_same_integers(plumb):
    def build(net, is_wrong):
        best = net.op("ArgMax", net.input("x", [1, 9]), axis=1)
        return [net.op("Gather", np.arange(9) + 3000 + is_wrong, best, name="id")]

    samples = [{"x": x} for x in np.float32(normal(3, 1, 9))]
    twins(plumb, build, samples, *HALF).expect(1, "changes on all 3 samples")


def test_the_classes_are_on_the_last_layers_axis_or_the_users(plumb):
    values = normal(4, 1, 5, 30)
    bias = np.float32([2, 0, 0, 0, 0])
    kept = np.mean(values.argmax(2) == (values + bias[:, None]).argmax(2))

    def build(net, is_wrong):
        weights = np.eye(5, dtype=np.float32)[..., None]
        return [net.op("Conv", net.input("x", [1, 5, 30]), weights, bias * is_wrong, name="logits")]

    samples = [{"x": np.float32(x)} for x in values]
    assert twins(plumb, build, samples, *HALF).report["agreement"] == pytest.approx(kept)
    assert twins(plumb, build, samples, *HALF, "--judge", "logits:-1").report["agreement"] == 1
    twins(plumb, build, samples, *HALF, "--judge", "logits:3").expect(2, "no axis 3")


def test_a_best_class_does_not_excuse_garbage_or_a_lost_class(plumb):
    values = normal(200, 1, 10)
    values[:, 0, 3] += 8
    disturbed(plumb, values[:40], np.full((40, 1, 10), -5.0), "logits").expect(1)
    values[:5, 0, 4] = values[:5, 0, 3] + 0.5
    errors = np.zeros_like(values)
    errors[:, 0, 4] = -1
    disturbed(plumb, values, errors, "logits").expect(1)
    disturbed(plumb, values[5:], errors[5:], "logits").expect(0)


def test_a_detector_is_found_after_a_picture_with_nothing_on_it(plumb):
    def build(net, is_wrong):
        net.input("images", [1, 3, 64, 64])
        return [net.op("Add", net.input("rows", [1, 6, 6]), np.float32([0, 0, 0, 0, 0, is_wrong]))]

    rows = np.float32([[[10 * i, 5, 10 * i + 8, 30, 0.9 - i / 10, 1] for i in range(6)]])
    samples = [{"images": np.zeros((1, 3, 64, 64), np.float32), "rows": rows * k} for k in (0, 1)]
    twins(plumb, build, samples, *HALF).expect(1, "all 6 boxes change")


def test_a_curve_is_not_guessed_to_be_logits(plumb, tmp_path):
    net = ModelBuilder()
    waves = np.float32(np.sin(np.arange(96) / 9 + np.arange(4)[:, None]))
    model = net.save(tmp_path / "m.onnx", net.op("MatMul", net.input("x", [1, 4]), waves))
    data = save_samples(tmp_path / "in", [{"x": x} for x in np.float32(normal(24, 1, 4))])
    plumb("check", model, "--precision", "bf16", "--input", data).expect(0, "a plain tensor")


def test_pictures_are_called_pictures(plumb, tmp_path):
    net = ModelBuilder()
    pooled = net.op("GlobalAveragePool", net.input("x", [1, 3, 4, 4]))
    model = net.save(tmp_path / "m.onnx", net.op("Flatten", pooled, name="logits"))
    (tmp_path / "in").mkdir()
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (4, 4), colour).save(tmp_path / "in" / f"{colour}.png")
    plumb("check", model, "--input", "in", *HALF).expect(0, "the same on all 3 pictures")


@pytest.mark.parametrize(
    ("rule", "shape", "phrase"),
    [
        ("z=logits", (1, 9), "no output matches 'z'; the reference has y"),
        ("y=colours", (1, 9), "'colours' is no kind of output; the kinds are tensor, logits"),
        ("y=logits", (3, 1), "two or more values in a row"),
        ("y=boxes", (1, 9), "no list of boxes"),
    ],
)
def test_a_kind_that_cannot_be_is_refused(plumb, rule, shape, phrase):
    values = normal(1, *shape)
    disturbed(plumb, values, values, "y", "--judge", rule).expect(2, "--judge", phrase)


def test_another_shape_is_given_with_both_sizes(plumb):
    def build(net, is_wrong):
        return [net.op("Tile", net.input("x", [2]), np.array([3 if is_wrong else 4]), name="y")]

    twins(plumb, build, [{"x": np.float32([1, 2])}], *HALF).expect(1, "6 in place of 8")
