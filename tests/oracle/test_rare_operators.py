"""Operators that the conformance suites seldom reach give PyTorch's results, at levels 0 and 2.

A row of a table is the body of a scripted function. Its variables are the names in `inputs`, and `aten` and `quantized`
stand for the namespaces of operators.
"""

import ast
import io
import re

import pytest
import torch
from torch import nn
from torch.ao import quantization

import relight

pytestmark = pytest.mark.filterwarnings("ignore")


def inputs():
    torch.manual_seed(0)
    sizes = {"x": (4, 8), "w": (8, 8), "v": (8,), "stack": (3, 8, 4), "image": (2, 4, 6, 8), "filters": (4, 4, 3, 3)}
    return {name: torch.randn(size) for name, size in sizes.items()} | {
        "ints": torch.randint(-128, 128, (8, 8), dtype=torch.int8),
        "nibbles": torch.randint(16, (80, 64), dtype=torch.int32),
        "ends": torch.tensor([1, 1, 4], dtype=torch.int32),
        "index": torch.tensor([3, 0, 7, 3, 1]),
    }


def saved(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return file.getvalue()


def scripted(body):
    """The module that runs `body`, whose last statement is its result, and the names of its arguments."""
    *steps, result = re.sub(r"\b(aten|quantized)\.", r"torch.ops.\1.", body).split("; ")
    names = sorted({node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)} & set(inputs()))
    module = torch.jit.script(type("Row", (nn.Module,), {})())
    module.define("\n  ".join([f"def forward(self, {', '.join(names)}):", *steps, f"return {result}\n"]))
    return module, names


def results_of(function, names):
    return function(*map(inputs().get, names))


def check(body, reference=None):
    module, names = scripted(body)
    original, original_names = scripted(reference) if reference else (module, names)
    expected = results_of(torch.jit.load(io.BytesIO(saved(original))), original_names)
    for level in (0, 2):
        actual = results_of(relight.load(saved(module), opt_level=level), names)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


