"""`fallback="torch"`: the installed PyTorch runs the operators that Relight lacks."""

import functools
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from relight._error import WRONG_USAGE, Error
from relight._native import Options, Tensor, fall_back_to

UNSUPPORTED = 4

# Operators that PyTorch cannot run for Relight, told by their names, since it may not be imported yet.
_BEYOND_FALLBACK = re.compile(
    r"sparse|nested|jagged|mkldnn|quantized|_dense$|coalesce|::_?(c(row|col)_|row_|col_)?(indices|values)$"  # not dense
    r"|spdiags|spsolve"  # sparse too
    r"|cudnn|miopen|mps_|_mps|flash_attention|efficient_attention|triton|cslt|int4pack"  # only for a GPU
    r"|^prim::"  # a part of the language
)


def set_fallback(options: Options, fallback: str | None) -> None:
    if fallback is None:
        fall_back_to(options, _no_overloads, _advise_fallback)
        return
    if fallback != "torch":
        raise Error(f'the fallback must be "torch" or None, not {fallback!r}', WRONG_USAGE)
    if not _has_torch():
        raise Error('fallback="torch" needs PyTorch, which is not installed', UNSUPPORTED)
    fall_back_to(options, _find_overloads, _advise_import)


def _has_torch() -> bool:
    return bool(sys.modules.get("torch") or importlib.util.find_spec("torch"))


def _is_known_to_torch(name: str) -> bool:
    """Whether PyTorch has the operator. If it is not imported, only its own operators are taken to be there."""
    torch = sys.modules.get("torch")
    return bool(torch._C._jit_get_schemas_for_operator(name)) if torch else name.startswith("aten::")


def _advise_import(name: str) -> str:
    is_foreign = not name.startswith("aten::") and not _BEYOND_FALLBACK.search(name)
    return "import the library that registers it with PyTorch" if is_foreign and not _is_known_to_torch(name) else ""


def _advise_fallback(name: str) -> str:
    if not _has_torch() or _BEYOND_FALLBACK.search(name):
        return ""
    remedy = 'load the model with fallback="torch"'
    if _is_known_to_torch(name):
        return remedy
    first_step = _advise_import(name)
    return f"{first_step} and {remedy}" if first_step else ""


def _no_overloads(name: str) -> Iterator[tuple[str, Callable[..., object]]]:
    return iter(())


def _find_overloads(name: str) -> Iterator[tuple[str, Callable[..., object]]]:
    """Yield the schema and a kernel for each overload that PyTorch has. Only this imports it."""
    torch = importlib.import_module("torch")
    for schema in torch._C._jit_get_schemas_for_operator(name):
        yield str(schema), functools.partial(_call, torch, schema)


def _call(torch: Any, schema: Any, /, *args: object, **kwargs: object) -> object:
    space, _, name = schema.name.partition("::")
    op = getattr(getattr(getattr(torch.ops, space), name), schema.overload_name or "default")
    types = {each.name: str(each.type) for each in schema.arguments}

    def convert(value: object, declared: str = "") -> object:
        if isinstance(value, Tensor):
            return torch.from_dlpack(value)
        if isinstance(value, (list, tuple)):
            return type(value)(convert(item) for item in value)
        if isinstance(value, dict):
            return {convert(key): convert(item) for key, item in value.items()}
        # A GPU that a model names means the host.
        return torch.device("cpu") if isinstance(value, str) and "Device" in declared else value

    declared = [*types.values(), *[""] * len(args)]
    results = op(*map(convert, args, declared), **{key: convert(value, types[key]) for key, value in kwargs.items()})
    for result in results if isinstance(results, (list, tuple)) else [results]:
        if isinstance(result, torch.Tensor) and (
            result.layout != torch.strided or result.is_quantized or result.is_nested
        ):
            raise Error(f"{schema.name} gives a tensor that is not dense, which the fallback cannot pass", UNSUPPORTED)
    return results
