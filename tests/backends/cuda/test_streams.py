"""Calls on a caller's streams. The simulator does no work until something waits for it, so a missing wait shows."""

import ctypes
import importlib
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import ACCUMULATOR, CLASSIFIER, assert_close, classify, floats

X = floats(6, 4)
TABLE = floats(9, 8)
LOOKUP = Module(
    """
    def forward(self, ids: Tensor) -> Tensor:
      return torch.tanh(torch.mm(torch.embedding(self.table, ids), torch.t(self.table)))
    """,
    {"table": TABLE},
)
RELAXED = 2


@pytest.fixture
def torch(simulator, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", importlib.import_module("torch_stand_in"))
    return sys.modules["torch"]


def on_gpu(array):
    return relight.Tensor(array).to("cuda")


@pytest.mark.parametrize("is_default", [True, False])
def test_a_call_runs_on_the_current_stream_and_does_not_wait(torch, load, calls_of, is_default):
    model = load(CLASSIFIER)
    with torch.stream(ctypes.c_void_p() if is_default else torch.new_stream()):
        x = torch.tensor(X)
        model(x)
        inputs, results = [floats(6, 4, seed=seed) for seed in range(4)], []
        assert calls_of(lambda: results.extend(model(x.write(each)).read_later() for each in inputs), "waits") == [0]
    for each, result in zip(inputs, results, strict=True):
        assert_close(result, classify(each))


def test_pytorch_tensors_on_a_gpu_that_is_not_the_current_one(torch):
    result = relight.load(archive(CLASSIFIER), device="cuda:1")(torch.tensor(X, gpu=1))
    assert result.gpu == 1
    assert_close(result.read(), classify(X))


def test_a_call_waits_only_as_far_as_its_last_check(torch, simulator):
    model = relight.load(archive(LOOKUP), device="cuda")
    ids = np.arange(6)
    with torch.stream(torch.new_stream()):
        for _ in range(3):  # The first call launches each kernel, and the others a graph.
            with pytest.raises(relight.Error, match="out of range"):
                model(torch.tensor(ids + 4))
            x = torch.tensor(ids)
            simulator.simulator_finish()
            before = simulator.simulator_count(b"kernels")
            result = model(x)
            assert simulator.simulator_count(b"kernels") == before + 1
            assert_close(result.read(), np.tanh(TABLE[ids] @ TABLE.T))


def test_state_follows_its_calls_from_stream_to_stream(torch, load):
    model = load(ACCUMULATOR)
    ones = np.ones(2, np.float32)
    for _ in range(40):  # There are more streams than queues.
        with torch.stream(torch.new_stream()):
            model(torch.tensor(ones))
    assert model.clone()(ones).tolist() == [41, 41]
    assert model.total.tolist() == [40, 40]


def test_a_model_may_go_while_its_work_is_pending(torch, load):
    model, results = load(CLASSIFIER), []
    for _ in range(2):
        with torch.stream(stream := torch.new_stream()):
            x = torch.tensor(X)
            results.append((stream, [model(x) for _ in range(3)][-1]))
    del model
    load(CLASSIFIER)(-X)
    for stream, result in results:
        with torch.stream(stream):
            assert_close(result.read(), classify(X))


def test_an_argument_that_became_state_goes_back_only_after_other_streams_have_read_it(torch):
    source = """
    def forward(self, x: Tensor) -> Tensor:
      y = torch.add(self.last, 1)
      self.last = x
      return y
    """
    model = relight.load(archive(Module(source, {"last": X})), device="cuda")
    first, second = torch.new_stream(), torch.new_stream()
    with torch.stream(first):
        model(x := torch.tensor(2 * X))
    with torch.stream(second):
        result = model(torch.tensor(X))
    with torch.stream(first):
        x.write(0 * X).read()  # As an allocator would, which has got the memory back.
    with torch.stream(second):
        assert_close(result.read(), 2 * X + 1)


def test_with_a_tensor_of_another_library_a_call_waits(torch, simulator, load):
    model = load("def forward(self, a: Tensor, b: Tensor) -> Tensor:\n  return torch.add(a, b)")
    with torch.stream(torch.new_stream()):
        result = model(torch.tensor(X), on_gpu(X))
        assert simulator.simulator_count(b"pending") <= 1  # It is the release of `b`.
        assert_close(result.read(), 2 * X)


@pytest.mark.parametrize("is_destroyed", [False, True])
def test_a_consumer_may_read_on_any_stream_and_let_go_at_once(torch, load, is_destroyed):
    model = load(CLASSIFIER)
    with torch.stream(stream := torch.new_stream()):
        lent = torch.from_dlpack(model(on_gpu(X)).__dlpack__(stream=stream.value, copy=True))
        array = lent.read_later()
    if is_destroyed:
        torch.call("cuStreamDestroy_v2", stream)
    del lent
    model(-X)
    torch.call("cuCtxSynchronize")
    assert_close(array, classify(X))


def test_a_stream_that_is_being_captured_is_refused_and_left_alone(torch, calls_of):
    model = relight.load(archive(CLASSIFIER), device="cuda")
    with torch.stream(stream := torch.new_stream()):
        results = [model(x := torch.tensor(X))]
        torch.call("cuStreamBeginCapture_v2", stream, RELAXED)
        with pytest.raises(relight.Error, match="being captured"):
            model(x)
        results.clear()
        assert torch.call("cuStreamEndCapture", stream, ctypes.byref(ctypes.c_void_p())) == 0
        assert calls_of(lambda: model(x), "bytes")[0] < 0  # The first result is freed late.


def test_a_call_does_not_wait_for_another_threads_work(torch, simulator):
    model = relight.load(archive(CLASSIFIER), device="cuda")
    model(X)

    def start():
        with torch.stream(torch.new_stream()):
            return model(torch.tensor(X)).read_later()

    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(start).result()
    assert_close(model(X), classify(X))
    assert not pending.any()
    simulator.simulator_finish()
    assert_close(pending, classify(X))


def test_loans_end_while_other_threads_record_graphs(torch, calls_of):
    stream, x = torch.new_stream(), on_gpu(X)

    def record():
        model = relight.load(archive(LOOKUP), device="cuda")
        for count in sorted([*range(5, 25)] * 3):
            model(np.arange(count) % 9)

    def both():
        with ThreadPoolExecutor(1) as pool:
            recording = pool.submit(record)
            while not recording.done():
                x.__dlpack__(stream=stream.value)
            recording.result()

    assert calls_of(both, "spoiled") == [0]


@pytest.mark.usefixtures("gpu")
def test_a_forked_process_is_told_why_it_has_no_gpu():
    model, x = relight.load(archive(CLASSIFIER), device="cuda"), on_gpu(X)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        status = 1
        try:
            for use in [lambda: model(X), lambda: x.to("cpu"), lambda: on_gpu(X)]:
                with pytest.raises(relight.Error, match="forked from one that had used a GPU"):
                    use()
            model = x = None
            assert_close(relight.load(archive(CLASSIFIER))(X), classify(X))
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_close(model(X), classify(X))