QUANTIZED = (
    "q = torch.quantize_per_tensor(x, 0.03, 120, torch.quint8); "
    "out = torch.quantize_per_tensor(x, 0.071, 99, torch.quint8); "
)
FBGEMM = "q, sums, scale, zero = torch.fbgemm_linear_quantize_weight({}); p = torch.fbgemm_pack_quantized_matrix(q); "
OBSERVED = "on = torch.ones(1, dtype=torch.long); low = x[0, :{0}] - 3; high = low + 5; s = low * 0; z = s.int(); "
OUTPUTS = "a = torch.empty(0); b = a.long(); "
SAME = [
    # Products.
    "torch._grouped_mm(x, stack, ends), torch._grouped_mm(stack.mT, x.t(), ends), torch._grouped_mm(x.t(), x, ends)",
    "torch._grouped_mm(stack, stack.mT), torch._addmm_activation(v, x, w, beta=2, use_gelu=True)",
    "torch._int_mm(ints, ints.t()), torch._int_mm(ints.to(torch.uint8)[:3], ints)",
    "torch._weight_int8pack_mm(x.repeat(1, 4), ints.repeat(1, 4), v)",
    "p = torch._convert_weight_to_int4pack_for_cpu(nibbles, 1); r = stack.flatten().repeat(4)[:320].view(2, 80, 2); "
    "p, torch._weight_int4pack_mm_for_cpu(w.view(1, 64), p, 32, r), "
    "quantized.int4mm_packed_weight_cpu(w.view(1, 64), p, torch.tensor(32), r)",
    "torch.einsum(x, [0, 1], w, [1, 40], [40, 0]), torch.einsum(w, [3, 3])",
    "torch.vander(v), torch.vander(index, 1), torch.vander(v, 3, True), torch.vander(v, 0)",
    # Factorizations. Eigenvalues come in any order.
    "e = torch.linalg.eigvals(torch.stack([w, w * v.exp() ** 3])); e.abs().sort()[0], (e.imag == 0).sum(1)",
    "e, u = torch.linalg.eig(w); (u * e) @ u.inverse(), u.abs().norm(2, 0), (u.imag.sum(0) * e.imag).sum()",
    "e, u = torch.linalg.eig(torch.complex(w, w.t().sin())); u[:, e.real.argsort()], "
    "aten._linalg_eigvals(w).real.max()",
    "torch.linalg.ldl_factor(w), torch.linalg.ldl_factor_ex(torch.stack([w.triu(), w.tril(-1), w * 0]))",
    "c = torch.complex(w.tril(-1), w.t().tril(-1)); torch.linalg.ldl_factor(c, hermitian=True), "
    "torch.linalg.ldl_factor(c)",
    "torch._linalg_svd(x, False, False)[1], torch._linalg_eigh(w, 'U', False)[0], torch._linalg_det(w.t())",
    "torch.linalg.inv(w).mT.view(-1), torch.linalg.qr(x)[1].mT.view(-1), torch.fft.rfft(x, dim=0).mT.view(-1)",
    "c = torch._fft_r2c(image, [3, 1], 1, False); c, torch._fft_c2c(c, [0, 2], 2, False)",
    # Segments and indices.
    "n = torch.tensor([3, 0, 5]); "
    "[torch.segment_reduce(w, r, lengths=n) for r in ['sum', 'mean', 'max', 'min', 'prod']]",
    "n = torch.stack([ends, ends + 1, ends * 2]); torch.segment_reduce(stack, 'mean', offsets=n, axis=1, initial=2)",
    "m = index < 4; aten._unsafe_masked_index(x, m, [None, index * 2], 9), "
    "aten._unsafe_masked_index_put_accumulate(x, m, [None, index * 2], v[:5])",
    "e = aten._histogramdd_bin_edges(stack[0, :, :2], [2, 3]); "
    "e, aten._histogramdd_from_bin_tensors(stack[1, :, :2], e), "
    "aten._histogramdd_from_bin_cts(stack[0, :, :2], [2, 3])",
    *(
        f"{OUTPUTS}torch.{call}, values=a, indices=b); a, b"
        for call in [
            "topk(x, 2",
            "sort(x, 0",
            "sort(x, stable=True",
            "kthvalue(x, 2",
            "mode(x.round()",
            "median(x, 1",
            "nanmedian(x, 1",
        ]
    ),
    "a = x * 0; b = a.long(); torch.cummax(x, 1, values=a, indices=b)[1] + 0, torch.cummin(x, 0, values=a, indices=b)",
    OUTPUTS + "torch.max(x, 1, max=a, max_values=b)[1] + 0, torch.min(x + 1, 1, min=a, min_indices=b)",
    "torch.aminmax(x, dim=1, min=torch.empty(0), max=torch.empty(0))",
    # Shapes.
    "aten._reshape_alias(x, [8, 4], [4, 1]), aten._reshape_copy(x.t(), [2, -1]), "
    "torch._reshape_from_tensor(x, index[2:3] + 25)",
    "aten._stack([x, x], 1), aten._lazy_clone(x), aten.lift(x), aten._conj_physical(torch.complex(x, x))",
    "aten._pad_circular(stack, [1, 2]), aten._pad_enum(stack, [1, 2], 0), aten._pad_enum(x, [1, 0], 3, 2.0)",
    "torch.empty_permuted([2, 3, 4], [2, 0, 1]).stride(), aten._efficientzerotensor([2]) + v[:2]",
    "torch.empty(0).set_(x[1:], 2, [2, 3], [1, 4]), aten._is_all_true(x > 0), aten._is_any_true(x > 0)",
    "torch.view_copy(x, torch.int32), torch.view_copy(ints, torch.int16), torch.view_copy(x.double(), torch.uint8)",
    "aten._get_cpu_capability() == 'AVX2', aten._list_to_tensor(x.size()), aten._pack_sequence(x, index, None, ends)",
    # Layers.
    "m = v[:4] * 1; s = m.exp(); aten._batch_norm_with_update(image, m + 1, None, m, s, 0.1, 1e-5), m, s",
    "aten._batch_norm_no_update(x, v, v, v, v.exp(), 0.1, 1e-5), "
    "aten._batch_norm_with_update_functional(x, v, v, v, v, 0.1, 0.1)",
    "aten._native_batch_norm_legit_functional(x, v, None, v, v.exp(), True, 0.1, 1e-5), aten._fused_rms_norm(x, [8], "
    "v, None)",
    "aten.batch_norm_backward(x.cos(), x, v, v, v, v, v.exp(), True, 0.1, [True, True, True], torch.empty(0))",
    "aten.native_dropout_backward(x, x > 0, 2.0), aten.rrelu_with_noise_functional(x, x)[0], "
    "torch.rrelu(x.t()).view(-1)",
    "n = x * 0; y = aten.rrelu_with_noise_(x * 1, n, 0.25, 0.25, True); "
    "y, n, aten.rrelu_with_noise_backward(x, x, n, 0, 1, True, False)",
    "aten.thnn_conv2d(image, filters, [3, 3], v[:4], [2, 1]), "
    "aten._slow_conv2d_forward(image, filters, [3, 3], None, [1, 1], [1, 0])",
    "aten.slow_conv_dilated2d(image, filters, 3, None, 1, 1, 2), "
    "aten.slow_conv_transpose2d(image, filters, 3, v[:4], 2, 1, 1)",
    "i = image[:, None]; f = filters[:, None]; k = [4, 3, 3]; aten.slow_conv3d(i, f, k), "
    "aten.slow_conv_dilated3d(i, f, k), "
    "aten.slow_conv3d_forward(i, f, k, None, 1, 1), aten.slow_conv_transpose3d(i, f[:1], k)",
    "torch.nn.init.constant_(x * 1, 2.0), torch.nn.init.zeros_(x * 1), "
    "torch.nn.functional.embedding(index, w, max_norm=1.0), w",
    # Generators.
    "g = torch.Generator(seed=5); torch.rand([3], generator=g), torch.randn([3], generator=g), torch.randn([3], "
    "generator=g), "
    "torch.randperm(9, generator=g), torch.multinomial(v.abs(), 4, True, generator=g), g.initial_seed()",
    "g = torch.Generator(seed=len(x)); a = torch.nn.init.uniform_(x * 1, generator=g); g.manual_seed(3); "
    "a, torch.nn.init.normal_(x * 1, generator=g), torch.randint_like(x, index[2], generator=g)",
    "g = torch.Generator(seed=len(x)); g.seed() == g.initial_seed(), torch._sample_dirichlet(x.exp(), g).sum(1)",
    # Quantization.
    "aten.fake_quantize_per_tensor_affine_cachemask(x, 0.1, 3, 0, 15)",
    "aten.fake_quantize_per_channel_affine_cachemask(x, v.abs(), (v * 0).int(), 1, -2, 1)",
    "[aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams(x, v[:1].abs(), ends[:1], "
    "index[i], 0, 3) for i in range(2)]",
    "torch._fake_quantize_learnable_per_tensor_affine(x, v[:1].abs(), v[1:2] + 2, 0, 7), "
    "torch._fake_quantize_learnable_per_channel_affine(x, v.abs(), v * 9, 1, -4, 3)",
    OBSERVED.format(1)
    + "torch.fused_moving_avg_obs_fake_quant(x, on, on, low, high, s, z, 0.1, 0, 255, 0, False, True), low, high, s, z",
    OBSERVED.format(0)
    + "aten._fused_moving_avg_obs_fq_helper(x, on, on, low, high, s, z, 0.1, -128, 127, 0, True, True), low, s, z",
    OBSERVED.format(4)
    + "aten._fused_moving_avg_obs_fq_helper_functional(x, on * 0, on, low, high, s, z, 0.1, 0, 127, 0, True)",
    FBGEMM.format("w")
    + "q, sums, scale, zero, torch.fbgemm_linear_int8_weight(x.abs() / 8 - 1, q, p, sums, scale, zero, v)",
    *(
        FBGEMM.format(f"w.repeat({gates}, 1)") + f"b = v.repeat({gates}); h = x.abs() - 9; "
        f"torch.quantized_{cell}_cell(h, {state}, q, q, b, b * 2, p, p, sums, sums, scale / 9, scale / 7, zero, zero)"
        for cell, gates, state in [("lstm", 4, "[h, x]"), ("gru", 3, "h"), ("rnn_tanh", 1, "h"), ("rnn_relu", 1, "h")]
    ),
    "p = torch.fbgemm_pack_gemm_matrix_fp16(w * 1); torch.fbgemm_linear_fp16_weight(x, p, v), "
    "torch._saturate_weight_to_fp16(w * 1e5).abs().max(), quantized.linear_dynamic_fp16_unpacked_weight(x, w, v)",
    "p = quantized.linear_prepack(torch.quantize_per_tensor(w, 0.1, 0, torch.qint8), v); "
    "torch._choose_qparams_per_tensor(x, True), "
    "quantized.linear_with_input_q_dq_qweight_dq_output_fp32(x, 0.05, 60, p), "
    "quantized.linear_with_input_q_dq_qweight_dq_relu_output_fp32(x, 0.05, 60, p)",
    *(
        f"t = quantized.embedding_bag_{bits}_prepack(w); m = torch.arange(8).int() - 1; "
        f"t, quantized.embedding_bag_{bits}_unpack(t), "
        f"quantized.embedding_bag_{bits}_rowwise_offsets(t, index, ends.long() - 1, False, 0, True, v[:5], m), "
        f"quantized.embedding_bag_{bits}_rowwise_offsets(t, index[:4].view(2, 2))"
        for bits in ["byte", "4bit", "2bit"]
    ),
    *(
        QUANTIZED + f"quantized.{name}_out(q, q, out).dequantize(), quantized.{name}(q, q, out).dequantize(), "
        f"quantized.{name[:3]}_scalar{name[3:]}_out(q, 0.6, out).dequantize()"
        for name in ["add", "add_relu", "mul", "mul_relu"]
    ),
    QUANTIZED
    + "h = [q[:2], q[2:]]; quantized.cat_out(h, 0, out).dequantize(), quantized.cat_relu_out(h, 0, out).dequantize()",
    "q = torch.quantize_per_tensor(filters, 0.1, 0, torch.qint8); "
    "quantized.conv_unpack(quantized.conv_prepack(q, None, [1, 1], [0, 0], [1, 1], 1))[0].dequantize()",
    "q = torch._empty_affine_quantized([2, 3], scale=0.5, zero_point=3, dtype=torch.qint8); q.q_scale(), "
    "q.q_zero_point(), q.size()",
]

