"""Judging and repairing a whole generation, and perplexity."""

import sys
from pathlib import Path

import numpy as np
import pytest
from decoders import (
    Decoder,
    divergence,
    log_softmax,
    logits_of,
    prompt,
    save_prompts,
)

ON = ["--on", "onnxruntime", "--python", sys.executable]


@pytest.fixture
def prompts(tmp_path):
    return save_prompts(tmp_path / "prompts", 3, 6)


@pytest.mark.parametrize("flags", [["--precision", "bf16"], ON], ids=["plumb", "onnxruntime"])
@pytest.mark.parametrize("form", [Decoder(), Decoder("grouped"), Decoder(is_merged=True)], ids=str)
def test_a_sound_generation_passes(plumb, tmp_path, prompts, form, flags):
    model = form.save(tmp_path / "m.onnx")
    reply = plumb("check", model, "--input", prompts, "--generate", 20, *flags)
    generation = reply.expect(0, "In 20 steps after each of 3 prompts").report["generation"]
    assert generation["agreement"] > 0.9
    assert generation["failing_step"] is None


def test_an_overflow_at_late_positions_is_found_and_repaired(plumb, tmp_path, prompts):
    model = Decoder(late_overflow=True).save(tmp_path / "m.onnx")
    words = [model, "--precision", "fp16", "--input", prompts]
    plumb("check", *words).expect(0)
    reply = plumb("check", *words, "--generate", 40).expect(1)
    assert reply.report["generation"]["failing_step"]["position"] == 33  # the token after it
    assert reply.report["generation"]["divergence"] is None
    assert reply.causes[0] == ("overflow", "squared_position")

    fixed = plumb("fix", *words, "--generate", 40, "-o", "fixed.onnx").expect(0)
    assert fixed.report["generation"]["passes"]
    ids = prompt(44, seed=7)
    assert (
        divergence(logits_of(model, ids), plumb.run("fixed.onnx", {"input_ids": ids})["logits"])
        < 1e-3
    )


@pytest.mark.parametrize("flags", [[], ON], ids=["plumb", "onnxruntime"])
def test_a_window_that_the_reference_lacks_shows_where_it_begins(plumb, tmp_path, prompts, flags):
    model = Decoder("grouped", window=20).save(tmp_path / "m.onnx")
    reference = Decoder().save(tmp_path / "reference.onnx")
    words = [model, "--reference", reference, "--input", prompts, *flags]
    plumb("check", *words, "--generate", 14).expect(0)
    generation = plumb("check", *words, "--generate", 30).expect(1).report["generation"]
    assert generation["first_difference"]["position"] >= 20
    assert generation["failing_step"]["position"] >= 20


def test_the_reported_divergence_is_that_of_the_references_tokens(plumb, tmp_path):
    model = Decoder(window=4).save(tmp_path / "m.onnx")
    reference = Decoder().save(tmp_path / "reference.onnx")
    ids = prompt(3)
    np.savez(tmp_path / "prompt.npz", input_ids=ids)
    for _ in range(11):
        ids = np.hstack([ids, logits_of(reference, ids)[:, -1:].argmax(axis=-1)])
    expected, actual = (logits_of(path, ids)[:, 2:] for path in (reference, model))
    words = ["--reference", reference, "--input", "prompt.npz", "--generate", 12]
    generation = plumb("check", model, *words).expect(1).report["generation"]
    is_same = expected.argmax(axis=-1) == actual.argmax(axis=-1)
    assert generation["divergence"] == pytest.approx(divergence(expected, actual), rel=1e-3)
    assert generation["first_difference"]["step"] == 1 + np.argmin(is_same)


PLAIN_RUNTIME = """
import sys
from pathlib import Path
import numpy as np, onnxruntime

model, given, wanted = map(Path, sys.argv[1:])
session = onnxruntime.InferenceSession(model)
names = [output.name for output in session.get_outputs()]
for path in sorted(given.glob("*.npz")):
    results = dict(zip(names, session.run(names, dict(np.load(path)))))
    np.savez(wanted / path.name, **results)
"""


