"""`plumb eval` on classifiers, judged by NumPy, and `fix --max-drop`."""

import numpy as np
import pytest
from models import ModelBuilder, run_onnxruntime

CLASSES = 12
COUNT = 60


@pytest.fixture
def scores(tmp_path):
    """A model that passes its input on, and scores in data/ that favour each sample's label."""
    net = ModelBuilder()
    net.save(tmp_path / "m.onnx", net.op("Mul", net.input("x", [1, CLASSES]), 1.5))
    random = np.random.default_rng(1)
    labels = np.arange(COUNT) % (CLASSES - 1)
    values = random.normal(size=(COUNT, CLASSES)).astype(np.float32)
    values[np.arange(COUNT), labels] += 2
    save_samples(tmp_path / "data", values)
    return values, labels


def save_samples(folder, values):
    folder.mkdir(exist_ok=True)
    for i, row in enumerate(values):
        np.save(folder / f"s {i:03}.npy", row[None])


def save_labels(path, labels, line="s {i:03}.npy {label}\n", encoding="utf-8"):
    lines = [line.format(i=i, label=label) for i, label in enumerate(labels)]
    path.write_bytes("".join(reversed(lines)).encode(encoding))


def top_k(values, labels):
    order = np.argsort(-values, axis=1, kind="stable")
    found = order == labels[:, None]
    return pytest.approx({"top1": found[:, 0].mean(), "top5": found[:, :5].sum() / len(labels)})


def evaluate(plumb, *flags):
    return plumb("eval", "m.onnx", "--input", "data", *flags)


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("s {i:03}.npy {label}\n", "utf-8"),
        ("val\\S {i:03}.JPEG\t{label}\r\n", "utf-8-sig"),
        ('"s {i:03}.npy", {label}\r\n', "utf-16"),
        ("s {i:03} {label}\n", "utf-8"),
        ("s {i:03}.npy {label} a name\n", "utf-8"),
        ("s {i:03}.npy {label}\xa0\n", "utf-8"),
    ],
)
def test_labels_are_matched_by_name(plumb, tmp_path, scores, line, encoding):
    save_labels(tmp_path / "labels.txt", scores[1], line, encoding)
    report = evaluate(plumb, "--labels", "labels.txt").expect(0).report
    assert report["reference"] == top_k(*scores)
    assert "engine" not in report


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("Label;File Name", "{name};{path}"),
        ("sep=;\nfile;label;score", "{path};{name};0,5"),
        ("file,label,note", "{path},{name},checked; twice"),
        (",image_path,split,class", '{i},"{path}",val,{name}'),
        ("# Made on Monday\n\nfile,label,", "{path},{name},"),
        ("file\tlabel\tnote", '{path}\t"{name}"\tchecked, twice'),
        ("\ufeffDatei,class", "{path},{name}\r"),
    ],
)
@pytest.mark.parametrize("as_input", [False, True])
def test_a_table_is_read_by_its_heading(plumb, tmp_path, scores, heading, row, as_input):
    names = [f"kind {letter}" for letter in "lkjihgfedcba"]
    rows = [
        row.format(i=i, path=f"data/s {i:03}.npy", name=names[k]) for i, k in enumerate(scores[1])
    ]
    table = "val.tsv" if "\t" in heading else "val.csv"
    (tmp_path / table).write_text("\n".join([heading, *rows]))
    (tmp_path / "classes.csv").write_text("\n".join(names))
    data = [table] if as_input else ["data", "--labels", table]
    report = plumb("eval", "m.onnx", "--classes", "classes.csv", "--input", *data).expect(0).report
    assert report["reference"] == top_k(*scores)
    assert not any("classes.csv" in note for note in report["notes"])


def test_a_missing_value_among_class_numbers_is_no_name(plumb, tmp_path, scores):
    save_labels(tmp_path / "labels.txt", [*scores[1][:-1], "NaN"])
    evaluate(plumb, "--labels", "labels.txt").expect(2, "labels.txt", "numbers, found 'NaN'")


def test_an_input_list_carries_its_labels(plumb, tmp_path, scores):
    save_labels(tmp_path / "list.txt", scores[1], "data/s {i:03}.npy {label}\n")
    report = plumb("eval", "m.onnx", "--input", "list.txt").expect(0).report
    assert report["reference"] == top_k(*scores)


