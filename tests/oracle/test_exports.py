"""Exports of the conformance suite's models, called from C, give what PyTorch gives over several calls."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from cases import CACHE
from exported import Exported

ZOO = CACHE / "zoo"
# Other people's archives are not in the repository. Each lies in a folder of its own, as model.pt.
PUBLISHED = Path(os.environ.get("RELIGHT_PUBLISHED", ""))


def published(name, inputs):
    is_absent = pytest.mark.skipif("RELIGHT_PUBLISHED" not in os.environ, reason=f"needs $RELIGHT_PUBLISHED/{name}")
    return [pytest.param(PUBLISHED / name, inputs, target, marks=is_absent) for target in ["host", "aarch64"]]


@pytest.mark.parametrize(
    ("case", "inputs", "target"),
    [
        *[(ZOO / "policy", ["1x48"], target) for target in ["host", "aarch64"]],
        *published("unitree-g1-lstm", ["1x47"]),
        *published("silero-vad-v6", ["1x512", "16000"]),
        *[(ZOO / "resnet50", ["1x3x224x224"], target) for target in ["host", "avx2"]],
    ],
    ids=lambda value: value.name if isinstance(value, Path) else None,
)
def test_an_export_matches_pytorch_and_is_little_more_than_its_weights(case, inputs, target, tmp_path):
    options = [*(f"--input={each}" for each in inputs), "--emit=so", f"--target={target}", "--json"]
    words = [sys.executable, "-m", "relight", "compile", case / "model.pt", *options, "-o", tmp_path / "net"]
    report = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    assert Path(report["library"]).stat().st_size <= report["weight_bytes"] + 1e6

    torch.manual_seed(0)
    with Exported(tmp_path / "net", target) as net, torch.no_grad():
        for calls in [5, 2]:
            model = torch.jit.load(case / "model.pt", map_location="cpu")
            for _ in range(calls):
                x = torch.randn(*map(int, inputs[0].split("x")))
                expected = tree_leaves(model(x, *map(int, inputs[1:])))
                for got, want in zip(net(x.numpy()), expected, strict=True):
                    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * float(want.abs().max()) + 1e-7)
            net.reset()
