"""Preparing for ranges of sizes, and finding what pins one."""

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import assert_close, floats, kernels_run

TABLE = floats(10, 4)
ENCODER = Module(
    """
    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
      words = torch.mul(torch.embedding(self.table, ids), torch.unsqueeze(mask, 2))
      return torch.mean(torch.tanh(words), [1])
    """,
    {"table": TABLE},
)
IDS, MASK = np.array([[1, 9, 3]]), np.ones((1, 3), np.float32)


def test_no_size_in_a_prepared_range_captures_or_compiles():
    model = relight.load(archive(ENCODER))
    rows, lengths = (1, 4), (1, 40)
    model.prepare(IDS, mask=MASK, sizes={(0, 0): rows, ("mask", 0): rows, (0, 1): lengths, ("mask", -1): lengths})
    prepared = model.compile_statistics()
    random = np.random.default_rng(0)
    for shape in [(count, length) for count in range(1, 5) for length in range(1, 41)]:
        ids, mask = random.integers(10, size=shape), floats(*shape)
        assert_close(model(ids, mask), np.tanh(TABLE[ids] * mask[:, :, None]).mean(1))
    figures = model.compile_statistics()
    assert (figures["captures"], figures["kernels"]) == (prepared["captures"], prepared["kernels"])
    assert figures["plans"] >= 160


@pytest.mark.parametrize(
    ("sizes", "text"),
    [
        ({(2, 0): (1, 4)}, "argument 2"),
        ({(0, 2): (1, 4)}, "dimension 2"),
        ({(0, 0): (4, 1)}, "no sizes from 4 to 1"),
        ({(0, 0): 4}, "must map"),
    ],
)
def test_a_range_that_names_nothing_is_refused(sizes, text):
    with pytest.raises(relight.Error, match=text):
        relight.load(archive(ENCODER)).prepare(IDS, MASK, sizes=sizes)


def test_a_model_keeps_its_own_argument_called_sizes():
    source = "def forward(self, x: Tensor, sizes: Dict[str, int]) -> Tensor:\n  return torch.mul(x, sizes['n'])"
    model = relight.load(archive(Module(source)))
    model.prepare(MASK, sizes={"n": 2})
    assert model.compile_statistics()["plans"] == 1


def test_the_profile_names_the_line_that_pins_a_size():
    source = """
        def forward(self, x: Tensor) -> Tensor:
          y = torch.relu(x)
          return torch.stack(torch.unbind(y), 1)
        """
    model = relight.load(archive(Module(source)))
    model(TABLE)
    with relight.profile() as profile:
        model(TABLE)
    (pin,) = profile.summary()["pins"]
    assert pin["name"] == "aten::unbind"
    assert f"aten::unbind at {pin['source']}" in str(profile)
    assert pin["source"].rpartition(":")[2].isdigit()


def adaptive_pool(x, count, reduce):
    size = x.shape[-1]
    return np.stack([reduce(x[..., i * size // count : -(-(i + 1) * size // count)], -1) for i in range(count)], -1)


@pytest.mark.parametrize(
    ("expression", "reference"),
    [
        ("torch.adaptive_avg_pool1d(x, [7])", lambda x: adaptive_pool(x, 7, np.mean)),
        ("torch.adaptive_max_pool1d(x, [6])[0]", lambda x: adaptive_pool(x, 6, np.max)),
        ("torch.eye(torch.size(x, 1))", lambda x: np.eye(x.shape[1], dtype=np.float32)),
        ("torch.hann_window(torch.size(x, 1), False)", lambda x: np.hanning(x.shape[1]).astype(np.float32)),
        ("torch.triu_indices(torch.size(x, 1), 30, 1)", lambda x: np.array(np.triu_indices(x.shape[1], 1, 30))),
        ("torch.tril_indices(torch.size(x, 1), 30, -2)", lambda x: np.array(np.tril_indices(x.shape[1], -2, 30))),
        ("torch.floor(torch.rand_like(x))", np.zeros_like),
    ],
)
def test_a_new_length_needs_no_capture(expression, reference):
    model = relight.load(archive(Module(f"def forward(self, x: Tensor) -> Tensor:\n  return {expression}")))
    for length in [37, *range(20, 60)]:
        x = floats(5, length)
        assert_close(model(x), reference(x))
    assert model.compile_statistics()["captures"] == 1


def test_a_depthwise_convolution_serves_small_and_large_images_with_one_capture():
    filters = floats(96, 1, 3, 3)
    source = """
    def forward(self, x: Tensor) -> Tensor:
      return torch.conv2d(x, self.filters, None, [1, 1], [1, 1], [1, 1], 96)
    """
    model = relight.load(archive(Module(source, {"filters": filters})), threads=2)
    for height, width in [(40, 25), (4, 6), (6, 4), (11, 8), (20, 5), (5, 60), (70, 70)]:
        x = floats(1, 96, height, width)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
        assert_close(model(x), np.einsum("nchwij,cij->nchw", windows, filters[:, 0]))
    assert model.compile_statistics()["captures"] == 1


@pytest.mark.parametrize("token", [0, 1, -1])
def test_a_layer_of_which_one_token_is_read_computes_that_token(token):
    weight, head = floats(16, 16, seed=1), floats(3, 16, seed=2)
    source = f"""
    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
      mixed = torch.add(x, torch.scaled_dot_product_attention(x, x, x, bias))
      states = torch.layer_norm(torch.tanh(torch.linear(mixed, self.weight)), [16])
      return torch.linear(torch.select(states, 1, {token}), self.head)
    """
    model = relight.load(archive(Module(source, {"weight": weight, "head": head})))
    for batch, length in [(3, 20), (1, 33), (5, 12), (2, 2), (4, 70)]:
        x, bias = floats(batch, length, 16), floats(length, length, seed=3)
        weights = np.exp(x @ x.transpose(0, 2, 1) / 4 + bias)
        row = np.tanh((x + weights / weights.sum(2, keepdims=True) @ x) @ weight.T)[:, token]
        normed = (row - row.mean(1, keepdims=True)) / np.sqrt(row.var(1, keepdims=True) + 1e-5)
        np.testing.assert_allclose(model(x, bias), normed @ head.T, atol=1e-4)
    assert model.compile_statistics()["captures"] <= 2
    assert not any("70" in kernel for kernel in kernels_run(model, x, bias))
