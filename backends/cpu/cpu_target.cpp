#include "backends/cpu/cpu_target.h"

#include <algorithm>

#include "backends/codegen/element_code.h"
#include "backends/codegen/lowerings.h"
#include "backends/cpu/fourier/fourier_kernel.h"
#include "backends/cpu/fourier/lower_fourier.h"
#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/loop_kernel.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/scatter_kernel.h"
#include "backends/cpu/narrowing.h"
#include "backends/cpu/widening.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/indexing/update.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/nn/attention_parts.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

bool is_convolution(const JitNode& node) { return operator_of(node)->traits.products == Products::Convolution; }
bool is_matmul(const JitNode& node) { return operator_of(node)->traits.products == Products::Matrix; }

bool has_tiles(DType dtype) { return dtype == DType::Float || dtype == DType::Double; }

bool is_contiguous_along(const Geometry& geometry, int64_t dim) {
  return geometry.strides[dim] == 1 || geometry.sizes[dim] == 1;
}

bool has_scatters(DType dtype) { return has_tiles(dtype) || dtype == DType::Long || dtype == DType::Int; }

bool have_elements(Args args) {
  bool have = true;
  for_each_tensor(args, [&](const Tensor& tensor) { have = have && tensor.numel() > 0; });
  return have;
}

/// Whether the kernels can take a contraction's tensors.
bool suit_tiles(Args args) { return has_tiles(args[0].to_tensor().dtype()) && have_elements(args); }

/// Tiles have their lanes along the filters. So few that most lanes would idle, as in a blur or a gradient of a
/// picture, are better served by loops whose lanes run along the pixels. Constant filters of all groups can share a
/// vector.
bool has_few_filters(const ConvolutionCall& convolution, int lanes) {
  constexpr int64_t lanes_per_filter = 4;
  const auto& [is_widening, input, weight, sliding] = convolution;
  const int64_t filters = weight.size(0).hint() / (weight.has_data() ? 1 : sliding.groups);
  return filters * lanes_per_filter <= lanes && weight.size(1).hint() <= cpu::few_channels &&
         (sliding.stride.back() == 1 || !weight.has_data());
}

std::optional<IValue> lower_convolution(const Operator& op, Args args, int lanes) {
  const ConvolutionCall convolution = *ConvolutionCall::of({op, args});
  const auto& [is_widening, input, weight, sliding] = convolution;
  if (has_few_filters(convolution, lanes)) return convolve_as_sum(convolution);
  if (!weight.has_data() || input.numel() / input.size(1) > cpu::most_pixels)
    return convolve_as_product(convolution, weight.size(1).hint() > cpu::few_channels);
  if (!cpu::takes_any_layout(weight.sizes(), sliding) || !sliding.is_padded()) return std::nullopt;
  return lower_padding(convolution);
}

/// A long batch of tiny products, as an einsum over a graph's edges gives, would fill no tile, and nor would a
/// single column. As loops they also fuse.
std::optional<IValue> lower_product(const MatmulCall& product) {
  constexpr int64_t least_batch = 64;
  constexpr int64_t tiny = 9;
  const auto& [primitive, a, b] = product;
  std::array sides{a.size(-2), a.size(-1), b.size(-1)};
  std::ranges::sort(sides, {}, &Size::hint);
  const int64_t batch = a.numel().hint() / (a.size(-2).hint() * a.size(-1).hint());
  const bool is_dot = is_same(b.size(-1), 1) && is_same(a.stride(-1), 1) && is_same(b.stride(-2), 1);
  if (!is_dot && (batch < least_batch || !assume_below(sides[1], tiny + 1) || !assume_below(sides[0], tiny + 1)))
    return std::nullopt;
  return squeeze(sum(unsqueeze(a, -1) * unsqueeze(b, -3), {-2}), {-2});
}

/// With this many keys in a part, joining the parts costs little beside computing them.
int64_t parts_for(int64_t keys) {
  constexpr int64_t most_keys = 128;
  return std::max<int64_t>(ceil_div(keys, most_keys), 2);  // A single part would change what broadcasts.
}

