#include "runtime/keys/autocast.h"

#include <unordered_map>

#include "runtime/dispatch/library.h"
#include "runtime/dispatch/modes.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

Tensor reduce(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == DType::Float ? cast(tensor, dtype) : tensor;
}

IValue call_in_scope(const Operator& op, Args args) {
  Modes inner = Modes::current();
  inner.is_cpu_autocast_enabled = false;  // The policy is for the model's calls, not for those that they make.
  const ScopedModes scope(inner);
  const CastPolicy policy = cast_policy(op.schema);
  std::vector<IValue> converted(args.begin(), args.end());
  for (IValue& argument : converted) {
    if (!argument.is_tensor() || policy == CastPolicy::Keep) continue;
    argument =
        policy == CastPolicy::Reduce ? reduce(argument.to_tensor(), inner.autocast_dtype) : widen(argument.to_tensor());
  }
  return op.call(converted);
}

/// A product with little depth or few columns gains no speed, and tends to be one that computes coordinates.
bool is_worth_narrowing(const Tensor& input, const Tensor& weight, int64_t depth, int64_t columns) {
  constexpr int64_t least_depth = 32;
  constexpr int64_t least_columns = 16;
  return input.dtype() == DType::Float && weight.dtype() == DType::Float && input.numel() > 0 &&
         !input.requires_grad() && weight.storage()->is_frozen && depth >= least_depth && columns >= least_columns;
}

std::optional<IValue> call_narrower(const Operator& op, Args args, Precision precision) {
  static const Operator& product = find_operator("relight::matmul");
  static const Operator& convolution = find_operator("relight::convolution");
  if (&op != &product && &op != &convolution) return std::nullopt;
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  if (&op == &product) {
    if (weight.dim() != 2 || !is_worth_narrowing(input, weight, weight.size(0), weight.size(1))) return std::nullopt;
    return precision == Precision::Int8 ? call<"relight::int8_matmul">(input, weight)
                                        : call<"relight::widening_matmul">(cast(input, DType::BFloat16), weight);
  }
  if (precision != Precision::BFloat16 || !is_worth_narrowing(input, weight, weight.size(1), weight.size(0)))
    return std::nullopt;
  return call<"relight::widening_convolution">(cast(input, DType::BFloat16), weight, args[2], args[3], args[4], args[5],
                                               args[6], 0);
}

/// Off without a type.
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
      .with_effects();
  library.builtin("relight::exit_autocast(ScalarType? outer) -> ()", switch_autocast).with_effects();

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

CastPolicy cast_policy(const FunctionSchema& schema) {
  static const auto policies = [] {
    std::unordered_map<Symbol, CastPolicy> all;
    const auto add = [&](CastPolicy policy, std::initializer_list<const char*> names) {
      for (const char* name : names) all.emplace(Symbol::in("aten", name), policy);
    };
    add(CastPolicy::Reduce, {"linear",        "matmul",       "mm",     "mv",        "bmm",
                             "addmm",         "addmv",        "addr",   "addbmm",    "baddbmm",
                             "conv1d",        "conv2d",       "conv3d", "conv_tbc",  "conv_transpose1d",
                             "convolution",   "_convolution", "prelu",  "lstm_cell", "gru_cell",
                             "rnn_tanh_cell", "rnn_relu_cell"});
    add(CastPolicy::Widen, {"add",
                            "sub",
                            "mul",
                            "div",
                            "addcdiv",
                            "addcmul",
                            "atan2",
                            "bilinear",
                            "cross",
                            "dot",
                            "tensordot",
                            "equal",
                            "index_put",
                            "exp",
                            "expm1",
                            "log",
                            "log2",
                            "log10",
                            "log1p",
                            "pow",
                            "reciprocal",
                            "rsqrt",
                            "acos",
                            "asin",
                            "tan",
                            "sinh",
                            "cosh",
                            "erfinv",
                            "gelu",
                            "softplus",
                            "layer_norm",
                            "native_layer_norm",
                            "group_norm",
                            "frobenius_norm",
                            "nuclear_norm",
                            "renorm",
                            "dist",
                            "pdist",
                            "cdist",
                            "cosine_similarity",
                            "sum",
                            "prod",
                            "cumsum",
                            "cumprod",
                            "log_softmax",
                            "logsumexp",
                            "l1_loss",
                            "smooth_l1_loss",
                            "mse_loss",
                            "nll_loss",
                            "nll_loss2d",
                            "kl_div",
                            "soft_margin_loss",
                            "multi_margin_loss",
                            "multilabel_margin_loss",
                            "margin_ranking_loss",
                            "triplet_margin_loss",
                            "hinge_embedding_loss",
                            "cosine_embedding_loss",
                            "binary_cross_entropy_with_logits"});
    return all;
  }();
  const auto found = policies.find(schema.name);
  return found == policies.end() || schema.is_mutable() ? CastPolicy::Keep : found->second;
}

IValue autocast(const Operator& op, DispatchKeySet keys, Args args) {
  const Modes& modes = Modes::current();
  if (modes.is_cpu_autocast_enabled) return call_in_scope(op, args);
  if (modes.precision != Precision::Float) {
    if (std::optional<IValue> result = call_narrower(op, args, modes.precision)) return std::move(*result);
  }
  return op.redispatch(keys.below(DispatchKey::AutocastCPU), args);
}

}  // namespace relight
