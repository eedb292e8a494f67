"""Time a NequIP potential beside TorchScript, in turns, with another number of edges in each call.

CASE is a case as tests/conformance/cases.py describes it, of a deployed NequIP model. The edges repeat its own.
"""

import argparse
import random
import statistics
import time
import warnings
from pathlib import Path

import torch

import relight


def with_edges(sample, count):
    chosen = torch.arange(count) % sample["edge_index"].size(1)
    inputs = {name: tensor.detach().clone() for name, tensor in sample.items()}
    inputs["edge_index"] = inputs["edge_index"][:, chosen]
    if "edge_cell_shift" in inputs:
        inputs["edge_cell_shift"] = inputs["edge_cell_shift"][chosen]
    return inputs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, metavar="CASE")
    parser.add_argument("--calls", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    (sample,) = torch.load(options.case / "calls.pt")[0]["args"]
    path = options.case / "model.pt"
    models = {"relight": relight.load(path), "torchscript": torch.jit.load(path, map_location="cpu")}
    least = sample["edge_index"].size(1) // 2

    times = {name: [] for name in models}
    for count in random.Random(0).sample(range(least, least + options.calls), options.calls):
        forces = []
        for name, model in models.items():
            inputs = with_edges(sample, count)
            time.sleep(0.02)  # Lets the other's threads stop spinning.
            start = time.perf_counter()
            forces.append(model(inputs)["forces"].detach())
            times[name].append(time.perf_counter() - start)
        assert (forces[0] - forces[1]).norm() < 1e-3 * forces[1].norm()
    for name, seconds in times.items():
        print(f"{name}: {sum(seconds):.2f} s in all, median {1e3 * statistics.median(seconds):.1f} ms")
    print(models["relight"].compile_statistics())


if __name__ == "__main__":
    main()
