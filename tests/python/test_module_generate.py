"""The Python module: language models."""

import json

import numpy as np
import pytest
from decoders import VOCABULARY, Decoder, is_greedy, logits_of, prompt
from models import sqnr_db

import plumb


@pytest.fixture
def model(tmp_path):
    return Decoder().save(tmp_path / "m.onnx")


@pytest.fixture
def tokenizer(tmp_path):
    """The word "w7" is token 7. Its last user has left it cutting texts short."""
    words = {f"w{token}": token for token in range(VOCABULARY)}
    settings = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(settings))
    return tmp_path / "tokenizer.json"


def text_of(ids):
    return " ".join(f"w{token}" for token in ids.flat)


def test_a_generator_gives_each_steps_logits(model):
    generator, ids = plumb.load(model).generator(), prompt(9)
    steps = [generator.start(ids[0, :5].tolist()), generator.append(int(ids[0, 5]))]
    steps.append(generator.append(ids[:, 6:]))
    assert generator.length == 9
    assert sqnr_db(logits_of(model, ids)[0, [4, 5, 8]], np.vstack(steps)) > 90


def test_a_text_is_continued(model, tokenizer):
    engine, ids = plumb.load(model), prompt(6)
    tokens = engine.generate(ids, 10)
    assert is_greedy(model, ids, tokens)
    assert engine.generate(text_of(ids), 10, tokenizer=tokenizer) == " " + text_of(tokens)


def test_rows_that_have_stopped_repeat_their_last_token(model):
    engine, ids = plumb.load(model), prompt(6, batch=2)
    free = engine.generate(ids, 8)
    stop = free[0, 2]
    assert stop not in free[1]
    stopped = engine.generate(ids, 8, stop_tokens=[stop])
    assert np.array_equal(stopped[1], free[1])
    assert set(stopped[0, 2:]) == {stop}


def test_texts_are_samples(model, tokenizer):
    texts = [text_of(prompt(8, seed)) for seed in range(3)]
    report = plumb.check(model, texts, tokenizer=tokenizer, precision="bf16", generate=5)
    assert report.passed
    assert report.to_dict()["generation"]["prompts"] == 3


@pytest.mark.parametrize(
    ("given", "phrase"),
    [("w1 w2", "tokenizer"), ([], "at least one"), ([1.5], "token ids"), ([VOCABULARY], "96")],
)
def test_a_bad_prompt_is_refused(model, given, phrase):
    with pytest.raises(plumb.Error, match=phrase):
        plumb.load(model).generate(given, 2)
