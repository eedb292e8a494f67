"""Products whose weights lie in memory in 16, 8 or 4 bits."""

import os
import subprocess
import sys

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import assert_close, floats, kernels_run

ROWS = [1, 2, 3, 4, 5, 8, 13, 18, 19, 70]
ROUNDINGS = ["int8-weights", "int4"]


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


def rounded_rows(x):
    """Each 32 elements of a row, as multiples of a 127th of their largest."""
    groups = np.pad(x, [(0, 0), (0, -x.shape[1] % 32)]).reshape(len(x), -1, 32)
    peaks = np.abs(groups).max(2, keepdims=True)
    return (np.rint(groups * (127 / peaks)) * (peaks / 127)).reshape(len(x), -1)[:, : x.shape[1]]


@pytest.mark.usefixtures("_instruction_set")
@pytest.mark.parametrize("shape", [(128, 64), (70, 99), (16, 33), (40, 1061), (2300, 40)])
@pytest.mark.parametrize(("precision", "most_error"), [("int8-weights", 0.007), ("int4", 0.09)])
def test_weights_and_rows_are_rounded_in_groups(precision, most_error, shape):
    weight = floats(*shape, seed=1) / np.sqrt(shape[1], dtype=np.float32)
    model = relight.load(archive(linear(weight)), precision=precision)
    rounded = weight_of(model, shape[1])
    assert most_error / 3 < error_of(rounded, weight) < most_error
    before = model.compile_statistics()
    for rows in ROWS:
        x = floats(rows, shape[1], seed=rows)
        if precision == "int4":  # Its factors change how the rows are rounded.
            assert error_of(model(x), x @ rounded.T) < 0.01
        else:
            assert_close(model(x), rounded_rows(x) @ rounded.T)
    assert all(model.compile_statistics()[figure] == before[figure] for figure in ("captures", "kernels"))
    (kernel,) = kernels_run(model, x)
    assert "rounded_matmul" in kernel
    assert np.array_equal(model.weight, weight)


@pytest.mark.usefixtures("_instruction_set")
@pytest.mark.parametrize("precision", ROUNDINGS)
def test_the_bits_of_a_row_depend_on_no_other_row_and_no_threads(precision):
    contents, x = archive(linear(floats(300, 200, seed=1))), floats(203, 200)
    alone = relight.load(contents, precision=precision, threads=1)
    expected = np.concatenate([alone(row[None]) for row in x])
    for threads in 1, 2, 6:
        model = relight.load(contents, precision=precision, threads=threads)
        for rows in [*ROWS, 203, 0]:
            assert np.array_equal(model(x[:rows]), expected[:rows])


@pytest.mark.usefixtures("_instruction_set")
@pytest.mark.parametrize("precision", ROUNDINGS)
def test_an_extreme_input_harms_only_its_group_or_its_row(precision):
    weight, x = floats(40, 99, seed=1), floats(9, 99).astype(np.float64)
    weight[:, :32] = 0
    model = relight.load(archive(linear(weight)), precision=precision)
    x[0, 3] = 1e30
    x[1:5] *= np.array([[1e30], [1e-30], [1e-40], [0]])
    x[5, 0], x[6, 50], x[7, 98] = np.inf, -np.inf, np.nan
    result, rounded = model(x.astype(np.float32)), weight_of(model, 99)
    for row in 0, 1, 2, 8:
        assert error_of(result[row], rounded @ x[row]) < 0.01
    assert not result[3:5].any()
    assert np.isnan(result[5:8]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("precision", ROUNDINGS)
def test_a_rounded_product_takes_strided_rows_and_has_an_epilogue(precision, dtype):
    weight, bias, x = floats(70, 64, seed=1).astype(dtype), floats(70).astype(dtype), floats(3, 5, 100).astype(dtype)
    source = """
    def forward(self, x: Tensor) -> Tensor:
      return torch.relu(torch.linear(torch.slice(x, 2, 7, 71), self.weight, self.bias))
    """
    model = relight.load(archive(Module(source, {"weight": weight, "bias": bias})), precision=precision)
    plain = relight.load(archive(linear(weight.astype(np.float32))), precision=precision)
    expected = np.maximum(plain(x[:, :, 7:71].astype(np.float32)) + bias, 0)
    tolerance = 10 * np.finfo(dtype).eps
    np.testing.assert_allclose(model(x), expected, rtol=tolerance, atol=tolerance)
    assert any("rounded_matmul" in kernel and "relu" in kernel for kernel in kernels_run(model, x))


MEASURE = """if True:
    import resource, signal, sys, numpy as np, relight

    def megabytes():
        return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmRSS")) / 1024

    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
    model = relight.load(sys.argv[1], precision="int4")
    weight_sum, before = model.weight.sum(), megabytes()
    model(np.ones((1, 4096), np.float32))
    print(before - megabytes())
    assert model.weight.sum() == weight_sum
    """


@pytest.mark.parametrize(
    ("folder", "most_bytes", "is_freed"), [(".", 1 << 30, True), ("absent", 1 << 30, False), (".", 1 << 20, False)]
)
def test_the_original_weights_leave_the_memory_if_the_disk_takes_them(tmp_path, folder, most_bytes, is_freed):
    path = tmp_path / "model.pt"
    path.write_bytes(archive(linear(floats(4096, 4096))))
    environment = os.environ | {"PYTHONPATH": os.path.dirname(relight.__path__[0]), "TMPDIR": str(tmp_path / folder)}
    freed = float(subprocess.check_output([sys.executable, "-c", MEASURE, path, str(most_bytes)], env=environment))
    assert (freed > 16) == is_freed
    assert os.listdir(tmp_path) == ["model.pt"]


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
@pytest.mark.parametrize(("last", "is_narrow"), [(-0.0, True), (2.0**-130, True), (np.nan, True), (0.1, False)])
def test_floats_that_all_fit_bfloat16_are_read_as_such(last, is_narrow):
    weight = ((floats(530, 501, seed=1) / 22).view(np.uint32) & 0xFFFF0000).view(np.float32)
    weight[-1, -1] = last
    model = relight.load(archive(linear(weight)))
    for rows in ROWS:
        x = floats(rows, 501)
        assert_close(model(x), x @ weight.T)
    assert ("narrow_matmul" in kernels_run(model, x)[0]) == is_narrow
    assert model.weight.tobytes() == weight.tobytes()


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
