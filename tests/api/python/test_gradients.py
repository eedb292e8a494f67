import numpy as np
import pytest

import relight
from archives import Module, archive

X = np.float32([0.5, -1, 2])


def function(body, arguments="x: Tensor", result="Tensor"):
    return f"def forward(self, {arguments}) -> {result}:\n" + "".join(f"  {line}\n" for line in body.split("; "))


def grad(output, wrt="x", options=""):
    return f"unchecked_cast(Tensor, torch.autograd.grad([torch.sum({output})], [{wrt}]{options})[0])"


MARK = "_0 = torch.requires_grad_(x); "
WITHOUT_GRAD = "torch.set_grad_enabled(False); {}; torch.set_grad_enabled(True); "


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"return {grad('torch.mul(x, x)')}", 2 * X),
        (f"return {grad('torch.mul(torch.detach(x), x)')}", X),
        (f"return {grad('torch.floor(x)')}", 0 * X),
        (f"g = {grad('torch.pow(x, 3)', options=', None, None, True')}; return {grad('g')}", 6 * X),
        # Equal calls on both sides of `no_grad` are not the same.
        (
            WITHOUT_GRAD.format("a = torch.exp(x)") + f"return {grad('torch.mul(a, torch.exp(x))')}",
            np.exp(2 * X),
        ),
        (f"a = torch.exp(x); b = torch.exp(x); return {grad('torch.add(a, torch.mul(b, 5))', 'a')}", [1, 1, 1]),
        # Only what was read through a view counts for it.
        (f"v = torch.slice(x, 0, 1); return {grad('torch.add(torch.mul(v, v), torch.sum(x))', 'v')}", 2 * X[1:]),
        # PyTorch keeps the result of exp, so its operand may be written.
        (f"y = torch.mul(x, 1); z = torch.exp(y); _1 = torch.zero_(y); return {grad('z')}", np.exp(X)),
        (f"y = torch.mul(x, 2); _1 = torch.mul_(y, x); _2 = torch.relu_(y); return {grad('y')}", 4 * X),
        (
            f"y = torch.zeros([2, 3]); _1 = torch.copy_(torch.select(y, 0, 1), x); return {grad('torch.sin(y)')}",
            np.cos(X),
        ),
        (
            "torch.backward(torch.sum(torch.mul(x, x))); torch.autograd.backward([x], [torch.ones([3])]); "
            "return ops.prim.grad(x)",
            2 * X + 1,
        ),
        # The elements of an expanded leaf have gradients of their own.
        (
            f"e = torch.requires_grad_(torch.expand(torch.zeros([1]), [3])); return {grad('torch.mul(e, x)', 'e')}",
            X,
        ),
        # The history crosses an operator whose sizes depend on data.
        (f"return {grad('torch.masked_select(torch.mul(x, x), torch.gt(x, 0))')}", [1, 0, 4]),
        (f"return {grad('torch.sigmoid(torch.mul(x, 1000))')}", [0, 0, 0]),
        (f"return {grad('torch.linalg_norm(torch.mul(x, 0))')}", [0, 0, 0]),
        (f"return {grad('torch.relu(torch.sub(x, 0.5))')}", [0, 0, 1]),
        (f"return {grad('torch.clamp(x, -1, 0.5)')}", [1, 1, 0]),
        (f"m, i = torch.max(torch.add(torch.sub(x, torch.detach(x)), 1), 0); return {grad('m')}", [1, 0, 0]),
    ],
)
def test_a_model_differentiates(load, body, expected):
    model = load(function(MARK + body))
    for _ in range(2):
        np.testing.assert_allclose(model(X.copy()), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"return {grad('x')}", "depends on nothing that requires a gradient"),
        (
            MARK + f"y = torch.mul(x, 2); z = torch.mul(y, y); _1 = torch.add_(y, 1); return {grad('z')}",
            "written in place",
        ),
        (MARK + f"y = torch.exp(x); _1 = torch.add_(y, 1); return {grad('y')}", "the result of aten::exp"),
        (MARK + f"_1 = torch.add_(x, 1); return {grad('x')}", "cannot be written in place"),
        (MARK + f"return {grad('torch.igamma(x, x)')}", "the derivative of aten::igamma is not implemented"),
        (MARK + f"return {grad('torch.abs(torch.fft_rfft(x))')}", "complex"),
        (MARK + f"y = torch.requires_grad_(torch.ones([2])); return {grad('x', 'y')}", "allow_unused"),
        (MARK + "g = torch.autograd.grad([x], [x]); return x", "needs a gradient to start from"),
        (MARK + "return ops.prim.grad(x)", "has no .grad"),
    ],
)
def test_what_cannot_be_differentiated_is_an_error(load, body, message):
    with pytest.raises(relight.Error, match=message):
        load(function(body))(X.copy())


def test_a_weight_whose_gradient_is_asked_for_is_not_frozen(load):
    body = f"w = torch.requires_grad_(self.w); return {grad('torch.mul(torch.exp(w), x)', 'w')}"
    np.testing.assert_allclose(load(Module(function(body), {"w": X}))(X), np.exp(X) * X, rtol=1e-5)


def test_a_loop_descends_on_its_own_gradient(load):
    model = load(f"""
        def forward(self, x: Tensor, steps: int) -> Tensor:
          y = torch.requires_grad_(torch.clone(x))
          for _ in range(steps):
            g = {grad("torch.mul(y, y)", "y")}
            torch.set_grad_enabled(False)
            _0 = torch.sub_(y, torch.mul(g, 0.001))
            torch.set_grad_enabled(True)
          return y
        """)
    for steps in (3, 1000):
        np.testing.assert_allclose(model(X, steps), X * 0.998**steps, rtol=1e-4)


