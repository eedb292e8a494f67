#include "runtime/dispatch/schema_info.h"

#include <algorithm>
#include <ranges>

namespace relight {
namespace {

using Kind = SchemaArgument::Kind;

bool has_memory(const Type& type) {
  return type.may_contain(TypeKind::Tensor) || type.may_contain(TypeKind::Variable) || may_be_container(type);
}

/// The alias sets that it, or its items, are in before or after the call.
std::vector<std::string> sets_of(const Argument& argument) {
  std::vector<std::string> sets;
  for (const std::optional<AliasInfo>& alias : {argument.alias, argument.item_alias}) {
    if (!alias) continue;
    sets.insert(sets.end(), alias->before.begin(), alias->before.end());
    sets.insert(sets.end(), alias->after.begin(), alias->after.end());
  }
  return sets;
}

bool share_memory(const Tensor& a, const Tensor& b) {
  return a.storage() == b.storage() || (a.has_data() && b.has_data() && spans_overlap(a, b));
}

}  // namespace

SchemaInfo::SchemaInfo(FunctionSchema schema, Traits traits)
    : schema_(std::move(schema)), traits_(std::move(traits)), values_(schema_.arguments.size()) {
  traits_.is_conservative |= schema_.alias_analysis == AliasAnalysisKind::Conservative;
}

SchemaArgument SchemaInfo::input(std::string_view name) const {
  const std::optional<size_t> index = schema_.find_argument(name);
  if (!index) fail(ErrorKind::Usage, "{} has no argument '{}'", schema_, name);
  return {Kind::Input, *index};
}

const Argument& SchemaInfo::formal(SchemaArgument argument) const {
  const bool is_input = argument.kind == Kind::Input;
  const std::vector<Argument>& all = is_input ? schema_.arguments : schema_.results;
  if (argument.index >= all.size()) {
    fail(ErrorKind::Usage, "{} has no {} {}", schema_, is_input ? "argument" : "result", argument.index);
  }
  return all[argument.index];
}

void SchemaInfo::add_argument_value(std::string_view name, IValue value) {
  values_[input(name).index] = std::move(value);
}

bool SchemaInfo::is_written(size_t index) const {
  const Argument& argument = schema_.arguments[index];
  if (values_[index] && values_[index]->is_none()) return false;
  if (argument.is_written() || (traits_.is_conservative && has_memory(*argument.type))) return true;
  if (std::ranges::count(traits_.hidden_writes, index) == 0) return false;
  return !values_[traits_.writes_if] || values_[traits_.writes_if]->to_bool();
}

bool SchemaInfo::is_mutable() const {
  return std::ranges::any_of(std::views::iota(size_t{0}, values_.size()), [&](size_t i) { return is_written(i); });
}

bool SchemaInfo::is_mutable(SchemaArgument argument) const {
  formal(argument);
  return std::ranges::any_of(std::views::iota(size_t{0}, values_.size()), [&](size_t i) {
    const SchemaArgument written{Kind::Input, i};
    return is_written(i) && (written == argument || may_contain_alias(written, argument));
  });
}

bool SchemaInfo::is_nondeterministic() const {
  if (traits_.is_conservative || traits_.has_effects) return true;
  // Dropout draws nothing unless it trains.
  const std::optional<size_t> train = schema_.find_argument("train");
  const bool is_idle = train && values_[*train] && identical(*values_[*train], false);
  return traits_.is_random && !is_idle;
}

bool SchemaInfo::values_overlap(size_t a, size_t b) const {
  if (!values_[a] || !values_[b]) return false;
  bool overlap = values_[a]->identity() && values_[a]->identity() == values_[b]->identity();
  for_each_tensor({&*values_[a], 1}, [&](const Tensor& x) {
    for_each_tensor({&*values_[b], 1}, [&](const Tensor& y) { overlap = overlap || share_memory(x, y); });
  });
  return overlap;
}

bool SchemaInfo::is_linked(SchemaArgument a, SchemaArgument b) const {
  if (!has_memory(*formal(a).type) || !has_memory(*formal(b).type)) return false;
  const bool has_result = a.kind == Kind::Output || b.kind == Kind::Output;
  if (a == b || (has_result && (traits_.may_return_input || traits_.is_conservative))) return true;
  const std::vector<std::string> of_a = sets_of(formal(a));
  const std::vector<std::string> of_b = sets_of(formal(b));
  return std::ranges::find_first_of(of_a, of_b) != of_a.end();
}

bool SchemaInfo::may_contain_alias(SchemaArgument a, SchemaArgument b) const {
  if (is_linked(a, b)) return true;
  // Else through two inputs that are known to overlap.
  for (size_t i = 0; i < values_.size(); ++i) {
    for (size_t j = 0; j < values_.size(); ++j) {
      if (i != j && values_overlap(i, j) && is_linked(a, {Kind::Input, i}) && is_linked(b, {Kind::Input, j}))
        return true;
    }
  }
  return false;
}

bool SchemaInfo::may_alias(SchemaArgument a, SchemaArgument b) const {
  const auto is_open = [](const Type& type) {
    const Type& held = type.is(TypeKind::Optional) ? *type.element() : type;
    return held.is(TypeKind::Any) || held.is(TypeKind::Variable) || held.is(TypeKind::Union);
  };
  const Type& x = *formal(a).type;
  const Type& y = *formal(b).type;
  return (is_open(x) || is_open(y) || may_be_container(x) == may_be_container(y)) && may_contain_alias(a, b);
}

}  // namespace relight
