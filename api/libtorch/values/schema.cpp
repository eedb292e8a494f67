#include "api/libtorch/include/script/schema.h"

#include "api/libtorch/native.h"

namespace relight::libtorch {
namespace {

std::vector<c10::Argument> wrap_all(const std::vector<Argument>& arguments) {
  std::vector<c10::Argument> wrapped;
  for (const Argument& argument : arguments) {
    const std::optional<IValue>& value = argument.default_value;
    wrapped.emplace_back(argument.name, wrap(argument.type), argument.fixed_length,
                         value ? std::optional(wrap(*value)) : std::nullopt, argument.is_keyword_only);
  }
  return wrapped;
}

std::vector<Argument> natives_of(const std::vector<c10::Argument>& arguments) {
  std::vector<Argument> natives;
  for (const c10::Argument& argument : arguments) {
    const std::optional<c10::IValue>& value = argument.default_value();
    natives.push_back({argument.name(), argument.type()->native(), value ? std::optional(native(*value)) : std::nullopt,
                       argument.N(), argument.kwarg_only()});
  }
  return natives;
}

}  // namespace

c10::FunctionSchema wrap(const FunctionSchema& schema) {
  return {fmt::format("{}", schema.name), schema.overload, wrap_all(schema.arguments), wrap_all(schema.results),
          to_string(schema)};
}

}  // namespace relight::libtorch

namespace own = relight::libtorch;

namespace c10::inline on_relight {

FunctionSchema::FunctionSchema(const std::string& name, const std::string& overload,
                               const std::vector<Argument>& arguments, const std::vector<Argument>& results)
    : FunctionSchema(own::wrap(relight::FunctionSchema{relight::Symbol(name), overload, own::natives_of(arguments),
                                                       own::natives_of(results)})) {}

}  // namespace c10::inline on_relight

namespace torch::inline on_relight {

FunctionSchema schema(const char* text, AliasAnalysisKind alias_analysis) {
  // The name may lack its namespace, which only the library that gets the schema knows.
  const std::string whole(text);
  const size_t length = std::min(whole.find_first_of(".("), whole.size());
  const FunctionSchema rest =
      own::guarded([&] { return own::wrap(relight::FunctionSchema::parse("any::name" + whole.substr(length))); });
  FunctionSchema named(whole.substr(0, length), rest.overload_name(), rest.arguments(), rest.returns(), whole);
  named.setAliasAnalysis(alias_analysis);
  return named;
}

}  // namespace torch::inline on_relight
