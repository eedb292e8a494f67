"""Sparse tensors as arguments, results and state, with NumPy as the reference."""

import pickle

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import PROPAGATION, assert_close, compressed, coordinates, densified, floats, kernels_run, thin

DENSE = thin(7, 5)
X = floats(5, 3)
PRODUCT = "def forward(self, a: Tensor, x: Tensor) -> Tensor:\n  return torch.relu(torch.mm(a, x))"


def of_one(expression):
    return f"def forward(self, a: Tensor) -> Tensor:\n  return {expression}"


@pytest.mark.parametrize("make", [coordinates, compressed])
def test_an_argument_is_multiplied(load, make):
    assert_close(load(PRODUCT)(make(DENSE), X), np.maximum(DENSE @ X, 0))


def test_a_result_that_scipy_cannot_hold_comes_as_parts(load):
    cube = thin(2, 3, 4)
    result = load(of_one("torch.to_sparse(a)"))(cube)
    assert (result.layout, result.shape, result.is_coalesced) == ("sparse_coo", (2, 3, 4), True)
    np.testing.assert_array_equal(densified(result), cube)


@pytest.mark.parametrize("make", [coordinates, compressed])
def test_a_frozen_matrix_leaves_only_generated_code(make):
    square = thin(480, 480) / 20  # Its indices are more than capture would compute unasked.
    model, x = relight.load(archive(Module(PROPAGATION, {"links": make(square)}))), floats(480, 6)
    assert_close(model(x), square.T @ np.tanh(square @ x))
    assert len(kernels_run(model, x)) == 2


def test_a_frozen_matrix_is_added_coalesced_and_converted_once():
    source = """
    def forward(self, x: Tensor) -> Tensor:
      both = torch.coalesce(torch.add(self.links, torch.t(self.links)))
      return torch.mm(torch.to_sparse_csc(torch.relu(both)), x)
    """
    square, x = thin(400, 400) / 20, floats(400, 6)
    model = relight.load(archive(Module(source, {"links": coordinates(square)})))
    assert_close(model(x), np.maximum(square + square.T, 0) @ x)
    assert len(kernels_run(model, x)) == 1


@pytest.mark.parametrize("make", [coordinates, compressed])
def test_one_capture_serves_all_sizes_and_counts(make):
    model = relight.load(archive(PRODUCT))
    for rows, depth, columns in [(30, 20, 9), (50, 9, 3), (11, 70, 40), (30, 20, 200)]:
        dense, x = thin(rows, depth), floats(depth, columns)
        assert_close(model(make(dense), x), np.maximum(dense @ x, 0))
    assert model.compile_statistics()["captures"] == 1


def test_results_do_not_depend_on_the_threads():
    matrix, x = compressed(thin(900, 300)), floats(300, 64)
    results = [relight.load(archive(PRODUCT), threads=threads)(matrix, x) for threads in (1, 2, 5)]
    assert all(np.array_equal(result, results[0]) for result in results)


def test_the_dense_operand_has_a_gradient(load):
    gradient = load(PRODUCT).value_and_grad(coordinates(DENSE), X, wrt=1)[1]
    assert_close(gradient, DENSE.T @ (DENSE @ X > 0))


def test_the_gradient_through_a_frozen_matrix_is_compiled():
    square, x = thin(9, 9), floats(9, 4)
    model = relight.load(archive(Module(PROPAGATION, {"links": compressed(square)})))
    slopes = square.sum(1, keepdims=True) / np.cosh(square @ x) ** 2
    assert_close(model.value_and_grad(x)[1], square.T @ slopes)
    assert kernels_run(model.value_and_grad, x)


def test_a_rolled_loop_reads_a_matrix_and_changes_another(load):
    model = load("""
    def forward(self, a: Tensor, x: Tensor, n: int) -> Tuple[Tensor, Tensor]:
      y = x
      b = torch.clone(a)
      for i in range(n):
        y = torch.tanh(torch.mm(a, y))
      for j in range(n):
        _0 = torch.add_(b, a)
      return (y, torch.to_dense(b))
    """)
    square, expected = thin(5, 5), X
    for count in range(1, 8):
        expected = np.tanh(square @ expected)
        result, total = model(coordinates(square), X, count)
        assert_close(result, expected)
        assert_close(total, square * (count + 1))


@pytest.mark.parametrize("change", ["_0 = torch.mul_(self.a, 2)", "self.a = torch.add(self.a, self.a)"])
def test_state_is_each_sessions_own(load, change):
    source = f"def forward(self, x: Tensor) -> Tensor:\n  {change}\n  return torch.mm(self.a, x)"
    model = load(Module(source, {"a": coordinates(DENSE)}))
    assert_close(model(X), 2 * DENSE @ X)
    for other in (model.clone(), pickle.loads(pickle.dumps(model)), model):
        assert_close(other(X), 4 * DENSE @ X)
    model.a = compressed(DENSE)
    assert_close(model(X), 2 * DENSE @ X)


def test_a_result_shares_no_memory_with_a_frozen_weight():
    source = "def forward(self) -> Tensor:\n  return self.a"
    model = relight.load(archive(Module(source, {"a": coordinates(thin(2, 3, 4))})))
    model().tensors[1][:] = 0
    np.testing.assert_array_equal(densified(model()), thin(2, 3, 4))


def csr(offsets, columns):
    return relight.Parts("sparse_csr", (2, 5), (np.int32(offsets), np.int32(columns), floats(len(columns))))


def coo(rows, columns, is_coalesced=False):
    return relight.Parts("sparse_coo", (2, 5), (np.int64([rows, columns]), floats(len(rows))), is_coalesced)


BAD_INDICES = [
    *(csr(offsets, [0, 1, 2]) for offsets in ([0, 9, 3], [0, -1, 3], [1, 2, 3], [0, 1, 2], [0, 1, 2**31 - 1])),
    *(csr([0, 1, 3], [0, column, 2]) for column in (5, -1, 2**31 - 1)),
    *(coo([0, row], [1, column]) for row, column in [(2, 0), (-1, 0), (0, 5), (1, -(2**62))]),
]


@pytest.mark.parametrize(
    "expression", ["torch.mm(a, torch.ones([5, 3]))", "torch.to_dense(a)", "torch.to_sparse_csc(a)", "a"]
)
def test_bad_indices_raise(load, expression):
    model = load(of_one(expression))
    for matrix in BAD_INDICES:
        with pytest.raises(relight.Error, match=r"index|offsets"):
            model(matrix)


def test_a_false_mark_of_order_raises(load):
    with pytest.raises(relight.Error, match="marked as sorted"):
        load(PRODUCT)(coo([1, 0], [0, 0], is_coalesced=True), X)


def test_parts_that_do_not_fit_are_refused_in_calls_and_archives():
    for matrix in (csr([0, 3], [0, 1, 2]), relight.Parts("sparse_coo", (2, 5), (np.int64([[0], [0]]), floats(2)))):
        with pytest.raises(relight.Error, match="the values"):
            relight.load(archive(PRODUCT))(matrix, X)
        with pytest.raises(relight.Error, match=r"cannot load.*the values"):
            relight.load(archive(Module(PROPAGATION, {"links": matrix})))


@pytest.mark.parametrize(("name", "reason"), [("exp", "would change the zeros"), ("flatten", "to_dense")])
def test_a_refusal_names_the_operator_and_the_layout(load, name, reason):
    with pytest.raises(relight.Error, match=f"aten::{name}.* cannot take a sparse_csr tensor.*{reason}"):
        load(of_one(f"torch.{name}(a)"))(compressed(DENSE))
