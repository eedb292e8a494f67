#include "passes/lowering/attention/fold_widening.h"

#include "ir/types/dtype_traits.h"
#include "passes/lowering/captured_nodes.h"
#include "runtime/ops/nn/attention_parts.h"
#include "runtime/ops/nn/fused_attention.h"

namespace relight {
namespace {

constexpr size_t key_input = 1;
constexpr size_t value_input = 2;
constexpr size_t bias_input = 3;

/// The inputs of `node` that may have half precision, and for which that is faster than a copy.
std::vector<size_t> narrow_inputs(const JitNode& node) {
  constexpr int64_t few_queries = 16;
  if (attention_parts_of(node)) return {key_input, value_input};
  const std::optional<FusedAttentionNode> fused = FusedAttentionNode::of(node);
  if (!fused) return {};
  std::vector<size_t> inputs;
  if (geometry_of(fused->attention.query).sizes.end()[-2].hint() <= few_queries) inputs = {key_input, value_input};
  if (fused->attention.bias) inputs.push_back(bias_input);
  return inputs;
}

/// Where the elements of `value` lie in half precision, if it views a copy of such as floats.
std::optional<Placement> narrow_source(Value* value) {
  const Placement wide = placement_of(value);
  const JitNode& copy = *wide.base->node();
  if (primitive_of(copy) != Primitive::Copy) return std::nullopt;
  const DType dtype = copy.input()->type()->dtype();
  if (dtype == value->type()->dtype() || compute_type(dtype) != value->type()->dtype()) return std::nullopt;
  const Placement narrow = placement_of(copy.input());
  const std::optional<Geometry> view = try_remap(wide.geometry, geometry_of(wide.base), narrow.geometry);
  return view ? std::optional(Placement{narrow.base, *view}) : std::nullopt;
}

}  // namespace

bool fold_widening(Graph& graph) {
  bool has_changed = false;
  for (JitNode* node : graph.block().nodes()) {
    for (const size_t input : narrow_inputs(*node)) {
      const std::optional<Placement> source = narrow_source(node->input(input));
      if (!source || (is_float8(source->base->type()->dtype()) && !attention_parts_of(*node))) continue;
      node->replace_input(input, emit_view(GraphBuilder(node), source->base, source->geometry));
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace relight
