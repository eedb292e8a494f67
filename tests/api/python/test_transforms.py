import numpy as np
import pytest

import relight
from archives import Module, archive

X = np.float32([[0.5, -1, 2], [3, 0.25, -4]])
pytestmark = pytest.mark.parametrize("level", [0, 1, 2])


def load(level, body, arguments="x: Tensor", result="Tensor", **attributes):
    code = f"def forward(self, {arguments}) -> {result}:\n" + "".join(f"  {line}\n" for line in body.split("; "))
    return relight.load(archive(Module(code, attributes)), opt_level=level)


def test_in_dims_choose_where_the_samples_lie(level):
    model = load(level, "return torch.mul(torch.dot(x, y), scale)", "x: Tensor, y: Tensor, scale: float=1.0")
    np.testing.assert_allclose(model.vmap()(X, X), (X * X).sum(1))
    np.testing.assert_allclose(model.vmap((1, None))(X, X[:, 0], scale=2.0), 2 * X[:, 0] @ X)
    np.testing.assert_allclose(model.vmap([0, -1, None])(X, X.T, 3.0), 3 * (X * X).sum(1))
    np.testing.assert_allclose(model.vmap()(X, y=X[0]), X @ X[0])


def test_in_dims_reach_into_containers_and_results_keep_their_form(level):
    body = 'return (torch.add(x["a"], x["b"]), [x["b"]], 7)'
    model = load(level, body, "x: Dict[str, Tensor]", "Tuple[Tensor, List[Tensor], int]")
    total, [shared], number = model.vmap(({"b": None, "a": 0},), out_dims=1)({"a": X, "b": X[0]})
    np.testing.assert_array_equal(total, (X + X[0]).T)
    np.testing.assert_array_equal(shared, np.stack([X[0], X[0]], 1))
    assert number == 7


@pytest.mark.parametrize(
    ("in_dims", "message"),
    [
        ((0,), "an entry for each of 2 positional arguments"),
        ((0, 1), "'y' has 3 samples, but an earlier tensor has 2"),
        ((2, 0), r"dimension 2 of Float\(2, 3\) in the argument 'x'"),
        ((None, None), "needs a tensor among the positional arguments"),
        ((0, (0, 0)), r"in_dims has \(0, 0\) for the argument 'y'"),
    ],
)
def test_in_dims_that_do_not_fit_are_named(level, in_dims, message):
    with pytest.raises(relight.Error, match=message):
        load(level, "return torch.add(x, y)", "x: Tensor, y: Tensor").vmap(in_dims)(X, X)


def test_a_batch_may_be_empty(level):
    assert load(level, "return torch.cumsum(torch.cat([x, x]), 0)").vmap()(X[:0]).shape == (0, 6)


def test_a_sample_without_dimensions_has_no_say_in_the_type(level):
    result = load(level, "return torch.mul(x, y)", "x: Tensor, y: Tensor").vmap()(X, np.float64([2, 3]))
    np.testing.assert_array_equal(result, X * np.float32([[2], [3]]), strict=True)


def test_writes_reach_a_batched_argument_but_not_a_shared_one(level):
    model, batch, shared = load(level, "return torch.add_(x, y)", "x: Tensor, y: Tensor"), X.copy(), X[0].copy()
    model.vmap((0, None))(batch, shared)
    np.testing.assert_array_equal(batch, X + X[0])
    with pytest.raises(relight.Error, match="to the argument 'x', which they share"):
        model.vmap((None, 0))(shared, batch)
    np.testing.assert_array_equal(shared, X[0])


@pytest.mark.parametrize("write", ["_0 = torch.add_(self.total, x)", "self.total = torch.add(self.total, x)"])
def test_state_that_would_differ_among_the_samples_is_refused_and_kept(level, write):
    model = load(level, f"{write}; return self.total", total=np.float32([1, 2, 3]))
    with pytest.raises(relight.Error, match="to its state, which they share"):
        model.vmap()(X)
    np.testing.assert_array_equal(model(X[0]), X[0] + np.float32([1, 2, 3]))


