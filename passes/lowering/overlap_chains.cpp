#include "passes/lowering/overlap_chains.h"

#include <algorithm>

#include "runtime/plan/update_kernel.h"

namespace relight {
namespace {

constexpr int64_t most_small_elements = 8192;
constexpr int64_t least_kernels = 16;

using Nodes = std::span<JitNode* const>;

/// An update of an input keeps its place, since no edge says that it follows the readers of the old elements.
bool is_kernel(const JitNode* node) { return node->is_a(prim::kernel) && !is_undoable(*node); }
bool is_compiled(const JitNode* node) { return is_kernel(node) || node->is_a(prim::recurrence); }

bool may_be_in_chain(const JitNode* node) {
  if (is_kernel(node)) return numel(node->sizes(attr::sizes)).hint() <= most_small_elements;
  return node->is_a(prim::view) || node->is_a(prim::constant) || node->is_a(prim::empty);
}

/// The recurrences, and the longest stretches of small kernels. Each of those starts with a kernel, since memory for a
/// lane must not be set aside while the other lane still counts as running.
std::vector<Nodes> find_chains(Nodes nodes) {
  const auto starts_chain = [](const JitNode* node) {
    return node->is_a(prim::recurrence) || (is_kernel(node) && may_be_in_chain(node));
  };
  std::vector<Nodes> chains;
  for (auto begin = std::ranges::find_if(nodes, starts_chain); begin != nodes.end();) {
    const auto end = is_kernel(*begin) ? std::find_if_not(begin, nodes.end(), may_be_in_chain) : begin + 1;
    if (!is_kernel(*begin) || std::count_if(begin, end, is_kernel) >= least_kernels) chains.emplace_back(begin, end);
    begin = std::find_if(end, nodes.end(), starts_chain);
  }
  return chains;
}

/// `follows` is by node id, and all false for these nodes and those that they read.
bool overlap(Nodes first, Nodes second, std::vector<bool>& follows) {
  const Nodes all(first.data(), second.data() + second.size());
  const Nodes before_second = all.first(all.size() - second.size());
  for (JitNode* const& node : all) {
    const auto is_later = [&](const Value* input) { return follows[input->node()->id()]; };
    const bool is_in_first = &node < first.data() + first.size();
    follows[node->id()] = (is_in_first && is_compiled(node)) || std::ranges::any_of(node->inputs(), is_later);
  }
  const auto must_wait = [&](const JitNode* node) -> bool { return follows[node->id()]; };
  // Calls through the dispatcher may draw random numbers, whose order must stay.
  const auto may_move = [](const JitNode* node) { return is_compiled(node) || may_be_in_chain(node); };
  const bool are_independent =
      std::ranges::none_of(second, [&](const JitNode* node) { return is_compiled(node) && must_wait(node); }) &&
      std::ranges::all_of(before_second, may_move);

  if (are_independent) {
    JitNode* const after = second.back()->next();
    for (JitNode* node : all.subspan(first.size())) {
      if (must_wait(node)) node->insert_before(after);
    }
    for (JitNode* node : before_second) {
      if (!must_wait(node)) node->insert_before(first.front());
    }
    for (const int64_t lane : {0, 1}) {
      for (JitNode* node : lane == 0 ? first : second) {
        if (is_compiled(node)) node->i_(attr::lane, lane);
      }
    }
  }
  for (const JitNode* node : all) follows[node->id()] = false;
  return are_independent;
}

}  // namespace

bool overlap_chains(Graph& graph) {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  const std::vector<Nodes> chains = find_chains(nodes);
  std::vector<bool> follows(graph.node_count());
  bool has_changed = false;
  for (size_t i = 0; i + 1 < chains.size(); ++i) {
    if (!overlap(chains[i], chains[i + 1], follows)) continue;
    has_changed = true;
    ++i;
  }
  return has_changed;
}

}  // namespace relight
