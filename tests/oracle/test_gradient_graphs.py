"""`make_fx` records a model and its gradient as calls of PyTorch's kernels. Its archives give PyTorch's results."""

import io

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import relight

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS, SEQUENCE, IMAGE, VOLUME = (4, 6), (2, 4, 6), (2, 4, 6, 5), (1, 2, 4, 5, 4)
ACTIVATIONS = "ReLU ReLU6 SiLU Mish GELU ELU CELU SELU LeakyReLU RReLU PReLU Sigmoid Tanh LogSigmoid Softplus GLU"
CORNERS = "Hardtanh Hardsigmoid Hardswish Hardshrink Softshrink"
CLASSES = torch.tensor([5, 0, -100, 2])


def each(*parts):
    """A function that applies all of `parts` to its input."""
    for part in parts:
        for weight in part.eval().parameters() if isinstance(part, nn.Module) else []:
            weight.detach().uniform_(0.2, 1)
    return lambda x: [part(x) for part in parts]


def named(names):
    return [getattr(nn, name)() for name in names.split()]


def resized(*modes):
    return [nn.Upsample(scale_factor=factor, mode=mode) for mode in modes for factor in (0.6, 2)]


def attention(x):
    query, key = x.transpose(1, 2), x.transpose(1, 2).flip(2)
    return [
        functional.scaled_dot_product_attention(query, key, key, is_causal=True).transpose(1, 2).reshape(2, 4, 30),
        functional.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], torch.eye(6).neg(), scale=0.3, enable_gqa=True),
    ]


def matrices(x):
    square = x[:, :4] + 4 * torch.eye(4)
    positive = square @ square.T
    return [
        torch.linalg.det(square),
        torch.linalg.slogdet(square.contiguous())[1],
        torch.linalg.solve(square, x),
        torch.linalg.cholesky(positive),
        torch.linalg.eigh(positive)[1].square(),
        torch.linalg.svdvals(x),
    ]


def losses(x):
    target = torch.linspace(0, 1, 24).view(4, 6)
    return [
        *(loss(x, target) for loss in named("MSELoss SmoothL1Loss HuberLoss SoftMarginLoss")),
        functional.binary_cross_entropy(x.sigmoid(), target, target + 1, reduction="none"),
        functional.cross_entropy(x, CLASSES, target[1]),
        functional.nll_loss(x.view(1, 6, 2, 2), CLASSES.view(1, 2, 2), reduction="sum"),
        functional.multi_margin_loss(x, CLASSES.clamp(min=0), p=2),
        functional.multilabel_margin_loss(x, torch.tensor([3, 0, -1, 1, 0, 0]).repeat(4, 1)),
        torch.cdist(x, target, p=3),
        torch.pdist(x),
    ]


def recurrent():
    network = nn.LSTM(6, 3, bidirectional=True, batch_first=True)
    return lambda x: [network(x)[0]]


def embedding(table):
    words = torch.tensor([[1, 3], [1, 0]])
    return [
        functional.embedding(words, table, padding_idx=0, scale_grad_by_freq=True),
        functional.embedding_bag(words, table, mode="mean", padding_idx=3),
        functional.embedding_bag(words, table, mode="sum", per_sample_weights=table[:2, :2]),
    ]


