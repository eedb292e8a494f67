"""TorchScript classes, enums, interfaces and module containers."""

from enum import Enum
from typing import Any, Final

import torch
from support import Cases, mixed, registrar
from torch import Tensor, nn, randn

from cases import Call

CASES: Cases = {}
case = registrar(CASES)


@torch.jit.script
class Average:
    """A class with mutable fields, a property and a static method."""

    def __init__(self, first: Tensor) -> None:
        self.total = first.clone()
        self.count = 1

    def add(self, x: Tensor) -> None:
        self.total += x
        self.count += 1

    @property
    def value(self) -> Tensor:
        return self.total / self.count

    @staticmethod
    def weight(index: int) -> float:
        return 1.0 / (index + 1)


@case(mixed)
class ObjectsByReference(nn.Module):
    """An object changed through one name is changed under the other."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, int, bool]:
        mine, other = Average(x[0]), Average(x[0])
        same = mine
        for i in range(1, x.size(0)):
            same.add(x[i] * Average.weight(i))
        return mine.value, other.value, mine.count, same is mine


@torch.jit.script
class Span:
    """A class with operator methods."""

    def __init__(self, low: int, high: int) -> None:
        self.low = low
        self.high = high

    def __len__(self) -> int:
        return self.high - self.low

    def __contains__(self, item: int) -> bool:
        return not (item < self.low or item >= self.high)

    def __getitem__(self, index: int) -> int:
        return self.low + index

    def __add__(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))

    def __lt__(self, other: "Span") -> bool:
        return self.low < other.low


@case(lambda: [([5, -2, 9], 6), ([1], 30), ([8, 7, 6, 0], 0)])
class OperatorMethods(nn.Module):
    """Operators on objects, and a sort that calls back into __lt__."""

    def forward(self, starts: list[int], probe: int) -> tuple[list[int], int, bool]:
        spans = [Span(start, start + i + 1) for i, start in enumerate(starts)]
        spans.sort()
        hull = spans[0] + spans[-1]
        return [span[1] for span in spans], len(hull), probe in hull


class Pool(Enum):
    """An enum with int values."""

    MEAN = 1
    MAX = 2
    FIRST = 5


class Side(Enum):
    """An enum with string values."""

    LEFT = "l"
    RIGHT = "r"


@case(lambda: [(randn(3, 4), 1), (randn(3, 4), 5), (randn(2, 2), 2), (randn(3, 4), 0)])
class Enums(nn.Module):
    """Enums as attributes and constants: comparison, iteration, name and value."""

    def __init__(self) -> None:
        super().__init__()
        self.fallback = Pool.MAX
        self.side = Side.RIGHT

    def forward(self, x: Tensor, code: int) -> tuple[Tensor, str, str]:
        chosen = self.fallback
        for pool in Pool:
            if pool.value == code:
                chosen = pool
        if chosen == Pool.MEAN:
            x = x.mean(0)
        elif chosen != Pool.FIRST:
            x = x.amax(0)
        else:
            x = x[0]
        return x.flip(0) if self.side == Side.RIGHT else x, chosen.name, self.side.value


@torch.jit.interface
class Stage(nn.Module):
    """A module interface."""

    def forward(self, input: Tensor) -> Tensor:
        pass


@case(lambda: [(randn(2, 4), 0, "relu"), (randn(2, 4), 1, "linear"), (randn(3, 4), 2, "relu")])
class ModuleInterface(nn.Module):
    """Submodules picked at run time, by index and by key, through an interface."""

    last: Stage

    def __init__(self) -> None:
        super().__init__()
        self.steps = nn.ModuleList([nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)])
        self.named = nn.ModuleDict({"relu": nn.ReLU(), "linear": nn.Linear(4, 2)})
        self.last = nn.Softsign()

    def forward(self, x: Tensor, index: int, key: str) -> Tensor:
        step: Stage = self.steps[index]
        head: Stage = self.named[key]
        return self.last.forward(head.forward(step.forward(x)))


@case(lambda: [(randn(2, 4), 3, "b"), (randn(2, 4), 1, "a"), (randn(5, 4), 0, "none")])
class ModuleContainers(nn.Module):
    """Loops over ModuleList, ModuleDict and ParameterList, whose members share a class."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.ELU()) for _ in range(3))
        self.heads = nn.ModuleDict({"b": nn.Linear(4, 2), "a": nn.Linear(4, 3, bias=False)})
        self.gains = nn.ParameterList([randn(4), randn(1)])

    def forward(self, x: Tensor, depth: int, skip: str) -> dict[str, Tensor]:
        for i, block in enumerate(self.blocks):
            if i < depth:
                x = x + block(x)
        for gain in self.gains:
            x = x * gain
        out = {"trunk": self.blocks[-1](x) * len(self.blocks)}
        for name, head in self.heads.items():
            if name != skip:
                out[name] = head(x)
        return out


@case(lambda: [(randn(3), 4.0), (randn(2, 2), -1.0), (randn(3), 0.25)])
class Properties(nn.Module):
    """A module property with a getter and a setter, beside Final constants."""

    offsets: Final[tuple[int, int]]
    negate: Final[bool]

    def __init__(self) -> None:
        super().__init__()
        self.offsets = (2, -5)
        self.negate = False
        self.half_gain = 0.5

    @property
    def gain(self) -> float:
        return self.half_gain * 2

    @gain.setter
    def gain(self, value: float) -> None:
        self.half_gain = value / 2

    def forward(self, x: Tensor, gain: float) -> Tensor:
        before = self.gain
        self.gain = gain
        if self.negate:
            x = -x
        return x * before + self.gain * self.offsets[1]


@torch.jit.script
class Scope:
    """A context manager that logs entry and exit."""

    def __init__(self, log: list[str], name: str) -> None:
        self.log = log
        self.name = name

    def __enter__(self) -> int:
        self.log.append("+" + self.name)
        return len(self.log)

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        self.log.append("-" + self.name)


@case(lambda: [(3,), (0,), (1,), (6,)])
class ContextManagers(nn.Module):
    """__exit__ runs in order, also when continue or break leaves the block."""

    def forward(self, n: int) -> list[str]:
        log: list[str] = []
        with Scope(log, "outer"):
            for i in range(n):
                with Scope(log, str(i)) as depth:
                    if i == 1:
                        continue
                    if i == 4:
                        break
                    log.append(str(depth))
        return log


@case(
    lambda: [
        randn(2, 5),
        Call((randn(3, 5),), "encode"),
        Call((randn(3, 2), True), "decode"),
        Call((), "describe"),
    ]
)
class ExportedMethods(nn.Module):
    """Several entry points that share weights and call one another."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Linear(5, 2)
        self.up = nn.Linear(2, 5)

    @torch.jit.export
    def encode(self, x: Tensor) -> Tensor:
        return self.down(x).tanh()

    @torch.jit.export
    def decode(self, code: Tensor, squash: bool) -> Tensor:
        return self.up(code).sigmoid() if squash else self.up(code)

    @torch.jit.export
    def describe(self) -> tuple[list[int], int, bool]:
        return self.down.weight.size(), self.up.out_features, self.training

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x), False)
