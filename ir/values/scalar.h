#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "ir/sizes/size_values.h"
#include "ir/types/dtype.h"

namespace relight {

using Complex = std::complex<double>;

/// A Python number: bool, int, float or complex.
///
/// Under capture, one that comes from a variable `Size` is variable too, and reading it pins it.
class Scalar {
 public:
  Scalar(bool value) : category_(Category::Bool), integer_(value ? 1 : 0) {}
  template <std::integral T>
  Scalar(T value) : category_(Category::Integer), integer_(static_cast<int64_t>(value)) {}
  Scalar(double value) : category_(Category::Floating), number_(value) {}
  Scalar(Complex value) : category_(Category::Complex), number_(value) {}
  Scalar(Size value) : category_(Category::Integer), integer_(value.hint()), bits_(value.slot_or_zero()) {}

  /// A pure function of numbers. The category of its result follows from those of the operands and from their values
  /// where they are plain.
  using Function = Scalar (*)(std::span<const Scalar>);
  /// Calls `function`. If an operand is variable, so is the result, and nothing is pinned.
  static Scalar computed(Function function, std::initializer_list<Scalar> operands);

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

  bool to_bool() const { return is_integral() ? (is_variable() ? bits_ != 0 : integer_ != 0) : to_complex() != 0.0; }
  int64_t to_int() const;
  double to_double() const { return to_complex().real(); }
  Complex to_complex() const {
    pin();
    return is_integral() ? Complex(static_cast<double>(integer_)) : number_;
  }

  bool is_variable() const { return bits_.is_variable(); }
  // These pin nothing.
  Size to_size() const;
  /// What `load` gives after `store`.
  Scalar converted(DType dtype) const;
  /// The plain number that it is under `values`.
  Scalar with(const SizeValues& values) const;
  /// Variable numbers of one category and identity are equal in all calls.
  int64_t identity() const { return bits_.identity(); }

  /// Compares by value, so `1 == 1.0`.
  bool operator==(const Scalar& other) const;

 private:
  friend class IValue;

  /// `bits` are those of an integer or a double.
  static Scalar from_bits(Category category, int64_t bits);
  int64_t present_bits() const;
  void pin() const { static_cast<void>(static_cast<int64_t>(bits_)); }

  Category category_;
  int64_t integer_ = 0;
  Complex number_;
  Size bits_;  ///< The slot of the integer or of the double's bits. It is a plain zero if there is none.
};

/// Rounds toward zero. NaN and values out of range give the lowest integer, as x86 does, and so PyTorch.
inline int64_t truncate(double value) {
  return value >= -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

/// The shortest text that reads back as the same number, with `.0` on whole floats.
std::string to_string(const Scalar& scalar);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Scalar);
