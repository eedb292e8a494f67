"""Build the `ops` and `ops-rare` suites from PyTorch's OpInfo database.

Each OpInfo is a group. Each of its dtypes is a case, "<op>@<dtype>", whose archive has one
traced method for each sample. `ops` holds what inference models use and `ops-rare` the rest.
Another --seed picks other samples and fills them with other values.

LEFT_OUT names the operators that are in neither suite; `prepare` and `vet` reject samples.
"""

from __future__ import annotations

import argparse
import copy
import importlib.util
import io
import random
import re
import shutil
import sys
import types
import unittest
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from cases import CACHE, Call, record
from check import MismatchError, compare

if importlib.util.find_spec("expecttest") is None:  # the database needs only its base class
    sys.modules["expecttest"] = types.ModuleType("expecttest")
    vars(sys.modules["expecttest"]).update(TestCase=unittest.TestCase)

from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import noncontiguous_like, set_default_dtype, set_rng_seed
from torch.testing._internal.opinfo.core import OpInfo, SampleInput

# Names are matched whole, as "name.variant", against lists of regular expressions.
LEFT_OUT = {
    "random": r"rand.* bernoulli multinomial normal.* uniform cauchy exponential geometric log_normal"
    r" .*_lowrank .*\.with_train .*fractional_max_pool.*",
    "uninitialised output": r"(new_)?empty.* resize_.*",
    "reads memory outside its input": r"as_strided\.partial_views",
    "sparse": r"sparse\..* to_sparse",
    "GPU only": r"jiterator_.* .*triton.* .*without_cudnn",
    "private or backward": r"_(?!_|upsample).* torch\..* native_.* .*_backward .*\.grad .*grad_oriented"
    r" .*subgradients.* .*\.chunked.*",
    "unique only up to sign, order, pivots or ties": r"(linalg\.)?(svd|qr|lu) geqrf mode"
    r" linalg\.(eig|eigh|eigvals|lu_factor.*|ldl_factor.*)",
    "returns no tensor, so cannot be traced": r"item equal allclose broadcast_shapes",
    "complex32": r"chalf",
}
RARE = (
    # Decompositions and solvers.
    r"linalg\.(?!(norm|vector_norm|cross|diagonal|vecdot|multi_dot)$).* cholesky.* lu_.* ormqr pinverse"
    r" triangular_solve logdet matrix_exp norm\.nuc"
    # Special functions.
    r" special\..* i0 igammac? (di|l|mvl|poly)gamma.* erfinv signal\..* fft\.i?hfft.*"
    # Statistics and numerical analysis.
    r" hist.* cov corrcoef (nan)?quantile nanmedian gradient .*trapezoid trapz masked\..*"
    # Training.
    r" .*_loss .*cross_entropy.* .*\.kl_div .*\.rrelu .*alpha_dropout.*"
    # What only graph transformations emit, and curiosities.
    r" (?!index_).*_copy as_strided_scatter unsafe_.* index_reduce.* nonzero_static hash_tensor"
    r" combinations nextafter frexp ldexp gcd lcm sum_to_size .*\.tensor_overload .*\.complex"
)
# These get a complex64 case as well.
ALSO_COMPLEX = (
    r"fft\..* i?stft view_as_real real imag conj.* resolve_conj abs angle add sub mul div\.no_.* neg"
    r" exp sum matmul cat .*\.complex"
)
# These truncate an inexact value when asked for integers.
FLOAT_ONLY = r"linspace.* logspace.*"
# These may return the index of any one of equal elements.
BREAKS_TIES = r"sort argsort topk kthvalue (nan)?median masked\.median"

DTYPES = (torch.float32, torch.int64, torch.bool, torch.float64, torch.bfloat16)
WIDER = dict.fromkeys((torch.bfloat16, torch.float16, torch.float32), torch.float64)
WIDER |= {torch.complex64: torch.complex128}
NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}
FEW = 2  # samples of each dtype other than float32, and of the in-place variant
MOST_ELEMENTS = 50_000  # in the inputs and results of one sample

Tensors = tuple[torch.Tensor, ...]


class RejectedError(Exception):
    """A sample that is no fair test; the text says why."""


@contextmanager
def rejecting(reason: str, error: type[Exception] = Exception) -> Iterator[None]:
    try:
        yield
    except error as cause:
        raise RejectedError(reason) from cause


def matches(patterns: str, name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns.split())


def tensors_in(tree: Any) -> Tensors:
    return tuple(leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor))