def test_a_command_that_knows_nothing_of_caches_can_generate(plumb, tmp_path, prompts):
    Path(tmp_path, "runtime.py").write_text(PLAIN_RUNTIME)
    model = Decoder().save(tmp_path / "m.onnx")
    on = f"exec:{sys.executable} {tmp_path / 'runtime.py'}"
    reply = plumb("check", model, "--input", prompts, "--generate", 3, "--on", on).expect(0)
    assert reply.report["generation"]["agreement"] == 1


def test_a_repair_holds_on_prompts_that_are_padded(plumb, tmp_path, prompts):
    model = Decoder(late_overflow=True).save(tmp_path / "m.onnx")
    words = ["--precision", "fp16", "--input", prompts, "--generate", 40, "-o", "fixed.onnx"]
    plumb("fix", model, *words).expect(0)
    ids, mask = prompt(12, batch=2), (np.arange(12) >= [[0], [7]]).astype(np.int64)
    actual = plumb.run("fixed.onnx", {"input_ids": ids, "attention_mask": mask})["logits"]
    assert divergence(logits_of(model, ids, mask)[mask > 0], actual[mask > 0]) < 1e-3


def test_a_step_on_the_cache_is_judged_without_being_asked_for(plumb, tmp_path, prompts):
    model = Decoder(multiplies_mask=True).save(tmp_path / "m.onnx")
    words = [model, "--precision", "fp16", "--input", prompts]
    plumb("check", *words).expect(1, "a step on the cache of")
    plumb("build", *words, "-o", "m.plumb").expect(1)
    fixed = plumb("fix", *words, "-o", "fixed.onnx").expect(0, "3 samples were made from the first")
    assert "quieter" not in fixed.text
    plumb("check", "fixed.onnx", "--reference", model, "--input", prompts, "--generate", 8).expect(
        0
    )


def test_a_perplexity_that_padding_would_spoil_is_refused(plumb, tmp_path):
    np.savez(tmp_path / "padded.npz", input_ids=prompt(3), attention_mask=[[0, 1, 1]])
    model = Decoder("grouped").save(tmp_path / "m.onnx")
    plumb("eval", model, "--input", "padded.npz").expect(2, "GroupQueryAttention")


def perplexity_of(model, texts):
    losses = [
        -log_softmax(logits_of(model, ids))[0, np.arange(ids.size - 1), ids[0, 1:]] for ids in texts
    ]
    return np.exp(np.concatenate(losses).mean())


def test_perplexity_is_over_all_tokens_and_skips_padding(plumb, tmp_path):
    model = Decoder().save(tmp_path / "m.onnx")
    texts = [prompt(5), prompt(30, seed=1)]
    (tmp_path / "texts").mkdir()
    np.savez(tmp_path / "texts/a.npz", input_ids=texts[1])
    padded = np.hstack([np.zeros((1, 4), np.int64), texts[0]])
    np.savez(tmp_path / "texts/b.npz", input_ids=padded, attention_mask=[[0] * 4 + [1] * 5])
    reply = plumb("eval", model, "--input", "texts", *ON).expect(0, "perplexity")
    expected = perplexity_of(model, texts)
    assert reply.report["reference"]["perplexity"] == pytest.approx(expected, rel=1e-4)
    assert reply.report["engine"]["perplexity"] == pytest.approx(expected, rel=1e-4)


def test_the_page_shows_perplexity_as_a_plain_number(plumb, tmp_path, prompts, page):
    model = Decoder().save(tmp_path / "m.onnx")
    reply = plumb("eval", model, "--precision", "bf16", "--input", prompts, "--html", "page.html")
    figure = f"{reply.expect(0).report['reference']['perplexity']:.2f}"
    text = page().evaluate("document.body.innerText")
    assert figure in text
    assert f"{figure}%" not in text
