"""Wherever PyTorch runs an operator on wide unsigned integers, 8-bit floats or complex32, Relight gives its result.

The sweep takes each row for three of the types. With RELIGHT_WHOLE_SUITES=1, it takes all nine.
"""

import io
import os

import numpy as np
import pytest
import torch
from torch import nn

import relight

pytestmark = pytest.mark.filterwarnings("ignore")

UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e8m0fnu]
TYPES = [*UNSIGNED, *FLOAT8, torch.complex32]
OLDER = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float, torch.double]
OLDER += [torch.complex64, torch.complex128]
IS_WHOLE = os.environ.get("RELIGHT_WHOLE_SUITES") == "1"
SWEPT = TYPES if IS_WHOLE else [torch.uint64, torch.float8_e4m3fn, torch.complex32]


def saved(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return file.getvalue()


def scripted(result, arguments="x, y"):
    module = torch.jit.script(type("Row", (nn.Module,), {})())
    module.define(f"def forward(self, {arguments}):\n  return {result}\n")
    return module


def sample(dtype, seed=0):
    """A 4 x 6 matrix. Integers fill their whole range, and start with its corners."""
    torch.manual_seed(seed)
    if dtype not in UNSIGNED:
        return torch.randn(4, 6, dtype=torch.complex64 if dtype.is_complex else torch.float).to(dtype)
    bits = torch.empty(4, 6, dtype=torch.long).random_(-(2**63), None)
    bits[0] = torch.tensor([0, 1, -1, 5, -(2**63), 2**63 - 1])
    return bits.to(dtype)


def assert_same(actual, expected, tolerance=0.0):
    if isinstance(expected, tuple | list):
        for each, wanted in zip(actual, expected, strict=True):
            assert_same(each, wanted, tolerance)
    elif not isinstance(expected, torch.Tensor):
        assert actual == expected
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.is_floating_point() or expected.is_complex():
            wide = torch.complex128 if expected.is_complex() else torch.double
            torch.testing.assert_close(
                actual.to(wide), expected.to(wide), rtol=tolerance, atol=tolerance, equal_nan=True
            )
        else:
            assert actual.tolist() == expected.tolist()


def run_compiled(model, *inputs):
    with relight.profile() as profile:
        result = model(*inputs)
    summary = profile.summary()
    assert summary["kernels"]
    assert not summary["fallbacks"]
    return result


# Conversions.

CONVERT = saved(scripted("x.to(y.dtype)"))


def conversions(source, dtype):
    """What the fallback kernel and generated code make of `source`."""
    like = torch.empty(1, dtype=dtype)
    compiled = relight.load(CONVERT)
    is_left_to_fallback = torch.complex32 in (source.dtype, dtype)
    last = compiled(source, like) if is_left_to_fallback else run_compiled(compiled, source, like)
    return relight.load(CONVERT, opt_level=0)(source, like), last


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_every_8_bit_float_is_read_exactly(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    numbers = ~codes.float().isnan()
    for actual in conversions(codes, torch.float):
        assert torch.equal(actual.isnan(), ~numbers)
        assert torch.equal(actual[numbers].view(torch.int), codes.float()[numbers].view(torch.int))


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_every_rounding_to_an_8_bit_float(dtype):
    # All signs, exponents and leading bits. Each tie is among them, and has its two neighbours.
    floats = (torch.arange(-(2**15), 2**15)[:, None] * 2**16 + torch.tensor([0, 1, 0xFFFF])).int().view(torch.float)
    for actual in conversions(floats, dtype):
        assert torch.equal(actual.view(torch.uint8), floats.to(dtype).view(torch.uint8))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_conversions_to_and_from_all_types(dtype):
    for other in OLDER + TYPES if dtype in SWEPT else [torch.bool, torch.long, torch.double]:
        for start, end in [(dtype, other), (other, dtype)] if other != dtype else []:
            source = sample(start)
            if start not in UNSIGNED and not end.is_floating_point and not end.is_complex:
                source = (sample(torch.float).abs() * 20).to(start)  # Beyond an integer's range, C++ leaves it open.
            for actual in conversions(source, end):
                assert_same(actual, source.to(end))


def test_the_upper_half_of_uint64_converts_with_one_rounding():
    ties = [2**63 + 2**39, 2**63 + 2**39 + 1, 2**63 + 2**10, 2**63 + 2**10 + 1, 2**64 - 1]
    integers = torch.tensor(ties, dtype=torch.uint64)
    floats = torch.tensor([0.9, 2.0**63, 1e19, 1.8e19], dtype=torch.double)
    for source, dtype in [(integers, torch.float), (integers, torch.double), (floats, torch.uint64)]:
        for actual in conversions(source, dtype):
            assert_same(actual, source.to(dtype))


def test_promotion():
    model = relight.load(saved(scripted("torch.promote_types(x.dtype, y.dtype)")), opt_level=0)
    code_of = scripted("x.dtype", "x")
    for x in (torch.empty(1, dtype=dtype) for dtype in TYPES):
        for y in (torch.empty(1, dtype=dtype) for dtype in OLDER + TYPES):
            try:
                expected = code_of(torch.empty(1, dtype=torch.promote_types(x.dtype, y.dtype)))
            except RuntimeError:
                with pytest.raises(relight.Error, match="promotion of"):
                    model(x, y)
            else:
                assert model(x, y) == model(y, x) == expected


# Operators. Each row runs in PyTorch for at least one of the types.

ROWS = """
x.clone(), x.t().contiguous(), x.reshape(3, 8)[1:, ::2], x.flip(0), x.roll(1, 1), x.repeat(2, 1), x.diagonal()
torch.cat([x, y], 1), torch.stack([x, y]), x.diag_embed(), torch.constant_pad_nd(x, [1, 2], 2.0)
x[torch.tensor([3, 0])], x.index_select(1, torch.tensor([5, 5]))
x.index_put([torch.tensor([2, 0])], y[:2])
x.index_copy(0, torch.tensor([2]), y[:1]), x.index_fill(1, torch.tensor([0]), 2), x.masked_fill(x == y[0], 1)
x.masked_select(x != y[0])
x.select_scatter(y[0], 0, 1), x.clone().copy_(y[1]), x.clone().fill_(3), x.clone().zero_()
torch.where(torch.arange(6) > 2, x, y)
torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 4), x.new_full([2], 2)
x == y, x != y, x == x[0], x == -1, torch.equal(x, x), torch.equal(x, y), x.isnan(), x.is_signed()
x.all(), x.any(1), x.count_nonzero()
x.isfinite(), x.isinf(), x.isclose(y)
x.nonzero()
x * y
x * 3, x * 0.5, x * 1j
x * y.half()
x + y, x - y, -x, 2 - x, x.addcmul(x, y), x.sgn()
x.abs()
x / y, x.sqrt(), x.log(), x.reciprocal(), x.sigmoid(), x.copysign(-1), x.signbit(), x.angle(), x.floor()
x & y, x | y, x ^ 5
x.sum(), x.prod(0), x.cumsum(1), x.nansum()
x.sum(0, dtype=torch.double), x.logsumexp(1)
x.softmax(1, dtype=torch.double) if not x.is_complex() else x
x.sort(), x.argsort(0, True), torch._unique2(x)[0]
torch.fft.fft(x[1:]).abs()
x.conj().resolve_conj(), x.real
x.imag, torch.view_as_real(x), torch.view_as_complex(torch.view_as_real(y)), torch.complex(x.real, y.imag)
x.tril(), x.var(), x.norm()
torch.conv1d(x[None], y[:, None, :2], groups=4)
x @ y.t(), torch.nn.functional.linear(x, y)
torch.embedding(x, torch.tensor([1, 1, 3]))
x.chalf(), x.float_power(2), float(x[0, 2].double()), bool(x[0, 1]), x[0, 3].item()
float(x[0, 2])
""".strip().splitlines()


def tolerance_of(dtype):
    """PyTorch rounds complex32 after each step of an operator."""
    return 1e-2 if dtype == torch.complex32 else 1e-5


@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_results_are_those_of_pytorch(row):
    module = scripted(row)
    models = [relight.load(saved(module), opt_level=level) for level in range(3)]
    has_run = False
    for dtype in SWEPT:
        x, y = sample(dtype), sample(dtype, 1)
        try:
            with torch.jit.optimized_execution(False):
                expected = module(x, y)
        except RuntimeError:
            continue
        has_run = True
        for model in models:
            assert_same(model(x, y), expected, tolerance_of(dtype))
    assert has_run


@pytest.mark.parametrize("dtype", UNSIGNED, ids=str)
def test_arithmetic_that_pytorch_lacks_is_unsigned(dtype):
    x, y = sample(dtype), sample(dtype, 1).flatten().roll(1).view(4, 6)
    a, b = x.numpy(), y.numpy()
    b[b == 0] = 3
    b[3] >>= 9
    data = saved(
        scripted("x < y, x >= y, x.minimum(y), x.maximum(y), x // y, x % y, x >> 3, x + y, x - y, ~x, x.abs()")
    )
    expected = a < b, a >= b, np.minimum(a, b), np.maximum(a, b), a // b, a % b, a >> 3, a + b, a - b, ~a, a
    for level in (0, 2):
        for actual, wanted in zip(relight.load(data, opt_level=level)(a, b), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize(
    ("row", "dtype", "message"),
    [
        ("x.max()", torch.uint64, "not defined for UInt64"),
        ("x.argmin(1)", torch.uint64, "not defined for UInt64"),
        ("x.cummax(1)", torch.uint64, "not defined for UInt64"),
        ("x.scatter_reduce(0, torch.tensor([[0]]), y, 'amax')", torch.uint64, "not defined for UInt64"),
        ("x.gcd(y)", torch.uint64, "not defined for UInt64"),
        ("int(x[0, 2])", torch.uint64, "overflow"),
        ("x * y.int()", torch.uint16, "promotion of"),
        ("x * y.float()", torch.float8_e5m2, "promotion of"),
        ("torch.full_like(x, 70000)", torch.uint16, "overflow"),
        ("torch.full_like(x, 500)", torch.float8_e4m3fn, "overflow"),
        ("torch.full_like(x, float('inf'))", torch.float8_e4m3fn, "overflow"),
        ("torch.full_like(x, -2.0)", torch.float8_e8m0fnu, "overflow"),
    ],
)
def test_what_pytorch_refuses_and_would_be_wrong_raises(row, dtype, message):
    module, x = scripted(row), sample(dtype)
    with pytest.raises(RuntimeError):
        module(x, x)
    for level in (0, 2):
        with pytest.raises(relight.Error, match=message):
            relight.load(saved(module), opt_level=level)(x, x)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.randn(16, 32).to(torch.float8_e4m3fn))
        self.register_buffer("scales", torch.rand(1, 16))
        self.register_buffer("bias", torch.randn(16))

    def forward(self, x):
        rows = x.abs().amax(1, keepdim=True) / 448
        a, b, one = (x / rows).to(torch.float8_e4m3fn), self.weight.t(), rows[0, 0]
        whole = nn.functional.ScalingType.TensorWise
        return (
            torch._scaled_mm(a, b, rows, self.scales, self.bias, out_dtype=torch.float),
            torch._scaled_mm(a, b, one, one, scale_result=one, out_dtype=torch.float8_e5m2),
            nn.functional.scaled_mm(a, b, one, whole, one, whole, output_dtype=torch.float),
            (self.weight.view(torch.uint8) & 0x7F).view(torch.float8_e4m3fnuz),
        )


def exported(module, *inputs):
    file = io.BytesIO()
    torch.export.save(torch.export.export(module, inputs), file)
    return file.getvalue()


def test_scaled_products():
    torch.manual_seed(0)
    module, x = Scaled(), torch.randn(5, 32)
    data = exported(module, x)
    assert_same(relight.load(data, opt_level=0)(x), module(x), 1e-4)
    assert_same(run_compiled(relight.load(data), x), module(x), 1e-4)


# Files and arrays.


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        for number, dtype in enumerate(TYPES):
            self.register_buffer(f"buffer{number}", sample(dtype))

    def forward(self, rows, same):
        return *(buffer.index_select(0, rows) for buffer in self.buffers()), same.clone()


@pytest.mark.parametrize("is_exported", [False, True])
def test_archives_are_read_and_written(is_exported):
    module, inputs = Holder(), (torch.tensor([3, 0]), sample(torch.uint32))
    model = relight.load(exported(module, *inputs) if is_exported else saved(torch.jit.trace(module, inputs)))
    assert_same(model(*inputs), module(*inputs))
    model.save(again := io.BytesIO())
    assert_same(torch.jit.load(io.BytesIO(again.getvalue()))(*inputs), module(*inputs))


def test_results_without_pytorch_are_arrays_or_widen_to_them():
    module, rows = Holder(), torch.tensor([0])
    inputs = rows, sample(torch.uint64)
    results = relight.load(saved(torch.jit.trace(module, inputs)))(*(each.numpy() for each in inputs))
    for actual, expected in zip(results, module(*inputs), strict=True):
        assert isinstance(actual, np.ndarray) == (expected.dtype in UNSIGNED)
        assert_same(torch.from_dlpack(actual), expected)
        wide = expected.dtype if expected.dtype in UNSIGNED else torch.cfloat if expected.is_complex() else torch.float
        np.testing.assert_array_equal(np.asarray(actual), expected.to(wide).numpy(), strict=True)
