#pragma once

#include <functional>

#include "tensor.h"

// A function for each operator, and the namespaces `torch::fft`, `torch::linalg` and `torch::special`.
#include <relight_torch/functions.inc>

namespace at {
inline namespace on_relight {

/// The values of an argument `reduction`.
namespace Reduction {
enum Reduction : uint8_t { None, Mean, Sum };
}  // namespace Reduction

// Without these two, the dimension would be taken for the flag `unbiased`.
inline Tensor std(const Tensor& self, int dim) { return self.std(dim); }
inline Tensor var(const Tensor& self, int dim) { return self.var(dim); }

/// It takes the list that a model has returned. As a template it leaves a list in braces to the other overload.
template <class T>
Tensor cat(const List<T>& tensors, int64_t dim = 0) {
  return cat(tensors.vec(), dim);
}

using Deleter = std::function<void(void*)>;

/// A tensor over `data`, which must outlive it and its views. A `deleter` is called once they have all ended.
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter,
                 const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, Deleter deleter, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});

/// Collects the arguments of `from_blob`.
class TensorMaker {
 public:
  TensorMaker(void* data, IntArrayRef sizes) : data_(data), sizes_(sizes.vec()) {}

  TensorMaker& strides(c10::OptionalIntArrayRef steps) {
    strides_ = steps ? std::optional(steps->vec()) : std::nullopt;
    return *this;
  }
  TensorMaker& deleter(Deleter release) {
    deleter_ = std::move(release);
    return *this;
  }
  TensorMaker& options(const TensorOptions& settings) {
    options_ = settings;
    return *this;
  }
  Tensor make_tensor() const {
    return strides_ ? from_blob(data_, sizes_, *strides_, deleter_, options_)
                    : from_blob(data_, sizes_, deleter_, options_);
  }

 private:
  void* data_;
  std::vector<int64_t> sizes_;
  std::optional<std::vector<int64_t>> strides_;
  Deleter deleter_;
  TensorOptions options_;
};

inline TensorMaker for_blob(void* data, IntArrayRef sizes) { return {data, sizes}; }

/// Older programs write this in the place of `dtype`.
inline TensorOptions CPU(ScalarType type) { return TensorOptions(type).device(kCPU); }

/// A number, an array, or lists in braces, as the argument of `tensor`. It must not outlive its expression.
class TensorData {
 public:
  TensorData() = default;
  template <class T, class = std::enable_if_t<std::is_convertible_v<T, Scalar>>>
  TensorData(T number) : type_(type_of<T>()), number_(number) {}
  TensorData(std::initializer_list<TensorData> rows);
  template <class T>
  TensorData(ArrayRef<T> items) : type_(type_of<T>()), array_(items.data()), count_(items.size()) {}
  template <class T>
  TensorData(const std::vector<T>& items) : TensorData(ArrayRef<T>(items)) {}
  TensorData(const std::vector<bool>& flags) : type_(kBool), rows_(flags.begin(), flags.end()) {}

  /// The type of the numbers as they were given.
  ScalarType type() const { return type_; }
  /// A new tensor, whose type is `dtype` unless `options` have one.
  Tensor make(const TensorOptions& options, ScalarType dtype) const;

 private:
  template <class T>
  static constexpr ScalarType type_of() {
    return CppTypeToScalarType<T>::value;
  }
  std::vector<int64_t> sizes() const;
  /// Returns the end of what it has written.
  std::byte* write(std::byte* target) const;

  ScalarType type_ = kFloat;
  // At most one of these three is set.
  std::optional<Scalar> number_;
  std::vector<TensorData> rows_;
  const void* array_ = nullptr;
  size_t count_ = 0;
};

/// A copy of `data`, with the type of its numbers.
inline Tensor tensor(const TensorData& data, const TensorOptions& options = {}) {
  return data.make(options, data.type());
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RELIGHT_BINARY(symbol, method)                                                    \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return a.method(b); } \
  inline Tensor operator symbol(const Tensor& a, const Scalar& b) { return a.method(b); }
#define RELIGHT_MIRRORED(symbol, method, mirror) \
  RELIGHT_BINARY(symbol, method)                 \
  inline Tensor operator symbol(const Scalar& a, const Tensor& b) { return b.mirror(a); }
#define RELIGHT_IN_PLACE(symbol, method)                                                   \
  inline Tensor& operator symbol(const Tensor& a, const Tensor& b) { return a.method(b); } \
  inline Tensor& operator symbol(const Tensor& a, const Scalar& b) { return a.method(b); }
// NOLINTEND(bugprone-macro-parentheses)

RELIGHT_MIRRORED(+, add, add)
RELIGHT_MIRRORED(-, sub, rsub)
RELIGHT_MIRRORED(*, mul, mul)
RELIGHT_MIRRORED(&, bitwise_and, bitwise_and)
RELIGHT_MIRRORED(|, bitwise_or, bitwise_or)
RELIGHT_MIRRORED(^, bitwise_xor, bitwise_xor)
RELIGHT_MIRRORED(==, eq, eq)
RELIGHT_MIRRORED(!=, ne, ne)
RELIGHT_MIRRORED(<, lt, gt)
RELIGHT_MIRRORED(<=, le, ge)
RELIGHT_MIRRORED(>, gt, lt)
RELIGHT_MIRRORED(>=, ge, le)
RELIGHT_BINARY(/, div)
RELIGHT_BINARY(%, remainder)
RELIGHT_IN_PLACE(+=, add_)
RELIGHT_IN_PLACE(-=, sub_)
RELIGHT_IN_PLACE(*=, mul_)
RELIGHT_IN_PLACE(/=, div_)
RELIGHT_IN_PLACE(&=, bitwise_and_)
RELIGHT_IN_PLACE(|=, bitwise_or_)
RELIGHT_IN_PLACE(^=, bitwise_xor_)

#undef RELIGHT_BINARY
#undef RELIGHT_MIRRORED
#undef RELIGHT_IN_PLACE

inline Tensor operator/(const Scalar& a, const Tensor& b) { return full_like(b, a, result_type(a, b)).div(b); }
inline Tensor operator%(const Scalar& a, const Tensor& b) { return remainder(a, b); }
inline Tensor operator-(const Tensor& a) { return a.neg(); }
inline Tensor operator~(const Tensor& a) { return a.bitwise_not(); }

}  // namespace on_relight
}  // namespace at

namespace torch {
inline namespace on_relight {

/// A copy of `data`. Unless `options` have a type, an `int` becomes a Long, and a float or a double the default type.
Tensor tensor(const TensorData& data, const TensorOptions& options = {});

}  // namespace on_relight
}  // namespace torch
