#include "backends/cuda/cuda_target.h"

#include <algorithm>
#include <limits>

#include "backends/codegen/element_code.h"
#include "backends/codegen/lowerings.h"
#include "backends/cuda/kernels/attention/attention.h"
#include "backends/cuda/kernels/copy_kernel.h"
#include "backends/cuda/kernels/loop_kernel.h"
#include "backends/cuda/kernels/primitives/primitives.h"
#include "backends/cuda/kernels/update_kernel.h"
#include "backends/cuda/part_writes.h"
#include "backends/cuda/widening.h"
#include "ir/types/dtype_traits.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/indexing/update.h"
#include "runtime/ops/nn/fused_attention.h"
#include "runtime/ops/quantized/widening_products.h"
#include "runtime/ops/spatial.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

bool has_real_elements(Args args) {
  bool has = true;
  for_each_tensor(args, [&](const Tensor& tensor) { has = has && tensor.numel() > 0 && !is_complex(tensor.dtype()); });
  return has;
}

/// A product with a thin side reads each element only a few times. As a sum it needs no tiles, and fuses with all that
/// follows, which makes the step of a recurrent layer one or two launches.
bool is_better_as_sum(const JitNode& product) {
  constexpr int64_t thin = 4;
  const Dims& result = product.output()->type()->geometry().sizes;
  const Size depth = product.input()->type()->geometry().sizes.back();
  const bool library_lacks = MatmulNode::of(product)->is_plain() && !is_floating(product.output()->type()->dtype());
  return library_lacks || result.back() <= thin || result.end()[-2] <= thin || depth <= thin;
}

bool is_depthwise(const ConvolutionCall& convolution) {
  return convolution.weight.size(1) == 1 && convolution.sliding.groups > 1;
}

/// A copy in which the filters of each tap lie side by side, as the channels of a pixel do.
Tensor with_filters_innermost(const Tensor& weight) {
  Dims order = identity_order(weight.dim());
  std::rotate(order.begin(), order.begin() + 1, order.end());
  return copy_as(weight, weight.dtype(), Geometry::dense(weight.sizes(), order).strides);
}

/// Each filter reads one channel, so the convolution is a weighted sum over a window.
Tensor depthwise_as_sum(const ConvolutionCall& convolution, Workspace& workspace) {
  const auto& [is_widening, input, given, sliding] = convolution;
  const Tensor weight =
      given.has_data() ? cache_in(workspace)(given, "filters innermost", with_filters_innermost) : given;
  const int64_t rank = sliding.rank();
  const Tensor windows = convolution_windows(input, weight, sliding);
  // Both become [batch, groups, filters of a group, pixels..., taps...].
  const Tensor filters = with_unit_dims(unflatten(select(weight, 1, 0), 0, {sliding.groups, -1}), 2, rank);
  const Dims taps = last_dims(rank);
  const DType dtype = is_widening ? sum_type(input.dtype()) : input.dtype();
  const DType wide = compute_type(dtype);
  const Tensor sums = squeeze(sum(cast(unsqueeze(windows, 2), wide) * cast(filters, wide), taps), taps);
  const Tensor result = call<"aten::flatten.using_ints">(sums, 1, 2);
  return copy_as(result, dtype, Geometry::channels_last(result.sizes()).strides);
}

std::optional<IValue> lower_convolution(const Operator& op, Args args, Workspace& workspace) {
  constexpr int64_t most_elements = std::numeric_limits<int32_t>::max();
  const ConvolutionCall convolution = *ConvolutionCall::of({op, args});
  const auto& [is_widening, input, weight, sliding] = convolution;
  if (is_floating(input.dtype()) && is_depthwise(convolution)) return depthwise_as_sum(convolution, workspace);

  const int64_t most_dims = input.dtype() == DType::Double ? 4 : 5;
  bool suits_library = is_floating(input.dtype()) && input.dim() <= most_dims && input.numel() <= most_elements &&
                       weight.numel() <= most_elements && op.shape_rule(args).to_tensor().numel() <= most_elements;
  for (const Dims* setting : {&sliding.stride, &sliding.pad_before, &sliding.dilation})
    suits_library = suits_library && std::ranges::max(*setting) <= most_elements;
  if (!suits_library) return op.body(args);
  if (sliding.pad_before != sliding.pad_after) return lower_padding(convolution);
  return std::nullopt;
}

