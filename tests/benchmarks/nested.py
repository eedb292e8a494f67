"""Time a scripted `nn.TransformerEncoder` on padded batches, beside PyTorch's fast path through nested tensors.

    nested.py --threads 2 --batch 16

The lengths are drawn from 8 to 256. Each figure is the median time of a call, in milliseconds.
"""

import argparse
import io
import statistics
import time
import warnings

import torch
from torch import nn

import relight

SHORTEST, LONGEST = 8, 256


class Encoder(nn.Module):
    def __init__(self, width, layers):
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, layers)

    def forward(self, x, padding):
        return self.layers(x, src_key_padding_mask=padding)


def batch_of(lengths, width):
    steps = int(lengths.max())
    return torch.randn(len(lengths), steps, width), torch.arange(steps) >= lengths.unsqueeze(1)


def median_ms(model, batches):
    times = []
    for batch in batches:
        start = time.perf_counter()
        model(*batch)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"threads": 2, "batch": 16, "width": 256, "layers": 4, "calls": 11}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)

    def draw(count):
        return batch_of(torch.randint(SHORTEST, LONGEST + 1, (count,)), options.width)

    eager, file = Encoder(options.width, options.layers).eval(), io.BytesIO()
    torch.jit.save(torch.jit.script(eager), file)
    ours = relight.load(file.getvalue(), threads=options.threads)
    first = draw(options.batch)
    for _ in range(3):
        torch.testing.assert_close(ours(*first), eager(*first), rtol=1e-3, atol=1e-3)
    time.sleep(2)  # Meanwhile, quick code is replaced.
    streams = {
        "the same lengths": [first] * options.calls,
        "new lengths": [draw(options.batch) for _ in range(options.calls)],
        "new batch sizes": [draw(options.batch // 2 + call) for call in range(options.calls)],
        "no padding": [batch_of(torch.full((options.batch,), LONGEST // 2), options.width)] * options.calls,
    }
    print(f"{'':18} {'PyTorch':>8} {'Relight':>8} {'ratio':>6} {'captures':>9}")
    for name, batches in streams.items():
        before = ours.compile_statistics()["captures"]
        mine, theirs = median_ms(ours, batches), median_ms(eager, batches)
        captures = ours.compile_statistics()["captures"] - before
        print(f"{name:18} {theirs:8.2f} {mine:8.2f} {theirs / mine:6.2f} {captures:9}")


if __name__ == "__main__":
    main()
