"""Sparse tensors give PyTorch's results: in operators, in archives, and as arguments from PyTorch and SciPy.

A row of a table is the body of a scripted function, whose variables are the names in `inputs`.
"""

import ast
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import torch
from torch import nn

import relight

pytestmark = pytest.mark.filterwarnings("ignore")

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc]


def thin(*sizes, density=0.4):
    return torch.randn(sizes) * (torch.rand(sizes) < density)


def in_layout(dense, layout):
    return dense.to_sparse(layout=layout, blocksize=(2, 3) if layout in LAYOUTS[3:] else None)


def inputs(density=0.4):
    torch.manual_seed(0)
    d, places = thin(4, 6, density=density), torch.tensor([[3, 0, 3, 1, 0, 3], [5, 2, 5, 0, 1, 4]])
    d[2] = 0
    batch = torch.stack([d, d.roll(1, 0), d.roll(2, 1)])
    return {str(layout)[-3:]: in_layout(d, layout) for layout in LAYOUTS} | {
        "loose": torch.sparse_coo_tensor(places, torch.randn(6), (4, 6)),
        "other": thin(4, 6, density=density).to_sparse(),
        "cube": batch.to_sparse(),
        "rows": batch.to_sparse_csr(),
        "hybrid": (thin(3, 4, 1, density=density) * torch.randn(5)).to_sparse(2),
        "none": torch.zeros(4, 6).to_sparse(),
        "places": places,
        "batch": batch,
        "d": d,
        "x": torch.randn(6, 5),
        "xs": torch.randn(3, 6, 5),
        "y": torch.randn(4, 5),
        "v": torch.randn(6),
        "index": torch.tensor([3, 0, 0, -1, 2]),
    }


def saved(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return file.getvalue()


def scripted(body, from_attributes=False):
    """The module that runs `body`, whose last statement is its result, and the names of its arguments or attributes."""
    *steps, result = body.replace("aten.", "torch.ops.aten.").split("; ")
    names = sorted({node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)} & set(inputs()))
    module, arguments = type("Row", (nn.Module,), {})(), names
    if from_attributes:
        vars(module).update({name: torch.zeros(1) for name in names})
        arguments, steps = ["unused"], [f"{name} = self.{name}" for name in names] + steps
    module = torch.jit.script(module)
    module.define("\n  ".join([f"def forward(self, {', '.join(arguments)}):", *steps, f"return {result}\n"]))
    return module, names


