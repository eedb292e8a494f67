#pragma once

#include <complex>
#include <limits>

#include "error.h"

// clang-format off
/// Applies `F` to the name and the size of each element type, in the order of their codes.
#define RELIGHT_SCALAR_TYPES(F)                                                                                      \
  F(Byte, 1) F(Char, 1) F(Short, 2) F(Int, 4) F(Long, 8) F(Half, 2) F(Float, 4) F(Double, 8) F(ComplexHalf, 4)       \
  F(ComplexFloat, 8) F(ComplexDouble, 16) F(Bool, 1) F(QInt8, 1) F(QUInt8, 1) F(QInt32, 4) F(BFloat16, 2)            \
  F(QUInt4x2, 1) F(QUInt2x4, 1) F(Bits1x8, 1) F(Bits2x4, 1) F(Bits4x2, 1) F(Bits8, 1) F(Bits16, 2) F(Float8_e5m2, 1) \
  F(Float8_e4m3fn, 1) F(Float8_e5m2fnuz, 1) F(Float8_e4m3fnuz, 1) F(UInt16, 2) F(UInt32, 4) F(UInt64, 8) F(UInt1, 1) \
  F(UInt2, 1) F(UInt3, 1) F(UInt4, 1) F(UInt5, 1) F(UInt6, 1) F(UInt7, 1) F(Int1, 1) F(Int2, 1) F(Int3, 1)           \
  F(Int4, 1) F(Int5, 1) F(Int6, 1) F(Int7, 1) F(Float8_e8m0fnu, 1) F(Float4_e2m1fn_x2, 1)
// clang-format on

