"""Write the first inputs of each fuzz target into a folder of its name, under the given folder."""

import io
import json
import pickle
import sys
from pathlib import Path

import numpy as np

import relight
from archives import Pickler, archive
from commands import command
from models import floats
from programs import PROGRAMS
from pt2 import RUNNING_SUMS, SCALER


def main(root):
    def path(target, name):
        (root / target).mkdir(parents=True, exist_ok=True)
        return root / target / name

    for name, module in PROGRAMS.items():
        path("source", name).write_text(module.source())
        for level in range(3):
            seed = module.source().encode() + b"\n" * level + b"\0" + Pickler().dumps(module)
            path("load_and_run", f"{name}{level}").write_bytes(seed)
        (model := root / "model.pt").write_bytes(archive(module))
        relight.optimize(model, path("ir_text", f"{name}.ir"))
        relight.optimize(model, path("graphml", f"{name}.graphml"))
    for file in Path("tests").rglob("*.ir"):
        path("ir_text", file.name).write_text("".join(line for line in file.open() if not line.startswith("#")))

    for number, program in enumerate([RUNNING_SUMS, SCALER]):
        for level in range(3):
            path("exported", f"{number}_{level}").write_text(json.dumps(program.json()) + " " * level)

    shared = [1, 2.5, "text", None, (True, 1 << 40)]
    for protocol in (2, 4):
        path("pickle", f"plain{protocol}").write_bytes(pickle.dumps({"a": shared, 2: (shared,)}, protocol))
    path("pickle", "tensors").write_bytes(Pickler().dumps([floats(2, 4), np.arange(3)]))
    path("pickle", "debug").write_bytes(Pickler().dumps(("v", ("f.py", "x = y\n"), ((0, (([1, 1], 0, 7), 2, 5)),))))

    for number, schema in enumerate(command("ops").splitlines()[::20]):
        path("schema", str(number)).write_text(schema)

    for number, array in enumerate([floats(2, 3), np.asfortranarray(floats(2, 3)).astype(">c8"), np.array(True)]):
        for save in (np.save, np.savez, np.savez_compressed):
            save(buffer := io.BytesIO(), array)
            path("npy", f"{save.__name__}{number}").write_bytes(buffer.getvalue())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
