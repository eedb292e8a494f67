"""Tests of models on a GPU. CTest runs them twice: on a real one if there is one, and on the simulator."""

import ctypes
import functools

import numpy as np
import pytest

import relight
from archives import archive


@pytest.fixture(scope="session")
def gpu():
    try:
        relight.Tensor(np.zeros(1)).to("cuda")
    except relight.Error as error:
        pytest.skip(f"this needs a GPU: {error}")


@pytest.fixture(params=[0, 1, 2], ids="O{}".format)
def load(request, gpu):
    """Makes an archive of a module and loads it for the GPU. A test that uses this runs at each level."""
    load_at_level = functools.partial(relight.load, device="cuda", opt_level=request.param)
    return lambda module, **options: load_at_level(archive(module), **options)


@pytest.fixture
def calls_of(gpu):
    """Runs an action, and gives how often it called each of the named functions of the driver or the libraries."""
    count = getattr(ctypes.CDLL("libcuda.so.1"), "simulator_count", None) or pytest.skip(
        "only the simulator counts calls"
    )
    count.restype = ctypes.c_int64

    def measure(action, *names):
        before = [count(name.encode()) for name in names]
        action()
        return [count(name.encode()) - earlier for name, earlier in zip(names, before, strict=True)]

    return measure
