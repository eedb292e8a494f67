"""`vmap` over PyTorch's OpInfo samples of the common operators gives what `torch.vmap` gives.

The samples are those of the conformance suite `ops`. Of each operator, this takes the first two of float32, and with
RELIGHT_WHOLE_SUITES=1 all samples of all element types.
"""

import collections
import os
import warnings

import pytest
import torch
from torch.utils._pytree import tree_map

import relight
from cases import CACHE
from check import MismatchError, compare

IS_WHOLE = os.environ.get("RELIGHT_WHOLE_SUITES") == "1"
SAMPLES = 3


def batch_of(tensor, dim):
    """Each sample has the elements of `tensor` in another order, so that indices and probabilities stay valid."""
    return torch.stack([tensor.flatten().roll(shift).view(tensor.shape) for shift in range(SAMPLES)], dim)


def splits(count):
    """All arguments are split; only the first, along its last dimension; and all but the first."""
    yield (0,) * count
    yield (-1,) + (None,) * (count - 1)
    if count > 1:
        yield (None,) + (0,) * (count - 1)


def arguments(tensors, in_dims):
    return [x.clone() if dim is None else batch_of(x, dim) for x, dim in zip(tensors, in_dims, strict=True)]


def expected_of(method, tensors, in_dims):
    """The result and the arguments after `torch.vmap`, or None if that is no fair test.

    It is none if PyTorch fails, differs from its own loop, or in bfloat16 differs from its own result in float32.
    """
    try:
        given = arguments(tensors, in_dims)
        result = torch.vmap(lambda *args: method(*args), in_dims)(*given)
        for sample in range(SAMPLES):
            own = zip(arguments(tensors, in_dims), in_dims, strict=True)
            alone = method(*(x if dim is None else x.select(dim, sample) for x, dim in own))
            compare(tree_map(lambda x, at=sample: x[at], result), alone, "")
        if any(x.dtype == torch.bfloat16 for x in tensors):
            wide = [x.float() if x.dtype == torch.bfloat16 else x for x in arguments(tensors, in_dims)]
            exact = torch.vmap(lambda *args: method(*args), in_dims)(*wide)
            compare(tree_map(lambda x, like: x.to(like.dtype), exact, result), result, "")
    except (RuntimeError, IndexError, ValueError, MismatchError):
        return None
    return result, given


def outcomes(folder):
    """Yields None for each call that agrees, and else what it raised."""
    theirs = torch.jit.load(folder / "model.pt")
    ours = {level: relight.load(folder / "model.pt", opt_level=level) for level in (0, 2)}
    calls = [call for call in torch.load(folder / "calls.pt", weights_only=True) if call["args"]]
    for number, call in enumerate(calls if IS_WHOLE else calls[:2]):
        for turn, in_dims in enumerate(splits(len(call["args"]))):
            expected = expected_of(getattr(theirs, call["method"]), call["args"], in_dims)
            is_compiled = (number + turn) % 3 == 0
            for level in () if expected is None else (0, 2) if is_compiled else (0,):
                given = arguments(call["args"], in_dims)
                try:
                    result = ours[level][call["method"]].vmap(in_dims)(*given)
                except relight.Error as error:
                    yield f"{folder.name} {call['method']} {in_dims}: {error}"
                else:
                    compare((result, given), expected, f"{folder.name} {call['method']} {in_dims} at level {level}")
                    yield None


@pytest.fixture
def plain_pytorch():
    with torch.jit.optimized_execution(False), warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.usefixtures("plain_pytorch")
def test_nearly_all_operators_pass_and_none_gives_another_result():
    by_operator = collections.defaultdict(list)
    for folder in sorted((CACHE / "ops").glob("*@*" if IS_WHOLE else "*@float32")):
        by_operator[folder.name.partition("@")[0]] += outcomes(folder)
    tested = [found for found in by_operator.values() if found]
    refusals = [next(filter(None, found)) for found in tested if any(found)]
    print(f"{len(tested) - len(refusals)} of {len(tested)} operators pass", *refusals, sep="\n")
    assert len(tested) > 300
    assert len(refusals) <= 0.05 * len(tested)
