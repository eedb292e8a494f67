"""PyTorch's OpInfo samples of all operators that take sparse tensors give its results, in its layouts.

An operator without sparse samples gets its dense ones with a converted input, as in PyTorch's own tests. Each test
takes two samples; RELIGHT_WHOLE_SUITES=1 takes all, in more element types.
"""

import io
import os
import random
import unittest

import pytest
import torch
from torch.utils import _pytree as pytree

import relight
from make_ops import op_db

pytestmark = pytest.mark.filterwarnings("ignore")

IS_WHOLE = os.environ.get("RELIGHT_WHOLE_SUITES") == "1"
DTYPES = [torch.float32, torch.int64, torch.bool, torch.complex128] if IS_WHOLE else [torch.float32]
LAYOUTS = {"coo": torch.sparse_coo, "csr": torch.sparse_csr, "csc": torch.sparse_csc}
CASES = [
    pytest.param(op, layout, id=f"{name}-{op.full_name}")
    for name, layout in LAYOUTS.items()
    for op in op_db
    if op.supports_sparse_layout(layout) or (op.name.startswith("sparse.") and name == "csr")
    if (name, op.name) != ("coo", "randn_like")  # PyTorch lists it, but runs no sample.
]


def converted_samples(op, layout, dtype):
    for sample in op.sample_inputs("cpu", dtype):
        if sample.input.layout != torch.strided:
            yield sample
        elif layout == torch.sparse_coo or sample.input.dim() == 2:
            thinned = sample.input.masked_fill(torch.rand(sample.input.shape) < 0.4, 0)
            sample.input = thinned.to_sparse(layout=layout)
            yield sample


def samples_of(op, layout, dtype):
    try:
        return list(op.sample_inputs_sparse(layout, "cpu", dtype))
    except (NotImplementedError, unittest.SkipTest):
        return list(converted_samples(op, layout, dtype))


def as_function(op, sample):
    """A function of the sample's tensors, and those tensors."""
    leaves, tree = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def function(*tensors):
        given = iter(tensors)
        args, kwargs = tree.unflatten([next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves])
        return op.op(*args, **kwargs)

    return function, tuple(filter(torch.is_tensor, leaves))


def assert_same(actual, expected, is_random):
    assert (actual.layout, actual.dtype, actual.shape) == (expected.layout, expected.dtype, expected.shape)
    if expected.layout == torch.sparse_coo:
        actual, expected = actual.coalesce(), expected.coalesce()
    tolerance = 100 if is_random else 1e-4
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


@pytest.mark.parametrize(("op", "layout"), CASES)
def test_an_operator_agrees_with_pytorch(op, layout):
    torch.manual_seed(0)
    samples = [each for dtype in DTYPES if op.supports_dtype(dtype, "cpu") for each in samples_of(op, layout, dtype)]
    random.Random(0).shuffle(samples)
    compared = 0
    for sample in samples:
        function, tensors = as_function(op, sample)
        try:
            expected = function(*tensors)
            file = io.BytesIO()
            torch.jit.save(torch.jit.trace(function, tensors, check_trace=False), file)
        except (RuntimeError, NotImplementedError, ValueError, AssertionError):
            continue  # PyTorch refuses some of its own samples.
        for level in (0, 2):
            actual = relight.load(file.getvalue(), opt_level=level)(*tensors)
            assert_same(actual, expected, op.name.startswith("rand"))
        compared += 1
        if compared == 2 and not IS_WHOLE:
            break
    assert compared > 0
