"""Run cases on Relight and compare every result with what PyTorch recorded.

    check.py programs zoo              suites by name, or folders of cases
    check.py ops --at-least 0.8        a suite's score is its share of passing groups
    check.py zoo -k resnet --level 0   only names that contain "resnet", unoptimized
    check.py zoo --engine resaved      optimized and saved by Relight, then run by PyTorch
    check.py zoo --engine torch        the same on PyTorch, to test a case itself

Cases named "group@variant" form one group, which passes only if all of them do.
Each case runs in a process of its own, so a crash or a hang fails only that case.
"""

from __future__ import annotations

import argparse
import copy
import math
import multiprocessing
import sys
import tempfile
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from cases import CACHE

# An element may differ by TOLERANCE * (its own size + the tensor's typical size).
TOLERANCE = {torch.float64: 1e-8, torch.float32: 5e-4, torch.float16: 1e-2, torch.bfloat16: 4e-2}
TOLERANCE |= {torch.complex128: TOLERANCE[torch.float64], torch.complex64: TOLERANCE[torch.float32]}


class MismatchError(Exception):
    pass


def compare_tensors(got: torch.Tensor, want: torch.Tensor, where: str) -> None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise MismatchError(f"{where}: {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}")
    if want.dtype in TOLERANCE:
        tolerance = TOLERANCE[want.dtype]
        wide = torch.complex128 if want.is_complex() else torch.float64
        got, want = got.to(wide), want.to(wide)
        sizes = want[want.isfinite()].abs()
        sizes = sizes[sizes < 1e30]  # masks filled with a huge value say nothing of the scale
        typical = min(float(sizes.mean()), 10 * float(sizes.median()) + 1) if sizes.numel() else 0.0
        good = torch.isclose(got, want, tolerance, tolerance * (typical + 1e-3), equal_nan=True)
    else:
        good = got == want
    if not good.all():
        at = tuple((~good).nonzero()[0].tolist())
        wrong = f"{int((~good).sum())} of {good.numel()} differ"
        raise MismatchError(f"{where}: {wrong}; at {list(at)} {got[at].item()}, want {want[at].item()}")


def compare(got: Any, want: Any, where: str) -> None:
    if isinstance(want, torch.Tensor) and hasattr(got, "__dlpack__"):
        tensor = got if isinstance(got, torch.Tensor) else torch.from_dlpack(got)
        compare_tensors(tensor.detach().cpu(), want.detach(), where)
    elif isinstance(want, (tuple, list)) and isinstance(got, type(want)) and len(got) == len(want):
        for index, (left, right) in enumerate(zip(got, want, strict=True)):
            compare(left, right, f"{where}[{index}]")
    elif isinstance(want, dict) and isinstance(got, dict) and list(got) == list(want):
        for key in want:
            compare(got[key], want[key], f"{where}[{key!r}]")
    elif type(want) is float and type(got) is float:
        both_nan = math.isnan(got) and math.isnan(want)
        if not both_nan and not math.isclose(got, want, rel_tol=1e-4, abs_tol=1e-6):
            raise MismatchError(f"{where}: {got}, want {want}")
    elif type(got) is not type(want) or isinstance(want, (tuple, list, dict)) or got != want:
        raise MismatchError(f"{where}: {got!r:.120}, want {want!r:.120}")


def loosen_for(folder: Path) -> None:
    if (folder / "tolerance").exists():
        least = float((folder / "tolerance").read_text())
        TOLERANCE.update({dtype: max(value, least) for dtype, value in TOLERANCE.items()})


def load(path: Path, options: argparse.Namespace) -> Any:
    if options.engine == "torch":
        torch._C._set_graph_executor_optimize(False)
        return torch.jit.load(path, map_location="cpu")
    import relight

    if options.engine == "resaved":
        with tempfile.TemporaryDirectory() as scratch:
            saved = Path(scratch) / "optimized.pt"
            relight.load(path, opt_level=min(options.level, 1)).save(saved)
            torch._C._set_graph_executor_optimize(False)
            return torch.jit.load(saved, map_location="cpu")
    return relight.load(path, device=options.device, opt_level=options.level)


def run_case(folder: Path, options: argparse.Namespace) -> None:
    module = load(folder / "model.pt", options)
    kept = []
    for index, call in enumerate(torch.load(folder / "calls.pt", weights_only=True)):
        args, kwargs = copy.deepcopy((call["args"], call.get("kwargs", {})))
        where = f"call {index}"
        try:
            result = getattr(module, call["method"])(*args, **kwargs)
        except Exception as error:
            if "raises" in call and call["raises"] in str(error):
                continue
            raise
        if "raises" in call:
            raise MismatchError(f"{where}: returned, want an error with {call['raises']!r}")
        compare(result, call["result"], f"{where} result")
        if options.device == "cpu":
            compare(args, call["args_after"], f"{where} arguments afterwards")
            compare(kwargs, call.get("kwargs_after", {}), f"{where} keyword arguments afterwards")
        kept.append((where, result, call["result"]))
    for where, result, want in kept[:-1]:  # a result must not live in memory that later calls reuse
        compare(result, want, f"{where} result, after later calls")


def child(folder: Path, options: argparse.Namespace, pipe: Connection) -> None:
    torch.set_num_threads(1)
    if options.engine != "relight":  # PyTorch for Arm lacks it, and can still read the cases.
        torch.backends.quantized.engine = "fbgemm"
    torch.set_grad_enabled((folder / "needs-grad").exists())
    loosen_for(folder)
    try:
        run_case(folder, options)
        pipe.send(None)
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


def failure_of(folder: Path, options: argparse.Namespace) -> str | None:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(folder, options, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(options.timeout) else "timed out"
    except EOFError:
        process.join()
        return f"crashed with status {process.exitcode}"
    finally:
        process.kill()
        process.join()


def folders_of(suite: str) -> list[Path]:
    for root in (CACHE / suite, Path(suite)):
        if folders := sorted(path.parent for path in root.glob("*/calls.pt")):
            return folders
    sys.exit(f"no cases in {suite!r}: build them with `setup`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("-k", default="", help="only cases whose name contains one of these (a,b)")
    parser.add_argument("--skip", type=lambda text: text.split(","), default=[], help="and none of these (a,b)")
    parser.add_argument("--engine", choices=["relight", "resaved", "torch"], default="relight")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--level", type=int, choices=[0, 1, 2], default=2)
    parser.add_argument("--at-least", type=float, default=1.0, help="share of groups that must pass")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one case")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.engine != "relight":  # The import takes seconds, so it is made once, before the cases fork.
        import torchvision  # noqa: F401  (registers nms and roi_align with PyTorch)

    groups: dict[tuple[str, str], bool] = {}
    for suite in options.suites:
        for folder in folders_of(suite):
            chosen = any(part in folder.name for part in options.k.split(","))
            if chosen and not any(part in folder.name for part in options.skip):
                failure = failure_of(folder, options)
                if failure:
                    print(f"FAIL {suite}/{folder.name}: {failure}", flush=True)
                group = (suite, folder.name.partition("@")[0])
                groups[group] = groups.get(group, True) and not failure
    passed = sum(groups.values())
    print(f"{passed} passed, {len(groups) - passed} failed")
    sys.exit(0 if groups and passed >= options.at_least * len(groups) else 1)


if __name__ == "__main__":
    main()
