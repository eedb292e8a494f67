#include "passes/cleanup/merge_duplicates.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <unordered_set>

#include "passes/analysis/alias_analysis.h"

namespace relight {
namespace {

bool same_constant(const IValue& a, const IValue& b) {
  if (a.is_tensor() && b.is_tensor()) {
    const Tensor& x = a.to_tensor();
    const Tensor& y = b.to_tensor();
    return x.storage() == y.storage() && x.dtype() == y.dtype() && is_same(x.geometry(), y.geometry()) &&
           x.requires_grad() == y.requires_grad() && x.quantizer() == y.quantizer();
  }
  const bool are_lists = a.is(IValue::Kind::List) && b.is(IValue::Kind::List);
  return are_lists ? std::ranges::equal(a.items(), b.items(), same_constant) : identical(a, b);
}

bool same_output(const Value* a, const Value* b) {
  const Type& x = *a->type();
  const Type& y = *b->type();
  return same_type(x, y) && is_same(x.geometry(), y.geometry());
}

struct NodeHash {
  size_t operator()(const JitNode* node) const {
    size_t seed = std::hash<Symbol>()(node->kind());
    for (const Value* input : node->inputs()) boost::hash_combine(seed, input->id());
    if (node->is_a(prim::view)) boost::hash_combine(seed, node->size(attr::offset).identity());
    if (const IValue* value = node->is_a(prim::constant) ? constant_of(node->output()) : nullptr) {
      boost::hash_combine(seed, value->is_tensor() ? std::hash<void*>()(value->to_tensor().storage().get())
                                                   : hash_of_identical(*value));
    }
    return seed;
  }
};

struct NodeEqual {
  bool operator()(const JitNode* a, const JitNode* b) const {
    if (a->kind() != b->kind() || a->schema() != b->schema() || a->inputs() != b->inputs() ||
        !std::ranges::equal(a->outputs(), b->outputs(), same_output)) {
      return false;
    }
    if (a->is_a(prim::constant)) return same_constant(*constant_of(a->output()), *constant_of(b->output()));
    return !a->is_a(prim::view) || is_same(a->size(attr::offset), b->size(attr::offset));
  }
};

bool is_candidate(const JitNode& node) {
  if (node.schema()) return !has_side_effects(node);
  if (node.is_a(prim::constant)) return constant_of(node.output()) != nullptr;
  return node.is_a(prim::list_construct) || node.is_a(prim::tuple_construct) || node.is_a(prim::view);
}

class Merger {
 public:
  explicit Merger(const Graph& graph) : aliases_(graph), available_(&pool_) { available_.reserve(graph.node_count()); }

  void merge(const Block& block) {
    std::vector<const JitNode*> added;
    for (JitNode* node : block.nodes()) {
      for (const Block* inner : node->blocks()) merge(*inner);
      if (!is_candidate(*node) || is_written(node->inputs()) || is_written(node->outputs())) continue;
      const auto [earlier, is_new] = available_.insert(node);
      if (is_new) {
        added.push_back(node);
      } else if (std::ranges::none_of(node->outputs(),
                                      [&](const Value* output) { return aliases_.may_escape(output); })) {
        for (Value* output : node->outputs()) output->replace_all_uses_with((*earlier)->output(output->index()));
        node->destroy();
        has_changed = true;
      }
    }
    if (!block.owner()) return;
    for (const JitNode* node : added) available_.erase(node);
  }

  bool has_changed = false;

 private:
  bool is_written(const Values& values) const {
    return std::ranges::any_of(values, [&](const Value* value) { return aliases_.may_be_written(value); });
  }

  AliasAnalysis aliases_;
  std::pmr::monotonic_buffer_resource pool_;
  std::pmr::unordered_set<const JitNode*, NodeHash, NodeEqual> available_;
};

}  // namespace

bool merge_duplicates(Graph& graph) {
  Merger merger(graph);
  merger.merge(graph.block());
  return merger.has_changed;
}

}  // namespace relight
