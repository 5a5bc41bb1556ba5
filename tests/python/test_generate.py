"""Decoders: recognizing them, generating, and their limits."""

import numpy as np
import onnx
import pytest
from decoders import Decoder, is_greedy, logits_of, prompt, save_prompts
from models import sqnr_db

SLOW = "copies the cache"
FORMS = [
    Decoder(),
    Decoder("scaled"),
    Decoder("grouped"),
    Decoder(window=9),
    Decoder("grouped", window=9),
    Decoder(is_merged=True),
    Decoder(is_tied=True),
]


def generate(plumb, model, count, *flags, **inputs):
    np.savez(plumb.folder / "prompt.npz", **inputs)
    words = ["--input", "prompt.npz", "--generate", count, "-o", plumb.fresh_path("tokens")]
    return plumb("run", model, *words, *flags)


def tokens_of(reply):
    return np.load(reply.expect(0).report["files"][0])["tokens"]


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_sample_needs_only_its_tokens(plumb, tmp_path, form):
    model, ids = form.save(tmp_path / "m.onnx"), prompt(11)
    assert sqnr_db(logits_of(model, ids), plumb.run(model, {"input_ids": ids})["logits"]) > 90


@pytest.mark.parametrize("length", [1, 63, 300])  # Pages have 64 positions, and chunks 256.
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_tokens_are_those_of_a_run_without_a_cache(plumb, tmp_path, form, length):
    model, ids = form.save(tmp_path / "m.onnx"), prompt(length)
    reply = generate(plumb, model, 70, input_ids=ids)
    assert tokens_of(reply).shape == (1, 70)
    assert is_greedy(model, ids, tokens_of(reply))
    assert SLOW not in reply.text


def test_an_unknown_attention_is_right_and_said_to_be_slow(plumb, tmp_path):
    model, ids = Decoder("einsum").save(tmp_path / "m.onnx"), prompt(5)
    reply = generate(plumb, model, 12, input_ids=ids).expect(0, SLOW)
    assert is_greedy(model, ids, tokens_of(reply))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_may_be_padded_on_the_left(plumb, tmp_path, threads):
    model, ids = Decoder().save(tmp_path / "m.onnx"), prompt(9, batch=3)
    mask = (np.arange(9) >= [[0], [4], [8]]).astype(np.int64)
    reply = generate(plumb, model, 20, "--threads", threads, input_ids=ids, attention_mask=mask)
    assert is_greedy(model, ids, tokens_of(reply), mask)
    assert is_greedy(model, ids[1:2, 4:], tokens_of(reply)[1:2])


@pytest.mark.parametrize(
    ("attention", "mask", "phrase"),
    [("matmul", [1, 1, 0], "on the left"), ("grouped", [0, 1, 1], "GroupQueryAttention")],
)
def test_padding_that_would_be_read_is_refused(plumb, tmp_path, attention, mask, phrase):
    model = Decoder(attention).save(tmp_path / "m.onnx")
    generate(plumb, model, 2, input_ids=prompt(3), attention_mask=[mask]).expect(2, phrase)


@pytest.mark.parametrize("attention", ["matmul", "grouped"])
def test_the_last_position_is_usable_and_the_next_is_refused(plumb, tmp_path, attention):
    model = Decoder(attention, positions=40).save(tmp_path / "m.onnx")
    generate(plumb, model, 11, input_ids=prompt(30)).expect(0)
    generate(plumb, model, 12, input_ids=prompt(30)).expect(2, "41 tokens", "only 40")


def test_a_cache_past_the_memory_limit_is_refused_at_once(plumb, tmp_path):
    model = Decoder(positions=20000).save(tmp_path / "m.onnx")
    reply = generate(plumb, model, 19000, "--max-memory", "12M", input_ids=prompt(3))
    reply.expect(2, "a cache for 19,002 tokens")


def test_unpaired_tensors_are_listed(plumb, tmp_path):
    model = onnx.load(Decoder("grouped").save(tmp_path / "m.onnx"))
    (node,) = [node for node in model.graph.node if "present.1.key" in node.output]
    node.output[1] = model.graph.output[3].name = "cache_out_b"
    onnx.save(model, tmp_path / "m.onnx")
    reply = generate(plumb, "m.onnx", 2, input_ids=prompt(3))
    reply.expect(2, "input 'past_key_values.1.key'", "output 'cache_out_b'")


def test_another_model_cannot_generate(plumb, echo):
    reply = generate(plumb, echo([1, 3], np.int64), 2, x=prompt(3))
    reply.expect(2, "cannot generate", "export it with its cache")


def test_an_engine_file_generates_as_its_model_does(plumb, tmp_path):
    model, ids = Decoder().save(tmp_path / "m.onnx"), prompt(7)
    plumb("build", model, "--input", save_prompts(tmp_path / "in", 2, 7), "-o", "m.plumb").expect(0)
    assert is_greedy(model, ids, tokens_of(generate(plumb, "m.plumb", 20, input_ids=ids)))


def test_tied_embeddings_are_written_once(plumb, tmp_path):
    model, ids = Decoder(is_tied=True).save(tmp_path / "m.onnx"), prompt(7)
    plumb("convert", model, "-o", "out.onnx").expect(0)
    shapes = [sorted(table.dims) for table in onnx.load(tmp_path / "out.onnx").graph.initializer]
    assert shapes.count([64, 96]) == 1
    assert sqnr_db(logits_of(model, ids), logits_of(tmp_path / "out.onnx", ids)) > 90


def test_bench_times_the_prompt_and_each_token(plumb, tmp_path):
    model = Decoder().save(tmp_path / "m.onnx")
    report = plumb("bench", model, "--generate", 5, "--runs", 2).expect(0, "a token").report
    assert report["token_ms"].keys() == report["prompt_ms"].keys() >= {"median", "min"}


@pytest.mark.parametrize("attention", ["matmul", "grouped"])
def test_a_prompt_is_read_whole_if_its_length_chooses_a_table(plumb, tmp_path, attention):
    model, ids = Decoder(attention, long_after=280).save(tmp_path / "m.onnx"), prompt(300)
    assert is_greedy(model, ids, tokens_of(generate(plumb, model, 12, input_ids=ids)))


def test_labels_are_no_prompt(plumb, tmp_path):
    model = Decoder().save(tmp_path / "m.onnx")
    generate(plumb, model, 2, input_ids=[[-100, 3]]).expect(2, "'input_ids' holds -100")