std::optional<IValue> lower_widening(const Operator& op, Args args, Workspace& workspace) {
  const std::optional<ConvolutionCall> convolution = ConvolutionCall::of({op, args});
  if (convolution && is_depthwise(*convolution) && is_integral(convolution->input.dtype()))
    return depthwise_as_sum(*convolution, workspace);
  return cuda::lower_widening(op, args, cache_in(workspace));
}

/// Threads have no order, so the last slice for each place is found first. That is the one which the CPU would keep.
Tensor replace_through_positions(const Tensor& self, const Tensors& indices, const Tensor& source, bool wraps) {
  const Dims index_sizes = broadcast_indices(indices);
  const Dims places(self.sizes().begin(), self.sizes().begin() + std::ssize(indices));

  const Tensor positions = view(iota(numel(index_sizes)), index_sizes);
  const Tensor last = as_vector(scatter(full(places, -1, DType::Long), indices, positions, Combine::Max, wraps));
  const Tensor slices = reshape(expand(source, selected_sizes(self, indices)), {numel(index_sizes), -1});
  const Tensor written = cast(index_select(slices, 0, call<"aten::clamp_min">(last, 0)), self.dtype());
  return view(packed(where(unsqueeze(last, 1) >= 0, written, reshape(self, {numel(places), -1}))), self.sizes());
}

std::optional<IValue> lower_scatter(const Operator& op, Args args) {
  const std::optional<ScatterCall> call = ScatterCall::of({op, args});
  if (!call || call->indices.empty() || !has_real_elements(args)) return std::nullopt;
  op.shape_rule(args);
  const auto& [self, indices, source, combine, wraps] = *call;
  if (combine == Combine::Replace) return replace_through_positions(self, indices, source, wraps);
  const DType wide = self.dtype() == DType::Bool ? DType::Long : compute_type(self.dtype());
  return cast(scatter_as_rows(cast(self, wide), indices, cast(source, wide), combine, wraps), self.dtype());
}

/// Copies the parts of an overwrite whose element type has no generated code.
cuda::Launches launch_overwrite(const JitNode& node) {
  using cuda::Operand;
  cuda::Launches launches;
  const Operand result = Operand::of(node.output());
  if (!node.input(0)->node()->is_a(prim::empty))
    launches.all.push_back(cuda::make_copy_kernel(result, Operand::of(node.input(0))));
  launches.all.push_back(cuda::make_copy_kernel(result.viewed(window_of(node)), Operand::of(node.input(1))));
  return launches;
}

}  // namespace

std::vector<cuda::Launches> CudaTarget::describe(const Graph& graph) const {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  std::vector<cuda::Launches> launches;
  while (launches.size() < nodes.size()) {
    const std::vector<const JitNode*> writes = cuda::leading_part_writes(std::span(nodes).subspan(launches.size()));
    std::vector<LoopForm> forms;
    for (const JitNode* write : writes) forms.emplace_back(*write);
    while (!writes.empty() && nodes[launches.size()] != writes.back()) launches.emplace_back();
    launches.push_back(writes.empty() ? describe(*nodes[launches.size()])
                                      : cuda::launch_side_by_side(std::move(forms)));
  }
  return launches;
}

