#include "passes/inference/merge_linears.h"

#include <map>

#include "passes/analysis/affine_layer.h"
#include "passes/calls.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Siblings = std::vector<LayerNode>;

const Tensor& weight_of(const LayerNode& linear) { return constant_of(linear.weight())->to_tensor(); }

bool can_merge(const LayerNode& layer, const AliasAnalysis& aliases) {
  if (!layer.is_linear() || aliases.may_be_written(layer.input())) return false;
  const IValue* bias = fixed_value(layer.bias(), aliases);
  if (!bias || !fixed_value(layer.weight(), aliases) || layer.weight()->uses().size() > 1) return false;
  const Tensor& weight = weight_of(layer);
  return weight.dim() == 2 && (bias->is_none() || (bias->to_tensor().dtype() == weight.dtype() &&
                                                   bias->to_tensor().sizes() == Dims{weight.size(0)}));
}

/// Returns the groups in the order of their first members.
std::vector<Siblings> find_siblings(const Graph& graph) {
  const AliasAnalysis aliases(graph);
  std::map<std::tuple<const Block*, const Value*, DType, int64_t>, size_t> numbers;
  std::vector<Siblings> groups;
  for_each_node(graph.block(), [&](JitNode* node) {
    const std::optional<LayerNode> layer = LayerNode::of(*node);
    if (!layer || !can_merge(*layer, aliases)) return;
    const Tensor& weight = weight_of(*layer);
    const auto [entry, is_new] =
        numbers.try_emplace({node->owner(), node->input(), weight.dtype(), weight.size(1)}, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(*layer);
  });
  std::erase_if(groups, [](const Siblings& group) { return group.size() < 2; });
  return groups;
}

void merge(const Siblings& siblings) {
  Tensors weights;
  Tensors biases;
  bool has_bias = false;
  for (const LayerNode& linear : siblings) {
    const Tensor& weight = weights.emplace_back(weight_of(linear));
    const IValue& bias = *constant_of(linear.bias());
    biases.push_back(bias.is_none() ? full(Dims{weight.size(0)}, 0, weight.dtype()) : bias.to_tensor());
    has_bias |= !bias.is_none();
  }
  const GraphBuilder first(&siblings[0].node());
  Value* weight = first.constant(cat(weights, 0));
  Value* bias = first.constant(has_bias ? cat(biases, 0) : Tensor());
  Value* merged = emit_operator(first, "aten::linear", {{siblings[0].input(), weight, bias}});

  int64_t start = 0;
  for (const LayerNode& linear : siblings) {
    const GraphBuilder builder(&linear.node());
    const int64_t width = weight_of(linear).size(0);
    const Values window{merged, builder.constant(-1), builder.constant(start), builder.constant(width)};
    Value* part = emit_operator(builder, "aten::narrow", {window});
    Value* dense = builder.constant(static_cast<int64_t>(MemoryFormat::Contiguous));
    replace_node(linear.node(), {emit_operator(builder, "aten::clone", {{part}, {{"memory_format", dense}}})});
    start += width;
  }
}

}  // namespace

bool merge_linears(Graph& graph) {
  const std::vector<Siblings> groups = find_siblings(graph);
  for (const Siblings& siblings : groups) merge(siblings);
  return !groups.empty();
}

}  // namespace relight
