"""The commands take an archive of torch.export as they take one of TorchScript."""

from pathlib import Path

import numpy as np
import pytest

from commands import command, report
from pt2 import RUNNING_SUMS, SCALER

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_draws_inputs_like_the_example() -> None:
    Path("any.name").write_bytes(SCALER.archive())
    command("run any.name -o out.npz")
    assert np.load("out.npz")["y"].shape == (4, 2)
    command("verify any.name")


def test_refuses_sizes_with_status_1() -> None:
    Path("model.pt2").write_bytes(RUNNING_SUMS.archive())
    assert "x.size(1) is 3" in command("run model.pt2 -i 4x3", status=1)


def test_inspects_it() -> None:
    Path("model.pt2").write_bytes(SCALER.archive())
    summary = report("inspect model.pt2")
    assert summary["methods"][0].startswith("forward(x: Tensor, options: Dict[str, ")
    assert summary["state"] == ["self.sums.total: Float(2)"]
    assert "--graph" in command("inspect model.pt2 --code", status=2)


def test_converts_it_to_torchscript() -> None:
    Path("model.pt2").write_bytes(RUNNING_SUMS.archive())
    np.save("rows.npy", np.ones((3, 2), np.float32))
    command("opt model.pt2 -o converted.pt")
    command("run converted.pt -i rows.npy -o y.npy")
    assert np.load("y.npy")[:, 0].tolist() == [1, 2, 3]
    assert "def forward" in command("inspect converted.pt --code")
