"""Arguments, results and state of a model on a GPU."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import (
    ACCUMULATOR,
    CLASSIFIER,
    ENCODER,
    PROPAGATION,
    assert_close,
    classify,
    compressed,
    coordinates,
    densified,
    floats,
    padded_batch,
    thin,
)

X = floats(2, 4)


def on_gpu(array, device="cuda"):
    return relight.Tensor(array).to(device)


def on_host(tensor):
    return np.from_dlpack(tensor.to("cpu"))


class Producer:
    """Another library's tensor, which notes the streams that it is asked to order its elements for."""

    def __init__(self, array):
        self.tensor = on_gpu(array)
        self.streams = []

    def __dlpack__(self, **options):
        self.streams.append(options.get("stream"))
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_arguments_on_the_host_give_results_on_the_host(load):
    model = load(CLASSIFIER)
    for x in [X, floats(9, 4), X.T.copy().T]:
        assert_close(model(x), classify(x))


def test_arguments_on_the_gpu_give_results_there(load):
    x = Producer(X)
    result = load(CLASSIFIER)(x)
    assert (result.device, result.__dlpack_device__(), x.streams[-1]) == ("cuda:0", (2, 0), 1)
    assert_close(on_host(result), classify(X))


@pytest.mark.usefixtures("gpu")
def test_numpy_reads_a_copy_of_a_tensor_on_the_gpu():
    assert_close(np.asarray(on_gpu(X)), X)
    assert_close(np.from_dlpack(on_gpu(X), device="cpu"), X)
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(on_gpu(X), device="cpu", copy=False)


@pytest.mark.parametrize("float8", [23, 24, 25, 26, 44])
def test_8_bit_floats_and_unsigned_integers_convert_as_on_the_cpu(load, float8):
    source = f"""
    def forward(self, x: Tensor, n: Tensor) -> Tuple[Tensor, Tensor, Tensor, Tensor]:
      y = torch.to(x, {float8})
      return (torch.to(y, 6), torch.to(torch.mm(y, torch.t(y)), 6), torch.to(n, 7), torch.to(torch.to(n, 27), 6))
    """
    x = np.abs(floats(8, 8)).round(1)
    x[0, :4] = [1e9, 1e-3, -0.0, np.nan]
    n = np.array([2**64 - 1, 2**63 + 2**10 + 1, 40000], np.uint64)
    for actual, expected in zip(load(source)(x, n), relight.load(archive(source), opt_level=0)(x, n), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_writes_reach_arguments_on_either_side(load):
    model = load("""
        def forward(self, x: Tensor) -> Tensor:
          return torch.sum(torch.mul_(torch.select(x, 1, 1), 2))
        """)
    expected = X * np.float32([1, 2, 1, 1])
    here, there = X.copy(), Producer(X)
    model(here)
    model(there)
    assert_close(here, expected)
    assert_close(on_host(there.tensor), expected)


def test_a_write_shows_in_an_argument_that_overlaps(load):
    model = load("""
        def forward(self, a: Tensor, b: Tensor) -> Tensor:
          _0 = torch.add_(a, 1)
          return torch.mul(b, 1)
        """)
    x = np.zeros(3, np.float32)
    assert model(x[:2], x[1:]).tolist() == [1, 0]


def test_state_can_be_read_cloned_set_and_pickled(load):
    model = load(ACCUMULATOR)
    x = np.float32([1, 2])
    model(x)
    others = [model.clone(), pickle.loads(pickle.dumps(model))]
    assert model(x).tolist() == model.total.tolist() == [2, 4]
    assert [other(-x).tolist() for other in others] == [[0, 0], [0, 0]]
    model.total = on_gpu(x * 10)
    assert model(x).tolist() == [11, 22]


def test_every_device_that_a_model_names_is_its_gpu_which_it_sees_as_the_cpu(load):
    model = load("""
        def forward(self, x: Tensor) -> Tuple[Tensor, bool, Device]:
          ones = torch.ones([4], dtype=6, layout=None, device=torch.device("cuda:3"))
          y = torch.add(torch.cpu(x), ones)
          return (y, ops.prim.is_cuda(ones), ops.prim.device(y))
        """)
    y, is_cuda, device = model(X)
    assert (is_cuda, device) == (False, "cpu")
    assert_close(y, X + 1)


def test_gradients(load):
    value, gradient = load(CLASSIFIER).value_and_grad(X)
    expected = relight.load(archive(CLASSIFIER)).value_and_grad(X)
    assert_close(value, expected[0])
    assert_close(gradient, expected[1])


def test_an_index_out_of_range_raises_and_the_model_goes_on(load):
    source = """
        def forward(self, index: Tensor) -> Tensor:
          return torch.index_select(self.table, 0, index)
        """
    model = load(Module(source, {"table": X}))
    with pytest.raises(relight.Error, match="out of range"):
        model(np.int64([0, 2]))
    assert_close(model(np.int64([1, 0])), X[::-1])


def test_running_out_of_memory_raises_and_the_model_goes_on(load):
    model = load("""
        def forward(self, x: Tensor, count: int) -> Tensor:
          return torch.add(torch.expand(x, [count, count, 4]), 1)
        """)
    with pytest.raises(relight.Error, match="out of memory"):
        model(X[0], 1 << 18)
    assert_close(model(X[0], 1)[0, 0], X[0] + 1)


def test_threads_share_a_model(load):
    model = load(CLASSIFIER)
    inputs = [floats(1 + seed % 7, 4, seed=seed) for seed in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(model, inputs), strict=True):
            assert_close(y, classify(x))


@pytest.mark.usefixtures("gpu")
def test_an_argument_on_another_device_is_refused():
    with pytest.raises(relight.Error, match="on cuda:0, but the model was loaded for the CPU"):
        relight.load(archive(CLASSIFIER))(on_gpu(X))
    with pytest.raises(relight.Error, match="there is no cuda:99"):
        relight.load(archive(CLASSIFIER), device="cuda:99")


@pytest.mark.parametrize("make", [coordinates, compressed])
def test_sparse_tensors_are_weights_arguments_and_results(load, make):
    links, x = thin(6, 6), floats(6, 3)
    assert_close(load(Module(PROPAGATION, {"links": make(links)}))(x), links.T @ np.tanh(links @ x))
    product, rectified = load("""
    def forward(self, a: Tensor, x: Tensor) -> Tuple[Tensor, Tensor]:
      return (torch.mm(a, x), torch.unsqueeze(torch.relu(torch.to_sparse(a)), 0))
    """)(make(links), x)
    assert_close(product, links @ x)
    assert_close(densified(rectified)[0], np.maximum(links, 0))


def test_an_encoder_goes_through_nested_tensors(load):
    model = load(ENCODER)
    for lengths in [[3, 5, 1], [5, 5]]:
        batch = padded_batch(lengths, 5)
        assert_close(model(*batch), relight.load(archive(ENCODER), opt_level=0).masked(*batch))
