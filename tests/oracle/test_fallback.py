"""What `fallback="torch"` can run, and when an error advises it."""

import io
import sys

import pytest
import torch

import relight

LIBRARY = torch.library.Library("spare", "FRAGMENT")
LIBRARY.define("halves(Tensor x, bool wants_second) -> (Tensor, Tensor)")
LIBRARY.impl("halves", lambda x, wants_second: (x / 2, x / 2 if wants_second else None), "CPU")
X = torch.ones(3)


def archive(body):
    module, file = torch.jit.script(type("Model", (torch.nn.Module,), {})()), io.BytesIO()
    module.define(f"def forward(self, x):\n  return {body}\n")
    torch.jit.save(module, file)
    return file.getvalue()


def error_of(data, **options):
    with pytest.raises(relight.Error, match="Relight does not have this operator") as raised:
        relight.load(data, **options)(X)
    return str(raised.value)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_result_that_was_not_asked_for_is_none(level):
    data = archive("torch.ops.spare.halves(x, False), torch.ops.spare.halves(x, False)[0] + 1")
    torch.testing.assert_close(relight.load(data, fallback="torch", opt_level=level)(X), ((X / 2, None), X / 2 + 1))


@pytest.mark.parametrize(
    "body", ["torch._foreach_neg([x])", "[torch.hash_tensor(x)]", "torch.ops.spare.halves(x, True)"]
)
def test_the_fallback_is_advised_where_it_works(body, monkeypatch):
    data = archive(body)
    assert 'or load the model with fallback="torch"' in error_of(data)
    assert len(relight.load(data, fallback="torch")(X)) > 0
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(relight.Error, match=r"or a plug-in\n"):
        relight.load(data)(X.numpy())


@pytest.mark.parametrize(
    "body",
    [
        "torch.ops.aten._spdiags(x[None], torch.tensor([0]), [3, 3])",
        "torch.ops.aten.to_mkldnn_backward(x, x)",
    ],
)
def test_it_is_not_advised_where_it_fails(body):
    assert "fallback" not in error_of(archive(body)).splitlines()[0]


def test_an_operator_that_pytorch_lacks_needs_its_library():
    with torch.library._scoped_library("absent", "FRAGMENT") as library:
        library.define("op(Tensor x) -> Tensor")
        data = archive("torch.ops.absent.op(x)")
    assert 'registers it with PyTorch and load the model with fallback="torch"' in error_of(data)
    assert error_of(data, fallback="torch").splitlines()[0].endswith("registers it with PyTorch")
