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

bool is_long(Nodes chain) {
  return !chain.empty() && (!is_kernel(chain[0]) || std::ranges::count_if(chain, is_kernel) >= least_kernels);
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
    if (is_long({begin, end})) chains.emplace_back(begin, end);
    begin = std::find_if(end, nodes.end(), starts_chain);
  }
  return chains;
}

/// Chains that do not depend on each other, and what must move for them to lie side by side.
class Bundle {
 public:
  /// `follows` is by node id, and all false. It is so again when the bundle ends.
  Bundle(Nodes first, std::vector<bool>& follows) : follows_(follows), begin_(first.data()), end_(first.data()) {
    try_add(first);
  }
  Bundle(const Bundle&) = delete;
  Bundle& operator=(const Bundle&) = delete;
  ~Bundle() { clear({begin_, end_}); }

  size_t size() const { return chains_.size(); }

  /// Adds as much of `chain`, which comes after the others, as waits for none of them. Returns false if that is too
  /// little.
  bool try_add(Nodes chain) {
    // Calls through the dispatcher may draw random numbers, whose order must stay.
    const auto may_move = [](const JitNode* node) { return is_compiled(node) || may_be_in_chain(node); };
    if (!std::all_of(end_, chain.data(), may_move)) return false;
    const Nodes reached(end_, chain.data() + chain.size());
    for (const JitNode* node : reached) follows_[node->id()] = reads_follower(node);
    chain = {chain.begin(),
             std::ranges::find_if(chain, [&](const JitNode* node) { return is_compiled(node) && is_follower(node); })};
    const Nodes added = is_long(chain) ? Nodes(end_, chain.data() + chain.size()) : Nodes();
    clear(reached.subspan(added.size()));
    if (added.empty()) return false;
    std::ranges::copy_if(added, std::back_inserter(later_), [&](const JitNode* node) { return is_follower(node); });
    for (const JitNode* node : chain) follows_[node->id()] = is_compiled(node) || reads_follower(node);
    chains_.push_back(chain);
    end_ = added.data() + added.size();
    return true;
  }

  void put_side_by_side() const {
    JitNode* const after = chains_.back().back()->next();
    for (JitNode* node : later_) node->insert_before(after);
    for (JitNode* node : Nodes(begin_, end_)) {
      if (!is_follower(node)) node->insert_before(*begin_);
    }
    for (int64_t lane = 0; lane < std::ssize(chains_); ++lane) {
      for (JitNode* node : chains_[lane]) {
        if (is_compiled(node)) node->i_(attr::lane, lane);
      }
    }
  }

 private:
  /// Whether it is a step of a chain, or depends on one.
  bool is_follower(const JitNode* node) const { return follows_[node->id()]; }
  bool reads_follower(const JitNode* node) const {
    return std::ranges::any_of(node->inputs(), [&](const Value* input) { return is_follower(input->node()); });
  }
  void clear(Nodes nodes) {
    for (const JitNode* node : nodes) follows_[node->id()] = false;
  }

  std::vector<bool>& follows_;
  JitNode* const* begin_;
  JitNode* const* end_;
  std::vector<Nodes> chains_;
  std::vector<JitNode*> later_;  ///< These depend on a chain that comes before them, and are no part of it.
};

}  // namespace

bool overlap_chains(Graph& graph) {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  const std::vector<Nodes> chains = find_chains(nodes);
  std::vector<bool> follows(graph.node_count());
  bool has_changed = false;
  for (auto next = chains.begin(); next != chains.end();) {
    Bundle bundle(*next++, follows);
    while (next != chains.end() && bundle.try_add(*next)) ++next;
    if (bundle.size() == 1) continue;
    bundle.put_side_by_side();
    has_changed = true;
  }
  return has_changed;
}

}  // namespace relight
