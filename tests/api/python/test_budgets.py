"""Deadlines, cancellation, Ctrl-C and memory caps stop a call, and leave the model usable."""

import asyncio
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import relight
from archives import archive
from commands import command, use
from models import assert_close, floats

X = floats(4)

# Each method ends at once for n = 1.
WORK = """
    def forward(self, x: Tensor, n: int) -> Tensor:
      odd = 0
      for i in range(n):
        odd = torch.__xor__(odd, torch.__and__(i, 1))
      return torch.add(x, odd)
    def on_tensors(self, x: Tensor, n: int) -> Tensor:
      for i in range(n):
        x = torch.neg(torch.neg(x))
      return x
    def in_one_sum(self, x: Tensor, n: int) -> Tensor:
      return torch.sum(torch.expand(x, [n, 4]), [0])
    def one_tensor(self, x: Tensor, n: int) -> Tensor:
      return torch.repeat(x, [min(n, 100000000)])
    def many_tensors(self, x: Tensor, n: int) -> Tensor:
      all = [x]
      for i in range(n):
        _0 = torch.append(all, torch.repeat(x, [10000]))
      return all[0]
    def many_items(self, x: Tensor, n: int) -> Tensor:
      all = [x]
      for i in range(n):
        _0 = torch.append(all, x)
      return all[-1]
    def repeated_items(self, x: Tensor, n: int) -> Tensor:
      return torch.mul([x], min(n, 100000000))[-1]
    def long_text(self, x: Tensor, n: int) -> Tensor:
      text = "a"
      for i in range(n):
        text = torch.add(text, text)
      return torch.mul(x, torch.sub(len(text), 1))
    """
ENDLESS = 10**15


@pytest.mark.parametrize("method", ["forward", "on_tensors", "in_one_sum"])
def test_a_deadline_stops_endless_work(load, method):
    work = load(WORK)[method]
    with relight.Budget(seconds=0.05), pytest.raises(relight.Error, match=r"deadline of 0\.05 s") as caught:
        work(X, ENDLESS)
    assert caught.value.status == 1
    assert_close(work(X, 1), X)


def test_a_deadline_stops_a_gradient():
    model = relight.load(archive(WORK))
    with relight.Budget(seconds=0.05), pytest.raises(relight.Error, match="deadline"):
        model.value_and_grad(X, ENDLESS)


def test_a_deadline_stops_one_long_kernel():
    model = relight.load(
        archive("""
        def forward(self, x: Tensor) -> Tensor:
          return torch.sum(torch.sin(torch.mul(torch.unsqueeze(x, 1), x)), [1])
        """)
    )
    x = floats(4_000_000)
    with relight.Budget(seconds=1), pytest.raises(relight.Error, match="deadline"):
        model(x)
    assert model.compile_statistics()["plans"] == 1


def test_another_thread_can_cancel(load):
    model = load(WORK)
    with relight.Budget() as budget:
        threading.Timer(0.02, budget.cancel).start()
        with pytest.raises(relight.Error, match="cancelled"):
            model(X, ENDLESS)
        with pytest.raises(relight.Error, match="cancelled"):
            load(WORK)
    assert_close(model(X, 1), X)


def test_a_budget_follows_its_task_to_another_thread():
    model = relight.load(archive(WORK))

    async def serve():
        with relight.Budget(seconds=0.02):
            await asyncio.to_thread(model, X, ENDLESS)

    with pytest.raises(relight.Error, match="deadline"):
        asyncio.run(serve())


def test_ctrl_c_stops_a_call(load):
    model = load(WORK)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start() or model(X, ENDLESS)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert_close(model(X, 1), X)


@pytest.mark.parametrize("method", ["one_tensor", "many_tensors", "many_items", "repeated_items", "long_text"])
def test_a_memory_cap_stops_growth(load, method):
    work = load(WORK)[method]
    with relight.Budget(memory=4 << 20):
        with pytest.raises(relight.Error, match=r"out of memory.*the memory cap is 4194304"):
            work(X, ENDLESS)
        assert_close(work(X, 1), X)


def test_a_memory_cap_counts_only_what_is_held(load):
    model = load(WORK)
    with relight.Budget(memory=4 << 20):
        for _ in range(20):
            assert np.array_equal(model.one_tensor(X, 1 << 16)[-4:], X)


def test_a_budget_cannot_be_negative():
    with pytest.raises(relight.Error) as caught:
        relight.Budget(seconds=-1)
    assert caught.value.status == 2


@pytest.mark.usefixtures("scratch_folder")
def test_the_command_takes_a_budget():
    use(WORK)
    assert "deadline" in command(f"run model.pt -i 4 -i {ENDLESS} --timeout 0.5", status=1)
    assert "cap is 1048576" in command(f"run model.pt --method one_tensor -i 4 -i {ENDLESS} --max-memory 1MB", status=1)


@pytest.mark.usefixtures("scratch_folder")
def test_exhausting_the_address_space_leaves_the_model_usable():
    use(WORK)
    program = """if True:
        import resource, numpy, relight
        model = relight.load("model.pt", threads=1)
        x = numpy.ones(4, "f")
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (200 << 20), resource.RLIM_INFINITY))
        for work in (model.one_tensor, model.long_text, model.repeated_items):
            try:
                work(x, 10**15)
            except relight.Error as error:
                print("out of memory" in str(error), work(x, 1).sum())
        """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True 4.0\n" * 3