def test_labels_alone_go_in_order(plumb, tmp_path, scores):
    np.save(tmp_path / "x.npy", scores[0][:, None])
    np.save(tmp_path / "y.npy", scores[1])
    np.savetxt(tmp_path / "y.txt", scores[1], "%d")
    np.savetxt(tmp_path / "floats.csv", scores[1])
    np.savetxt(tmp_path / "titled.csv", scores[1], "%d", header="label", comments="")
    for labels in ("y.npy", "y.txt", "floats.csv", "titled.csv"):
        reply = plumb("eval", "m.onnx", "--input", "x.npy", "--labels", labels).expect(0)
        assert reply.report["reference"] == top_k(*scores)


@pytest.mark.parametrize("name", ["{}", "kind{:02}"])
def test_class_folders(plumb, tmp_path, scores, name):
    values, labels = scores
    (tmp_path / "val").mkdir()
    for label in range(CLASSES):
        save_samples(tmp_path / "val" / name.format(label), values[labels == label])
    report = plumb("eval", "m.onnx", "--input", "val").expect(0).report
    assert report["reference"] == top_k(*scores)


def test_some_class_folders_need_the_list_of_classes(plumb, tmp_path, scores):
    values, labels = scores
    (tmp_path / "val").mkdir()
    for label in (3, 7):
        save_samples(tmp_path / "val" / f"n{label}", values[labels == label])
    plumb("eval", "m.onnx", "--input", "val").expect(2, "--classes")
    (tmp_path / "classes.txt").write_text("".join(f"n{i} a thing\n" for i in range(CLASSES)))
    reply = plumb("eval", "m.onnx", "--input", "val", "--classes", "classes.txt").expect(0)
    chosen = np.isin(labels, (3, 7))
    assert reply.report["reference"] == top_k(values[chosen], labels[chosen])


def test_a_background_class_is_reported_and_not_assumed(plumb, tmp_path, scores):
    values = np.roll(scores[0], 1, axis=1)
    save_samples(tmp_path / "data", values)
    save_labels(tmp_path / "labels.txt", scores[1])
    for flags in ([], ["--label-offset", 0]):
        reply = evaluate(plumb, "--labels", "labels.txt", *flags)
        assert reply.expect(0, "add --label-offset 1").report["reference"] == top_k(
            values, scores[1]
        )
        assert reply.report["better_numbering"] == "--label-offset 1"
    report = evaluate(plumb, "--labels", "labels.txt", "--label-offset", 1).expect(0).report
    assert report["reference"] == top_k(values, scores[1] + 1)
    assert "better_numbering" not in report
    evaluate(plumb, "--labels", "labels.txt", "--numbering", "coco80").expect(2, "for detectors")


@pytest.mark.parametrize(("shift", "phrase"), [(1, "--label-offset 1"), (5, "than chance")])
def test_fix_refuses_a_limit_that_anything_would_meet(plumb, tmp_path, scores, shift, phrase):
    net = ModelBuilder()
    shifting = np.roll(np.eye(CLASSES, dtype=np.float32), shift, axis=1)
    net.save(tmp_path / "m.onnx", net.op("MatMul", net.input("x", [1, CLASSES]), shifting))
    save_labels(tmp_path / "labels.txt", scores[1])
    words = ["fix", "m.onnx", "--input", "data", "--labels", "labels.txt", "-o", "q.onnx"]
    plumb(*words, "--precision", "int8", "--max-drop", 1).expect(2, "mean nothing", phrase)
    assert not (tmp_path / "q.onnx").exists()


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("s 000.npy 1\n", "no label for 59 of 60"),
        ("1\n2\n", "2 labels"),
        ("", "is empty"),
        ("truth\n1\n2\n", "has no labels"),
        ("s 000.npy 1\ns 000.npy 2\n", "labels differ"),
        ("".join(f"s {i:03}.npy 40\n" for i in range(COUNT)), "from 0 to 11"),
        ('{"images": [', "COCO"),
        ('{"images": []}', "no list 'categories'"),
        ('{"categories":[{"id":' + "[" * 100_000 + "]" * 100_000 + "}]}", "COCO"),
    ],
    ids=lambda text: text[:12],
)
@pytest.mark.usefixtures("scores")
def test_bad_labels_are_refused(plumb, tmp_path, text, phrase):
    (tmp_path / "labels.txt").write_text(text)
    evaluate(plumb, "--labels", "labels.txt").expect(2, "labels.txt", phrase)


