import copy
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import (
    ACCUMULATOR,
    CLASSIFIER,
    HOOKED,
    OVERLOADED,
    WEIGHT,
    WITH_UNKNOWN_OPERATORS,
    assert_close,
    classify,
    floats,
)

X = floats(2, 4)
ONES = np.ones(2, np.float32)


def sent(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_needs_no_file_and_keeps_every_member(tmp_path, protocol):
    path = tmp_path / "model.pt"
    path.write_bytes(archive(CLASSIFIER, members={"extra/config.txt": b"\xff"}))
    model = relight.load(path)
    pickled = pickle.dumps(model, protocol)
    path.unlink()
    again = pickle.loads(pickled)
    assert_close(again(X), classify(X))
    assert (again.members(), again.head.members()) == (model.members(), model.head.members())
    assert again.extra_files == {"config.txt": b"\xff"}


def test_it_keeps_the_current_state_and_then_has_its_own(load):
    model = load(ACCUMULATOR)
    model(ONES)
    again = sent(model)
    assert [again(ONES)[0], again(ONES)[0], model(ONES)[0]] == [2, 3, 2]
    assert (again.calls, sent(again).calls) == (3, 3)


def test_it_keeps_the_mode_and_the_attributes_and_both_can_change_again(load):
    model = load(CLASSIFIER).eval()
    model.label = "dogs"
    model.head.weight = -WEIGHT
    again = sent(model)
    assert again.describe() == ("dogs", False)
    assert_close(again(X), classify(-X))
    again.train().head.weight = WEIGHT
    assert again.describe() == ("dogs", True)
    assert_close(again(X), classify(X))


def test_it_keeps_the_options_also_of_a_clone():
    module = Module("def forward(self, x: Tensor) -> Tensor:\n  return torch.linear(x, self.w)", {"w": floats(32, 64)})
    x = floats(2, 64, seed=1)
    rounding = relight.load(archive(module), precision="int8", threads=1, limits={"nesting": 50})
    again = sent(rounding.clone())
    assert "threads=1, precision='int8', limits={'nesting': 50}" in repr(again)
    np.testing.assert_array_equal(again(x), rounding(x))
    interpreted = sent(relight.load(archive(module), opt_level=0))
    assert not np.allclose(interpreted(x), again(x), atol=1e-4)
    assert interpreted.compile_statistics()["plans"] == 0


def test_a_model_that_needs_a_raised_limit_pickles():
    body = "  a = 1\n" + "  a = [a]\n" * 1100 + "  return torch.len(a)"
    contents = archive(f"def forward(self) -> int:\n{body}")
    with pytest.raises(relight.Error, match="nesting"):
        relight.load(contents, opt_level=0)
    assert sent(relight.load(contents, opt_level=0, limits={"nesting": 5000}))() == 1


def test_hooks_overloads_and_unknown_calls_survive(load):
    assert_close(sent(load(HOOKED))(X), 3 * (X + 1))
    assert sent(load(OVERLOADED))("abc") == 6
    again = sent(load(WITH_UNKNOWN_OPERATORS))
    assert_close(again(X), -X)
    with pytest.raises(relight.Error, match="acme::warp"):
        again(X, True)


def test_parts_that_are_pickled_together_still_share_their_state(load):
    model = load(Module("", {"inner": ACCUMULATOR}, name="Outer"))
    outer, inner, forward = sent((model, model.inner, model.inner.forward))
    assert [inner(ONES)[0], forward(ONES)[0]] == [1, 2]
    assert (outer.inner.calls, model.inner.calls) == (2, 0)


def test_a_shallow_copy_shares_the_state():
    model = relight.load(archive(ACCUMULATOR))
    copy.copy(model)(ONES)
    assert model.calls == 1


def test_a_tensor_keeps_its_type_elements_and_mark(load):
    model = load("def forward(self, x: Tensor, dtype: int) -> Tensor:\n  return torch.t(torch.to(x, dtype))")
    bfloat16, float32 = 15, 6
    narrow = sent(model(np.float32([[1, 2, 3], [4, 5, 6]]), bfloat16))
    assert (narrow.dtype, narrow.shape, narrow.requires_grad) == ("bfloat16", (3, 2), False)
    assert model(narrow, float32).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert sent(relight.Tensor(X, requires_grad=True)).requires_grad
    assert sent(relight.Tensor(X[:0])).shape == (0, 4)


def test_named_tuples_and_enums_among_results_pickle(load):
    definitions = "class Pair(NamedTuple):\n  size : int\n  side : __torch__.kinds.Side\n"
    model = load(
        """
        def forward(self) -> __torch__.kinds.Pair:
          return __torch__.kinds.Pair(3, __torch__.kinds.Side.RIGHT)
        """,
        members={"code/__torch__/kinds.py": "class Side(Enum):\n  LEFT = 1\n  RIGHT = 2\n" + definitions},
    )
    result = sent(model())
    assert (result, result.size, result.side.name) == (model(), 3, "RIGHT")


@pytest.mark.parametrize("start", ["spawn", "fork"])
def test_another_process_takes_a_model_and_gives_back_results_and_errors(start):
    model = relight.load(archive(CLASSIFIER))
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        assert pool.submit(os.getpid).result() != os.getpid()
        assert_close(pool.submit(model, X, scale=3.0).result(), classify(X, 3))
        assert pool.submit(model.describe).result() == ("cats", True)
        error = pool.submit(model, floats(2, 5)).exception()
        assert (type(error), error.status, error.frames[0].module) == (relight.Error, 1, "self.head")
        assert pool.submit(model, "text").exception().status == 2
