"""A warm call is one CUDA graph, wherever its tensors lie and whatever their sizes."""

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import DECODER, floats

COUNTS = ["cuGraphLaunch", "launches", "downloaded"]
ONE_GRAPH = [1, 0, 0]


def weights(**shapes):
    return {name: floats(*shape, seed=seed) / 4 for seed, (name, shape) in enumerate(shapes.items())}


RESNET = Module(
    """
    def layer(self, x: Tensor, filters: Tensor, padding: int) -> Tensor:
      y = torch.conv2d(x, filters, None, [1, 1], [padding, padding])
      return torch.batch_norm(y, self.scale, self.shift, self.shift, self.variance, False, 0.1, 1e-5, True)
    def forward(self, x: Tensor) -> Tensor:
      y = torch.max_pool2d(torch.relu_(self.layer(x, self.stem, 1)), [3, 3], [2, 2], [1, 1])
      z = self.layer(torch.relu_(self.layer(y, self.wide, 1)), self.narrow, 0)
      pooled = torch.adaptive_avg_pool2d(torch.relu_(torch.add_(z, y)), [1, 1])
      return torch.linear(torch.flatten(pooled, 1), self.head, self.shift)
    """,
    weights(stem=(8, 3, 3, 3), wide=(8, 8, 3, 3), narrow=(8, 8, 1, 1), head=(8, 8), scale=(8,), shift=(8,))
    | {"variance": np.ones(8, np.float32)},
)

BERT = Module(
    """
    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
      places = torch.arange(torch.size(ids, 1))
      x = torch.layer_norm(torch.add(torch.embedding(self.words, ids), torch.embedding(self.places, places)), [16])
      heads = torch.view(torch.linear(x, self.project), [torch.size(ids, 0), -1, 3, 2, 8])
      q, k, v, = torch.unbind(torch.permute(heads, [2, 0, 3, 1, 4]))
      allowed = torch.unsqueeze(torch.unsqueeze(torch.ne(mask, 0), 1), 1)
      y = torch.flatten(torch.transpose(torch.scaled_dot_product_attention(q, k, v, allowed), 1, 2), 2)
      x = torch.layer_norm(torch.add(x, y), [16])
      return torch.layer_norm(torch.add(x, torch.linear(torch.gelu(torch.linear(x, self.up)), self.down)), [16])
    """,
    weights(words=(50, 16), places=(32, 16), project=(48, 16), up=(32, 16), down=(16, 32)),
)

GROWING_DECODER = Module(
    """
    def forward(self, token: Tensor) -> Tensor:
      x = torch.embedding(self.words, token)
      q, k, v, = torch.unbind(torch.view(torch.linear(x, self.project), [3, 1, 2, 1, 8]))
      self.keys = torch.cat([self.keys, k], 2)
      self.values = torch.cat([self.values, v], 2)
      y = torch.scaled_dot_product_attention(q, self.keys, self.values)
      return torch.linear(torch.reshape(y, [1, 16]), self.words)
    """,
    weights(words=(50, 16), project=(48, 16), keys=(1, 2, 3, 8), values=(1, 2, 3, 8)),
)

CHAIN = Module(
    """
    def forward(self, x: Tensor) -> Tensor:
      for _0 in range(6):
        x = torch.tanh(torch.mm(x, self.weight))
      return x
    """,
    weights(weight=(8, 8)),
)


def sentences(step, length=7):
    return np.arange(step, step + 2 * length).reshape(2, length), np.tri(2, length, 3, np.int64)


