#include "backends/cpu/cpu_target.h"

#include <algorithm>

#include "backends/codegen/element_code.h"
#include "backends/codegen/lowerings.h"
#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/loop_kernel.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/scatter_kernel.h"
#include "backends/cpu/widening.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/capture.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

const Symbol matmul_symbol("relight::matmul");
const Symbol convolution_symbol("relight::convolution");
const Symbol scatter_symbol("relight::scatter");
const Symbol combine_rows_symbol("relight::combine_rows");
const Symbol transposed_symbol("relight::transposed_convolution");

const Symbol widening_matmul_symbol("relight::widening_matmul");
const Symbol widening_convolution_symbol("relight::widening_convolution");

bool is_matmul(const JitNode& node) { return node.is_a(matmul_symbol) || node.is_a(widening_matmul_symbol); }
bool is_convolution(const JitNode& node) {
  return node.is_a(convolution_symbol) || node.is_a(widening_convolution_symbol);
}

bool has_tiles(DType dtype) { return dtype == DType::Float || dtype == DType::Double; }

bool is_contiguous_along(const Geometry& geometry, int64_t dim) {
  return geometry.strides[dim] == 1 || geometry.sizes[dim] == 1;
}

/// Whether the kernels can take a contraction's tensors.
bool suit_tiles(Args args) {
  bool suit = has_tiles(args[0].to_tensor().dtype());
  for_each_tensor(args, [&](const Tensor& tensor) { suit = suit && tensor.numel() > 0; });
  return suit;
}

std::optional<IValue> lower_convolution(const Operator& op, Args args) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();

  if (!weight.has_data() || input.numel() / input.size(1) > cpu::most_pixels) return op.body(args);
  const Dims none(args[3].items().size(), 0);
  if (!cpu::takes_any_layout(args) || (args[3].to_dims() == none && args[4].to_dims() == none)) return std::nullopt;
  return lower_padding(args);
}

/// A long batch of tiny products, as an einsum over a graph's edges gives, would fill no tile. As loops they also fuse.
std::optional<IValue> lower_product(const Tensor& a, const Tensor& b) {
  constexpr int64_t least_batch = 64;
  constexpr int64_t tiny = 9;
  std::array sides{a.size(-2), a.size(-1), b.size(-1)};
  std::ranges::sort(sides);
  if (sides[1] > tiny || a.numel() / (a.size(-2) * a.size(-1)) < least_batch) return std::nullopt;
  return squeeze(sum(unsqueeze(a, -1) * unsqueeze(b, -3), {-2}), {-2});
}

std::optional<IValue> lower_scatter(const Operator& op, Args args) {
  const bool adds = op.schema.name == scatter_symbol && args[3].to_int() == static_cast<int64_t>(Combine::Add);
  if (!adds || args[1].items().empty() || !suit_tiles(args)) return std::nullopt;
  return scatter_as_rows(args[0].to_tensor(), unbox<Tensors>(args[1]), args[2].to_tensor(), Combine::Add,
                         args[4].to_bool());
}

std::unique_ptr<KernelCode> make_kernel(const JitNode& node, const cpu::Context& context) {
  LoopForm form(node);
  if (!form.contraction) return cpu::make_loop_kernel(std::move(form), context);
  if (form.contraction->is_a(combine_rows_symbol)) return cpu::make_scatter_kernel(form, context);
  if (is_matmul(*form.contraction)) return cpu::make_matmul_kernel(std::move(form), context);
  if (is_convolution(*form.contraction)) return cpu::make_convolution_kernel(std::move(form), context);
  return cpu::make_attention_kernel(std::move(form), context);
}

}  // namespace

CpuTarget::CpuTarget(const Machine& machine, Workspace& workspace, CodeCache cache, bool keeps_listing)
    : machine_(machine), workspace_(workspace), jit_(machine, std::move(cache), workspace.threads(), keeps_listing) {}

