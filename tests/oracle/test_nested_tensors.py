"""Nested tensors give what PyTorch's give, as arguments, as results and inside `nn.TransformerEncoder`."""

import io

import pytest
import torch
from torch import nn

import relight

pytestmark = pytest.mark.filterwarnings("ignore")

# `x` and `y` are [3, ragged, 8] with the same lengths, `w` is a dense [6, 8] and `d` a dense [3, 5, 8].
HEADS = [f"{name}.reshape(x.size(0), -1, 2, 4).transpose(1, 2)" for name in "xyy"]
UNARY = ["abs", "sgn", "neg", "relu", "tanh", "sin", "cos", "logical_not", "isnan", "isinf", "isposinf"]
IN_BOTH = [
    "x",
    ", ".join(f"torch.{name}(x)" for name in UNARY),
    "x.abs().sqrt(), x + y, torch.sub(x, y, alpha=2), x * y, x / y, x * 2, x / 3, x > 0, x >= 0.5, x == 0",
    "x.relu_(), torch._C._nn.gelu(y), torch._C._nn.silu(y)",
    "x.add_(y).mul_(y).mul_(2)",
    "x.copy_(y), y.fill_(2.0)",
    "x.masked_fill(y > 0, 7.0)",
    "x.clone(), x.detach(), x.double(), x.to(torch.int64), x.type_as(w.double()), torch.dropout(x, 0.5, False)",
    "torch.zeros_like(x), torch.ones_like(x, dtype=torch.int32)",
    "x.dim(), x.size(0), x.size(-1), x.numel(), x.is_nested, x.is_contiguous(), x.transpose(1, 2).is_contiguous()",
    "x.unbind(), x[1], x[-1], x.select(2, 3), x.values()",
    "x.chunk(2, -1), x.split_with_sizes([3, 5], 2)",
    "x.transpose(1, 2), x.transpose(-1, 1).contiguous(), x.unsqueeze(2), x.unsqueeze(-1).squeeze(-1)",
    "x.view(3, -1, 2, 4), x.reshape(3, -1, 4, 2).transpose(2, 3).reshape(3, -1, 8)",
    "x.view(3, -1, 2, 4).fill_(1.0), y[1].relu_()",
    "torch.cat([x, y], 2)",
    "torch._C._nn.linear(x, w, w[:, 0]), torch.layer_norm(x, [8], w[0], w[1])",
    "x.softmax(-1), x.sum(-1, keepdim=True)",
    "torch.embedding(w, (x.select(2, 0).contiguous() > 0).long())",
    "x.to_padded_tensor(-1.0), x.to_padded_tensor(2.0, [3, 7, 8])",
]
IN_STRIDED = [
    "torch._C._nn.scaled_dot_product_attention({}.contiguous(), {}.contiguous(), {}.contiguous())".format(*HEADS),
    "y.abs_().neg_().tanh_(), torch.cat([x, y], 0), x.mT, x.conj(), torch.feature_dropout(x, 0.5, False)",
    "x.transpose(1, 2).values(), x.narrow(0, 1, 2).values(), x.narrow(0, 1, 2)._nested_tensor_storage_offsets()",
    "torch.matmul(x, y.mT, out=y @ y.mT), torch.where(x > 0, w[0, 0], y, out=x.clone())",
    "x.softmax(1), x.select(1, 0), x.narrow(0, 1, 2), x.unsqueeze(1).squeeze(1), x.reshape_as(y), x.is_same_size(y)",
    "torch.bmm(x, y.transpose(1, 2)), x.transpose(1, 2) @ y",
    "torch.where(x > 0, w[0, 0], y), (x.select(2, 0) > 0).all(1, True)",
    "x._nested_tensor_size(), x.transpose(1, 2)._nested_tensor_strides(), x._nested_tensor_storage_offsets()",
    "torch.native_layer_norm(x, [8], w[0], w[1], 0.1)",
    "x.to_padded_tensor(0.0, [4, 6, 9]), x.transpose(1, 2).contiguous().to_padded_tensor(0.0)",
    "torch._nested_from_padded(d, x._nested_tensor_size())",
    "torch._nested_from_padded_and_nested_example(d, x)",
    "torch._nested_from_padded(d.view(3, 5, 2, 4).transpose(1, 2).contiguous(), x._nested_tensor_size(), True)",
    "torch._nested_compute_contiguous_strides_offsets(x._nested_tensor_size())",
    "torch._nested_tensor_from_tensor_list([w, w[:2], d[0]]), torch._nested_tensor_from_tensor_list([w[0], w[:, 0]])",
    "torch._nested_tensor_from_mask(d, torch.arange(5) < torch.tensor([[2], [0], [4]]))",
    "torch._nested_view_from_buffer(d.view(-1), x._nested_tensor_size(), x._nested_tensor_strides(), "
    + "torch.tensor([3, 0, 9]))",
    "torch._native_multi_head_attention(x, x, x, 8, 2, w.repeat(4, 1), d.view(-1)[:24], d.view(15, 8)[:8], w[0])",
]
IN_JAGGED = [
    "torch.nn.functional.scaled_dot_product_attention({}, {}, {}, scale=0.1).transpose(1, 2).flatten(2)".format(*HEADS),
    "x.chunk(2, -1)[1].fill_(1.0), y.transpose(1, 2).relu_(), x @ w.t(), x[..., 2:5], x.transpose(1, 2) @ y",
    "x.exp(), x.pow(2), x + w[0], x * d[:, :1], x.log_softmax(-1), x.mean(-1), x.amax(2), x.layout == y.layout",
    "x.sum(1), x.mean(1, keepdim=True), x.unflatten(2, [2, -1]).flatten(2), x.unsqueeze(2).permute(0, 1, 3, 2)",
]
# Here `x` and `y` are ragged in both of their dimensions.
IN_TWO_DIMENSIONS = [
    "x, x.relu(), x * y, x + y, x.double(), torch.ones_like(x), x.numel(), x.values(), x.unbind()",
    "x.transpose(1, 2), x.transpose(1, 2).contiguous(), x.unsqueeze(1).squeeze(1), x.select(2, 1), x.narrow(0, 1, 2)",
    "x.neg_(), y.select(0, 1).fill_(3.0)",
    "x.softmax(1), x.softmax(2), x.sum(-1, keepdim=True), x @ y.transpose(1, 2), torch.cat([x, y], 0)",
    "x.to_padded_tensor(9.0), x.to_padded_tensor(0.0, [3, 6, 6]), x._nested_tensor_size()",
]
REFUSED = [
    "x.size(1)",
    "x.size()",
    "x + torch._nested_tensor_from_tensor_list([w[:1], w[:1], w[:2]])",
    "x.softmax(0)",
    "x.transpose(0, 1)",
    "x.view(2, -1, 8)",
    "x.sort()",
    "x[3]",
    "x.to_padded_tensor(0.0, [3, 4, 8])",
    "d.to_padded_tensor(0.0)",
    "d.add_(x)",
    "torch._nested_tensor_from_tensor_list([w, d])",
    "torch._nested_tensor_from_mask(d, (torch.arange(5) > 1).expand(3, 5))",
]
ROWS = [(2, 8), (5, 8), (3, 8)]
CASES = [
    *[(body, torch.strided, ROWS) for body in IN_BOTH + IN_STRIDED],
    *[(body, torch.jagged, ROWS) for body in IN_BOTH + IN_JAGGED],
    *[(body, torch.strided, [(2, 3), (5, 2), (1, 4)]) for body in IN_TWO_DIMENSIONS],
]


