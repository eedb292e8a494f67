#include "runtime/dispatch/infer_schema.h"

#include <algorithm>

namespace relight {
namespace {

bool stands_for(const TypePtr& inferred, const TypePtr& declared) {
  if (inferred->is(TypeKind::Any)) return true;
  if (inferred->parts().empty()) return same_type(*inferred, *declared);
  return inferred->kind() == declared->kind() && std::ranges::equal(inferred->parts(), declared->parts(), stands_for);
}

std::optional<std::string> find_differences(std::string_view role, const std::vector<Argument>& inferred,
                                            const std::vector<Argument>& declared) {
  if (inferred.size() != declared.size()) {
    return fmt::format("the number of {}s is {} in C++, but {} in the schema", role, inferred.size(), declared.size());
  }
  for (size_t i = 0; i < inferred.size(); ++i) {
    if (stands_for(inferred[i].type, declared[i].type)) continue;
    return fmt::format("{} {} is {} in C++, but {} in the schema", role,
                       declared[i].name.empty() ? std::to_string(i) : "'" + declared[i].name + "'", *inferred[i].type,
                       *declared[i].type);
  }
  return std::nullopt;
}

}  // namespace

FunctionSchema schema_of_types(const std::vector<TypePtr>& arguments, const std::vector<TypePtr>& results) {
  FunctionSchema schema{.name = Symbol("")};
  for (const TypePtr& type : arguments) {
    schema.arguments.push_back({.name = fmt::format("_{}", schema.arguments.size()), .type = type});
  }
  for (const TypePtr& type : results) schema.results.push_back({.type = type});
  return schema;
}

std::optional<std::string> find_schema_differences(const FunctionSchema& inferred, const FunctionSchema& declared) {
  if (declared.has_varargs) return "the schema takes any arguments, which only a kernel on `Args` can";
  if (auto difference = find_differences("argument", inferred.arguments, declared.arguments)) return difference;
  // Several results and one tuple are boxed alike.
  const bool is_one_tuple = declared.results.size() == 1 && declared.results[0].type->is(TypeKind::Tuple);
  const bool is_unpacked =
      is_one_tuple && (inferred.results.size() != 1 || !inferred.results[0].type->is(TypeKind::Any));
  return find_differences(
      "result", inferred.results,
      is_unpacked ? schema_of_types({}, declared.results[0].type->parts()).results : declared.results);
}

}  // namespace relight
