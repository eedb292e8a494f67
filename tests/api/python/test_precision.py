import numpy as np
import pytest

import relight
from archives import Module, archive
from commands import command, report, use
from models import assert_close, floats

WEIGHT = floats(70, 99, seed=1)
X = floats(5, 99)
EXACT = X @ WEIGHT.T
PROJECTION = Module(
    """
    def forward(self, x: Tensor) -> Tensor:
      return torch.linear(x, self.weight)
    """,
    {"weight": WEIGHT},
)


def relative_error(got):
    return np.linalg.norm(got - EXACT) / np.linalg.norm(EXACT)


def test_the_default_is_exact(load):
    assert relative_error(load(PROJECTION)(X)) < 1e-6


@pytest.mark.parametrize("instruction_set", ["host", "avx2"])
@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize(("precision", "most_error"), [("bf16", 5e-3), ("int8", 2e-2)])
def test_lower_precision_gives_floats_that_are_near(precision, most_error, level, instruction_set, monkeypatch):
    monkeypatch.setenv("RELIGHT_ISA", instruction_set)
    result = relight.load(archive(PROJECTION), precision=precision, opt_level=level)(X)
    assert result.dtype == np.float32
    assert most_error / 10 < relative_error(result) < most_error


def test_a_large_row_does_not_coarsen_the_others_in_int8():
    model = relight.load(archive(PROJECTION), precision="int8")
    assert_close(model(np.concatenate([X, X * 1000]))[: len(X)], model(X))


def test_an_unknown_precision_lists_the_known_ones():
    with pytest.raises(relight.Error, match="bf16"):
        relight.load(archive(PROJECTION), precision="fp4")


@pytest.mark.usefixtures("scratch_folder")
def test_verify_reports_the_error_of_a_precision():
    use(PROJECTION)
    np.save("x.npy", X)
    (result,) = report("verify model.pt -i x.npy --precision int8")["results"]
    measured = relative_error(relight.load("model.pt", precision="int8")(X))
    assert result["relative_error"] == pytest.approx(measured, rel=1e-2)
    assert result["cosine"] > 0.999
    assert "int8 differs from f32" in command("verify model.pt -i x.npy --precision int8 --tolerance 1e-4", status=1)
