"""Fourier transforms and complex arithmetic in generated code, against NumPy and the interpreter."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import floats

# The edges of vectors, each radix, primes on both sides of the largest radix, and lengths that take two steps.
LENGTHS = [1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 17, 30, 31, 32, 33, 49, 61, 64, 67, 121, 134, 400, 1024, 1025, 2310, 4099]
HAS_AVX2 = "avx2" in Path("/proc/cpuinfo").read_text()


def numbers(dtype, *shape, seed=0):
    parts = np.random.default_rng(seed).standard_normal((2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def load(body, parameters="x: Tensor", weights=None, **options):
    lines = body.split("; ")
    source = "\n  ".join([f"def forward(self, {parameters}) -> Tensor:", *lines[:-1], f"return {lines[-1]}"])
    return relight.load(archive(Module(source, weights or {})), **options)


def assert_near(got, want):
    """Rounding errors of a transform are in proportion to the whole signal, and not to each element."""
    assert got.shape == want.shape
    error = 3e-6 if got.real.dtype == np.float32 else 1e-14
    np.testing.assert_allclose(got, want, rtol=error, atol=error * np.abs(want[np.isfinite(want)]).max(initial=0))


def compiled_call(model, *arguments):
    """Calls the model, all of which must be generated code."""
    with relight.profile() as profile:
        result = model(*arguments)
    assert not profile.summary()["fallbacks"]
    return result


def assert_as_interpreted(body, parameters, calls, weights=None):
    models = [load(body, parameters, weights, opt_level=level) for level in (0, 2)]
    for arguments in calls:
        want, got = models[0](*arguments), compiled_call(models[1], *arguments)
        assert got.dtype == want.dtype
        assert_near(got, want)
        assert all(size == 1 or a == b for size, a, b in zip(got.shape, got.strides, want.strides, strict=True))


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_each_transform_agrees_with_numpy_at_any_length(name, precision):
    dtype = precision if name in {"rfft", "ihfft"} else np.promote_types(precision, np.complex64)
    model = load(f"torch.fft_{name}(x, n, 1)", "x: Tensor, n: int", threads=2)
    random = np.random.default_rng(1)
    for length in [*LENGTHS, *random.integers(2, 3000, 8)]:
        for rows, given in [(2, length), (17, length + 3), (33, max(length // 3, 1))]:
            x = numbers(dtype, rows, given, seed=length)
            want = getattr(np.fft, name)(x.astype(np.promote_types(dtype, np.float64)), length)
            assert_near(model(x, int(length)), want)


@pytest.mark.parametrize(
    "isa", ["host", pytest.param("avx2", marks=pytest.mark.skipif(not HAS_AVX2, reason="no AVX2"))]
)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_transforms_take_any_dimension_of_any_layout(order, isa, monkeypatch):
    monkeypatch.setenv("RELIGHT_ISA", isa)
    body = "torch.fft_irfftn(torch.mul(torch.fft_rfftn(x, None, [2, 0], 'ortho'), 2j), [9, 12], [1, 2], 'forward')"
    shapes = [(6, 18, 20), (17, 3, 7), (2, 33, 16)]
    assert_as_interpreted(body, "x: Tensor", [[floats(*shape).transpose(order)] for shape in shapes])


@pytest.mark.parametrize("length", [40000, 65536, 65537, 3 * 7919])
def test_one_long_signal(length):
    x = floats(length)
    spectrum = compiled_call(load("torch.fft_rfft(x)"), x)
    assert_near(spectrum, np.fft.rfft(x.astype(np.float64)))
    assert spectrum[0].imag == 0
    assert_near(compiled_call(load(f"torch.fft_irfft(x, {length})"), spectrum), x)


def test_long_signals_of_any_length_share_a_few_captures():
    model = load("torch.fft_irfft(torch.mul(torch.fft_rfft(x), 2), torch.size(x, 0))")
    for length in [16000, 23456, 5001, 10007, 2 * 7919, 7 * 4099, 30011]:
        x = floats(length)
        assert_near(model(x), 2 * x)
    assert model.compile_statistics()["captures"] <= 3


def test_new_lengths_need_no_capture_and_no_code():
    model = load("torch.abs(torch.fft_rfft(torch.div(x, torch.size(x, 1)), None, -1, 'ortho'))")
    model(floats(5, 24))
    before = model.compile_statistics()
    for length in [*range(4, 140), 1021, 1500, 4099]:
        x = floats(5 + length % 19, length)
        assert_near(model(x), np.abs(np.fft.rfft(x.astype(np.float64) / length, norm="ortho")))
    after = model.compile_statistics()
    assert (after["captures"], after["kernels"]) == (before["captures"], before["kernels"])


def test_a_fourier_layer_serves_all_batches_and_pictures_with_one_capture():
    modes = "torch.slice(torch.slice({}, 2, 0, 4), 3, 0, 4)".format
    body = (
        "z = torch.fft_rfft2(torch.conv2d(x, self.lift)); mixed = torch.zeros_like(z); "
        f"low = torch.einsum('bixy,ioxy->boxy', [{modes('z')}, torch.view_as_complex(self.mix)]); "
        f"_0 = torch.copy_({modes('mixed')}, low); "
        "torch.add(torch.fft_irfft2(mixed, [torch.size(x, 2), torch.size(x, 3)]), torch.conv2d(x, self.lift))"
    )
    weights = {"lift": floats(12, 3, 1, 1), "mix": floats(12, 12, 4, 4, 2)}
    compiled, interpreted = (load(body, weights=weights, opt_level=level) for level in (2, 0))
    for x in [floats(1, 3, 16, 16), floats(2, 3, 9, 21), floats(5, 3, 34, 10)]:
        assert_near(compiled_call(compiled, x), interpreted(x))
    assert compiled.compile_statistics()["captures"] == 1


@pytest.mark.parametrize("length", [12, 15, 14, 131, 2048])
def test_a_signal_does_not_reach_its_neighbours(length):
    x = floats(4, length)
    x[0, 3], x[2] = np.nan, x[2] * 1e30
    got = load("torch.fft_rfft(x)")(x)
    assert np.isnan(got[0]).all()
    for row in (1, 2, 3):
        assert_near(got[row], np.fft.rfft(x[row].astype(np.float64)))


def test_the_frequencies_that_mirror_themselves_are_real():
    phases = load("torch.angle(torch.fft_rfft(x))")(np.array([[-3, 1], [0, 0]], np.float32))
    assert_near(phases, np.array([[np.pi, np.pi], [0, 0]]))
    spectrum = np.array([complex(1, np.nan), 1, complex(1, np.inf)], np.complex64)
    for level in (0, 2):
        assert_near(load("torch.fft_irfft(x)", opt_level=level)(spectrum), np.array([1.0, 0, 0, 0]))


@pytest.mark.parametrize(("size", "hop"), [(64, 16), (50, 20), (15, 15), (32, 1)])
def test_the_inverse_short_time_transform_gives_the_signal_back(size, hop):
    model = load(
        f"z = torch.stft(torch.pad(x, [{size // 2}, {size // 2}], 'reflect'), {size}, {hop}, None, self.window, "
        f"False, None, True); torch.istft(z, {size}, {hop}, None, self.window, True, False, None, torch.size(x, 1))",
        weights={"window": np.hamming(size).astype(np.float32) + 1},
    )
    for shape in [(2, 301), (3, 121), (2, 661)]:
        x = floats(*shape)
        assert_near(compiled_call(model, x), x)
    assert model.compile_statistics()["captures"] == 1


@pytest.mark.parametrize("level", [0, 2])
def test_windows_that_leave_a_gap_are_refused(level):
    model = load("torch.istft(z, 16, 4, None, x)", "z: Tensor, x: Tensor", opt_level=level)
    spectra = numbers(np.complex64, 9, 40)
    assert np.isfinite(model(spectra, np.ones(16, np.float32))).all()
    with pytest.raises(relight.Error, match="leave samples uncovered"):
        model(spectra, np.tile(np.array([1, 1, 1, 0], np.float32), 4))


FORMULAS = {
    "arithmetic": "torch.div(torch.sub(torch.mul(a, b), torch.mul(x, 2j)), torch.add(torch.neg(b), 3))",
    "polar": "torch.polar(torch.abs(a), torch.add(torch.angle(b), x))",
    "functions": "torch.add(torch.exp(a), torch.log(torch.mul(b, torch.sgn(a))))",
    "choice": "torch.where(torch.eq(a, torch.complex(torch.real(a), torch.abs(torch.imag(a)))), b, x)",
    "conjugates": "torch.add(torch.mul(torch.conj(a), b), torch.imag(torch.conj(b)))",
    "marked result": "torch.resolve_conj(torch.conj(torch.mul(a, b)))",
    "sums": "torch.sub(torch.mean(torch.mul(a, x), [1], True), torch.sum(b, [2], True))",
    "gather": "torch.add(torch.flip(a, [2]), torch.roll(b, [1], [1]))",
    "join": "torch.cat([torch.transpose(a, 0, 1), torch.transpose(torch.mul(b, 2), 0, 1)], 2)",
    "products": "torch.matmul(torch.transpose(a, 1, 2), torch.einsum('bik,bjk->bij', [a, torch.conj(b)]))",
    "pairs": "torch.flatten(torch.view_as_real(torch.mul(a, b)), 2)",
    "old magnitude": "torch.sum(torch.pow(torch.view_as_real(torch.mul(a, 2)), 2), [-1])",
    "rotation": "torch.view_as_real(torch.mul(torch.view_as_complex(torch.stack([x, torch.neg(x)], -1)), b))",
    "written part": "z = torch.mul(a, b); _0 = torch.mul_(torch.imag(z), x); torch.add(z, 1)",
    "written numbers": "y = torch.stack([x, x], -1); z = torch.view_as_complex(y); "
    "_0 = torch.mul_(torch.slice(z, 0, 1), 1j); torch.neg(y)",
}


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", FORMULAS)
def test_complex_arithmetic_is_compiled_whole(name, dtype):
    calls = [
        (numbers(dtype, *shape, seed=1), numbers(dtype, *shape, seed=2), numbers(dtype, *shape, seed=3).real.copy())
        for shape in [(2, 3, 16), (3, 5, 37), (2, 17, 1)]
    ]
    turned = [np.asfortranarray(tensor) for tensor in calls[1]]
    assert_as_interpreted(FORMULAS[name], "a: Tensor, b: Tensor, x: Tensor", [*calls, turned])


@pytest.mark.parametrize("product", ["x, weight", "weight, torch.transpose(x, 0, 1)"])
def test_complex_weights_multiply_from_either_side(product):
    body = f"weight = torch.view_as_complex(self.weight); torch.matmul({product})"
    calls = [[numbers(np.complex64, rows, 19)] for rows in (3, 40)]
    assert_as_interpreted(body, "x: Tensor", calls, {"weight": floats(19, 19, 2)})


def test_a_sum_over_a_batch_of_one_follows_a_transform():
    body = (
        "y = torch.fft_irfft(x, 2); z = torch.expand_as(torch.sum(torch.mul(y, 1j), [0], True), y); "
        "torch.fft_fft(torch.abs(z), None, 0)"
    )
    assert_as_interpreted(body, "x: Tensor", [[numbers(np.complex64, rows, 2, 1)] for rows in (1, 3)])


def test_a_conjugated_view_outlives_its_region():
    model = load("z = torch.conj(torch.mul(x, 2)); n = len(torch.nonzero(torch.abs(z))); torch.mul(z, n)")
    x = numbers(np.complex64, 5)
    assert_near(model(x), np.conj(x) * 10)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", ["abs", "angle", "exp", "log"])
def test_functions_keep_infinities_and_the_ends_of_the_range(name, dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.tiny, np.sqrt(limits.tiny) / 9, 0.7, 1.9, np.inf, np.nan]
    sizes += [] if name == "exp" else [np.sqrt(limits.max) * 9, limits.max / 2]
    parts = [sign * float(size) for size in sizes for sign in (1, -1)]
    x = np.array([*itertools.starmap(complex, itertools.product(parts, parts))], dtype)
    with np.errstate(all="ignore"):
        want = getattr(np, name)(x)
    got = compiled_call(load(f"torch.{name}(x)"), x)
    error = 8 * limits.eps
    np.testing.assert_allclose(got.real, want.real, rtol=error, atol=error if name == "log" else 0)
    np.testing.assert_allclose(got.imag, want.imag, rtol=error, atol=limits.tiny)
