#include "passes/inference/fold_batch_norm.h"

#include <algorithm>

#include "passes/analysis/affine_layer.h"
#include "passes/analysis/known_rank.h"
#include "passes/calls.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

bool fold(JitNode& norm, const AliasAnalysis& aliases) {
  const std::optional<AffineLayer> layer = AffineLayer::before(norm, *norm.input(), aliases);
  if (!layer || known_rank(*norm.input()) != layer->spatial_rank() + 2) return false;
  const Dims channels{layer->channels()};
  const auto fits = [&](const Value* argument) {
    const IValue* value = fixed_value(argument, aliases);
    return value && (!value->is_tensor() ||
                     (value->to_tensor().sizes() == channels && value->to_tensor().dtype() == layer->dtype()));
  };
  if (!std::all_of(norm.inputs().begin() + 1, norm.inputs().end(), fits)) return false;

  const auto parameter = [&](const char* name, double if_none) {
    const IValue& value = *constant_argument(norm, name);
    return value.is_none() ? full(channels, if_none, DType::Double) : cast(value.to_tensor(), DType::Double);
  };
  const Tensor scale =
      parameter("weight", 1) * rsqrt(parameter("running_var", NAN) + constant_argument(norm, "eps")->to_double());
  if (!layer->absorb(scale, parameter("bias", 0) - parameter("running_mean", NAN) * scale)) return false;
  replace_node(norm, {layer->output()});
  return true;
}

}  // namespace

bool fold_batch_norm(Graph& graph) {
  const AliasAnalysis aliases(graph);
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) {
    if (calls(*node, "aten::batch_norm") && !has_side_effects(*node)) has_changed |= fold(*node, aliases);
  });
  return has_changed;
}

}  // namespace relight
