"""A clone shares the memory of its state until it is written, and nobody can tell but by the memory that is in use."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import relight
from archives import Module, archive

SOURCE = """
def forward(self, x: Tensor) -> Tensor:
  return torch.sum(torch.add_(self.total, x))
def give(self) -> Tensor:
  return self.total
def take(self, x: Tensor) -> None:
  self.total = x
"""


def counter(size=4):
    return relight.load(archive(Module(SOURCE, {"total": np.zeros(size, np.float32)})))


def count(model, step=1):
    return float(model(np.float32([step]))) / model.total.size


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def test_clones_that_wait_take_no_memory():
    model = counter(2**22)
    assert count(model) == 1
    before = resident_megabytes()
    clones = [model.clone() for _ in range(20)]
    assert resident_megabytes() - before < 16
    assert [count(model), count(clones[0], 3), count(clones[1].clone(), 5), count(clones[1])] == [2, 4, 6, 2]


def test_what_the_caller_can_write_is_not_shared():
    model = counter()
    for get in (lambda: model.total, model.give):
        view = get()
        view[:] = 0
        other = model.clone()
        view[:] = 7
        assert [count(other), count(model), view[0]] == [1, 8, 8]
    given = np.zeros(4, np.float32)
    model.take(given)
    other = model.clone()
    given[:] = 7
    assert count(other) == 1


def test_a_view_that_is_taken_later_reaches_only_its_own_model():
    model = counter()
    other = model.clone()
    model.total[:] = 3
    assert [count(other), count(model)] == [1, 4]


def test_clones_may_write_at_the_same_time():
    streams = [counter(2**16)]
    streams += [streams[0].clone() for _ in range(7)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, streams, range(8))) == list(range(8))