def test_the_mark_on_an_argument_stays_as_the_model_left_it(load):
    model = load(function(MARK + f"return {grad('torch.mul(x, x)')}"))
    x = relight.Tensor(X)
    model(x)
    assert x.requires_grad


def test_a_method_that_asks_for_no_gradient_records_none(load):
    model = load(function("return ops.prim.requires_grad(torch.exp(x))", result="bool"))
    assert not model(relight.Tensor(X, requires_grad=True))


def test_a_saved_model_still_differentiates(load, tmp_path):
    load(function(MARK + f"return {grad('torch.mul(x, x)')}")).save(tmp_path / "saved.pt")
    assert relight.load(tmp_path / "saved.pt")(X).tolist() == (2 * X).tolist()


def test_value_and_grad_follows_a_path_into_an_argument(load):
    model = load(function('return torch.mul(torch.sin(data["a"]), y)', "y: Tensor, data: Dict[str, Tensor]"))
    value, gradient = model.value_and_grad(X, {"a": X}, wrt=(1, "a"))
    np.testing.assert_allclose(value, np.sin(X) * X, rtol=1e-5)
    np.testing.assert_allclose(gradient, np.cos(X) * X, rtol=1e-5)
    np.testing.assert_allclose(model.forward.value_and_grad(data={"a": X}, y=X, wrt="y")[1], np.sin(X), rtol=1e-5)
    assert model.value_and_grad(X, {"a": X, "b": X}, wrt=(1, "b"))[1].tolist() == [0, 0, 0]


def test_value_and_grad_keeps_the_state(load):
    body = "self.scale = torch.add(self.scale, 1); return torch.mul(x, self.scale)"
    model = load(Module(function(body), {"scale": np.float32([0])}))
    model(X)
    assert [model.value_and_grad(X)[1][0] for _ in range(2)] == [2, 3]


@pytest.mark.parametrize(
    ("wrt", "message"),
    [(2, "no argument 2"), ("z", "no argument"), (1, "floating-point tensor"), ((0, 1), "there is no 1"), ((), "None")],
)
def test_value_and_grad_refuses_what_is_no_floating_point_tensor(wrt, message):
    model = relight.load(archive(function("return torch.mul(x, n)", "x: Tensor, n: Tensor")))
    with pytest.raises(relight.Error, match=message) as raised:
        model.value_and_grad(X, np.int64([1]), wrt=wrt)
    assert raised.value.status == 2


POTENTIAL = function(
    MARK
    + "d = torch.sub(torch.index_select(x, 0, torch.select(edges, 0, 0)), "
    + "torch.index_select(x, 0, torch.select(edges, 0, 1))); "
    + 'e = torch.einsum("zi,zi->z", [d, d]); '
    + "atoms = torch.index_add(torch.zeros_like(torch.select(x, 1, 0)), 0, torch.select(edges, 0, 0), e); "
    + f"return atoms, {grad('atoms')}",
    "x: Tensor, edges: Tensor",
    "Tuple[Tensor, Tensor]",
)


def potential(x, edges):
    d = x[edges[0]] - x[edges[1]]
    atoms, gradient = np.zeros(len(x), x.dtype), np.zeros_like(x)
    np.add.at(atoms, edges[0], (d * d).sum(1))
    np.add.at(gradient, edges[0], 2 * d)
    np.add.at(gradient, edges[1], -2 * d)
    return atoms, gradient


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_energy_and_forces_are_one_plan_of_generated_code_whose_results_repeat(dtype):
    random = np.random.default_rng(0)
    x, edges = random.normal(size=(300, 3)).astype(dtype), random.integers(300, size=(2, 20000))
    models = [relight.load(archive(POTENTIAL), threads=threads) for threads in (1, 2, 3)]
    results = [model(x, edges) for model in models]
    for actual, expected in zip(results[0], potential(x, edges), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)
    assert all(np.array_equal(a, b) for result in results for a, b in zip(result, results[0], strict=True))
    assert models[0].compile_statistics()["plans"] == 1


def test_a_dict_whose_edges_change_at_each_call_stays_one_plan():
    body = f'x = data["x"]; {MARK}return {grad("torch.sin(torch.index_select(x, 0, edges))")}'
    body = 'edges = data["edges"]; ' + body
    model = relight.load(archive(function(body, "data: Dict[str, Tensor]")))
    for count in range(2, 40):
        with relight.profile() as profile:
            forces = model({"x": X, "edges": np.zeros(count, np.int64)})
        np.testing.assert_allclose(forces, [count * np.cos(X[0]), 0, 0], rtol=1e-5)
    assert model.compile_statistics()["plans"] == 38
    assert model.compile_statistics()["captures"] == 1
    assert "fell back" not in str(profile)


def test_a_long_gradient_is_captured_once_for_all_sizes():
    layers = "y = torch.sin(torch.add(y, torch.mean(y))); " * 20
    data = archive(function(f"{MARK}y = x; {layers}return {grad('y')}"))
    model, reference = relight.load(data), relight.load(data, opt_level=0)
    for count in range(20, 30):
        x = np.linspace(0, 1, count)
        np.testing.assert_allclose(model(x), reference(x), rtol=1e-6, atol=1e-12)
    assert model.compile_statistics()["captures"] == 1


def test_an_edge_to_a_missing_atom_is_an_error(load):
    model = load(function("return torch.index_add(x, 0, i, torch.ones([2]))", "x: Tensor, i: Tensor"))
    assert model(X, np.int64([0, 0])).tolist() == [2.5, -1, 2]
    for index in (3, -1):
        with pytest.raises(relight.Error, match="out of"):
            model(X, np.int64([0, index]))
