#include "backends/cuda/cuda_target.h"

#include <algorithm>
#include <limits>

#include "backends/codegen/element_code.h"
#include "backends/codegen/lowerings.h"
#include "backends/cuda/kernels/copy_kernel.h"
#include "backends/cuda/kernels/loop_kernel.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/spatial.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

const Symbol matmul_symbol("relight::matmul");
const Symbol convolution_symbol("relight::convolution");
const Symbol transposed_symbol("relight::transposed_convolution");
const Symbol attention_symbol("relight::attention");
const Symbol scatter_symbol("relight::scatter");
const Symbol combine_rows_symbol("relight::combine_rows");

bool is_half(DType dtype) { return is_floating(dtype) && dtype != compute_type(dtype); }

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
  const int64_t depth = product.input()->type()->geometry().sizes.back();
  return !is_floating(product.output()->type()->dtype()) || std::min({result.back(), result.end()[-2], depth}) <= thin;
}

/// Each filter reads one channel, so the convolution is a weighted sum over a window.
Tensor depthwise_as_sum(Args args) {
  const Tensor& weight = args[1].to_tensor();
  const Dims stride = args[2].to_dims();
  const Dims dilation = args[5].to_dims();
  const int64_t rank = std::ssize(stride);
  Tensor windows = constant_pad(args[0].to_tensor(), pad_list(args[3].to_dims(), args[4].to_dims()), 0);
  for (int64_t dim = 0; dim < rank; ++dim)
    windows = unfold(windows, dim + 2, weight.size(dim + 2), stride[dim], dilation[dim]);
  // Both become [batch, groups, filters of a group, pixels..., taps...].
  const Tensor filters = with_unit_dims(unflatten(select(weight, 1, 0), 0, {args[6].to_int(), -1}), 2, rank);
  const Dims taps = last_dims(rank);
  const Tensor sums = squeeze(sum(widen(unsqueeze(windows, 2)) * widen(filters), taps), taps);
  const Tensor result = call<"aten::flatten.using_ints">(sums, 1, 2);
  return copy_as(result, weight.dtype(), Geometry::channels_last(result.sizes()).strides);
}

std::optional<IValue> lower_convolution(const Operator& op, Args args) {
  constexpr int64_t most_elements = std::numeric_limits<int32_t>::max();
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  if (is_floating(input.dtype()) && weight.size(1) == 1 && args[6].to_int() > 1) return depthwise_as_sum(args);

  const int64_t most_dims = input.dtype() == DType::Double ? 4 : 5;
  bool suits_library =
      is_floating(input.dtype()) && input.dim() <= most_dims &&
      std::max({input.numel(), weight.numel(), op.shape_rule(args).to_tensor().numel()}) <= most_elements;
  for (const size_t list : {2, 3, 5})
    suits_library = suits_library && std::ranges::max(args[list].to_dims()) <= most_elements;
  if (!suits_library) return op.body(args);
  if (args[3].to_dims() != args[4].to_dims()) return lower_padding(args);
  return std::nullopt;
}

/// Our kernel saves launches and memory, but has no tiles. Long sequences are better as two products and a softmax.
std::optional<IValue> lower_attention(const Operator& op, Args args) {
  constexpr int64_t few_keys = 128;
  constexpr int64_t few_queries = 8;
  const Tensor& value = args[2].to_tensor();
  if (is_half(value.dtype())) return lower_as_floats(op, args);
  const bool is_short = value.size(-2) <= few_keys || args[0].to_tensor().size(-2) <= few_queries;
  return is_short && value.size(-1) <= cuda::widest_attention ? std::nullopt : std::optional(op.body(args));
}

/// Threads have no order, so the last slice for each place is found first. That is the one which the CPU would keep.
Tensor replace_through_positions(const Tensor& self, const Tensors& indices, const Tensor& source, bool wraps) {
  Dims index_sizes;
  for (const Tensor& index : indices) index_sizes = broadcast_sizes(index_sizes, index.sizes());
  const Dims places(self.sizes().begin(), self.sizes().begin() + std::ssize(indices));
  Dims selected = index_sizes;
  selected.insert(selected.end(), self.sizes().begin() + std::ssize(indices), self.sizes().end());

  const Tensor positions = view(iota(numel(index_sizes)), index_sizes);
  const Tensor last = as_vector(scatter(full(places, -1, DType::Long), indices, positions, Combine::Max, wraps));
  const Tensor slices = reshape(expand(source, selected), {numel(index_sizes), -1});
  const Tensor written = cast(index_select(slices, 0, call<"aten::clamp_min">(last, 0)), self.dtype());
  return view(packed(where(unsqueeze(last, 1) >= 0, written, reshape(self, {numel(places), -1}))), self.sizes());
}

