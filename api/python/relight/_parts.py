"""Tensors that consist of several dense ones, as they come from PyTorch and SciPy and go back there."""

import importlib
import importlib.util
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from relight._error import WRONG_USAGE, Error

_ROW_PARTS = ("crow_indices", "col_indices", "values")
_COLUMN_PARTS = ("ccol_indices", "row_indices", "values")
# The methods that give the parts of a PyTorch tensor.
_SPARSE_PARTS = {
    "sparse_coo": ("_indices", "_values"),
    "sparse_csr": _ROW_PARTS,
    "sparse_csc": _COLUMN_PARTS,
    "sparse_bsr": _ROW_PARTS,
    "sparse_bsc": _COLUMN_PARTS,
}


@dataclass(frozen=True, eq=False)
class Parts:
    """A tensor that is not strided, as plain arrays. A model takes one, and returns one where no library can hold it.

    `layout` is a name such as "sparse_csr". `tensors` are what PyTorch's constructor of that layout takes.
    """

    layout: str
    shape: tuple[int, ...]
    tensors: tuple[Any, ...]
    is_coalesced: bool = False


def from_torch(tensor: Any) -> Parts:
    """Take apart a PyTorch tensor that is not strided, without a copy."""
    if tensor.is_nested:
        return _from_nested(tensor)
    layout = str(tensor.layout).removeprefix("torch.").lstrip("_")
    if layout in _SPARSE_PARTS:
        parts = tuple(getattr(tensor, name)() for name in _SPARSE_PARTS[layout])
        return Parts(layout, tuple(tensor.shape), parts, tensor.is_sparse and tensor.is_coalesced())
    if layout == "mkldnn":  # Only oneDNN can read its memory.
        return Parts(layout, tuple(tensor.shape), (tensor.to_dense(),))
    raise Error(f"a model cannot take a {layout} tensor", WRONG_USAGE)


def _from_nested(tensor: Any) -> Parts:
    """The shape has -1 where the components differ. Only that of a jagged tensor says more than the parts do."""
    if tensor.layout is sys.modules["torch"].jagged:
        shape = tuple(size if isinstance(size, int) else -1 for size in tensor.shape)
        lengths = () if tensor.lengths() is None else (tensor.lengths(),)
        return Parts("jagged", shape, (tensor.values(), tensor.offsets(), *lengths))
    if tensor.size(0) == 0:  # PyTorch then keeps no sizes.
        return Parts("nested", (0,), (tensor.values(), *[np.empty((0, 0), np.int64)] * 2, np.empty(0, np.int64)))
    places = tensor._nested_tensor_size(), tensor._nested_tensor_strides(), tensor._nested_tensor_storage_offsets()
    return Parts("nested", (tensor.size(0), *[-1] * (tensor.dim() - 1)), (tensor.values(), *places))


def to_torch(parts: Parts) -> object:
    torch = sys.modules["torch"]
    if parts.layout == "mkldnn":
        return parts.tensors[0].to_mkldnn()
    if parts.layout == "nested":
        return torch._nested_view_from_buffer(*parts.tensors)
    if parts.layout == "jagged":
        values, offsets = parts.tensors
        offsets = torch.as_tensor(offsets, device=values.device)
        return torch.nested.nested_tensor_from_jagged(values, offsets, jagged_dim=parts.shape.index(-1))
    if parts.layout == "sparse_coo":
        return torch.sparse_coo_tensor(
            *parts.tensors, parts.shape, is_coalesced=parts.is_coalesced, check_invariants=False
        )
    if parts.layout in _SPARSE_PARTS:
        layout = getattr(torch, parts.layout)
        return torch.sparse_compressed_tensor(*parts.tensors, parts.shape, layout=layout, check_invariants=False)
    return parts


def is_from_scipy(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(value))


def from_scipy(array: Any) -> Parts:
    """Take apart a SciPy array or matrix. Its values are copied only if no layout of PyTorch's can hold them."""
    if array.format == "coo" or array.ndim != 2:
        array = array.tocoo(copy=False)
        indices = np.array(getattr(array, "coords", None) or (array.row, array.col), np.int64)
        # SciPy's own flag has meant other orders in the past.
        is_coalesced = np.all(np.diff(np.ravel_multi_index(tuple(indices), array.shape)) > 0) if array.nnz else True
        return Parts("sparse_coo", array.shape, (indices, array.data), bool(is_coalesced))
    if array.format not in ("csr", "csc", "bsr"):
        array = array.tocsr()
    if not array.has_canonical_format:
        array = array.copy()
        array.sum_duplicates()
    count = array.indptr[-1]
    return Parts(f"sparse_{array.format}", array.shape, (array.indptr, array.indices[:count], array.data[:count]))


def to_scipy(parts: Parts) -> object:
    """Return a SciPy array over the same memory, or `parts` if SciPy is not installed or has no such array."""
    *structure, values = parts.tensors
    if parts.layout == "mkldnn":
        return values
    value_dims = {"sparse_coo": 1, "sparse_csr": 1, "sparse_csc": 1, "sparse_bsr": 3}.get(parts.layout)
    fits = isinstance(values, np.ndarray) and values.dtype != np.float16 and values.ndim == value_dims
    if not fits or len(parts.shape) != 2 or not (sys.modules.get("scipy") or importlib.util.find_spec("scipy")):
        return parts
    make = getattr(importlib.import_module("scipy.sparse"), f"{parts.layout.removeprefix('sparse_')}_array")
    arrays = (values, tuple(structure[0])) if parts.layout == "sparse_coo" else (values, *reversed(structure))
    return make(arrays, shape=parts.shape)


def write_back_mkldnn(argument: Any, dense: Any) -> None:
    """Pass on what a model has written to the copy that it got of an Mkldnn tensor."""
    torch = sys.modules.get("torch")
    if not torch or not isinstance(argument, torch.Tensor):
        return
    if not torch.equal(argument.detach().to_dense().flatten().view(torch.uint8), dense.flatten().view(torch.uint8)):
        argument.copy_(dense.to_mkldnn())


def overwrite(argument: Any, changed: Any) -> None:
    """Pass on that a model has changed which elements of an argument are stored."""
    if isinstance(argument, Parts) or is_from_scipy(argument):
        raise Error("the model changes which elements an argument stores; pass a PyTorch tensor", WRONG_USAGE)
    argument = argument if argument.is_sparse else argument.resize_as_sparse_(changed)
    argument.copy_(changed)