def archive_of(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return file.getvalue()


def scripted(body):
    function = torch.jit.CompilationUnit(f"def forward(x, y, w, d):\n    return {body}\n").forward
    return torch.jit.load(io.BytesIO(archive_of(function)))


def arguments(layout, shapes):
    torch.manual_seed(0)
    x = torch.nested.nested_tensor([torch.randn(shape) for shape in shapes], layout=layout)
    return x, (x * 3).sin(), torch.randn(6, 8), torch.randn(3, 5, 8)


def assert_same(actual, expected):
    if isinstance(expected, (list, tuple)):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, torch.Tensor) and expected.is_nested:
        assert actual.is_nested
        assert actual.layout == expected.layout
        assert_same(actual.unbind(), expected.unbind())
    else:
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("body", "layout", "shapes"), CASES)
def test_operators_give_and_write_what_they_do_in_pytorch(body, layout, shapes):
    module, theirs = scripted(body), arguments(layout, shapes)
    # The jagged layout is written in Python, and TorchScript's interpreter passes by part of that.
    expected = (module if layout == torch.strided else eval(f"lambda x, y, w, d: ({body})"))(*theirs)
    for level in range(3):
        ours = arguments(layout, shapes)
        assert_same(relight.load(archive_of(module), opt_level=level)(*ours), expected)
        assert_same(ours, theirs)


