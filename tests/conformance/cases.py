"""The case format, and how a case is recorded from PyTorch.

A case is a folder with two files:

    model.pt   a TorchScript archive
    calls.pt   torch.save of a list of calls, made in order on one loaded module

A call is a dict: "method", "args", then either "result" and "args_after" (the
arguments as the call left them) or "raises" (text that the error must contain).
It may also have "kwargs" and "kwargs_after".

Two optional files: `needs-grad` marks a model that differentiates inside its methods, and
`tolerance` holds a looser relative tolerance for one that computes coarser than it returns.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

CACHE = Path(os.environ.get("RELIGHT_CONFORMANCE", Path.home() / ".cache" / "relight-conformance"))


@dataclass
class Call:
    """One call to record. With `raises`, PyTorch must fail with that text."""

    args: tuple[Any, ...]
    method: str = "forward"
    raises: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)


def record(folder: Path, calls: Iterable[Call], module: Any = None) -> None:
    """Write calls.pt from what PyTorch, optimizations off, does with `module`, or else folder/model.pt."""
    module = module or torch.jit.load(folder / "model.pt", map_location="cpu")
    recorded = []
    with torch.set_grad_enabled((folder / "needs-grad").exists()), torch.jit.optimized_execution(False):
        for call in calls:
            entry: dict[str, Any] = {"method": call.method, "args": copy.deepcopy(call.args)}
            entry["kwargs"] = copy.deepcopy(call.kwargs)
            args, kwargs = copy.deepcopy((call.args, call.kwargs))
            try:
                result = getattr(module, call.method)(*args, **kwargs)
            except Exception as error:
                if call.raises is None or call.raises not in str(error):
                    raise
                entry["raises"] = call.raises
            else:
                if call.raises is not None:
                    raise AssertionError(f"PyTorch did not raise {call.raises!r}")
                entry["result"] = _snapshot(result)
                entry["args_after"], entry["kwargs_after"] = _snapshot((args, kwargs))
            recorded.append(entry)
    torch.save(recorded, folder / "calls.pt")


def _snapshot(value: Any) -> Any:
    """A copy in plain containers that later calls cannot change."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, tuple):
        return tuple(_snapshot(item) for item in value)
    if isinstance(value, list):
        return [_snapshot(item) for item in value]
    if isinstance(value, dict):
        return {key: _snapshot(item) for key, item in value.items()}
    return value
