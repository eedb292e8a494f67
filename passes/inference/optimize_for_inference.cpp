#include "passes/inference/optimize_for_inference.h"

#include <algorithm>
#include <unordered_set>

#include "ir/budget.h"
#include "ir/graph/reach.h"
#include "passes/cleanup/fold_constants.h"
#include "passes/cleanup/merge_duplicates.h"
#include "passes/cleanup/remove_dead_code.h"
#include "passes/cleanup/simplify.h"
#include "passes/inference/dissolve_lists.h"
#include "passes/inference/dissolve_tuples.h"
#include "passes/inference/fold_arithmetic.h"
#include "passes/inference/fold_batch_norm.h"
#include "passes/inference/fold_transposes.h"
#include "passes/inference/freeze_attributes.h"
#include "passes/inference/fuse_dequantization.h"
#include "passes/inference/inline_calls.h"
#include "passes/inference/insert_autocasts.h"
#include "passes/inference/merge_linears.h"
#include "passes/inference/pool_constants.h"
#include "passes/inference/remove_mutation.h"
#include "passes/inference/resolve_interfaces.h"
#include "passes/loops/hoist_invariants.h"
#include "passes/loops/hoist_projections.h"
#include "passes/loops/index_sequences.h"
#include "passes/loops/unroll_loops.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

/// Whether equal calls in `graph` may differ in their gradients: it differentiates, and has a `no_grad` block.
bool switches_gradients(const Graph& graph) {
  static const Symbol switch_symbol("aten::set_grad_enabled");
  bool differentiates = false;
  bool switches = false;
  for_each_node(graph.block(), [&](const JitNode* node) {
    differentiates = differentiates || (node->schema() && operator_of(*node)->traits.reads_history);
    switches = switches || node->is_a(switch_symbol);
  });
  return differentiates && switches;
}

/// A pass that merges or moves calls, and so could carry one across the border of a `no_grad` block.
Pass merging(std::string name, bool (*pass)(Graph&)) {
  return {std::move(name),
          std::function<bool(Graph&)>([pass](Graph& graph) { return !switches_gradients(graph) && pass(graph); })};
}

}  // namespace

Pipeline inference_pipeline(Purpose purpose) {
  // PyTorch drops unused calls from a saved model in any case. One that runs here must fail wherever level 0 does.
  const Pass sweep = purpose == Purpose::Saving ? Pass("remove_dead_code", remove_dead_code)
                                                : Pass("remove_dead_values", remove_dead_values);
  // Folding `training` removes writes, which lets more freeze; a resolved interface lets more inline.
  Pipeline cleanup{
      {"inline_calls", inline_calls},         {"freeze_attributes", freeze_attributes},
      {"insert_autocasts", insert_autocasts},  // Before any call is folded or merged.
      {"fold_constants", fold_constants},     {"dissolve_tuples", dissolve_tuples},
      merging("simplify", simplify),          sweep,
  };
  if (purpose != Purpose::Saving) {
    cleanup.push_back(merging("remove_mutation", remove_mutation));  // Once the branches around a write are gone.
    cleanup.emplace_back("resolve_interfaces", resolve_interfaces);
  }
  if (purpose == Purpose::Compiling) {
    // Folding would turn the integer weights into floats.
    cleanup.insert(std::ranges::find(cleanup, "fold_constants", &Pass::name),
                   {"fuse_dequantization", fuse_dequantization});
    return {
        until_stable(cleanup),
        merging("merge_duplicates", merge_duplicates),
        // A loop whose count is variable is not unrolled, so capture sees only one trip of it.
        {"index_sequences", index_sequences},
        merging("hoist_projections", hoist_projections),
        merging("hoist_invariants", hoist_invariants),
    };
  }

  cleanup.emplace_back("unroll_loops", unroll_loops);      // Trip counts come from folding, and trip numbers feed it.
  cleanup.emplace_back("dissolve_lists", dissolve_lists);  // Those that an unrolled loop filled, above all.
  return {
      until_stable(cleanup),
      merging("fold_transposes", fold_transposes),    // It makes linear layers, for the passes below.
      merging("merge_duplicates", merge_duplicates),  // A shared weight becomes one value with several uses.
      merging("hoist_invariants", hoist_invariants),
      until_stable({
          merging("fold_batch_norm", fold_batch_norm),
          merging("fold_arithmetic", fold_arithmetic),
      }),
      merging("merge_linears", merge_linears),  // After folding, which needs each layer's own result.
      sweep,                                    // Frees the old weights, before all are read.
      {"pool_constants", pool_constants},
      merging("merge_duplicates", merge_duplicates),
  };
}

std::vector<std::string> callable_methods(const Module& module) {
  std::vector<std::string> names;
  for (const Function* method : module.type().methods()) {
    if (!is_pickling_method(method->name())) names.push_back(method->name());
  }
  return names;
}

ModuleCopy::ModuleCopy(const Module& original, const std::vector<std::string>& methods)
    : module{std::make_shared<Object>(*original.self), original.units}, unit{.self = original.self} {
  const auto functions = std::make_shared<CompilationUnit>();
  const std::shared_ptr<ClassType> type = original.type().clone();
  for (const std::string& name : methods) {
    const Function& method = original.type().method(name);
    if (type->find_method(name) != &method) continue;  // It is named twice.
    type->set_method(functions->emplace_back(method.qualified_name(), method.schema(), method.graph().clone()));
    unit.graphs.push_back(&functions->back().graph());
  }
  module.self->type = type;
  module.units.push_back(functions);
}

void run_within_limits(const Pipeline& pipeline, const Unit& unit, const PipelineOptions& options) {
  if (pipeline.empty()) return;
  check_inlining(unit.graphs);
  std::unordered_set<const Storage*> weights;
  int64_t bytes = Limits::current().folded_bytes;
  const auto count = [&](const IValue& value) {
    const Storage* storage = value.is_tensor() ? value.to_tensor().storage().get() : nullptr;
    if (storage && storage->has_data() && weights.insert(storage).second)
      bytes += Limits::folded_per_weight * storage->bytes();
  };
  if (unit.self) for_each_value(unit.self, count);
  for (const Graph* graph : unit.graphs) {
    for_each_node(graph->block(), [&](const JitNode* node) {
      if (const IValue* value = node->is_a(prim::constant) ? constant_of(node->output()) : nullptr) count(*value);
    });
  }
  Budget budget({.bytes = bytes, .byte_limit = &Limits::folded_bytes});
  const BudgetScope scope(&budget);
  run_pipeline(pipeline, unit, options);
}

Module optimize_for_inference(const Module& module, const std::vector<std::string>& other_methods,
                              const Pipeline& pipeline, const PipelineOptions& options) {
  std::vector<std::string> methods = other_methods;
  if (module.type().find_method("forward")) methods.emplace_back("forward");
  const ModuleCopy copy(module, methods);
  run_within_limits(pipeline, copy.unit, options);
  return copy.module;
}

}  // namespace relight
