"""Time a graph convolution of two layers on a random graph, in TorchScript and on Relight.

    PYTHONPATH=build/dev python tests/benchmarks/sparse.py

The adjacency is a buffer or an argument, in each layout. TorchScript also runs frozen, and its better time counts. The
last column divides its time in its best layout by Relight's. Engines take turns.
"""

import argparse
import io
import statistics
import warnings

import torch
from torch import nn

import relight
from turns import median_seconds


class Convolutions(nn.Module):
    def __init__(self, features):
        super().__init__()
        inputs, hidden, classes = features
        self.first, self.second = nn.Linear(inputs, hidden, bias=False), nn.Linear(hidden, classes, bias=False)
        self.first_bias, self.second_bias = nn.Parameter(torch.randn(hidden)), nn.Parameter(torch.randn(classes))

    def forward(self, x, adjacency):
        hidden = (torch.sparse.mm(adjacency, self.first(x)) + self.first_bias).relu()
        return torch.sparse.mm(adjacency, self.second(hidden)) + self.second_bias


class OnFixedGraph(nn.Module):
    def __init__(self, network, adjacency):
        super().__init__()
        self.network = network
        self.register_buffer("adjacency", adjacency)

    def forward(self, x):
        return self.network(x, self.adjacency)


def engines_for(module, threads):
    scripted, file = torch.jit.script(module.eval()), io.BytesIO()
    torch.jit.save(scripted, file)
    return [scripted, torch.jit.freeze(scripted), relight.load(file.getvalue(), threads=threads)]


def milliseconds(module, inputs, options):
    """The time of TorchScript, and that of Relight."""
    engines = engines_for(module, options.threads)
    engines[-1].prepare(*inputs)
    torch.testing.assert_close(engines[-1](*inputs), module(*inputs), rtol=1e-3, atol=1e-3)
    rounds = [[median_seconds(engine, inputs, least_seconds=0) for engine in engines] for _ in range(options.rounds)]
    *theirs, ours = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    return min(theirs), ours


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, nargs=3, default=[64, 64, 16], metavar=("IN", "HIDDEN", "OUT"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)

    edges = torch.randint(options.nodes, (2, options.edges))
    coo = torch.sparse_coo_tensor(edges, torch.rand(options.edges), [options.nodes] * 2).coalesce()
    layouts = {"coo": coo, "csr": coo.to_sparse_csr()}
    network, x = Convolutions(options.features), torch.randn(options.nodes, options.features[0])
    print(f"{'ms':14} {'TorchScript':>12} {'Relight':>8} {'speed-up':>9}")
    for role in ("buffer", "argument"):
        rows = {
            name: milliseconds(OnFixedGraph(network, adjacency), (x,), options)
            if role == "buffer"
            else milliseconds(network, (x, adjacency), options)
            for name, adjacency in layouts.items()
        }
        best = min(theirs for theirs, _ in rows.values())
        for name, (theirs, ours) in rows.items():
            print(f"{name + ' ' + role:14} {theirs:12.1f} {ours:8.1f} {best / ours:9.2f}", flush=True)


if __name__ == "__main__":
    main()
