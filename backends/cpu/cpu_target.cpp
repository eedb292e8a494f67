#include "backends/cpu/cpu_target.h"

#include <algorithm>

#include "backends/codegen/element_code.h"
#include "backends/cpu/fourier/fourier_kernel.h"
#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/loop_kernel.h"
#include "backends/cpu/kernels/scatter_kernel.h"
#include "backends/cpu/kernels/sparse/sparse_matmul_kernel.h"
#include "backends/cpu/lower_contraction.h"
#include "backends/cpu/narrowing.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/indexing/update.h"
#include "runtime/ops/linalg/fourier.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/nn/attention_parts.h"
#include "runtime/ops/quantized/narrow_products.h"
#include "runtime/ops/quantized/rounded_products.h"
#include "runtime/ops/sparse/sparse_matmul.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

bool is_convolution(const JitNode& node) { return operator_of(node)->traits.products == Products::Convolution; }
bool is_matmul(const JitNode& node) { return operator_of(node)->traits.products == Products::Matrix; }

bool is_contiguous_along(const Geometry& geometry, int64_t dim) {
  return geometry.strides[dim] == 1 || geometry.sizes[dim] == 1;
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
  if (RoundedMatmulNode::of(*form.contraction)) return cpu::make_rounded_matmul_kernel(std::move(form), context);
  if (attention_parts_of(*form.contraction)) return cpu::make_attention_parts_kernel(std::move(form), context);
  if (SparseMatmulNode::of(*form.contraction)) return cpu::make_sparse_matmul_kernel(std::move(form), context);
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
  std::optional<IValue> lowered = cpu::lower_contraction(contraction, args, weight_types_, {machine_, workspace_});
  const std::optional<MatmulCall> product = MatmulCall::of({contraction, args});
  if (product && cpu::is_rounded(*product, weight_types_)) originals_.take(product->right);
  return lowered;
}

bool CpuTarget::can_compile(const JitNode& node) const {
  if (UpdateNode::of(node)) return true;  // It only moves bits.
  const auto is_supported = [&](DType dtype) {
    return dtype != DType::ComplexHalf && (dtype != DType::Half || machine_.converts_halves);
  };
  if (!is_supported(node.output()->type()->dtype())) return false;
  const Operator* op = operator_of(node);
  if (!op) return true;  // An overwrite.
  const auto suits = [&](const Value* input) {
    return is_supported(input->type()->dtype()) && input->type()->geometry().numel() > 0;
  };
  if (!std::ranges::all_of(tensor_inputs(node), suits)) return false;
  if (op->kind != OperatorKind::Scatter && op->kind != OperatorKind::Contraction) return can_emit_formula(node);
  if (const auto transform = FourierNode::of(node)) return transform->roots != nullptr;

  const bool is_tiled = cpu::has_tiles(node.input()->type()->dtype());
  if (const auto convolution = ConvolutionNode::of(node))
    return (is_tiled || convolution->is_widening) && constant_tensor(convolution->weight).defined();
  if (const auto product = MatmulNode::of(node))
    return product->is_plain() ? is_tiled : constant_tensor(product->right).defined();
  if (op->is(Primitive::SparseMatmul) || op->is(Primitive::RaggedAttention)) return is_tiled;
  if (op->is(Primitive::CombineRows)) return cpu::has_scatters(node.input()->type()->dtype());
  return is_tiled &&
         (op->traits.products == Products::Attention || op->is(Primitive::NarrowMatmul) || RoundedMatmulNode::of(node));
}

std::optional<Dims> CpuTarget::required_order(const JitNode& contraction, size_t input,
                                              const Geometry& geometry) const {
  if (primitive_of(contraction) == Primitive::CombineRows || UpdateNode::of(contraction)) return std::nullopt;
  if (SparseMatmulNode::of(contraction) && input > 0) return std::nullopt;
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
  std::vector<Workload> workloads;
  for (const auto& code : codes) workloads.push_back({code.get(), code->call().cycles.hint()});
  std::vector<KernelCall> calls;
  for (void* address : jit_.addresses(workloads)) {
    KernelCode& code = *codes[calls.size()];
    KernelCall& call = calls.emplace_back(std::move(code.call()));
    call.function = reinterpret_cast<KernelFunction>(address);
    call.parameters = code.parameters();
  }
  sharing_.add(calls);
  return calls;
}

}  // namespace relight
