#include "passes/analysis/affine_layer.h"

#include <algorithm>

#include "passes/calls.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

constexpr size_t weight_input = 1;
constexpr size_t bias_input = 2;

bool is_convolution(const JitNode& node) {
  const FunctionSchema* schema = node.schema();
  return schema && !schema->is_mutable() && schema->find_argument("weight") == weight_input &&
         schema->find_argument("bias") == bias_input && schema->find_argument("dilation");
}

/// As `AffineLayer::groups_`, or nothing if that is not known.
std::optional<int64_t> transposed_groups(const JitNode& layer) {
  if (!layer.schema()->find_argument("output_padding")) return 0;
  const IValue* is_transposed = constant_argument(layer, "transposed");
  if (is_transposed && !is_transposed->to_bool()) return 0;
  const IValue* groups = constant_argument(layer, "groups");
  if (!groups || groups->to_int() <= 0 || (!is_transposed && layer.schema()->find_argument("transposed")))
    return std::nullopt;
  return groups->to_int();
}

bool is_finite(const Tensor& tensor) {
  return std::isfinite(item(sum(tensor, identity_order(tensor.dim()))).to_double());
}

}  // namespace

const IValue* fixed_value(const Value* value, const AliasAnalysis& aliases) {
  const IValue* constant = aliases.may_be_written(value) ? nullptr : constant_of(value);
  return constant && (!constant->is_tensor() || constant->to_tensor().has_data()) ? constant : nullptr;
}

std::optional<AffineLayer> AffineLayer::before(const JitNode& reader, const Value& value,
                                               const AliasAnalysis& aliases) {
  JitNode& node = *value.node();
  const bool is_linear = calls(node, "aten::linear");
  if ((!is_linear && !is_convolution(node)) || node.owner() != reader.owner()) return std::nullopt;
  const auto reads_elements = [](const Use& use) { return !calls(*use.user, "aten::dim"); };
  const IValue* weight = fixed_value(node.input(weight_input), aliases);
  const IValue* bias = fixed_value(node.input(bias_input), aliases);
  const std::optional<int64_t> groups = transposed_groups(node);
  if (!weight || !bias || !groups || std::ranges::count_if(value.uses(), reads_elements) != 1) return std::nullopt;

  // A layer whose arguments do not fit stays, to report that if it is reached.
  const AffineLayer layer(node, weight->to_tensor(), *groups);
  const bool is_precise = layer.dtype() == DType::Float || layer.dtype() == DType::Double;
  if (!is_precise || (is_linear ? layer.spatial_rank() != 0 : layer.spatial_rank() <= 0)) return std::nullopt;
  if (layer.is_transposed() && layer.weight_.size(0) % *groups != 0) return std::nullopt;
  const bool bias_fits = bias->is_none() || (bias->to_tensor().dtype() == layer.dtype() &&
                                             bias->to_tensor().sizes() == Dims{layer.channels()});
  return bias_fits ? std::optional(layer) : std::nullopt;
}

bool AffineLayer::shares_weight() const { return node_->input(weight_input)->uses().size() > 1; }

Tensor AffineLayer::scaled_weight(const Tensor& scale) const {
  Dims sizes(weight_.dim(), 1);
  sizes[0] = channels();
  if (!is_transposed()) return weight_ * view(cast(scale, dtype()), sizes);
  const Dims by_group{groups_, weight_.size(0) / groups_, weight_.size(1)};
  sizes[0] = weight_.size(0);
  sizes[1] = weight_.size(1);
  return weight_ * reshape(expand(view(cast(scale, dtype()), {groups_, 1, weight_.size(1)}), by_group), sizes);
}

bool AffineLayer::absorb(const Tensor& scale, const Tensor& shift) const {
  const Tensor weight = scale.defined() ? scaled_weight(scale) : Tensor();
  const IValue& old_bias = *constant_of(node_->input(bias_input));
  Tensor bias = old_bias.is_none() ? Tensor() : cast(old_bias.to_tensor(), DType::Double);
  if (bias.defined() && scale.defined()) bias = bias * scale;
  if (shift.defined()) bias = bias.defined() ? bias + shift : shift;
  if (bias.defined()) bias = clone(cast(bias, dtype()));
  if ((weight.defined() && !is_finite(weight)) || (bias.defined() && !is_finite(bias))) return false;

  const GraphBuilder builder(node_);
  if (weight.defined()) node_->replace_input(weight_input, builder.constant(weight));
  if (bias.defined()) node_->replace_input(bias_input, builder.constant(bias));
  return true;
}

}  // namespace relight
