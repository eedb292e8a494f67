"""Models that PyTorch quantized or packed give its results at each level, and again once Relight has saved them."""

import io

import pytest
import torch
import torch.backends.xnnpack
from torch import nn
from torch.ao import quantization
from torch.ao.nn.quantized import FloatFunctional
from torch.utils.mobile_optimizer import optimize_for_mobile

import relight

pytestmark = pytest.mark.filterwarnings("ignore")


def static(module, *shape, per_channel=True):
    model = quantization.QuantWrapper(module).eval()
    model.qconfig = quantization.get_default_qconfig("fbgemm") if per_channel else quantization.default_qconfig
    quantization.prepare(model, inplace=True)
    model(torch.randn(shape))
    return quantization.convert(model), [torch.randn(shape)]


def dynamic(module, *shape, dtype=torch.qint8):
    return quantization.quantize_dynamic(nn.Sequential(module).eval(), dtype=dtype), [torch.randn(shape)]


def table(module, *arguments, config=quantization.float_qparams_weight_only_qconfig):
    module.qconfig = config
    kind = getattr(torch.ao.nn.quantized, type(module).__name__)
    return kind.from_float(module), list(arguments)


def mobile(module, *shape):
    if not torch.backends.xnnpack.enabled:
        pytest.skip("this build of PyTorch has no XNNPACK")
    return optimize_for_mobile(torch.jit.script(module.eval())), [torch.randn(shape)]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 1)
        self.sum, self.product, self.join = FloatFunctional(), FloatFunctional(), FloatFunctional()

    def forward(self, x):
        left, right = self.left(x), self.right(x)
        return self.join.cat([self.sum.add_relu(left, x), self.product.mul(left, right)], 1)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers = kind(12, 20, num_layers=2, bidirectional=True)

    def forward(self, x):
        return self.layers(x)[0]


def pooled():
    return nn.Sequential(nn.Conv2d(4, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())


INDICES = torch.tensor([1, 9, 4, 4, 0])
MODELS = {
    "linear": lambda: static(nn.Linear(37, 70), 2, 5, 37),
    "linear_per_tensor": lambda: static(nn.Linear(64, 3), 9, 64, per_channel=False),
    "first_layer": lambda: static(nn.Conv2d(3, 24, 7, 2, 3), 2, 3, 21, 19),
    "audio": lambda: static(nn.Conv1d(1, 16, 10, 5), 2, 1, 103),
    "odd_channels": lambda: static(nn.Conv2d(13, 50, 3, padding=2, dilation=2), 1, 13, 9, 11),
    "depthwise": lambda: static(nn.Conv2d(40, 40, 3, 2, 1, groups=40), 2, 40, 13, 13),
    "depthwise_wide": lambda: static(nn.Conv2d(160, 160, 5, padding=2, groups=160), 1, 160, 9, 19),
    "narrow_groups": lambda: static(nn.Conv2d(32, 32, 3, padding=1, groups=4), 1, 32, 7, 18),
    "grouped": lambda: static(nn.Conv2d(32, 48, 3, padding=1, groups=2), 1, 32, 7, 7),
    "sequence": lambda: static(nn.Conv1d(10, 12, 5, padding=2), 3, 10, 30),
    "volume": lambda: static(nn.Conv3d(4, 6, 3, padding=1), 1, 4, 5, 6, 7),
    "transposed": lambda: static(nn.ConvTranspose2d(8, 4, 3, 2), 1, 8, 5, 5, per_channel=False),
    "residual": lambda: static(Block(), 2, 8, 6, 6),
    "pooled": lambda: static(pooled(), 2, 4, 12, 12),
    "hardswish": lambda: static(nn.Hardswish(), 4, 100),
    "layer_norm": lambda: static(nn.LayerNorm(100), 4, 100),
    "dynamic_linear": lambda: dynamic(nn.Linear(45, 33), 2, 7, 45),
    "dynamic_half": lambda: dynamic(nn.Linear(45, 33), 7, 45, dtype=torch.float16),
    "dynamic_lstm": lambda: dynamic(Recurrent(nn.LSTM), 6, 2, 12),
    "dynamic_gru": lambda: dynamic(Recurrent(nn.GRU), 6, 2, 12),
    "embedding": lambda: table(nn.Embedding(10, 16), INDICES),
    "embedding_bag": lambda: table(nn.EmbeddingBag(10, 16, mode="sum"), INDICES, torch.tensor([0, 2, 5])),
    "mobile": lambda: mobile(nn.Sequential(pooled(), nn.Linear(16, 5), nn.Hardtanh()), 2, 4, 12, 12),
}


def build(name):
    torch.manual_seed(0)
    torch.backends.quantized.engine = "fbgemm"
    with torch.no_grad():
        model, inputs = MODELS[name]()
        traced = model if isinstance(model, torch.jit.ScriptModule) else torch.jit.trace(model, inputs)
        file = io.BytesIO()
        torch.jit.save(traced, file)
        return file.getvalue(), inputs, traced(*inputs)


def assert_rounds_alike(got, want):
    """A sum that lies within a float's error of a tie may round the other way, and so be off by one step."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    errors = (got - want).abs() / (want.max() - want.min())
    assert errors.max() < 2 / 127
    assert (errors > 1e-4).float().mean() < 0.01


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_results_are_those_of_pytorch(name, level):
    contents, inputs, expected = build(name)
    assert_rounds_alike(relight.load(contents, opt_level=level)(*inputs), expected)


@pytest.mark.parametrize("name", MODELS)
def test_results_are_the_same_without_vnni(name, monkeypatch):
    monkeypatch.setenv("RELIGHT_ISA", "avx2")
    contents, inputs, expected = build(name)
    assert_rounds_alike(relight.load(contents)(*inputs), expected)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("name", MODELS)
def test_saved_models_load_in_both(name, level):
    contents, inputs, expected = build(name)
    saved = io.BytesIO()
    relight.load(contents, opt_level=level).save(saved)
    assert_rounds_alike(relight.load(saved.getvalue())(*inputs), expected)
    assert_rounds_alike(torch.jit.load(io.BytesIO(saved.getvalue()))(*inputs), expected)
