#include "passes/lowering/chain_products.h"

#include "passes/lowering/captured_nodes.h"
#include "runtime/plan/kernel_rows.h"

namespace relight {
namespace {

/// Whether `value` is all that is ever read of the result of `kernel`, and is read once.
bool is_only_reading(const Value* value, const JitNode& kernel) {
  while (value->uses().size() == 1 && value->node()->is_a(prim::view) && is_same(value->node()->size(attr::offset), 0))
    value = value->node()->input();
  return value == kernel.output() && value->uses().size() == 1;
}

bool have_same_rows(const RowShape& a, const RowShape& b) {
  return a.is_packed && b.is_packed &&
         is_same(Dims{a.images, a.lines, a.width, a.row_bytes}, Dims{b.images, b.lines, b.width, b.row_bytes});
}

bool should_feed(const JitNode& producer, const JitNode& consumer) {
  if (updated_by(producer) || lane_of(producer) >= 0 || lane_of(consumer) >= 0) return false;
  const std::optional<KernelRows> first = KernelRows::of(producer);
  const std::optional<KernelRows> second = first ? KernelRows::of(consumer) : std::nullopt;
  if (!second || !is_only_reading(KernelRows::input_of(consumer), producer)) return false;
  const int64_t narrowest = std::min(first->input.bytes().hint(), second->result.bytes().hint());
  return have_same_rows(first->result, second->input) && first->result.bytes().hint() > narrowest;
}

}  // namespace

bool chain_products(Graph& graph, const Target& target) {
  if (!target.runs_bands()) return false;
  bool has_changed = false;
  JitNode* producer = nullptr;
  for (JitNode* node : graph.block().nodes()) {
    if (node->is_a(prim::view) || node->is_a(prim::constant) || node->is_a(prim::empty)) continue;
    if (producer && node->is_a(prim::kernel) && should_feed(*producer, *node)) {
      producer->i_(attr::feeds_next, 1);
      has_changed = true;
    }
    producer = node->is_a(prim::kernel) ? node : nullptr;
  }
  return has_changed;
}

}  // namespace relight
