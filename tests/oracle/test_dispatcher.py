"""Compares schemas and dispatch tables with PyTorch's, and runs models through `fallback="torch"`."""

import contextlib
import io
import random
import re

import pytest
import torch

import relight

ALIASES = [
    "Autograd",
    "CompositeImplicitAutograd",
    "CompositeImplicitAutogradNestedTensor",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "FuncTorchBatchedDecomposition",
]
KEYS = """
    CPU CUDA HIP XLA MPS IPU XPU HPU VE Lazy MTIA PrivateUse1 PrivateUse2 PrivateUse3 Meta
    FPGA Vulkan Metal CustomRNGKeyId MkldnnCPU QuantizedCPU QuantizedCUDA
    SparseCPU SparseCUDA SparseMeta SparseCsrCPU SparseCsrCUDA NestedTensorCPU NestedTensorCUDA BackendSelect Python
    Functionalize Conjugate ADInplaceOrView AutogradOther AutogradCPU AutogradCUDA AutogradXLA AutogradMeta
    AutogradNestedTensor Tracer AutocastCPU FuncTorchBatched
""".split()  # noqa: SIM905


def uses_a_custom_class(schema):
    """A class that Python registers prints as `PyObject`, which PyTorch's own parser refuses."""
    return re.search(r"\b(__torch__|PyObject)\b", str(schema)) is not None


def test_every_schema_prints_back_as_an_equal_one():
    schemas = [schema for schema in torch._C._jit_get_all_schemas() if not uses_a_custom_class(schema)]
    assert len(schemas) > 4000
    assert [str(each) for each in schemas if torch._C.parse_schema(relight.canonical_schema(str(each))) != each] == []


def torch_table(name):
    """For each key, the key that its kernel was registered for. Fallbacks differ, and are left out."""
    rows = re.findall(r"^(\w+): (.*) \[(.*)\]$", torch._C._dispatch_dump_table(name), re.MULTILINE)
    sources = {key: "ambiguous" if "ambiguous" in kind else debug.split()[0] for key, debug, kind in rows}
    return {key: sources[key] for key, _, kind in rows if kind != "backend fallback"}


def relight_table(name):
    table = relight.Operator(name).table()
    return {key: key if source == "kernel" else source for key, source in table.items() if "fall" not in source}


def has_key(name):
    try:
        relight.register_op("probe::key() -> ()", print, key=name).remove()
    except relight.Error:
        return False
    return True


@pytest.mark.parametrize("seed", range(200))
def test_a_resolved_table_agrees(seed):
    draw = random.Random(seed)
    keys = [*draw.sample(ALIASES, draw.randint(0, 4)), *draw.sample(KEYS, draw.randint(1, 6))]
    draw.shuffle(keys)
    name = f"tables::op{seed}"
    schema = f"{name}(Tensor x) -> Tensor"
    library = torch._C._dispatch_library("FRAGMENT", "tables", "")
    library.def_(schema)
    with contextlib.ExitStack() as registrations:
        for key in keys:
            library.impl_t_t(name, key, key)
            registrations.enter_context(relight.register_op(schema, print, key=key))
        theirs = {key: source for key, source in torch_table(name).items() if has_key(key)}
        ours = relight_table(name)
    ours.pop("ORT", None)  # The one key with a kernel here that PyTorch no longer has.
    assert ours == theirs


@pytest.fixture(scope="module", autouse=True)
def _lab():
    library = torch.library.Library("lab", "DEF")
    library.define("shift(Tensor x, int by=1) -> Tensor")
    library.impl("shift", lambda x, by=1: torch.roll(x, by, -1), "CPU")
    library.define("bump_(Tensor(a!) x) -> Tensor(a!)")
    library.impl("bump_", lambda x: x.add_(1), "CPU")
    library.define("noise(int n, *, ScalarType dtype, Device device) -> Tensor")
    library.impl(
        "noise", lambda n, *, dtype, device: torch.rand(n, dtype=dtype, device=device), "CompositeExplicitAutograd"
    )
    yield
    library._destroy()


def saved(module):
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.script(module), buffer)
    return buffer.getvalue()


class Shifting(torch.nn.Module):
    def forward(self, x):
        return torch.ops.lab.shift(x.relu()) + torch.ops.lab.shift(x, by=2)


class Stateful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(5))

    def forward(self, x):
        torch.ops.lab.bump_(self.count[1:]).mul_(2)
        return x + self.count + torch.ops.lab.noise(5, dtype=torch.float64, device=x.device)


class Rare(torch.nn.Module):
    """Calls operators of PyTorch's own that Relight lacks."""

    def forward(self, x):
        doubled = torch._foreach_mul([x, x.t()], 2.0)
        torch._foreach_add_(doubled, 1.0)
        return torch.ops.aten.tanh_backward(x, x.tanh()), doubled[0], doubled[1]


class Sparse(torch.nn.Module):
    def forward(self, x):
        return torch.ops.aten._spdiags(x[None], torch.tensor([0]), [2, 2]).to_dense()


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("kind", [Shifting, Stateful, Rare])
def test_pytorch_runs_what_relight_lacks_for_the_models_that_ask(kind, level):
    reference = kind()
    data = saved(reference)
    model = relight.load(data, fallback="torch", opt_level=level)
    x = torch.randn(3, 5)
    for seed in range(2):
        torch.manual_seed(seed)
        expected = reference(x)
        torch.manual_seed(seed)
        torch.testing.assert_close(model(x), expected)
    with pytest.raises(relight.Error, match="Relight does not have this operator"):
        relight.load(data, opt_level=level)(x)


def test_a_scripted_call_runs_after_register_op():
    data, x = saved(Shifting()), torch.randn(3, 5)
    with pytest.raises(relight.Error, match="lab::shift"):
        relight.load(data)(x)
    with relight.register_op(
        "lab::shift(Tensor x, int by=1) -> Tensor", lambda x, by: torch.from_dlpack(x).roll(by, -1)
    ):
        torch.testing.assert_close(relight.load(data)(x), Shifting()(x))


def test_a_sparse_result_is_refused():
    with pytest.raises(relight.Error, match="aten::_spdiags gives a tensor that is not dense"):
        relight.load(saved(Sparse()), fallback="torch")(torch.ones(2))
