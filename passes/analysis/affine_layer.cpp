#include "passes/analysis/affine_layer.h"

#include <algorithm>

#include "passes/calls.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// The value for `AffineLayer::groups_`, or nothing if that is not known.
std::optional<int64_t> transposed_groups(const LayerNode& layer) {
  if (layer.is_transposed() == false) return 0;
  return layer.is_transposed() == true && layer.groups() > 0 ? layer.groups() : std::nullopt;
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
  const std::optional<LayerNode> source = LayerNode::of(*value.node());
  if (!source || value.node()->owner() != reader.owner()) return std::nullopt;
  const auto reads_elements = [](const Use& use) { return !calls(*use.user, "aten::dim"); };
  const IValue* weight = fixed_value(source->weight(), aliases);
  const IValue* bias = fixed_value(source->bias(), aliases);
  const std::optional<int64_t> groups = transposed_groups(*source);
  if (!weight || !bias || !groups || std::ranges::count_if(value.uses(), reads_elements) != 1) return std::nullopt;

  // A layer whose arguments do not fit stays, to report that if it is reached.
  const AffineLayer layer(*source, weight->to_tensor(), *groups);
  const bool is_precise = layer.dtype() == DType::Float || layer.dtype() == DType::Double;
  if (!is_precise || (source->is_linear() ? layer.spatial_rank() != 0 : layer.spatial_rank() <= 0)) return std::nullopt;
  if (layer.is_transposed() && layer.weight_.size(0) % *groups != 0) return std::nullopt;
  const bool bias_fits = bias->is_none() || (bias->to_tensor().dtype() == layer.dtype() &&
                                             bias->to_tensor().sizes() == Dims{layer.channels()});
  return bias_fits ? std::optional(layer) : std::nullopt;
}

bool AffineLayer::shares_weight() const { return layer_.weight()->uses().size() > 1; }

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
  const IValue& old_bias = *constant_of(layer_.bias());
  Tensor bias = old_bias.is_none() ? Tensor() : cast(old_bias.to_tensor(), DType::Double);
  if (bias.defined() && scale.defined()) bias = bias * scale;
  if (shift.defined()) bias = bias.defined() ? bias + shift : shift;
  if (bias.defined()) bias = clone(cast(bias, dtype()));
  if ((weight.defined() && !is_finite(weight)) || (bias.defined() && !is_finite(bias))) return false;

  const GraphBuilder builder(&layer_.node());
  if (weight.defined()) layer_.set_weight(builder.constant(weight));
  if (bias.defined()) layer_.set_bias(builder.constant(bias));
  return true;
}

}  // namespace relight
