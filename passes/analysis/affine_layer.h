#pragma once

#include <optional>

#include "passes/analysis/alias_analysis.h"
#include "passes/analysis/layer_node.h"

namespace relight {

/// A convolution or a linear layer with constant weights, which can take over a scale and a shift of each channel.
class AffineLayer {
 public:
  /// The layer that computes `value`, if its weights are float or double, and if `reader`, in the same block, is all
  /// that reads the elements of `value`.
  static std::optional<AffineLayer> before(const JitNode& reader, const Value& value, const AliasAnalysis& aliases);

  Value* output() const { return layer_.node().output(); }
  DType dtype() const { return weight_.dtype(); }
  int64_t channels() const { return weight_.size(is_transposed() ? 1 : 0) * (is_transposed() ? groups_ : 1); }
  /// How many dimensions of the result follow its channels.
  int64_t spatial_rank() const { return weight_.dim() - 2; }
  /// Whether other nodes read the weight too, so that scaling it would add a copy.
  bool shares_weight() const;

  /// Makes the result `result * scale + shift`. Both are double vectors with an element for each channel, and either
  /// may be undefined. Returns false, having changed nothing, if a new weight would not be finite.
  bool absorb(const Tensor& scale, const Tensor& shift) const;

 private:
  AffineLayer(LayerNode layer, Tensor weight, int64_t groups)
      : layer_(layer), weight_(std::move(weight)), groups_(groups) {}

  bool is_transposed() const { return groups_ > 0; }
  Tensor scaled_weight(const Tensor& scale) const;

  LayerNode layer_;
  Tensor weight_;
  /// The number of groups of a transposed convolution, whose weight has a group's channels second. Other layers have 0.
  int64_t groups_;
};

/// The value of a constant that nothing writes, or null.
const IValue* fixed_value(const Value* value, const AliasAnalysis& aliases);

}  // namespace relight
