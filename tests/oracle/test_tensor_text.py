"""TorchScript's `str` of a tensor is PyTorch's, down to the spaces. libtorch's `<<` shares that code."""

import io

import pytest
import torch

import relight

pytestmark = pytest.mark.filterwarnings("ignore")


class Text(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> str:
        return str([x, x * 2])


@pytest.fixture(scope="module")
def models():
    file = io.BytesIO()
    scripted = torch.jit.script(Text())
    torch.jit.save(scripted, file)
    return scripted, relight.load(file.getvalue())


@pytest.mark.parametrize("sizes", [(), (0,), (3,), (2, 0), (2, 3), (2, 14), (2, 2, 3), (2, 1, 2, 13)])
def test_each_shape_and_notation(models, sizes):
    oracle, model = models
    steps = torch.arange(1, torch.Size(sizes).numel() + 1).reshape(sizes)
    scaled = [steps * factor for factor in (1.0, -0.37, 1.1e-3, 1e-7, 1234.567, 123456.78, 1e10)]
    for x in [steps, steps > 1, steps.double() / 3, (steps / 4).half(), 0.1**steps, 1.5 / (steps - 1), *scaled]:
        assert model(x) == oracle(x)