def test_state_that_the_samples_agree_on_moves_once(level):
    model = load(level, "self.calls = torch.add(self.calls, 1); return torch.mul(x, self.calls)", calls=0)
    np.testing.assert_array_equal([model.vmap()(X), model.vmap()(X)], [X, 2 * X])
    assert model.calls == 2


def test_a_tensor_of_the_model_comes_to_differ_across_regions(level):
    body = "y = torch.zeros([3]); v = torch.slice(y, 0, 1); print(1); _0 = torch.copy_(y, x); return torch.exp(v)"
    np.testing.assert_allclose(load(level, body).vmap()(X), np.exp(X[:, 1:]), rtol=1e-6)


def test_a_branch_may_read_what_is_shared_but_not_what_differs(level):
    body = "z = torch.exp(x); if bool(torch.gt(torch.sum(y), 0)):;   z = torch.neg(z); return torch.add(z, y)"
    model = load(level, body, "x: Tensor, y: Tensor")
    for y in X:
        np.testing.assert_allclose(model.vmap((0, None))(X, y), y - np.sign(y.sum()) * np.exp(X), rtol=1e-6)
    with pytest.raises(relight.Error, match="may differ among the samples of a vmap"):
        model.vmap()(X, X)


def test_an_operator_without_a_rule_is_called_for_each_sample(level):
    model = load(level, "return torch.masked_select(x, torch.gt(x, 0))")
    np.testing.assert_array_equal(model.vmap()(X), [[0.5, 2], [3, 0.25]])
    with pytest.raises(relight.Error, match="may differ among the samples"):
        model.vmap()(X - 1 + np.float32([[1], [0]]))


def test_each_sample_draws_its_own_numbers(level):
    first, second = load(level, "return torch.add(torch.mul(x, 0), torch.rand([3]))").vmap()(X)
    assert not np.any(first == second)


def test_each_sample_has_its_own_gradient_of_what_they_share(level):
    body = "w = torch.requires_grad_(torch.ones([3])); g = torch.autograd.grad([torch.dot(x, w)], [w])[0]; "
    np.testing.assert_array_equal(load(level, body + "return unchecked_cast(Tensor, g)").vmap()(X), X)


def test_a_jacobian_has_the_form_of_the_result(level):
    body = 'return {"square": torch.mul(x, x), "total": torch.dot(x, y), "other": y, "best": torch.argmax(x)}'
    model, (x, y) = load(level, body, "x: Tensor, y: Tensor", "Dict[str, Tensor]"), X
    expected = {"square": np.diag(2 * x), "total": y, "other": np.zeros((3, 3)), "best": np.zeros(3)}
    np.testing.assert_equal(model.jacobian(x, y), expected)
    np.testing.assert_array_equal(model.jacobian(x, y, wrt="y", of="total"), x)
    np.testing.assert_array_equal(model.hessian(x, y, of="square"), 2 * np.eye(3))
    np.testing.assert_array_equal(model.hessian(x, y, of="total"), np.zeros((3, 3)))
    with pytest.raises(relight.Error, match='there is no "energy" to differentiate'):
        model.hessian(x, y, of="energy")


def test_a_hessian_is_one_plan_for_each_size(level):
    model = load(level, "return torch.sum(torch.pow(x, 3))")
    for x in (X, np.tile(X, (2, 2))):
        np.testing.assert_allclose(model.hessian(x), np.diag(6 * x.ravel()).reshape(2 * x.shape))
    assert model.compile_statistics()["plans"] == (2 if level == 2 else 0)


def test_a_method_of_the_model_keeps_the_name_of_a_transform(level):
    code = "def forward(self, x: Tensor) -> Tensor:\n  return x\ndef jacobian(self, x: Tensor) -> int:\n  return 5\n"
    model = relight.load(archive(Module(code)), opt_level=level)
    assert model.jacobian(X[0]) == 5
    np.testing.assert_array_equal(model.forward.jacobian(X[0]), np.eye(3))
