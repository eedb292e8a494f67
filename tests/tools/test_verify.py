"""`relight verify`. tests/api/verify/verify_test.cpp plants wrong passes."""

from pathlib import Path

import numpy as np
import pytest

from archives import saved
from commands import X, command, report, use
from models import ACCUMULATOR, classify

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_the_levels_agree():
    assert "level 2 agrees with level 0" in command("verify model.pt -i 64x4")
    use(ACCUMULATOR)
    assert report("verify model.pt -i 2 -O1")["agrees"]


def test_no_tolerance_finds_the_pass_that_rounds_differently():
    use("def forward(self, x: Tensor) -> Tensor:\n  return torch.matmul(x, x)")
    message = command("verify model.pt -i 200x200 --tolerance 0", status=1)
    assert "first in the pass generate_code\n  at the node prim::Kernel at code/__torch__.py:4" in message


@pytest.mark.parametrize("name", ["run.npz", "other_name.npz", "y.npy", "y.pt"])
def test_expect_reads_each_kind_of_file(name):
    command("run model.pt -i x.npy -O0 -o run.npz")
    np.savez("other_name.npz", y=classify(X))
    np.save("y.npy", classify(X))
    Path("y.pt").write_bytes(saved((classify(X),)))
    assert "agrees" in command(f"verify model.pt -i x.npy --expect {name}")
    assert "output0: 6 of 6 elements differ" in command(f"verify model.pt -i x.npy -i 2.1 --expect {name}", status=1)


def test_expect_minds_types_counts_and_nan():
    np.save("double.npy", classify(X).astype(np.float64))
    np.save("nan.npy", np.where(X[:, :3] > 0.5, np.nan, classify(X)))
    np.savez("two.npz", classify(X), X)
    for name, message in (("double.npy", "not Double(2, 3)"), ("nan.npy", "not nan"), ("two.npz", "1 results, not 2")):
        assert message in command(f"verify model.pt -i x.npy --expect {name}", status=1)
