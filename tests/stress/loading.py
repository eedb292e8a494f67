"""Measure how the time and memory of loading grow with an archive, and how fast the limits refuse one.

PYTHONPATH=build/dev:tests/support build/venv/bin/python tests/stress/loading.py
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from archives import Module, archive, members_of

LOAD = """
import sys, time, relight
def peak(): return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
relight.Operator("aten::relu")  # Builds the table of operators.
before, start = peak(), time.process_time()
try:
    relight.load(sys.argv[1])
    outcome = "loaded"
except relight.Error as error:
    outcome = "refused: " + str(error).split("limit ")[1].split(";")[0]
print(f"{time.process_time() - start:8.3f} s {(peak() - before) / 1024:8.1f} MB  {outcome}")
"""

BLOCK = """
    def forward(self, x: Tensor) -> Tensor:
      y = torch.linear(torch.layer_norm(x, [256], None, None, 1e-05, True), self.weight)
      if self.training:
        y = torch.dropout(y, 0.1, True)
      return torch.add(x, torch.gelu(torch.view(y, [torch.size(y, 0), -1])))
    """


def layers(count):
    """As a trace has them: a class and a weight for each."""
    weight = np.ones((256, 256), np.float32)
    blocks = {f"b{i}": Module(BLOCK, {"weight": weight, "training": False}, name=f"B{i}") for i in range(count)}
    calls = "".join(f"  x = (self.{name}).forward(x)\n" for name in blocks)
    return members_of(archive(Module(f"def forward(self, x: Tensor) -> Tensor:\n{calls}  return x", blocks)))


def one_method(body):
    return members_of(archive(f"def forward(self, x: Tensor) -> Tensor:\n{body}  return x"))


def lines(count):
    return one_method("".join(f"  x = torch.add(torch.tanh(x), {i})\n" for i in range(count)))


def measure(name, members, path, blank_megabytes=0):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED if blank_megabytes else zipfile.ZIP_STORED) as file:
        for member, data in members.items():
            with file.open(member, "w") as stream:
                stream.write(data)
                for _ in range(blank_megabytes if member.endswith(".py") else 0):
                    stream.write(b"\n" * (1 << 20))
    figures = subprocess.check_output([sys.executable, "-c", LOAD, path], text=True)
    print(f"{name:24} {path.stat().st_size / 2**20:8.1f} MB file {figures}", end="", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pt")
        for count in (400, 4000):
            measure(f"{count} layers", layers(count), path)
        for count in (5000, 50_000):
            measure(f"{count} lines", lines(count), path)
        measure("a million brackets", one_method(f"  x = {'(' * 10**6}x{')' * 10**6}\n"), path)
        measure("a source of 1 GB", lines(1), path, blank_megabytes=1024)


if __name__ == "__main__":
    main()