# Each makes a function that returns a list of tensors, and names the sizes of its input.
GRAPHS = {
    "activations": (lambda: each(*named(ACTIVATIONS), nn.GELU("tanh"), lambda x: x.logit(0.1)), ROWS),
    "corners": (
        lambda: each(*(lambda x, f=f: f(x + ((x * 4).round() / 2 - x).detach()) for f in named(CORNERS))),
        (20, 6),
    ),
    "views": (
        lambda: each(lambda x: x[1, 1:, ::2], lambda x: x.diagonal(1, 1, 2), lambda x: x.unfold(2, 3, 2)),
        SEQUENCE,
    ),
    "norms": (
        lambda: each(
            nn.Softmax(1),
            nn.LogSoftmax(-1),
            nn.LayerNorm((6, 5)),
            nn.GroupNorm(2, 4),
            nn.BatchNorm2d(4),
            nn.InstanceNorm2d(4, affine=True),
            lambda x: torch._weight_norm(x, x[:, :1, :1, :1].exp()),
        ),
        IMAGE,
    ),
    "convolutions": (lambda: each(nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.ConvTranspose2d(4, 2, 2, 2, 1, 1)), IMAGE),
    "pooling": (
        lambda: each(
            nn.MaxPool2d(3, 2, 1),
            nn.AvgPool2d(3, 2, 1, ceil_mode=True),
            nn.AdaptiveAvgPool2d((4, 3)),
            nn.AdaptiveMaxPool2d(4),
            nn.FractionalMaxPool2d(2, 3, _random_samples=torch.rand(2, 4, 2)),
        ),
        IMAGE,
    ),
    "sequences": (
        lambda: each(
            nn.ReflectionPad1d(2), nn.ReplicationPad1d((1, 3)), *resized("linear", "nearest", "nearest-exact")
        ),
        SEQUENCE,
    ),
    "images": (
        lambda: each(
            nn.ReflectionPad2d(2),
            nn.ReplicationPad2d((1, 2, 0, -1)),
            *resized("bilinear", "nearest", "nearest-exact", "bicubic"),
            *(
                lambda x, m=m: functional.interpolate(x, 3, mode=m, antialias=True)
                for m in ("bilinear", "bicubic", "lanczos")
            ),
            lambda x: functional.grid_sample(x, x[..., :2] * 0.7),
        ),
        IMAGE,
    ),
    "volumes": (
        lambda: each(
            nn.MaxPool3d(2),
            nn.AvgPool3d(2, 1),
            nn.AdaptiveAvgPool3d(3),
            nn.AdaptiveMaxPool3d(3),
            nn.FractionalMaxPool3d(2, 2, _random_samples=torch.rand(1, 2, 3)),
            nn.ReflectionPad3d(1),
            nn.ReplicationPad3d(1),
            *resized("trilinear", "nearest", "nearest-exact"),
            lambda x: functional.grid_sample(x, x[..., :3], padding_mode="border"),
        ),
        VOLUME,
    ),
    "attention": (lambda: attention, IMAGE),
    "encoder": (lambda: each(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)), SEQUENCE),
    "recurrent": (recurrent, SEQUENCE),
    "embedding": (lambda: embedding, ROWS),
    "losses": (lambda: losses, ROWS),
    "matrices": (lambda: matrices, ROWS),
    "spectra": (lambda: each(lambda x: torch.fft.irfft2(torch.fft.rfft2(x).square(), (4, 7), norm="ortho")), SEQUENCE),
    "others": (
        lambda: each(
            lambda x: functional.bilinear(x, x[:, :2], torch.linspace(0, 1, 36).view(3, 6, 2)),
            lambda x: torch.segment_reduce(x, "mean", lengths=torch.tensor([1, 3])),
            lambda x: x.masked_scatter(torch.eye(4, 6) > 0, x.flip(0)),
        ),
        ROWS,
    ),
}


def with_gradient(function):
    """A function that gives the results of `function`, and the gradient of a weighted sum of them."""

    def both(x):
        results = function(x)
        total = sum((part * torch.arange(part.numel()).view(part.shape).cos()).sum() for part in results)
        return *results, torch.autograd.grad(total, x)[0]

    return both


def recorded(function, x):
    graph, file = make_fx(function)(x), io.BytesIO()
    for node in graph.graph.nodes:  # TorchScript resolves overloads itself.
        node.target = getattr(node.target, "overloadpacket", node.target)
    graph.recompile()
    torch.jit.save(torch.jit.script(graph), file)
    return file.getvalue()


@pytest.mark.parametrize("name", GRAPHS)
def test_results_and_gradients_are_those_of_pytorch(name):
    torch.manual_seed(0)
    make, sizes = GRAPHS[name]
    reference = with_gradient(make())
    data, x = recorded(reference, torch.randn(sizes, requires_grad=True)), torch.randn(sizes)
    expected = reference(x.clone().requires_grad_())
    for level in (0, 2):
        torch.testing.assert_close(relight.load(data, opt_level=level)(x), expected, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("level", [0, 2])
def test_a_recorded_gradient_can_be_differentiated_again(level):
    torch.manual_seed(0)
    layers = nn.Conv1d(4, 4, 3), nn.GELU(), nn.LayerNorm(4), nn.Upsample(scale_factor=2), nn.Softplus(), nn.AvgPool1d(3)
    network = nn.Sequential(*layers).requires_grad_(False)
    x = torch.randn(SEQUENCE, requires_grad=True)

    def forces(x):
        return torch.autograd.grad(network(x).sin().sum(), x, create_graph=True)[0]

    data = recorded(forces, x)
    _, curvature = relight.load(data, opt_level=level).value_and_grad(x.detach())
    expected = torch.autograd.grad(torch.jit.load(io.BytesIO(data))(x).sum(), x)[0]
    torch.testing.assert_close(curvature, expected, rtol=1e-3, atol=1e-4)
