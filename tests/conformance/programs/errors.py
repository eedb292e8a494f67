"""Asserts and exceptions. Each module must go on working after it has raised."""

import math

import torch
from support import Cases, registrar
from torch import Tensor, nn, randn, tensor

from cases import Call

CASES: Cases = {}
case = registrar(CASES)


@case(
    lambda: [
        randn(2, 4),
        Call((randn(4),), raises="wanted a matrix"),
        randn(3, 4),
        Call((randn(2, 5),), raises="width 5 is not 4"),
    ]
)
class ShapeAsserts(nn.Module):
    """Asserts on shapes survive specialization, and messages are formatted at run time."""

    def forward(self, x: Tensor) -> Tensor:
        assert x.dim() == 2, "wanted a matrix"
        assert x.size(1) == 4, f"width {x.size(1)} is not 4"
        return x.relu() + 1


@case(
    lambda: [
        torch.rand(5) + 1,
        Call((tensor([1.0, 2.0, -3.0, 4.0, -5.0]),), raises="found 2 negative entries"),
        Call((torch.full((5,), math.nan),), raises="input is not finite"),
        torch.rand(2, 2) + 1,
    ]
)
class ValueChecks(nn.Module):
    """Checks on tensor contents feed no result, yet are not dead code."""

    def forward(self, x: Tensor) -> Tensor:
        torch._assert(bool(x.isfinite().all()), "input is not finite")
        bad = int((x < 0).sum())
        if bad > 0:
            raise ValueError(f"found {bad} negative entries")
        return x.sqrt()


class OverBudgetError(Exception):
    """An exception class of the program's own."""


def spend(left: int, cost: int) -> int:
    if cost > left:
        raise OverBudgetError(f"short by {cost - left}")
    return left - cost


@case(lambda: [([1, 2],), Call(([4, 4, 5, 1],), raises="short by 3"), ([],), ([10],)])
class RaiseFromNestedCall(nn.Module):
    """A custom exception leaves a function called in a loop in a with block."""

    def forward(self, costs: list[int]) -> int:
        left = 10
        with torch.no_grad():
            for cost in costs:
                left = spend(left, cost)
        return left


@case(lambda: [(randn(3), True), Call((randn(3), False), raises="rejected call 2"), (randn(3), True)])
class StateAtRaise(nn.Module):
    """Writes before a raise have happened, and writes after it have not."""

    def __init__(self) -> None:
        super().__init__()
        self.started = 0
        self.register_buffer("offered", torch.zeros(3))
        self.register_buffer("accepted", torch.zeros(3))

    def forward(self, x: Tensor, accept: bool) -> tuple[int, Tensor, Tensor]:
        self.started += 1
        self.offered.add_(x)
        if not accept:
            raise RuntimeError(f"rejected call {self.started}")
        self.accepted.add_(x)
        return self.started, self.offered.clone(), self.accepted.clone()


@case(lambda: [(randn(3), 0), (randn(2, 3), 1), Call((randn(3), 2), raises="mode 2 is unknown")])
class FailureNotReached(nn.Module):
    """Constant expressions that would fail, on paths never taken, must not fail at load."""

    def __init__(self) -> None:
        super().__init__()
        self.zero = 0
        self.sizes = [1, 2]
        self.register_buffer("table", randn(3))

    def forward(self, x: Tensor, mode: int) -> Tensor:
        for _ in range(mode - 5):
            x = x + self.table.view(2, 2)
        if mode == -1:
            return x * (7 // self.zero) + self.sizes[5] + self.table[9]
        if mode > 1:
            raise NotImplementedError(f"mode {mode} is unknown")
        return x + self.table * mode
