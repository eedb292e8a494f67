"""Time Relight beside its peers on the same models, in one run.

    bench.py                          every timed zoo model
    bench.py -k resnet --threads 1
    bench.py CASE... --peers torchscript   any cases; the first call of each is timed
    bench.py --peers torchscript,onnxruntime,openvino,inductor
    bench.py --device cuda --peers torchscript,inductor --tf32

Each engine lives in a process of its own and they take turns, so that drift in the
machine's speed hits all alike. A result that fails the conformance tolerance is not
timed. Calls alternate between two inputs. All engines compute in float32.
Speed-up is a peer's median time over Relight's: above 1, Relight is faster.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import check
from cases import CACHE

Args = tuple[Any, ...]
Engine = Callable[..., Any]


def relight(folder: Path, options: argparse.Namespace) -> Engine:
    import relight

    if options.cold:
        os.environ["RELIGHT_CACHE_DIR"] = tempfile.mkdtemp()
    extra = {"precision": "tf32"} if options.tf32 else {}
    return relight.load(folder / "model.pt", device=options.device, threads=options.threads, **extra)


def torchscript_plain(folder: Path, options: argparse.Namespace) -> Engine:
    return torch.jit.load(folder / "model.pt", map_location=options.device)


def torchscript_frozen(folder: Path, options: argparse.Namespace) -> Engine:
    return torch.jit.freeze(torch.jit.load(folder / "model.pt", map_location=options.device).eval())


def torchscript_optimized(folder: Path, options: argparse.Namespace) -> Engine:
    module = torch.jit.load(folder / "model.pt", map_location=options.device).eval()
    return torch.jit.optimize_for_inference(module)


def inductor(folder: Path, options: argparse.Namespace) -> Engine:
    import torch._inductor.config

    import zoo

    torch._inductor.config.freezing = True
    module, _ = zoo.build(zoo.MODELS[folder.name])
    mode = "reduce-overhead" if options.device == "cuda" else "default"
    return torch.compile(module.to(options.device), mode=mode, dynamic=False)


def onnxruntime(folder: Path, options: argparse.Namespace) -> Engine:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings, ["CPUExecutionProvider"])
    names = [item.name for item in session.get_inputs()]
    return lambda *args: session.run(None, dict(zip(names, args, strict=True)))[0]


def openvino(folder: Path, options: argparse.Namespace) -> Engine:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    settings["INFERENCE_NUM_THREADS"] = str(options.threads)
    request = openvino.Core().compile_model(str(folder / "model.onnx"), "CPU", settings).create_infer_request()
    return lambda *args: request.infer(list(args), share_inputs=True, share_outputs=True)[0]


# A peer's time is that of its fastest configuration.
ENGINES = {
    "relight": [relight],
    "torchscript": [torchscript_plain, torchscript_frozen, torchscript_optimized],
    "inductor": [inductor],
    "onnxruntime": [onnxruntime],
    "openvino": [openvino],
}
TAKES_NUMPY = (relight, onnxruntime, openvino)


def prepare(args: Args, make: Callable[..., Engine], device: str) -> Args:
    def convert(tensor: torch.Tensor) -> Any:
        as_numpy = device == "cpu" and make in TAKES_NUMPY and not tensor.requires_grad
        return tensor.numpy() if as_numpy else tensor.to(device)

    return tree_map_only(torch.Tensor, convert, args)


def nudge(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.detach() * 0.99).requires_grad_(tensor.requires_grad) if tensor.is_floating_point() else tensor


def serve(make: Callable[..., Engine], folder: Path, options: argparse.Namespace, pipe: Connection) -> None:
    """Load and check one engine, then answer each request with the times of a burst of calls."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled((folder / "needs-grad").exists())
    check.loosen_for(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # some models print
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = options.tf32
    if options.tf32:
        check.TOLERANCE[torch.float32] = 5e-2
    finish = torch.cuda.synchronize if options.device == "cuda" else lambda: None
    call = torch.load(folder / "calls.pt", weights_only=True)[0]
    nudged = tree_map_only(torch.Tensor, nudge, call["args"])
    inputs = [prepare(args, make, options.device) for args in (call["args"], nudged)]
    try:
        with contextlib.suppress(ImportError):  # a library's import is no part of the time to a first result
            importlib.import_module(make.__name__)
        start = time.perf_counter()
        engine = make(folder, options)
        if call["method"] != "forward":
            engine = getattr(engine, call["method"])
        result = engine(*inputs[0])
        finish()
        first_result = time.perf_counter() - start
        check.compare(result, call["result"], "result")
        for _ in range(5):
            engine(*inputs[1])
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {' '.join(str(error).split())[:150]}")
        return
    pipe.send(first_result)
    while seconds := pipe.recv():
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(times) < 3 or time.perf_counter() < deadline:
            start = time.perf_counter()
            engine(*inputs[len(times) % 2])
            finish()
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times))