namespace c10 {
inline namespace on_relight {

/// It has all of PyTorch's element types. One that Relight lacks is refused when a tensor is to have it.
enum class ScalarType : int8_t {
#define RELIGHT_ENUMERATOR(name, bytes) name,
  RELIGHT_SCALAR_TYPES(RELIGHT_ENUMERATOR)  // NOLINT(readability-identifier-naming)
#undef RELIGHT_ENUMERATOR
  Undefined,
  NumOptions
};

#define RELIGHT_CONSTANT(name, bytes) inline constexpr ScalarType k##name = ScalarType::name;
RELIGHT_SCALAR_TYPES(RELIGHT_CONSTANT)
#undef RELIGHT_CONSTANT

const char* toString(ScalarType type);
std::ostream& operator<<(std::ostream& out, ScalarType type);
size_t elementSize(ScalarType type);
bool isFloatingType(ScalarType type);
bool isComplexType(ScalarType type);
bool isIntegralType(ScalarType type, bool includes_bool);
ScalarType promoteTypes(ScalarType a, ScalarType b);
/// Whether an operator may write a result of the type `from` into a tensor of the type `to`.
bool canCast(ScalarType from, ScalarType to);
inline bool isReducedFloatingType(ScalarType type) { return isFloatingType(type) && elementSize(type) < sizeof(float); }
inline bool isQIntType(ScalarType type) { return type >= kQInt8 && type <= kQUInt2x4 && type != kBFloat16; }
/// The type of the parts of a complex type. Any other type stays as it is.
ScalarType toRealValueType(ScalarType type);
/// Throws unless `type` is a floating-point or a complex type.
ScalarType toComplexType(ScalarType type);

namespace bridge {

uint16_t narrow(float value, ScalarType type);
float widen(uint16_t bits, ScalarType type);

/// A float of 16 bits. Arithmetic on it is that of `float`.
template <ScalarType Type>
struct NarrowFloat {
  struct from_bits_t {};
  static constexpr from_bits_t from_bits() { return {}; }

  NarrowFloat() = default;
  constexpr NarrowFloat(uint16_t bits, from_bits_t /*tag*/) : x(bits) {}
  NarrowFloat(float value) : x(narrow(value, Type)) {}
  operator float() const { return widen(x, Type); }
  NarrowFloat& operator+=(float other) { return *this = *this + other; }
  NarrowFloat& operator-=(float other) { return *this = *this - other; }
  NarrowFloat& operator*=(float other) { return *this = *this * other; }
  NarrowFloat& operator/=(float other) { return *this = *this / other; }

  uint16_t x;  ///< The bits.
};

/// The `numeric_limits` of a float of 16 bits, of which `Fraction` lie after the point.
template <class Number, int Fraction>
class NarrowLimits {
  static constexpr int bias = (1 << (14 - Fraction)) - 1;
  static constexpr int infinite = ((2 * bias) + 1) << Fraction;
  static constexpr Number of(int bits) { return {static_cast<uint16_t>(bits), Number::from_bits()}; }

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool has_infinity = true;
  static constexpr bool has_quiet_NaN = true;
  static constexpr int digits = Fraction + 1;

  static constexpr Number denorm_min() { return of(1); }
  static constexpr Number min() { return of(1 << Fraction); }
  static constexpr Number max() { return of(infinite - 1); }
  static constexpr Number lowest() { return of(0x8000 | (infinite - 1)); }
  static constexpr Number epsilon() { return of((bias - Fraction) << Fraction); }
  static constexpr Number infinity() { return of(infinite); }
  static constexpr Number quiet_NaN() { return of(infinite | (1 << (Fraction - 1))); }
};

}  // namespace bridge

using Half = bridge::NarrowFloat<kHalf>;
using BFloat16 = bridge::NarrowFloat<kBFloat16>;
using std::complex;

template <class T>
struct CppTypeToScalarType;

namespace impl {
template <ScalarType Type>
struct ScalarTypeToCPPType;
template <ScalarType Type>
using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<Type>::type;
}  // namespace impl

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define RELIGHT_ELEMENT(Cpp, name)                                                           \
  template <>                                                                                \
  struct CppTypeToScalarType<Cpp> : std::integral_constant<ScalarType, ScalarType::name> {}; \
  template <>                                                                                \
  struct impl::ScalarTypeToCPPType<ScalarType::name> {                                       \
    using type = Cpp;                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
RELIGHT_ELEMENT(bool, Bool);
RELIGHT_ELEMENT(uint8_t, Byte);
RELIGHT_ELEMENT(int8_t, Char);
RELIGHT_ELEMENT(int16_t, Short);
RELIGHT_ELEMENT(int32_t, Int);
RELIGHT_ELEMENT(int64_t, Long);
RELIGHT_ELEMENT(uint16_t, UInt16);
RELIGHT_ELEMENT(uint32_t, UInt32);
RELIGHT_ELEMENT(uint64_t, UInt64);
RELIGHT_ELEMENT(Half, Half);
RELIGHT_ELEMENT(BFloat16, BFloat16);
RELIGHT_ELEMENT(float, Float);
RELIGHT_ELEMENT(double, Double);
RELIGHT_ELEMENT(complex<float>, ComplexFloat);
RELIGHT_ELEMENT(complex<double>, ComplexDouble);
#undef RELIGHT_ELEMENT
template <>
struct CppTypeToScalarType<long long> : CppTypeToScalarType<int64_t> {};

}  // namespace on_relight
}  // namespace c10

template <>
class std::numeric_limits<c10::Half> : public c10::bridge::NarrowLimits<c10::Half, 10> {};
template <>
class std::numeric_limits<c10::BFloat16> : public c10::bridge::NarrowLimits<c10::BFloat16, 7> {};

namespace at {
inline namespace on_relight {

inline bool can_cast(c10::ScalarType from, c10::ScalarType to) { return c10::canCast(from, to); }
inline c10::ScalarType promote_types(c10::ScalarType a, c10::ScalarType b) { return c10::promoteTypes(a, b); }

/// The type in which a kernel computes on elements of the type `T`.
template <class T>
using opmath_type = std::conditional_t<std::is_same_v<T, c10::Half> || std::is_same_v<T, c10::BFloat16>, float, T>;

/// The type in which it sums them. Only on the CPU are floats summed as doubles.
template <class T, bool IsCuda>
using acc_type =
    std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int64_t,
                       std::conditional_t<!IsCuda && std::is_same_v<T, float>, double,
                                          std::conditional_t<!IsCuda && std::is_same_v<T, std::complex<float>>,
                                                             std::complex<double>, opmath_type<T>>>>;

}  // namespace on_relight
}  // namespace at

namespace caffe2 {
inline namespace on_relight {

/// An element type as `Tensor::dtype` gives it. It prints as the C++ type.
class TypeMeta {
 public:
  constexpr TypeMeta() = default;
  template <class T>
  static constexpr TypeMeta Make() {
    return fromScalarType(c10::CppTypeToScalarType<T>::value);
  }
  static constexpr TypeMeta fromScalarType(c10::ScalarType type) { return TypeMeta(type); }

  constexpr c10::ScalarType toScalarType() const { return type_; }
  size_t itemsize() const { return c10::elementSize(type_); }
  std::string_view name() const;
  template <class T>
  bool Match() const {
    return *this == Make<T>();
  }

  friend bool operator==(TypeMeta a, TypeMeta b) { return a.type_ == b.type_; }
  friend bool operator!=(TypeMeta a, TypeMeta b) { return a.type_ != b.type_; }
  friend bool operator==(TypeMeta a, c10::ScalarType b) { return a.type_ == b; }
  friend bool operator!=(TypeMeta a, c10::ScalarType b) { return a.type_ != b; }
  friend bool operator==(c10::ScalarType a, TypeMeta b) { return a == b.type_; }
  friend bool operator!=(c10::ScalarType a, TypeMeta b) { return a != b.type_; }
  friend std::ostream& operator<<(std::ostream& out, TypeMeta type) { return out << type.name(); }

 private:
  explicit constexpr TypeMeta(c10::ScalarType type) : type_(type) {}

  c10::ScalarType type_ = c10::ScalarType::Undefined;
};

}  // namespace on_relight
}  // namespace caffe2

namespace c10 {
inline namespace on_relight {

inline caffe2::TypeMeta scalarTypeToTypeMeta(ScalarType type) { return caffe2::TypeMeta::fromScalarType(type); }
inline ScalarType typeMetaToScalarType(caffe2::TypeMeta type) { return type.toScalarType(); }

/// The type that factories give floats, unless they are told another. It does not reach into models.
void set_default_dtype(caffe2::TypeMeta type);
caffe2::TypeMeta get_default_dtype();
inline ScalarType get_default_dtype_as_scalartype() { return get_default_dtype().toScalarType(); }

}  // namespace on_relight
}  // namespace c10

namespace torch {
inline namespace on_relight {

using Dtype = c10::ScalarType;

inline constexpr Dtype kUInt8 = c10::kByte;
inline constexpr Dtype kInt8 = c10::kChar;
inline constexpr Dtype kInt16 = c10::kShort;
inline constexpr Dtype kInt32 = c10::kInt;
inline constexpr Dtype kInt64 = c10::kLong;
inline constexpr Dtype kFloat16 = c10::kHalf;
inline constexpr Dtype kFloat32 = c10::kFloat;
inline constexpr Dtype kFloat64 = c10::kDouble;
inline constexpr Dtype kU8 = c10::kByte;
inline constexpr Dtype kI8 = c10::kChar;
inline constexpr Dtype kI16 = c10::kShort;
inline constexpr Dtype kI32 = c10::kInt;
inline constexpr Dtype kI64 = c10::kLong;
inline constexpr Dtype kF16 = c10::kHalf;
inline constexpr Dtype kF32 = c10::kFloat;
inline constexpr Dtype kF64 = c10::kDouble;

}  // namespace on_relight
}  // namespace torch
