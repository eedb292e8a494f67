#include "passes/inference/pool_constants.h"

#include <unordered_set>

#include "passes/analysis/affine_layer.h"

namespace relight {
namespace {

std::string_view memory_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()),
          static_cast<size_t>(tensor.geometry().span() * size_of(tensor.dtype()))};
}

struct ContentHash {
  size_t operator()(const Tensor& tensor) const { return std::hash<std::string_view>()(memory_of(tensor)); }
};

struct ContentEqual {
  bool operator()(const Tensor& a, const Tensor& b) const {
    return a.dtype() == b.dtype() && a.geometry() == b.geometry() && a.requires_grad() == b.requires_grad() &&
           a.quantizer() == b.quantizer() && memory_of(a) == memory_of(b);
  }
};

/// The node in the graph's top block that `node` is or lies within.
JitNode* outermost(JitNode* node) {
  while (node->owner()->owner()) node = node->owner()->owner();
  return node;
}

}  // namespace

bool pool_constants(const Unit& unit) {
  std::unordered_set<Tensor, ContentHash, ContentEqual> pool;
  bool has_changed = false;
  for (const Graph* graph : unit.graphs) {
    const AliasAnalysis aliases(*graph);
    for_each_node(graph->block(), [&](JitNode* node) {
      const IValue* value = node->is_a(prim::constant) ? fixed_value(node->output(), aliases) : nullptr;
      if (!value) return;
      if (JitNode* outer = outermost(node); outer != node) {
        node->insert_before(outer);
        has_changed = true;
      }
      if (!value->is_tensor() || !value->to_tensor().geometry().is_dense() || aliases.may_escape(node->output()))
        return;
      const Tensor& pooled = *pool.insert(value->to_tensor()).first;
      if (pooled.storage() == value->to_tensor().storage()) return;
      node->ival_(attr::value, pooled);
      has_changed = true;
    });
  }
  return has_changed;
}

}  // namespace relight
