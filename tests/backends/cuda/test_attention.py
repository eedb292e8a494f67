"""Attention on a GPU, against the CPU's reference. CTest also runs this on a simulated sm_75."""

import os

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import floats

# The number of each element type, the precision that it runs under, and the error that its rounding may cause.
KINDS = {"half": (5, "f32", 3e-3), "bfloat16": (15, "f32", 3e-2), "tf32": (6, "tf32", 5e-3), "float": (6, "f32", 1e-5)}
every_kind = pytest.mark.parametrize("kind", KINDS)
pytestmark = pytest.mark.usefixtures("gpu")

SDPA = "torch.scaled_dot_product_attention"
PLAIN = f"{SDPA}(q, k, v)"
MASKED = f"{SDPA}(q, k, v, x[3])"
CAUSAL = f"{SDPA}(q, k, v, None, 0., True)"
GROUPED = f"{SDPA}(q, k, v, enable_gqa=True)"


def source_for(expression, kind):
    dtype = KINDS[kind][0]
    return f"""
    def forward(self, x: List[Tensor]) -> Tensor:
      q, k, v = (torch.to(x[0], {dtype}), torch.to(x[1], {dtype}), torch.to(x[2], {dtype}))
      return torch.to({expression}, 6)
    """


def operands(batch, queries, keys, depth, width=None):
    sizes = [(queries, depth), (keys, depth), (keys, width or depth)]
    return [floats(*batch, *size, seed=seed) for seed, size in enumerate(sizes)]


def check(expression, kind, *calls, level=2):
    _, precision, error = KINDS[kind]
    data = archive(source_for(expression, kind))
    model = relight.load(data, device="cuda", precision=precision, opt_level=level)
    reference = relight.load(data, opt_level=0)
    for x in calls:
        np.testing.assert_allclose(model(x), reference(x), rtol=error, atol=error)


def on_gpu(arrays):
    return [relight.Tensor(array).to("cuda") for array in arrays]


def halves(arrays):
    return on_gpu(array.astype(np.float16) for array in arrays)


@pytest.fixture
def counts_for(calls_of):
    """Calls a model that takes its operands in their own type, and gives the simulator's counts of these names."""

    def count(expression, x, *names, precision="f32"):
        source = f"def forward(self, x: List[Tensor]) -> Tensor:\n  q, k, v = (x[0], x[1], x[2])\n  return {expression}"
        model = relight.load(archive(source), device="cuda", precision=precision)
        return calls_of(lambda: model(x), *names)

    return count


@every_kind
def test_lengths_around_the_tiles(kind):
    lengths = [(2, 2), (16, 64), (17, 65), (64, 31), (67, 128), (3, 129), (70, 600)]
    check(PLAIN, kind, *(operands((2,), queries, keys, 32) for queries, keys in lengths))


@every_kind
@pytest.mark.parametrize(("depth", "width"), [(3, 5), (40, 40), (80, 96), (128, 24), (256, 256), (16, 300)])
def test_head_sizes(kind, depth, width):
    check(PLAIN, kind, operands((), 19, 70, depth, width))


@pytest.mark.parametrize("expression", [PLAIN, CAUSAL])
def test_what_does_not_fit_the_kernel_becomes_products(expression):
    check(expression, "half", operands((1, 1), 9, 11, 264))
    check(
        expression.replace("q, k, v", "torch.to(q, 7), torch.to(k, 7), torch.to(v, 7)"),
        "float",
        operands((1, 1), 9, 11, 8),
    )


@every_kind
def test_operands_of_any_layout(kind):
    crossed = "torch.transpose(q, 0, 1), torch.transpose(k, 1, 2), torch.slice(v, 2, 1, 33)"
    key, value = floats(2, 16, 70, seed=1), floats(2, 70, 40, seed=2)
    check(f"{SDPA}({crossed})", kind, [floats(20, 2, 16), key, value], [floats(130, 2, 16), key, value])


