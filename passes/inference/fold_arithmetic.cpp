#include "passes/inference/fold_arithmetic.h"

#include "passes/analysis/affine_layer.h"
#include "passes/analysis/known_rank.h"
#include "passes/calls.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// `constant` as a double vector over the channels of `layer`, or undefined if it is more than that.
Tensor per_channel(const IValue& constant, const AffineLayer& layer) {
  const Tensor tensor = constant.is_tensor() ? constant.to_tensor()
                                             : Tensor::scalar(constant.to_scalar(), constant.to_scalar().exact_dtype());
  const int64_t channel_dim = tensor.dim() - layer.spatial_rank() - 1;
  const bool keeps_type = tensor.dim() == 0 ? !is_complex(tensor.dtype()) : tensor.dtype() == layer.dtype();
  const bool keeps_rank = channel_dim <= 0 || tensor.dim() <= known_rank(*layer.output());
  const bool is_along_channels =
      channel_dim >= 0 && tensor.size(channel_dim) == layer.channels() && tensor.numel() == layer.channels();
  if (!keeps_type || !keeps_rank || (tensor.numel() != 1 && !is_along_channels)) return {};
  return contiguous(expand(reshape(cast(tensor, DType::Double), {tensor.numel()}), {layer.channels()}));
}

/// What an operator does to each channel. An undefined part does nothing.
struct Affine {
  Tensor scale;
  Tensor shift;
};

/// The effect of `name(a, b, alpha)` on its operand number `side`, if the other is `constant`.
std::optional<Affine> effect_of(std::string_view name, size_t side, const Tensor& constant, double alpha) {
  if (name == "mul") return Affine{.scale = constant};
  if (name == "div") return side == 0 ? std::optional(Affine{.scale = 1 / constant}) : std::nullopt;
  const double factor = name == "sub" ? -alpha : alpha;
  if (side == 0) return Affine{.shift = constant * factor};
  return Affine{factor == 1 ? Tensor() : full(constant.sizes(), factor, DType::Double), constant};
}

bool fold(JitNode& node, std::string_view name, size_t side, const AliasAnalysis& aliases) {
  const IValue* constant = fixed_value(node.input(1 - side), aliases);
  const std::optional<AffineLayer> layer =
      constant ? AffineLayer::before(node, *node.input(side), aliases) : std::nullopt;
  if (!layer) return false;
  const IValue one = 1;
  const IValue* alpha = node.inputs().size() > 2 ? constant_argument(node, "alpha") : &one;
  const bool is_real = alpha && (alpha->is(IValue::Kind::Int) || alpha->is(IValue::Kind::Float));
  const Tensor vector = is_real ? per_channel(*constant, *layer) : Tensor();
  if (!vector.defined()) return false;
  const std::optional<Affine> effect = effect_of(name, side, vector, alpha->to_scalar().to_double());
  if (!effect || (effect->scale.defined() && layer->shares_weight()) || !layer->absorb(effect->scale, effect->shift))
    return false;
  replace_node(node, {layer->output()});
  return true;
}

}  // namespace

bool fold_arithmetic(Graph& graph) {
  const AliasAnalysis aliases(graph);
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) {
    const Operator* op = operator_of(*node);
    if (!op || node->kind().space() != "aten") return;
    const std::string_view name = (op->pure_variant ? op->pure_variant : op)->schema.name.name();
    if (name != "add" && name != "sub" && name != "mul" && name != "div") return;
    const bool is_pure = !op->schema.is_mutable();
    if (!is_pure && !op->schema.arguments[0].is_written()) return;
    has_changed |= fold(*node, name, 0, aliases) || (is_pure && fold(*node, name, 1, aliases));
  });
  return has_changed;
}

}  // namespace relight
