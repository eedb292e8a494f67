"""Time under PyTorch what `model.save` wrote beside `torch.jit.freeze` of the original, in turns.

CASE is a case that tests/conformance/setup builds, such as zoo/resnet50.
"""

import argparse
import io
import statistics
import time
import warnings
from pathlib import Path

import torch

import relight

WARM_UP_CALLS = 5  # TorchScript profiles and optimizes during the first ones.


def resaved(path):
    file = io.BytesIO()
    relight.load(path).eval().save(file)
    file.seek(0)
    return torch.jit.load(file)


def seconds(model, inputs):
    start = time.perf_counter()
    model(*inputs)
    return time.perf_counter() - start


def compare(case, calls):
    path, inputs = case / "model.pt", torch.load(case / "calls.pt")[0]["args"]
    saved, frozen = resaved(path), torch.jit.freeze(torch.jit.load(path).eval())
    for _ in range(WARM_UP_CALLS):
        torch.testing.assert_close(saved(*inputs), frozen(*inputs), rtol=1e-3, atol=1e-3)
    ratios = [seconds(saved, inputs) / seconds(frozen, inputs) for _ in range(calls)]
    print(f"{case.name}: the saved model takes {statistics.median(ratios):.2f} of the frozen one's time")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASE")
    parser.add_argument("--calls", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with torch.no_grad():
        for case in options.cases:
            compare(case, options.calls)


if __name__ == "__main__":
    main()
