#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/dispatch/operator.h"

/// Converts between typed C++ functions and kernels on `IValue`s.
namespace relight {

template <class T, template <class...> class Template>
inline constexpr bool is_instance_of = false;
template <template <class...> class Template, class... Parts>
inline constexpr bool is_instance_of<Template<Parts...>, Template> = true;

/// `value` as a `T`: one of the types below, or an optional, a vector or a tuple of them. A `Tensor?` may also
/// be taken as a `Tensor`, which is undefined for None.
template <class T>
decltype(auto) unbox(const IValue& value) {
  if constexpr (std::is_same_v<T, IValue>) {
    return (value);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    static const Tensor undefined;
    return value.is_none() ? undefined : value.to_tensor();
  } else if constexpr (std::is_same_v<T, bool>) {
    return value.to_bool();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return value.to_int();
  } else if constexpr (std::is_same_v<T, Size>) {
    return value.to_size();
  } else if constexpr (std::is_same_v<T, double>) {
    return value.to_scalar().to_double();
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return value.to_scalar();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.to_str();
  } else if constexpr (std::is_same_v<T, DType>) {
    return dtype_from_code(value.to_int());
  } else if constexpr (std::is_same_v<T, Device>) {
    return value.to_device();
  } else if constexpr (std::is_same_v<T, Dims>) {
    return value.to_dims();
  } else if constexpr (std::is_same_v<T, List>) {
    return value.to_list();
  } else if constexpr (std::is_same_v<T, Dict>) {
    return value.to_dict();
  } else if constexpr (is_instance_of<T, std::optional>) {
    return value.is_none() ? T() : T(unbox<typename T::value_type>(value));
  } else if constexpr (is_instance_of<T, std::vector>) {
    T items;
    for (const IValue& item : value.items()) items.push_back(unbox<typename T::value_type>(item));
    return T(std::move(items));
  } else {
    return [&]<size_t... Index>(std::index_sequence<Index...>) {
      return T(unbox<std::tuple_element_t<Index, T>>(value.items().at(Index))...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  }
}

/// Several results, as a `std::tuple` or a `std::pair`, become a tuple.
template <class T>
IValue box(T&& value) {
  if constexpr (is_instance_of<std::decay_t<T>, std::tuple> || is_instance_of<std::decay_t<T>, std::pair>) {
    return std::apply([](const auto&... items) { return IValue::tuple({box(items)...}); }, value);
  } else {
    return IValue(std::forward<T>(value));
  }
}

/// The parameter types of a function or of a lambda that is not generic.
template <class... Types>
struct Parameters {};
template <class Result, class... Types>
Parameters<std::decay_t<Types>...> parameters_of(Result (*)(Types...));
template <class Result, class Lambda, class... Types>
Parameters<std::decay_t<Types>...> parameters_of(Result (Lambda::*)(Types...) const);
template <class Lambda>
auto parameters_of(const Lambda&) -> decltype(parameters_of(&Lambda::operator()));

template <class Function, class... Types, size_t... Index>
IValue call_unboxed(const Function& function, [[maybe_unused]] Args args, std::index_sequence<Index...> /*indices*/) {
  if constexpr (std::is_void_v<decltype(function(unbox<Types>(args[Index])...))>) {
    function(unbox<Types>(args[Index])...);
    return {};
  } else {
    return box(function(unbox<Types>(args[Index])...));
  }
}

template <class Function, class... Types>
Kernel boxed(const Function& function, Parameters<Types...> /*parameters*/) {
  return [function](Args args) {
    return call_unboxed<Function, Types...>(function, args, std::index_sequence_for<Types...>());
  };
}

template <class Function>
Kernel boxed(const Function& function, Parameters<Args> /*parameters*/) {
  return function;
}

/// A kernel that unboxes its arguments for `function`, which may ignore the last ones by leaving them out.
/// A function that takes `Args` gets them as they are.
template <class Function>
Kernel boxed(const Function& function) {
  return boxed<std::decay_t<Function>>(function, decltype(parameters_of(function))());
}

template <size_t Size>
struct OperatorName {
  // NOLINTNEXTLINE(*-avoid-c-arrays): the type of a string literal.
  constexpr OperatorName(const char (&name)[Size]) { std::copy_n(name, Size, text.begin()); }
  std::array<char, Size> text{};
};

/// Throws an `ErrorKind::Unsupported` error if there is none.
const Operator& find_operator(const char* full_name);
/// Calls `op` with the defaults of any arguments after `given`.
IValue call_with_defaults(const Operator& op, Args given);

/// Calls an operator through the dispatcher: `call<"aten::softmax.int">(x, -1)`. Keyword-only arguments go by position.
template <OperatorName Name, class Result = Tensor, class... Types>
Result call(const Types&... arguments) {
  static const Operator& op = find_operator(Name.text.data());
  const std::array<IValue, sizeof...(Types)> given{IValue(arguments)...};
  return unbox<Result>(call_with_defaults(op, given));
}

}  // namespace relight
