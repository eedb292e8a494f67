#pragma once

#include <typeinfo>

#include "library.h"

/// Classes that a program writes in C++, and that models know as `torch.classes.NAMESPACE.NAME`.
namespace relight {
struct CustomClass;
}  // namespace relight

namespace torch {
inline namespace on_relight {

struct CustomClassHolder : intrusive_ptr_target {};

namespace jit {
using torch::CustomClassHolder;
}  // namespace jit

namespace detail {

/// What the definitions of all classes share. Each part is registered at once and for good.
class AnyClass {
 protected:
  using Restore = std::function<std::shared_ptr<void>(const IValue& state)>;

  AnyClass(const std::string& space, const std::string& name, const std::type_info& instance_type);

  /// `kernel` takes the object first.
  void add_method(const std::string& name, const CppFunction& kernel) const;
  void set_pickling(const CppFunction& get_state, const Restore& restore) const;
  /// Gives an object that a model has just made its instance.
  static void construct(const IValue& object, const std::type_info& instance_type, std::shared_ptr<void> instance);

 private:
  c10::TypePtr type_;
  std::shared_ptr<relight::CustomClass> custom_;
};

template <class... Types>
struct Constructor {};

template <class Function>
struct Factory {
  Function make;
};

}  // namespace detail

/// Stands for the constructor with these parameters.
template <class... Types>
detail::Constructor<Types...> init() {
  return {};
}
/// Stands for a function that returns the pointer to a new object.
template <class Function>
detail::Factory<Function> init(Function make) {
  return {std::move(make)};
}

/// The name and the default of an argument. They serve the scripting of a model, and a saved one needs neither.
struct arg {
  explicit arg(const std::string& /*name*/) {}
  arg& operator=(const IValue& /*value*/) { return *this; }
  static IValue none() { return {}; }
};

/// Defines the class `T`, which derives from `CustomClassHolder`. Descriptions are ignored.
template <class T>
class class_ : detail::AnyClass {
  using Self = intrusive_ptr<T>;

 public:
  class_(const std::string& space, const std::string& name, const std::string& /*description*/ = "")
      : AnyClass(space, name, typeid(T)) {}

  template <class... Types>
  class_& def(detail::Constructor<Types...> /*constructor*/, const std::string& /*description*/ = "",
              std::initializer_list<arg> /*arguments*/ = {}) {
    return def("__init__", [](const IValue& object, Types... arguments) {
      construct(object, typeid(T), Self::make(std::forward<Types>(arguments)...));
    });
  }
  template <class Function>
  class_& def(detail::Factory<Function> factory, const std::string& /*description*/ = "",
              std::initializer_list<arg> /*arguments*/ = {}) {
    return def("__init__", constructing(std::function(factory.make)));
  }

  /// `method` is a member function, or a function that takes an `intrusive_ptr<T>` first.
  template <class Method>
  class_& def(const std::string& name, Method method, const std::string& /*description*/ = "",
              std::initializer_list<arg> /*arguments*/ = {}) {
    add_method(name, with_self(method));
    return *this;
  }
  /// PyTorch cannot save a model that calls a static method, so nothing is registered.
  template <class Function>
  class_& def_static(const std::string& /*name*/, Function /*function*/, const std::string& /*description*/ = "") {
    return *this;
  }

  template <class Get>
  class_& def_property(const std::string& name, Get get) {
    return def(name + "_getter", get);
  }
  template <class Get, class Set>
  class_& def_property(const std::string& name, Get get, Set set) {
    return def_property(name, get).def(name + "_setter", set);
  }
  template <class Field>
  class_& def_readonly(const std::string& name, Field T::* field) {
    return def_property(name, [field](const Self& self) { return *self.*field; });
  }
  template <class Field>
  class_& def_readwrite(const std::string& name, Field T::* field) {
    return def_readonly(name, field).def(name + "_setter", [field](const Self& self, const Field& value) {
      *self.*field = value;
    });
  }

  /// Archives hold the state that `get` gives for an object, and `set` makes an object of it. Each module, and each
  /// clone of one, gets its own objects in that way.
  template <class Get, class Set>
  class_& def_pickle(Get get, Set set) {
    using State = std::decay_t<std::invoke_result_t<Get, Self>>;
    set_pickling(with_self(get), [set](const IValue& state) -> Self { return set(state.to<State>()); });
    return *this;
  }

 private:
  template <class... Types>
  static auto constructing(std::function<Self(Types...)> make) {
    return [make](const IValue& object, Types... arguments) {
      construct(object, typeid(T), make(std::forward<Types>(arguments)...));
    };
  }
  template <class Function>
  static CppFunction with_self(Function function) {
    if constexpr (std::is_member_function_pointer_v<Function>) {
      return from_member(function);
    } else {
      return function;
    }
  }
  template <class Result, class Owner, class... Types>
  static CppFunction from_member(Result (Owner::*method)(Types...)) {
    return bound<Types...>(method);
  }
  template <class Result, class Owner, class... Types>
  static CppFunction from_member(Result (Owner::*method)(Types...) const) {
    return bound<Types...>(method);
  }
  template <class... Types, class Method>
  static CppFunction bound(Method method) {
    return
        [method](const Self& self, Types... arguments) { return (*self.*method)(std::forward<Types>(arguments)...); };
  }
};

template <class T, class... Types>
IValue make_custom_class(Types&&... arguments) {
  return make_intrusive<T>(std::forward<Types>(arguments)...);
}

}  // namespace on_relight
}  // namespace torch

namespace c10 {
inline namespace on_relight {

template <class Pointer>
const TypePtr& getCustomClassType() {
  return getTypePtr<Pointer>();
}

}  // namespace on_relight
}  // namespace c10

template <class T>
struct c10::bridge::Conversion<c10::intrusive_ptr<T>, std::enable_if_t<c10::bridge::is_custom<T>>> {
  static TypePtr type() { return custom_type(typeid(T)); }
  static intrusive_ptr<T> from(const IValue& value) {
    return std::static_pointer_cast<T>(custom_instance(value, typeid(T)));
  }
};
