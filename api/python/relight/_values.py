"""The rarer conversions of arguments and results, which the native module calls."""

import array
import collections
import enum
import functools
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from relight._error import WRONG_USAGE, Error
from relight._parts import Parts, from_scipy, from_torch, is_from_scipy


def simplify(value: object) -> object:
    """Return the plain Python value, or the `Parts`, that `value` stands for."""
    if isinstance(value, Parts):
        return value
    if is_from_scipy(value):
        return from_scipy(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (array.array, bytearray)):
        return memoryview(value)
    if (type(value).__module__, type(value).__name__) == ("torch", "device"):
        return str(value)
    raise Error(f"a model cannot take an argument of type {type(value).__name__}", WRONG_USAGE)


def plain_torch_tensor(tensor: Any, requires_grad: bool) -> object:
    """Return a PyTorch tensor as a capsule of DLPack's if it can be one, and a wrapper as its `Parts`."""
    torch = sys.modules["torch"]
    if requires_grad:
        tensor = tensor.detach()
    if tensor.layout is not torch.strided or tensor.is_nested:
        return from_torch(tensor)
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    try:
        # `__dlpack__` is ten times slower, and refuses a tensor whose GPU is not the current one.
        return torch.to_dlpack(tensor) if tensor.is_cpu or tensor.is_cuda else tensor
    except (BufferError, RuntimeError):  # It is quantized, say, which the caller reports.
        return tensor


def torch_stream(gpu: int) -> int:
    """Return the handle of PyTorch's current stream on a GPU."""
    return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)


def viewable_copy(source: Any) -> object:
    """Return a writable, aligned copy in the machine's byte order, with no negative strides."""
    original = np.asarray(source)
    return original.astype(original.dtype.newbyteorder("="), order="C")


def write_back(source: Any, copy: Any) -> None:
    original = np.asarray(source)
    if original.flags.writeable:
        np.copyto(original, copy)


@functools.lru_cache(maxsize=256)
def named_tuple_class(qualified_name: str, fields: tuple[str, ...]) -> type:
    made = collections.namedtuple(qualified_name.rpartition(".")[2], fields, rename=True)  # type: ignore[misc]
    return _picklable(made, functools.partial(named_tuple_class, qualified_name, fields), tuple)


@functools.lru_cache(maxsize=256)
def enum_class(qualified_name: str, members: tuple[tuple[str, object], ...]) -> type:
    made = enum.Enum(qualified_name.rpartition(".")[2], dict(members))  # type: ignore[misc]
    return _picklable(made, functools.partial(enum_class, qualified_name, members), lambda member: (member.value,))


def _picklable(made: Any, make_again: Callable[[], type], arguments_of: Callable[[Any], tuple[object, ...]]) -> type:
    """No module holds the class of a model's result, so the pickle of an instance says how to make the class again."""
    made.__reduce_ex__ = lambda self, _protocol: (_instance, (make_again, arguments_of(self)))
    return cast(type, made)


def _instance(make_class: Callable[[], type], arguments: tuple[object, ...]) -> object:
    return make_class()(*arguments)


def record(names: list[str], values: list[object]) -> types.SimpleNamespace:
    return types.SimpleNamespace(**dict(zip(names, values, strict=True)))
