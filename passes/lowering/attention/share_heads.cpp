#include "passes/lowering/attention/share_heads.h"

#include "passes/lowering/captured_nodes.h"

namespace relight {
namespace {

/// Every form of attention starts with these.
enum Input : uint8_t { Query, Key, Values };

/// What `value` was copied from, if it views such a copy.
std::optional<Placement> copied_from(Value* value) {
  const JitNode& copy = *placement_of(value).base->node();
  if (primitive_of(copy) != Primitive::Copy || copy.input()->type()->dtype() != value->type()->dtype())
    return std::nullopt;
  return placement_of(copy.input());
}

/// How often a view repeats its elements, along the last dimension that does so.
int64_t repeats_of(const Geometry& view) {
  for (int64_t dim = view.rank(); dim-- > 0;) {
    if (is_same(view.strides[dim], 0) && view.sizes[dim].hint() > 1 && !view.sizes[dim].is_variable())
      return view.sizes[dim];
  }
  return 1;
}

/// Splits `dim` in two, of which the second has `inner` elements.
Geometry split_heads(Geometry geometry, int64_t dim, int64_t inner) {
  geometry.sizes.insert(geometry.sizes.begin() + dim, geometry.sizes[dim] / inner);
  geometry.strides.insert(geometry.strides.begin() + dim, geometry.strides[dim] * inner);
  geometry.sizes[dim + 1] = inner;
  return geometry;
}

bool share(JitNode& attention) {
  const int64_t heads = geometry_of(attention.input(Query)).rank() - 3;
  const std::optional<Placement> keys = heads < 0 ? std::nullopt : copied_from(attention.input(Key));
  const int64_t repeats = keys ? repeats_of(keys->geometry) : 1;
  if (repeats == 1 || !is_same(geometry_of(attention.input(Query)).sizes[heads] % repeats, 0)) return false;

  std::vector<Placement> operands;
  for (Value* input : tensor_inputs(attention)) {
    Placement operand = placement_of(input);
    operand.geometry = split_heads(operand.geometry, heads, repeats);
    if (operands.size() == Key || operands.size() == Values) {
      const std::optional<Placement> original = copied_from(input);
      const std::optional<Geometry> view =
          original ? try_remap(operand.geometry, geometry_of(operand.base), original->geometry) : std::nullopt;
      if (!view) return false;
      operand = {original->base, *view};
    }
    operands.push_back(std::move(operand));
  }

  auto operand = operands.begin();
  for (size_t i = 0; i < attention.inputs().size(); ++i) {
    if (!attention.input(i)->type()->is_shaped()) continue;
    attention.replace_input(i, emit_view(GraphBuilder(&attention), operand->base, operand->geometry));
    ++operand;
  }
  // Views of the result stay right, since its elements lie where they did.
  Value* const result = attention.output();
  const TypePtr whole = result->type();
  result->set_type(Type::tensor(whole->dtype(), split_heads(whole->geometry(), heads, repeats)));
  const std::vector<Use> uses(result->uses().begin(), result->uses().end());
  Value* const joined = emit_view(GraphBuilder(attention.next()), result, whole->geometry());
  for (const auto [user, index] : uses) {
    if (!user->is_a(prim::view)) user->replace_input(index, joined);
  }
  return true;
}

}  // namespace

bool share_heads(Graph& graph) {
  bool has_changed = false;
  for (JitNode* node : graph.block().nodes()) {
    const Operator* op = operator_of(*node);
    if (op && op->kind == OperatorKind::Contraction && op->traits.products == Products::Attention)
      has_changed |= share(*node);
  }
  return has_changed;
}

}  // namespace relight
