"""Times one engine's turn, in the benchmarks where Relight and PyTorch share a process."""

import statistics
import time

# PyTorch's threads spin for this long after a call.
PAUSE = 0.25


def median_seconds(engine, inputs=(), *, least_calls=3, least_seconds=PAUSE):
    time.sleep(PAUSE)
    times = []
    while len(times) < least_calls or sum(times) < least_seconds:
        start = time.perf_counter()
        engine(*inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times)
