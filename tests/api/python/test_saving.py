"""Saving, checked by loading again. tests/oracle checks that PyTorch loads the same files."""

import io
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Module, archive
from commands import X, command, report
from models import ACCUMULATOR, CLASSIFIER, HOOKED, OVERLOADED, WEIGHT, assert_close, classify, floats

pytestmark = pytest.mark.usefixtures("scratch_folder")

LARGE = floats(256, 256)
WITH_LARGE_WEIGHTS = Module(
    """
    def forward(self, x: Tensor) -> Tensor:
      return torch.mul(torch.linear(x, self.weight), 2)
    def again(self, x: Tensor) -> Tensor:
      return (self).forward(x, )
    """,
    {"weight": LARGE, "unused": -LARGE},
)


def saved_again(model):
    model.save("out.pt")
    return relight.load("out.pt")


def test_a_saved_model_keeps_its_methods_data_and_extra_files(load):
    model = saved_again(load(CLASSIFIER, members={"extra/a/config.txt": b"\xff\x00"}))
    assert_close(model(X), classify(X))
    assert_close(model(X, scale=3.0), classify(X, 3))
    assert (model.describe(), model.label, model.extra_files) == (("cats", True), "cats", {"a/config.txt": b"\xff\x00"})


def test_saving_takes_the_current_state(load):
    model = load(ACCUMULATOR)
    model(np.ones(2, np.float32))
    again = saved_again(model)
    assert_close(again(np.ones(2, np.float32)), [2, 2])
    again.reset()
    assert (again.calls, again.total.tolist(), model.total.tolist()) == (2, [0, 0], [1, 1])


def test_hooks_and_overloads_survive(load):
    hooked = saved_again(load(HOOKED))
    assert_close(hooked(X), 3 * (X + 1))
    assert_close(hooked.forward(X), 2 * X)
    assert saved_again(load(OVERLOADED))("abc") == 6


def test_a_submodule_saves_alone(load):
    assert saved_again(load(CLASSIFIER).head)(X).shape == (2, len(WEIGHT))


def test_text_and_odd_numbers_stay_what_they_are(load):
    text = "a\"\\\n\x00é')\nimport os"
    module = Module(
        """
        def forward(self) -> Tuple[str, float, List[float], int]:
          return (self.text, getattr(self, "if"), getattr(self, "a/b"), -9223372036854775808)
        """,
        {"text": text, "if": float("-inf"), "a/b": [5e-324, 0.1, 1e22]},
    )
    assert saved_again(load(module))() == (text, float("-inf"), [5e-324, 0.1, 1e22], -(2**63))


def test_loops_that_swap_and_end_early(load):
    model = load("""
        def forward(self, a: int, b: int, n: int) -> Tuple[int, int]:
          go = torch.gt(n, 0)
          while go:
            a, b, n = b, a, torch.sub(n, 1)
            go = torch.gt(n, 0)
          return (a, b)
        """)
    again = saved_again(model)
    assert [again(1, 2, n) for n in range(3)] == [(1, 2), (2, 1), (1, 2)]


def test_what_is_done_with_an_unknown_call_is_written_back(load):
    load("""
        def forward(self, x: Tensor) -> Tensor:
          a, b, = ops.acme.split(x, parts=2)
          return torch.cat([a.data, (b).pick(1, )])
        """).save("out.pt")
    code = command("inspect out.pt --code")
    for text in ("= ops.acme.split(x, parts=2)", "a_1, b_2, = _0", "a_1.data", "b_2.pick(1)", "[_3, _4]"):
        assert text in code


def test_unused_weights_are_dropped_and_equal_ones_are_stored_once():
    relight.load(archive(WITH_LARGE_WEIGHTS)).save("optimized.pt")
    relight.load(archive(WITH_LARGE_WEIGHTS), opt_level=0).save("whole.pt")
    assert os.path.getsize("optimized.pt") // LARGE.nbytes == 1
    np.testing.assert_array_equal(relight.load("whole.pt").unused, -LARGE)


def test_a_frozen_attribute_can_be_read_but_not_set():
    model = saved_again(relight.load("model.pt"))
    with pytest.raises(relight.Error, match="that can be set"):
        model.label = "dogs"


def test_the_same_model_gives_the_same_bytes():
    command("opt model.pt -o first.pt")
    buffer = io.BytesIO()
    relight.load("model.pt").save(buffer)
    assert buffer.getvalue() == Path("first.pt").read_bytes()


def test_records_are_aligned():
    command("opt model.pt -O0 -o out.pt")
    data = Path("out.pt").read_bytes()
    with zipfile.ZipFile("out.pt") as file:
        assert file.testzip() is None
        starts = [
            at + 30 + sum(struct.unpack_from("<HH", data, at + 26)) for at in (m.header_offset for m in file.filelist)
        ]
    assert {start % 64 for start in starts} == {0}


@pytest.mark.parametrize("name", ["large.pt", "link.pt"])
def test_saving_over_the_loaded_file_loses_nothing(name):
    relight.load(archive(WITH_LARGE_WEIGHTS), opt_level=0).save("large.pt")
    os.chmod("large.pt", 0o640)
    os.symlink("large.pt", "link.pt")
    model = relight.load(name)
    model.save(name)
    x = floats(1, 256)
    for each in (model, relight.load("large.pt")):
        np.testing.assert_allclose(each(x), 2 * x @ LARGE.T, atol=1e-3)
    assert (os.path.islink("link.pt"), os.stat("large.pt").st_mode & 0o777) == (True, 0o640)


def test_a_failure_leaves_the_old_file_and_no_other():
    before = sorted(os.listdir()), Path("model.pt").read_bytes()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    script = f"import relight; {limit}; relight.load('model.pt').save('model.pt')"
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert "cannot write model.pt: File too large" in done.stderr
    assert (sorted(os.listdir()), Path("model.pt").read_bytes()) == before


def test_methods_chooses_what_an_archive_keeps():
    for flag, count in (("", 2), ("--methods forward", 1), ("--methods describe", 2)):
        command(f"opt model.pt -o out.pt {flag}")
        assert len(report("inspect out.pt")["methods"]) == count