def assert_same(actual, expected):
    if isinstance(expected, tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif torch.is_tensor(expected) and expected.is_sparse:
        assert actual.is_coalesced() or not expected.is_coalesced()
        torch.testing.assert_close(actual.coalesce(), expected.coalesce(), rtol=1e-4, atol=1e-5)
    else:
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


SAME = [
    # Construction and questions.
    "torch.sparse_coo_tensor(places, v), torch.sparse_coo_tensor(places, x, [4, 7, 5])",
    "torch.sparse_coo_tensor([2, 3]), d.to_dense(), d.sum().to_sparse(), none.to_sparse_csr()",
    "torch.sparse_csr_tensor(csr.crow_indices(), csr.col_indices(), csr.values() * 2, [4, 9], layout=csr.layout)",
    "aten.sparse_compressed_tensor(bsc.ccol_indices(), bsc.row_indices(), bsc.values(), layout=bsc.layout)",
    "torch.zeros([2, 3], layout=coo.layout), torch.zeros_like(d, layout=csr.layout), coo.new_zeros([2])",
    "coo.is_sparse, csr.is_sparse, csr.is_sparse_csr, csc.is_sparse_csr, loose.is_coalesced(), coo.is_coalesced()",
    "hybrid.sparse_dim(), hybrid.dense_dim(), rows.sparse_dim(), d.dense_dim(), loose._nnz(), rows._nnz(), bsr._nnz()",
    "loose._indices(), loose._values(), coo.indices(), hybrid.values(), csc.ccol_indices(), bsr.values()",
    "aten._convert_indices_from_csr_to_coo(rows.crow_indices(), rows.col_indices(), out_int32=True)",
    "aten._convert_indices_from_coo_to_csr(coo.indices()[0], 4)",
    # Conversions.
    "coo.to_dense(), loose.to_dense(), csc.to_dense(), bsc.to_dense(), rows.to_dense(), hybrid.to_dense()",
    "d.to_sparse(), batch.to_sparse(1), d.to_sparse_csr(), d.to_sparse_csc(), batch.to_sparse_csc()",
    "d.to_sparse_bsr([2, 2]), d.to_sparse_bsc([1, 3]), batch.to_sparse_csr(1), csr.to_sparse_bsr([2, 3])",
    "loose.coalesce(), loose.to_sparse_csr(), loose.to_sparse_csc(), csr.to_sparse_csc(), csc.to_sparse_csr()",
    "csr.to_sparse(), csc.to_sparse(), bsr.to_sparse(), rows.to_sparse(), bsr.to_sparse_bsc([2, 3])",
    "loose.to(torch.float64), csr.to(torch.int32), bsr.clone(), coo.detach(), coo.type_as(other.long())",
    # Elements.
    "loose.relu(), loose.tanh(), -loose, loose * 2, loose / 4, coo**2, csc.abs(), bsr.sin(), hybrid.sqrt().isnan()",
    "coo + other, loose + coo, coo.sub(other, alpha=2), csr + other.to_sparse_csr(), d + loose, d - coo, d + csr",
    "coo * other, (loose * coo).to_dense(), loose * d, v * coo",
    "csr * d, csr * other.to_sparse_csr(), coo * v[0], none * coo",
    "torch.div(loose * 9, 2, rounding_mode='floor'), d.sparse_mask(other), d.sparse_mask(csr), loose.sparse_mask(coo)",
    "s = coo.clone(); w = s.values(); s.relu_(); s.neg_(); s, w",
    "s = loose.clone(); s += coo; e = d.clone(); e += s; t = csr.clone(); t.zero_(); s, e, t",
    "s = coo.clone(); s.values().add_(1); t = none.clone(); t.copy_(s); coo, s, t",
    "s = csr.clone(); t = s.to_sparse_csr(); t.neg_(); s",
    # Rearranging.
    "coo.t(), csr.t(), csc.t(), bsr.t(), rows.transpose(1, 2), cube.transpose(0, 2), cube.permute(1, 2, 0)",
    "coo.unsqueeze(1), hybrid.unsqueeze(3), coo[1], cube.select(1, 2), hybrid.select(2, 1)",
    "loose[3][5], csr[0], rows[1], coo.narrow_copy(1, 2, 3)",
    "loose.index_select(0, index), cube.index_select(1, index), hybrid.index_select(2, places[0])",
    "torch.cat([coo, loose]), torch.cat([coo, other], 1), torch.cat([hybrid, hybrid], 2), torch.stack([coo, loose], 1)",
    # Reductions.
    "loose.sum(), csr.sum(), aten._sparse_sum(cube, [0, 2]), aten._sparse_sum(hybrid, [0, 1]), hybrid.sum(2)",
    "csr.sum(1, keepdim=True), coo.sum(0, keepdim=True), aten.norm(loose, 2), (coo * 0).any()",
    "aten._sparse_softmax(loose, 1), aten._sparse_log_softmax(cube, 1), aten._sparse_softmax(hybrid, 2)",
    "aten._sparse_softmax(hybrid, 0), aten._sparse_softmax(coo[0], 0), aten._sparse_softmax(none, 0)",
    # Products.
    "coo @ x, loose @ x, csr @ x, csc @ x, none @ x, coo @ v, csr.mv(v), aten._sparse_mm(loose.t(), y)",
    "y.t() @ coo, y.t() @ csr, y.t() @ csc, torch.nn.functional.linear(x.t(), csr), torch.bmm(cube, xs)",
    "torch.addmm(y, loose, x, beta=2, alpha=3), torch.addmm(y[0], csr, x), torch.addmv(y[:, 0], csr, v, beta=0.5)",
    "aten._sparse_addmm(y, coo, x, beta=0), coo.to(torch.int64) @ (x * 9).long(), loose.double() @ x.double()",
    "aten._sparse_mm(loose, other.t()), coo @ none.t(), (csr @ other.t().to_sparse_csr()).to_dense()",
    "aten._sparse_mm(csr, x, 'mean'), aten._sparse_mm(csr, x, 'amax'), aten._sparse_mm(csr, x, 'amin')",
    "aten.sparse_sampled_addmm(csr, y, x.t(), beta=2, alpha=3), torch.hspmm(loose, x), torch.smm(coo, x)",
    "torch.sspaddmm(y.to_sparse(), coo, x, beta=2, alpha=3).to_dense()",
    # Gradients.
    "w = v.detach().requires_grad_(); z = x.detach().requires_grad_(); "
    "p = aten._sparse_mm(torch.sparse_coo_tensor(places, w, [4, 6]), z).sin().sum(); "
    "g = torch.autograd.grad([p], [w, z]); g[0], g[1]",
    "w = v.detach().requires_grad_(); s = torch.sparse_coo_tensor(places, w, [4, 6]).coalesce(); "
    "p = (aten._sparse_softmax(s, 1).to_dense() * d).sum() + (s.values() ** 2).sum(); torch.autograd.grad([p], [w])[0]",
]


@pytest.mark.parametrize("body", SAME)
def test_a_row_gives_the_results_of_pytorch(body):
    module, names = scripted(body)
    models = [relight.load(saved(module), opt_level=level) for level in (0, 2)]
    for density in (0.4, 0.8, 0.1, 0):
        expected = module(*map(inputs(density).get, names))
        for model in models:
            assert_same(model(*map(inputs(density).get, names)), expected)


@pytest.mark.parametrize("body", SAME)
def test_a_row_gives_them_for_frozen_tensors_too(body):
    module, names = scripted(body)
    model = relight.load(saved(scripted(body, from_attributes=True)[0]))
    for name in names:
        setattr(model, name, inputs()[name])
    for _ in range(2):
        assert_same(model(torch.zeros(1)), module(*map(inputs().get, names)))


@pytest.mark.parametrize(
    "body",
    [
        *("coo.cos()", "coo + 1", "coo.view(-1)", "coo.cumsum(0)", "coo / d", "loose.values()", "csr.indices()"),
        *("coo @ y", "coo.double() @ x", "csr.coalesce()", "hybrid.transpose(0, 2)", "d.to_sparse_bsr([3, 3])"),
        *("torch.stack([d, d * 0]).to_sparse_csr()", "torch.sparse_coo_tensor(places, v[1:], [4, 6])"),
    ],
)
def test_what_pytorch_refuses_is_refused(body):
    module, names = scripted(body)
    for function, error in [(module, RuntimeError), (relight.load(saved(module)), relight.Error)]:
        with pytest.raises(error):
            function(*map(inputs().get, names))


class Network(nn.Module):
    def __init__(self, layout):
        super().__init__()
        torch.manual_seed(0)
        self.register_buffer("links", thin(6, 6).to_sparse(layout=layout))
        self.weight = nn.Parameter(thin(6, 6).to_sparse(layout=layout))
        self.total = thin(6, 6).to_sparse(layout=layout)

    def forward(self, x):
        self.total = self.total + self.links
        return torch.mm(self.total, torch.mm(self.weight, torch.mm(self.links.t(), x))), self.links * 2


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
def test_attributes_load_change_and_are_saved_for_pytorch(layout, level, tmp_path):
    data, x = saved(torch.jit.script(Network(layout))), inputs()["x"]
    model, reference = relight.load(data, opt_level=level), torch.jit.load(io.BytesIO(data))
    for _ in range(2):
        assert_same(model(x), reference(x))
    model.save(tmp_path / "again.pt")
    assert_same(torch.jit.load(tmp_path / "again.pt")(x), reference(x))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_the_command_reads_what_torch_save_writes(layout, tmp_path):
    dense = inputs()["d"]
    torch.save(in_layout(dense, layout), tmp_path / "input.pt")
    (tmp_path / "model.pt").write_bytes(saved(scripted("coo.to_dense()")[0]))
    command = [sys.executable, "-m", "relight", "run", "model.pt", "-i", "input.pt", "--json"]
    result = json.loads(subprocess.check_output(command, cwd=tmp_path))["outputs"]["output0"]
    np.testing.assert_allclose(result["values"], dense.flatten())


class Narrow(nn.Module):
    def forward(self, a, x):
        with torch.autocast("cpu", torch.bfloat16):
            return torch.mm(a, x)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_autocast_narrows_a_product(level):
    arguments = inputs()["coo"], inputs()["x"]
    model = relight.load(saved(torch.jit.script(Narrow())), opt_level=level)
    torch.testing.assert_close(model(*arguments), Narrow()(*arguments), rtol=2e-2, atol=2e-2)


def test_writes_to_arguments_reach_the_caller():
    module, names = scripted("csr.mul_(2); coo.add_(other); rows.zero_(); 0")
    ours, theirs = (tuple(map(inputs().get, names)) for _ in range(2))
    relight.load(saved(module))(*ours)
    module(*theirs)
    assert_same(ours, theirs)


@pytest.mark.parametrize("kind", ["coo_array", "csr_array", "csc_matrix", "bsr_array", "lil_array", "dia_matrix"])
def test_scipy_arrays_go_in_and_come_out(kind):
    dense, x = inputs()["d"].numpy(), inputs()["x"].numpy()
    array = getattr(scipy.sparse, kind)(dense)
    product, doubled = relight.load(saved(scripted("coo @ x, coo * 2")[0]))(array, x)
    np.testing.assert_allclose(product, dense @ x, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(doubled.toarray(), dense * 2)
    assert doubled.format == (array.format if array.format in ("coo", "csc", "bsr") else "csr")


def test_duplicates_in_a_scipy_array_add_up():
    array = scipy.sparse.csr_array((np.float32([3, 1, -2]), [1, 0, 1], [0, 3]), shape=(1, 2))
    model = relight.load(saved(scripted("csr.abs()")[0]))
    for each in (array, array.tocoo()):
        np.testing.assert_array_equal(model(each).toarray(), [[1, 1]])
    assert array.nnz == 3
