#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/dispatch/boxing.h"

/// Infers schemas from C++ signatures.
namespace relight {

template <class T>
TypePtr type_of();

template <template <class...> class Holder, class... Types>
std::vector<TypePtr> types_of(const Holder<Types...>* /*tag*/) {
  return {type_of<Types>()...};
}

/// What a schema calls the C++ type `T`. An `IValue` stands for any type.
template <class T>
TypePtr type_of() {
  if constexpr (std::is_same_v<T, IValue>) {
    return Type::of(TypeKind::Any);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return Type::of(TypeKind::Tensor);
  } else if constexpr (std::is_same_v<T, bool>) {
    return Type::of(TypeKind::Bool);
  } else if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, Size>) {
    return Type::of(TypeKind::Int);
  } else if constexpr (std::is_same_v<T, double>) {
    return Type::of(TypeKind::Float);
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return Type::of(TypeKind::Number);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return Type::of(TypeKind::String);
  } else if constexpr (std::is_same_v<T, DType>) {
    return Type::named(TypeKind::Int, "ScalarType");
  } else if constexpr (std::is_same_v<T, Device>) {
    return Type::of(TypeKind::Device);
  } else if constexpr (std::is_same_v<T, Dims>) {
    return Type::list(Type::of(TypeKind::Int));
  } else if constexpr (is_instance_of<T, std::optional>) {
    return Type::optional(type_of<typename T::value_type>());
  } else if constexpr (is_instance_of<T, std::vector>) {
    return Type::list(type_of<typename T::value_type>());
  } else {
    static_assert(is_instance_of<T, std::tuple> || is_instance_of<T, std::pair>,
                  "a schema has no such type: use int64_t for int, double for float, and IValue for any other");
    return Type::tuple(types_of(static_cast<const T*>(nullptr)));
  }
}

/// Converts as `box` does, but takes every type that `type_of` knows.
template <class T>
IValue to_ivalue(const T& value) {
  if constexpr (is_instance_of<T, std::optional>) {
    return value ? to_ivalue(*value) : IValue();
  } else if constexpr (is_instance_of<T, std::vector>) {
    std::vector<IValue> items;
    for (const auto& item : value) items.push_back(to_ivalue<typename T::value_type>(item));
    return IValue::list(type_of<typename T::value_type>(), std::move(items));
  } else if constexpr (is_instance_of<T, std::tuple> || is_instance_of<T, std::pair>) {
    return std::apply([](const auto&... items) { return IValue::tuple({to_ivalue(items)...}); }, value);
  } else {
    return value;
  }
}

/// A schema without a name, whose arguments are called `_0`, `_1` and so on.
FunctionSchema schema_of_types(const std::vector<TypePtr>& arguments, const std::vector<TypePtr>& results);

/// The schema of a C++ function. A tuple is several results, and `void` none.
template <class Result, class... Types>
FunctionSchema infer_schema() {
  std::vector<TypePtr> results;
  if constexpr (!std::is_void_v<Result>) {
    const TypePtr type = type_of<Result>();
    results = type->is(TypeKind::Tuple) ? type->parts() : std::vector{type};
  }
  return schema_of_types({type_of<Types>()...}, results);
}

/// Says why a function of the schema `inferred` cannot serve `declared`. Names, defaults and aliases do not count.
std::optional<std::string> find_schema_differences(const FunctionSchema& inferred, const FunctionSchema& declared);

}  // namespace relight
