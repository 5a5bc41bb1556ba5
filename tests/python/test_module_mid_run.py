"""The Python module: what Python can do while plumb works.

The model's one node, in C, waits for an answer from a Python thread, so nothing rests on timing.
"""

import signal
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from models import ModelBuilder
from plugin_models import compile_plugin, save

import plumb

ASKING_SOURCE = Path(__file__).with_name("asking_plugin.c")
X = np.float32([1, 2])


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    library = tmp_path_factory.mktemp("plugin") / "asking.so"
    return compile_plugin(ASKING_SOURCE, library, plumb.include_dir())


@contextmanager
def asking_model(folder, on_question):
    """A model that cannot finish a run until another thread has called `on_question`."""
    ours, theirs = socket.socketpair()

    def answer():
        while ours.recv(1):
            on_question()
            ours.send(b"!")

    net = ModelBuilder()
    y = net.op("Ask", net.input("x", X.shape), domain="test", socket=theirs.fileno(), name="y")
    answerer = threading.Thread(target=answer)
    answerer.start()
    try:
        yield save(net, folder / "model.onnx", y)
    finally:
        theirs.close()
        answerer.join()
        ours.close()


def test_python_goes_on_during_a_run(tmp_path, plugin):
    asked = threading.Event()
    with asking_model(tmp_path, asked.set) as model:
        engine = plumb.load(model, plugins=[plugin])
        asked.clear()
        np.testing.assert_array_equal(engine.run({"x": X})["y"], X)
    assert asked.is_set()


@pytest.fixture
def default_ctrl_c():
    """A test run that was started in the background ignores the signal."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("default_ctrl_c")
def test_ctrl_c_ends_a_long_job(tmp_path, plugin):
    """The samples are files, so the main thread runs no Python that could notice the signal."""
    np.save(tmp_path / "x.npy", np.stack([X] * 100))
    runs = 0

    def interrupt_once():
        nonlocal runs
        runs += 1
        if runs == 1:
            signal.raise_signal(signal.SIGINT)

    with asking_model(tmp_path, interrupt_once) as model, pytest.raises(KeyboardInterrupt):
        plumb.check(model, tmp_path / "x.npy", precision="fp16", plugins=[plugin])
    assert runs < 10
