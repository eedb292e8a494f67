"""Products and convolutions: which calls of cuBLASLt and cuDNN they become, and what happens when those are refused."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import assert_close, floats

KERNELS = "cuLaunchKernel"
PRODUCTS = "cublasLtMatmul"
CONVOLUTIONS = "cudnnBackendExecute"


def module(body, **attributes):
    lines = "".join(f"\n  {line.strip()}" for line in body.strip().splitlines())
    return Module("def forward(self, x: Tensor) -> Tensor:" + lines, attributes)


def on_gpu(source, **options):
    return relight.load(archive(source), device="cuda", **options)


def on_cpu(source, **options):
    return relight.load(archive(source), opt_level=1 if options else 0, **options)


def integers(*shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(len(shape)).integers(limits.min, limits.max, shape, dtype, endpoint=True)


@pytest.fixture
def steps_of(calls_of):
    """The named counts of a warm call whose steps are launched one by one, which a profile sees to."""

    def measure(model, x, *names):
        model(x)
        with relight.profile():
            return calls_of(lambda: model(x), *names)

    return measure


LINEAR = module("return torch.relu(torch.linear(x, self.weight, self.bias))", weight=floats(24, 40), bias=floats(24))
FILTER = module(
    "return torch.relu(torch.add(torch.conv2d(x, self.weight, self.bias, [1, 1], [1, 1]), x))",
    weight=floats(32, 32, 3, 3) / 16,
    bias=floats(32),
)
ROWS = floats(9, 40, seed=1)
IMAGES = floats(2, 4, 3, 32, seed=1).transpose(0, 3, 1, 2)
LAYERS = [pytest.param(LINEAR, ROWS, id="linear"), pytest.param(FILTER, IMAGES, id="convolution")]


@pytest.mark.parametrize(("source", "x"), LAYERS)
@pytest.mark.parametrize(("precision", "least", "most"), [("f32", 0, 2e-5), ("tf32", 1e-4, 2e-2)])
def test_only_tf32_rounds_to_tf32(calls_of, source, x, precision, least, most):
    model, results = on_gpu(source, precision=precision), []
    names = ["inexact convolutions", "tf32 products", "tensor core convolutions"]
    inexact, *rounded = calls_of(lambda: results.append(model(x)), *names)
    assert (inexact, any(rounded)) == (0, precision == "tf32")
    assert least <= np.abs(results[0] - on_cpu(source)(x)).max() <= most


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_other_precisions_leave_what_they_do_not_round_in_float32(load, precision):
    source = module(
        "y = torch.flatten(torch.conv2d(x, self.few), 1, 2)\nreturn torch.matmul(y, torch.transpose(y, 1, 2))",
        few=floats(8, 3, 1, 1),
    )
    x = floats(2, 3, 2, 9)
    assert_close(load(source, precision=precision)(x), on_cpu(source)(x))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("source", "x"), LAYERS)
@pytest.mark.parametrize("precision", ["f32", "tf32", "bf16"])
@pytest.mark.parametrize("library_keeps_nan", ["0", "1"])
def test_a_relu_keeps_nan_and_infinity(monkeypatch, source, x, precision, library_keeps_nan):
    monkeypatch.setenv("SIMULATED_NAN_IN_RELU", library_keeps_nan)
    x = x.copy(order="K")
    x[0].flat[0], x[1].flat[0] = np.nan, np.inf
    actual, expected = on_gpu(source, precision=precision)(x), on_cpu(source)(x)
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    np.testing.assert_array_equal(np.isinf(actual), np.isinf(expected))


@pytest.mark.parametrize(("source", "x"), LAYERS)
@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [("NAN_IN_RELU", "1", (1, 0)), ("NAN_IN_RELU", "0", (1, 1)), ("EPILOGUES", "0", (1, 1)), ("ALGORITHMS", "0", None)],
)
def test_kernels_do_what_a_library_does_not(steps_of, monkeypatch, source, x, setting, value, expected):
    monkeypatch.setenv(f"SIMULATED_{setting}", value)
    model = on_gpu(source)
    products, convolutions, kernels = steps_of(model, x, PRODUCTS, CONVOLUTIONS, KERNELS)
    assert (products + convolutions, kernels) == (expected or (0, 1 if source is LINEAR else 2))
    assert_close(model(x), on_cpu(source)(x))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("call", "image", "weight"),
    [
        ("conv1d(x, self.weight, None, [2], [3], [2])", (2, 3, 9), (5, 3, 3)),
        ("conv2d(x, self.weight, None, [2, 1], [1, 2], [1, 2], 2)", (2, 4, 5, 6), (6, 2, 3, 2)),
        ('conv2d(x, self.weight, None, [1, 1], "same")', (1, 2, 4, 5), (3, 2, 2, 2)),
        ("conv3d(x, self.weight, None, [1, 2, 1], [0, 1, 1])", (1, 2, 3, 4, 3), (3, 2, 2, 3, 2)),
        ("conv_transpose2d(x, self.weight, None, [2, 2], [1, 1])", (1, 3, 3, 4), (3, 2, 4, 4)),
    ],
)
@pytest.mark.parametrize("algorithms", ["0", "1"])
@pytest.mark.usefixtures("gpu")
def test_each_kind_of_convolution_with_cudnn_and_without(monkeypatch, algorithms, dtype, call, image, weight):
    monkeypatch.setenv("SIMULATED_ALGORITHMS", algorithms)
    source, x = module(f"return torch.{call}", weight=floats(*weight).astype(dtype)), floats(*image).astype(dtype)
    tolerance = 50 * np.finfo(dtype).eps
    np.testing.assert_allclose(on_gpu(source)(x), on_cpu(source)(x), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("source", "x", "function", "status"),
    [
        (LINEAR, ROWS, "cublasLtMatmulAlgoGetHeuristic", 15),
        (LINEAR, ROWS, PRODUCTS, 15),
        (FILTER, IMAGES, "cudnnBackendFinalize", 3002),
        (FILTER, IMAGES, CONVOLUTIONS, 3000),
    ],
)
def test_a_refusal_does_not_end_the_call(simulator, source, x, function, status):
    simulator.simulator_refuse(function.encode(), status)
    assert_close(on_gpu(source)(x), on_cpu(source)(x))


def test_equal_layers_are_tried_once(calls_of):
    def calls(layers):
        layer = "x = torch.relu(torch.conv2d(x, self.weight, self.bias, [1, 1], [1, 1]))\n"
        model = on_gpu(module(layer * layers + "return x", **FILTER.attributes))
        return calls_of(lambda: model(IMAGES), CONVOLUTIONS)[0]

    assert calls(3) == calls(1) + 2


def test_a_long_batch_of_products_is_split(steps_of):
    source, x = module("return torch.bmm(x, x)"), floats(65537, 5, 5)
    model = on_gpu(source)
    assert steps_of(model, x, PRODUCTS, KERNELS) == [2, 0]
    assert_close(model(x), x @ x)


def test_a_long_batch_of_images_is_split(steps_of):
    weight, bias = floats(3, 3, 1, 1), floats(3)
    source = module("return torch.add(torch.conv2d(x, self.weight, self.bias), x)", weight=weight, bias=bias)
    model, x = on_gpu(source), floats(65537, 1, 3, 3).transpose(0, 3, 1, 2)
    assert steps_of(model, x, CONVOLUTIONS, KERNELS) == [2, 0]
    assert_close(model(x), np.einsum("oi,nihw->nohw", weight[..., 0, 0], x) + bias[:, None, None] + x)


@pytest.mark.parametrize(
    ("source", "x", "precision"), [(LINEAR, ROWS, "bf16"), (LINEAR, ROWS, "int8"), (FILTER, IMAGES, "bf16")]
)
@pytest.mark.parametrize("level", [1, 2])
def test_a_lower_precision_multiplies_in_its_type(steps_of, source, x, precision, level):
    model = on_gpu(source, precision=precision, opt_level=level)
    assert steps_of(model, x, f"{precision} products", PRODUCTS, CONVOLUTIONS) == [1, 1, 0]
    assert_close(model(x), on_cpu(source, precision=precision)(x))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(9, 32, 8), (7, 21, 10), (1, 300, 6)])
@pytest.mark.parametrize("algorithms", ["0", "1"])
def test_products_of_bytes_are_exact(load, monkeypatch, algorithms, dtype, rows, depth, columns):
    monkeypatch.setenv("SIMULATED_ALGORITHMS", algorithms)
    x, weight = integers(rows, depth, dtype=dtype), integers(depth, columns)
    model = load(module("return torch._int_mm(x, self.weight)", weight=weight))
    np.testing.assert_array_equal(model(x), x.astype(np.int32) @ weight)


def quantized(call, packing, weight):
    return module(
        f"""
        layer = ops.quantized.{packing.format("torch.quantize_per_tensor(self.weight, 0.02, 0, 12), self.bias")}
        q = torch.quantize_per_tensor(x, 0.03, 101, 13)
        return torch.dequantize(ops.quantized.{call})
        """,
        weight=floats(*weight),
        bias=floats(weight[0]),
    )


def filters(groups):
    return f"conv2d_prepack({{}}, [2, 1], [1, 1], [1, 2], {groups})"


@pytest.mark.parametrize(
    ("source", "shape", "products"),
    [
        (quantized("linear_relu(q, layer, 0.1, 3)", "linear_prepack({})", (10, 21)), (7, 21), 1),
        (quantized("linear_dynamic(x, layer)", "linear_prepack({})", (12, 32)), (2, 3, 32), 1),
        (quantized("conv2d(q, layer, 0.2, 120)", filters(1), (6, 3, 3, 3)), (2, 3, 5, 6), 1),
        (quantized("conv2d(q, layer, 0.2, 120)", filters(2), (12, 4, 3, 3)), (2, 8, 5, 6), 1),
        (quantized("conv2d(q, layer, 0.2, 120)", filters(6), (6, 1, 3, 3)), (2, 6, 5, 6), 0),
        (quantized("conv2d_dynamic(x, layer)", filters(1), (6, 3, 3, 3)), (2, 3, 5, 6), 1),
    ],
    ids=["linear", "dynamic linear", "convolution", "groups", "depthwise", "dynamic convolution"],
)
def test_quantized_layers_multiply_bytes(steps_of, source, shape, products):
    model, x = on_gpu(source), floats(*shape, seed=1)
    assert steps_of(model, x, "int8 products", PRODUCTS, CONVOLUTIONS) == [products, products, 0]
    assert_close(model(x), on_cpu(source)(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "norm",
    [
        "torch.batch_norm({}, self.gain, self.shift, self.mean, self.variance, False, 0.1, 1e-05, True)",
        "torch._native_batch_norm_legit_no_training({}, self.gain, self.shift, self.mean, self.variance, 0., 0.1)[0]",
        "torch.add(torch.mul({}, torch.view(torch.rsqrt(self.variance), [-1, 1, 1])), "
        "torch.view(self.shift, [-1, 1, 1]))",
    ],
    ids=["batch norm", "exported", "spelled out"],
)
def test_batch_norms_fold_into_convolutions_whose_channels_stay_last(steps_of, dtype, norm):
    channels = 264  # Capture itself evaluates shorter vectors.
    weights = {
        "stem": floats(channels, 3, 3, 3) / 5,
        "inner": floats(channels, channels, 1, 1) / 16,
        "side": floats(channels, channels, 1, 1, seed=1) / 16,
        "variance": floats(channels) ** 2 + 0.5,
        **{name: floats(channels, seed=seed) for seed, name in enumerate(["bias", "gain", "shift", "mean"])},
    }
    source = module(
        f"""
        y = torch.relu_({norm.format("torch.conv2d(x, self.stem)")})
        z = torch.relu_({norm.format("torch.conv2d(y, self.inner, self.bias)")})
        y = torch.relu_(torch.add_({norm.format("torch.conv2d(z, self.inner)")}, y))
        shortcut = {norm.format("torch.conv2d(z, self.side)")}
        z = torch.relu_(torch.add_({norm.format("torch.conv2d(y, self.inner)")}, shortcut))
        return torch.amax(z, [2, 3])
        """,
        **{name: weight.astype(dtype) for name, weight in weights.items()},
    )
    model, x = on_gpu(source), floats(2, 3, 4, 5).astype(dtype)
    # One kernel puts the channels of the input last. The other takes the maximum.
    assert steps_of(model, x, CONVOLUTIONS, KERNELS) == [5, 2]
    expected = on_cpu(source)(x)
    np.testing.assert_allclose(model(x), expected, atol=10 * np.finfo(dtype).eps * expected.max())


@pytest.mark.parametrize(
    "tail",
    [
        "torch.mul(y, torch.view(self.six, [6, 1]))",
        "torch.mul(torch.transpose(y, 1, 2), torch.view(self.six, [6, 1]))",
        "torch.mul(torch.transpose(y, 1, 2), self.six)",
        "torch.mul(torch.slice(y, 1, 1), torch.view(torch.slice(self.six, 0, 0, 5), [5, 1]))",
        "torch.mul(torch.reshape(y, [2, 3, 2, 6]), torch.view(torch.slice(self.six, 0, 0, 3), [3, 1, 1]))",
        "torch.sub(torch.view(self.six, [6, 1]), torch.mul(y, self.two))",
        "torch.add(torch.mul(y, self.two), torch.view(self.six, [6, 1]), alpha=3)",
        "torch.add(y, torch.transpose(torch.conv1d(x, torch.flip(self.weight, [0]), self.six), 1, 2))",
        "torch.mul(y, torch.div(torch.view(self.six, [6, 1]), 0))",
    ],
)
@pytest.mark.usefixtures("gpu")
def test_only_what_belongs_to_a_channel_folds(tail):
    weights = {"weight": floats(6, 3, 1), "six": floats(6), "two": np.float32([2])}
    source, x = module(f"y = torch.conv1d(x, self.weight, self.six)\nreturn {tail}", **weights), floats(2, 3, 6)
    assert_close(on_gpu(source)(x), on_cpu(source)(x))


@pytest.mark.parametrize(("source", "x"), LAYERS)
@pytest.mark.usefixtures("simulator")
def test_threads_share_the_calls_of_one_plan(source, x):
    model, reference = on_gpu(source), on_cpu(source)
    inputs = [x + np.float32(i / 8) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for given, result in zip(inputs, pool.map(model, inputs), strict=True):
            assert_close(result, reference(given))


@pytest.mark.parametrize(
    ("source", "x", "precision"), [(LINEAR, ROWS, "int8"), (FILTER, IMAGES, "bf16"), (FILTER, IMAGES, "f32")]
)
@pytest.mark.usefixtures("gpu")
def test_one_capture_serves_other_batches(source, x, precision):
    model, reference = on_gpu(source, precision=precision), on_cpu(source, precision=precision)
    for copies in [3, 4, 7]:
        batch = np.concatenate([x] * copies)
        assert_close(model(batch), reference(batch))
    assert model.compile_statistics()["captures"] == 1
