"""Build the `zoo` suite from the models in zoo.py."""

from __future__ import annotations

import argparse
import runpy
import warnings
from pathlib import Path

import torch

import zoo
from cases import CACHE, Call, record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only models whose name contains one of these (a,b)")
    parser.add_argument("--models", type=Path, help="another file that defines MODELS")
    parser.add_argument("--out", type=Path, default=CACHE / "zoo")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    models = runpy.run_path(str(options.models), run_name="models")["MODELS"] if options.models else zoo.MODELS
    for name, model in models.items():
        if not any(part in name for part in options.k.split(",")):
            continue
        module, calls = zoo.build(model)
        scripted = torch.jit.trace(module, calls[0], check_trace=False) if model.traced else torch.jit.script(module)
        folder = options.out / name
        folder.mkdir(parents=True, exist_ok=True)
        scripted.save(str(folder / "model.pt"))
        record(folder, [Call(args) for args in calls])
        if model.timed:  # the benchmark's peers read ONNX
            torch.onnx.export(module, calls[0], folder / "model.onnx", dynamo=False, opset_version=20)
        print(name, flush=True)


if __name__ == "__main__":
    main()
