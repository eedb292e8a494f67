"""Generated code in memory and in the cache."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import relight
from archives import Module, archive
from commands import X
from models import assert_close, classify, floats

pytestmark = pytest.mark.usefixtures("scratch_folder")

CACHE = Path("cache")


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    monkeypatch.setenv("RELIGHT_CACHE_DIR", str(CACHE))
    monkeypatch.delenv("RELIGHT_QUICK_CODE")


def call():
    """Returns the entries of the cache afterwards, with their inodes, which change if they are written again."""
    model = relight.load("model.pt")
    model.prepare(X)
    assert_close(model(X), classify(X))
    return {entry: entry.lstat().st_ino for entry in CACHE.glob("llvmcache-*")}


def sizes_of_entries():
    return {entry.stat().st_size for entry in CACHE.glob("llvmcache-*")}


def run_python(before="", between="", after=""):
    """Loads the model and calls it, in a process of its own."""
    program = f"""if True:
        import ctypes, resource, signal, numpy, relight
        {before}
        model = relight.load("model.pt", threads=1)
        {between}
        print(model(numpy.load("x.npy"))[0, 0], model.compile_statistics()["plans"])
        {after}
        """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    value, plans, *rest = done.stdout.split()
    assert_close(float(value), classify(X)[0, 0])
    return int(plans), rest, done.stderr


def test_the_cache_is_private_and_is_used():
    entries = call()
    assert stat.S_IMODE(CACHE.stat().st_mode) == 0o700
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in entries} == {0o600}
    assert call() == entries


def test_a_folder_that_anyone_can_write_is_left_alone():
    CACHE.mkdir()
    CACHE.chmod(0o777)
    assert not call()


def replace_by_link(entry):
    entry.symlink_to(entry.rename(entry.name).resolve())


def replace_by_pipe(entry):
    entry.rename(entry.name)
    os.mkfifo(entry)


DAMAGE = {
    "emptied": lambda entry: entry.write_bytes(b""),
    "truncated": lambda entry: entry.write_bytes(entry.read_bytes()[:200]),
    "changed": lambda entry: entry.write_bytes(entry.read_bytes().replace(b"ELF", b"elf")),
    "open to others": lambda entry: entry.chmod(0o666),
    "a link": replace_by_link,
    "a pipe": replace_by_pipe,
}


@pytest.mark.parametrize("how", DAMAGE)
def test_an_entry_that_cannot_be_trusted_is_replaced(how):
    contents = {entry: entry.read_bytes() for entry in call()}
    for entry in contents:
        DAMAGE[how](entry)
    assert {entry: entry.read_bytes() for entry in call()} == contents
    assert {entry.lstat().st_mode for entry in contents} == {stat.S_IFREG | 0o600}


def test_a_cache_that_cannot_grow_only_costs_time():
    limit = "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run_python(between=limit, after="model.prepare(numpy.load('x.npy'))")[0] == 1
    assert sizes_of_entries() == {0}


def test_quick_code_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("RELIGHT_QUICK_CODE", "0")
    model = relight.load("model.pt")
    model(X)
    assert min(sizes_of_entries()) > 0


def test_the_final_code_gives_the_bits_of_the_quick_code_and_is_cached():
    source = """
        def forward(self, x: Tensor) -> Tensor:
          y = torch.gelu(torch.conv2d(x, self.filters, None, [1, 1], [1, 1]))
          z = torch.linear(torch.layer_norm(y, [21]), self.weight)
          return torch.softmax(torch.matmul(z, torch.transpose(torch.tanh(z), 2, 3)), -1)
        """
    weights = {"filters": floats(24, 8, 3, 3), "weight": floats(37, 21, seed=1) / 20, "training": True}
    model, x = relight.load(archive(Module(source, weights))), floats(1, 8, 9, 21)
    first = model(x)
    model.prepare(x)
    assert min(sizes_of_entries()) > 0
    assert model(x).tobytes() == first.tobytes()


def test_a_fork_finishes_the_final_code_first():
    fork = """
        child = os.fork()
        if child == 0:
            os.environ["RELIGHT_CACHE_DIR"] = ""
            relight.load("model.pt", threads=1)(numpy.load("x.npy"))
            sys.exit()
        print(os.wait()[1], min(os.path.getsize(entry) for entry in entries) > 0)
        """
    after = "import glob, os, sys; entries = glob.glob('cache/llvmcache-*')" + fork
    assert run_python(after=after)[1] == ["0", "True"]


def test_a_process_may_exit_while_it_compiles():
    assert run_python(after="sys.stdout.flush(); ctypes.CDLL(None).exit(0)", before="import sys")[0] == 1


def test_the_hosts_signal_handlers_stay():
    caught = "[line for line in open('/proc/self/status') if line.startswith('SigCgt')]"
    _, same, _ = run_python(before=f"before = {caught}", after=f"print(before == {caught})")
    assert same == ["True"]


def test_no_page_is_both_writable_and_executable():
    plans, pages, _ = run_python(after="print(*(line.split()[1] for line in open('/proc/self/maps')))")
    assert plans == 1
    assert "r-xp" in pages
    assert not [page for page in pages if "wx" in page]


@pytest.mark.parametrize("when", ["before", "between"])
def test_a_process_that_may_not_make_code_interprets(when):
    forbid = "assert ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) == 0"  # PR_SET_MDWE, since Linux 6.3.
    if subprocess.run([sys.executable, "-c", f"import ctypes; {forbid}"], capture_output=True).returncode != 0:
        pytest.skip("this kernel cannot forbid executable memory")
    plans, _, log = run_python(**{when: forbid})
    assert plans == 0
    assert "may not make memory executable" in log
    assert "level 1" in log
