#pragma once

#include <atomic>

#include "api/libtorch/include/script/conversions.h"

namespace relight {
struct Operator;
}  // namespace relight

/// How the functions of the headers call operators. The generated source makes thousands of such calls, so each is kept
/// small, and this header includes none of Relight's.
namespace relight::libtorch {

/// An operator that is looked up when it is first called.
struct LazyOperator {
  const char* full_name;
  std::atomic<const Operator*> found = nullptr;
};

/// An argument of any type that converts to an `IValue`. It must not outlive its expression.
class Operand {
 public:
  template <class T>
  Operand(const T& value)
      : value_(&value), box_([](const void* held) -> c10::IValue { return *static_cast<const T*>(held); }) {}

  c10::IValue boxed() const { return box_(value_); }

 private:
  const void* value_;
  c10::IValue (*box_)(const void*);
};

/// Calls `op`, with defaults for any arguments after `operands`. `options`, unless they are null, stand for the four
/// arguments from `dtype` on. Throws a `c10::Error`.
c10::IValue call_boxed(LazyOperator& op, std::initializer_list<Operand> operands, const c10::TensorOptions* options);

/// Converts as `IValue::to` does, but gives an undefined tensor for None.
template <class Result>
Result as_result(const c10::IValue& value) {
  if constexpr (std::is_same_v<Result, at::Tensor>) {
    return value.isNone() ? at::Tensor() : value.toTensor();
  } else if constexpr (requires { std::tuple_size<Result>::value; }) {
    return [items = c10::ivalue::TupleElements(value)]<size_t... Index>(std::index_sequence<Index...>) {
      return Result(as_result<std::tuple_element_t<Index, Result>>(items[Index])...);
    }(std::make_index_sequence<std::tuple_size_v<Result>>());
  } else if constexpr (!std::is_void_v<Result>) {
    return value.to<Result>();
  }
}

template <class Result>
[[gnu::noinline]] Result call(LazyOperator& op, std::initializer_list<Operand> operands) {
  return as_result<Result>(call_boxed(op, operands, nullptr));
}
template <class Result>
[[gnu::noinline]] Result call(LazyOperator& op, std::initializer_list<Operand> operands,
                              const c10::TensorOptions& options) {
  return as_result<Result>(call_boxed(op, operands, &options));
}

}  // namespace relight::libtorch
