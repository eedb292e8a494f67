"""Writes to small parts of large arguments, which a plan does in place."""

import numpy as np
import pytest

import relight
from models import floats


def test_an_update_is_undone_before_the_interpreter_does_it_again(load):
    source = """
    def forward(self, x: Tensor, index: Tensor) -> Tensor:
      _0 = torch.add_(torch.select(x, 0, 3), 1)
      return torch.index_select(x, 0, index)
    """
    model, x = load(source), np.zeros((100, 100), np.float32)
    for count in range(1, 6, 2):
        with pytest.raises(relight.Error, match="out of range"):
            model(x, np.int64([100]))
        assert model(x, np.int64([3]))[0, 0] == x[3, 99] == count + 1
    assert x.sum() == 600


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_the_last_of_equal_indices_wins_for_any_number_of_them(load, dtype):
    model = load("""
    def forward(self, x: Tensor, index: Tensor, rows: Tensor) -> Tensor:
      return torch.neg(torch.select(torch.index_put_(x, [index], rows), 0, 2))
    """)
    for count in [3, 256, 257]:
        expected = np.zeros((5000, 8), dtype)
        x = relight.Tensor(expected).to("cuda")
        index, rows = np.arange(count) % 7, (9 * floats(count, 8)).astype(dtype)
        expected[index] = rows
        np.testing.assert_array_equal(model(x, index, rows), -expected[2])
        np.testing.assert_array_equal(x, expected)