# Operators that PyTorch has only for a GPU, each with what it stands for. Both follow the same first statements.
HEADS = "q = image[:, :, :3] * 1; k = image.flip(1)[:, :, :4]; u = k.cos(); b = x.t()[:3].expand(2, 4, 3, 4); "
FLASH = (
    "y, s, i, j, m, n, r, o, d = aten._scaled_dot_product_{0}_attention(q, k, u, {1}); "
    "y, aten._scaled_dot_product_{0}_attention_backward(y, q, k, u, y, s, {2})[0]"
)
ATTENTION = (
    "q.requires_grad_(); y = aten.scaled_dot_product_attention(q, k, u, {}); y.detach(), "
    "torch.autograd.grad([(y * y.detach()).sum()], [q])[0]"
)
CELL = "i = x[:, :2]; h = x[:, 2:4]; a = w[:{0}, :2]; b = w[:{0}, 2:4]; c = v[:{0}]; "
EQUIVALENT = [
    (
        HEADS,
        "y, s, r, o = aten._scaled_dot_product_efficient_attention(q, k, u, b, True); m = [True, True, True, False]; "
        "y, aten._scaled_dot_product_efficient_attention_backward(y, q, k, u, b, y, s, r, o, 0.0, m)[0]",
        ATTENTION.format("b"),
    ),
    (
        HEADS,
        FLASH.format("flash", "0.0, True", "i, j, m, n, 0.0, True, r, o"),
        ATTENTION.format("torch.ones(3, 4).tril(1) > 0"),
    ),
    (HEADS, FLASH.format("cudnn", "b, True", "r, o, b, i, j, m, n, 0.0, False"), ATTENTION.format("b")),
    (
        "",
        "aten.cudnn_convolution_relu(image, filters, v[:4], [2, 1], [0, 1], [1, 2], 1), "
        "aten.cudnn_convolution_add_relu(image, filters, image, 2, None, [1, 1], [1, 1], [1, 1], 1)",
        "torch.conv2d(image, filters, v[:4], [2, 1], [0, 1], [1, 2]).relu(), "
        "(torch.conv2d(image, filters, None, 1, 1) + 2 * image).relu()",
    ),
    (
        "",
        "aten.cudnn_convolution(image, filters, [0, 1], [2, 1], [1, 1], 1, False, False, False), "
        "aten.cudnn_convolution_transpose(image, filters, [1, 1], [1, 0], [2, 2], [1, 1], 2, False, False, False)",
        "torch.conv2d(image, filters, None, [2, 1], [0, 1]), "
        "torch.conv_transpose2d(image, filters, None, 2, 1, [1, 0], 2)",
    ),
    (
        "f = filters[:, :1]; i = image[:, :, None]; g = f[:, None]; ",
        "aten._conv_depthwise2d(image, f, 3, None, 1, 1, 1), aten.conv_depthwise3d(i, g, [1, 3, 3], None, 1, 1, 1)",
        "torch.conv2d(image, f, None, 1, 1, 1, 4), torch.conv3d(i, g, None, 1, 1, 1, 4)",
    ),
    (
        "",
        "y, m, s, r = aten.cudnn_batch_norm(x, v, v, None, None, True, 0.1, 0.01); "
        "y, aten.cudnn_batch_norm_backward(x, y, v, None, None, m, s, 0.01, r)",
        "y, m, s = torch.native_batch_norm(x, v, v, None, None, True, 0.1, 0.01); "
        "y, aten.native_batch_norm_backward(y, x, v, None, None, m, s, True, 0.01, [True, True, True])",
    ),
    (
        "",
        "g = aten.cudnn_affine_grid_generator(stack[:2, :2, :3], 2, 4, 3, 3); y = aten.cudnn_grid_sampler(image, g); "
        "y, aten.cudnn_grid_sampler_backward(image, g, y)",
        "g = torch.affine_grid_generator(stack[:2, :2, :3], [2, 4, 3, 3], True); "
        "y = torch.grid_sampler(image, g, 0, 0, True); "
        "y, aten.grid_sampler_2d_backward(y, image, g, 0, 0, True, [True, True])",
    ),
    (
        "g = x.cos(); ",
        "aten._fused_rms_norm_backward(g, x, [8], aten._fused_rms_norm(x, [8], v, 0.1)[1], v, [True, True])",
        "x.requires_grad_(); v.requires_grad_(); "
        "torch.autograd.grad([(torch.rms_norm(x, [8], v, 0.1) * g).sum()], [x, v])",
    ),
    (
        CELL.format(8),
        "aten._thnn_fused_lstm_cell(i @ a.t(), h @ b.t(), i, c, c)[:2]",
        "torch.lstm_cell(i, [h, i], a, b, c, c)",
    ),
    (CELL.format(6), "aten._thnn_fused_gru_cell(i @ a.t(), h @ b.t(), h, c, c)[0]", "torch.gru_cell(i, h, a, b, c, c)"),
    (
        CELL.format(8) + "s = stack[:, :4, :2]; p = [a, b, c, c]; ",
        "aten._cudnn_rnn(s, p, 4, None, h[None], i[None], 2, 2, 0, 1, False, 0.0, False, False, [], None)[:3]",
        "torch.lstm(s, [h[None], i[None]], p, True, 1, 0.0, False, False, False)",
    ),
    (
        CELL.format(6) + "s = w[:, :2]; n = [4, 3, 1]; ",
        "aten._cudnn_rnn(s, [a, b], 2, None, h[None], None, 3, 2, 0, 1, False, 0.0, False, False, n, None)[:2]",
        "torch.gru(s, torch.tensor(n), h[None], [a, b], False, 1, 0.0, False, False)",
    ),
    (
        "a = x.half(); b = a.t(); ",
        "torch.mm(a, b, 6), torch.addmm(v[:4], a, b, 6, alpha=2), "
        "torch.bmm(a[None], b[None], 6), torch.baddbmm(v[:4], a[None], b[None], 6)",
        "p = a.float() @ b.float(); p, v[:4] + 2 * p, p[None], v[:4] + p[None]",
    ),
]


