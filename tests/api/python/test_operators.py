"""Operators that are written in Python, and modes."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import assert_close, floats

SCHEMA = "lab::shift(Tensor x, int by=1) -> Tensor"
SHIFTING = """
def forward(self, x: Tensor) -> Tensor:
  return torch.add(ops.lab.shift(torch.neg(x)), ops.lab.shift(x, by=2))
"""
X = floats(2, 5)
SHIFTED = np.roll(-X, 1, -1) + np.roll(X, 2, -1)


def shift(x, by):
    return np.roll(np.from_dlpack(x), by, -1)


def like_first(x, *_):
    return x


def returning(expression, result="Tensor"):
    return f"def forward(self, x: Tensor) -> {result}:\n  return {expression}"


@pytest.mark.parametrize("shape_rule", [None, like_first])
def test_a_missing_operator_runs_once_it_is_registered(load, shape_rule):
    with pytest.raises(relight.Error, match=r"lab::shift.*register_op") as raised:
        load(SHIFTING)(X)
    assert raised.value.status == 4
    with relight.register_op(SCHEMA, shift, shape_rule=shape_rule):
        model = load(SHIFTING)
        assert_close(model(X), SHIFTED)
    with pytest.raises(relight.Error, match="lab::shift is no longer registered"):
        model(X)


def test_a_shape_rule_keeps_the_model_in_one_plan():
    kept = []

    def keeping(x, by):
        kept.append(np.from_dlpack(x))
        return shift(x, by)

    with relight.register_op(SCHEMA, keeping, shape_rule=lambda x, by: np.empty(x.shape, x.dtype)):
        model = relight.load(archive(SHIFTING))
        model(X)
        model(2 * X)
    assert model.compile_statistics()["plans"] == 1
    assert_close(kept[0], -X)  # The second call has used the arena again.


def test_a_later_function_covers_an_earlier_one(load):
    first = relight.register_op(SCHEMA, shift)
    model = load(SHIFTING)
    with relight.register_op("lab::shift", like_first):
        assert_close(model(X), 0 * X)
    assert_close(model(X), SHIFTED)
    with relight.register_op(SCHEMA, like_first):
        first.remove()
        assert_close(model(X), 0 * X)


def test_a_function_lives_until_it_is_removed():
    def function(x, by):
        return x

    alive = weakref.ref(function)
    handle = weakref.ref(relight.register_op(SCHEMA, function))
    del function
    gc.collect()
    assert alive()
    handle().remove()
    assert not alive()


def test_arguments_and_results_follow_the_schema(load):
    def describe(tensors, sizes, *, label, scale):
        assert (sizes, label, scale) == ([3, 3], "a", None)
        return np.from_dlpack(tensors[1]).sum(), [len(tensors)], 2

    schema = "lab::describe(Tensor[] tensors, int[2] sizes, *, str label, float? scale=None) -> (Tensor, int[], float)"
    with relight.register_op(schema, describe):
        total, counts, number = load(
            returning('ops.lab.describe([x, x], 3, label="a")', "Tuple[Tensor, List[int], float]")
        )(X)
    assert_close(total, np.array(X.sum()))
    assert (counts, number, type(number)) == ([2], 2.0, float)


def test_tensors_reach_a_function_inside_tuples_and_dicts(load):
    def add(pair, table, scale):
        assert type(scale) is float
        return np.from_dlpack(pair[0]) + np.from_dlpack(table["y"])

    schema = "lab::add((Tensor, int) pair, Dict(str, Tensor) table, float? scale=1) -> Tensor"
    with relight.register_op(schema, add, shape_rule=lambda pair, *_: pair[0]):
        assert_close(load(returning('ops.lab.add((torch.relu(x), 1), {"y": torch.neg(x)})'))(X), np.maximum(-X, 0))


def test_results_are_fresh_unless_the_schema_lets_them_alias(load):
    source = """
    def forward(self, x: Tensor) -> Tensor:
      torch.add_(ops.lab.same(x), 100)
      torch.add_(ops.lab.row(x), 1)
      return ops.lab.negate_(x)
    """

    def negate(x):
        return np.negative(np.from_dlpack(x), out=np.from_dlpack(x))

    with (
        relight.register_op("lab::same(Tensor x) -> Tensor", like_first),
        relight.register_op("lab::row(Tensor(a) x) -> Tensor(a)", lambda x: np.from_dlpack(x)[1]),
        relight.register_op("lab::negate_(Tensor(a!) x) -> Tensor(a!)", negate),
    ):
        x = X.copy()
        result = load(source)(x)
    assert_close(x, -(X + np.float32([[0], [1]])))
    assert np.shares_memory(result, x)


def test_a_conservative_function_is_called_every_time(load):
    counter = iter(range(100))
    with relight.register_op("lab::next() -> int", lambda: next(counter), conservative=True):
        model = load(returning("[ops.lab.next(), ops.lab.next()]", "List[int]"))
        assert [model(X), model(X)] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("shape_rule", [None, like_first])
@pytest.mark.parametrize("exception", [ZeroDivisionError("mine"), KeyboardInterrupt()], ids=repr)
def test_an_exception_passes_through(load, shape_rule, exception):
    def failing(x, by):
        raise exception

    with relight.register_op(SCHEMA, failing, shape_rule=shape_rule), pytest.raises(type(exception)) as raised:
        load(SHIFTING)(X)
    assert raised.value is exception


def test_an_exception_comes_from_the_call_and_after_earlier_writes(load):
    source = """
    def forward(self, x: Tensor) -> Tensor:
      torch.add_(x, 1)
      return ops.lab.shift(self.weight)
    """
    with relight.register_op(SCHEMA, lambda x, by: 1 / 0, shape_rule=like_first):
        model = load(Module(source, {"weight": X}))
        x = np.zeros(1, np.float32)
        with pytest.raises(ZeroDivisionError):
            model(x)
    assert x[0] == 1


@pytest.mark.parametrize(
    ("result", "message"), [(None, "returned NoneType"), ("text", "returned str"), (object(), "object")]
)
def test_a_wrong_result_is_an_error_at_its_place(load, result, message):
    with (
        relight.register_op(SCHEMA, lambda x, by: result),
        pytest.raises(relight.Error, match=f"lab::shift.*must return Tensor.*{message}") as raised,
    ):
        load(SHIFTING)(X)
    assert raised.value.frames


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        ("lab::shift(Tensor x", {}, "expected"),
        ("lab::shift(int a, int a) -> int", {}, "two arguments 'a'"),
        ("lab::shift", {}, "there is no operator lab::shift"),
        ("aten::relu(Tensor x, int n) -> Tensor", {}, "defined already"),
        ("lab::shift(int[](a!) x) -> ()", {}, "cannot write to a list"),
        ("aten::dim", {}, "takes no kernel"),
        (SCHEMA, {"key": "GPU"}, "'GPU' is not a dispatch key"),
        (SCHEMA, {"shape_rule": 3}, "must be callable"),
    ],
)
def test_a_wrong_registration_is_refused(schema, options, message):
    with pytest.raises(relight.Error, match=message):
        relight.register_op(schema, shift, **options)
    with pytest.raises(relight.Error, match="no operator"):
        relight.Operator("lab::shift")


def test_callbacks_and_registrations_do_not_deadlock(load):
    inner = load(returning("torch.neg(x)"))
    stateful = Module(
        """
        def forward(self, x: Tensor) -> Tensor:
          self.calls = torch.add(self.calls, 1)
          return torch.neg(ops.lab.shift(torch.mul(x, 2)))
        """,
        {"calls": 0},
    )

    def calling_a_model(x, by):
        return inner(x)

    with relight.register_op(SCHEMA, calling_a_model, shape_rule=like_first), ThreadPoolExecutor(3) as pool:
        model = load(stateful)
        results = pool.map(model, [X] * 200, timeout=120)
        for _ in range(50):
            with relight.register_op(SCHEMA, calling_a_model):
                assert model.calls <= 200
        for result in results:
            assert_close(result, 2 * X)


def test_operators_can_be_called_and_examined():
    add = relight.Operator("aten::add.Tensor")
    assert_close(np.from_dlpack(add(X, other=X, alpha=2)), 3 * X)
    with pytest.raises(relight.Error, match="there is no argument 'beta'"):
        add(X, X, beta=2)
    assert add.schema == relight.canonical_schema("aten::add.Tensor(Tensor self,Tensor other,*,Scalar alpha=1)->Tensor")
    assert [add.table().get(key) for key in ("CPU", "CUDA", "AutogradCPU")] == ["kernel", None, "fallback"]


class Log(relight.DispatchMode):
    def __init__(self):
        self.names = []

    def dispatch(self, op, args, kwargs):
        self.names.append(op.name)
        return op(*args, **kwargs)


def test_a_mode_sees_each_call_of_its_thread(load):
    model = load(
        returning("torch.add_(torch.softmax(torch.t(x), 0), torch.select(torch.select(x, 0, 0), 0, 0), alpha=2)")
    )
    expected = model(X)
    with Log() as outer, Log() as inner:
        assert_close(model(X), expected)
        other = threading.Thread(target=model, args=[X])
        other.start()
        other.join()
    model(X)
    selects = ["aten::select.int"] * 2
    assert inner.names == outer.names == ["aten::t", "aten::softmax.int", *selects, "aten::add_.Tensor"]


def test_a_mode_can_replace_results_and_raise(load):
    class Changing(relight.DispatchMode):
        def dispatch(self, op, args, kwargs):
            return {"aten::neg": np.ones(2, np.float32)}[op.name]

    with Changing():
        assert_close(load(returning("torch.neg(x)"))(X), np.ones(2, np.float32))
        with pytest.raises(KeyError, match="aten::relu"):
            load(returning("torch.relu(x)"))(X)
    assert_close(load(returning("torch.neg(x)"))(X), -X)


def test_the_fallback_must_be_an_installed_pytorch(monkeypatch):
    with pytest.raises(relight.Error, match='must be "torch" or None'):
        relight.load(archive(SHIFTING), fallback="jax")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(relight.Error, match="needs PyTorch"):
        relight.load(archive(SHIFTING), fallback="torch")
