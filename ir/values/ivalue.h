#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/types/type.h"
#include "ir/values/tensor.h"

namespace relight {

class Dict;
struct List;
struct Object;
struct Tuple;

/// A member of an enumeration.
struct EnumValue {
  std::shared_ptr<const ClassType> type;
  size_t index;
};

/// Any TorchScript value. Lists, dicts, objects and tensors are held by reference, as in Python.
class IValue {
 public:
  enum class Kind : uint8_t {
    None,
    Bool,
    Int,
    Float,
    Complex,
    String,
    Device,
    Tensor,
    List,
    Tuple,
    Dict,
    Object,
    Enum
  };

  IValue() noexcept : immediate_{} {}
  IValue(std::nullopt_t) noexcept : IValue() {}
  IValue(bool value) noexcept : kind_(Kind::Bool), immediate_{{.integer = value}} {}
  IValue(int64_t value) noexcept : kind_(Kind::Int), immediate_{{.integer = value}} {}
  IValue(int value) noexcept : IValue(int64_t{value}) {}
  IValue(Size value) noexcept : kind_(Kind::Int), immediate_{{.integer = value.hint()}, value.slot_or_zero()} {}
  IValue(DType dtype) noexcept : IValue(static_cast<int64_t>(dtype)) {}
  IValue(double value) noexcept : kind_(Kind::Float), immediate_{{.real = value}} {}
  IValue(Complex value);
  IValue(const Scalar& value);
  IValue(std::string value);
  IValue(const char* value) : IValue(std::string(value)) {}
  IValue(Device value) noexcept : kind_(Kind::Device), immediate_{{.device = value}} {}
  /// None if the tensor is undefined.
  IValue(Tensor value) noexcept;
  IValue(std::shared_ptr<List> value) noexcept;
  IValue(std::shared_ptr<const Tuple> value) noexcept;
  IValue(std::shared_ptr<Dict> value) noexcept;
  IValue(std::shared_ptr<Object> value) noexcept;
  IValue(EnumValue value);
  IValue(const Dims& ints);
  IValue(const std::vector<Tensor>& tensors);
  template <class T>
  IValue(const std::optional<T>& value) : IValue(value ? IValue(*value) : IValue()) {}
  IValue(const void*) = delete;  // Would become a bool.

  static IValue list(TypePtr element_type, std::vector<IValue> items = {});
  static IValue tuple(std::vector<IValue> items);

  IValue(const IValue& other) noexcept : kind_(other.kind_) {
    if (is_immediate()) {
      std::construct_at(&immediate_, other.immediate_);
    } else {
      copy_handle(other);
    }
  }
  IValue(IValue&& other) noexcept { take(other); }
  /// `other` may be a part of this value.
  IValue& operator=(const IValue& other) noexcept { return *this = IValue(other); }
  IValue& operator=(IValue&& other) noexcept {
    if (is_immediate()) {
      take(other);
    } else {
      replace_handle(other);
    }
    return *this;
  }
  ~IValue() {
    if (!is_immediate()) release_handle();
  }

  Kind kind() const { return kind_; }
  bool is(Kind wanted) const { return kind() == wanted; }
  bool is_none() const { return is(Kind::None); }
  bool is_tensor() const { return is(Kind::Tensor); }
  /// Whether it is a tensor, and no wrapper of others.
  bool is_dense_tensor() const { return is_tensor() && !tensor_.is_wrapper(); }
  bool is_number() const { return kind() >= Kind::Bool && kind() <= Kind::Complex; }

  // Each throws an `Error` if the value is of another kind.
  bool to_bool() const { return as(Kind::Bool).immediate_.value.integer != 0; }
  int64_t to_int() const { return as(Kind::Int).immediate_.pinned().integer; }
  double to_double() const { return as(Kind::Float).immediate_.pinned().real; }
  /// Unlike the two above, these and `to_dims` leave a variable number variable.
  Size to_size() const {
    return as(Kind::Int).immediate_.bits.tape() ? immediate_.bits : Size(immediate_.value.integer);
  }
  Scalar to_scalar() const;
  const std::string& to_str() const { return shared<std::string>(Kind::String); }
  Device to_device() const { return as(Kind::Device).immediate_.value.device; }
  const Tensor& to_tensor() const { return as(Kind::Tensor).tensor_; }
  List& to_list() const { return shared<List>(Kind::List); }
  const Tuple& to_tuple() const { return shared<Tuple>(Kind::Tuple); }
  Dict& to_dict() const { return shared<Dict>(Kind::Dict); }
  const std::shared_ptr<Object>& to_object() const { return as(Kind::Object).object_; }
  const EnumValue& to_enum() const { return shared<EnumValue>(Kind::Enum); }
  /// The items of a list or a tuple.
  const std::vector<IValue>& items() const;
  Dims to_dims() const;

