#pragma once

#include <typeinfo>
#include <unordered_map>

#include "../tensors/tensor.h"
#include "type.h"

namespace torch {
inline namespace on_relight {
struct CustomClassHolder;
namespace jit {
class Module;
}  // namespace jit
}  // namespace on_relight
}  // namespace torch

namespace c10 {
inline namespace on_relight {

template <class Key, class Value>
class Dict;

namespace ivalue {
class ConstantString;
class EnumHolder;
class Object;
class Tuple;
}  // namespace ivalue

namespace bridge {

/// How the C++ type `T` stands for TorchScript values. conversions.h defines it for each such type.
template <class T, class = void>
struct Conversion;

template <class T>
using unless_ivalue = std::enable_if_t<!std::is_same_v<T, IValue>, int>;

// For the classes of custom_class.h. Each function throws unless `torch::class_` has defined the class.
template <class T>
constexpr bool is_custom = std::is_base_of_v<torch::CustomClassHolder, T>;
TypePtr custom_type(const std::type_info& instance_type);
IValue custom_object(const std::type_info& instance_type, std::shared_ptr<void> instance);
std::shared_ptr<void> custom_instance(const IValue& object, const std::type_info& instance_type);

}  // namespace bridge

/// Any TorchScript value. Tensors, lists, dicts and objects are held by reference, as in Python.
/// Each `to` method throws if the value is of another kind.
class IValue {
 public:
  IValue() noexcept;
  IValue(const IValue& other) noexcept;
  IValue(IValue&& other) noexcept;
  IValue& operator=(const IValue& other) noexcept;
  IValue& operator=(IValue&& other) noexcept;
  ~IValue();

  IValue(std::nullopt_t /*none*/) noexcept : IValue() {}
  /// An undefined tensor becomes None.
  IValue(at::Tensor tensor) noexcept;
  IValue(const Scalar& number);
  template <class T, std::enable_if_t<std::is_convertible_v<T, Scalar> && !std::is_same_v<T, Scalar>, int> = 0>
  IValue(T number) : IValue(Scalar(number)) {}
  IValue(std::string text);
  IValue(std::string_view text) : IValue(std::string(text)) {}
  IValue(const char* text) : IValue(std::string(text)) {}
  IValue(Device device);
  IValue(ScalarType type) : IValue(static_cast<int>(type)) {}
  IValue(Layout layout) : IValue(static_cast<int>(layout)) {}
  IValue(MemoryFormat format) : IValue(static_cast<int>(format)) {}
  IValue(const at::Generator& generator) : IValue(*generator.object_) {}
  IValue(const torch::jit::Module& module);
  IValue(const intrusive_ptr<ivalue::Tuple>& tuple);
  IValue(const intrusive_ptr<ivalue::Object>& object);
  template <class T, std::enable_if_t<bridge::is_custom<T>, int> = 0>
  IValue(const intrusive_ptr<T>& instance) : IValue(bridge::custom_object(typeid(T), instance)) {}
  template <class T>
  IValue(const std::optional<T>& value) : IValue(value ? IValue(*value) : IValue()) {}
  template <class T>
  IValue(const List<T>& list) : IValue(list.handle()) {}
  template <class Key, class Value>
  IValue(const Dict<Key, Value>& dict) : IValue(dict.handle()) {}
  template <class T, bridge::unless_ivalue<T> = 0>
  IValue(ArrayRef<T> items) : IValue(List<T>(items)) {}
  template <class T>
  IValue(const OptionalArrayRef<T>& items) : IValue(items ? IValue(*items) : IValue()) {}
  template <class T, size_t Size>
  IValue(const std::array<T, Size>& items) : IValue(List<T>(items)) {}
  template <class T, bridge::unless_ivalue<T> = 0>
  IValue(const std::vector<T>& items);
  template <class Key, class Value>
  IValue(const std::unordered_map<Key, Value>& entries);
  template <class... Items>
  IValue(const std::tuple<Items...>& items);

  TypePtr type() const;
  /// The name of its kind, such as `Tensor` or `GenericList`.
  std::string tagKind() const;
  bool isNone() const;
  bool isBool() const;
  bool isInt() const;
  bool isDouble() const;
  bool isComplexDouble() const;
  bool isScalar() const;
  bool isString() const;
  bool isDevice() const;
  bool isTensor() const;
  bool isTuple() const;
  bool isList() const;
  bool isGenericDict() const;
  bool isObject() const;
  bool isModule() const;
  bool isCustomClass() const;
  bool isEnum() const;
  bool isBoolList() const { return is_list_of(BoolType::get()); }
  bool isIntList() const { return is_list_of(IntType::get()); }
  bool isDoubleList() const { return is_list_of(FloatType::get()); }
  bool isTensorList() const { return is_list_of(TensorType::get()); }
  bool isOptionalTensorList() const { return is_list_of(OptionalType::create(TensorType::get())); }
  // No value that a program sees is of these kinds.
  bool isBlob() const { return false; }
  bool isCapsule() const { return false; }
  bool isFuture() const { return false; }
  bool isPyObject() const { return false; }
  bool isSymInt() const { return false; }

  bool toBool() const;
  int64_t toInt() const;
  double toDouble() const;
  complex<double> toComplexDouble() const { return toScalar().toComplexDouble(); }
  Scalar toScalar() const;
  ScalarType toScalarType() const { return static_cast<ScalarType>(toInt()); }
  Layout toLayout() const { return static_cast<Layout>(toInt()); }
  MemoryFormat toMemoryFormat() const { return static_cast<MemoryFormat>(toInt()); }
  Device toDevice() const;
  const std::string& toStringRef() const;
  std::string_view toStringView() const { return toStringRef(); }
  std::optional<std::reference_wrapper<const std::string>> toOptionalStringRef() const {
    return isNone() ? std::nullopt : std::optional(std::cref(toStringRef()));
  }
  intrusive_ptr<ivalue::ConstantString> toString() const;
  const at::Tensor& toTensor() const&;
  at::Tensor& toTensor() &;
  at::Tensor toTensor() &&;
  intrusive_ptr<ivalue::Tuple> toTuple() const;
  /// The result is constant so that `auto&` binds to it, as it does to libtorch's reference.
  const ivalue::Tuple toTupleRef() const;
  List<IValue> toList() const;
  ArrayRef<IValue> toListRef() const;
  List<bool> toBoolList() const;
  List<int64_t> toIntList() const;
  List<double> toDoubleList() const;
  List<at::Tensor> toTensorList() const;
  std::vector<int64_t> toIntVector() const;
  std::vector<double> toDoubleVector() const;
  std::vector<at::Tensor> toTensorVector() const;
  Dict<IValue, IValue> toGenericDict() const;
  intrusive_ptr<ivalue::Object> toObject() const;
  const ivalue::Object toObjectRef() const;
  intrusive_ptr<ivalue::EnumHolder> toEnumHolder() const;
  torch::jit::Module toModule() const;
  template <class T>
  intrusive_ptr<T> toCustomClass() const {
    return to<intrusive_ptr<T>>();
  }
  template <class T>
  T to() const {
    return bridge::Conversion<T>::from(*this);
  }
  template <class T>
  std::optional<T> toOptional() const {
    return to<std::optional<T>>();
  }

  /// A copy that shares no container and no tensor's memory.
  IValue deepcopy() const;
  bool isSameIdentity(const IValue& other) const;
  /// Whether the two are tensors with one storage, or one list, dict or object.
  bool isAliasOf(const IValue& other) const {
    if (isTensor() && other.isTensor()) return toTensor().is_alias_of(other.toTensor());
    return (isList() || isGenericDict() || isObject()) && isSameIdentity(other);
  }
  void dump() const;
  /// Python's `==`, with tensors compared by identity.
  bool equals(const IValue& other) const;
  friend bool operator==(const IValue& a, const IValue& b) { return a.equals(b); }
  friend bool operator!=(const IValue& a, const IValue& b) { return !a.equals(b); }
  friend std::ostream& operator<<(std::ostream& out, const IValue& value) { return value.print(out); }

 private:
  bool is_list_of(const TypePtr& element) const;
  std::ostream& print(std::ostream& out) const;

  bridge::Room<3> room_;
};

using Stack = std::vector<IValue>;

namespace ivalue {

/// A member of an enumeration.
class EnumHolder {
 public:
  EnumHolder(std::string name, IValue value) : name_(std::move(name)), value_(std::move(value)) {}

  const std::string& name() const { return name_; }
  const IValue& value() const { return value_; }

 private:
  std::string name_;
  IValue value_;
};

class ConstantString {
 public:
  explicit ConstantString(IValue text) : text_(std::move(text)) {}

  const std::string& string() const { return text_.toStringRef(); }
  operator const std::string&() const { return string(); }
  friend std::ostream& operator<<(std::ostream& out, const ConstantString& text) { return out << text.string(); }

 private:
  IValue text_;
};

/// The items of a tuple, which it keeps alive.
class TupleElements : public ArrayRef<IValue> {
 public:
  explicit TupleElements(IValue tuple);

  operator std::vector<IValue>() const { return vec(); }

 private:
  IValue tuple_;
};

class Tuple {
 public:
  explicit Tuple(IValue tuple) : tuple_(std::move(tuple)) {}
  static intrusive_ptr<Tuple> create(const std::vector<IValue>& items);
  static intrusive_ptr<Tuple> createNamed(const std::vector<IValue>& items, const TypePtr& type);
  static intrusive_ptr<Tuple> create(std::initializer_list<IValue> items) { return create(std::vector<IValue>(items)); }
  template <class... Items, class = std::enable_if_t<(std::is_constructible_v<IValue, const Items&> && ...)>>
  static intrusive_ptr<Tuple> create(const Items&... items) {
    return create(std::vector<IValue>{IValue(items)...});
  }

  const IValue& handle() const { return tuple_; }
  /// The result is constant so that `auto&` binds to it, as it does to libtorch's reference.
  const TupleElements elements() const { return TupleElements(tuple_); }
  size_t size() const { return elements().size(); }
  TypePtr type() const { return tuple_.type(); }

 private:
  IValue tuple_;
};

/// An instance of a script class, which a method has returned.
class Object {
 public:
  explicit Object(IValue object) : object_(std::move(object)) {}

  const IValue& handle() const { return object_; }
  std::string name() const { return object_.type()->annotation_str(); }
  TypePtr type() const { return object_.type(); }
  ArrayRef<IValue> slots() const;
  const IValue& getSlot(size_t slot) const { return slots().at(slot); }
  IValue getAttr(const std::string& name) const;
  void setAttr(const std::string& name, const IValue& value);

 private:
  IValue object_;
};

}  // namespace ivalue

template <class... Items>
IValue::IValue(const std::tuple<Items...>& items)
    : IValue(std::apply([](const auto&... each) { return ivalue::Tuple::create(each...); }, items)) {}

}  // namespace on_relight
}  // namespace c10