std::optional<IValue> CpuTarget::lower(const Operator& contraction, Args args) const {
  if (contraction.kind == OperatorKind::Scatter) return lower_scatter(contraction, args);
  if (cpu::is_widening(contraction)) return cpu::lower_widening(contraction, args, {machine_, workspace_});
  if (std::optional<IValue> lowered = cpu::lower_bfloat16(contraction, args, {machine_, workspace_})) return lowered;
  const DType dtype = args[0].to_tensor().dtype();
  if (is_floating(dtype) && !has_tiles(dtype)) return lower_as_floats(contraction, args);
  if (!suit_tiles(args)) return contraction.body ? std::optional(contraction.body(args)) : std::nullopt;
  if (contraction.schema.name == matmul_symbol) return lower_product(args[0].to_tensor(), args[1].to_tensor());
  if (contraction.schema.name == transposed_symbol) return lower_transposed(contraction, args, workspace_);
  return contraction.schema.name == convolution_symbol ? lower_convolution(contraction, args) : std::nullopt;
}

bool CpuTarget::can_compile(const JitNode& node) const {
  const auto is_supported = [&](DType dtype) {
    return !is_complex(dtype) && (dtype != DType::Half || machine_.converts_halves);
  };
  if (!is_supported(node.output()->type()->dtype())) return false;
  const Operator* op = operator_of(node);
  if (!op) return true;  // An overwrite.
  const auto suits = [&](const Value* input) {
    return is_supported(input->type()->dtype()) && input->type()->geometry().numel() > 0;
  };
  if (!std::ranges::all_of(tensor_inputs(node), suits)) return false;
  if (cpu::is_widening(*op)) return constant_tensor(node.input(1)).defined();
  if (op->kind == OperatorKind::Scatter)
    return node.is_a(combine_rows_symbol) && has_tiles(node.input()->type()->dtype());
  if (op->kind == OperatorKind::Contraction) {
    return has_tiles(node.input()->type()->dtype()) && !node.is_a(transposed_symbol) &&
           (!node.is_a(convolution_symbol) || constant_tensor(node.input(1)).defined());
  }
  return can_emit_formula(node);
}

std::optional<Dims> CpuTarget::required_order(const JitNode& contraction, size_t input,
                                              const Geometry& geometry) const {
  if (contraction.is_a(combine_rows_symbol)) return std::nullopt;
  const int64_t last = geometry.rank() - 1;
  if (is_convolution(contraction)) {
    const bool is_fine =
        input > 0 || is_contiguous_along(geometry, 1) ||
        (contraction.is_a(convolution_symbol) && cpu::takes_any_layout(captured_arguments(contraction)));
    return is_fine ? std::nullopt : std::optional(channels_last_order(geometry.rank()));
  }
  constexpr size_t attention_bias = 3;
  const bool is_packed_early = is_matmul(contraction) && constant_tensor(contraction.input(input)).defined();
  const bool is_fine = input >= attention_bias || is_contiguous_along(geometry, last) ||
                       (input > 0 && (is_packed_early || is_contiguous_along(geometry, last - 1)));
  return is_fine ? std::nullopt : std::optional(identity_order(geometry.rank()));
}

Geometry CpuTarget::preferred_result(const JitNode& contraction) const {
  const Geometry& result = contraction.output()->type()->geometry();
  if (is_convolution(contraction) || is_matmul(contraction) || contraction.is_a(combine_rows_symbol)) return result;
  return contraction.input()
      ->type()
      ->geometry();  // Heads that were split from one matrix are about to be joined again.
}

std::vector<std::unique_ptr<KernelCode>> CpuTarget::describe(std::span<const JitNode* const> kernels) const {
  const cpu::Context context{machine_, workspace_};
  std::vector<std::unique_ptr<KernelCode>> codes;
  for (const JitNode* kernel : kernels) codes.push_back(make_kernel(*kernel, context));
  return codes;
}

std::vector<KernelCall> CpuTarget::compile(std::span<const JitNode* const> kernels) {
  const std::vector<std::unique_ptr<KernelCode>> codes = describe(kernels);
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