/// Few queries do not repay packing many keys, and give the threads too little to share.
std::optional<IValue> lower_attention(const AttentionCall& attention) {
  constexpr int64_t most_queries = 8;
  constexpr int64_t least_keys = 64;
  const Size queries = attention.query.size(-2);
  const Size keys = attention.key.size(-2);
  // A cache that is short now will grow.
  const bool is_long = keys.hint() >= least_keys || (keys.is_variable() && !queries.is_variable());
  const bool has_dense_rows = is_same(attention.key.stride(-1), 1) && is_same(attention.value.stride(-1), 1);
  if (!is_long || !has_dense_rows || !assume_below(queries, most_queries + 1)) return std::nullopt;
  return attend_in_parts(attention, computed<parts_for>(keys));
}

std::optional<IValue> lower_scatter(const Operator& op, Args args) {
  const std::optional<ScatterCall> scatter = ScatterCall::of({op, args});
  if (!scatter || scatter->indices.empty() || !has_scatters(scatter->self.dtype()) || !have_elements(args))
    return std::nullopt;
  return scatter_as_rows(scatter->self, scatter->indices, scatter->source, scatter->combine, scatter->wraps);
}

/// Whether the convolution's kernel can read its input with these strides.
bool reads_image(const ConvolutionNode& convolution, const Geometry& image) {
  const Dims& weight = convolution.weight->type()->geometry().sizes;
  return is_contiguous_along(image, 1) ||
         (!convolution.is_widening && cpu::takes_any_layout(weight, convolution.sliding));
}

std::unique_ptr<KernelCode> make_kernel(const JitNode& node, const cpu::Context& context) {
  LoopForm form(node);
  if (!form.contraction) return cpu::make_loop_kernel(std::move(form), context);
  if (UpdateNode::of(*form.contraction)) return cpu::make_update_kernel(form, context);
  if (NarrowMatmulNode::of(*form.contraction)) return cpu::make_narrow_matmul_kernel(std::move(form), context);
  if (attention_parts_of(*form.contraction)) return cpu::make_attention_parts_kernel(std::move(form), context);
  if (is_matmul(*form.contraction)) return cpu::make_matmul_kernel(std::move(form), context);
  if (is_convolution(*form.contraction)) return cpu::make_convolution_kernel(std::move(form), context);
  if (FourierNode::of(*form.contraction)) return cpu::make_fourier_kernel(std::move(form), context);
  if (primitive_of(*form.contraction) == Primitive::CombineRows) return cpu::make_scatter_kernel(form, context);
  return cpu::make_attention_kernel(std::move(form), context);
}

}  // namespace

CpuTarget::CpuTarget(const Machine& machine, Workspace& workspace, CodeCache cache, bool keeps_listing,
                     WeightTypes weight_types)
    : machine_(machine),
      workspace_(workspace),
      weight_types_(std::move(weight_types)),
      jit_(machine, std::move(cache), workspace.threads(), keeps_listing) {}

std::optional<IValue> CpuTarget::lower(const Operator& contraction, Args args) const {
  if (contraction.kind == OperatorKind::Scatter) return lower_scatter(contraction, args);
  if (const auto transform = FourierCall::of({contraction, args}))
    return cpu::lower_fourier(*transform, {machine_, workspace_});
  if (cpu::is_widening(contraction)) return cpu::lower_widening(contraction, args, {machine_, workspace_});
  if (auto lowered = cpu::lower_narrow_weights(contraction, args, weight_types_, {machine_, workspace_}))
    return lowered;
  if (std::optional<IValue> lowered = cpu::lower_bfloat16(contraction, args, {machine_, workspace_})) return lowered;
  const DType dtype = args[0].to_tensor().dtype();
  if (is_floating(dtype) && !has_tiles(dtype)) return lower_as_floats(contraction, args);
  if (is_complex(dtype) && contraction.is(Primitive::Matmul))
    return lower_complex_product(*MatmulCall::of({contraction, args}), workspace_);
  if (!suit_tiles(args)) return contraction.body ? std::optional(contraction.body(args)) : std::nullopt;
  switch (contraction.traits.primitive) {
    case Primitive::Matmul: return lower_product(*MatmulCall::of({contraction, args}));
    case Primitive::Convolution:
      return lower_convolution(contraction, args, cpu::Context{machine_, workspace_}.lanes(dtype));
    case Primitive::TransposedConvolution: return lower_transposed(contraction, args, workspace_);
    case Primitive::Attention: return lower_attention(*AttentionCall::of({contraction, args}));
    default: return std::nullopt;
  }
}