std::optional<IValue> lower_scatter(const Operator& op, Args args) {
  if (op.schema.name != scatter_symbol || args[1].items().empty() || !has_real_elements(args)) return std::nullopt;
  op.shape_rule(args);
  const Tensor& self = args[0].to_tensor();
  const auto indices = unbox<Tensors>(args[1]);
  const auto combine = static_cast<Combine>(args[3].to_int());
  if (combine == Combine::Replace)
    return replace_through_positions(self, indices, args[2].to_tensor(), args[4].to_bool());
  const DType wide = self.dtype() == DType::Bool ? DType::Long : compute_type(self.dtype());
  return cast(scatter_as_rows(cast(self, wide), indices, cast(args[2].to_tensor(), wide), combine, args[4].to_bool()),
              self.dtype());
}

/// For an element type that has no generated code.
cuda::Launches launch_overwrite(const JitNode& node) {
  using cuda::Operand;
  cuda::Launches launches;
  const Operand result = Operand::of(node.output());
  if (!node.input(0)->node()->is_a(prim::empty))
    launches.all.push_back(cuda::make_copy_kernel(result, Operand::of(node.input(0))));
  launches.all.push_back(cuda::make_copy_kernel(result.viewed(window_of(node)), Operand::of(node.input(1))));
  return launches;
}

cuda::Launches launch_loops(LoopForm form) {
  cuda::Launches launches;
  launches.all.push_back(cuda::make_loop_kernel(std::move(form)));
  return launches;
}

}  // namespace

cuda::Launches CudaTarget::describe(const JitNode& node) const {
  if (node.is_a(prim::overwrite)) return launch_overwrite(node);
  if (!node.is_a(prim::kernel)) return {};
  const JitNode* contraction = contraction_of(node);
  if (!contraction) return launch_loops(LoopForm(node));
  if (contraction->is_a(combine_rows_symbol)) return cuda::launch_scatter(LoopForm(node));
  if (contraction->is_a(attention_symbol)) return cuda::launch_attention(LoopForm(node));
  if (contraction->is_a(convolution_symbol)) return cuda::launch_convolution(LoopForm(node), rounding_);
  if (is_better_as_sum(*contraction)) return launch_loops(LoopForm(node, LoopForm::Product::AsSum));
  return cuda::launch_product(LoopForm(node), rounding_);
}

std::optional<IValue> CudaTarget::lower(const Operator& contraction, Args args) const {
  if (contraction.kind == OperatorKind::Scatter) return lower_scatter(contraction, args);
  const Symbol name = contraction.schema.name;
  const bool has_library_call = name == matmul_symbol || name == convolution_symbol;
  if (has_library_call && args[0].to_tensor().dtype() == DType::BFloat16 && machine_.cpu == "sm_75")
    return lower_as_floats(contraction, args);
  if (has_real_elements(args)) {
    if (name == convolution_symbol) return lower_convolution(contraction, args);
    if (name == transposed_symbol) return lower_transposed(contraction, args, workspace_);
    if (name == attention_symbol) return lower_attention(contraction, args);
  }
  return contraction.body ? std::optional(contraction.body(args)) : std::nullopt;
}

bool CudaTarget::can_compile(const JitNode& node) const {
  if (is_complex(node.output()->type()->dtype())) return false;
  const Operator* op = operator_of(node);
  if (!op) return true;  // An overwrite.
  const auto suits = [](const Value* input) {
    return !is_complex(input->type()->dtype()) && input->type()->geometry().numel() > 0;
  };
  if (!std::ranges::all_of(tensor_inputs(node), suits)) return false;
  return op->kind == OperatorKind::Scatter ? node.is_a(combine_rows_symbol) : can_emit_formula(node);
}

std::optional<Dims> CudaTarget::required_order(const JitNode& contraction, size_t input,
                                               const Geometry& geometry) const {
  // A launch would make these copies itself, but here they can fuse with their producers.
  if (contraction.is_a(convolution_symbol)) {
    const Dims order = channels_last_order(geometry.rank());
    const bool is_fine = geometry.is_dense_in(order) || (input == 1 && constant_tensor(contraction.input(1)).defined());
    return is_fine ? std::nullopt : std::optional(order);
  }
  if (!contraction.is_a(matmul_symbol) || is_better_as_sum(contraction)) return std::nullopt;
  const bool is_fine = geometry.strides.back() == 1 || geometry.strides.end()[-2] == 1;
  return is_fine ? std::nullopt : std::optional(identity_order(geometry.rank()));
}

Geometry CudaTarget::preferred_result(const JitNode& contraction) const {
  // Heads that were split from one matrix are about to be joined again.
  return (contraction.is_a(attention_symbol) ? contraction.input() : contraction.output())->type()->geometry();
}

}  // namespace relight
