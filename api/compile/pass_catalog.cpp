#include "api/compile/pass_catalog.h"

#include <algorithm>
#include <numeric>

#include "backends/codegen/lowerings.h"
#include "passes/inference/optimize_for_inference.h"
#include "passes/libraries/library_pipeline.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

/// Whether `graph` is straight, pure and fully shaped, as the lowering passes need.
bool is_region(const Graph& graph) {
  const auto is_shaped = [](const Value* value) { return value->type()->is_shaped(); };
  const auto fits = [&](const JitNode* node) {
    if (node->is_a(prim::constant) || node->is_a(prim::list_construct))
      return !node->output()->type()->is(TypeKind::Tensor) || is_shaped(node->output());
    if (node->is_a(prim::check)) return true;
    const Operator* op = operator_of(*node);
    const bool is_pure = op ? op->kind != OperatorKind::Builtin && !op->schema.is_mutable()
                            : node->blocks().empty() && !node->is_unresolved();
    return is_pure && !node->outputs().empty() && std::ranges::all_of(node->outputs(), is_shaped);
  };
  return std::ranges::all_of(graph.inputs(), is_shaped) && std::ranges::all_of(graph.outputs(), is_shaped) &&
         std::ranges::all_of(graph.block().nodes(), fits);
}

/// The fewest insertions, deletions and replacements that turn `typed` into some part of `name`, so that an
/// abbreviation is near too.
size_t distance(std::string_view typed, std::string_view name) {
  std::vector<size_t> row(name.size() + 1);
  for (const char c : typed) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i)
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (c == name[i - 1] ? 0 : 1)}));
  }
  return std::ranges::min(row);
}

}  // namespace

PassCatalog::PassCatalog() {
  for (const Purpose purpose : {Purpose::Interpreting, Purpose::Saving, Purpose::Compiling})
    add(inference_pipeline(purpose), false);
  add(library_pipeline(target_, cache_in(workspace_)), true);  // It has all passes of the lowering pipeline.
}

void PassCatalog::add(const Pipeline& pipeline, bool needs_region) {
  for (const Pass& pass : pipeline) {
    if (pass.run) entries_.emplace(pass.name, Entry{pass, needs_region});
    add(pass.group, needs_region);
  }
}

std::vector<std::string> PassCatalog::names() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

Pipeline PassCatalog::pipeline_of(const std::vector<std::string>& names, const Unit& unit) const {
  Pipeline pipeline;
  for (const std::string& name : names) {
    const auto entry = entries_.find(name);
    if (entry == entries_.end()) {
      const std::string nearest =
          std::ranges::min(this->names(), {}, [&](const std::string& known) { return distance(name, known); });
      fail(ErrorKind::Usage, "there is no pass '{}'; did you mean '{}'? `relight opt --list-passes` shows all", name,
           nearest);
    }
    if (entry->second.needs_region &&
        !std::ranges::all_of(unit.graphs, [](const Graph* graph) { return is_region(*graph); })) {
      fail(ErrorKind::Usage,
           "{} needs a captured region: a graph without control flow or writes, whose tensors all have sizes", name);
    }
    pipeline.push_back(entry->second.pass);
  }
  return pipeline;
}

}  // namespace relight