@every_kind
@pytest.mark.parametrize("keys", [70, 300])
def test_masks_and_rows_that_see_nothing(kind, keys):
    x = operands((2, 2), 20, keys, 16)
    bias = floats(2, 1, 20, keys, seed=3)
    bias[0, 0, 0] = -np.inf
    bias[0, 0, 1, :-1] = -np.inf
    bias[0, 0, 2, 1:] = -np.inf
    bias[0, 0, 3] = np.finfo(np.float32).min  # It hides the scores, but not the keys.
    check(MASKED, kind, [*x, bias], [*x, bias > 0], [*x, bias[:, :, 4:5]])


def test_a_bias_of_half_precision():
    check(MASKED, "half", [*operands((2, 2), 20, 70, 16), floats(20, 70).astype(np.float16)])


@pytest.mark.parametrize("kind", ["tf32", "float"])
@pytest.mark.parametrize("fill", ["-10000.", "-inf"])
def test_attention_that_is_spelled_out(kind, fill):
    scores = f'torch.masked_fill(torch.div(torch.matmul(q, torch.transpose(k, 1, 2)), 4), x[3], float("{fill}"))'
    calls = [[*operands((2,), 20, keys, 16), floats(20, keys) > 0] for keys in (70, 300)]
    for x in calls:
        x[3][5] = x[3][:, 7] = True
        x[1][0, 7] = np.nan  # A mask that replaces scores hides this.
    check(f"torch.matmul(torch.softmax({scores}, -1), v)", kind, *calls)


@every_kind
@pytest.mark.parametrize("width", [16, 24])
def test_causal(kind, width):
    check(
        CAUSAL, kind, *(operands((1, 2), *lengths, 16, width) for lengths in [(5, 5), (150, 150), (140, 70), (30, 300)])
    )


@every_kind
@pytest.mark.parametrize("keys", [70, 300])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity(kind, keys, special):
    q, k, v = operands((4,), 20, keys, 16)
    bias = np.zeros((4, 20, keys), np.float32)
    q[0, 3, 5] = k[1, keys - 1, 5] = v[2, 9, 5] = bias[3, 3, 9] = special
    check(MASKED, kind, [q, k, v, bias])


@pytest.mark.parametrize("batch", [(1, 2), (2,)])
def test_a_causal_mask_hides_the_nan_of_a_later_key_only_where_pytorch_fuses(batch):
    q, k, v = operands(batch, 150, 140, 16)
    k[..., 0, 100, :] = np.nan
    check(CAUSAL, "half", [q, k, v])


@every_kind
@pytest.mark.parametrize(("queries", "keys"), [(1, 300), (30, 30)])
def test_grouped_heads(kind, queries, keys):
    _, k, v = operands((2, 2), queries, keys, 16)
    x = [floats(2, 6, queries, 16), k, v, floats(2, 6, queries, keys)]
    check(f"{SDPA}(q, k, v, x[3], enable_gqa=True)", kind, x)
    check(f"{SDPA}(q, k, v, None, 0., True, enable_gqa=True)", kind, x)


@pytest.mark.parametrize("level", [0, 1])
def test_outside_a_region(level):
    check(CAUSAL, "half", operands((1, 2), 20, 20, 16), level=level)


@pytest.mark.skipif(os.environ.get("RELIGHT_WHOLE_SUITES") != "1", reason="it takes long on the simulator")
def test_more_heads_than_the_second_dimension_of_a_grid_could_hold():
    x = [floats(66_000, 1, 1), floats(66_000, 2, 1, seed=1), floats(66_000, 2, 1, seed=2)]
    check(PLAIN, "half", x)


@pytest.mark.parametrize(("expression", "batch"), [(PLAIN, (1, 1)), (CAUSAL, (1, 1)), (CAUSAL, ())])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_memory_is_linear_in_the_length(counts_for, expression, batch, dtype):
    for length in [128, 512]:
        x = [array.astype(dtype) for array in operands(batch, length, length, 16)]
        peak, written = counts_for(expression, on_gpu(x), "peak bytes", "bytes written")
        result_bytes = x[0].nbytes
        assert written == result_bytes
        assert peak < 1.1 * result_bytes


