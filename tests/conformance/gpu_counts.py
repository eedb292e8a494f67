"""Count what a warm call asks of a GPU. The simulator runs no kernel for this, so full-size models take seconds.

    LD_LIBRARY_PATH=build/dev/gpu-simulator gpu_counts.py zoo -k resnet50,bert_base

A case's calls are made in order, again and again if it has few. The status is 1 unless the last is one graph launch
with no copy to the host. Results are rubbish, so the counts mean nothing for a model that branches on its data.
Nor can a library's ReLU pass its trial, so the kernels include one for each layer that has a ReLU.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import relight
from check import folders_of

CALLS = 6
COLUMNS = {
    "graphs": "cuGraphLaunch",
    "launches": "launches",
    "downloaded": "downloaded",
    "uploaded": "uploaded",
    "copied": "copied",
    "captures": "cuStreamBeginCapture_v2",
    "checks": "cuEventSynchronize",
    "kernels": "kernels",
}


def counts_of(folder: Path, simulator: ctypes.CDLL) -> dict[str, int]:
    model = relight.load(min(folder.glob("model.pt*")), device="cuda")
    calls = torch.load(folder / "calls.pt", weights_only=True, mmap=True)
    kept: list[Any] = []  # So that no tensor gets an old address.
    for call in itertools.islice(itertools.cycle(calls), CALLS):
        given = call["args"], call.get("kwargs", {})
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: relight.Tensor(tensor).to("cuda"), given)
        before = {column: simulator.simulator_count(name.encode()) for column, name in COLUMNS.items()}
        kept.append((args, kwargs, getattr(model, call["method"])(*args, **kwargs)))
    return {column: simulator.simulator_count(name.encode()) - before[column] for column, name in COLUMNS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("-k", default="", help="only cases whose name contains one of these (a,b)")
    options = parser.parse_args()
    os.environ["SIMULATED_KERNELS"] = "0"
    simulator = ctypes.CDLL("libcuda.so.1")
    simulator.simulator_count.restype = ctypes.c_int64

    print(f"{'':20}", *(f"{column:>10}" for column in COLUMNS))
    passes = []
    for folder in itertools.chain.from_iterable(map(folders_of, options.suites)):
        if any(part in folder.name for part in options.k.split(",")):
            counts = counts_of(folder, simulator)
            print(f"{folder.name:20}", *(f"{count:10}" for count in counts.values()), flush=True)
            passes.append((counts["graphs"], counts["launches"], counts["downloaded"]) == (1, 0, 0))
    sys.exit(0 if passes and all(passes) else 1)


if __name__ == "__main__":
    main()
