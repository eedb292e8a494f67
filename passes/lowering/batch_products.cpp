#include "passes/lowering/batch_products.h"

#include <algorithm>
#include <map>

#include "passes/lowering/captured_nodes.h"
#include "runtime/ops/linalg/matmul.h"

namespace relight {
namespace {

/// Taller products already use their weights well.
constexpr int64_t most_rows = 32;

Size start_of(const JitNode* product) { return placement_of(product->input()).geometry.offset; }

/// The rows of all the products' left operands as one matrix, if strides can say that.
std::optional<Geometry> stacked_rows(const std::vector<JitNode*>& products) {
  const Geometry first = placement_of(products[0]->input()).geometry;
  const Size step = start_of(products[1]) - first.offset;
  const auto count = std::ssize(products);
  for (int64_t i = 0; i < count; ++i) {
    if (!is_same(placement_of(products[i]->input()).geometry, {first.sizes, first.strides, first.offset + (i * step)}))
      return std::nullopt;
  }
  const Geometry stack{
      {count, first.sizes[0], first.sizes[1]}, {step, first.strides[0], first.strides[1]}, first.offset};
  return remap(Geometry::contiguous({count * first.sizes[0], first.sizes[1]}), Geometry::contiguous(stack.sizes),
               stack);
}

/// `products` are in the graph's order.
bool merge(std::vector<JitNode*> products) {
  const JitNode& earliest = *products[0];
  const GraphBuilder builder(products[0]);
  std::ranges::sort(products, {}, [](const JitNode* product) { return start_of(product).hint(); });
  const std::optional<Geometry> rows = stacked_rows(products);
  if (!rows) return false;

  const TypePtr each = earliest.output()->type();
  Value* left = emit_view(builder, placement_of(earliest.input()).base, *rows);
  const Geometry layout = Geometry::contiguous({rows->sizes[0], each->geometry().sizes[1]});
  Value* all =
      builder.value(earliest.kind(), {left, MatmulNode::of(earliest)->right}, Type::tensor(each->dtype(), layout));
  all->node()->set_schema(earliest.schema());
  Geometry part = each->geometry();
  for (const JitNode* product : products) {
    product->output()->replace_all_uses_with(emit_view(builder, all, part));
    part.offset += part.numel();
  }
  for (JitNode* product : products) product->destroy();
  return true;
}

}  // namespace

bool batch_products(Graph& graph) {
  using Key = std::tuple<size_t, const Storage*, int64_t, Dims, Dims>;  // The left operand's base, and the weights.
  std::map<Key, size_t> positions;
  std::vector<std::vector<JitNode*>> groups;
  for (JitNode* node : graph.block().nodes()) {
    const std::optional<MatmulNode> product = MatmulNode::of(*node);
    const IValue* weights = product && product->is_plain() ? constant_of(product->right) : nullptr;
    if (!weights || !weights->to_tensor().has_data()) continue;
    const Placement left = placement_of(product->left);
    if (left.geometry.rank() != 2 || left.geometry.sizes[0].hint() > most_rows) continue;
    const Tensor& matrix = weights->to_tensor();
    const auto [entry, is_new] = positions.try_emplace(
        {left.base->id(), matrix.storage().get(), matrix.offset(), matrix.sizes(), matrix.strides()}, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(node);
  }
  bool has_changed = false;
  for (const std::vector<JitNode*>& products : groups) has_changed |= products.size() > 1 && merge(products);
  return has_changed;
}

}  // namespace relight