class Pair:
    """A model on the GPU and on the CPU. It keeps all arguments and results, so that none gets an old address."""

    def __init__(self, module, calls_of):
        self.model = relight.load(archive(module), device="cuda")
        self.reference = relight.load(archive(module), opt_level=0)
        self.calls_of = calls_of
        self.kept = []

    def call(self, arrays, counts=COUNTS):
        """Checks the result, and returns the counts."""
        arguments = [relight.Tensor(array).to("cuda") for array in arrays]
        self.kept.append(arguments)
        found = self.calls_of(lambda: self.kept.append(self.model(*arguments)), *counts)
        np.testing.assert_allclose(np.asarray(self.kept[-1]), self.reference(*arrays), rtol=1e-4, atol=1e-4)
        return found


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        pytest.param(RESNET, lambda step: [floats(2, 3, 8, 8, seed=step)], id="resnet"),
        pytest.param(BERT, sentences, id="bert"),
        pytest.param(DECODER, lambda step: [floats(1, 4, 1, 16, seed=step), np.int64([step])], id="static cache"),
        pytest.param(GROWING_DECODER, lambda step: [np.int64([step])], id="growing cache"),
    ],
)
def test_a_warm_step_is_one_graph_launch_with_no_copy_to_the_host(calls_of, module, arguments):
    pair = Pair(module, calls_of)
    for step in range(3):
        pair.call(arguments(step))
    for step in range(3, 6):
        assert pair.call(arguments(step), [*COUNTS, "copied", "cuGraphInstantiateWithFlags"]) == [*ONE_GRAPH, 0, 0]


def test_new_addresses_record_only_the_launches_that_touch_them(calls_of):
    pair = Pair(CHAIN, calls_of)
    products = [pair.call([floats(6, 8, seed=step)], ["cublasLtMatmul"]) for step in range(4)]
    assert products == [[6], [6], [2], [2]]


def test_addresses_that_take_turns_are_recorded_once(calls_of):
    model = relight.load(archive(CHAIN), device="cuda")
    inputs = [relight.Tensor(floats(6, 8, seed=seed)).to("cuda") for seed in range(3)]

    def call_each():
        return [np.asarray(model(x)).tolist() for x in inputs]

    expected = call_each()
    calls_of(call_each)
    assert calls_of(call_each, "cuGraphLaunch", "cuStreamBeginCapture_v2") == [3, 0]
    assert call_each() == expected


def test_new_sizes_update_one_graph_and_sizes_that_return_get_their_own(calls_of):
    pair = Pair(BERT, calls_of)
    counts = [*COUNTS, "cuGraphInstantiateWithFlags"]
    for length in [12, 11]:
        pair.call(sentences(0, length))
    for length in [10, 9, 7]:
        assert pair.call(sentences(0, length), counts) == [*ONE_GRAPH, 0]
    made = [pair.call(sentences(1, length), counts)[-1] for length in [10, 9] * 2]
    assert made == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("cuStreamBeginCapture_v2", 0),
        ("cublasLtMatmul", 0),
        ("cuGraphInstantiateWithFlags", 0),
        ("cuGraphLaunch", 0),
        ("cuGraphExecChildGraphNodeSetParams", 1),
    ],
)
def test_a_replay_that_the_driver_refuses_still_gives_the_result(calls_of, simulator, function, expected):
    pair = Pair(CHAIN, calls_of)
    for _ in range(1 + expected):
        pair.call([floats(6, 8)])
    simulator.simulator_refuse(function.encode(), 1)
    assert (pair.call([floats(6, 8, seed=1)], ["launches"]) == [0]) == expected
    assert pair.call([floats(6, 8, seed=2)]) == ONE_GRAPH


def test_an_idle_arena_gives_way_when_memory_is_short(calls_of, simulator, monkeypatch):
    pair, x = Pair(CHAIN, calls_of), floats(512, 8)
    pair.call([x])
    monkeypatch.setenv("SIMULATED_BYTES", str(simulator.simulator_count(b"bytes")))
    np.testing.assert_array_equal(relight.Tensor(x).to("cuda"), x)
    monkeypatch.undo()
    assert pair.call([x]) == ONE_GRAPH


@pytest.mark.parametrize("position", [250, 300, -1])
def test_a_step_that_fails_leaves_the_cache_as_the_cpu_does(calls_of, position):
    """Attention reads all of the cache, so the next result shows it."""
    pair = Pair(DECODER, calls_of)
    for step in range(3):  # The first launches each kernel, and the others a graph.
        for model in [pair.model, pair.reference]:
            with pytest.raises(relight.Error, match="out of"):
                model(floats(1, 4, 2, 16), np.int64([step + 5, position]))
        pair.call([floats(1, 4, 2, 16, seed=step), np.int64([step, step])])
