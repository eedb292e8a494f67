"""Small models that several tests share, with NumPy as their reference."""

import numpy as np

import relight
from archives import Module


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def kernels_run(model, *inputs):
    """The labels of the kernels of one call, in which no operator may go through the dispatcher."""
    with relight.profile() as profile:
        model(*inputs)
    summary = profile.summary()
    assert not summary["fallbacks"]
    return [row["name"] for row in summary["kernels"]]


def thin(*shape):
    """An array of which two thirds are zeros."""
    return floats(*shape) * (floats(*shape, seed=1) > 0.4)


def coordinates(dense):
    """`dense` as a COO tensor that is not coalesced: it holds each element as two halves."""
    indices = np.tile(np.array(dense.nonzero())[:, ::-1], 2)
    return relight.Parts("sparse_coo", dense.shape, (indices, dense[tuple(indices)] / 2))


def compressed(dense):
    rows, columns = (index.copy() for index in dense.nonzero())
    offsets = np.searchsorted(rows, np.arange(len(dense) + 1))
    return relight.Parts("sparse_csr", dense.shape, (offsets, columns, dense[rows, columns]))


def densified(coo):
    indices, values = coo.tensors
    dense = np.zeros(coo.shape, values.dtype)
    np.add.at(dense, tuple(indices), values)
    return dense


PROPAGATION = """
def forward(self, x: Tensor) -> Tensor:
  return torch.mm(torch.t(self.links), torch.tanh(torch.mm(self.links, x)))
"""

WEIGHT = floats(3, 4, seed=1)
BIAS = floats(3, seed=2)

LINEAR = Module(
    """
    def forward(self, input: Tensor) -> Tensor:
      return torch.linear(input, self.weight, self.bias)
    """,
    {"weight": WEIGHT, "bias": BIAS, "training": True},
    parameters=("weight", "bias"),
    name="Linear",
)

CLASSIFIER = Module(
    """
    def forward(self, x: Tensor, scale: float=2.) -> Tensor:
      head = self.head
      return torch.mul(torch.tanh((head).forward(x, )), scale)
    def describe(self) -> Tuple[str, bool]:
      return (self.label, self.training)
    """,
    {"head": LINEAR, "label": "cats", "classes/ids": [4, 5, 6], "training": True},
    name="Classifier",
)


def classify(x, scale=2.0):
    return np.tanh(x @ WEIGHT.T + BIAS) * scale


ACCUMULATOR = Module(
    """
    def forward(self, x: Tensor) -> Tensor:
      self.calls = torch.add(self.calls, 1)
      return torch.mul(torch.add_(self.total, x), 1)
    def reset(self) -> NoneType:
      _0 = torch.zero_(self.total)
      return None
    """,
    {"total": np.zeros(2, np.float32), "calls": 0},
)

# Four heads share two in a cache. It attends to all of the cache, so that any stray write shows.
DECODER = Module(
    """
    def forward(self, x: Tensor, position: Tensor) -> Tensor:
      keys, values, = torch.chunk(x, 2, 1)
      _0 = torch.index_copy_(self.keys, 2, position, keys)
      _1 = torch.index_copy_(self.values, 2, position, values)
      y = torch.scaled_dot_product_attention(x, self.keys, self.values, enable_gqa=True)
      return torch.add(y, torch.embedding(self.table, position))
    """,
    {"keys": floats(1, 2, 300, 16, seed=1), "values": floats(1, 2, 300, 16, seed=2), "table": floats(200, 16)},
)

# Its result is (x + 1) * 2 + (x + 1) with the hooks, and x * 2 without.
HOOKED = Module(
    """
    __forward_pre_hooks__ = ["increment", "count", ]
    __forward_hooks__ = ["add_input", ]
    def forward(self, x: Tensor) -> Tensor:
      return torch.mul(x, 2)
    def increment(self, input: Tuple[Tensor]) -> Tensor:
      return torch.add((input)[0], 1)
    def count(self, input: Tuple[Tensor]) -> NoneType:
      self.calls = torch.add(self.calls, 1)
      return None
    def add_input(self, input: Tuple[Tensor], output: Tensor) -> Tensor:
      return torch.add(output, (input)[0])
    """,
    {"calls": 0},
    name="Hooked",
)

OVERLOADED = Module(
    """
    def forward__0(self, x: Tensor) -> Tensor:
      return torch.neg(x)
    def forward__1(self, x: str, times: int=2) -> int:
      return torch.mul(torch.len(x), times)
    """
)

WITH_UNKNOWN_OPERATORS = Module(
    """
    def forward(self, x: Tensor, is_exotic: bool=False) -> Tensor:
      if is_exotic:
        y = torch.add(ops.acme.warp(x), ops.acme.weft(x))
      else:
        y = torch.neg(x)
      return y
    """
)


def _encoder_weights(width):
    shapes = [(3 * width, width), (3 * width,), (width, width), *[(width,)] * 5, *[(width, width), (width,)] * 2]
    return {f"w{i}": floats(*shape, seed=i) / 4 for i, shape in enumerate(shapes)}


# What a trace of `nn.TransformerEncoder` holds, and the same layer on the padded batch.
ENCODER = Module(
    """
    def layer(self, x: Tensor, padding: Optional[Tensor]) -> Tensor:
        return torch._transformer_encoder_layer_fwd(x, 32, 2, self.w0, self.w1, self.w2, self.w3, True, False, 1e-5,
            self.w4, self.w5, self.w6, self.w7, self.w8, self.w9, self.w10, self.w11, padding, 1)
    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        tokens = torch._nested_tensor_from_mask(x, torch.logical_not(padding), False)
        return torch.to_padded_tensor(self.layer(tokens, None), 0., torch.size(x))
    def masked(self, x: Tensor, padding: Tensor) -> Tensor:
        return torch.masked_fill(self.layer(x, padding), torch.unsqueeze(padding, 2), 0.)
    """,
    _encoder_weights(32),
)


def padded_batch(lengths, steps):
    """The arguments of `ENCODER`."""
    return floats(len(lengths), steps, 32), np.arange(steps) >= np.array(lengths)[:, None]
