"""Module state: what freezing must leave mutable, and what loading must restore."""

import math

import torch
from support import Cases, registrar, shaped
from torch import Tensor, nn, randint, randn, tensor

from cases import Call

CASES: Cases = {}
case = registrar(CASES)


@case(lambda: [(randn(3), "a"), (randn(3), "b"), (randn(2, 2), "c"), (randn(3), "d")])
class ScalarAttributes(nn.Module):
    """Int, float, bool and string attributes that every call changes."""

    def __init__(self) -> None:
        super().__init__()
        self.calls = 0
        self.gain = 1.0
        self.odd = False
        self.trail = ""

    def forward(self, x: Tensor, tag: str) -> tuple[Tensor, int, str]:
        self.calls += 1
        self.odd = not self.odd
        self.trail += tag
        if self.odd:
            self.gain *= -1.5
        return x * self.gain, self.calls, self.trail


@case(shaped((2, 4), (5, 4), (1, 4)))
class BufferUpdates(nn.Module):
    """Buffers changed in place, by assignment, and only through a view."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("peak", torch.zeros(4))
        self.register_buffer("grid", torch.ones(2, 4))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        before = self.mean * 2
        self.mean.mul_(0.5).add_(x.mean(0))
        self.peak = torch.maximum(self.peak, x.amax(0))
        self.grid.t()[1].add_(x[0, 0])
        return before + self.mean * 2, self.peak.clone(), self.grid.sum(0)


@case(lambda: [randn(1, 3), randn(2, 3), randn(1, 3), Call((), "reset"), randn(4, 3)])
class GrowingCache(nn.Module):
    """An Optional tensor attribute that starts as None, grows, and is reset."""

    cache: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.cache = None

    @torch.jit.export
    def reset(self) -> None:
        self.cache = None

    def forward(self, x: Tensor) -> Tensor:
        past = self.cache
        keys = x.tanh() if past is None else torch.cat([past, x.tanh()])
        self.cache = keys
        return (x @ keys.t()).softmax(-1) @ keys


@case(lambda: [(randn(3), "a"), (randn(3), "b"), (randn(3), "a"), (randn(1), "c")])
class ContainerAttributes(nn.Module):
    """List and dict attributes keep intermediates alive from one call to the next."""

    recent: list[Tensor]
    counts: dict[str, int]

    def __init__(self) -> None:
        super().__init__()
        self.recent = []
        self.counts = {"b": 10}

    def forward(self, x: Tensor, key: str) -> tuple[Tensor, dict[str, int]]:
        self.recent.append(x * 2 + 1)
        if len(self.recent) > 3:
            self.recent.pop(0)
        self.counts[key] = self.counts.get(key, 0) + 1
        return torch.cat(self.recent), self.counts.copy()


@case(
    lambda: [
        randn(1, 2, 5, 5),
        Call((-2.0,), "rescale"),
        randn(1, 2, 5, 5),
        Call((randn(3),), "recenter"),
        randn(2, 2, 4, 3),
    ]
)
class WeightsChangedElsewhere(nn.Module):
    """Weights that forward only reads are written by other methods, so they cannot be folded."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 3).requires_grad_(False)
        self.norm = nn.BatchNorm2d(3)

    @torch.jit.export
    def rescale(self, factor: float) -> None:
        self.conv.weight.mul_(factor)

    @torch.jit.export
    def recenter(self, mean: Tensor) -> None:
        self.norm.running_mean.copy_(mean)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


@case(lambda: [randint(9, (2, 3)), Call((4,), "double_row"), tensor([4, 0]), randint(9, (1, 1))])
class TiedWeights(nn.Module):
    """One parameter under two names is still one tensor after loading."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(9, 5).requires_grad_(False)
        self.head = nn.Linear(5, 9, bias=False)
        self.head.weight = self.embed.weight

    @torch.jit.export
    def double_row(self, row: int) -> None:
        self.embed.weight[row].mul_(2)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.embed(ids).tanh())


@case(shaped((3,), (1,), (3,)))
class BuffersShareStorage(nn.Module):
    """Buffers saved as views, with offsets and strides, of one storage."""

    def __init__(self) -> None:
        super().__init__()
        whole = randn(4, 3)
        self.register_buffer("row", whole[2])
        self.register_buffer("column", whole[:, 1])
        self.register_buffer("turned", whole.t())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        self.row.add_(x)
        return self.column * 2, self.turned + 1


class Tally(nn.Module):
    """A submodule that sums what it has seen."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.calls = 0

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        self.total += x.sum(0)
        return self.total / self.calls


@torch.jit.interface
class Counter(nn.Module):
    """The interface that Tally implements."""

    def forward(self, x: Tensor) -> Tensor:
        pass


@case(shaped((2, 3), (1, 3), (4, 3)))
class StatefulSubmodules(nn.Module):
    """Instances of one class have their own state, and calls with unused results still count."""

    hidden: Counter

    def __init__(self) -> None:
        super().__init__()
        self.left = Tally()
        self.right = Tally()
        self.hidden = Tally()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        self.right(x * 3)
        return self.left(x), self.left(x), self.right(x), self.hidden.forward(-x)


@case(shaped((2, 3), (3,), (4, 1, 3)))
class GetstateSetstate(nn.Module):
    """The archive holds a packed state, from which __setstate__ must compute the attributes."""

    def __init__(self) -> None:
        super().__init__()
        self.table = randn(3, 3)
        self.version = 3
        self.label = "built"

    @torch.jit.export
    def __getstate__(self) -> tuple[Tensor, int, bool]:
        return self.table.t().flatten() * 4, self.version - 1, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, int, bool]) -> None:
        self.table = state[0].view(3, 3).t() / 4
        self.version = state[1] + 1
        self.label = "restored"
        self.training = state[2]

    def forward(self, x: Tensor) -> tuple[Tensor, int, str]:
        return x @ self.table, self.version, self.label


@case(lambda: [(0,), (1,), (-1,)])
class AttributeTypes(nn.Module):
    """Attributes of each kind that the archive's pickle can hold."""

    nothing: int | None

    def __init__(self) -> None:
        super().__init__()
        self.ints = [0, -1, 255, 65536, -(2**31) - 1, 2**62]
        self.floats = [1e-30, -2.5, math.inf]
        self.flags = [True, False]
        self.nested = {"k": [(1, "x"), (2, "y")]}
        self.nothing = None
        self.where = torch.device("cpu")
        dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
        dtypes += [torch.float16, torch.bfloat16, torch.float64]
        self.tensors = [randint(3, (2, 2)).to(dtype) for dtype in dtypes]
        self.tensors += [torch.zeros(0, 3), tensor(2.5)]

    def forward(self, at: int) -> tuple[list[int], float, bool, tuple[int, str], int | None, list[Tensor]]:
        copies = [item.to(self.where).clone() for item in self.tensors]
        pair = self.nested["k"][at]
        return self.ints[at:], self.floats[at], self.flags[at], pair, self.nothing, copies


def saved_while_training() -> tuple[nn.Module, list[Call]]:
    """Batch norm in training mode writes its statistics, though its schema does not say so."""
    module = torch.jit.script(RunningStatistics().train())
    return module, [Call((randn(rows, 3) + 2,)) for rows in (6, 6, 9, 6)]


class RunningStatistics(nn.Module):
    """Returns the statistics that its batch norm has gathered."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.norm(x), self.norm.running_mean.clone(), self.norm.num_batches_tracked.clone()


CASES["saved_while_training"] = saved_while_training
