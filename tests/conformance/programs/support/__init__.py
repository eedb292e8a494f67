"""How the files beside this package turn a module class into an entry of `CASES`.

    @case(lambda: [(randn(2, 3), 1), (randn(4), -1)])
    class SomeName(nn.Module): ...

registers "some_name". Each row is one call: a tuple of arguments, a lone tensor, or
a `Call`. The first row is drawn again, with fresh random values, as the last call.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cases import Call

Cases = dict[str, Callable[[], tuple[nn.Module, list[Call]]]]
Row = Call | Tensor | tuple[Any, ...]
Rows = Callable[[], Sequence[Row]]
Decorator = Callable[[type[nn.Module]], type[nn.Module]]

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
NORMS = (*BATCH_NORMS, nn.InstanceNorm2d, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm, nn.PReLU)


def registrar(cases: Cases) -> Callable[..., Decorator]:
    """A decorator that adds to `cases`. With `trace`, the module is traced on its first row."""

    def case(rows: Rows, trace: bool = False) -> Decorator:
        def register(cls: type[nn.Module]) -> type[nn.Module]:
            def build() -> tuple[nn.Module, list[Call]]:
                module = _with_trained_norms(cls()).eval()
                if trace:
                    module = torch.jit.trace(module, _call(rows()[0]).args, check_trace=False)
                return module, [_call(row) for row in (*rows(), rows()[0])]

            cases[re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()] = build
            return cls

        return register

    return case


def shaped(*shapes: tuple[int, ...]) -> Rows:
    """Rows of one normally distributed float32 tensor each."""
    return lambda: [torch.randn(shape) for shape in shapes]


def mixed() -> list[Tensor]:
    """Three matrices that differ in shape and dtype."""
    return [torch.randn(4, 6), torch.randn(3, 19), torch.randn(5, 4).double()]


def distinct(*shape: int) -> Tensor:
    """Shuffled values in (-2, 2), evenly spaced and never zero, so that nothing ties."""
    count = torch.Size(shape).numel()
    return ((torch.randperm(count) + 0.25) * (4 / count) - 2).reshape(shape)


def _call(row: Row) -> Call:
    if isinstance(row, Call):
        return row
    return Call(row if isinstance(row, tuple) else (row,))


@torch.no_grad()
def _with_trained_norms(module: nn.Module) -> nn.Module:
    """Move norms away from the identity they start as, which would hide a wrong fold."""
    for layer in module.modules():
        if isinstance(layer, NORMS):
            for name, value in layer.state_dict().items():
                if name in ("weight", "running_var"):
                    value.uniform_(0.5, 2.0)
                elif name in ("bias", "running_mean"):
                    value.normal_()
                if name == "weight":
                    value[::3].neg_()
    return module
