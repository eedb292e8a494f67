"""Time cases on Relight and TorchScript, on one thread, back to back: what a user sees who has just switched.

    first_sight.py zoo -k minilm

`first` is the first call of all. `repeated` is the median time of a case's first call, after warming up on it. `new`
is the total time of its other calls, which have other shapes, the first time that each engine sees them. Relight starts
with an empty code cache, or with --warm has the usual one, which check.py fills. TorchScript's time is the better of
plain and frozen. A ratio above 1 means that Relight is faster.
"""

from __future__ import annotations

import argparse
import contextlib
import copy
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torchvision  # noqa: F401  (registers nms and roi_align with PyTorch)

import relight
from check import folders_of

COLUMNS = ("first", "repeated", "new")


def milliseconds(engine: Any, args: tuple[Any, ...]) -> float:
    args = copy.deepcopy(args)
    start = time.perf_counter()
    engine(*args)
    return 1e3 * (time.perf_counter() - start)


def measure(folder: Path, warm: bool) -> list[float]:
    """The three ratios, or nothing if Relight fails."""
    torch.set_num_threads(1)
    torch.set_grad_enabled((folder / "needs-grad").exists())
    usual, *others = (call["args"] for call in torch.load(folder / "calls.pt", weights_only=True))
    with tempfile.TemporaryDirectory() as cache:
        if not warm:
            os.environ["RELIGHT_CACHE_DIR"] = cache
        try:
            engines = [relight.load(folder / "model.pt", threads=1), torch.jit.load(folder / "model.pt")]
            first = [milliseconds(engine, usual) for engine in engines]
        except relight.Error:
            print(f"{folder.name:24} fails on Relight", flush=True)
            return []
        with contextlib.suppress(RuntimeError):
            frozen = torch.jit.freeze(torch.jit.load(folder / "model.pt").eval())
            milliseconds(frozen, usual)
            engines.append(frozen)
        rounds, deadline = [], time.monotonic() + 2
        while len(rounds) < 8 or (time.monotonic() < deadline and len(rounds) < 200):
            rounds.append([min(milliseconds(engine, usual) for _ in range(2)) for engine in engines])
        repeated = [statistics.median(times) for times in zip(*rounds[3:], strict=False)]
        new = [
            sum(times)
            for times in zip(*([milliseconds(engine, args) for engine in engines] for args in others), strict=False)
        ]
    cells = (f"{ours:9.4g} {min(theirs):9.4g} {min(theirs) / ours:7.2f}" for ours, *theirs in (first, repeated, new))
    print(f"{folder.name:24}", *cells, sep=" |", flush=True)
    return [min(theirs) / ours for ours, *theirs in (first, repeated, new)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("-k", default="", help="only cases whose name contains one of these (a,b)")
    parser.add_argument("--skip", type=lambda text: text.split(","), default=[], help="and none of these (a,b)")
    parser.add_argument("--warm", action="store_true", help="keep the code cache")
    for column in COLUMNS:
        parser.add_argument(
            f"--{column}", nargs=2, type=float, default=[0, 0], metavar=("MEAN", "WORST"), help="least ratios"
        )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    titles = (f"{title:^27}" for title in COLUMNS)
    print(f"{'ms: Relight, TS, ratio':24}", *titles, sep=" |", flush=True)
    rows = []
    for folder in (folder for suite in options.suites for folder in folders_of(suite)):
        chosen = any(part in folder.name for part in options.k.split(","))
        if chosen and not any(part in folder.name for part in options.skip):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                rows.append(pool.submit(measure, folder, options.warm).result())
    found = {
        name: (statistics.geometric_mean(ratios), min(ratios))
        for name, ratios in zip(COLUMNS, zip(*filter(None, rows), strict=False), strict=False)
    }
    print(
        "; ".join(f"{name} {mean:.2f}x (worst {worst:.2f}x)" for name, (mean, worst) in found.items()),
        f"of {sum(map(bool, rows))} in {len(rows)}",
    )
    short = any(got < want for name in found for got, want in zip(found[name], getattr(options, name), strict=False))
    sys.exit(short or not rows or not all(rows))


if __name__ == "__main__":
    main()
