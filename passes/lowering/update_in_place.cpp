#include "passes/lowering/update_in_place.h"

#include <algorithm>
#include <ranges>

#include "passes/lowering/captured_nodes.h"
#include "passes/lowering/fuse_kernels.h"
#include "runtime/ops/indexing/update.h"
#include "runtime/plan/update_kernel.h"

namespace relight {
namespace {

struct Update {
  JitNode* kernel;
  UpdateNode operands;
};

std::vector<Update> find_updates(const Graph& graph) {
  std::vector<Update> updates;
  for (JitNode* node : graph.block().nodes()) {
    if (!node->is_a(prim::kernel) || is_undoable(*node)) continue;
    if (const auto operands = UpdateNode::of({*node->g(attr::body)->outputs()[0]->node(), node}))
      updates.push_back({node, *operands});
  }
  return updates;
}

/// Whether a node does nothing when the plan runs.
bool is_passive(const JitNode& node) {
  return node.is_a(prim::view) || node.is_a(prim::list_construct) || node.is_a(prim::check);
}

/// What depends on a tensor's memory.
struct Readers {
  explicit Readers(const Value& tensor) { add(tensor); }

  void add(const Value& value) {
    for (const Use& use : value.uses()) {
      if (!is_passive(*use.user)) steps.push_back(use);
      if (is_passive(*use.user)) passive.push_back(use.user);
      if (is_passive(*use.user) && !use.user->outputs().empty()) add(*use.user->output());
    }
  }

  std::vector<Use> steps;
  std::vector<JitNode*> passive;
};

/// The position of each node, by its id.
std::vector<size_t> number_nodes(const Graph& graph) {
  std::vector<size_t> positions(graph.node_count(), SIZE_MAX);
  for (size_t position = 0; const JitNode* node : graph.block().nodes()) positions[node->id()] = position++;
  return positions;
}

/// Moves each update, with its views, down to the first step that reads its result.
void delay(const Graph& graph, std::span<const Update> updates) {
  for (const Update& update : std::views::reverse(updates)) {
    const Readers readers(*update.kernel->output());
    std::vector<JitNode*> moved{update.kernel};
    JitNode* node = update.kernel->next();
    for (; node != graph.block().return_node() && !std::ranges::count(readers.steps, node, &Use::user);
         node = node->next()) {
      if (std::ranges::count(readers.passive, node) > 0) moved.push_back(node);
    }
    for (JitNode* each : moved) each->insert_before(node);
  }
}

/// The same tensor or list, in which all that lies in the memory of `base` is a copy that `early` makes.
Value* preserved(Value* value, const Value* base, const GraphBuilder& early, const GraphBuilder& late) {
  if (value->node()->is_a(prim::list_construct)) {
    Values items;
    for (Value* item : value->node()->inputs()) items.push_back(preserved(item, base, early, late));
    return late.list(value->type()->element(), items);
  }
  if (!value->type()->is_shaped() || placement_of(value).base != base) return value;
  const auto [memory, geometry] = placement_of(value);
  const Geometry span = Geometry::contiguous({geometry.span()});
  Value* const elements = emit_view(early, memory, {span.sizes, span.strides, geometry.offset});
  Value* const copy = emit_copy(early, elements, Type::tensor(value->type()->dtype(), span));
  return emit_view(early, copy, {geometry.sizes, geometry.strides});
}

/// Gives copies to the steps that would read the old elements too late. Returns whether there were any.
bool preserve_old_elements(const Update& update, const std::vector<size_t>& positions) {
  const Value* const old = placement_of(update.operands.self).base;
  bool has_copied = false;
  for (const auto [step, index] : Readers(*old).steps) {
    const bool is_earlier = step->id() >= positions.size() || positions[step->id()] < positions[update.kernel->id()];
    if (is_earlier || (step == update.kernel && index == 0)) continue;
    step->replace_input(index, preserved(step->input(index), old, GraphBuilder(update.kernel), GraphBuilder(step)));
    has_copied = true;
  }
  return has_copied;
}

void make_undoable(const Update& update, const GraphBuilder& at_end) {
  const Type& source = *update.operands.source->type();
  const TypePtr room = Type::tensor(source.dtype(), Geometry::contiguous(source.geometry().sizes));
  Value* const saved = GraphBuilder(update.kernel).value(prim::empty, {}, room);
  update.kernel->i_(attr::in_place, 1)->i_(attr::undoable, 1)->add_input(saved);
  update.kernel->add_input(update.operands.self);
  // Any later step may fail, so what undoing needs stays in memory to the end.
  at_end.node(prim::check, {saved});
  if (update.operands.starts) at_end.node(prim::check, {update.operands.starts});
}

}  // namespace

bool update_in_place(Graph& graph, const Target& target) {
  const std::vector<Update> updates = find_updates(graph);
  if (updates.empty()) return false;
  delay(graph, updates);
  const std::vector<size_t> positions = number_nodes(graph);
  bool has_copies = false;
  for (const Update& update : updates) has_copies |= preserve_old_elements(update, positions);
  if (has_copies) fuse_kernels(graph, target);
  for (const Update& update : find_updates(graph)) make_undoable(update, GraphBuilder(graph.block()));
  return true;
}

}  // namespace relight
