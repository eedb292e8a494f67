#pragma once

#include "passes/calls.h"

namespace relight {

/// A node that calls one of PyTorch's convolutions or `aten::linear`, which all start with `input, weight, bias`.
class LayerNode {
 public:
  static std::optional<LayerNode> of(JitNode& node) {
    const Operator* op = operator_of(node);
    const Products products = op && op->kind == OperatorKind::Composite ? op->traits.products : Products::None;
    const bool is_layer = products == Products::Convolution || products == Products::TransposedConvolution ||
                          products == Products::GeneralConvolution || calls(node, "aten::linear");
    return is_layer ? std::optional(LayerNode(node, products)) : std::nullopt;
  }

  JitNode& node() const { return *node_; }
  Value* input() const { return node_->input(); }
  Value* weight() const { return node_->input(weight_position); }
  Value* bias() const { return node_->input(bias_position); }
  void set_weight(Value* weight) const { node_->replace_input(weight_position, weight); }
  void set_bias(Value* bias) const { node_->replace_input(bias_position, bias); }

  bool is_linear() const { return products_ == Products::Matrix; }
  /// Whether it is a convolution that refuses an input without a batch dimension.
  bool needs_batch() const { return products_ == Products::GeneralConvolution; }
  /// Returns nothing if that is decided only when the model runs.
  std::optional<bool> is_transposed() const {
    if (products_ != Products::GeneralConvolution) return products_ == Products::TransposedConvolution;
    const IValue* flag = constant_argument(*node_, "transposed");
    return flag ? std::optional(flag->to_bool()) : std::nullopt;
  }
  /// The number of a convolution's groups, if that is a constant.
  std::optional<int64_t> groups() const {
    const IValue* count = constant_argument(*node_, "groups");
    return count ? std::optional(count->to_int()) : std::nullopt;
  }

 private:
  static constexpr size_t weight_position = 1;
  static constexpr size_t bias_position = 2;

  LayerNode(JitNode& node, Products products) : node_(&node), products_(products) {}

  JitNode* node_;
  Products products_;
};

}  // namespace relight
