"""Build the `programs` suite: small scripted modules that cover the language and trap optimizers.

Each file under programs/ defines `CASES`, a dict from a name to a function that
returns (module, calls). A module that is not yet a ScriptModule is scripted.
"""

from __future__ import annotations

import argparse
import importlib
import sys
import warnings
from pathlib import Path

import torch

from cases import CACHE, record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=Path, default=Path(__file__).parent / "programs")
    parser.add_argument("--out", type=Path, default=CACHE / "programs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sys.path[:0] = [str(options.sources), str(Path(__file__).parent / "programs")]
    count = 0
    for source in sorted(options.sources.glob("*.py")):
        for name, build in importlib.import_module(source.stem).CASES.items():
            torch.manual_seed(0)
            module, calls = build()
            if not isinstance(module, torch.jit.ScriptModule):
                module = torch.jit.script(module.eval())
            folder = options.out / f"{source.stem}.{name}"
            folder.mkdir(parents=True, exist_ok=True)
            module.save(str(folder / "model.pt"))
            record(folder, calls)
            count += 1
    print(f"{count} cases in {options.out}")


if __name__ == "__main__":
    main()
