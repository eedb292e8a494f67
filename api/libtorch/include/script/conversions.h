#pragma once

#include "containers.h"

/// For each C++ type that stands for TorchScript values: the `type` of those, and how to get one `from` an `IValue`.
namespace c10 {
inline namespace on_relight {
namespace bridge {

#define RELIGHT_CONVERSION(Cpp, Kind, expression)                  \
  template <>                                                      \
  struct Conversion<Cpp> {                                         \
    static TypePtr type() { return Type::create(TypeKind::Kind); } \
    static Cpp from(const IValue& value) { return expression; }    \
  }
RELIGHT_CONVERSION(IValue, AnyType, value);
RELIGHT_CONVERSION(at::Tensor, TensorType, value.toTensor());
RELIGHT_CONVERSION(bool, BoolType, value.toBool());
RELIGHT_CONVERSION(complex<double>, ComplexType, value.toComplexDouble());
RELIGHT_CONVERSION(Scalar, NumberType, value.toScalar());
RELIGHT_CONVERSION(std::string, StringType, value.toStringRef());
RELIGHT_CONVERSION(std::string_view, StringType, value.toStringRef());
RELIGHT_CONVERSION(Device, DeviceObjType, value.toDevice());
RELIGHT_CONVERSION(intrusive_ptr<ivalue::Tuple>, AnyType, value.toTuple());
RELIGHT_CONVERSION(intrusive_ptr<ivalue::Object>, AnyType, value.toObject());
#undef RELIGHT_CONVERSION

template <class T>
struct Conversion<T, std::enable_if_t<(std::is_integral_v<T> && !std::is_same_v<T, bool>) || std::is_enum_v<T>>> {
  static TypePtr type() { return IntType::get(); }
  static T from(const IValue& value) { return static_cast<T>(value.toInt()); }
};

template <class T>
struct Conversion<T, std::enable_if_t<std::is_floating_point_v<T>>> {
  static TypePtr type() { return FloatType::get(); }
  static T from(const IValue& value) { return static_cast<T>(value.toDouble()); }
};

template <class T>
struct Conversion<std::optional<T>> {
  static TypePtr type() { return OptionalType::create(getTypePtr<T>()); }
  static std::optional<T> from(const IValue& value) {
    return value.isNone() ? std::nullopt : std::optional<T>(value.to<T>());
  }
};

template <class T>
struct Conversion<List<T>> {
  static TypePtr type() { return ListType::create(getTypePtr<T>()); }
  static List<T> from(const IValue& value) { return {Sharing(), value}; }
};

template <class T>
struct Conversion<std::vector<T>> : Conversion<List<T>> {
  static std::vector<T> from(const IValue& value) { return value.to<List<T>>().vec(); }
};

/// The vector that it gives converts to the `ArrayRef`, and lives as long as the expression does.
template <class T>
struct Conversion<ArrayRef<T>> : Conversion<std::vector<T>> {};

template <class T, size_t Size>
struct Conversion<std::array<T, Size>> : Conversion<List<T>> {
  static std::array<T, Size> from(const IValue& value) {
    const std::vector<T> all = value.to<std::vector<T>>();
    TORCH_CHECK(all.size() == Size, "expected a list of ", Size, ", not of ", all.size());
    std::array<T, Size> items{};
    std::copy(all.begin(), all.end(), items.begin());
    return items;
  }
};

template <class Key, class Value>
struct Conversion<Dict<Key, Value>> {
  static TypePtr type() { return DictType::create(getTypePtr<Key>(), getTypePtr<Value>()); }
  static Dict<Key, Value> from(const IValue& value) { return {Sharing(), value}; }
};

template <class Key, class Value>
struct Conversion<std::unordered_map<Key, Value>> : Conversion<Dict<Key, Value>> {
  static std::unordered_map<Key, Value> from(const IValue& value) {
    std::unordered_map<Key, Value> entries;
    for (const auto& entry : value.to<Dict<Key, Value>>()) entries.emplace(entry.key(), entry.value());
    return entries;
  }
};

template <class... Items>
struct Conversion<std::tuple<Items...>> {
  static TypePtr type() { return Type::create(TypeKind::TupleType, {getTypePtr<Items>()...}); }
  static std::tuple<Items...> from(const IValue& value) {
    const ivalue::TupleElements items(value);
    TORCH_CHECK(items.size() == sizeof...(Items), "expected a tuple of ", sizeof...(Items), ", not of ", items.size());
    [[maybe_unused]] const IValue* next = items.data();
    return std::tuple<Items...>{next++->to<Items>()...};
  }
};

}  // namespace bridge
}  // namespace on_relight
}  // namespace c10
