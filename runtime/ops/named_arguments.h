#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/ops/functional.h"

/// Helps to define operators that do the same under several schemas, which order their arguments differently or leave
/// some out.
namespace relight {

/// The arguments of a call, by the names that its schema gives them.
class NamedArguments {
 public:
  NamedArguments(const FunctionSchema& schema, Args args) : schema_(schema), args_(args) {}

  bool has(std::string_view name) const { return schema_.find_argument(name).has_value(); }
  const IValue& first() const { return args_.front(); }

  /// `otherwise` stands for an argument that is None, or that the schema lacks.
  template <class T = Tensor>
  T get(std::string_view name, const T& otherwise = {}) const {
    const std::optional<size_t> index = schema_.find_argument(name);
    return index && !args_[*index].is_none() ? T(unbox<T>(args_[*index])) : otherwise;
  }

  /// An argument for each of those of `other`: the one of the same name, or else the default.
  std::vector<IValue> arguments_for(const FunctionSchema& other) const;

 private:
  const FunctionSchema& schema_;
  Args args_;
};

/// Defines a composite whose body takes its arguments by name.
Definition composite_by_name(Library& library, const std::string& schema,
                             const std::function<IValue(const NamedArguments&)>& body);

/// What an operator with these results returns: the only one, or a tuple. An undefined tensor becomes None.
IValue as_results(const Tensors& tensors);

}  // namespace relight
