#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace c10 {
inline namespace on_relight {

/// The base of an object that can find the pointers that own it.
struct intrusive_ptr_target : std::enable_shared_from_this<intrusive_ptr_target> {
  virtual ~intrusive_ptr_target() = default;
};

/// Here it is a `shared_ptr`, so it cannot give up its object, as `release` does in libtorch.
template <class T>
class intrusive_ptr : public std::shared_ptr<T> {
 public:
  intrusive_ptr() = default;
  intrusive_ptr(std::nullptr_t /*null*/) {}
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, T*>>>
  intrusive_ptr(std::shared_ptr<Other> pointer) : std::shared_ptr<T>(std::move(pointer)) {}

  /// It reaches the private constructors of a class that has made `intrusive_ptr` its friend.
  template <class... Arguments>
  static intrusive_ptr make(Arguments&&... arguments) {
    return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...));
  }
  /// These two give one more owner of `object`, which `make` has made.
  static intrusive_ptr reclaim_copy(T* object) {
    return object ? std::shared_ptr<T>(object->shared_from_this(), object) : nullptr;
  }
  static intrusive_ptr unsafe_reclaim_from_nonowning(T* object) { return reclaim_copy(object); }

  bool defined() const { return this->get() != nullptr; }
};

template <class T, class... Arguments>
intrusive_ptr<T> make_intrusive(Arguments&&... arguments) {
  return intrusive_ptr<T>::make(std::forward<Arguments>(arguments)...);
}
template <class To, class From>
intrusive_ptr<To> static_intrusive_pointer_cast(const intrusive_ptr<From>& pointer) {
  return std::static_pointer_cast<To>(pointer);
}
template <class To, class From>
intrusive_ptr<To> dynamic_intrusive_pointer_cast(const intrusive_ptr<From>& pointer) {
  return std::dynamic_pointer_cast<To>(pointer);
}

/// Here it always owns its value, which is a handle and cheap to copy.
template <class T>
class MaybeOwned {
 public:
  static MaybeOwned owned(T value) { return MaybeOwned(std::move(value)); }
  static MaybeOwned borrowed(const T& value) { return MaybeOwned(value); }

  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  explicit MaybeOwned(T value) : value_(std::move(value)) {}

  T value_;
};

}  // namespace on_relight
}  // namespace c10
