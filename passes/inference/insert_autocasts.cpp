#include "passes/inference/insert_autocasts.h"

#include <algorithm>

#include "passes/calls.h"
#include "runtime/dispatch/boxing.h"

namespace relight {
namespace {

bool enters(const JitNode& node) { return primitive_of(node) == Primitive::EnterAutocast; }

/// The nodes from `enter` to its exit, with those in their blocks.
std::vector<JitNode*> scope_of(JitNode& enter) {
  std::vector<JitNode*> nodes;
  const auto& exits = enter.output()->uses();
  if (exits.size() != 1 || exits[0].user->owner() != enter.owner()) return nodes;
  for (JitNode* node = &enter; node != exits[0].user->next(); node = node->next()) {
    nodes.push_back(node);
    for (const Block* block : node->blocks()) for_each_node(*block, [&](JitNode* inner) { nodes.push_back(inner); });
  }
  return nodes;
}

bool is_settled(const JitNode* node) {
  if (enters(*node)) return std::ranges::all_of(node->inputs(), [](const Value* input) { return constant_of(input); });
  return !node->is_a(prim::call_method) && !node->is_a(prim::call_function);
}

void convert_arguments(JitNode& call, DType dtype) {
  const CastPolicy policy = operator_of(call)->traits.cast_policy;
  const GraphBuilder builder(&call);
  for (size_t i = 0; policy != CastPolicy::Keep && i < call.inputs().size(); ++i) {
    if (!call.input(i)->type()->is(TypeKind::Tensor)) continue;
    Values arguments{call.input(i), builder.constant(false), builder.constant(true)};
    if (policy == CastPolicy::Reduce) arguments.insert(arguments.end(), 2, builder.constant(dtype));
    const char* name =
        policy == CastPolicy::Reduce ? "aten::_autocast_to_reduced_precision" : "aten::_autocast_to_full_precision";
    call.replace_input(i, emit_operator(builder, name, {arguments}));
  }
}

void dissolve(const std::vector<JitNode*>& scope) {
  std::vector<std::optional<DType>> dtypes{std::nullopt};
  for (JitNode* node : scope) {
    if (enters(*node)) {
      const DType dtype = unbox<std::optional<DType>>(*constant_argument(*node, "dtype")).value_or(DType::BFloat16);
      const std::optional<DType> own =
          constant_argument(*node, "enabled")->to_bool() ? std::optional(dtype) : std::nullopt;
      dtypes.push_back(constant_argument(*node, "device")->to_str() == "cpu" ? own : dtypes.back());
    } else if (primitive_of(*node) == Primitive::ExitAutocast) {
      JitNode* enter = node->input()->node();
      node->destroy();
      enter->destroy();
      dtypes.pop_back();
    } else if (calls(*node, "aten::is_autocast_cpu_enabled")) {
      replace_node(*node, {GraphBuilder(node).constant(dtypes.back().has_value())});
    } else if (const std::optional<DType> dtype = dtypes.back(); dtype && node->schema()) {
      convert_arguments(*node, *dtype);
    }
  }
}

bool dissolve_outermost(const Block& block) {
  bool has_changed = false;
  for (JitNode* node = block.param_node()->next(); node != block.return_node();) {
    const std::vector<JitNode*> scope = enters(*node) ? scope_of(*node) : std::vector<JitNode*>();
    for (const Block* inner : node->blocks()) has_changed |= dissolve_outermost(*inner);
    node = (scope.empty() ? node : scope.back())->next();
    if (scope.empty() || !std::ranges::all_of(scope, is_settled)) continue;
    dissolve(scope);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace

bool insert_autocasts(Graph& graph) { return dissolve_outermost(graph.block()); }

}  // namespace relight
