"""The Python module on a Vulkan device. Mesa's lavapipe will do."""

import os

import numpy as np
import pytest
from conftest import KEYPAD
from models import run_onnxruntime, sqnr_db

import plumb

MODEL = KEYPAD / "model.onnx"
SAMPLES = KEYPAD / "samples"
INPUTS = {"sound": np.load(min(SAMPLES.glob("*.npy")))}


def db_of(engine: plumb.Engine) -> float:
    ((name, expected),) = run_onnxruntime(MODEL, INPUTS).items()
    return sqnr_db(expected, engine.run(INPUTS)[name])


def test_an_engine_runs_on_the_device_that_it_names() -> None:
    cpu, first, *_ = plumb.devices()
    assert plumb.load(MODEL).device == cpu
    engine = plumb.load(MODEL, device=first.id)
    assert engine.device == first
    assert first.name in repr(engine)
    assert db_of(engine) > 80


def test_a_repair_stays_on_the_device_on_which_it_was_verified() -> None:
    report = plumb.check(MODEL, SAMPLES, precision="fp16", device="vulkan")
    assert (report.findings[0].cause, report.findings[0].node) == ("overflow", "level/square")
    engine = plumb.fix(MODEL, SAMPLES, precision="fp16", device="vulkan").engine
    assert engine is not None
    assert engine.device.id == report.to_dict()["device"]["id"]
    assert db_of(engine) > 30


def test_a_wrong_choice_is_refused_in_pythons_words() -> None:
    with pytest.raises(plumb.Error, match=r"`device`: .*99"):
        plumb.bench(MODEL, device="vulkan:99")
    with pytest.raises(plumb.Error, match="`on` judges another runtime, and `device`"):
        plumb.check(MODEL, SAMPLES, device="vulkan", on="onnxruntime")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_does_not_hang() -> None:
    engine = plumb.load(MODEL, device="vulkan")
    engine.run(INPUTS)
    child = os.fork()
    if child == 0:
        try:
            engine.run(INPUTS)
        except plumb.Error as error:
            os._exit(0 if "fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert db_of(engine) > 80
