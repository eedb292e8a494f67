"""A number in a traced model promotes as a number, as it does in the model itself and in PyTorch's default executor."""

import subprocess
from pathlib import Path

import pytest
import torch

import relight

pytestmark = pytest.mark.filterwarnings("ignore")
COMMAND = Path(relight.__file__).with_name("relight")


class Preprocessed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 2)

    def forward(self, pixels):
        y = self.layer(pixels / 255.0)
        return y, y.mean() * 0.5, pixels.int().sum(dtype=torch.int32) + 1, pixels.long() - 0.25, pixels * 1j


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.tensor(0.1, dtype=torch.float64))

    def forward(self, counts):
        return counts * self.scale


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_number_does_not_make_doubles(level):
    module, pixels = Preprocessed(), torch.arange(6, dtype=torch.uint8).view(2, 3)
    model = relight.load(torch.jit.trace(module, pixels).save_to_buffer(), opt_level=level)
    with torch.no_grad():
        torch.testing.assert_close(model(pixels), module(pixels))


def test_a_frozen_buffer_of_doubles_stays_a_tensor_in_the_saved_file(tmp_path):
    module, counts = Scaled().eval(), torch.arange(3)
    torch.jit.script(module).save(tmp_path / "model.pt")
    subprocess.run([COMMAND, "opt", tmp_path / "model.pt", "-o", tmp_path / "frozen.pt"], check=True)
    for load in relight.load, torch.jit.load:
        torch.testing.assert_close(load(tmp_path / "frozen.pt")(counts), module(counts))