bool CpuTarget::can_compile(const JitNode& node) const {
  if (UpdateNode::of(node)) return true;  // It only moves bits.
  const auto is_supported = [&](DType dtype) { return dtype != DType::Half || machine_.converts_halves; };
  if (!is_supported(node.output()->type()->dtype())) return false;
  const Operator* op = operator_of(node);
  if (!op) return true;  // An overwrite.
  const auto suits = [&](const Value* input) {
    return is_supported(input->type()->dtype()) && input->type()->geometry().numel() > 0;
  };
  if (!std::ranges::all_of(tensor_inputs(node), suits)) return false;
  if (op->kind != OperatorKind::Scatter && op->kind != OperatorKind::Contraction) return can_emit_formula(node);
  if (const auto transform = FourierNode::of(node)) return transform->roots != nullptr;

  const bool is_tiled = has_tiles(node.input()->type()->dtype());
  if (const auto convolution = ConvolutionNode::of(node))
    return (is_tiled || convolution->is_widening) && constant_tensor(convolution->weight).defined();
  if (const auto product = MatmulNode::of(node))
    return product->is_plain() ? is_tiled : constant_tensor(product->right).defined();
  if (op->is(Primitive::CombineRows)) return has_scatters(node.input()->type()->dtype());
  return is_tiled && (op->traits.products == Products::Attention || op->is(Primitive::NarrowMatmul));
}

std::optional<Dims> CpuTarget::required_order(const JitNode& contraction, size_t input,
                                              const Geometry& geometry) const {
  if (primitive_of(contraction) == Primitive::CombineRows || UpdateNode::of(contraction)) return std::nullopt;
  if (FourierNode::of(contraction))
    return cpu::suits_fourier_kernel(geometry) ? std::nullopt : std::optional(identity_order(geometry.rank()));
  const int64_t last = geometry.rank() - 1;
  if (const auto convolution = ConvolutionNode::of(contraction)) {
    const bool is_fine = input > 0 || reads_image(*convolution, geometry);
    return is_fine ? std::nullopt : std::optional(channels_last_order(geometry.rank()));
  }
  constexpr size_t attention_bias = 3;
  const bool is_packed_early = is_matmul(contraction) && constant_tensor(contraction.input(input)).defined();
  const bool may_be_transposed = input > 0 && !attention_parts_of(contraction);
  const bool is_fine = input >= attention_bias || is_contiguous_along(geometry, last) ||
                       (may_be_transposed && (is_packed_early || is_contiguous_along(geometry, last - 1)));
  return is_fine ? std::nullopt : std::optional(identity_order(geometry.rank()));
}

std::vector<std::unique_ptr<KernelCode>> CpuTarget::describe(std::span<const JitNode* const> kernels) const {
  const cpu::Context context{machine_, workspace_};
  std::vector<std::unique_ptr<KernelCode>> codes;
  for (const JitNode* kernel : kernels) codes.push_back(make_kernel(*kernel, context));
  return codes;
}

std::vector<KernelCall> CpuTarget::compile(std::span<const JitNode* const> kernels) { return link(describe(kernels)); }

KernelCall CpuTarget::compile(const JitNode& kernel, size_t algorithm) {
  return link(std::array{make_kernel(kernel, {machine_, workspace_, algorithm})}).front();
}

std::vector<KernelCall> CpuTarget::link(std::span<const std::unique_ptr<KernelCode>> codes) {
  std::vector<const Routine*> routines;
  std::ranges::transform(codes, std::back_inserter(routines), [](const auto& code) { return code.get(); });
  std::vector<KernelCall> calls;
  for (void* address : jit_.addresses(routines)) {
    KernelCode& code = *codes[calls.size()];
    KernelCall& call = calls.emplace_back(std::move(code.call()));
    call.function = reinterpret_cast<KernelFunction>(address);
    call.parameters = code.parameters();
  }
  return calls;
}

}  // namespace relight