cuda::Launches CudaTarget::describe(const JitNode& node) const {
  if (node.is_a(prim::overwrite)) return launch_overwrite(node);
  if (operator_of(node)) return cuda::launch_primitive(node);
  if (!node.is_a(prim::kernel)) return {};
  const JitNode* contraction = contraction_of(node);
  if (!contraction) return cuda::launch_loops(LoopForm(node));
  if (UpdateNode::of(*contraction)) return cuda::launch_update(LoopForm(node));
  if (FusedAttentionNode::of(*contraction))
    return cuda::launch_attention(LoopForm(node), {machine_.cpu != "sm_75", rounding_.allows_tf32});
  switch (primitive_of(*contraction)) {
    case Primitive::CombineRows: return cuda::launch_scatter(LoopForm(node));
    case Primitive::Convolution: return cuda::launch_convolution(LoopForm(node), libraries_, rounding_);
    default: break;
  }
  std::optional<cuda::Launches> product =
      is_better_as_sum(*contraction) ? std::nullopt : cuda::launch_product(LoopForm(node), libraries_, rounding_);
  return product ? std::move(*product) : cuda::launch_loops(LoopForm(node, LoopForm::Product::AsSum));
}

std::optional<IValue> CudaTarget::lower(const Operator& contraction, Args args) const {
  if (contraction.kind == OperatorKind::Scatter) return lower_scatter(contraction, args);
  if (contraction.traits.products == Products::Attention && has_real_elements(args))
    return cuda::lower_attention(contraction, args);
  const bool has_library_call = contraction.is(Primitive::Matmul) || contraction.is(Primitive::Convolution);
  const auto libraries_lack = [&](DType dtype) {
    return is_float8(dtype) || (dtype == DType::BFloat16 && machine_.cpu == "sm_75");
  };
  if (has_library_call && libraries_lack(args[0].to_tensor().dtype())) return lower_as_floats(contraction, args);
  switch (has_real_elements(args) ? contraction.traits.primitive : Primitive::None) {
    case Primitive::Convolution: return lower_convolution(contraction, args, workspace_);
    case Primitive::WideningMatmul:
    case Primitive::WideningConvolution:
    case Primitive::Int8Matmul:
      if (libraries_lack(args[0].to_tensor().dtype())) return contraction.body(args);
      return lower_widening(contraction, args, workspace_);
    case Primitive::TransposedConvolution: return lower_transposed(contraction, args, workspace_);
    default: return contraction.body ? std::optional(contraction.body(args)) : std::nullopt;
  }
}

bool CudaTarget::can_compile(const JitNode& node) const {
  if (is_complex(node.output()->type()->dtype())) return false;
  const Operator* op = operator_of(node);
  if (!op || UpdateNode::of(node)) return true;  // An overwrite and an update only move bits.
  const auto suits = [](const Value* input) {
    return !is_complex(input->type()->dtype()) && input->type()->geometry().numel() > 0;
  };
  if (!std::ranges::all_of(tensor_inputs(node), suits)) return false;
  return op->kind == OperatorKind::Scatter ? op->is(Primitive::CombineRows) : can_emit_formula(node);
}

std::optional<Dims> CudaTarget::required_order(const JitNode& contraction, size_t input,
                                               const Geometry& geometry) const {
  // A launch would make these copies itself, but here they can fuse with their producers.
  if (const auto fused = FusedAttentionNode::of(contraction); fused && cuda::repays_dense_rows(*fused, input, geometry))
    return identity_order(geometry.rank());
  if (const auto convolution = ConvolutionNode::of(contraction)) {
    const Dims order = channels_last_order(geometry.rank());
    const bool is_fine = geometry.is_dense_in(order) || (input == 1 && constant_tensor(convolution->weight).defined());
    return is_fine ? std::nullopt : std::optional(order);
  }
  if (!MatmulNode::of(contraction) || is_better_as_sum(contraction)) return std::nullopt;
  if (input == 0 && contraction.input()->type()->dtype() == DType::Char)
    return geometry.is_contiguous() ? std::nullopt : std::optional(identity_order(geometry.rank()));
  const bool is_fine = geometry.strides.back() == 1 || geometry.strides.end()[-2] == 1;
  return is_fine ? std::nullopt : std::optional(identity_order(geometry.rank()));
}

}  // namespace relight
