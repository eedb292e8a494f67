"""A gradient whose history crosses regions runs as plans, and gives what the interpreter does."""

import random

import numpy as np
import pytest

import relight
from archives import Module, archive

# It reads data, and so ends a region.
BREAK = "if bool(torch.gt(torch.sum(flag), 5)):\n    flag = torch.neg(flag)"
# Each makes a [rows, 4] tensor from two others.
FRESH = ["torch.mul({a}, {b})", "torch.sin({a})", "torch.add({a}, {b}, alpha=2)", "torch.tanh({a})"]
FRESH += ["torch.matmul({a}, torch.matmul(torch.t({b}), {a}))", "torch.zeros_like({a})", "torch.floor({a})"]
FRESH += ["torch.requires_grad_(torch.clone(torch.detach({a})))", "torch.mul({a}, torch.gt({b}, 0))"]
FRESH += ["torch.slice(torch.cat([{a}, {b}], 1), 1, 1, None, 2)", "torch.t(torch.contiguous(torch.t({a})))"]
FRESH += ["torch.expand_as(torch.sum({a}, [0], True), {b})"]
ALIASES = ["torch.view_as({a}, {a})", "torch.detach({a})", "torch.requires_grad_(torch.detach({a}))"]
WRITES = ["torch.add_({a}, torch.cos({b}))", "torch.mul_({a}, 0.5)", "torch.copy_({a}, torch.neg({b}))"]
WRITES += ["torch.copy_(torch.select({a}, 1, 2), torch.sum({b}, [1]))", "torch.mul_(torch.select({a}, 0, 0), 3)"]
ADD_SLOPE = """    if torch.__isnot__(slope, None):
      total = torch.add(total, torch.sum(torch.sin(unchecked_cast(Tensor, slope))))"""


def random_body(seed, order=1):
    choose = random.Random(seed)
    names, lines = ["x", "y"], ["_x = torch.requires_grad_(x)"]
    for step in range(choose.randint(5, 12)):
        kind = choose.choices([FRESH, ALIASES, WRITES], [14, 4, 3])[0]
        call = choose.choice(kind).format(a=choose.choice(names[1:][-3:]), b=choose.choice(names))
        line = f"v{step} = {call}"
        if choose.random() < 0.08:
            line = f"torch.set_grad_enabled(False)\n  {line}\n  torch.set_grad_enabled(True)"
        lines += [line, BREAK] if choose.random() < 0.35 else [line]
        names += [] if kind is WRITES else [f"v{step}"]
    total = "torch.sum(torch.exp(x))"
    for name in [names[-1], *choose.choices(names, k=2)]:
        total = f"torch.add({total}, torch.sum(torch.sin({name})))"
    asked = ", ".join(["x", *choose.choices(names, k=2)])
    lines += [f"total = {total}", f"asked = [{asked}]", "wanted = annotate(List[Tensor], [])"]
    lines += ["for i in range(3):\n    if ops.prim.requires_grad(asked[i]):\n      _w = torch.append(wanted, asked[i])"]
    for _ in range(order - 1):
        lines += ["slopes = torch.autograd.grad([total], wanted, None, None, True, True)", "total = torch.zeros([])"]
        lines += ["for i in range(torch.len(slopes)):\n    slope = slopes[i]\n" + ADD_SLOPE]
    return [*lines, "return torch.autograd.grad([total], wanted, None, None, False, True), flag"]


def model_of(lines, result="Tuple[List[Optional[Tensor]], Tensor]", **options):
    source = f"def forward(self, x: Tensor, y: Tensor, flag: Tensor) -> {result}:\n"
    return relight.load(archive(Module(source + "".join(f"  {line}\n" for line in lines))), **options)


def arguments(rows):
    x, y = np.random.default_rng(rows).uniform(-0.7, 0.7, size=(2, rows, 4))
    return x.copy(), y.copy(), np.zeros(1)


def outcome(model, rows):
    try:
        return model(*arguments(rows))[0]
    except relight.Error as error:
        return str(error).splitlines()[0]


