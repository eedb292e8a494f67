#pragma once

#include <new>

#include "api/libtorch/include/script/conversions.h"
#include "api/libtorch/include/script/schema.h"
#include "ir/schema.h"

/// Between the types of libtorch's API and Relight's own.
///
/// An `at::Tensor` and a `c10::IValue` are nothing but room for a `Tensor` and an `IValue`. So they convert without a
/// copy, and a program can be lent the items of a list where they lie.
namespace relight::libtorch {

static_assert(sizeof(at::Tensor) == sizeof(Tensor) && alignof(at::Tensor) == alignof(Tensor));
static_assert(sizeof(c10::IValue) == sizeof(IValue) && alignof(c10::IValue) == alignof(IValue));

inline const Tensor& native(const at::Tensor& tensor) {
  return *std::launder(reinterpret_cast<const Tensor*>(&tensor));
}
inline Tensor& native(at::Tensor& tensor) { return *std::launder(reinterpret_cast<Tensor*>(&tensor)); }
inline const IValue& native(const c10::IValue& value) { return *std::launder(reinterpret_cast<const IValue*>(&value)); }
inline IValue& native(c10::IValue& value) { return *std::launder(reinterpret_cast<IValue*>(&value)); }
inline Args native(c10::ArrayRef<c10::IValue> values) {
  return {reinterpret_cast<const IValue*>(values.data()), values.size()};
}

/// The same object under the API's type.
inline const at::Tensor& lend(const Tensor& tensor) { return reinterpret_cast<const at::Tensor&>(tensor); }
inline at::Tensor& lend(Tensor& tensor) { return reinterpret_cast<at::Tensor&>(tensor); }
inline const c10::IValue& lend(const IValue& value) { return reinterpret_cast<const c10::IValue&>(value); }
inline c10::IValue& lend(IValue& value) { return reinterpret_cast<c10::IValue&>(value); }
inline c10::ArrayRef<c10::IValue> lend(Args values) {
  return {reinterpret_cast<const c10::IValue*>(values.data()), values.size()};
}

inline at::Tensor wrap(Tensor tensor) { return std::move(lend(tensor)); }
inline c10::IValue wrap(IValue value) { return std::move(lend(value)); }
c10::Scalar wrap(const Scalar& number);
c10::Device wrap(Device device);
/// Gives the same handle for the same type, since programs compare them.
c10::TypePtr wrap(const TypePtr& type);
c10::FunctionSchema wrap(const FunctionSchema& schema);

Scalar native(const c10::Scalar& number);
Device native(c10::Device device);
/// Throws if Relight lacks the type.
DType native(c10::ScalarType type);
/// Throws if `tensor` is undefined.
const Tensor& defined(const at::Tensor& tensor);
/// Throws unless a program's tensors and modules can be on `device`.
void require_reachable(Device device);

/// Throws the `c10::Error` that stands for `error`.
[[noreturn]] void rethrow(const Error& error);

/// Runs `action`, and turns Relight's errors into those of the API.
template <class Action>
decltype(auto) guarded(Action action) {
  try {
    return action();
  } catch (const Error& error) {
    rethrow(error);
  } catch (const NeedsData& error) {
    throw c10::Error(error.what());
  }
}

}  // namespace relight::libtorch
