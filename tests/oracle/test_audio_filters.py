"""torchaudio's operators follow the equations of their filters. PyTorch only needs their schemas, to write a model."""

import io

import pytest
import torch

import relight


@pytest.fixture(scope="module")
def archive():
    library = torch.library.Library("torchaudio", "FRAGMENT")
    if not hasattr(torch.ops.torchaudio, "_lfilter_core_loop"):
        library.define("_lfilter_core_loop(Tensor x, Tensor a, Tensor(a!) y) -> Tensor(a!)")
        library.define(
            "_overdrive_core_loop(Tensor x, Tensor t, Tensor(a!) i, Tensor(b!) o, Tensor(c!) y) "
            "-> (Tensor(a!), Tensor(b!), Tensor(c!))"
        )
    if not hasattr(torch.ops.torchaudio, "_lfilter"):
        library.define("_lfilter(Tensor x, Tensor a, Tensor b) -> Tensor")

    class Effects(torch.nn.Module):
        def forward(self, x, a, b):
            padded, driven = torch.nn.functional.pad(torch.ones(2, 3, 2), (0, 40)), torch.zeros_like(x[0])
            last_in, last_out = x[1, :, 0].clone(), x[1, :, 1].clone()
            torch.ops.torchaudio._lfilter_core_loop(x, (a / a[:, :1]).flip(1), padded)
            torch.ops.torchaudio._overdrive_core_loop(x[0], x[0].tanh(), last_in, last_out, driven)
            return torch.ops.torchaudio._lfilter(x, a, b), padded, driven, last_in, last_out

    file = io.BytesIO()
    torch.jit.save(torch.jit.script(Effects()), file)
    return file.getvalue()


def difference_equation(x, a, b, earlier):
    """The signal for which `sum(a[k] * y[n - k]) == sum(b[k] * x[n - k])`, after two samples of `earlier`."""
    x, y = torch.nn.functional.pad(x, (2, 0)), torch.full((2, 3, 42), earlier)
    for n in range(2, 42):
        y[..., n] = sum(b[:, k] * x[..., n - k] for k in range(3)) - sum(a[:, k] * y[..., n - k] for k in (1, 2))
        y[..., n] /= a[:, 0]
    return y


@pytest.mark.parametrize("level", [0, 2])
def test_filters_follow_their_difference_equations(archive, level):
    torch.manual_seed(0)
    x, a, b = torch.randn(2, 3, 40), torch.rand(3, 3) + torch.tensor([2, -0.5, 0]), torch.randn(3, 3)
    driven, last_in, last_out = torch.empty(3, 40), x[1, :, 0], x[1, :, 1]
    for n, shaped in enumerate(x[0].tanh().T):
        last_in, last_out = shaped, shaped - last_in + 0.995 * last_out
        driven[:, n] = 0.5 * x[0, :, n] + 0.75 * last_out

    whole = difference_equation(x, a, b, 0.0)[..., 2:]
    feedback = difference_equation(x, a, a * torch.tensor([1, 0, 0]), 1.0)
    results = relight.load(archive, opt_level=level)(x, a, b)
    torch.testing.assert_close(results, (whole, feedback, driven, last_in, last_out), rtol=1e-4, atol=1e-4)
