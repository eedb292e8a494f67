"""Caches of keys and values: writing a step in place, and attending to them."""

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import DECODER, assert_close, floats, kernels_run


def both_levels(module):
    return relight.load(archive(module)), relight.load(archive(module), opt_level=0)


def with_cache(*lines, cache=None):
    body = "".join(f"  {line}\n" for line in ["cache = self.cache", *lines])
    attributes = {"cache": floats(4, 300, 24, seed=9) if cache is None else cache, "other": floats(4, 300, 24)}
    return Module(f"def forward(self, x: Tensor, at: Tensor, i: int) -> Tensor:\n{body}", attributes)


STEP = "torch.slice(cache, 1, i, torch.add(i, 2))"
WRITE = f"_0 = torch.copy_({STEP}, x)"
TOTAL = "return torch.sum(cache, [1])"


@pytest.mark.parametrize(
    "lines",
    [
        [WRITE, TOTAL],
        ["_0 = torch.index_copy_(cache, 1, at, x)", TOTAL],
        ["_0 = torch.index_put_(cache, [None, torch.sub(at, 300)], x)", TOTAL],
        ["_0 = torch.index_put_(cache, [torch.remainder(at, 4), at], torch.select(x, 0, 0))", TOTAL],
        ["_0 = torch.scatter_(cache, 1, torch.expand(torch.view(at, [1, 2, 1]), [4, 2, 24]), x)", TOTAL],
        ["_0 = torch.index_fill_(cache, 2, torch.remainder(at, 24), 7)", TOTAL],
        [f"_0 = torch.add_({STEP}, x)", "return torch.neg(x)"],
        # The old elements are read by code that comes, or is fused, after the write.
        [f"old = torch.clone({STEP})", WRITE, "return torch.add(old, x)"],
        [f"old = torch.mul({STEP}, 2)", WRITE, f"return torch.add(old, {STEP})"],
        ["old = torch.clone(cache)", WRITE, "return torch.sub(cache, old)"],
        ["_1 = torch.copy_(self.other, cache)", WRITE, TOTAL],
        [f"_0 = torch.copy_({STEP}, torch.clone(torch.slice(cache, 1, torch.add(i, 1), torch.add(i, 3))))", TOTAL],
        # The new ones leave the plan, or are written again.
        [WRITE, "return torch.clone(cache)"],
        [WRITE, f"return {STEP}"],
        [WRITE, "_1 = torch.copy_(self.other, cache)", "_2 = torch.index_copy_(cache, 1, at, torch.neg(x))", TOTAL],
        [WRITE, "_1 = torch.mul_(torch.slice(cache, 0, 1), 0.5)", TOTAL],
        [WRITE, "_1 = torch.mul_(cache, 0.5)", TOTAL],
        [WRITE, "y = torch.sum(cache)", "_1 = torch.index_copy_(cache, 1, at, torch.mul(x, torch.sign(y)))", TOTAL],
    ],
    ids=range(18),
)
def test_a_step_is_written_within_one_plan(lines):
    model, reference = both_levels(with_cache(*lines))
    for i in range(2, 22):
        inputs = floats(4, 2, 24, seed=i), np.array([3 * i + 1, 2 * i]), i
        np.testing.assert_allclose(model(*inputs), reference(*inputs), rtol=1e-4, atol=1e-4)
    assert np.array_equal(model.cache, reference.cache)
    assert np.array_equal(model.other, reference.other)
    assert model.compile_statistics()["captures"] == 1
    assert any("update" in kernel for kernel in kernels_run(model, *inputs))


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.int32, np.float64])
def test_any_type_is_updated_and_the_last_of_equal_indices_wins(dtype):
    cache = np.zeros((4, 300, 24), dtype)
    model, _ = both_levels(with_cache("_0 = torch.index_copy_(cache, 1, at, x)", "return at", cache=cache))
    x = (floats(4, 3, 24) * 9).astype(np.int32).astype(dtype)
    model(x, np.array([7, 299, 7]), 0)
    cache[:, [299, 7]] = x[:, 1:]
    assert np.array_equal(model.cache, cache)


def test_an_argument_with_gaps_is_updated():
    source = "def forward(self, cache: Tensor, at: Tensor, x: Tensor) -> Tensor:\n"
    model, _ = both_levels(Module(source + "  return torch.sum(torch.index_copy_(cache, 0, at, x), [0])"))
    memory, x = floats(50, 40), floats(2, 25, seed=1)
    expected = memory.copy()
    expected[::2, 1::2].T[[3, 1]] = x
    assert_close(model(memory[::2, 1::2].T, np.array([3, 1]), x), expected[::2, 1::2].sum(1))
    assert np.array_equal(memory, expected)


