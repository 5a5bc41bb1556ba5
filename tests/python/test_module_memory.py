"""The Python module: max_memory holds for what plumb takes, and not for its host."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import ModelBuilder

import plumb

LIMIT = 64 << 20
SIDE = 1024
ROWS = np.random.default_rng(0).standard_normal((2, SIDE), np.float32)


@pytest.fixture(scope="module")
def layers():
    """44 MiB of weights, so that there is room to keep few of them packed."""
    net = ModelBuilder()
    x = net.input("x", ROWS.shape)
    for _ in range(11):
        x = net.op("MatMul", x, net.weights(SIDE, SIDE, deviation=1 / 32))
    return net.build(net.op("Neg", x, name="y")).SerializeToString()


def test_results_that_the_host_keeps_do_not_count():
    net = ModelBuilder()
    y = net.op("Tile", net.input("x", [1]), np.int64([LIMIT // 16]), name="y")
    engine = plumb.load(net.build(y).SerializeToString(), max_memory=LIMIT)
    kept = [engine.run({"x": np.float32([i])})["y"] for i in range(8)]
    assert sum(result.nbytes for result in kept) == 2 * LIMIT
    assert [result[-1] for result in kept] == list(range(8))


def test_threads_that_take_packed_weights_from_each_other_get_the_same_bits(layers):
    expected = plumb.load(layers).run({"x": ROWS})["y"]
    engine = plumb.load(layers, max_memory=LIMIT)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: engine.run({"x": ROWS})["y"], range(8)))
    assert all(np.array_equal(result, expected) for result in results)


def test_a_job_that_cannot_fit_raises_and_blames_no_node(layers):
    with pytest.raises(plumb.Error, match="the job would go over the limit of 64 MiB") as raised:
        plumb.check(layers, ROWS, precision="fp16", max_memory=LIMIT)
    assert raised.value.kind == "limit"
    assert plumb.check(layers, ROWS, precision="fp16", max_memory=LIMIT * 3 // 2).passed
