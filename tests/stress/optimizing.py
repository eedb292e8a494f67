"""Measure how the time of the optimizer's passes grows with a graph, up to 100,000 nodes.

PYTHONPATH=build/dev:tests/support build/venv/bin/python tests/stress/optimizing.py
"""

import tempfile
from pathlib import Path

import numpy as np

import relight
from archives import Module, archive

# Each is repeated to make a method; {i} counts the repeats.
STRETCHES = {
    "a chain": "x = torch.add(torch.tanh(x), {i})",
    "writes and views": "x = torch.t(torch.relu_(torch.t(torch.mul(x, {i}))))",
    "layers": "x = torch.dropout(torch.relu(torch.mul(torch.linear(x, self.weight), {i})), 0.1, self.training)",
    "branches": "if torch.gt(torch.size(x, 0), {i}):\n    x = torch.sin(x)\n  else:\n    x = torch.cos(x)",
    "loops and lists": "xs = [x]\n  for j in range(2):\n    xs.append(torch.add(x, {i}))\n  x = torch.cat(xs)",
}


def optimize(stretch, repeats, path):
    """The number of nodes, and the least time of the passes in three runs."""
    body = "".join(f"  {stretch.format(i=i)}\n" for i in range(repeats))
    attributes = {"weight": np.ones((4, 4), np.float32), "training": False}
    path.write_bytes(archive(Module(f"def forward(self, x: Tensor) -> Tensor:\n{body}  return x", attributes)))
    runs = [relight.optimize(path).passes for _ in range(3)]
    return runs[0][0].nodes_before, min(sum(run.seconds for run in passes) for passes in runs)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pt")
        for name, stretch in STRETCHES.items():
            repeats = 10_000 * 100 // optimize(stretch, 100, path)[0]
            (few, short), (many, long) = optimize(stretch, repeats, path), optimize(stretch, 10 * repeats, path)
            print(f"{name:18} {few:6} nodes {short:6.3f} s, {many:6} nodes {long:6.3f} s: {long / short:.1f} times")


if __name__ == "__main__":
    main()
