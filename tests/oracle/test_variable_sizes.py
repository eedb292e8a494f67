"""What models commonly do with their sizes gives PyTorch's results, and needs no capture for each new shape."""

import pytest
import torch
from torch.nn import functional  # noqa: F401  (TorchScript resolves it.)
from torchvision.ops import deform_conv2d  # noqa: F401  (Likewise.)

import relight

SHAPES = [(9, 11), (13, 19), (21, 27), (17, 35), (25, 43), (19, 23), (15, 31), (23, 25)]

# In each, x has the sizes h and w.
VARIABLE = [
    "torch.tensor([h]) + x.sum()",
    "torch.tensor([[w, h, w, 7]], dtype=torch.float) * x[0, :4]",
    "torch.tensor([1.0 / h, -0.0]), x * 2",
    "torch.tensor([h * 20, 3], dtype=torch.int16), torch.tensor([h - 13, w], dtype=torch.bool), x * 2",
    "torch.tensor(x.shape).mul_(2), torch._shape_as_tensor(x), x * 2",
    "(torch.arange(w)[None] < torch.tensor([w - 1])[:, None]) * x",
    "x[: int(((torch.tensor([h]) - 1) // 2).max().item())] * 2",
    "x * w**-0.5 * 2.0 ** (-8.0 / h) * abs(0.5 - h) * (h % 2.5)",
    "x * divmod(-h, 2)[0] * divmod(-h, 4)[1] * (h >> 1) * (w << 2) * (h & 5) * (h | w) * (h ^ w)",
    "x.repeat_interleave(w, 0), functional.one_hot(x.argmax(1), w)",
    "x.kthvalue(w // 2, 1)[0], x.median(1)[0], x.quantile(0.3, 1)",
    "functional.avg_pool2d(x[None, None], [h, w]), functional.max_pool1d(x[None], w)",
    "functional.avg_pool2d(x[None], [h // 2, w // 2], [1, w // 3], [1, 1], count_include_pad=False)",
    "functional.adaptive_avg_pool2d(x[None], [h // 2, w // 2]), functional.adaptive_avg_pool2d(x[None], [h, 1])",
    "functional.adaptive_max_pool2d(x[None], [h // 2, 1])",
    "functional.fold(functional.unfold(x[None, None], [3, 3], padding=[1, 1]), [h, w], [3, 3], padding=[1, 1])",
    "functional.interpolate(x[None, None], size=[2, 2], mode='bilinear', antialias=True)",
    "functional.interpolate(x[None, None], scale_factor=0.3, mode='bicubic', antialias=True)",
    "functional.interpolate((x[None, None].abs() * 60).byte(), size=[2, 2], mode='bilinear', antialias=True)",
    "functional.interpolate((x[None, None].abs() * 60).byte(), size=[50, 60], mode='bicubic')",
    "torch.gradient(x, dim=1, edge_order=2)[0]",
    "deform_conv2d(x[None, None], torch.stack([x, x.flip(0)])[None], torch.ones(2, 1, 1, 1))",
    "torch.block_diag(x, x), x.clone().fill_diagonal_(0.0), torch.nn.utils.rnn.pad_sequence([x[:3], x])",
]


def module_with(method):
    class Defined(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.define(method)

    return Defined()


def scripted(expression):
    return module_with(f"def forward(self, x):\n  h, w = x.size(0), x.size(1)\n  return {expression}\n")


def count_captures(expression, shapes):
    torch.manual_seed(0)
    oracle = scripted(expression)
    model = relight.load(oracle.save_to_buffer())
    for shape in shapes:
        x = torch.randn(shape)
        torch.testing.assert_close(model(x), oracle(x), atol=1e-5, rtol=1e-4)
    return model.compile_statistics()["captures"]


@pytest.mark.parametrize("expression", VARIABLE)
def test_new_shapes_need_no_capture(expression):
    assert 1 <= count_captures(expression, SHAPES) <= 2


@pytest.mark.parametrize(
    "expression",
    [
        "x * int(torch.prod(torch.tensor([w, 2])))",
        "x[:, : int((torch.tensor([[1, w], [w, 3]]).t() - 1)[0, 1])] * 2",
        "x.sum(0)[: torch.tensor([w, 0, 5]).nonzero().size(0)]",
    ],
)
def test_reading_a_tensor_of_sizes_pins_only_those(expression):
    assert count_captures(expression, [(h, 11) for h, _ in SHAPES]) == 1
    assert count_captures(expression, [(9, 11), (9, 12), (10, 11), (10, 13)]) == 3


def test_a_long_list_of_integers_is_not_compiled_item_by_item():
    oracle = module_with("def forward(self, ids: List[int]):\n  return torch.tensor(ids) * 2 + 1\n")
    model = relight.load(oracle.save_to_buffer())
    for start in range(3):
        ids = list(range(start, start + 300))
        assert list(model(ids)) == oracle(ids).tolist()
    assert model.compile_statistics()["kernels"] <= 1