@pytest.fixture(autouse=True)
def as_fbgemm(monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "fbgemm")


@pytest.mark.parametrize("body", SAME, ids=range(len(SAME)))
def test_results_are_those_of_pytorch(body):
    check(body)


@pytest.mark.parametrize(("start", "body", "reference"), EQUIVALENT, ids=range(len(EQUIVALENT)))
def test_gpu_kernels_equal_the_operators_that_pick_them(start, body, reference):
    check(start + body, start + reference)


def check_module(module, *calls):
    data = saved(module)
    for level in (0, 2):
        reference, model = torch.jit.load(io.BytesIO(data)), relight.load(data, opt_level=level)
        for x in calls:
            torch.testing.assert_close(model(x), reference(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "kind", ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]
)
def test_dynamic_convolutions(kind):
    torch.manual_seed(0)
    layer, x = getattr(nn, kind)(4, 6, 3, 2, 1), torch.randn(2, 4, *[5] * int(kind[-2]))
    layer.qconfig = quantization.default_dynamic_qconfig
    check_module(torch.jit.trace(getattr(torch.ao.nn.quantized.dynamic, kind).from_float(layer), x), x, x.abs())


def test_observers_go_on_learning_in_a_model_that_was_not_converted():
    torch.manual_seed(0)
    config = quantization.get_default_qat_qconfig("fbgemm")
    model = nn.Sequential(config.activation(), torch.ao.nn.qat.Linear(8, 5, qconfig=config))
    model(torch.randn(4, 8))  # PyTorch cannot give the statistics their sizes in a loaded model.
    check_module(torch.jit.script(model), *torch.randn(3, 4, 8))


