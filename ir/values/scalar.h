#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

#include "ir/types/dtype.h"

namespace relight {

using Complex = std::complex<double>;

/// A Python number: bool, int, float or complex.
class Scalar {
 public:
  Scalar(bool value) : category_(Category::Bool), integer_(value ? 1 : 0) {}
  template <std::integral T>
  Scalar(T value) : category_(Category::Integer), integer_(static_cast<int64_t>(value)) {}
  Scalar(double value) : category_(Category::Floating), number_(value) {}
  Scalar(Complex value) : category_(Category::Complex), number_(value) {}

  /// Reads one element.
  static Scalar load(const std::byte* element, DType dtype);
  /// Writes one element, wrapping or rounding as a cast does.
  void store(std::byte* element, DType dtype) const;

  Category category() const { return category_; }
  bool is_integral() const { return category_ <= Category::Integer; }
  /// The type that the number has as a tensor: Bool, Long, Float or ComplexFloat.
  DType default_dtype() const;
  /// The type that holds it exactly: Bool, Long, Double or ComplexDouble.
  DType exact_dtype() const;

  bool to_bool() const { return is_integral() ? integer_ != 0 : number_ != 0.0; }
  int64_t to_int() const;
  double to_double() const { return is_integral() ? static_cast<double>(integer_) : number_.real(); }
  Complex to_complex() const { return is_integral() ? Complex(to_double()) : number_; }

  /// Compares by value, so `1 == 1.0`.
  bool operator==(const Scalar& other) const {
    return is_integral() && other.is_integral() ? integer_ == other.integer_ : to_complex() == other.to_complex();
  }

 private:
  Category category_;
  int64_t integer_ = 0;
  Complex number_;
};

/// Rounds toward zero. NaN and values out of range give the lowest integer, as x86 does, and so PyTorch.
inline int64_t truncate(double value) {
  return value >= -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

/// The shortest text that reads back as the same number, with `.0` on whole floats.
std::string to_string(const Scalar& scalar);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Scalar);
