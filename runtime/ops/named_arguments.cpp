#include "runtime/ops/named_arguments.h"

namespace relight {

std::vector<IValue> NamedArguments::arguments_for(const FunctionSchema& other) const {
  std::vector<IValue> arguments;
  for (const Argument& argument : other.arguments)
    arguments.push_back(has(argument.name) ? get<IValue>(argument.name) : argument.default_value.value_or(IValue()));
  return arguments;
}

Definition composite_by_name(Library& library, const std::string& schema,
                             const std::function<IValue(const NamedArguments&)>& body) {
  return library.composite(schema, [name = schema.substr(0, schema.find('(')), body](Args args) {
    return body({find_operator(name.c_str()).schema, args});
  });
}

IValue as_results(const Tensors& tensors) {
  return tensors.size() == 1 ? IValue(tensors[0]) : IValue::tuple({tensors.begin(), tensors.end()});
}

}  // namespace relight
