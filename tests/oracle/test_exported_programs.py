"""Archives of torch.export give what the module that was exported gives, in both operator sets and at each level."""

import copy
import dataclasses
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # It registers quantized_decomposed.
from torch import Tensor, nn, randn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch._higher_order_ops.out_dtype import out_dtype
from torch.export import Dim, ExportedProgram
from torch.export.pt2_archive._package import package_pt2
from torch.nn import functional
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils import _pytree as pytree

import relight

ANY = Dim.DYNAMIC
ROWS, GRID = {0: ANY}, {0: ANY, 1: ANY}
quantized = torch.ops.quantized_decomposed
Arguments = tuple[Any, ...]


class Lambda(nn.Module):
    """A module whose `forward` is a function of the module and the arguments. Its tensors are buffers."""

    def __init__(self, function: Callable[..., Any], **members: Any) -> None:
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, nn.Buffer(member) if isinstance(member, Tensor) else member)

    def forward(self, *inputs: Any) -> Any:
        return self.function(self, *inputs)


def saved(program: ExportedProgram, **options: Any) -> bytes:
    torch.export.save(program, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def exported(module: nn.Module, example: Arguments, sizes: Any = None, **options: Any) -> ExportedProgram:
    shapes = [tuple(sizes)] if sizes and isinstance(module, Lambda) else sizes
    return torch.export.export(copy.deepcopy(module), copy.deepcopy(example), dynamic_shapes=shapes, **options)


def agree(module: nn.Module, calls: list[Arguments], sizes: Any = None, **options: Any) -> None:
    """Compares the results and the arguments afterwards. PyTorch also runs the TorchScript that Relight saves."""
    program = exported(module.eval(), calls[0], sizes, **options)
    for archive in (saved(program), saved(program.run_decompositions())):
        models: list[Any] = [relight.load(archive, opt_level=level) for level in range(3)]
        models[1].save(script := io.BytesIO())
        for model in [*models, torch.jit.load(io.BytesIO(script.getvalue()))]:
            reference = copy.deepcopy(module)
            for call in calls:
                ours, theirs = copy.deepcopy(call), copy.deepcopy(call)
                with torch.no_grad():
                    got, want = (model(*ours), ours), (reference(*theirs), theirs)
                torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.fixture(autouse=True)
def _seed() -> None:
    torch.manual_seed(0)


def matrices(*shapes: tuple[int, ...]) -> list[Arguments]:
    return [(randn(shape),) for shape in shapes]


def test_arithmetic_on_sizes() -> None:
    def forward(_: Any, x: Tensor, step: int) -> Any:
        rows, columns = x.shape
        padded = functional.pad(x, (0, -columns % step)) / torch.sym_sqrt(columns)
        ones = x.new_ones(math.trunc(rows * 1.5), torch.sym_ite(rows > columns, 2, 3))
        sizes = rows**2 - step, (rows - columns) // step, torch.sym_max(rows, 8), rows / columns, rows << 1
        return padded, ones, sizes, rows - x, x.size(0) / x, x // 2

    agree(Lambda(forward), [(randn(6, 10), 3), (randn(17, 5), 4)], [GRID, ANY])


def test_sizes_from_data() -> None:
    def forward(_: Any, x: Tensor, counts: Tensor) -> Any:
        first, second = counts.tolist()
        torch._check(first >= 0)
        torch._check(second >= 0)
        torch._check(first + second == x.size(0))
        return *x.split([first, second]), x[x > 0], x.sum().item() * x

    agree(Lambda(forward), [(randn(6, 2), torch.tensor([2, 4])), (randn(5, 2), torch.tensor([5, 0]))], [ROWS, None])


def test_branches_take_sizes_and_weights() -> None:
    def forward(self: Any, x: Tensor) -> Any:
        def inner(x: Tensor) -> Any:
            return torch.cond(x.size(0) > 4, lambda: self.layer(x).sin(), lambda: x.cos() * x.size(0))

        return torch.cond(x.sum() > 0, inner, lambda x: x.new_ones(x.size(0), 4), (x,))

    calls = [(torch.rand(3, 4),), (torch.rand(7, 4),), (-torch.rand(2, 4),)]
    agree(Lambda(forward, layer=nn.Linear(4, 4)), calls, [ROWS])


def test_a_loop_without_trips_returns_copies() -> None:
    def forward(_: Any, x: Tensor) -> Any:
        count, y = torch.while_loop(lambda _, y: y.amax() > 1, lambda n, y: (n + 1, y / 2), (torch.tensor(0), x))
        return count, y.add_(1)

    program = exported(Lambda(forward), (torch.rand(3) * 50,))
    x = torch.full((3,), 0.5)
    count, y = relight.load(saved(program))(x)
    assert (count.item(), y.tolist(), x.tolist()) == (0, [1.5] * 3, [0.5] * 3)


def test_a_loop_carries_ints() -> None:
    def forward(_: Any, x: Tensor) -> Any:
        return torch.while_loop(lambda n, y: n < y.size(0), lambda n, y: (n + 1, y * 2 + n), (x.size(1), x))

    agree(Lambda(forward), matrices((3, 2), (6, 3)), [GRID])


def test_map_and_scan() -> None:
    def forward(self: Any, x: Tensor) -> Any:
        def step(state: Tensor, row: Tensor) -> Any:
            state = (row + self.layer(state)).tanh()
            return state, state.sum(0)

        mapped = map_rows(lambda row: row.softmax(0), x)
        return mapped, scan(step, x.new_zeros(4), x), scan(step, x.new_ones(4), x, reverse=True)

    agree(Lambda(forward, layer=nn.Linear(4, 4)), matrices((5, 4), (1, 4), (9, 4)), [ROWS])


def test_associative_scan() -> None:
    def forward(_: Any, x: Tensor) -> Any:
        return associative_scan_op(lambda a, b: [a * b], [x], ())[0]  # Its wrapper would want a GPU.

    x = randn(5, 3)
    torch.testing.assert_close(relight.load(saved(exported(Lambda(forward), (x,))))(x), x.cumprod(0))


def test_autocast() -> None:
    def forward(self: Any, x: Tensor) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            y = self.layer(x)
            mixed = torch.einsum("ij,kj->ik", y, x), torch.cat([x, y]), self.norm(y), functional.mse_loss(y, x)
            with torch.autocast("cpu", enabled=False):
                exact = self.layer(x)
        return mixed, exact

    module, x = Lambda(forward, layer=nn.Linear(8, 8), norm=nn.LayerNorm(8)), randn(6, 8)
    archive = saved(exported(module, (randn(3, 8),), [ROWS]))
    for level in range(3):
        torch.testing.assert_close(relight.load(archive, opt_level=level)(x), module(x), rtol=0.02, atol=0.02)


def test_no_gradient_flows_through_no_grad() -> None:
    def forward(_: Any, x: Tensor) -> Tensor:
        with torch.no_grad():
            scale = x * 3
        return x * scale

    x = randn(4)
    _, gradient = relight.load(saved(exported(Lambda(forward), (x,)))).value_and_grad(x)
    torch.testing.assert_close(gradient, x * 3)


@pytest.mark.parametrize("strict", [False, True])
def test_writes_reach_buffers_and_arguments(strict: bool) -> None:
    def forward(self: Any, x: Tensor) -> Tensor:
        before = self.history.sum(0)
        self.history.copy_(self.history.roll(1, 0))
        self.history[0] = x.mean(0)
        x[:, ::2].relu_()
        return x - before

    agree(Lambda(forward, history=randn(3, 4)), matrices((3, 4), (1, 4), (5, 4)), [ROWS], strict=strict)


def test_weights_that_share_memory() -> None:
    def forward(self: Any, x: Tensor) -> Tensor:
        return self.second(self.first(x)) @ self.turned + self.whole[0]

    whole = randn(9, 4)
    module = Lambda(forward, first=nn.Linear(4, 4), second=nn.Linear(4, 4), whole=whole, turned=whole[5:].t())
    module.second.weight = module.first.weight
    agree(module, matrices((2, 4)))


def test_views_of_another_type(tmp_path: Path) -> None:
    def forward(_: Any, x: Tensor) -> Any:
        y = x * 3
        y.view(torch.int32).bitwise_and_(-65536)
        return y + 1, (x + 1)[1:].view(torch.uint8) + 1, x.view(torch.int64), (x * 2).view(torch.int32)

    program = exported(Lambda(forward), (randn(3, 4),), [ROWS])
    for archive in (saved(program), saved(program.run_decompositions())):
        for model in (relight.load(archive, opt_level=level) for level in range(3)):
            for x in (randn(3, 4), randn(5, 4)):
                torch.testing.assert_close(model(x), forward(None, x), rtol=0, atol=0)
    with pytest.raises(relight.Error, match=r"no way to call aten::view\.dtype"):
        model.save(tmp_path / "model.pt")


def test_numbers_for_tensors_and_overloads_of_other_names() -> None:
    def forward(_: Any, x: Tensor, k: Tensor) -> Any:
        y, n = x.abs(), k.clone()
        y **= 2
        n //= 3
        aten = torch.ops.aten
        numbers = (
            aten.sub.Tensor(1, x),
            aten.div.Tensor(x.size(0), k),
            aten.mul.Tensor(k, 0.5),
            aten.add.Tensor(k, True),
        )
        return y, n, torch.bitwise_left_shift(k, 2), torch.special.xlogy(2, y), numbers, torch.where(x > 0, 1, 0.5)

    agree(Lambda(forward), [(randn(rows), torch.randint(1, 20, (rows,))) for rows in (3, 5)], [ROWS, ROWS])


def test_primitives_that_decompositions_leave() -> None:
    def forward(_: Any, x: Tensor) -> Any:
        prims = torch.ops.prims
        ramp = prims.iota(x.size(0), start=3, step=2, dtype=torch.int32, device=x.device, requires_grad=False)
        return prims.broadcast_in_dim(x, [2, x.size(0), 3], [1]) + prims.convert_element_type(ramp, x.dtype)[:, None]

    x = randn(6)
    torch.testing.assert_close(relight.load(saved(exported(Lambda(forward), (randn(4),), [ROWS])))(x), forward(None, x))


def test_out_dtype() -> None:
    a, b = (torch.randint(-100, 100, (4, 4), dtype=torch.int8) for _ in "ab")
    program = exported(Lambda(lambda _, a, b: out_dtype(torch.ops.aten.mm.default, torch.int32, a, b)), (a, b))
    assert torch.equal(relight.load(saved(program))(a, b), a.int() @ b.int())


def test_effects_keep_their_order(capfd: pytest.CaptureFixture[str]) -> None:
    def forward(_: Any, x: Tensor) -> Tensor:
        torch.ops.aten._print("first")
        torch.ops.aten._print("second")
        return x + 1

    program = exported(Lambda(forward), (randn(2),)).run_decompositions()
    assert relight.load(saved(program))(torch.zeros(2)).tolist() == [1, 1]
    assert capfd.readouterr().out.split() == ["first", "second"]


@torch.library.custom_op("exported_test::bump", mutates_args=["x"])
def bump(x: Tensor, by: float) -> None:
    x.add_(by)


def test_custom_operators_that_write() -> None:
    def forward(_: Any, x: Tensor) -> Tensor:
        y = x * 2
        bump(y, 1)
        bump(y[1:], 2)
        bump(y.view(1, 2).t()[0], 4)
        return y

    program = exported(Lambda(forward), (randn(2),))
    with pytest.raises(relight.Error, match="exported_test::bump"):
        relight.load(saved(program))(torch.ones(2))
    for form in (program, program.run_decompositions()):
        assert relight.load(saved(form), fallback="torch")(torch.ones(2)).tolist() == [7, 5]


class Span(NamedTuple):
    low: Tensor
    high: Tensor


@dataclasses.dataclass
class Cloud:
    points: Tensor
    weights: Tensor
    unused: Tensor | None = None


pytree._register_namedtuple(Span, serialized_type_name="exported_test.Span")
torch.export.register_dataclass(Cloud, serialized_type_name="exported_test.Cloud")


class Nested(nn.Module):
    def forward(self, cloud: Cloud, span: Span, *, extra: dict[str, Any], power: float) -> Any:
        points = cloud.points.clamp(span.low, span.high) * cloud.weights[:, None] * extra["gains"][0]
        return {"cloud": Cloud(points + extra["shift"], cloud.weights), 7: [None, power, points]}


@pytest.mark.parametrize("strict", [False, True])
def test_classes_are_plain_containers(strict: bool, tmp_path: Path) -> None:
    def arguments(rows: int) -> Any:
        extra = {"gains": [randn(rows, 1)], "shift": randn(2)}
        return Cloud(randn(rows, 2), randn(rows)), Span(-torch.rand(rows, 2), torch.rand(rows, 2)), extra

    cloud, span, extra = arguments(3)
    options = {"extra": {"gains": [ROWS], "shift": None}, "power": None}
    sizes = {"cloud": [ROWS, ROWS], "span": Span(ROWS, ROWS), **options}
    keywords = {"extra": extra, "power": 2.5}
    program = torch.export.export(Nested(), (cloud, span), keywords, dynamic_shapes=sizes, strict=strict)
    model = relight.load(saved(program))
    model.save(tmp_path / "model.pt")

    cloud, span, extra = arguments(6)
    want = Nested()(cloud, span, extra=extra, power=2.5)
    plain = {"weights": cloud.weights, "points": cloud.points}
    for each in (model, torch.jit.load(tmp_path / "model.pt")):
        got = each(plain, tuple(span), power=2.5, extra=extra)
        torch.testing.assert_close(got["cloud"], {"points": want["cloud"].points, "weights": cloud.weights})
        assert got[7][:2] == [None, 2.5]
    with pytest.raises(relight.Error, match=r"span\[0\]\.size\(0\) is 5"):
        model(plain, (span.low[:5], span.high), power=2.5, extra=extra)
    with pytest.raises(relight.Error, match=r"extra\['gains'\] must be List\[Tensor\]"):
        model(plain, span, power=2.5, extra=extra | {"gains": randn(6, 1)})


def test_refuses_the_sizes_that_pytorch_refuses() -> None:
    def forward(_: Any, pairs: Tensor, edges: Tensor, other: Tensor) -> Tensor:
        return pairs.sum() + edges.sum() + (other.sin() if other.size(0) % 3 == 0 else other.cos())

    half = Dim("half", min=3, max=6)
    program = exported(Lambda(forward), (randn(8), randn(5), randn(6)), [{0: 2 * half}, {0: half + 1}, ROWS])
    ours, theirs = relight.load(saved(program)), program.module()

    def accepts(model: Any, *sizes: int) -> bool:
        try:
            model(*map(randn, sizes))
        except (relight.Error, AssertionError):
            return False
        return True

    grid = [(pairs, edges, other) for pairs in range(4, 15) for edges in range(2, 9) for other in (3, 4)]
    accepted = [sizes for sizes in grid if accepts(ours, *sizes)]
    assert accepted == [(6, 4, 3), (8, 5, 3), (10, 6, 3), (12, 7, 3)]
    assert all(accepts(theirs, *sizes) for sizes in accepted)


def test_several_programs_and_extra_files() -> None:
    x, first, second = randn(2, 4), nn.Linear(4, 3), nn.Linear(4, 5)
    programs = {"model": exported(first, (x,)), "text-encoder": exported(second, (x,))}
    package_pt2(buffer := io.BytesIO(), exported_programs=programs, extra_files={"labels.txt": "cat dog"})
    model = relight.load(buffer.getvalue())
    torch.testing.assert_close((model(x), model.text_encoder(x)), (first(x), second(x)))
    assert model.extra_files == {"labels.txt": b"cat dog"}


def test_names_a_tensor_subclass() -> None:
    layer = nn.Linear(4, 4, bias=False)
    layer.weight = nn.Parameter(TwoTensor(randn(4, 4), randn(4, 4)))
    with pytest.raises(relight.Error, match=r"'weight' is of a tensor subclass.*TwoTensor.*run_decompositions"):
        relight.load(saved(torch.export.export(layer, (randn(2, 4),))))


def test_errors_point_into_the_authors_code() -> None:
    model = relight.load(saved(exported(nn.Sequential(nn.Linear(4, 3)), (randn(2, 4),))))
    with pytest.raises(relight.Error, match=r"(?s)linear\.py.*F\.linear.*argument input holds float64"):
        model(randn(2, 4).double())


def test_quantizing_operators_round_as_pytorch_does() -> None:
    def forward(_: Any, x: Tensor, scales: Tensor, zeros: Tensor) -> Any:
        form = (-128, 127, torch.int8)
        affine = quantized.choose_qparams.tensor(x, 0, 255, 1e-6, torch.uint8)
        symmetric = quantized.choose_qparams_symmetric.tensor(x, -128, 127, 1e-6, torch.int8)
        tokens = quantized.choose_qparams_per_token_asymmetric(x, torch.int8)
        whole = quantized.quantize_per_tensor(x, 0.03, 3, *form)
        channels = quantized.quantize_per_channel(x, scales, zeros, 1, *form)
        groups = quantized.quantize_per_channel_group(x, scales.view(4, 2), zeros.view(4, 2), *form, 4)
        rows = quantized.quantize_per_token(x, *tokens, *form)
        return (
            (affine, symmetric, tokens, quantized.choose_qparams_per_token(x, torch.int8)),
            (whole, channels, groups, rows, quantized.quantize_per_tensor.tensor(x, *symmetric, *form)),
            quantized.dequantize_per_tensor(whole, 0.03, 3, *form, out_dtype=torch.float16),
            quantized.dequantize_per_tensor.tensor(whole, *symmetric, *form),
            quantized.dequantize_per_channel(channels, scales, None, 1, *form),
            quantized.dequantize_per_channel_group(groups, scales.view(4, 2), zeros.view(4, 2), *form, 4, x.dtype),
            quantized.dequantize_per_token(rows, *tokens, *form, torch.float32),
        )

    call = (randn(4, 8), torch.rand(8) / 20 + 0.01, torch.randint(-9, 9, (8,)))
    archive = saved(exported(Lambda(forward), call))
    for level in range(3):
        torch.testing.assert_close(relight.load(archive, opt_level=level)(*call), forward(None, *call))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
def test_quantized_layers_multiply_integers(dtype: torch.dtype) -> None:
    def forward(self: Any, image: Tensor, rows: Tensor) -> Any:
        limits = torch.iinfo(dtype)
        form = (0.03, limits.min + 120, limits.min, limits.max, dtype)
        image, rows = (
            quantized.dequantize_per_tensor(quantized.quantize_per_tensor(x, *form), *form) for x in (image, rows)
        )
        filters = quantized.dequantize_per_channel(self.filters, self.scales, None, 0, -128, 127, torch.int8)
        weight = quantized.dequantize_per_tensor(self.weight, 0.01, 0, -128, 127, torch.int8)
        return functional.conv2d(image, filters, self.bias, 2, 1), functional.linear(rows, weight, self.bias)

    filters, weight = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((16, 4, 3, 3), (16, 32)))
    module = Lambda(forward, filters=filters, weight=weight, scales=torch.rand(16) / 100, bias=randn(16))
    calls = [(randn(2, 4, 9, 9), randn(2, 5, 32)), (randn(3, 4, 9, 9), randn(1, 5, 32))]
    agree(module, calls, [ROWS, ROWS])
    program = exported(module, calls[0])
    for form in (program, program.run_decompositions()):
        model = relight.load(saved(form))
        with relight.profile() as profile:
            model(*calls[0])
        report = str(profile.summary())
        assert "integer_linear" in report
        assert "integer_convolution" in report
