"""The simulator refuses what a GPU would, so that the other tests mean something."""

import ctypes
import importlib
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest

ONES = np.ones(4, np.float32)


@pytest.fixture
def cuda(gpu):
    if not hasattr(ctypes.CDLL("libcuda.so.1"), "simulator_count"):
        pytest.skip("this needs the simulator")
    yield (module := importlib.import_module("torch_stand_in"))
    module.driver.simulator_finish()


@pytest.mark.parametrize(("flags", "is_ordered"), [(0, True), (1, False)])
def test_only_a_blocking_stream_waits_for_the_default_one(cuda, flags, is_ordered):
    cuda.call("cuStreamCreate", byref(stream := c_void_p()), flags)
    x = cuda.tensor(ONES)
    with cuda.stream(stream):
        assert (x.read() == ONES).all() == is_ordered


def test_memory_must_not_be_freed_before_another_stream_has_read_it(cuda, capfd):
    x = cuda.tensor(ONES)
    with cuda.stream(reader := cuda.new_stream()):
        x.read_later()
    cuda.call("cuMemFreeAsync", c_void_p(x.address), None)
    assert cuda.call("cuStreamSynchronize", reader) != 0
    assert "not ordered before its release" in capfd.readouterr().err


def test_waiting_for_the_context_spoils_a_capture(cuda):
    cuda.call("cuStreamBeginCapture_v2", stream := cuda.new_stream(), 2)
    assert cuda.call("cuCtxSynchronize") == 900
    assert cuda.call("cuStreamEndCapture", stream, byref(c_void_p())) == 901


def test_a_child_graph_must_keep_its_topology(cuda):
    x, stream = cuda.tensor(ONES), cuda.new_stream()

    def capture(copies):
        cuda.call("cuStreamBeginCapture_v2", stream, 2)
        with cuda.stream(stream):
            for _ in range(copies):
                x.write(ONES)
        cuda.call("cuStreamEndCapture", stream, byref(child := c_void_p()))
        return child

    cuda.call("cuGraphCreate", byref(graph := c_void_p()), 0)
    cuda.call("cuGraphAddChildGraphNode", byref(node := c_void_p()), graph, None, c_size_t(0), capture(1))
    cuda.call("cuGraphInstantiateWithFlags", byref(executable := c_void_p()), graph, c_size_t(0))
    assert [cuda.call("cuGraphExecChildGraphNodeSetParams", executable, node, capture(n)) for n in [1, 2]] == [0, 1]


def test_only_the_first_dimension_of_a_grid_may_pass_65535(cuda, capfd):
    assert cuda.call("cuLaunchKernel", None, 65536, 65536, 1, 32, 1, 1, 0, None, None, None) != 0
    assert "dimension 1 of a grid cannot be 65536" in capfd.readouterr().err
