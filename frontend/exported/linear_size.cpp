#include "frontend/exported/linear_size.h"

#include <span>

#include "frontend/script/source_parser.h"
#include "ir/support/limits.h"

namespace relight::exported {
namespace {

using ast::Expression;
using Form = std::optional<LinearSize>;

/// Products and sums of numbers within this bound do not overflow.
constexpr int64_t largest_term = INT32_MAX;

Form checked(const std::string& symbol, int64_t factor, int64_t offset) {
  const auto is_small = [](int64_t term) { return term >= -largest_term && term <= largest_term; };
  return is_small(factor) && is_small(offset) ? Form({factor == 0 ? "" : symbol, factor, offset}) : std::nullopt;
}

Form sum(const Form& a, const Form& b) {
  if (!a || !b || (a->factor != 0 && b->factor != 0 && a->symbol != b->symbol)) return std::nullopt;
  return checked(a->factor != 0 ? a->symbol : b->symbol, a->factor + b->factor, a->offset + b->offset);
}

Form product(const Form& a, const Form& b) {
  if (!a || !b || (a->factor != 0 && b->factor != 0)) return std::nullopt;
  return checked(a->symbol + b->symbol, (a->factor * b->offset) + (b->factor * a->offset), a->offset * b->offset);
}

Form negative(const Form& a) { return product(a, LinearSize{.offset = -1}); }

Form form_of(const Expression& expression);

Form applied(std::string_view function, std::span<const Expression> operands) {
  if (operands.empty()) return std::nullopt;
  const IValue& name = operands[0].literal;
  if (function == "Symbol") return name.is(IValue::Kind::String) ? Form({name.to_str(), 1, 0}) : std::nullopt;
  Form result = form_of(operands[0]);
  if (function == "Integer") return result;
  if (function == "aten::neg") return negative(result);
  if (function == "aten::sub") return sum(result, negative(form_of(operands.back())));
  const bool adds = function == "Add" || function == "aten::add";
  if (!adds && function != "Mul" && function != "aten::mul") return std::nullopt;
  for (const Expression& operand : operands.subspan(1)) result = (adds ? sum : product)(result, form_of(operand));
  return result;
}

Form form_of(const Expression& expression) {
  const Nested nested;
  switch (expression.kind) {
    case Expression::Kind::Name: return LinearSize{expression.name, 1, 0};
    case Expression::Kind::Literal:
      return expression.literal.is(IValue::Kind::Int) ? checked("", 0, expression.literal.to_int()) : std::nullopt;
    case Expression::Kind::Operator: return applied(expression.name, expression.parts);
    case Expression::Kind::Call:
      return applied(expression.parts[0].dotted_name(), std::span(expression.parts).subspan(1));
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<LinearSize> LinearSize::parse(const std::string& text) {
  try {
    const Expression expression = parse_expression(std::make_shared<Source>(Source{"<size>", text}));
    return form_of(expression);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace relight::exported
