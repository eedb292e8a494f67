"""Time the same models as TorchScript and as torch.export archives on Relight, and under torch.compile.

    PYTHONPATH=build/dev:tests/conformance python tests/benchmarks/formats.py

The exports have variable sizes, and torch.compile is given fixed ones and frozen weights. Engines take turns.
"""

import argparse
import io
import random
import statistics
import warnings

import torch
import torch._inductor.config

import relight
import workloads
import zoo
from turns import median_seconds

AUTO = torch.export.Dim.AUTO


def zoo_model(name):
    module, calls = zoo.build(zoo.MODELS[name])
    return module, calls[0]


def decoder():
    workload = workloads.WORKLOADS["decode"]
    return workload.model().eval(), workload.request(random.Random(0), 100)


MODELS = {
    "resnet50": (lambda: zoo_model("resnet50"), [{2: AUTO, 3: AUTO}]),
    "minilm": (lambda: zoo_model("minilm"), [{1: AUTO}] * 2),
    "decoder": (decoder, [None, None, {3: AUTO}, {4: AUTO}]),
}


def engines_for(module, inputs, sizes, threads):
    traced, exported = io.BytesIO(), io.BytesIO()
    torch.jit.save(torch.jit.trace(module, inputs, check_trace=False), traced)
    shapes = torch.export.ShapesCollection()
    for tensor, dims in zip(inputs, sizes, strict=True):
        shapes[tensor] = dims
    torch.export.save(torch.export.export(module, inputs, dynamic_shapes=shapes), exported)
    ours = [relight.load(file.getvalue(), threads=threads) for file in (traced, exported)]
    return [*ours, torch.compile(module, dynamic=False)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    print(f"{'ms':10} {'.pt':>8} {'.pt2':>8} {'compile':>8} {'.pt2 over .pt':>14} {'compile over .pt2':>18}")
    for name, (make, sizes) in MODELS.items():
        module, inputs = make()
        engines = engines_for(module, inputs, sizes, options.threads)
        for engine in engines:
            torch.testing.assert_close(engine(*inputs), module(*inputs), rtol=2e-3, atol=2e-3)
        rounds = [[median_seconds(engine, inputs, least_calls=5) for engine in engines] for _ in range(options.rounds)]
        cells = (f"{1e3 * statistics.median(times):8.3g}" for times in zip(*rounds, strict=True))
        formats, lead = (statistics.median(times[i + 1] / times[i] for times in rounds) for i in (0, 1))
        print(f"{name:10}", *cells, f"{formats:14.3f} {lead:18.2f}", flush=True)


if __name__ == "__main__":
    main()
