"""Numbers beside tensors, layouts, writes and quantized rounding are as in PyTorch, interpreted and compiled."""

import io
import itertools

import pytest
import torch
from torch import Tensor  # noqa: F401  (TorchScript resolves it.)
from torch.nn import functional as F  # noqa: F401

import relight

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.parametrize("level", [0, 2])]


def compare(parameters, lines, calls, level, **tolerances):
    """Each call must raise in both, or give the same values, signs of zero and strides."""

    class Case(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.define("\n  ".join([f"def forward(self, {parameters}):", *lines.split("; ")]) + "\n")

    file = io.BytesIO()
    torch.jit.save(Case(), file)
    oracle, model = torch.jit.load(io.BytesIO(file.getvalue())), relight.load(file.getvalue(), opt_level=level)
    for arguments in calls:

        def fresh(arguments=arguments):
            return [x.clone() if isinstance(x, torch.Tensor) else x for x in arguments]

        try:
            with torch.no_grad(), torch.jit.optimized_execution(False):
                want = oracle(*fresh())
        except RuntimeError:
            with pytest.raises(relight.Error):
                model(*fresh())
            continue
        got = model(*fresh())
        torch.testing.assert_close(got, want, equal_nan=True, **tolerances)
        assert torch.equal(got.signbit()[want == 0], want.signbit()[want == 0])
        assert all(size < 2 or a == b for size, a, b in zip(want.shape, got.stride(), want.stride(), strict=True))


def steps(dtype):
    """A whole number of vectors, since PyTorch rounds the elements after the last one differently."""
    return (torch.arange(-32, 32) * (1.7 if dtype.is_floating_point else 3)).to(dtype)


WITH_NUMBER = ["x + n", "x * n", "x / n", "x // n", "x % n", "x > n", "x.clamp(n)", "x.masked_fill(x > 0, n)"]


@pytest.mark.parametrize("expression", WITH_NUMBER)
def test_numbers_and_tensors_without_dimensions_are_converted_alike(expression, level):
    integers = list(itertools.product([steps(torch.uint8), steps(torch.int8)], [-1, 300]))
    floats = list(itertools.product([steps(torch.half), steps(torch.bfloat16), steps(torch.float)], [-1.7, 1e5]))
    as_tensors = [(x, torch.tensor(n, dtype=torch.double)) for x, n in floats]
    for kind, calls in ("int", integers), ("float", floats), ("Tensor", as_tensors):
        compare(f"x, n: {kind}", f"return {expression}", calls, level, rtol=0, atol=0)


@pytest.mark.parametrize(
    "expression",
    [
        "2 ** x",
        "F.logsigmoid(x)",
        "torch.rms_norm(x, [6])",
        "F.pad(x, [1, 1, 1, 1], 'circular')",
        "F.adaptive_avg_pool1d(x[0], 2)",
        "x[torch.tensor([1, 0])]",
        "torch.stack([x, x], 1)",
    ],
)
def test_results_have_the_same_strides(expression, level):
    x = torch.randn(2, 4, 8, 6)
    layouts = [x.mT.contiguous().mT, x.contiguous(memory_format=torch.channels_last)]
    compare("x", f"return {expression}", [(each,) for each in layouts], level)


@pytest.mark.parametrize(
    "statement",
    [
        "y[1:] = y[:-1]",
        "y[:, 1:] = y[:, :-1].clone()",
        "y.add_(y.t())",
        "y.mul_(y[0])",
        "y.mul_(y)",
        "y.index_add_(0, torch.arange(3), y)",
        "y[:1].expand(3, 3).add_(1)",
        "y[:1].expand(3, 3).fill_(1)",
        "y[:1].expand(3, 3).masked_fill_(x > 1, 0)",
        "y.sub_(x > 0)",
    ],
)
@pytest.mark.parametrize("target", ["x", "x + 1"])
def test_the_same_writes_are_refused(statement, target, level):
    compare("x", f"y = {target}; {statement}; return y", [(torch.arange(9.0).view(3, 3) % 4,)], level)


@pytest.mark.parametrize(
    "expression",
    [
        "q.mean([2, 3])",
        "F.avg_pool2d(q, 2)",
        "F.adaptive_avg_pool2d(q, 1)",
        "torch.quantize_per_tensor(q.dequantize() * 0.5, 0.0173, 61, torch.quint8)",
    ],
)
def test_quantized_ties_round_alike(expression, level):
    integers = torch.randint(256, (4, 64, 4, 6), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    calls = [(integers,), (integers.contiguous(memory_format=torch.channels_last),)]
    lines = f"q = torch._make_per_tensor_quantized_tensor(x, 0.0173, 61); return ({expression}).int_repr().flatten()"
    compare("x", lines, calls, level)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.uint8])
def test_long_rows_are_sorted_stably(level, dtype):
    torch.manual_seed(0)
    scales = [3, 1e18] if dtype != torch.uint8 else [30]
    rows = [(torch.randn(3, 300, dtype=torch.float64) * scale).round(decimals=1).to(dtype) for scale in scales]
    if dtype.is_floating_point:
        rows[0][:, :50:5] = torch.tensor([0.0, -0.0, torch.nan, torch.inf, -torch.inf]).repeat(2).to(dtype)
    calls = [(x, descending) for x in [*rows, torch.ones(2, 99, dtype=dtype)] for descending in (False, True)]
    compare("x, descending: bool", "return x.sort(stable=True, descending=descending)[1]", calls, level)
    pairs = [(x.nan_to_num().reshape(-1, 2),) for x in rows]
    compare("x", "return torch.unique(x, dim=0, return_inverse=True)[1]", pairs, level)
