"""NVIDIA's assembler takes the kernels of reductions, transposes, scans, sorts and selections.

Some of them are in no plan, so `--emit ptx` would not show them. The code cache of a process that has run them does.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

from archives import archive
from models import floats
from ptxas import ARCHITECTURES, assemble

MODEL = """
    def forward(self, x: Tensor) -> Any:
      row = torch.flatten(x)
      wide = torch.to(row, 7)
      half = torch.to(x, 5)
      few = torch.slice(x, 0, 0, 9)
      regions = torch.mul(torch.slice(few, 1, 0, 5), 0)
      return (
        torch.softmax(torch.expand(row, [4, -1]), 1), torch.sum(torch.flatten(half)), torch.softmax(half, 0),
        torch.sum(torch.view(row, [-1, 4]), [0]), torch.add(torch.t(x), torch.view(x, [64, -1])),
        torch.constant_pad_nd(x, [1, 1, 1, 1]), torch.logcumsumexp(row, 0), torch.cummax(few, 1),
        torch.sort(row), torch.sort(wide), torch.topk(half, 3, 0), torch.median(few, 1), torch.bucketize(few, row),
        torch.nonzero(x), ops.torchvision.nms(torch.slice(few, 1, 0, 4), torch.select(few, 1, 0), 0.5),
        ops.torchvision.roi_align(torch.view(x, [1, 1, -1, 64]), regions, 1., 2, 2, 0, True),
      )
    """
KINDS = "loop transposing_loop transposing_copy scan sort merge pick search nonzero overlap decide roi_align"
RUN = "import sys, numpy, relight; relight.load(sys.argv[1], device='cuda')(numpy.load(sys.argv[2]))"


@pytest.mark.usefixtures("simulator")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_ptxas_takes_them(architecture, tmp_path):
    (tmp_path / "model.pt").write_bytes(archive(MODEL))
    np.save(tmp_path / "x.npy", floats(72, 64))
    settings = {"RELIGHT_CACHE_DIR": str(tmp_path / "cache"), "SIMULATED_CAPABILITY": architecture.removeprefix("sm_")}
    words = [sys.executable, "-c", RUN, tmp_path / "model.pt", tmp_path / "x.npy"]
    subprocess.run(words, env=os.environ | settings, check=True)
    texts = [entry.read_text().partition("\n")[2] for entry in (tmp_path / "cache").glob("llvmcache-*")]
    for kind in KINDS.split():
        assert any(f".entry {kind}_" in text for text in texts), kind
    for text in texts:
        (tmp_path / "kernel.ptx").write_text(text)
        assemble(tmp_path / "kernel.ptx", architecture)
