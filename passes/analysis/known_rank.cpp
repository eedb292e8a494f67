#include "passes/analysis/known_rank.h"

#include <algorithm>

#include "passes/analysis/layer_node.h"

namespace relight {
namespace {

constexpr int most_steps_back = 8;

/// Whether `node` is a branch that raises if its condition holds.
bool is_guard(const JitNode& node) {
  const auto raises = [](const JitNode* inner) { return calls(*inner, "prim::RaiseException"); };
  return node.is_a(prim::if_) && std::ranges::any_of(node.block()->nodes(), raises);
}

/// The `rank` of an `if tensor.dim() != rank: raise` in the tensor's own block.
std::optional<int64_t> asserted_rank(const Value& tensor) {
  for (const Use& query : tensor.uses()) {
    if (!calls(*query.user, "aten::dim")) continue;
    for (const Use& test : query.user->output()->uses()) {
      const IValue* rank = calls(*test.user, "aten::ne") ? constant_of(test.user->input(1)) : nullptr;
      const auto guards = [&](const Use& use) {
        return use.user->owner() == tensor.node()->owner() && is_guard(*use.user);
      };
      if (rank && rank->is(IValue::Kind::Int) && std::ranges::any_of(test.user->output()->uses(), guards))
        return rank->to_int();
    }
  }
  return std::nullopt;
}

std::optional<int64_t> rank_from_arguments(JitNode& call) {
  if (calls(call, "aten::view") || calls(call, "aten::reshape")) {
    const Value& sizes = *call.input(1);
    if (!sizes.type()->is(TypeKind::List)) return std::nullopt;
    if (const IValue* known = constant_of(&sizes)) return std::ssize(known->items());
    // With its only reader, nothing can have appended to it.
    if (sizes.node()->is_a(prim::list_construct) && sizes.uses().size() == 1) return std::ssize(sizes.node()->inputs());
  }
  if (calls(call, "aten::flatten")) {
    const IValue* first = constant_argument(call, "start_dim");
    const IValue* last = constant_argument(call, "end_dim");
    if (first && last && identical(*last, -1) && first->to_int() >= 0) return first->to_int() + 1;
  }
  if (const auto layer = LayerNode::of(call); layer && layer->needs_batch()) {
    const Type& weight = *layer->weight()->type();
    if (const IValue* known = constant_of(layer->weight())) return known->to_tensor().dim();
    if (weight.is_shaped()) return weight.geometry().rank();
  }
  return std::nullopt;
}

/// Whether the result of `call` has as many dimensions as its first argument.
bool keeps_rank(JitNode& call) {
  if (calls(call, "aten::batch_norm")) return true;
  if (const auto layer = LayerNode::of(call)) {
    const IValue* weight = constant_of(layer->weight());
    return !layer->is_linear() || (weight && weight->to_tensor().dim() == 2);
  }
  const Operator& op = *operator_of(call);
  const auto is_tensor = [](const Value* input) { return input->type()->may_contain(TypeKind::Tensor); };
  return (op.pure_variant ? *op.pure_variant : op).kind == OperatorKind::Pointwise && is_tensor(call.input()) &&
         std::ranges::count_if(call.inputs(), is_tensor) == 1;
}

/// Whether `use` is a call such as `unsqueeze_`.
bool may_reshape(const Use& use) {
  const Operator* op = operator_of(*use.user);
  return op && op->schema.is_mutable() && (!op->pure_variant || op->pure_variant->kind != OperatorKind::Pointwise);
}

}  // namespace

std::optional<int64_t> known_rank(const Value& tensor) {
  const Value* value = &tensor;
  for (int steps = 0; steps < most_steps_back; ++steps) {
    if (value->type()->is_shaped()) return value->type()->geometry().rank();
    if (std::ranges::any_of(value->uses(), may_reshape)) break;
    if (const std::optional<int64_t> rank = asserted_rank(*value)) return rank;
    JitNode& source = *value->node();
    if (!source.schema()) break;
    if (const std::optional<int64_t> rank = rank_from_arguments(source)) return rank;
    if (!keeps_rank(source)) break;
    value = source.input();
  }
  return std::nullopt;
}

}  // namespace relight