def measure(folder: Path, names: list[str], options: argparse.Namespace) -> dict[str, dict[str, float]]:
    context = multiprocessing.get_context("spawn")
    workers = []
    for name in names:
        if name in ("onnxruntime", "openvino") and not (folder / "model.onnx").exists():
            continue
        for make in ENGINES[name]:
            ours, theirs = context.Pipe()
            context.Process(target=serve, args=(make, folder, options, theirs)).start()
            theirs.close()
            try:
                answer = ours.recv()
            except EOFError:
                answer = "crashed"
            if isinstance(answer, str):
                print(f"  {folder.name}: no time for {make.__name__}: {answer}", file=sys.stderr)
            else:
                workers.append((name, ours, answer, []))
    for _ in range(options.rounds):
        for _, pipe, _, medians in workers:
            time.sleep(0.25)  # lets the previous engine's threads stop spinning
            pipe.send(0.3)
            medians.append(pipe.recv())
    found: dict[str, dict[str, float]] = {}
    for name, pipe, first_result, medians in workers:
        pipe.send(0)
        ms = 1e3 * statistics.median(medians)
        if name not in found or ms < found[name]["ms"]:
            found[name] = {"ms": ms, "first_result_s": first_result}
    return found


def verdict(results: dict[str, dict[str, dict[str, float]]], options: argparse.Namespace) -> bool:
    """Print the speed-ups over TorchScript and over each model's fastest peer."""
    times = [{name: row["ms"] for name, row in found.items()} for found in results.values()]
    if not times or not all("relight" in row and len(row) > 1 for row in times):
        print("no verdict: some model has no time for Relight, or for any peer")
        return False
    if absent := [name for name in options.peers.split(",") if name and not any(name in row for row in times)]:
        print(f"no verdict: {', '.join(absent)} timed nothing; install it, or leave it out of --peers")
        return False
    over_best = [min(ms for name, ms in row.items() if name != "relight") / row["relight"] for row in times]
    over_script = [row["torchscript"] / row["relight"] for row in times if "torchscript" in row]
    mean, worst = statistics.geometric_mean(over_best), min(over_best)
    script = f"{statistics.geometric_mean(over_script):.2f}x TorchScript, " if over_script else ""
    print(f"geometric mean: {script}{mean:.2f}x the fastest peer (worst model {worst:.2f}x)")
    return mean >= options.mean_at_least and worst >= options.each_at_least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, help="cases to time, in place of the usual ones")
    parser.add_argument("-k", default="", help="only models whose name contains one of these (a,b)")
    parser.add_argument("--peers", default="torchscript,onnxruntime,openvino")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tf32", action="store_true", help="on a GPU, let every engine use TF32")
    parser.add_argument("--cold", action="store_true", help="start Relight with an empty code cache")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mean-at-least", type=float, default=0.0)
    parser.add_argument("--each-at-least", type=float, default=0.0)
    parser.add_argument("--json", type=Path, help="write all figures here")
    options = parser.parse_args()

    usual = sorted(path.parent for path in CACHE.glob("zoo/*/model.onnx"))
    names = ["relight", *filter(None, options.peers.split(","))]
    print(f"{'ms':20}" + "".join(f"{name:>13}" for name in names))
    results = {}
    for folder in options.folders or usual:
        if any(part in folder.name for part in options.k.split(",")):
            found = results[folder.name] = measure(folder, names, options)
            cells = [f"{found[name]['ms']:.4g}" if name in found else "-" for name in names]
            print(f"{folder.name:20}" + "".join(f"{cell:>13}" for cell in cells), flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    sys.exit(0 if verdict(results, options) else 1)


if __name__ == "__main__":
    main()
