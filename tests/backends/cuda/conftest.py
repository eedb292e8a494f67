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
def simulator(gpu):
    """The simulator's library. A test that uses this fails if anything has broken one of its rules."""
    library = ctypes.CDLL("libcuda.so.1")
    if not hasattr(library, "simulator_count"):
        pytest.skip("only the simulator counts calls")
    library.simulator_count.restype = ctypes.c_int64
    library.simulator_finish()
    failures = library.simulator_count(b"failures")
    yield library
    library.simulator_finish()
    assert library.simulator_count(b"failures") == failures


@pytest.fixture
def calls_of(simulator):
    """Runs an action, and gives how far it moved each of the named counts, which simulator/api.cpp lists.

    "peak bytes" is the most memory that the action had allocated at once.
    """

    def measure(action, *names):
        simulator.simulator_finish()
        simulator.simulator_reset_peak()
        before = [simulator.simulator_count(name.encode()) for name in names]
        action()
        simulator.simulator_finish()
        return [simulator.simulator_count(name.encode()) - earlier for name, earlier in zip(names, before, strict=True)]

    return measure
