"""Processes that are started separately keep one copy of the packed weights that they have in common."""

import contextlib
import os
import platform
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from archives import Module, archive
from models import floats

pytestmark = [
    pytest.mark.usefixtures("scratch_folder"),
    pytest.mark.skipif(
        [int(part) for part in platform.release().split(".")[:2]] < [6, 1], reason="shared memory has no huge pages"
    ),
]

MEGABYTES = 26
WORKER = """if True:
    import hashlib, resource, signal, sys, numpy as np, relight

    def digest():
        return hashlib.sha256(model(x)).hexdigest()

    x = np.ones((1, 1024), np.float32)
    model = relight.load(sys.argv[1], threads=1)
    for line in sys.stdin:
        print(eval(line), flush=True)
    """


def write_model(path, seed=0):
    """It has six weights that fill huge pages, and two that do not."""
    shapes = [(1024, 1024)] * 6 + [(256, 1024), (1024, 256)]
    weights = {f"w{i}": floats(*shape, seed=seed + i) / 32 for i, shape in enumerate(shapes)}
    lines = "".join(f"  x = torch.linear(x, self.{name}, None)\n" for name in weights)
    source = f"def forward(self, x: Tensor) -> Tensor:\n{lines}  return x"
    Path(path).write_bytes(archive(Module(source, weights | {"training": True})))


class Worker(subprocess.Popen):
    def __init__(self, path):
        super().__init__([sys.executable, "-c", WORKER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def send(self, expression):
        print(expression, file=self.stdin, flush=True)

    def receive(self):
        answer = self.stdout.readline()
        assert answer
        return answer.strip()

    def ask(self, expression):
        self.send(expression)
        return self.receive()

    def settle(self):
        """Returns a digest of the result, which is the same before the weights are shared and afterwards."""
        first = self.ask("digest()")
        self.ask("model.prepare(x)")
        assert self.ask("digest()") == first
        return first

    def megabytes(self, name="Pss_Shmem"):
        lines = Path(f"/proc/{self.pid}/smaps_rollup").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(name + ":")) / 1024


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / f"relight-{os.geteuid()}"


@pytest.fixture
def start(board):
    write_model("layers.pt")
    with contextlib.ExitStack() as workers:
        yield lambda path="layers.pt": workers.enter_context(Worker(path))


def test_workers_that_start_together_hold_one_copy(start, monkeypatch):
    workers = [start() for _ in range(3)]
    monkeypatch.setenv("RELIGHT_SHARE_WEIGHTS", "0")
    loner = start()
    for worker in workers:
        worker.send("model.prepare(x)")
    for worker in workers:
        worker.receive()

    assert {worker.settle() for worker in workers} == {loner.settle()}
    assert loner.megabytes() == 0
    for worker in workers:
        assert worker.megabytes() == pytest.approx(MEGABYTES / 3, abs=0.5)
        assert worker.megabytes("Pss_Anon") < loner.megabytes("Pss_Anon") - 0.75 * MEGABYTES
        assert worker.megabytes("ShmemPmdMapped") >= min(24, loner.megabytes("AnonHugePages"))


def test_the_copy_outlives_the_worker_that_made_it(start, board):
    first, second = start(), start()
    want = first.settle()
    second.settle()
    first.kill()
    first.wait()
    third = start()
    assert third.settle() == second.settle() == want
    assert third.megabytes() == pytest.approx(MEGABYTES / 2, abs=0.5)
    assert {int(link.name.split(".")[1]) for link in board.iterdir()} == {second.pid, third.pid}


def test_other_weights_of_the_same_shapes_are_not_shared(start):
    write_model("other.pt", seed=100)
    one, other = start(), start("other.pt")
    assert one.settle() != other.settle()
    assert one.megabytes() == other.megabytes() == pytest.approx(MEGABYTES, abs=0.5)


def test_no_weight_is_on_disk_or_open_to_others(start, board):
    start().settle()
    assert stat.S_IMODE(board.stat().st_mode) == 0o700
    assert {stat.S_IMODE(link.stat().st_mode) for link in board.iterdir()} == {0o400}
    for link in board.iterdir():
        assert link.readlink().readlink().name.startswith("memfd:")
        with pytest.raises(PermissionError):
            os.truncate(link, 0)


def test_a_folder_that_is_not_private_is_left_alone(start, board):
    board.mkdir()
    board.chmod(0o777)
    worker = start()
    worker.settle()
    assert worker.megabytes() == 0
    assert not list(board.iterdir())


def test_a_limit_on_files_only_costs_memory(start):
    worker = start()
    worker.ask("signal.signal(signal.SIGXFSZ, signal.SIG_DFL), resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    worker.settle()
    assert worker.megabytes() == 0


def test_freeing_the_model_frees_the_copy(start, board):
    worker = start()
    want = worker.settle()
    worker.ask("(model := None)")
    assert worker.megabytes() == 0
    assert not any(link.exists() for link in board.iterdir())
    worker.ask("bool(model := relight.load('layers.pt'))")
    assert worker.settle() == want
