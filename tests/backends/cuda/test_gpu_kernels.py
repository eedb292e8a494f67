"""Reductions, transposes, scans, sorts and selections on a GPU, against the CPU's operators."""

import os

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import floats

pytestmark = pytest.mark.usefixtures("gpu")

SPECIAL = np.float32([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45])
DTYPES = ["float32", "float64", "float16", "int64", "int32", "int8", "uint8", "uint32", "uint64", "bool"]
NMS = "ops.torchvision.nms(x[0], x[1], {})"


def load(expression, **options):
    """`expression` reads its arguments as `x[0]` and so on, and may give several tensors."""
    return relight.load(archive(f"def forward(self, x: List[Tensor]) -> Any:\n  return {expression}"), **options)


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def on_gpu(expression, *x, level=2):
    return as_list(load(expression, device="cuda", opt_level=level)(list(x)))


def check(expression, *x, tolerance=0, level=2):
    """Without a tolerance, even the signs of zeros must be the CPU's."""
    expected = as_list(load(expression, opt_level=0)(list(x)))
    for got, want in zip(on_gpu(expression, *x, level=level), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
        if not tolerance:
            np.testing.assert_array_equal(got, want)
            np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


def with_ties(*shape, dtype="float32"):
    """Each value occurs several times, and the extremes of the type are among them."""
    random = np.random.default_rng(1)
    count = max(np.prod(shape) // 4, 2)
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        pool = np.append(
            random.integers(limits.min, limits.max, count, dtype), np.array([limits.min, limits.max], dtype)
        )
    else:
        pool = np.append(floats(count), SPECIAL).astype(dtype) if dtype != "bool" else np.array([False, True])
    return random.choice(pool, shape)


def boxes(count, dtype="float32"):
    random = np.random.default_rng(2)
    corners = random.integers(0, 60, (count, 2))
    return np.hstack([corners, corners + random.integers(0, 30, (count, 2))]).astype(dtype)


@pytest.fixture
def count_for(calls_of):
    """Gives the simulator's counts for the first call of a model on tensors that are on the GPU."""

    def measure(expression, x, *names, level=2):
        model = load(expression, device="cuda", opt_level=level)
        tensors = [relight.Tensor(array).to("cuda") for array in x]
        return calls_of(lambda: model(tensors), *names)

    return measure


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((40000,), 0),
        ((3, 9001), 1),
        ((70, 12), 1),
        ((3000, 3), 0),
        ((700, 40), 0),
        ((2, 300, 37), 1),
        ((3, 20, 2), 1),
        ((17, 9000), 0),
    ],
)
def test_reductions_along_rows_and_columns(shape, dim):
    x = floats(*shape)
    check(f"(torch.log_softmax(x[0], {dim}), torch.var(x[0], [{dim}]), torch.sum(x[0], [{dim}]))", x, tolerance=1e-4)
    check(f"(torch.argmin(x[0], {dim}), torch.any(torch.gt(x[0], 3.5), {dim}))", x)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8"])
def test_long_reductions_of_other_types(dtype):
    x = (floats(1100, 48) * 3).round().astype(dtype)
    check("(torch.sum(x[0]), torch.sum(x[0], [0]), torch.amax(x[0], [0]), torch.amin(x[0], [1]))", x)


def test_reductions_over_dimensions_that_lie_apart():
    x = floats(30, 5, 20, 12).round()
    check("(torch.sum(x[0], [0, 2, 3]), torch.sum(x[0], [0, 2]), torch.amax(torch.slice(x[0], 3, 1), [0, 1, 3]))", x)


def test_a_nan_in_any_part_reaches_the_extreme():
    x = floats(3, 20000)
    x[0, 0] = x[1, -1] = np.nan
    check("torch.max(x[0], 1)", x)


def test_a_long_sum_takes_a_second_launch_and_a_short_one_none(count_for):
    assert count_for("torch.sum(x[0])", [floats(100000)], "cuLaunchKernel") == [2]
    assert count_for("torch.sum(x[0])", [floats(4000)], "cuLaunchKernel") == [1]


