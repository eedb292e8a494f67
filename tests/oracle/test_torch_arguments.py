"""PyTorch's own tensors as arguments, in the forms that cannot simply be viewed."""

import io

import pytest
import torch

import relight


class Doubling(torch.nn.Module):
    def forward(self, x):
        return x.mul_(2)


@pytest.fixture
def model():
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(Doubling()), file)
    return relight.load(file.getvalue())


def test_an_unaligned_tensor_is_read_and_written(model):
    x = torch.frombuffer(bytearray(13), dtype=torch.float32, offset=1).fill_(3)
    assert model(x).tolist() == [6, 6, 6]
    assert x.tolist() == [6, 6, 6]


def test_a_conjugate_view_has_its_values(model):
    assert model(torch.tensor([1 + 2j]).conj()).tolist() == [2 - 4j]


def test_a_tensor_without_memory_is_refused(model):
    with pytest.raises(relight.Error, match="no memory"):
        model(torch._efficientzerotensor(3))
