#include "passes/cleanup/simplify.h"

namespace relight {
namespace {

const Pattern x = Pattern::variable(0);
const Pattern y = Pattern::variable(1);
const Pattern z = Pattern::variable(2);
const Pattern none = std::nullopt;

template <class... Inputs>
Pattern op(std::string_view name, const Inputs&... inputs) {
  return {name, {Pattern(inputs)...}};
}

bool keeps_type(const Bindings& match) {
  const Type& before = *match[x]->type();
  const Type& after = *match.result->type();
  return before.is_shaped() && after.is_shaped() && before.dtype() == after.dtype() &&
         is_same(before.geometry(), after.geometry());
}

/// In floats, -0.0 + 0 is +0.0.
bool keeps_integral_type(const Bindings& match) { return keeps_type(match) && is_integral(match[x]->type()->dtype()); }

bool is_int(const Bindings& match) { return match[x]->type()->is(TypeKind::Int); }

bool is_never_none(const Bindings& match) { return !is_subtype(*Type::of(TypeKind::None), *match[x]->type()); }

/// Never fits any type, but what it stands for in PyTorch may need the cast.
bool is_already_of_type(const Bindings& match) {
  return !match[x]->type()->is(TypeKind::Never) && is_subtype(*match[x]->type(), *match.result->type());
}

}  // namespace

const std::vector<Rule>& simplify_rules() {
  static const std::vector<Rule> rules{
      rule("double_transpose", op("aten::t", op("aten::t", x)), x),
      rule("swap_back", op("aten::transpose", op("aten::transpose", x, y, z), y, z), x),
      rule("double_negation", op("aten::neg", op("aten::neg", x)), x).when(keeps_type),
      rule("times_one", op("aten::mul", x, 1), x).when(keeps_type),
      rule("over_one", op("aten::div", x, 1), x).when(keeps_type),
      rule("plus_zero", op("aten::add", x, 0, 1), x).when(keeps_integral_type),
      rule("idle_dropout", op("aten::dropout", x, y, false), x).as_identity(),
      rule("idle_dropout_in_place", op("aten::dropout_", x, y, false), x).as_identity(),
      rule("idle_feature_dropout", op("aten::feature_dropout", x, y, false), x).as_identity(),
      rule("idle_feature_dropout_in_place", op("aten::feature_dropout_", x, y, false), x).as_identity(),
      rule("idle_alpha_dropout", op("aten::alpha_dropout", x, y, false), x).as_identity(),
      rule("idle_alpha_dropout_in_place", op("aten::alpha_dropout_", x, y, false), x).as_identity(),
      rule("idle_feature_alpha_dropout", op("aten::feature_alpha_dropout", x, y, false), x).as_identity(),
      rule("idle_feature_alpha_dropout_in_place", op("aten::feature_alpha_dropout_", x, y, false), x).as_identity(),

      // Traces pass every size through a tensor.
      rule("int_round_trip", op("aten::Int", op("prim::NumToTensor", x)), x).when(is_int),
      rule("number_round_trip", op("aten::ScalarImplicit", op("prim::NumToTensor", x)), x).when(is_int),
      rule("length_of_sizes", op("aten::len", op("aten::size", x)), op("aten::dim", x)),

      rule("double_not", op("aten::__not__", op("aten::__not__", x)), x),
      rule("is_none", op("aten::__is__", x, none), false).when(is_never_none),
      rule("is_not_none", op("aten::__isnot__", x, none), true).when(is_never_none),
      rule("idle_cast", op("prim::unchecked_cast", x), x).when(is_already_of_type).as_identity(),
      rule("wait_for_fork", op("aten::wait", op("prim::unchecked_cast", x)), x).when(is_already_of_type).as_identity(),
  };
  return rules;
}

bool simplify(Graph& graph) { return rewrite(graph, simplify_rules()); }

}  // namespace relight
