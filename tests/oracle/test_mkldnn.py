"""Modules that `torch.utils.mkldnn` has converted give PyTorch's results, are compiled, and are saved again."""

import io
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.mkldnn import to_mkldnn

import relight

pytestmark = pytest.mark.filterwarnings("ignore")


def saved(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return file.getvalue()


def scripted(*lines):
    module = torch.jit.script(type("Row", (nn.Module,), {})())
    module.define("\n  ".join(["def forward(self, x):", *lines]) + "\n")
    return module


class Converting(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x):
        return self.layers(x.to_mkldnn()).to_dense()


def norm(kind, channels):
    layer = kind(channels)
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return layer


def picture_network():
    stem = [nn.Conv2d(4, 8, 3, padding=1, groups=2), norm(nn.BatchNorm2d, 8), nn.PReLU(8), nn.MaxPool2d(2)]
    tail = [nn.Conv2d(8, 6, 1, bias=False), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
    return nn.Sequential(*stem, *tail, nn.Dropout(), nn.Linear(24, 5), nn.Softmax(1))


NETWORKS = {
    "pictures": (picture_network, (2, 4, 8, 8)),
    "signals": (lambda: nn.Sequential(nn.Conv1d(3, 4, 3, 2, 1), nn.GELU(), nn.Linear(5, 2), nn.Tanh()), (2, 3, 9)),
    "volumes": (
        lambda: nn.Sequential(nn.Conv3d(2, 4, 2, dilation=2), norm(nn.BatchNorm3d, 4), nn.AvgPool3d(2), nn.Sigmoid()),
        (1, 2, 6, 6, 6),
    ),
}


def converted(name, dtype=torch.float):
    torch.manual_seed(0)
    make, sizes = NETWORKS[name]
    return saved(torch.jit.script(Converting(to_mkldnn(make().eval(), dtype)).eval())), torch.randn(sizes).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", NETWORKS)
def test_converted_layers(name, dtype):
    if dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bfloat16 on this processor")
    data, x = converted(name, dtype)
    expected = torch.jit.load(io.BytesIO(data))(x)
    tolerance = 1e-5 if dtype == torch.float else 1e-2
    for level in range(3):
        model = relight.load(data, opt_level=level)
        torch.testing.assert_close(model(x), expected, rtol=tolerance, atol=tolerance)
    with relight.profile() as profile:
        model(x)
    assert profile.summary()["kernels"]
    assert not profile.summary()["fallbacks"]


def test_saving_keeps_the_layout(tmp_path):
    data, x = converted("pictures")
    expected = torch.jit.load(io.BytesIO(data))(x)
    original, first, second, frozen = (tmp_path / f"{name}.pt" for name in ("original", "first", "second", "frozen"))
    original.write_bytes(data)
    relight.optimize(original, first, opt_level=0)
    relight.optimize(first, second, opt_level=0)
    pickle.loads(pickle.dumps(relight.load(second))).save(frozen)
    for path in (second, frozen):
        torch.testing.assert_close(torch.jit.load(path)(x), expected)
        torch.testing.assert_close(relight.load(path)(x), expected)
    assert getattr(torch.jit.load(second).layers, "0").weight.is_mkldnn


ROWS = [
    ["m = x.to_mkldnn()", "return m.is_mkldnn, x.is_mkldnn, m.layout, m.size(), m.is_contiguous(), m.relu().is_mkldnn"],
    ["m = x.to_mkldnn()", "m.relu_().mul_(m).add_(m.clone(), alpha=2)", "return m.to_dense(), x"],
    ["m = x.to_mkldnn()", "dense = m.to_dense()", "m.zero_()", "return dense, m.to_dense(torch.bfloat16)"],
    ["m = x.to_mkldnn()", "t = m.transpose(1, 3)", "t.tanh_()", "return t.to_dense(), m.reshape(-1, 4).to_dense()"],
    ["m = x.to_mkldnn()", "return (m.clone() * 2 + m).to_dense(), m.to_dense().stride()"],
    ["m = torch.mkldnn_max_pool2d(x.to_mkldnn(), [2, 2])", "return torch.mkldnn_adaptive_avg_pool2d(m, 1).to_dense()"],
    ["return torch.mkldnn_convolution(x, x.to_mkldnn(), None, [1, 1], [1, 1], [1, 1], 1)"],
    ["m = torch.conv2d(x.to_mkldnn(), x)", "return m.is_mkldnn, m.to_dense()"],
]


@pytest.mark.parametrize("lines", ROWS, ids=range(len(ROWS)))
def test_operators(lines):
    module = scripted(*lines)
    x = torch.linspace(-1, 1, 96).view(2, 3, 4, 4)
    for level in range(3):
        torch.testing.assert_close(relight.load(saved(module), opt_level=level)(x), module(x))


def test_arguments_and_results():
    for level in range(3):
        model = relight.load(saved(scripted("return x.relu_() * 2")), opt_level=level)
        argument = torch.tensor([-1.0, 2.0]).to_mkldnn()
        result = model(argument)
        assert result.is_mkldnn
        assert (result.to_dense().tolist(), argument.to_dense().tolist()) == ([0, 4], [0, 2])
    x = np.ones(2, np.float32)
    np.testing.assert_array_equal(relight.load(saved(scripted("return x.to_mkldnn()")))(x), x)


def test_other_element_types_are_refused():
    with pytest.raises(relight.Error, match="not Double"):
        relight.load(saved(scripted("return x.to_mkldnn()")))(np.ones(2))
