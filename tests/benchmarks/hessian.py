"""Time the Hessian of a molecular potential on Relight, and as a loop of `autograd.grad` in PyTorch.

    PYTHONPATH=build/dev python tests/benchmarks/hessian.py

The potential passes messages between all pairs of atoms, through filters of their distance. With `--cutoff`, it looks
for the pairs within that distance, so that its sizes depend on data. Engines take turns.
"""

import argparse
import statistics
import warnings

import torch
from torch import Tensor, nn

import relight
from turns import median_seconds


def perceptron(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, outputs))


class Interaction(nn.Module):
    def __init__(self, width: int, bases: int) -> None:
        super().__init__()
        self.filters = perceptron(bases, width, width)
        self.before = nn.Linear(width, width, bias=False)
        self.after = perceptron(width, width, width)

    def forward(self, features: Tensor, pairs: Tensor, radial: Tensor) -> Tensor:
        messages = self.before(features)[pairs[1]] * self.filters(radial)
        return features + self.after(torch.zeros_like(features).index_add(0, pairs[0], messages))


class Potential(nn.Module):
    def __init__(self, cutoff: float, width: int = 64, bases: int = 20) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.register_buffer("centres", torch.linspace(0, 5, bases))
        self.embedding = nn.Embedding(10, width)
        self.layers = nn.ModuleList(Interaction(width, bases) for _ in range(3))
        self.head = perceptron(width, width // 2, 1)

    def forward(self, positions: Tensor, elements: Tensor, pairs: Tensor) -> Tensor:
        lengths = (positions[pairs[0]] - positions[pairs[1]]).norm(2, 1)
        if self.cutoff > 0:
            is_near = lengths < self.cutoff
            pairs, lengths = pairs[:, is_near], lengths[is_near]
        radial = torch.exp(-4 * (lengths.unsqueeze(1) - self.centres) ** 2)
        features = self.embedding(elements)
        for layer in self.layers:
            features = layer(features, pairs, radial)
        return self.head(features).sum()


def by_loop(module, positions, *others):
    positions = positions.detach().requires_grad_()
    slopes = torch.autograd.grad(module(positions, *others), positions, create_graph=True)[0]
    rows = [torch.autograd.grad(slope, positions, retain_graph=True)[0] for slope in slopes.flatten()]
    return torch.stack(rows).view(2 * positions.shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--atoms", type=int, default=15)
    parser.add_argument("--cutoff", type=float, default=0)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    module = Potential(options.cutoff).eval().requires_grad_(False)
    pairs = (~torch.eye(options.atoms, dtype=torch.bool)).nonzero().t().contiguous()
    inputs = (1.5 * torch.randn(options.atoms, 3), torch.randint(10, (options.atoms,)), pairs)
    ours = relight.load(torch.jit.script(module).save_to_buffer(), threads=options.threads)
    engines = [lambda: ours.hessian(*inputs), lambda: by_loop(module, *inputs)]
    torch.testing.assert_close(*(engine() for engine in engines), rtol=1e-3, atol=1e-4)
    rounds = [[median_seconds(engine) for engine in engines] for _ in range(options.rounds)]
    own, loop = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    ratio = statistics.median(times[1] / times[0] for times in rounds)
    print(f"Relight {own:.3g} ms, a loop in PyTorch {loop:.3g} ms, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
