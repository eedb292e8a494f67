"""Estimate how well the plans of conformance cases divide among many threads, on a machine that has few.

    division.py ZOO/resnet50 ZOO/minilm

Each step is timed on one thread, and then counted with the share of its tasks that falls to the busiest of 4, 16 and 64
threads. The figures are the speed-ups that this division allows at most, since waiting and memory cost nothing here.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

THREADS = (4, 16, 64)


def steps_of(folder, inputs, threads):
    command = [sys.executable, "-m", "relight", "bench", folder / "model.pt", "--steps", "--json", "--seconds=0"]
    output = subprocess.check_output([*command, "--threads", str(threads), *(f"--input={path}" for path in inputs)])
    return json.loads(output)["steps"]


def report(folder, scratch):
    inputs = []
    for argument in torch.load(folder / "calls.pt", weights_only=True)[0]["args"]:
        inputs.append(scratch / f"{len(inputs)}.npy")
        np.save(inputs[-1], argument.numpy())
    alone = steps_of(folder, inputs, 1)
    total, cells = sum(step["ms"] for step in alone), []
    for threads in THREADS:
        shared = zip(alone, steps_of(folder, inputs, threads), strict=True)
        times = [(one["ms"] * many["largest_share"], one["label"]) for one, many in shared]
        cells.append(f"{total / sum(time for time, _ in times):6.1f}")
    print(f"{folder.name:18}", *cells, f"  {max(times)[1]}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path)
    print(f"{'threads':18}", *(f"{threads:6}" for threads in THREADS), "  the longest step on the most threads")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in parser.parse_args().cases:
            report(folder, Path(scratch))


if __name__ == "__main__":
    main()