@pytest.mark.parametrize("bad", [[5, 300], [-1, 5], [5, 299]], ids=str)
def test_a_step_that_fails_undoes_the_updates_before_it(bad):
    """The interpreter then runs the call again, so the addition would count twice."""
    lines = [f"_0 = torch.add_({STEP}, x)", f"y = torch.add(torch.sum(cache, [1], True), {STEP})"]
    lines += ["_1 = torch.index_copy_(cache, 1, at, torch.sign(y))"]
    model, reference = both_levels(with_cache(*lines, "return torch.index_select(cache, 1, torch.add(at, 1))"))
    for each in model, reference:
        each(floats(4, 2, 24), np.array([8, 9]), 4)
        with pytest.raises(relight.Error, match="out of"):
            each(floats(4, 2, 24), np.array(bad), 4)
    assert np.array_equal(model.cache, reference.cache)


def test_a_decoder_follows_the_interpreter_and_its_clone_goes_its_own_way():
    model, reference = both_levels(DECODER)
    for position in range(40):
        inputs = floats(1, 4, 1, 16, seed=position), np.array([position])
        if position == 20:
            model.clone()(inputs[0] * 5, np.array([3]))
        assert_close(model(*inputs), reference(*inputs))
    assert model.compile_statistics()["captures"] == 1


def attention(expression):
    return Module(f"def forward(self, q: Tensor, k: Tensor, v: Tensor, m: Tensor) -> Tensor:\n  return {expression}")


@pytest.mark.parametrize("instruction_set", ["host", "avx2"])
@pytest.mark.parametrize(
    ("heads", "shared", "queries", "depth", "columns"), [(9, 3, 1, 64, 64), (2, 2, 1, 19, 70), (7, 1, 3, 24, 8)]
)
def test_few_queries_attend_to_parts_of_the_keys(heads, shared, queries, depth, columns, instruction_set, monkeypatch):
    monkeypatch.setenv("RELIGHT_ISA", instruction_set)
    model, reference = both_levels(attention("torch.scaled_dot_product_attention(q, k, v, m, enable_gqa=True)"))
    for keys in 700, 2, 3, 127, 256, 257:
        mask = floats(2, heads, queries, keys, seed=4) * 10
        mask[0, 0, :, : keys * 2 // 3] = mask[0, 1] = -np.inf
        mask[1, 0, 0, -1] = np.nan
        inputs = floats(2, heads, queries, depth), floats(2, shared, keys, depth, seed=1)
        inputs += floats(2, shared, keys, columns, seed=2), mask
        assert_close(model(*inputs), reference(*inputs))
    assert any("attention_parts" in kernel for kernel in kernels_run(model, *inputs))
    assert model.compile_statistics()["captures"] == 1


@pytest.mark.parametrize("instruction_set", ["host", "avx2"])
@pytest.mark.parametrize(("depth", "columns"), [(64, 64), (19, 70)])
@pytest.mark.parametrize(
    "form",
    [
        "torch.to(k, 6), torch.to(v, 6)",
        "torch.to(torch.slice(k, 2, 1), 6), torch.slice(torch.to(v, 6), 2, 0, -1)",
        "torch.to(torch.repeat_interleave(k, 3, 1), 6), torch.to(torch.repeat_interleave(v, 3, 1), 6)",
    ],
)
def test_few_queries_read_a_half_cache_where_it_lies(form, depth, columns, instruction_set, monkeypatch):
    monkeypatch.setenv("RELIGHT_ISA", instruction_set)
    model, reference = both_levels(attention(f"torch.scaled_dot_product_attention(q, {form}, m, enable_gqa=True)"))
    for keys in 300, 3, 129:
        stored = floats(2, 2, keys, depth, seed=1), floats(2, 2, keys, columns, seed=2)
        inputs = floats(2, 6, 1, depth), *(each.astype(np.float16) for each in stored), floats(1, 6, 1, 1, seed=3)
        assert_close(model(*inputs), reference(*inputs))
    assert not any(kernel.startswith("copy") for kernel in kernels_run(model, *inputs))


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize(
    "form",
    [
        "torch.scaled_dot_product_attention(q, {0}, {1}, m)",
        "torch.matmul(torch.softmax(torch.add(torch.matmul(q, torch.transpose({0}, 2, 3)), m), -1), {1})",
    ],
)
def test_heads_that_the_model_repeats_are_not_copied(form, queries):
    repeat = "torch.reshape(torch.expand(torch.unsqueeze({}, 2), [-1, -1, 3, -1, -1]), [1, 6, -1, 16])"
    model, reference = both_levels(attention(form.format(repeat.format("k"), repeat.format("v"))))
    for keys in 150, 77:
        inputs = floats(1, 6, queries, 16), floats(1, 2, keys, 16, seed=1), floats(1, 2, keys, 16, seed=2)
        inputs += (floats(1, 6, queries, keys, seed=3),)
        assert_close(model(*inputs), reference(*inputs))
    assert not any(kernel.startswith("copy") and "77" in kernel for kernel in kernels_run(model, *inputs))


def test_grouped_heads_of_a_single_query_are_compiled():
    model, reference = both_levels(attention("torch.scaled_dot_product_attention(q, k, v, enable_gqa=True)"))
    inputs = floats(1, 6, 1, 16), floats(1, 2, 90, 16, seed=1), floats(1, 2, 90, 16, seed=2), floats(1)
    assert_close(model(*inputs), reference(*inputs))
    assert any(kernel.startswith("attention_parts") for kernel in kernels_run(model, *inputs))