def test_the_parts_of_a_long_sequence_take_far_less_than_its_scores(counts_for):
    (peak,) = counts_for(CAUSAL, halves(operands((1, 1), 2048, 2048, 16)), "peak bytes")
    assert peak < 2048 * 2048 * 2 / 10


def test_a_causal_mask_saves_nearly_half_the_reads(counts_for):
    x = halves(operands((1, 1), 512, 512, 16))
    assert counts_for(CAUSAL, x, "bytes read")[0] < 0.7 * counts_for(PLAIN, x, "bytes read")[0]


REPEATED = "torch.reshape(torch.expand(torch.unsqueeze({}, 2), [-1, -1, 4, -1, -1]), [1, 8, -1, 64])"


@pytest.mark.parametrize(
    "expression",
    [
        GROUPED,
        f"{SDPA}(q, {REPEATED.format('k')}, {REPEATED.format('v')})",
        f"{SDPA}(torch.to(q, 6), torch.to(k, 6), torch.to(v, 6), enable_gqa=True)",
    ],
)
def test_a_decoder_reads_its_cache_once_and_in_its_own_type(counts_for, expression):
    x = [floats(1, 8, 1, 64), *operands((1, 2), 1, 1024, 64)[1:]]
    cache_bytes = 2 * (x[1].size + x[2].size)
    read, written = counts_for(expression, halves(x), "bytes read", "bytes written")
    assert cache_bytes < read < 1.3 * cache_bytes
    assert written < 0.05 * cache_bytes
    check(expression, "half", x)


@pytest.mark.parametrize(
    "write",
    ["torch.copy_(torch.narrow({}, 2, at, 1), {})", "torch.index_copy_({}, 2, torch.full([1], at, dtype=4), {})"],
)
def test_a_step_writes_only_its_own_token_to_the_cache(calls_of, write):
    source = f"""
    def forward(self, q: Tensor, k: Tensor, v: Tensor, at: int) -> Tensor:
      _0 = ({write.format("self.keys", "k")}, {write.format("self.values", "v")})
      keys, values = (torch.narrow(self.keys, 2, 0, at + 1), torch.narrow(self.values, 2, 0, at + 1))
      return {SDPA}(q, keys, values, enable_gqa=True)
    """.replace("at + 1", "torch.add(at, 1)")
    _, keys, values = (array.astype(np.float16) for array in operands((1, 2), 1, 1024, 64))
    data = archive(Module(source, {"keys": keys, "values": values}))
    model, reference = relight.load(data, device="cuda"), relight.load(data, opt_level=0)

    def step(at):
        x = [floats(1, heads, 1, 64, seed=at + i).astype(np.float16) for i, heads in enumerate([8, 2, 2])]
        np.testing.assert_allclose(model(*x, at), reference(*x, at), rtol=3e-3, atol=3e-3)

    for at in range(1000, 1004):
        step(at)
    read, *moved = calls_of(lambda: step(1004), "bytes read", "bytes written", "copied", "uploaded", "downloaded")
    assert read < 1.3 * (keys.nbytes + values.nbytes)
    assert sum(moved) < 0.05 * (keys.nbytes + values.nbytes)


@pytest.mark.parametrize("kind", ["half", "tf32", "float"])
@pytest.mark.parametrize("depth", [64, 128])
def test_accesses_are_coalesced_and_find_free_banks(counts_for, kind, depth):
    x = operands((1, 1), 64, 128, depth)
    x = halves(x) if kind == "half" else on_gpu(x)
    assert counts_for(PLAIN, x, "kernels", "uncoalesced", "bank conflicts", precision=KINDS[kind][1]) == [1, 0, 0]