  /// Whether it is a variable number, a variable tensor, or a list or a tuple that holds one.
  bool is_variable() const;
  /// The same with plain sizes, which `values` gives. Lists and tuples are copied if they hold any others.
  IValue with(const SizeValues& values) const;

  /// The address of a tensor, list, dict or object; null for values that have no identity.
  const void* identity() const;
  TypePtr type() const;

 private:
  struct Immediate {
    union Value {
      int64_t integer = 0;
      double real;
      Device device;
    };

    const Value& pinned() const {
      static_cast<void>(static_cast<int64_t>(bits));
      return value;
    }

    Value value;
    Size bits;  ///< As in a `Scalar`.
  };

  bool is_immediate() const { return kind_ <= Kind::Float || kind_ == Kind::Device; }
  const IValue& as(Kind wanted) const {
    if (!is(wanted)) [[unlikely]] {
      fail_kind(wanted);
    }
    return *this;
  }
  template <class T>
  T& shared(Kind wanted) const {
    return *static_cast<T*>(as(wanted).shared_.get());
  }
  [[noreturn]] void fail_kind(Kind wanted) const;

  /// This value must hold no handle. If `other` does, it becomes None.
  void take(IValue& other) noexcept {
    kind_ = other.kind_;
    if (is_immediate()) {
      std::construct_at(&immediate_, other.immediate_);
    } else {
      take_handle(other);
    }
  }
  /// Calls `visit` with a pointer to the member that holds the handle.
  template <class Visit>
  auto with_handle(Visit visit) const;
  void copy_handle(const IValue& other) noexcept;
  void take_handle(IValue& other) noexcept;
  void replace_handle(IValue& other) noexcept;
  /// Each of these leaves None. The first is safe for containers of any depth.
  void release_handle() noexcept;
  void destroy_handle() noexcept;
  void release_container() noexcept;

  // Not a `std::variant`, which copies and destroys through indirect calls: a quarter of the time of a scalar loop.
  Kind kind_ = Kind::None;
  union {
    Immediate immediate_;
    Tensor tensor_;
    std::shared_ptr<Object> object_;
    std::shared_ptr<void> shared_;  ///< It holds a value of every other kind.
  };
};

using Args = std::span<const IValue>;

inline Args as_args(const IValue& value) { return {&value, 1}; }

/// Whether one value can stand for the other: immutable values of equal kinds and bits, and otherwise the same
/// object. So `0.0` differs from `-0.0`, and NaN is identical to itself. It leaves no guards.
bool identical(const IValue& a, const IValue& b);
/// Python's `==`, with tensors compared by identity.
bool equal(const IValue& a, const IValue& b);
/// Agrees with both `identical` and `equal` for values of one kind.
size_t hash(const IValue& value);
/// Agrees with `identical` alone, and pins nothing.
size_t hash_of_identical(const IValue& value);

struct List {
  TypePtr element_type;
  std::vector<IValue> items;
};

struct Tuple {
  std::vector<IValue> items;
  TypePtr named_type;  ///< It is null for a plain tuple.
};

/// Keeps its entries in the order in which they were inserted.
class Dict {
 public:
  using Entry = std::pair<IValue, IValue>;

  Dict(TypePtr key_type, TypePtr value_type) : key_type(std::move(key_type)), value_type(std::move(value_type)) {}

  const std::vector<Entry>& entries() const { return entries_; }
  const IValue* find(const IValue& key) const;
  void set(const IValue& key, IValue value);
  /// Returns whether the key was there.
  bool erase(const IValue& key);
  void clear();

  TypePtr key_type;
  TypePtr value_type;

 private:
  std::optional<size_t> position(const IValue& key) const;

  std::vector<Entry> entries_;
  std::unordered_multimap<size_t, size_t> positions_;  ///< The position of each entry, by its key's hash.
};

/// An instance of a module or a script class, with one slot for each attribute of its type.
struct Object {
  explicit Object(std::shared_ptr<const ClassType> type);

  /// Throws if there is no such attribute.
  IValue& attribute(std::string_view name);

  std::shared_ptr<const ClassType> type;
  std::vector<IValue> slots;
  std::shared_ptr<void> instance;  ///< The C++ object, if a plug-in has registered the class.
};

/// Whether `value` is of `type`, as `isinstance` decides.
bool has_type(const IValue& value, const Type& type);

/// Calls `visit` on `value` and on everything within it, once for each container. That includes the parts of
/// wrappers, other than batched ones.
void for_each_value(const IValue& value, const std::function<void(const IValue&)>& visit);

/// Copies the containers and objects in `value`, keeping what is shared shared, and maps each tensor that has strides.
/// Any other wrapper is made anew around what its parts are mapped to, and a custom object from its pickled state.
IValue deep_copy(const IValue& value, const std::function<Tensor(const Tensor&)>& map_tensor);

/// Python's `repr`, with a tensor shown as its type.
std::string to_string(const IValue& value);
/// `text` in double quotes, with escapes.
std::string quoted(std::string_view text);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::IValue);
