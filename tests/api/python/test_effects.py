"""What a call does besides giving its result is the same at every level."""

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import ACCUMULATOR, BIAS, LINEAR, WEIGHT, assert_close, floats

ONES = np.ones(2, np.float32)

GUARDED = Module(
    """
    def forward(self, x: Tensor, at: Tensor) -> Tensor:
      outer = self.outer
      inner = self.inner
      with outer as depth:
        with inner:
          y = torch.index_select(torch.add(x, depth), 0, at)
      return y
    """,
    {
        name: Module(
            """
            def __enter__(self) -> int:
              self.depth = torch.add(self.depth, 1)
              return self.depth
            def __exit__(self, kind: Any, value: Any, trace: Any) -> NoneType:
              self.depth = torch.sub(self.depth, 1)
              return None
            """,
            {"depth": 0},
            name=name.title(),
        )
        for name in ("outer", "inner")
    },
)


@pytest.mark.parametrize("is_saved", [False, True])
def test_exit_runs_when_its_block_raises(load, is_saved, tmp_path):
    model = load(GUARDED)
    if is_saved:
        model.save(tmp_path / "saved.pt")
        model = relight.load(tmp_path / "saved.pt")
    with pytest.raises(relight.Error, match="out of"):
        model(ONES, np.array([2]))
    assert (model.outer.depth, model.inner.depth) == (0, 0)
    assert model(ONES, np.array([1])) == 2
    assert (model.outer.depth, model.inner.depth) == (0, 0)


@pytest.mark.parametrize(
    ("call", "good", "bad"),
    [
        ("torch.index_select(x, 0, at)", [1], [2]),
        ("torch.embedding(x, at)", [1], [-1]),
        ("torch.index(x, [at])", [-2], [-3]),
        ("torch.index_add(x, 0, at, torch.slice(x, 0, 1))", [0], [5]),
        ("torch.select(x, 0, int(at))", [1], [2]),
        ("torch.size(x)[int(at)]", [1], [2]),
        ("torch.floor_divide(torch.ones_like(at), at)", [1], [0]),
        ("torch.floordiv(1, int(at))", [1], [0]),
        ("torch.linalg_cholesky(torch.mul(x, at))", [1], [-1]),
        ("torch.linalg_inv(torch.mul(x, at))", [1], [0]),
        ("torch.one_hot(at, 3)", [2], [3]),
    ],
)
def test_a_call_whose_result_is_unused_still_fails_on_bad_data(load, call, good, bad):
    model = load(f"def forward(self, x: Tensor, at: Tensor) -> Tensor:\n  unused = {call}\n  return torch.neg(x)")
    x = np.eye(2, dtype=np.float32)
    assert_close(model(x, np.array(good)), -x)
    with pytest.raises(relight.Error):
        model(x, np.array(bad))


@pytest.mark.parametrize("part", ["torch.slice(rows, 0, 0, 1)", "torch.slice(rows, 0, 0, 0)"])
def test_a_bad_index_fails_where_only_other_rows_are_used(load, part):
    lines = f"  rows = torch.index_select(x, 0, at)\n  return torch.neg({part})"
    model = load(f"def forward(self, x: Tensor, at: Tensor) -> Tensor:\n{lines}")
    with pytest.raises(relight.Error, match="out of"):
        model(floats(2, 3), np.array([0, 2]))


def test_a_write_to_state_reaches_the_model(load):
    model = load(ACCUMULATOR)
    model(ONES)
    total = model.total
    total[:] = 5
    assert model(ONES).tolist() == total.tolist() == [6, 6]
    model.calls = 0  # It is optimized again.
    total[:] = 0
    assert model(ONES).tolist() == [1, 1]
    model.clone().total[:] = 9
    assert model.total.tolist() == [1, 1]


def test_a_write_to_a_weight_takes_effect_or_raises(load):
    model = load(LINEAR)
    x = floats(1, 4)
    weight = model.weight
    if weight.flags.writeable:
        weight[:] = 0
    else:
        with pytest.raises(ValueError, match="read-only"):
            weight[:] = 0
        assert_close(model(x), x @ WEIGHT.T + BIAS)
        model.weight = np.zeros_like(weight)
    assert_close(model(x), BIAS[None])


def test_an_argument_keeps_its_sizes(load):
    x = ONES.copy()
    assert load("def forward(self, x: Tensor) -> Tensor:\n  return torch.unsqueeze_(x, 0)")(x).shape == (1, 2)
    assert x.shape == (2,)


def test_planning_keeps_within_a_memory_cap():
    model = relight.load(
        archive(Module("def forward(self, x: Tensor) -> Tensor:\n  return torch.cat(torch.unbind(x))"))
    )
    x = floats(2000, 1, 8)
    with relight.Budget(memory=8 << 20):
        capped = model(x)
    assert model.compile_statistics()["plans"] == 0
    assert capped.shape == (2000, 8)
    model(x[:10])
    assert model.compile_statistics()["plans"] == 1