def test_the_engine_stands_beside_its_reference(plumb, tmp_path, scores):
    values, labels = scores
    bias = np.linspace(3, 0, CLASSES, dtype=np.float32)
    net = ModelBuilder()
    net.save(tmp_path / "biased.onnx", net.op("Add", net.input("x", [1, CLASSES]), bias))
    save_labels(tmp_path / "labels.txt", labels)
    words = ["eval", "biased.onnx", "--reference", "m.onnx", "--input", "data"]
    report = plumb(*words, "--labels", "labels.txt").expect(0).report
    assert report["engine"] == top_k(values + bias, labels)

    before, after = values.argmax(1), (values + bias).argmax(1)
    gains = (after == labels).astype(int) - (before == labels)
    reach = 1.96 * gains.std() / np.sqrt(COUNT)
    expected = {"value": gains.mean(), "low": gains.mean() - reach, "high": gains.mean() + reach}
    assert report["difference"] == pytest.approx(expected, abs=1.5 / COUNT)
    assert report["changed_samples"] == (before != after).sum()
    assert gains[int(report["changed_most"][0]["sample"][-7:-4])] == -1
    assert plumb(*words, "--labels", "labels.txt").report == report

    unlabelled = plumb(*words).expect(0, "float's own answers").report
    assert unlabelled["engine"] == top_k(values + bias, before)


@pytest.mark.usefixtures("scores")
def test_there_must_be_something_to_compare_with(plumb):
    evaluate(plumb).expect(2, "nothing to compare")


@pytest.mark.usefixtures("scores")
def test_nan_is_a_wrong_answer(plumb, tmp_path):
    net = ModelBuilder()
    x = net.input("x", [1, CLASSES])
    huge = net.op("Exp", net.op("Add", x, 20.0))
    net.save(tmp_path / "m.onnx", net.op("Div", net.op("Mul", huge, x), huge))
    report = evaluate(plumb, "--precision", "fp16").expect(0, "NaN or infinity on 60").report
    assert report["engine"] == {"top1": 0, "top5": 0}


def test_fix_keeps_the_drop_within_its_limit(plumb, tmp_path):
    net = ModelBuilder()
    hidden = net.op("Relu", net.op("MatMul", net.input("x", [1, 32]), net.weights(32, 32)))
    net.save(tmp_path / "m.onnx", net.op("MatMul", hidden, net.weights(32, CLASSES), name="y"))
    values = np.random.default_rng(2).normal(size=(200, 32)).astype(np.float32)
    save_samples(tmp_path / "data", values)

    def answers(model):
        return np.array(
            [out["y"].argmax() for out in plumb.run_files(model, "--input", "data").values()]
        )

    labels = answers("m.onnx")
    assert labels[0] == run_onnxruntime(tmp_path / "m.onnx", {"x": values[:1]})["y"].argmax()
    save_labels(tmp_path / "labels.txt", labels)
    words = ["fix", "m.onnx", "--input", "data", "--labels", "labels.txt", "-o", "q.onnx"]
    coarse = [*words, "--precision", "int8", "--weight-bits", 4]

    strict = plumb(*coarse, "--max-drop", 1).expect(0, "top-1 may fall by 1 point").report
    assert strict["accuracy"]["before"]["top1"] < 0.99
    assert strict["accuracy"]["after"]["top1"] == (answers("q.onnx") == labels).mean() >= 0.99
    held_out = (answers("q.onnx") == labels)[3::4].mean()
    assert strict["accuracy"]["held_out_difference"] == pytest.approx(held_out - 1)
    assert held_out >= 0.99
    floats, first, *_, last = strict["prices"]
    assert [floats["accuracy"], first["accuracy"]] == [1, strict["accuracy"]["before"]["top1"]]
    assert last["accuracy"] == strict["accuracy"]["after"]["top1"]
    assert first["agreement"] == strict["before"]["agreement"] < last["agreement"]

    lax = [*coarse, "--max-drop", 50]
    assert plumb(*lax, "--min-sqnr", 25).expect(0).report["after"]["sqnr_db"] >= 25
    assert plumb(*lax).expect(0).report["min_sqnr_db"] == 15
    assert plumb(*lax, "--min-sqnr", 0).expect(0).report["changes"] == []

    plumb(*coarse).expect(2, "without --max-drop")
    plumb(*coarse, "--max-drop", 101).expect(2, "0 to 100")
    plumb(*words, "--precision", "fp16", "--max-drop", 1).expect(2, "integer precision")
