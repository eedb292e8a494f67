"""Products whose weights lie in memory in 16, 8 or 4 bits."""

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import assert_close, floats, kernels_run

ROWS = [1, 2, 3, 5, 8, 13, 18, 19, 70]


@pytest.fixture(params=["host", "avx2"])
def _instruction_set(request, monkeypatch):
    monkeypatch.setenv("RELIGHT_ISA", request.param)


def linear(weight):
    source = "def forward(self, x: Tensor) -> Tensor:\n  return torch.linear(x, self.weight)"
    return Module(source, {"weight": weight}, name="Linear")


def weight_of(model, depth):
    """The matrix by which a linear model really multiplies."""
    return model(np.eye(depth, dtype=np.float32)).T


def error_of(rounded, weight):
    return np.linalg.norm(rounded - weight) / np.linalg.norm(weight)


@pytest.mark.usefixtures("_instruction_set")
@pytest.mark.parametrize("shape", [(128, 64), (70, 99), (16, 33), (40, 1061)])
@pytest.mark.parametrize(("precision", "most_error"), [("int8-weights", 0.007), ("int4", 0.09)])
def test_only_the_weights_are_rounded_and_alike_for_all_rows(precision, most_error, shape):
    weight = floats(*shape, seed=1) / np.sqrt(shape[1], dtype=np.float32)
    model = relight.load(archive(linear(weight)), precision=precision)
    rounded = weight_of(model, shape[1])
    assert most_error / 3 < error_of(rounded, weight) < most_error
    before = model.compile_statistics()
    for rows in ROWS:
        x = floats(rows, shape[1], seed=rows)
        assert_close(model(x), x @ rounded.T)
    assert all(model.compile_statistics()[figure] == before[figure] for figure in ("captures", "kernels"))
    assert np.array_equal(model.weight, weight)


@pytest.mark.parametrize(("precision", "most_error"), [("int8-weights", 0.01), ("int4", 0.1)])
def test_each_group_has_its_own_range(precision, most_error):
    sizes = np.array([1e-30, 1, 1e30, 0, 1], np.float32)
    weight = (floats(16, 5, 32) * sizes[:, None]).reshape(16, 160)
    weight[:, 128:] = 3
    weight[5, 40] = np.inf
    rounded = weight_of(relight.load(archive(linear(weight)), precision=precision), 160)
    assert np.isnan(rounded[5]).all()
    rounded, weight = (np.delete(each, 5, 0).astype(np.float64) for each in (rounded, weight))
    for group in 0, 1, 2, 4:
        columns = slice(32 * group, 32 * (group + 1))
        assert error_of(rounded[:, columns], weight[:, columns]) < most_error
    assert not rounded[:, 96:128].any()


def test_in_int4_zeros_stay_small_and_a_large_feature_spares_its_neighbours():
    weight = floats(64, 64)
    weight[:, 3] *= 100
    weight[::2, 40] = 0
    rounded = weight_of(relight.load(archive(linear(weight)), precision="int4"), 64)
    assert error_of(rounded[:, 4:32], weight[:, 4:32]) < 0.25
    assert np.abs(rounded[::2, 40]).max() < 0.01


PAIR = {"body": linear(floats(32, 64, seed=1)), "head": linear(floats(32, 64, seed=2))}
PAIR["head"].name = "Head"
BOTH = Module(
    """
    def forward(self, x: Tensor) -> Tuple[Tensor, Tensor]:
      body = self.body
      head = self.head
      return ((body).forward(x, ), (head).forward(x, ))
    """,
    PAIR,
)


@pytest.mark.parametrize(
    ("precision", "body", "head"),
    [
        ("int4,head=f32", "int4", "f32"),
        ("int4, head.weight = int8-weights", "int4", "int8-weights"),
        ("f32,weight=int4,body=f32", "f32", "int4"),
    ],
)
def test_exceptions_name_layers(precision, body, head):
    x = floats(3, 64)
    results = relight.load(archive(BOTH), precision=precision)(x)
    for result, layer, alone in zip(results, PAIR.values(), (body, head), strict=True):
        assert np.array_equal(result, relight.load(archive(layer), precision=alone)(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int4,hea=f32"}, "names 'hea', but no layer"),
        ({"precision": "int4,hea=f32", "opt_level": 1}, "names 'hea', but no layer"),
        ({"precision": "int4,head"}, "'head' is no exception"),
        ({"precision": "int4,"}, "'' is no exception"),
        ({"precision": "int4,head=bf16"}, "LAYER=f32"),
        ({"precision": "int8,head=f32"}, "'int8' takes no exceptions"),
        ({"precision": "int4", "device": "cuda"}, "'int4' needs the CPU"),
    ],
)
def test_a_wrong_request_is_refused(options, message):
    with pytest.raises(relight.Error, match=message):
        relight.load(archive(BOTH), **options)


@pytest.mark.usefixtures("_instruction_set")
def test_half_weights_stay_half():
    weight = (floats(70, 99, seed=1) / 10).astype(np.float16)
    model = relight.load(archive(linear(weight)))
    for rows in ROWS:
        x = floats(rows, 99).astype(np.float16)
        np.testing.assert_allclose(model(x), x.astype(np.float32) @ weight.T.astype(np.float32), rtol=1e-3, atol=1e-4)
    assert any("narrow_matmul" in kernel for kernel in kernels_run(model, x))
    assert np.array_equal(model.weight, weight)


@pytest.mark.usefixtures("_instruction_set")
@pytest.mark.parametrize(
    "product",
    [
        "torch._weight_int8pack_mm(x, self.bytes, self.scales)",
        "torch._weight_int4pack_mm_for_cpu(x, self.nibbles, 32, self.ranges)",
        "torch._weight_int4pack_mm_for_cpu(x, self.nibbles, 96, torch.slice(self.ranges, 0, 4))",
    ],
)
def test_the_packed_weights_of_an_archive_need_one_kernel(product):
    random = np.random.default_rng(0)
    weights = {
        "bytes": random.integers(-128, 128, (80, 192), np.int8),
        "scales": floats(80) / 1000,
        "nibbles": random.integers(0, 256, (80, 96), np.uint8),
        "ranges": floats(6, 80, 2) / 50,
    }
    contents = archive(Module(f"def forward(self, x: Tensor) -> Tensor:\n  return {product}", weights))
    model, reference = relight.load(contents), relight.load(contents, opt_level=0)
    for rows in ROWS:
        x = floats(rows, 192)
        assert_close(model(x), reference(x))
    (kernel,) = kernels_run(model, x)
    assert "narrow_matmul" in kernel
    assert all(np.array_equal(model[name], weight) for name, weight in weights.items())
