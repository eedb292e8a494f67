"""Small models that several tests share, with NumPy as their reference."""

import numpy as np

from archives import Module


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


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
