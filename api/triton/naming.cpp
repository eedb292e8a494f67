#include "api/triton/naming.h"

#include <algorithm>
#include <charconv>

namespace relight::triton {
namespace {

/// The number that follows the first `__` of a name, if nothing else does.
std::optional<size_t> index_in(std::string_view name) {
  const size_t mark = name.find("__");
  if (mark == std::string_view::npos) return std::nullopt;
  size_t index = 0;
  const auto [end, error] = std::from_chars(name.data() + mark + 2, name.data() + name.size(), index);
  return error == std::errc() && end == name.data() + name.size() ? std::optional(index) : std::nullopt;
}

size_t required_index_in(const std::string& name) {
  const std::optional<size_t> index = index_in(name);
  if (!index) fail(ErrorKind::Usage, "'{}' must end in two underscores and its position, as INPUT__2 does", name);
  return *index;
}

bool are_indexed(const auto& entries) {
  return std::ranges::all_of(entries, [](const auto& entry) { return index_in(entry.name).has_value(); });
}

}  // namespace

Naming::Naming(const Config& config, const FunctionSchema& forward)
    : takes_dict_(forward.arguments.size() == 2 && forward.arguments[1].type->is(TypeKind::Dict)) {
  if (!takes_dict_) name_inputs(config, std::span(forward.arguments).subspan(1));
  const bool is_indexed = are_indexed(config.outputs);
  for (const Config::Output& output : config.outputs) {
    const size_t next = position_of_output_.size();
    position_of_output_[output.name] = is_indexed || output.is_state ? required_index_in(output.name) : next;
  }
}

void Naming::name_inputs(const Config& config, std::span<const Argument> formals) {
  const auto position_of = [&](const std::string& name) {
    return static_cast<size_t>(std::ranges::find(formals, name, &Argument::name) - formals.begin());
  };
  const bool is_by_name =
      std::ranges::all_of(config.inputs, [&](const auto& input) { return position_of(input.name) < formals.size(); });
  const bool is_indexed = are_indexed(config.inputs);
  std::vector<bool> is_given(formals.size());
  const auto assign = [&](const std::string& name, size_t position) {
    if (position >= formals.size()) fail(ErrorKind::Usage, "forward has no argument for the input '{}'", name);
    if (is_given[position])
      fail(ErrorKind::Usage, "'{}' is a second input for the argument '{}'", name, formals[position].name);
    is_given[position] = true;
    argument_of_input_[name] = formals[position].name;
  };
  const auto assign_next = [&](const std::string& name) {
    assign(name, is_by_name ? position_of(name) : is_indexed ? required_index_in(name) : argument_of_input_.size());
  };
  for (const Config::Input& input : config.inputs) assign_next(input.name);
  for (const Config::BatchInput& input : config.batch_inputs) assign_next(input.name);
  for (const std::string& name : config.sequence_inputs) assign(name, required_index_in(name));
  for (size_t i = 0; i < formals.size(); ++i) {
    if (!is_given[i] && !formals[i].default_value)
      fail(ErrorKind::Usage, "the configuration has no input for the argument '{}' of forward", formals[i].name);
  }
}

Inputs Naming::arguments(const NamedArrays& inputs) const {
  if (takes_dict_) {
    const auto dict = std::make_shared<Dict>(Type::of(TypeKind::String), Type::of(TypeKind::Tensor));
    for (const auto& [name, array] : inputs) dict->set(name, array.as_argument());
    return {.positional = {dict}};
  }
  Inputs arguments;
  for (const auto& [name, array] : inputs)
    arguments.keywords.emplace_back(argument_of_input_.at(name), array.as_argument());
  return arguments;
}

const IValue& Naming::output(const IValue& result, const std::string& name) const {
  if (result.is(IValue::Kind::Dict)) {
    const IValue* const part = result.to_dict().find(name);
    if (!part) fail(ErrorKind::Usage, "the model's result has no such key");
    return *part;
  }
  const bool has_several = result.is(IValue::Kind::Tuple) ||
                           (result.is(IValue::Kind::List) && !result.to_list().element_type->is(TypeKind::String));
  const Args parts = has_several ? Args(result.items()) : as_args(result);
  const size_t position = position_of_output_.at(name);
  if (position >= parts.size())
    fail(ErrorKind::Usage, "it is result number {}, but the model has {}", position, parts.size());
  return parts[position];
}

}  // namespace relight::triton
