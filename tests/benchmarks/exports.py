"""Time an exported library, called from C, beside the JIT on one thread, in turns. Needs tests/support on the path."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from exported import TYPES, Exported


def relight(*words):
    return json.loads(subprocess.check_output([sys.executable, "-m", "relight", *words, "--json"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="as for the relight command")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    call = [options.model, *(f"--input={each}" for each in options.inputs)]

    with tempfile.TemporaryDirectory() as folder:
        report = relight("compile", *call, "--emit=so", f"--output={folder}/net")
        extra = Path(report["library"]).stat().st_size - report["weight_bytes"]
        jit, exported = [], []
        with Exported(f"{folder}/net") as net:
            random = np.random.default_rng(0)
            parameters = [each for each in net.functions["net_forward"].tensors if each.is_input]
            inputs = [random.standard_normal([*map(int, each.shape)]).astype(TYPES[each.c_type]) for each in parameters]
            for _ in range(options.rounds):
                jit.append(relight("bench", *call, "--threads=1", "--seconds=1")["p50_ms"])
                repeats = max(1, int(50 / jit[-1]))
                seconds = [net.call("forward", *inputs, repeats=repeats).seconds for _ in range(15)]
                exported.append(1e3 * statistics.median(seconds))
    ratio = statistics.median(ours / theirs for ours, theirs in zip(exported, jit, strict=True))
    print(f"exported {statistics.median(exported):.4g} ms, JIT {statistics.median(jit):.4g} ms, ratio {ratio:.2f}")
    print(f"{report['weight_bytes']} bytes of packed weights, and {extra} more")


if __name__ == "__main__":
    main()
