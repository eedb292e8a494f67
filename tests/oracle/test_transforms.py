"""`vmap`, `jacobian` and `hessian` of whole models give what PyTorch gives."""

import io

import pytest
import torch
from torch import nn
from torch.utils import mkldnn

import relight

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.parametrize("level", [0, 1, 2])]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.LSTM(6, 8, bidirectional=True)

    def forward(self, x):
        return self.layers(x)[0]


class Controller(nn.Module):
    """Fills a tensor of its own element by element, and has weights on the left of its products."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(4, 6))

    def forward(self, x):
        command = torch.zeros(5)
        command[:4] = torch.mv(self.gain, x).tanh()
        command[4] = x.norm()
        for i in range(1, 5):
            command[i] += command[i - 1].clone()
        return torch.cat([torch.ones(1), command.sin()])


class Pairs(nn.Module):
    """The energy of all pairs of atoms."""

    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(1, 8), nn.SiLU(), nn.Linear(8, 1))

    def energy(self, positions, pairs):
        lengths = (positions[pairs[0]] - positions[pairs[1]]).norm(2, 1, keepdim=True)
        return torch.zeros(positions.size(0), 1).index_add(0, pairs[0], self.network(lengths)).tanh().sum()

    def forward(self, positions):
        return self.energy(positions, torch.triu_indices(positions.size(0), positions.size(0), 1))


class Neighbours(Pairs):
    """Its sizes depend on data, so its history crosses regions."""

    def forward(self, positions):
        is_near = torch.cdist(positions.detach(), positions.detach()) < 2
        return self.energy(positions * 1.1, is_near.triu(1).nonzero().t())


class Forces(Pairs):
    def forward(self, positions):
        positions.requires_grad_(True)
        energy = self.energy(positions, torch.triu_indices(positions.size(0), positions.size(0), 1))
        slopes = torch.autograd.grad([energy], [positions], create_graph=True)[0]
        assert slopes is not None
        return -slopes


class Solver(nn.Module):
    def forward(self, x):
        return torch.linalg.solve(x @ x.t() + torch.eye(x.size(0)), x.sort(1).values.cumsum(0))


class Graph(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("adjacency", torch.randn(5, 5).relu().to_sparse())

    def forward(self, x):
        return torch.sparse.mm(self.adjacency, torch.sparse.mm(self.adjacency, x).tanh())


def convolutions():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.GELU(), nn.MaxPool2d(2), nn.ConvTranspose2d(8, 2, 3, 2)
    )


MODELS = {
    "perceptron": (lambda: nn.Sequential(nn.Linear(6, 20), nn.LayerNorm(20), nn.SiLU(), nn.Linear(20, 2)), (6,)),
    "convolutions": (convolutions, (1, 3, 4, 6)),
    "recurrent": (Recurrent, (4, 2, 6)),
    "attention": (lambda: nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16), nn.Linear(8, 1)), (5, 2, 8)),
    "controller": (Controller, (6,)),
    "solver": (Solver, (3, 4)),
    "graph": (Graph, (5, 3)),
    "pairs": (Pairs, (5, 3)),
    "neighbours": (Neighbours, (6, 3)),
    "forces": (Forces, (5, 3)),
}


def loaded(name, level):
    torch.manual_seed(0)
    make, shape = MODELS[name]
    theirs, file = make().eval(), io.BytesIO()
    torch.jit.save(torch.jit.script(theirs), file)
    return theirs, relight.load(file.getvalue(), opt_level=level), shape


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected.detach(), rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "neighbours"])
def test_a_batch_gives_what_its_samples_do_from_one_capture(name, level):
    theirs, ours, shape = loaded(name, level)
    for count in (3, 7):
        batch = torch.randn(count, *shape)
        assert_close(ours.vmap()(batch), torch.stack([theirs(sample.clone()) for sample in batch]))
    assert ours.compile_statistics()["plans"] == (2 if level == 2 else 0)
    assert ours.compile_statistics()["captures"] == (1 if level == 2 else 0)


@pytest.mark.parametrize("name", MODELS)
def test_jacobians_are_those_of_pytorch(name, level):
    theirs, ours, shape = loaded(name, level)
    x = torch.randn(shape)
    assert_close(ours.jacobian(x), torch.autograd.functional.jacobian(theirs, x))


@pytest.mark.parametrize("name", MODELS)
def test_hessians_are_those_of_pytorch(name, level):
    theirs, ours, shape = loaded(name, level)
    x = torch.randn(shape)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_close(ours.hessian(x), torch.autograd.functional.hessian(lambda x: theirs(x).sum(), x))


def test_a_quantized_model_takes_the_range_of_each_sample(level):
    torch.manual_seed(0)
    theirs = torch.jit.script(torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(16, 8), nn.ReLU())))
    batch = torch.randn(3, 2, 16) * torch.tensor([0.01, 1, 100]).view(3, 1, 1)
    ours = relight.load(theirs.save_to_buffer(), opt_level=level)
    assert_close(ours.vmap()(batch), torch.stack([theirs(sample) for sample in batch]))


def scripted(source, level):
    module = torch.jit.script(type("Program", (nn.Module,), {})())
    module.define(source)
    return module, relight.load(module.save_to_buffer(), opt_level=level)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_the_samples_can_share_a_sparse_argument(layout, level):
    theirs, ours = scripted("def forward(self, a, x):\n  return torch.mm(a, x).relu()\n", level)
    matrix, batch = torch.randn(6, 5).relu().to_sparse(layout=layout), torch.randn(4, 5, 3)
    assert_close(ours.vmap((None, 0))(matrix, batch), torch.stack([theirs(matrix, x) for x in batch]))


@pytest.mark.parametrize(
    "result",
    [
        "torch.mm(a, x)",
        "torch.mm(a.coalesce().relu().t(), x)",
        "torch.mm(a.to_sparse_csr(), x)",
        "(a * 2 + a / weights[0]).to_dense()",
        "a.clone().mul_(2).to_dense() + a.to_dense()",
        "torch.sparse.softmax(a, 1).to_dense()",
    ],
)
def test_the_samples_can_weigh_the_edges_of_a_graph(result, level):
    theirs, ours = scripted(
        "def forward(self, edges, weights, x):\n"
        "  a = torch.sparse_coo_tensor(edges, weights, [4, 4])\n"
        f"  return {result}\n",
        level,
    )
    edges, batch, x = torch.randint(4, (2, 9)), torch.randn(3, 9), torch.randn(4, 2)
    assert_close(ours.vmap((None, 0, None))(edges, batch, x), torch.stack([theirs(edges, w, x) for w in batch]))


def test_a_sparse_tensor_is_no_batch_and_has_no_gradient(level):
    matrix = torch.eye(3).to_sparse()
    _, ours = scripted(
        "def forward(self, x):\n  return torch.sparse_coo_tensor(torch.arange(3)[None], x, [3])\n", level
    )
    with pytest.raises(relight.Error, match="sparse"):
        ours.vmap()(torch.randn(2, 3))
    with pytest.raises(relight.Error, match="sparse"):
        ours.vmap()(matrix)
    with pytest.raises(relight.Error, match="sparse"):
        ours.jacobian(torch.randn(3))
    _, ours = scripted("def forward(self, a):\n  return a.to_dense().sum()\n", level)
    with pytest.raises(relight.Error, match="sparse"):
        ours.jacobian(matrix)
    _, ours = scripted(
        "def forward(self, a):\n"
        "  return torch.autograd.grad([a.requires_grad_().to_dense().sum()], [a], allow_unused=True)[0]\n",
        level,
    )
    with pytest.raises(relight.Error, match="sparse"):
        ours(matrix)


def test_a_converted_mkldnn_model_runs_on_a_batch(level):
    plain = nn.Linear(6, 4).eval()
    ours = relight.load(torch.jit.script(mkldnn.to_mkldnn(plain)).save_to_buffer(), opt_level=level)
    batch = torch.randn(3, 2, 6)
    assert_close(ours.vmap()(batch), plain(batch))


def test_an_encoder_runs_on_a_batch_that_shares_its_padding(level):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    theirs = torch.jit.script(nn.TransformerEncoder(layer, 2).eval().requires_grad_(False))
    batch, mask = torch.randn(3, 2, 5, 8), torch.arange(5) >= torch.tensor([[5], [2]])
    ours = relight.load(theirs.save_to_buffer(), opt_level=level)
    assert_close(ours.vmap((0, None, None))(batch, None, mask), torch.stack([theirs(x, None, mask) for x in batch]))
    with pytest.raises(relight.Error, match="may differ among the samples"):  # It branches on the mask.
        ours.vmap((0, None, 0))(batch, None, mask.expand(3, 2, 5))


def test_zero_tensors_are_those_of_pytorch(level):
    theirs, ours = scripted(
        "def forward(self, x):\n"
        "  zeros = torch._efficientzerotensor([3])\n"
        "  return zeros * x, zeros / x, x / zeros, zeros + x, torch.exp(zeros), torch._is_zerotensor(zeros[1:] * 2)\n",
        level,
    )
    x = torch.tensor([float("nan"), float("inf"), -2])
    expected = [y.clone() if torch.is_tensor(y) else y for y in theirs(x)]
    torch.testing.assert_close(list(ours(x)), expected, equal_nan=True)
