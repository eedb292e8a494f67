#pragma once

#include <string_view>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch_table.h"

namespace relight {

/// The keys of the tensors in a C++ argument.
template <class T>
DispatchKeySet keys_of([[maybe_unused]] const T& value) {
  DispatchKeySet keys;
  if constexpr (std::is_same_v<T, Tensor>) {
    if (value.defined()) keys = value.keys();
  } else if constexpr (std::is_same_v<T, IValue>) {
    for_each_tensor(as_args(value), [&](const Tensor& tensor) { keys = keys | tensor.keys(); });
  } else if constexpr (is_instance_of<T, std::optional>) {
    if (value) keys = keys_of(*value);
  } else if constexpr (is_instance_of<T, std::vector>) {
    for (const auto& item : value) keys = keys | keys_of<typename T::value_type>(item);
  } else if constexpr (is_instance_of<T, std::tuple> || is_instance_of<T, std::pair>) {
    std::apply([&](const auto&... items) { keys = (keys | ... | keys_of(items)); }, value);
  }
  return keys;
}

template <class Signature>
class TypedOperator;

/// Calls an operator with C++ arguments, which reach a kernel of the same signature without being boxed.
///
///     static const TypedOperator<Tensor(const Tensor&, int64_t)> shift("lab::shift");
///     Tensor y = shift(x, 2);
template <class Result, class... Types>
class TypedOperator<Result(Types...)> {
 public:
  /// Throws if there is no such operator, or its schema differs from the signature.
  explicit TypedOperator(std::string_view full_name) : op_(&Dispatcher::instance().find(full_name)) {
    const auto difference = find_schema_differences(infer_schema<Result, std::decay_t<Types>...>(), op_->schema);
    if (difference) fail(ErrorKind::Usage, "cannot call {}: {}", op_->schema, *difference);
  }

  const Operator& op() const { return *op_; }

  Result operator()(const std::decay_t<Types>&... arguments) const {
    return redispatch(LocalKeys::applied_to((DispatchKeySet() | ... | keys_of(arguments))), arguments...);
  }

  /// See `Operator::redispatch`.
  Result redispatch(DispatchKeySet keys, const std::decay_t<Types>&... arguments) const {
    const CppFunction& kernel = select_kernel(*op_, keys);
    return kernel.template call<Result>(*op_, keys, arguments...);
  }

 private:
  const Operator* op_;
};

}  // namespace relight