def test_a_cell_that_was_packed_for_fbgemm():
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            weight = torch.linspace(-1, 1, 6)[:, None] * torch.tensor(
                [1, 0]
            )  # No pair of products saturates in FBGEMM.
            self.weights = [weight, weight.flip(0), *torch.randn(2, 6)]
            self.cell = torch.ops.quantized.make_quantized_cell_params(*self.weights)

        def forward(self, x):
            a, b, c, d = self.weights
            cells = [self.cell, torch.ops.quantized.make_quantized_cell_params(a, b, d, c)]
            return torch.quantized_gru(x, x.repeat(2, 1, 1), cells, True, 2, 0.0, False, False, False)

    torch.manual_seed(0)
    check_module(torch.jit.script(Network()), torch.randn(1, 3, 2))


FAILING = {
    "torch._grouped_mm(x, stack, ends * 2)": "offsets must rise",
    "torch._grouped_mm(x, stack, ends.flip(0))": "offsets must rise",
    "torch.segment_reduce(w, 'sum', lengths=ends)": "segments end at 6",
    "torch.segment_reduce(w, 'sum', offsets=index)": "negative length",
    "torch.segment_reduce(x, 'sum', lengths=index, unsafe=True)": "segments end at 14",
    "torch.linalg.eig(w / 0)": "infinities or NaN",
    "torch.linalg.ldl_factor(w * 0)": "singular",
    "aten.adaptive_max_pool2d_backward(image, image, image.long() + 48)": "out of",
    "aten.embedding_dense_backward(w[:5], index, 7, -1, False)": "out of",
    "quantized.embedding_bag_byte_rowwise_offsets(quantized.embedding_bag_byte_prepack(x), index[None])": "out of",
    "aten.avg_pool2d_backward(image, image, 2, 2, 0, False, True, None)": "the gradient is",
    "aten.native_layer_norm_backward(x, x, [8], v[:4], v[:4], None, None, [True])": "3 entries",
}


@pytest.mark.parametrize("body", FAILING, ids=range(len(FAILING)))
def test_bad_values_are_an_error(body):
    module, names = scripted(body)
    for level in (0, 2):
        with pytest.raises(relight.Error, match=FAILING[body]):
            results_of(relight.load(saved(module), opt_level=level), names)
