import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import relight
from archives import archive
from models import ACCUMULATOR, CLASSIFIER, assert_close, classify, floats


def test_threads_share_a_stateless_model(load):
    model = load(CLASSIFIER)
    inputs = [floats(1 + seed % 5, 4, seed=seed) for seed in range(100)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(model, inputs), strict=True):
            assert_close(y, classify(x))


def test_calls_on_one_state_take_turns(load):
    model = load(ACCUMULATOR)
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(model, [np.ones(2, np.float32)] * 100)
    assert sorted(total[0] for total in totals) == list(range(1, 101))


def test_a_model_works_after_fork():
    model = relight.load(archive(CLASSIFIER), threads=2)
    x = floats(100_000, 4)  # Enough to start the workers.

    def check():
        assert_close(model(x), classify(x))
        assert_close(model(x[:7], 3.0), classify(x[:7], 3.0))

    model(x)
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(timeout=120)
    assert child.exitcode == 0
    check()
