#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>

#include "ir/values/custom_class.h"
#include "runtime/cpp_function.h"
#include "runtime/dispatch/library.h"

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses.
/// Gives the C++ class `Type` the name by which models know it, such as `"lab.RunningSum"` for
/// `torch.classes.lab.RunningSum`. It stands outside any namespace, before the first use of `Instance<Type>`.
#define RELIGHT_CLASS(Type, name)                                       \
  template <>                                                           \
  inline relight::TypePtr relight::type_of<relight::Instance<Type>>() { \
    return relight::custom_class_named(name);                           \
  }                                                                     \
  static_assert(std::string_view(name).find('.') != std::string_view::npos, "a class needs a namespace")
// NOLINTEND(bugprone-macro-parentheses)

namespace relight {

// What the templates below share.

/// A type of which only the name is known, as in a schema.
TypePtr custom_class_named(std::string_view name);
/// A new object of the registered class that `named` names. Throws an `ErrorKind::Unsupported` error if there is none.
IValue make_custom(const Type& named, std::shared_ptr<void> instance);
/// Throws unless `value` is an object of a class that was registered for the C++ type `wanted`.
Object& custom_object(const IValue& value, const std::type_info& wanted);
/// Also throws if the object was never constructed.
std::shared_ptr<void> instance_of(const IValue& value, const std::type_info& wanted);
/// Adds a class without methods or pickling to `library`, and returns it.
std::shared_ptr<CustomClass> define_class(Library& library, const Type& named, const std::type_info& instance_type);
/// `method` is a name, or a schema without `self`.
void define_method(Library& library, const Type& owner, std::string_view method, CppFunction kernel);

/// A reference to an object of the custom class `T`. Kernels and methods take and return objects as these.
template <class T>
class Instance {
 public:
  /// Throws unless `value` is a constructed object of that class.
  explicit Instance(IValue value)
      : object_(std::move(value)), instance_(std::static_pointer_cast<T>(instance_of(object_, typeid(T)))) {}

  /// A new object, from the arguments of a constructor of `T`.
  template <class... Types>
  static Instance make(Types&&... arguments) {
    return Instance(make_custom(*type_of<Instance>(), std::make_shared<T>(std::forward<Types>(arguments)...)));
  }

  T& operator*() const { return *instance_; }
  T* operator->() const { return instance_.get(); }
  operator IValue() const { return object_; }

 private:
  IValue object_;
  std::shared_ptr<T> instance_;
};

template <class T>
  requires is_instance_of<T, Instance>
decltype(auto) unbox(const IValue& value) {
  return T(value);
}

/// Defines the custom class `T` in a library, as `torch::class_` does in PyTorch.
///
///     Class<RunningSum>(library)
///         .constructor<Tensor, double>()
///         .method("add", &RunningSum::add)
///         .field("decay", &RunningSum::decay)
///         .pickle([](const RunningSum& self) { return std::tuple(self.total, self.decay); },
///                 [](const std::tuple<Tensor, double>& state) { return std::make_from_tuple<RunningSum>(state); });
///
/// Arguments and results have the types that a typed kernel's may have. Every call of a method runs, in order, and
/// ends a region.
template <class T>
class Class {
 public:
  explicit Class(Library& library) : library_(library), custom_(define_class(library, *type_, typeid(T))) {}

  template <class... Types>
  Class& constructor() {
    const auto construct = [](const IValue& self, const Types&... arguments) {
      custom_object(self, typeid(T)).instance = std::make_shared<T>(arguments...);
    };
    define_method(library_, *type_, "__init__", construct);
    return *this;
  }

  /// `function` is a member function, or takes first a reference to `T` or an `Instance<T>`. In place of a name it may
  /// have a schema without `self`, such as `"counts() -> Dict(str, int)"`, to give an `IValue` a type.
  template <class Function>
  Class& method(std::string_view name, Function function) {
    define_method(library_, *type_, name, with_self(function, signature_of(function)));
    return *this;
  }

  /// Lets models read `member`, and assign it unless it is const.
  template <class Member>
  Class& field(const std::string& name, Member T::* member) {
    method(name + "_getter", [member](const T& self) { return self.*member; });
    if constexpr (!std::is_const_v<Member>)
      method(name + "_setter", [member](T& self, const Member& value) { self.*member = value; });
    return *this;
  }

  /// `get` takes a `const T&` and gives its state, from which `set` makes a `T` or a smart pointer to one. Archives
  /// hold that state, and sessions get their own objects through it. Several threads may call `get` at once.
  template <class Get, class Set>
  Class& pickle(Get get, Set set) {
    using State = std::decay_t<std::invoke_result_t<Get, const T&>>;
    custom_->state_type = type_of<State>();
    custom_->get_state = [get](const IValue& self) { return to_ivalue(std::invoke(get, *Instance<T>(self))); };
    custom_->make_instance = [set](const IValue& state) -> std::shared_ptr<void> {
      if constexpr (std::is_same_v<std::invoke_result_t<Set, State>, T>) {
        return std::shared_ptr<T>(new T(set(unbox<State>(state))));  // `make_shared` would need to move it.
      } else {
        return std::shared_ptr<T>(set(unbox<State>(state)));
      }
    };
    method("__getstate__", get);
    return *this;
  }

 private:
  template <class Result, class Owner, class... Types>
  static Parameters<T, std::decay_t<Types>...> signature_of(Result (Owner::* /*function*/)(Types...)) {
    return {};
  }
  template <class Result, class Owner, class... Types>
  static Parameters<T, std::decay_t<Types>...> signature_of(Result (Owner::* /*function*/)(Types...) const) {
    return {};
  }
  template <class Function>
    requires(!std::is_member_function_pointer_v<Function>)
  static auto signature_of(const Function& function) {
    return decltype(parameters_of(function))();
  }

  template <class Function, class Self, class... Types>
  static CppFunction with_self(Function function, Parameters<Self, Types...> /*signature*/) {
    return [function](const Instance<T>& self, const Types&... arguments) {
      if constexpr (std::is_same_v<Self, T>) {
        return std::invoke(function, *self, arguments...);
      } else {
        return function(self, arguments...);
      }
    };
  }

  Library& library_;
  TypePtr type_ = type_of<Instance<T>>();
  std::shared_ptr<CustomClass> custom_;
};

}  // namespace relight