@pytest.mark.parametrize("body", REFUSED)
def test_what_pytorch_refuses_is_an_error(body):
    module = scripted(body)
    with pytest.raises((RuntimeError, IndexError)):
        module(*arguments(torch.strided, ROWS))
    with pytest.raises(relight.Error):
        relight.load(archive_of(module))(*arguments(torch.strided, ROWS))


def test_arguments_may_be_views_and_have_holes():
    model = relight.load(archive_of(scripted("x * 2, y.relu_()")))
    x, y, w, d = arguments(torch.strided, ROWS)
    holed = torch.nested.narrow(d, 1, torch.tensor([1, 0, 2]), torch.tensor([2, 5, 1]), layout=torch.jagged)
    for view in [x.transpose(1, 2), x.narrow(0, 1, 2), x.chunk(2, -1)[1], holed]:
        assert_same(model(view, y, w, d)[0].unbind(), [part * 2 for part in view.unbind()])


def test_a_jagged_result_combines_with_its_argument():
    x, y, w, d = arguments(torch.jagged, ROWS)
    assert_same(relight.load(archive_of(scripted("x * 2")))(x, y, w, d) - x, x)


class Encoder(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 96, batch_first=True, **options), 2)

    def forward(self, x, padding):
        return self.layers(x, src_key_padding_mask=padding)


def batch(lengths, steps=None):
    steps = steps or max(lengths)
    return torch.randn(len(lengths), steps, 64), torch.arange(steps) >= torch.tensor(lengths).unsqueeze(1)


@pytest.fixture(scope="module", params=["scripted", "traced"])
def encoder(request):
    torch.manual_seed(0)
    model = Encoder(activation="gelu").eval()
    with torch.no_grad():
        saved = torch.jit.script(model) if request.param == "scripted" else torch.jit.trace(model, batch([3, 5]))
    return model, archive_of(saved)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_an_encoder_skips_its_padding(encoder, level):
    reference, archive = encoder
    model = relight.load(archive, opt_level=level)
    for lengths, steps in [([3, 70, 1], 70), ([4, 0, 9, 2], 12), ([5, 5], 5), ([1], 1), ([2], 6)]:
        x, padding = batch(lengths, steps)
        x[padding] = torch.nan
        with torch.no_grad():
            assert_same(model(x, padding), reference(x, padding))


def test_an_encoder_is_captured_once_for_all_lengths(encoder):
    model = relight.load(encoder[1])
    model(*batch([3, 70, 20]))
    before = model.compile_statistics()
    for lengths in [[9, 4], [30, 1, 17, 8, 2], [40, 40, 40]]:
        model(*batch(lengths))
    assert model.compile_statistics()["captures"] == before["captures"]
    assert model.compile_statistics()["kernels"] == before["kernels"]


@pytest.mark.parametrize("level", [0, 2])
def test_an_encoder_has_a_gradient(encoder, level):
    reference, archive = encoder
    x, padding = batch([3, 7, 1])
    value, gradient = relight.load(archive, opt_level=level).value_and_grad(x, padding)
    # For gradients, PyTorch and the scripted module take a path that leaves no zeros in the padding.
    expected = reference(x.requires_grad_(), padding) * (value != 0)
    expected.sum().backward()
    assert_same([value, gradient], [expected.detach(), x.grad])
