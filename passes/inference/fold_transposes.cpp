#include "passes/inference/fold_transposes.h"

#include <algorithm>

#include "passes/analysis/alias_analysis.h"
#include "passes/analysis/known_rank.h"
#include "passes/calls.h"

namespace relight {
namespace {

std::optional<int64_t> permuted_rank(const JitNode& node) {
  const IValue* order = calls(node, "aten::permute") ? constant_of(node.input(1)) : nullptr;
  return order ? std::optional(std::ssize(order->items())) : std::nullopt;
}

/// The permutation that `node` applies to a tensor of `rank` dimensions, if it is known and valid.
std::optional<Dims> permutation_of(const JitNode& node, int64_t rank) {
  const auto wrapped = [&](int64_t dim) { return dim < 0 ? dim + rank : dim; };
  const Dims identity = identity_order(rank);
  if (calls(node, "aten::t") && rank == 2) return Dims{1, 0};
  if (permuted_rank(node)) {
    Dims order = constant_of(node.input(1))->to_dims();
    std::ranges::transform(order, order.begin(), wrapped);
    return std::ranges::is_permutation(order, identity) ? std::optional(order) : std::nullopt;
  }
  if (!calls(node, "aten::transpose") || !constant_of(node.input(1)) || !constant_of(node.input(2)))
    return std::nullopt;
  const int64_t a = wrapped(constant_of(node.input(1))->to_int());
  const int64_t b = wrapped(constant_of(node.input(2))->to_int());
  if (std::min(a, b) < 0 || std::max(a, b) >= rank) return std::nullopt;
  Dims order = identity;
  std::swap(order[a], order[b]);
  return order;
}

bool join_with_previous(JitNode& second, const AliasAnalysis& aliases) {
  const JitNode& first = *second.input()->node();
  const std::optional<int64_t> rank = permuted_rank(second) ? permuted_rank(second) : permuted_rank(first);
  const std::optional<Dims> inner = rank ? permutation_of(first, *rank) : std::nullopt;
  std::optional<Dims> order = inner ? permutation_of(second, *rank) : std::nullopt;
  if (!order || aliases.may_be_written(second.output())) return false;
  for (Size& dim : *order) dim = (*inner)[dim];
  const GraphBuilder builder(&second);
  // Even the identity stays a call, which checks the rank and gives a tensor of its own.
  replace_node(second, {emit_operator(builder, "aten::permute", {{first.input(), builder.constant(*order)}})});
  return true;
}

bool form_linear(JitNode& product, const AliasAnalysis& aliases) {
  Value* matrix = product.input(1);
  if (aliases.may_be_written(matrix)) return false;
  const GraphBuilder builder(&product);
  Value* weight = nullptr;
  if (const IValue* constant = constant_of(matrix);
      constant && constant->is_dense_tensor() && constant->to_tensor().dim() == 2) {
    weight = builder.constant(constant->to_tensor().view(constant->to_tensor().geometry().permuted({1, 0})));
  } else if (calls(*matrix->node(), "aten::t") && known_rank(*matrix->node()->input()) == 2) {
    weight = matrix->node()->input();
  }
  if (weight) replace_node(product, {emit_operator(builder, "aten::linear", {{product.input(0), weight}})});
  return weight != nullptr;
}

}  // namespace

bool fold_transposes(Graph& graph) {
  const AliasAnalysis aliases(graph);
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) {
    if (!node->schema() || node->inputs().empty() || node->schema()->is_mutable()) return;
    has_changed |= calls(*node, "aten::matmul") ? form_linear(*node, aliases) : join_with_previous(*node, aliases);
  });
  return has_changed;
}

}  // namespace relight