def retyped(tree: Any, table: dict[torch.dtype, torch.dtype]) -> Any:
    """A contiguous copy in which tensors and dtype arguments have the table's dtypes."""
    tree = tree_map_only(torch.dtype, lambda dtype: table.get(dtype, dtype), tree)
    return tree_map_only(torch.Tensor, lambda x: x.to(table.get(x.dtype, x.dtype), copy=True).contiguous(), tree)


def strided(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, with two dimensions swapped in memory or with gaps between them."""
    if tensor.dim() > 1 and random.random() < 0.5:
        dim = random.randrange(tensor.dim() - 1)
        return tensor.transpose(dim, -1).contiguous().transpose(dim, -1)
    return noncontiguous_like(tensor)


@dataclass
class Sample:
    """One call of an operator, seen as a function of just the tensors in its arguments."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def inputs(self) -> Tensors:
        """Fresh copies, with their strides, that share no memory."""
        return tuple(copy.deepcopy(x.detach()) for x in tensors_in((self.args, self.kwargs)))

    def run(self, *inputs: torch.Tensor) -> torch.Tensor | Tensors:
        supply = iter(inputs)
        args, kwargs = tree_map_only(torch.Tensor, lambda _: next(supply), (self.args, self.kwargs))
        result = self.function(*args, **kwargs)
        return result if isinstance(result, torch.Tensor) else tensors_in(result)


def trace(samples: dict[str, Sample]) -> torch.jit.ScriptModule:
    methods = {name: lambda _, *inputs, run=sample.run: run(*inputs) for name, sample in samples.items()}
    module = type("Op", (torch.nn.Module,), methods)().eval()
    inputs = {name: sample.inputs() for name, sample in samples.items()}
    return torch.jit.trace_module(module, inputs, check_trace=False)


def aten_ops(method: torch.ScriptMethod) -> set[str]:
    graph = method.inlined_graph
    return {node.kind() for node in graph.nodes() if node.kind().startswith("aten::")}


def prepare(op: OpInfo, function: Callable[..., Any], source: SampleInput, stride: bool) -> Sample:
    """The call to test. Raises RejectedError if its arguments alone rule it out."""
    first = source.input
    if matches(BREAKS_TIES, op.full_name) and not source.kwargs.get("stable"):
        if first.unique().numel() < first.numel():
            first = (torch.randperm(first.numel()) - first.numel() // 2).to(first).view(first.shape)
        if first.unique().numel() < first.numel():
            raise RejectedError("ties")
    if op.name.startswith("unique") and source.kwargs.get("sorted") is False:
        raise RejectedError("order left open")
    if source.kwargs.get("training"):
        raise RejectedError("training mode")
    kwargs = {"value": 3} if op.name == "fill" else source.kwargs  # its own True cannot be traced
    tree = (first, *source.args), kwargs
    if any(x.layout != torch.strided for x in tensors_in(tree)):
        raise RejectedError("sparse")
    tree = tree_map_only(torch.Tensor, lambda x: x.resolve_conj().resolve_neg(), tree)
    return Sample(function, *(tree_map_only(torch.Tensor, strided, tree) if stride else tree))


def agree_in(table: dict[torch.dtype, torch.dtype], sample: Sample, want: Tensors) -> None:
    """Raise RejectedError unless contiguous inputs in another precision give the same results."""
    other = Sample(sample.function, *retyped((sample.args, sample.kwargs), table))
    with rejecting("depends on precision or layout"):
        with set_default_dtype(table.get(torch.float32, torch.float32)):
            got = tensors_in(other.run(*other.inputs()))
        compare(tuple(x.to(like.dtype) for x, like in zip(got, want, strict=True)), want, "")


def vet(sample: Sample, dtype: torch.dtype, may_be_empty: bool) -> None:
    """Raise RejectedError unless the sample tests something that any correct engine can match."""
    used = sample.inputs()
    with rejecting("PyTorch raises"):
        want = tensors_in(sample.run(*used))
    if any((x.shape, x.stride()) != (y.shape, y.stride()) for x, y in zip(used, sample.inputs(), strict=True)):
        raise RejectedError("changes an argument's sizes or strides")
    if sum(x.numel() for x in sample.inputs() + want) > MOST_ELEMENTS:
        raise RejectedError("too large")
    if not may_be_empty and not any(x.numel() for x in want):
        raise RejectedError("empty result")

    with rejecting("cannot be traced, saved and reloaded"):  # as with a Python op in the trace
        archive = io.BytesIO(trace({"forward": sample}).save_to_buffer())
        module = torch.jit.load(archive)
        state = torch.get_rng_state()
        got = tensors_in(module(*sample.inputs()))
    if not torch.equal(state, torch.get_rng_state()):
        raise RejectedError("random")
    if not aten_ops(module.forward):
        raise RejectedError("folded away")
    with rejecting("trace differs from the operator", MismatchError):
        compare(got, want, "")

    agree_in(WIDER, sample, want)
    if dtype == torch.float64:  # nothing is wider, so float32 has to show that the sample is benign
        agree_in(NARROWER, sample, retyped(want, NARROWER))


def select(op: OpInfo, dtype: torch.dtype, count: int, rejected: Counter[str]) -> dict[str, Sample]:
    """Fair samples by method name. Every other candidate gets non-contiguous inputs."""
    sources = list(op.sample_inputs("cpu", dtype, set_seed=False))
    if len(sources) < FEW:
        sources += op.sample_inputs("cpu", dtype, set_seed=False)
    variants = [("sample", op.op, count if dtype == torch.float32 else min(count, FEW))]
    if dtype == torch.float32 and op.inplace_variant:
        variants.append(("inplace", op.inplace_variant, min(count, FEW)))
    chosen = {}
    for prefix, function, wanted in variants:
        random.shuffle(sources)
        kept = 0
        for index, source in enumerate(sources[: 20 * wanted]):
            if prefix == "inplace" and source.broadcasts_input:
                continue
            try:
                sample = prepare(op, function, source, stride=index % 2 == 1)
                vet(sample, dtype, may_be_empty=kept >= FEW)
            except RejectedError as reason:
                rejected[str(reason)] += 1
                continue
            chosen[f"{prefix}{kept}"] = sample
            kept += 1
            if kept == wanted:
                break
    return chosen


def dtypes_of(op: OpInfo) -> list[torch.dtype]:
    dtypes = [*DTYPES, torch.complex64] if matches(ALSO_COMPLEX, op.full_name) else [*DTYPES]
    if matches(FLOAT_ONLY, op.full_name):
        dtypes = [dtype for dtype in dtypes if dtype.is_floating_point]
    return [dtype for dtype in dtypes if op.supports_dtype(dtype, "cpu")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=CACHE / "ops", help="the rare suite goes to OUT-rare")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, default=12, help="float32 samples of each operator")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    common = options.out.resolve()
    rare = common.with_name(f"{common.name}-rare")
    for stale in [*common.glob("*@*/model.pt"), *rare.glob("*@*/model.pt")]:
        shutil.rmtree(stale.parent)

    left_out: dict[str, list[str]] = defaultdict(list)
    rejected: Counter[str] = Counter()
    counts: dict[Path, Counter[str]] = {common: Counter(), rare: Counter()}
    seen: dict[Path, set[str]] = {common: set(), rare: set()}
    for op in op_db:
        group = op.full_name
        if rule := next((rule for rule, names in LEFT_OUT.items() if matches(names, group)), None):
            left_out[rule].append(group)
            continue
        suite = rare if matches(RARE, group) else common
        cases = 0
        for dtype in dtypes_of(op):
            folder = suite / f"{group}@{str(dtype).removeprefix('torch.')}"
            set_rng_seed(zlib.crc32(f"{options.seed} {folder.name}".encode()))
            if samples := select(op, dtype, options.samples, rejected):
                folder.mkdir(parents=True, exist_ok=True)
                module = trace(samples)
                module.save(str(folder / "model.pt"))
                record(folder, [Call(sample.inputs(), name) for name, sample in samples.items()])
                seen[suite].update(*(aten_ops(getattr(module, name)) for name in samples))
                counts[suite].update(cases=1, calls=len(samples))
                cases += 1
        if cases:
            counts[suite].update(groups=1)
        else:
            left_out["no fair sample"].append(group)

    for rule, groups in left_out.items():
        print(f"left out, {rule}: {' '.join(groups)}")
    print("samples rejected:", ", ".join(f"{count} {reason}" for reason, count in rejected.most_common()))
    for suite, count in counts.items():
        sizes = ", ".join(f"{count[what]} {what}" for what in ("groups", "cases", "calls"))
        print(f"{sizes}, {len(seen[suite])} aten ops in {suite}")


if __name__ == "__main__":
    with torch.no_grad(), torch.jit.optimized_execution(False):
        main()
