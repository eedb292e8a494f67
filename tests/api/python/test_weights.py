"""A loaded model does not depend on its file, and holds each weight about once."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import assert_close, floats

X = floats(2, 200)
IMAGE = floats(1, 32, 12, 12)
WEIGHTS = {"w": floats(300, 200, seed=1) / 14, "plain": floats(20, 32, 2, 2, seed=2), "square": floats(32, 32, 3, 3)}
LAYERS = """
    def forward(self, x: Tensor) -> Tensor:
      return torch.linear(x, self.w, None)
    def thirds(self, x: Tensor) -> List[Tensor]:
      a, b, c, = torch.chunk(self.w, 3)
      return [torch.linear(x, a, None), torch.linear(torch.neg(x), b, None), torch.linear(torch.abs(x), c, None)]
    def convolve(self, x: Tensor) -> Tensor:
      return torch.conv2d(torch.conv2d(x, self.square), self.plain)
    def row(self, at: Tensor) -> Tensor:
      return torch.index_select(self.w, 0, at)
    """


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("rows", [300, 3])
def test_overwriting_the_file_changes_nothing(tmp_path, level, rows):
    path = tmp_path / "model.pt"
    path.write_bytes(archive(Module(LAYERS, WEIGHTS)))
    relight.load(path, opt_level=0).save(path)  # With aligned records, as PyTorch writes them.
    model = relight.load(path, opt_level=level)
    path.write_bytes(archive(Module(LAYERS, WEIGHTS | {"w": floats(rows, 200)})))
    assert_close(model(X), X @ WEIGHTS["w"].T)
    model.save(tmp_path / "kept.pt")
    assert_close(relight.load(tmp_path / "kept.pt")(X), X @ WEIGHTS["w"].T)
    assert np.array_equal(model.w, WEIGHTS["w"])


@pytest.mark.parametrize("method", ["forward", "thirds"])
@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
def test_packed_weights_come_back_bit_for_bit(method, precision):
    model = relight.load(archive(Module(LAYERS, WEIGHTS)), precision=precision)
    model[method](X)
    model.convolve(IMAGE)
    for name, weight in WEIGHTS.items():
        assert np.array_equal(model[name], weight)
    assert np.array_equal(model.row(np.array([299, 7])), WEIGHTS["w"][[299, 7]])


MEASURE = """if True:
    import sys, numpy as np, relight

    def megabytes(name):
        return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name)) / 1024

    x = np.ones((1, 1024), np.float32)
    relight.load(sys.argv[1])(x)
    before = megabytes("VmRSS")
    model = relight.load(sys.argv[2])
    model(x)
    peak = megabytes("VmHWM")
    model.w0, model.save(sys.argv[1]), model.eval()(x)
    print(peak - before, megabytes("VmRSS") - before)
    """


def stack_of(count):
    lines = "".join(f"  x = torch.linear(x, self.w{i}, None)\n" for i in range(count))
    weights = {f"w{i}": floats(1024, 1024, seed=i) for i in range(count)}
    return archive(Module(f"def forward(self, x: Tensor) -> Tensor:\n{lines}  return x", weights | {"training": True}))


def test_a_weight_is_held_about_once(tmp_path):
    (tmp_path / "small.pt").write_bytes(stack_of(1))
    (tmp_path / "large.pt").write_bytes(stack_of(16))
    environment = os.environ | {"PYTHONPATH": os.path.dirname(relight.__path__[0])}
    words = [sys.executable, "-c", MEASURE, tmp_path / "small.pt", tmp_path / "large.pt"]
    peak, afterwards = map(float, subprocess.check_output(words, env=environment).split())
    assert peak < 1.3 * 64
    assert afterwards < 1.3 * 64


def test_a_file_without_checksums_loads():
    data = bytearray(archive(Module(LAYERS, WEIGHTS)))
    for signature, offset in (b"PK\3\4", 14), (b"PK\1\2", 16):
        at = -1
        while (at := data.find(signature, at + 1)) >= 0:
            struct.pack_into("<I", data, at + offset, 0)
    assert_close(relight.load(data)(X), X @ WEIGHTS["w"].T)


def test_a_damaged_weight_is_refused():
    data = archive(Module(LAYERS, WEIGHTS)).replace(WEIGHTS["w"][100].tobytes(), WEIGHTS["w"][101].tobytes())
    with pytest.raises(relight.Error, match="data/0 is damaged"):
        relight.load(data)
