import array

import numpy as np
import pytest

import relight
from models import CLASSIFIER, assert_close, classify, floats

X = floats(2, 4)
DOUBLE = "def forward(self, x: Tensor) -> Tensor:\n  return torch.add(x, x)"
INCREMENT = "def forward(self, x: Tensor) -> Tensor:\n  return torch.add_(x, 1)"

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1::2, ::3],
    "reversed": lambda x: x[::-1, 1:],
    "empty": lambda x: x[:0],
    "element": lambda x: x[1, 2, ...],
}


def identity(annotation):
    return f"def forward(self, x: {annotation}) -> {annotation}:\n  return x"


def test_takes_positional_keyword_and_default_arguments(load):
    model = load(CLASSIFIER)
    assert_close(model(X), classify(X))
    assert_close(model(X, 3), classify(X, 3))
    assert_close(model(scale=np.float32(0.5), x=X), classify(X, 0.5))


@pytest.mark.parametrize(
    ("args", "kwargs", "problem"),
    [
        ((), {}, "'x' is missing"),
        ((X, 1.0, 2), {}, "at most 2 arguments"),
        ((X,), {"x": X}, "given twice"),
        ((X,), {"scael": 1.0}, "no argument 'scael'"),
        ((X, "big"), {}, "'scale' must be float, but is str"),
        ((object(),), {}, "type object"),
        ((X, 2**70), {}, "64 bits"),
        ((np.array(["a"]),), {}, "cannot hold"),
    ],
)
def test_refuses_wrong_arguments(load, args, kwargs, problem):
    with pytest.raises(relight.Error, match=problem) as caught:
        load(CLASSIFIER)(*args, **kwargs)
    assert caught.value.status == 2


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_reads_any_strides(load, view):
    x = view(floats(5, 7))
    np.testing.assert_array_equal(load(DOUBLE)(x), x + x, strict=True)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_writes_reach_the_caller(load, view):
    x, want = floats(5, 7), floats(5, 7)
    view(want)[...] += 1
    load(INCREMENT)(view(x))
    np.testing.assert_array_equal(x, want)


def test_a_read_only_argument_is_never_written(load):
    x = np.broadcast_to(np.float32(1), (3,))
    assert load(INCREMENT)(x).tolist() == [2, 2, 2]
    assert x.tolist() == [1, 1, 1]


def test_changes_of_shape_do_not_reach_the_caller(load):
    x = floats(2, 3)
    assert_close(load("def forward(self, x: Tensor) -> Tensor:\n  return torch.t_(x)")(x), floats(2, 3).T)
    assert_close(x, floats(2, 3))


def test_a_view_of_an_argument_shares_its_memory(load):
    assert np.shares_memory(load("def forward(self, x: Tensor) -> Tensor:\n  return torch.t(x)")(X), X)


def test_a_tensor_passed_twice_is_one_tensor(load):
    model = load("""
        def forward(self, a: Tensor, b: List[Tensor]) -> Tensor:
          if torch.__is__(a, b[0]):
            y = torch.neg(a)
          else:
            y = torch.add(a, b[0])
          return y
        """)
    for _ in range(2):
        assert_close(model(X, [X]), -X)
        assert_close(model(X, [X.view()]), X + X)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", ">f4"])
def test_keeps_each_dtype(load, dtype):
    x = np.arange(5).astype(dtype)
    np.testing.assert_array_equal(load(DOUBLE)(x), x + x, strict=True)


def test_takes_the_buffer_protocol(load):
    values = array.array("f", [1, 2])
    load(INCREMENT)(values)
    assert values.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        ("Optional[int]", None),
        ("Union[int, str]", "größe"),
        ("complex", 1 + 2j),
        ("List[List[float]]", [[], [0.5]]),
        ("Tuple[bool, Tuple[int]]", (True, (-(2**63),))),
        ("Dict[str, List[int]]", {"b": [1], "a": []}),
        ("Any", {1: (2.5, None)}),
    ],
)
def test_plain_values_map_to_themselves(load, annotation, value):
    assert repr(load(identity(annotation))(value)) == repr(value)


def test_tensors_travel_in_containers(load):
    result = load(identity("Dict[str, Tuple[Tensor, List[Tensor]]]"))({"pair": (X, [-X])})
    assert_close(result["pair"][0], X)
    assert_close(result["pair"][1][0], -X)


def test_what_numpy_cannot_hold_is_a_relight_tensor(load):
    model = load("""
        def forward(self, x: Tensor, dtype: int) -> Tensor:
          return torch.to(x, dtype)
        """)
    bfloat16, float32 = 15, 6
    narrow = model(np.float32([1, 1.001]), bfloat16)
    assert (type(narrow), narrow.dtype, narrow.shape) == (relight.Tensor, "bfloat16", (2,))
    assert model(narrow, float32).tolist() == [1, 1]


def test_a_relight_tensor_marks_and_shares_an_array(load):
    model = load("def forward(self, x: Tensor) -> bool:\n  return ops.prim.requires_grad(x)")
    marked = relight.Tensor(X, requires_grad=True)
    assert (model(marked), model(X)) == (True, False)
    assert np.shares_memory(np.from_dlpack(marked), X)


def test_marking_a_relight_tensor_leaves_the_original():
    plain = relight.Tensor(X)
    assert relight.Tensor(plain, requires_grad=True).requires_grad
    assert not plain.requires_grad


def test_results_belong_to_the_caller(load):
    model = load(CLASSIFIER)
    first = model(X)
    model(-X)
    del model
    assert_close(first, classify(X))