@pytest.mark.parametrize("seed", [*range(72), 430])
def test_random_programs_give_the_interpreters_gradients_and_errors(seed):
    order = [1, 1, 1, 2, 2, 3][seed % 6]
    interpreted, compiled = (model_of(random_body(seed, order), opt_level=level) for level in (0, 2))
    for rows in (3, 5, 3, 1):
        expected, actual = outcome(interpreted, rows), outcome(compiled, rows)
        if isinstance(expected, str):
            assert actual == expected
            continue
        assert [gradient is None for gradient in actual] == [gradient is None for gradient in expected]
        for gradient, reference in zip(actual, expected, strict=True):
            if reference is not None:
                np.testing.assert_allclose(gradient, reference, rtol=1e-8, atol=1e-10)


def first_gradient(output, wrt="x", options=""):
    return f"unchecked_cast(Tensor, torch.autograd.grad([torch.sum({output})], [{wrt}]{options})[0])"


SELECTED = [
    "_x = torch.requires_grad_(x)",
    "cube = torch.pow(x, 3)",
    "rows = torch.flatten(torch.nonzero(torch.gt(torch.select(y, 1, 0), 0)))",
    "picked = torch.sin(torch.index_select(cube, 0, rows))",
]


def test_sizes_from_data_need_no_new_capture_in_either_pass():
    model = model_of([*SELECTED, f"return {first_gradient('picked')}"], "Tensor")
    captures = []
    for rows in range(20, 30):
        x, y, flag = arguments(rows)
        np.testing.assert_allclose(model(x, y, flag), 3 * x**2 * np.cos(x**3) * (y[:, :1] > 0))
        captures.append(model.compile_statistics()["captures"])
    assert captures == [4] * 10  # Two regions, and the backward pass of each.


def test_a_gradient_that_is_differentiated_again_keeps_its_history():
    slope = first_gradient("picked", options=", None, None, True")
    model = model_of([*SELECTED, f"slope = {slope}", f"return {first_gradient('slope')}"], "Tensor")
    x, y, flag = arguments(9)
    expected = (6 * x * np.cos(x**3) - 9 * x**4 * np.sin(x**3)) * (y[:, :1] > 0)
    np.testing.assert_allclose(model(x, y, flag), expected)


def test_a_hessian_through_sizes_from_data_needs_no_new_capture():
    model, captures = model_of([*SELECTED, "return picked"], "Tensor"), []
    for rows in range(20, 24):
        x, y, flag = arguments(rows)
        diagonal = (6 * x * np.cos(x**3) - 9 * x**4 * np.sin(x**3)) * (y[:, :1] > 0)
        np.testing.assert_allclose(model.hessian(x, y, flag).reshape(x.size, x.size), np.diag(diagonal.ravel()))
        captures.append(model.compile_statistics()["captures"])
    assert captures == [7] * 4  # Three for each region, and the first one's backward pass on a batch.


def test_random_numbers_are_drawn_once():
    lines = ["_x = torch.requires_grad_(x)", "noise = torch.rand_like(x)", "noisy = torch.mul(x, noise)", BREAK]
    model = model_of([*lines, f"return {first_gradient('noisy')}, noise, flag"], "Tuple[Tensor, Tensor, Tensor]")
    for _ in range(3):
        gradient, noise, _ = model(*arguments(6))
        np.testing.assert_array_equal(gradient, noise)


def test_backward_reaches_leaves_and_retained_results_of_earlier_regions():
    lines = ["leaf = torch.requires_grad_(torch.neg(x))", "a = torch.exp(leaf)", "b = torch.mul(a, a)", BREAK]
    lines += ["torch.retain_grad(a)", "torch.backward(torch.sum(torch.add(a, b)))"]
    model = model_of([*lines, "return ops.prim.grad(leaf), ops.prim.grad(a), flag"], "Tuple[Tensor, Tensor, Tensor]")
    x, y, flag = arguments(4)
    of_leaf, of_a, _ = model(x, y, flag)
    np.testing.assert_allclose(of_a, 1 + 2 * np.exp(-x))
    np.testing.assert_allclose(of_leaf, of_a * np.exp(-x))