@pytest.mark.parametrize("shape", [(70, 45), (2, 700, 3), (3, 9, 300)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "bool"])
def test_transposes(shape, dtype):
    x = with_ties(*shape, dtype=dtype)
    check("torch.contiguous(torch.transpose(x[0], -1, -2))", x)
    turned = np.ascontiguousarray(x.swapaxes(-1, -2)[..., ::-1])
    check("torch.where(torch.lt(x[1], torch.transpose(x[0], -1, -2)), x[1], torch.transpose(x[0], -1, -2))", x, turned)


def test_more_transposed_operands_than_shared_memory_holds():
    terms = "x[0]"
    for number in range(1, 8):
        terms = f"torch.add({terms}, torch.t(x[{number}]))"
    check(terms, *(floats(40, 40, seed=seed).astype("float64") for seed in range(8)))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_copies_into_views(dtype):
    x = (floats(130, 144) * 9).astype("int8").astype(dtype)
    for view in ["torch.t({})", "torch.slice({}, 1, 0, 128)", "torch.slice({}, 1, 1, 129)"]:
        source = np.ascontiguousarray(load(view.format("x[0]"))([x])[::-1])
        got, want = x.copy(), x.copy()
        expression = f"torch.copy_({view.format('x[0]')}, x[1])"
        load(expression, device="cuda", opt_level=0)([got, source])
        load(expression, opt_level=0)([want, source])
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("expression", "launches"),
    [
        ("torch.constant_pad_nd(x[0], [1, 2, 3, 1], 7.)", 1),
        ("torch.cat([x[0], torch.neg(x[1]), torch.slice(x[0], 1, 2)], 1)", 1),
        ("torch.stack([x[0], x[1], x[0], x[1], x[0], x[1], x[0], x[1], x[0], x[1]], -1)", 2),
    ],
)
def test_separate_parts_of_a_tensor_share_a_launch(count_for, expression, launches):
    x = [floats(2, 30, 7), floats(2, 30, 7, seed=1)]
    check(expression, *x)
    assert count_for(expression, x, "cuLaunchKernel") == [launches]


def test_parts_that_overlap_are_written_in_turn():
    expression = "torch.copy_(torch.slice(y, 2, 3), x[1]), torch.copy_(torch.slice(y, 2, 0, 4), x[2]), y"
    source = f"def forward(self, x: List[Tensor]) -> Any:\n  y = torch.neg(x[0])\n  return ({expression})"
    x = [floats(9, 30, 7), floats(9, 30, 4, seed=1), floats(9, 30, 4, seed=2)]
    _, _, y = relight.load(archive(source), device="cuda")(x)
    np.testing.assert_array_equal(y, np.concatenate([x[2], x[1][..., 1:]], -1))


def test_a_vector_of_any_length_moves_16_bytes_at_a_time(count_for):
    for dtype, lanes in [("float32", 4), ("float16", 8)]:
        x = floats(16384 + 3).astype(dtype)
        check("torch.neg(x[0])", x)
        assert count_for("torch.neg(x[0])", [x], "requests")[0] < 2.2 * x.size / lanes / 32


def test_a_depthwise_convolution_pads_and_sums_and_leaves_its_filters_alone(calls_of):
    source = """
        def forward(self, x: Tensor) -> Tensor:
          return torch.conv2d(x, self.filters, None, [1, 1], [1, 1], [1, 1], 32)
        """
    contents = archive(Module(source, {"filters": floats(32, 1, 3, 3)}))
    model, x = relight.load(contents, device="cuda"), floats(2, 14, 14, 32).transpose(0, 3, 1, 2)
    assert calls_of(lambda: model(x), "kernels") == [2]
    np.testing.assert_allclose(model(x), relight.load(contents, opt_level=0)(x), atol=1e-5)


def test_rows_are_gathered_as_vectors(count_for):
    x = [floats(50, 128), np.arange(200) % 50]
    check("torch.embedding(x[0], x[1])", *x)
    assert count_for("torch.embedding(x[0], x[1])", x, "requests") == [200 * 3]  # An index, a load and a store.


