#include "passes/inference/merge_linears.h"

#include <map>

#include "passes/analysis/affine_layer.h"
#include "passes/calls.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Siblings = std::vector<JitNode*>;

const Tensor& weight_of(const JitNode& linear) { return constant_of(linear.input(1))->to_tensor(); }

bool can_merge(const JitNode& node, const AliasAnalysis& aliases) {
  if (!calls(node, "aten::linear") || aliases.may_be_written(node.input())) return false;
  const IValue* bias = fixed_value(node.input(2), aliases);
  if (!bias || !fixed_value(node.input(1), aliases) || node.input(1)->uses().size() > 1) return false;
  const Tensor& weight = weight_of(node);
  return weight.dim() == 2 && (bias->is_none() || (bias->to_tensor().dtype() == weight.dtype() &&
                                                   bias->to_tensor().sizes() == Dims{weight.size(0)}));
}

/// In the order of their first members.
std::vector<Siblings> find_siblings(const Graph& graph) {
  const AliasAnalysis aliases(graph);
  std::map<std::tuple<const Block*, const Value*, DType, int64_t>, size_t> numbers;
  std::vector<Siblings> groups;
  for_each_node(graph.block(), [&](JitNode* node) {
    if (!can_merge(*node, aliases)) return;
    const Tensor& weight = weight_of(*node);
    const auto [entry, is_new] =
        numbers.try_emplace({node->owner(), node->input(), weight.dtype(), weight.size(1)}, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(node);
  });
  std::erase_if(groups, [](const Siblings& group) { return group.size() < 2; });
  return groups;
}

void merge(const Siblings& siblings) {
  Tensors weights;
  Tensors biases;
  bool has_bias = false;
  for (const JitNode* linear : siblings) {
    const Tensor& weight = weights.emplace_back(weight_of(*linear));
    const IValue& bias = *constant_of(linear->input(2));
    biases.push_back(bias.is_none() ? full(Dims{weight.size(0)}, 0, weight.dtype()) : bias.to_tensor());
    has_bias |= !bias.is_none();
  }
  const GraphBuilder first(siblings[0]);
  Value* weight = first.constant(cat(weights, 0));
  Value* bias = first.constant(has_bias ? cat(biases, 0) : Tensor());
  Value* merged = emit_operator(first, "aten::linear", {{siblings[0]->input(), weight, bias}});

  int64_t start = 0;
  for (JitNode* linear : siblings) {
    const GraphBuilder builder(linear);
    const int64_t width = weight_of(*linear).size(0);
    const Values window{merged, builder.constant(-1), builder.constant(start), builder.constant(width)};
    Value* part = emit_operator(builder, "aten::narrow", {window});
    Value* dense = builder.constant(static_cast<int64_t>(MemoryFormat::Contiguous));
    replace_node(*linear, {emit_operator(builder, "aten::clone", {{part}, {{"memory_format", dense}}})});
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
