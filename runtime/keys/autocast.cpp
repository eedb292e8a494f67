#include "runtime/keys/autocast.h"

#include "runtime/dispatch/library.h"
#include "runtime/dispatch/modes.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/quantized/widening_products.h"

namespace relight {
namespace {

Tensor reduce(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == DType::Float ? cast(tensor, dtype) : tensor;
}

IValue call_in_scope(const Operator& op, Args args) {
  Modes inner = Modes::current();
  inner.is_cpu_autocast_enabled = false;  // The policy is for the model's calls, not for those that they make.
  const ScopedModes scope(inner);
  const CastPolicy policy = op.traits.cast_policy;
  std::vector<IValue> converted(args.begin(), args.end());
  for (IValue& argument : converted) {
    if (!argument.is_tensor() || policy == CastPolicy::Keep) continue;
    argument =
        policy == CastPolicy::Reduce ? reduce(argument.to_tensor(), inner.autocast_dtype) : widen(argument.to_tensor());
  }
  return op.call(converted);
}

bool is_worth_narrowing(const Tensor& input, const Tensor& weight, int64_t depth, int64_t columns) {
  return input.dtype() == DType::Float && weight.dtype() == DType::Float && input.numel() > 0 &&
         !input.requires_grad() && is_worth_rounding(weight, depth, columns);
}

std::optional<IValue> call_narrower(const Operator& op, Args args, Precision precision) {
  if (op.is(Primitive::Matmul)) {
    const auto [primitive, input, weight] = *MatmulCall::of({op, args});
    if (weight.dim() != 2 || !is_worth_narrowing(input, weight, weight.size(0), weight.size(1))) return std::nullopt;
    return precision == Precision::Int8 ? int8_matmul(input, weight)
                                        : widening_matmul(cast(input, DType::BFloat16), weight);
  }
  if (!op.is(Primitive::Convolution) || precision != Precision::BFloat16) return std::nullopt;
  const auto [is_widening, input, weight, sliding] = *ConvolutionCall::of({op, args});
  if (!is_worth_narrowing(input, weight, weight.size(1), weight.size(0))) return std::nullopt;
  return widening_convolution(cast(input, DType::BFloat16), weight, sliding);
}

/// Turns autocast on, or off if there is no type.
void switch_autocast(std::optional<DType> dtype) {
  Modes::current().is_cpu_autocast_enabled = dtype.has_value();
  Modes::current().autocast_dtype = dtype.value_or(DType::BFloat16);
}

const Family family("autocast", [](Library& library) {
  // The frontend puts these two around the body of a scope. The first returns what the second restores.
  library
      .builtin("relight::enter_autocast(str device, ScalarType? dtype, bool enabled) -> ScalarType?",
               [](const std::string& device, std::optional<DType> dtype, bool is_enabled) {
                 const Modes outer = Modes::current();
                 if (device == "cpu")
                   switch_autocast(is_enabled ? std::optional(dtype.value_or(DType::BFloat16)) : std::nullopt);
                 return outer.is_cpu_autocast_enabled ? IValue(outer.autocast_dtype) : IValue();
               })
      .with_effects()
      .is(Primitive::EnterAutocast);
  library.builtin("relight::exit_autocast(ScalarType? outer) -> ()", switch_autocast)
      .with_effects()
      .is(Primitive::ExitAutocast);

  using Ignored = const IValue&;
  library.composite(
      "aten::_autocast_to_reduced_precision(Tensor(a) self, bool cuda_enabled, bool cpu_enabled, ScalarType "
      "cuda_dtype, ScalarType cpu_dtype) -> Tensor(a)",
      [](const Tensor& self, Ignored, bool is_enabled, Ignored, const IValue& dtype) {
        return is_enabled ? reduce(self, unbox<DType>(dtype)) : self;
      });
  library.composite(
      "aten::_autocast_to_full_precision(Tensor(a) self, bool cuda_enabled, bool cpu_enabled) -> Tensor(a)",
      [](const Tensor& self, Ignored, bool is_enabled) { return is_enabled ? widen(self) : self; });
});

}  // namespace

IValue autocast(const Operator& op, DispatchKeySet keys, Args args) {
  const Modes& modes = Modes::current();
  if (modes.is_cpu_autocast_enabled) return call_in_scope(op, args);
  if (modes.precision != Precision::Float) {
    if (std::optional<IValue> result = call_narrower(op, args, modes.precision)) return std::move(*result);
  }
  return op.redispatch(keys.below(DispatchKey::AutocastCPU), args);
}

}  // namespace relight
