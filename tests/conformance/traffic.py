"""Time Relight beside its peers on streams of requests whose sizes keep changing (workloads.py).

    traffic.py                                   every workload
    traffic.py -k decode --peers torchscript

Each engine has its own process, and Relight an empty code cache. After a few requests to warm up, the engines
take turns at the rest, and see each request once. The figure is the mean time of a request, stalls included.
Every result must match PyTorch's. Afterwards Relight gets each request twice in a row: its stall is that
figure over the mean of these repeats. A peer's time is that of its fastest configuration.
"""

from __future__ import annotations

import argparse
import copy
import importlib
import json
import multiprocessing
import random
import shutil
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

import bench
import check
from cases import CACHE, Call, record

WARM_UP, TURN = 10, 10


def make(folder: Path, workload: Any) -> None:
    import zoo

    torch.manual_seed(0)
    draw = random.Random(0)
    requests = [workload.request(draw, step) for step in range(WARM_UP + workload.count)]
    if isinstance(workload.model, Path):
        shutil.copytree(workload.model, folder, ignore=shutil.ignore_patterns("calls.pt"), dirs_exist_ok=True)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        module, _ = zoo.build(zoo.Model(workload.model, lambda: requests))
        if workload.traced:
            scripted = torch.jit.trace(module, requests[0], check_trace=False)
        else:
            scripted = torch.jit.script(module)
        scripted.save(str(folder / "model.pt"))
        if workload.axes:
            axes = {f"input{index}": changing for index, changing in enumerate(workload.axes)}
            settings = {"input_names": list(axes), "dynamic_axes": axes, "dynamo": False, "opset_version": 20}
            torch.onnx.export(module, requests[0], folder / "model.onnx", **settings)
    record(folder, [Call(args) for args in requests])


def serve(start: Callable[..., bench.Engine], folder: Path, options: argparse.Namespace, pipe: Connection) -> None:
    """Answer each list of request numbers with their times, or with the text of a failure."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled((folder / "needs-grad").exists())
    check.loosen_for(folder)
    calls = torch.load(folder / "calls.pt", weights_only=True, mmap=True)
    try:
        engine = start(folder, options)
        while numbers := pipe.recv():
            requests = [bench.prepare(copy.deepcopy(calls[number]["args"]), start, "cpu") for number in numbers]
            times, results = [], []
            for args in requests:
                before = time.perf_counter()
                result = engine(*args)
                times.append(time.perf_counter() - before)
                results.append(result.copy() if start is bench.openvino else result)  # it reuses its buffer
            for number, result in zip(numbers, results, strict=True):
                want = calls[number]["result"]
                only_first = isinstance(want, tuple) and start in (bench.onnxruntime, bench.openvino)
                check.compare(result, want[0] if only_first else want, f"request {number}")
            pipe.send(times)
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {' '.join(str(error).split())[:150]}")


def measure(folder: Path, count: int, options: argparse.Namespace) -> dict[str, float]:
    """Mean milliseconds by engine, and Relight's stall."""
    context = multiprocessing.get_context("spawn")
    pipes: dict[tuple[str, str], Connection] = {}

    def ask(key: tuple[str, str], numbers: list[int]) -> list[float]:
        try:
            pipes[key].send(numbers)
            answer = pipes[key].recv()
        except (EOFError, OSError):
            answer = "crashed"
        if isinstance(answer, str):
            print(f"  {folder.name}: no time for {key[1]}: {answer}", file=sys.stderr)
            del pipes[key]
            return []
        return answer

    for name in ["relight", *options.peers.split(",")]:
        if name in ("relight", "torchscript") or (folder / "model.onnx").exists():
            for start in bench.ENGINES[name]:
                pipes[name, start.__name__], theirs = context.Pipe()
                context.Process(target=serve, args=(start, folder, options, theirs), daemon=True).start()
                theirs.close()
                ask((name, start.__name__), list(range(WARM_UP)))
    numbers = list(range(WARM_UP, WARM_UP + count))
    times: dict[tuple[str, str], list[float]] = {key: [] for key in pipes}
    for at in range(0, count, TURN):
        for key in list(pipes):
            time.sleep(0.1)  # lets the previous engine's threads stop spinning
            times[key] += ask(key, [0, *numbers[at : at + TURN]])[1:]  # request 0 wakes the engine, and is not timed
    found: dict[str, float] = {}
    for key in pipes:
        found[key[0]] = min(found.get(key[0], float("inf")), 1e3 * statistics.mean(times[key]))
    twice = [number for number in numbers for _ in range(2)]
    if (ours := ("relight", "relight")) in pipes and (repeats := ask(ours, twice)[1::2]):
        found["repeated"] = 1e3 * statistics.mean(repeats)
        found["stall"] = found["relight"] / found["repeated"]
    for pipe in pipes.values():
        pipe.send([])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-k", default="", help="only workloads whose name contains one of these (a,b)")
    parser.add_argument("--workloads", type=Path, default=check.HERE / "workloads.py", help="a file with WORKLOADS")
    parser.add_argument("--out", type=Path, default=CACHE / "traffic", help="where their cases are kept")
    parser.add_argument("--peers", default="torchscript,onnxruntime,openvino")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--mean-at-least", type=float, default=0.0)
    parser.add_argument("--each-at-least", type=float, default=0.0)
    parser.add_argument("--stall-at-most", type=float, default=float("inf"), help="for the geometric mean")
    parser.add_argument("--json", type=Path, help="write all figures here")
    options = parser.parse_args(namespace=argparse.Namespace(device="cpu", cold=True, tf32=False))
    warnings.simplefilter("ignore")

    peers = options.peers.split(",")
    columns = ["relight", *peers, "speed-up", "repeated", "stall"]
    print(f"{'ms':12}" + "".join(f"{column:>13}" for column in columns))
    results = {}
    sys.path.append(str(options.workloads.parent))
    for name, workload in importlib.import_module(options.workloads.stem).WORKLOADS.items():
        if any(part in name for part in options.k.split(",")):
            if not (options.out / name / "calls.pt").exists():
                make(options.out / name, workload)
            found = results[name] = measure(options.out / name, workload.count, options)
            if "stall" in found and (theirs := [found[peer] for peer in peers if peer in found]):
                found["speed-up"] = min(theirs) / found["relight"]
            cells = [f"{found[column]:.3g}" if column in found else "-" for column in columns]
            print(f"{name:12}" + "".join(f"{cell:>13}" for cell in cells), flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if not results or not all("speed-up" in found for found in results.values()):
        sys.exit("no verdict: some workload has no time for Relight, or for any peer")
    speedups = [found["speed-up"] for found in results.values()]
    mean, stall = statistics.geometric_mean(speedups), statistics.geometric_mean(f["stall"] for f in results.values())
    print(f"geometric mean: {mean:.2f}x the fastest peer (worst {min(speedups):.2f}x), stall {stall:.2f}x")
    sys.exit(mean < options.mean_at_least or min(speedups) < options.each_at_least or stall > options.stall_at_most)


if __name__ == "__main__":
    main()
