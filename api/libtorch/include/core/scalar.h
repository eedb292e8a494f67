#pragma once

#include "scalar_type.h"

namespace c10 {
inline namespace on_relight {

/// A bool, an integer, a float or a complex number.
class Scalar {
  template <class T>
  static constexpr bool is_integer = std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int64_t>);

 public:
  Scalar() = default;
  template <class T, std::enable_if_t<is_integer<T>, int> = 0>
  Scalar(T value) : type_(std::is_same_v<T, bool> ? kBool : kLong), integer_(static_cast<int64_t>(value)) {}
  template <class T, std::enable_if_t<std::is_floating_point_v<T>, int> = 0>
  Scalar(T value) : type_(kDouble), number_(static_cast<double>(value)) {}
  template <ScalarType Type>
  Scalar(bridge::NarrowFloat<Type> value) : Scalar(static_cast<float>(value)) {}
  template <class T>
  Scalar(complex<T> value) : type_(kComplexDouble), number_(value.real(), value.imag()) {}

  /// Bool, Long, Double or ComplexDouble.
  ScalarType type() const { return type_; }
  bool isBoolean() const { return type_ == kBool; }
  bool isIntegral(bool includes_bool) const { return type_ == kLong || (includes_bool && isBoolean()); }
  bool isFloatingPoint() const { return type_ == kDouble; }
  bool isComplex() const { return type_ == kComplexDouble; }

  /// Throws a `std::runtime_error` if `T` is an integer that cannot hold the value.
  template <class T>
  T to() const {
    constexpr ScalarType wanted = CppTypeToScalarType<T>::value;
    if constexpr (wanted == kBool) {
      return toComplexDouble() != 0.0;
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(fitted(wanted, std::is_signed_v<T>));
    } else if constexpr (wanted == kComplexFloat || wanted == kComplexDouble) {
      return T(toComplexDouble());
    } else {
      return static_cast<T>(toComplexDouble().real());
    }
  }
  bool toBool() const { return to<bool>(); }
  uint8_t toByte() const { return to<uint8_t>(); }
  int8_t toChar() const { return to<int8_t>(); }
  int16_t toShort() const { return to<int16_t>(); }
  int toInt() const { return to<int>(); }
  int64_t toLong() const { return to<int64_t>(); }
  Half toHalf() const { return toFloat(); }
  BFloat16 toBFloat16() const { return toFloat(); }
  float toFloat() const { return to<float>(); }
  double toDouble() const { return to<double>(); }
  complex<float> toComplexFloat() const { return to<complex<float>>(); }
  complex<double> toComplexDouble() const { return isIntegral(true) ? static_cast<double>(integer_) : number_; }

  Scalar operator-() const;

 private:
  int64_t fitted(ScalarType type, bool is_signed) const;

  ScalarType type_ = kLong;
  int64_t integer_ = 0;
  complex<double> number_;
};

std::ostream& operator<<(std::ostream& out, const Scalar& scalar);

}  // namespace on_relight
}  // namespace c10
