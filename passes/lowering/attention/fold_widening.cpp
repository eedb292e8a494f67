#include "passes/lowering/attention/fold_widening.h"

#include "passes/lowering/captured_nodes.h"
#include "runtime/ops/nn/attention_parts.h"

namespace relight {
namespace {

constexpr size_t key_input = 1;
constexpr size_t value_input = 2;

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
    if (!attention_parts_of(*node)) continue;
    for (const size_t input : {key_input, value_input}) {
      const std::optional<Placement> source = narrow_source(node->input(input));
      if (!source) continue;
      node->replace_input(input, emit_view(GraphBuilder(node), source->base, source->geometry));
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace relight