@pytest.mark.parametrize(
    ("expression", "shape"),
    [
        ("torch.contiguous(torch.t(x[0]))", (128, 96)),
        ("torch.contiguous(torch.t(torch.tanh(x[0])))", (2048, 4)),
        ("torch.add(x[0], torch.t(x[0]))", (96, 96)),
        ("torch.sum(x[0], [0])", (200, 256)),
        ("torch.softmax(x[0], 1)", (2, 100, 64)),
        ("torch.mean(x[0], [1])", (512, 16)),
        ("torch.cumsum(x[0], 0)", (128, 64)),
    ],
)
def test_neighbouring_threads_touch_neighbouring_memory(count_for, expression, shape):
    requests, uncoalesced = count_for(expression, [floats(*shape)], "requests", "uncoalesced")
    assert requests > 0
    assert uncoalesced == 0


@pytest.mark.parametrize("shape", [(1,), (41, 7), (9, 100), (3, 700), (2, 5000)])
def test_scans(shape):
    check("(torch.cumsum(x[0], -1), torch.cumprod(x[0], -1))", with_ties(*shape, dtype="int64"))
    check("(torch.cumsum(x[0], -1), torch.logcumsumexp(x[0], -1))", floats(*shape), tolerance=1e-6)
    x = np.minimum(floats(*shape).round(), 0)
    x.flat[x.size * 2 // 3] = np.nan
    check("torch.cummax(x[0], -1)", x)
    check("torch.cummin(x[0], 0)", with_ties(*shape))


def test_scans_of_extreme_numbers():
    check("torch.cumprod(x[0], 0)", np.arange(600, dtype="float32"))
    x = np.float32([[-np.inf, -np.inf, 1, np.inf, np.inf, 2], [0, np.nan, np.inf, 1, 2, 3]])
    check("torch.logcumsumexp(x[0], 1)", x, tolerance=1e-6, level=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorts_of_each_type(dtype):
    x = with_ties(5, 90, dtype=dtype)
    check("(torch.argsort(x[0], 1), torch.argsort(x[0], 1, True))", x)


@pytest.mark.parametrize("shape", [(3, 1), (700, 3), (2048,), (2, 2049), (10300,)])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_sorts_of_each_length(shape, dtype):
    check("torch.sort(x[0], -1, True)", with_ties(*shape, dtype=dtype))


@pytest.mark.parametrize("level", [0, 2])
def test_operators_that_sort(level):
    x = with_ties(40, 6, 5)
    for expression in ["torch.sort(x[0], 0)", "torch.kthvalue(x[0], 3, 1)", "torch.nanmedian(x[0], 0)"]:
        check(expression, x, level=level)


@pytest.mark.parametrize(("length", "count"), [(30, 4), (4100, 1), (9000, 512), (6200, 700), (6200, 3000)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_topk_gives_the_start_of_the_stable_order(length, count, dtype):
    x = with_ties(2, length, dtype=dtype)
    largest = dtype == "float32"
    expected = load(f"torch.sort(x[0], 1, {largest})")([x])
    for got, want in zip(on_gpu(f"torch.topk(x[0], {count}, 1, {largest})", x), expected, strict=True):
        np.testing.assert_array_equal(got, want[:, :count])


@pytest.mark.parametrize("dtype", ["float32", "uint64", "int8"])
def test_searches(dtype):
    rows, values = np.sort(with_ties(3, 40, dtype=dtype)), with_ties(3, 50, dtype=dtype)
    check("(torch.searchsorted(x[0], x[1]), torch.bucketize(x[1], torch.select(x[0], 0, 1), right=True))", rows, values)


def test_a_long_range_is_made_on_the_gpu(count_for):
    """A scatter numbers its sources, to keep the last one for each place."""
    expression, x = "torch.scatter(x[0], 0, x[1], x[2])", [floats(9), np.arange(66000) % 9, floats(66000)]
    check(expression, *x, level=0)
    assert count_for(expression, x, "uploaded", level=0)[0] < 1000


@pytest.mark.parametrize("shape", [(), (5,), (7, 9), (3, 20, 11), (50, 130)])
@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_nonzero(shape, dtype):
    x = np.where(floats(*shape) > 0.5, with_ties(*shape, dtype=dtype), np.zeros((), dtype))
    for variant in [x, x.T, np.zeros_like(x), np.ones_like(x)]:
        check("torch.nonzero(x[0])", variant)


@pytest.mark.parametrize("level", [0, 2])
def test_masks(level):
    x = floats(30, 20)
    check("torch.masked_select(x[0], torch.gt(x[0], 1))", x, level=level)
    check("torch.index(x[0], [torch.lt(torch.select(x[0], 1, 0), 0)])", x, level=level)


@pytest.mark.parametrize(("count", "dtype"), [(1, "float32"), (33, "float16"), (200, "float64"), (1100, "float32")])
def test_suppression(count, dtype):
    for threshold in [0.25, 0.5]:
        check(NMS.format(threshold), boxes(count, dtype), with_ties(count))


def test_suppression_refuses_what_the_cpu_does():
    with pytest.raises(relight.Error, match="4 floating-point coordinates"):
        load(NMS.format(0.5), device="cuda")([boxes(5), floats(4)])


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize(
    ("expression", "counts"),
    [
        ("torch.cumsum(x[1], 0)", 0),
        ("torch.sort(x[0], 0)", 0),
        ("torch.topk(x[1], 5)", 0),
        ("torch.median(x[0], 1)", 0),
        ("torch.bucketize(x[0], x[1])", 0),
        ("ops.torchvision.roi_align(torch.view(x[0], [1, 4, 9, 11]), x[2], 1., 2, 2, 0, False)", 0),
        ("torch.nonzero(x[0])", 1),
        ("torch.masked_select(x[1], torch.gt(x[1], 0))", 1),
        (NMS.format(0.5), 1),
    ],
)
def test_the_host_reads_only_counts(count_for, expression, counts, level):
    x = [boxes(99), floats(99), np.float32([[0, 1, 1, 6, 7]])]
    assert count_for(expression, x, "downloaded", level=level) == [8 * counts]


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_empty_tensors(shape):
    x = [np.zeros(shape, "float32"), boxes(0), floats(0)]
    expression = """(torch.cumsum(x[0], 1), torch.argsort(x[0]), (torch.topk(x[0], 0))[1], torch.nonzero(x[0]),
      ops.torchvision.nms(x[1], x[2], 0.5))"""
    results = load(expression, device="cuda")(x)
    assert [(y.shape, y.dtype) for y in results] == [(y.shape, y.dtype) for y in load(expression)(x)]


@pytest.mark.parametrize(("samples", "aligned"), [(2, False), (-1, True)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_roi_align(samples, aligned, dtype):
    images = floats(2, 9, 11, 5).astype(dtype).transpose(0, 3, 1, 2)
    regions = np.hstack([np.arange(12)[:, None] % 2, boxes(12) - 12.3]).astype(dtype)
    regions[0, 3:] = regions[0, 1:3] - 1
    expression = f"ops.torchvision.roi_align(x[0], x[1], 0.25, 3, 2, {samples}, {aligned})"
    for layout in [images, images.copy()]:
        check(expression, layout, regions, tolerance=1e-5)
    regions[5, 0] = 2
    with pytest.raises(relight.Error, match="region 5 is in image 2"):
        load(expression, device="cuda")([images, regions])


@pytest.mark.parametrize("expression", ["torch.mul(x[0], 2)", "torch.sum(x[0], [0])", "torch.cumsum(x[0], 1)"])
def test_more_rows_than_a_grid_has_along_y(expression):
    check(expression, np.arange(66000 * 2).reshape(66000, 2)[:, ::-1].copy())


@pytest.mark.skipif(not os.environ.get("RELIGHT_WHOLE_SUITES"), reason="it takes 2 GB")
def test_elements_beyond_two_to_the_31():
    x = np.lib.stride_tricks.as_strided(np.zeros(2**31 + 2**27, "uint8"), (17, 64), (2**27, 1))
    x[:] = with_ties(17, 64, dtype="uint8")
    parts = ["torch.neg(x[0])", "torch.sum(x[0], [0])", "torch.contiguous(torch.t(x[0]))", "torch.argsort(x[0], 0)"]
    check(f"({', '.join(parts)}, torch.index_select(x[0], 0, x[1]))", x, np.int64([16, 0]))
