#include "ir/schema/bind_call.h"

#include <algorithm>

#include "ir/values/conform.h"

namespace relight {
namespace {

std::optional<IValue> fit(const IValue& value, const Argument& formal) {
  const TypePtr type = without_variables(formal.type);
  if (value.is(IValue::Kind::Bool) && type->may_contain(TypeKind::Number)) return value;
  if (!formal.fixed_length || !value.is_number()) return conform(value, type);
  return conform(IValue::tuple(std::vector<IValue>(*formal.fixed_length, value)), type);
}

}  // namespace

TypePtr without_variables(const TypePtr& type) {
  if (type->is(TypeKind::Variable)) return Type::of(TypeKind::Any);
  std::vector<TypePtr> parts;
  std::ranges::transform(type->parts(), std::back_inserter(parts), without_variables);
  return parts == type->parts() ? type : Type::composed(type->kind(), std::move(parts));
}

std::vector<IValue> bind_call(const FunctionSchema& schema, Args positional, const Keywords& keywords) {
  const auto refuse = [&](const std::string& problem) { fail(ErrorKind::Usage, "{}\n  in {}", problem, schema); };
  const auto most = static_cast<size_t>(std::ranges::count(schema.arguments, false, &Argument::is_keyword_only));
  if (positional.size() > most && !schema.has_varargs) {
    refuse(fmt::format("expected at most {} positional arguments, but got {}", most, positional.size()));
  }
  const size_t by_position = std::min(positional.size(), most);
  std::vector<const IValue*> given(schema.arguments.size());
  for (size_t i = 0; i < by_position; ++i) given[i] = &positional[i];
  for (const auto& [name, value] : keywords) {
    const std::optional<size_t> index = schema.find_argument(name);
    if (!index) refuse(fmt::format("there is no argument '{}'", name));
    if (std::exchange(given[*index], &value)) refuse(fmt::format("the argument '{}' is given twice", name));
  }

  std::vector<IValue> bound;
  for (const Argument& formal : schema.arguments) {
    const IValue* value = given[bound.size()];
    if (!value && formal.default_value && formal.default_value->is_number()) value = &*formal.default_value;
    std::optional<IValue> fitted = value ? fit(*value, formal) : formal.default_value;
    if (!fitted && !value) refuse(fmt::format("the argument '{}' is missing", formal.name));
    if (!fitted) {
      refuse(
          fmt::format("the argument '{}' must be {}, but is {}", formal.name, *formal.type, *unshaped(value->type())));
    }
    bound.push_back(std::move(*fitted));
  }
  std::ranges::copy(positional.subspan(by_position), std::back_inserter(bound));
  return bound;
}

}  // namespace relight
