#include "ir/values/scalar.h"

#include <cmath>
#include <cstring>

namespace relight {
namespace {

template <class T>
T read(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
void write(std::byte* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

std::string float_text(double value) {
  if (std::isnan(value)) return "nan";
  std::string text = fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace

Scalar Scalar::load(const std::byte* element, DType dtype) {
  switch (dtype) {
    case DType::Bool: return read<uint8_t>(element) != 0;
    case DType::Byte: return read<uint8_t>(element);
    case DType::Char: return read<int8_t>(element);
    case DType::Short: return read<int16_t>(element);
    case DType::Int: return read<int32_t>(element);
    case DType::Long: return read<int64_t>(element);
    case DType::Half: return double{from_half_bits(read<uint16_t>(element))};
    case DType::BFloat16: return double{from_bfloat16_bits(read<uint16_t>(element))};
    case DType::Float: return double{read<float>(element)};
    case DType::Double: return read<double>(element);
    case DType::ComplexFloat: return Complex(read<std::complex<float>>(element));
    case DType::ComplexDouble: break;
  }
  return read<Complex>(element);
}

void Scalar::store(std::byte* element, DType dtype) const {
  switch (dtype) {
    case DType::Bool: write(element, to_bool()); break;
    case DType::Byte:
    case DType::Char: write(element, static_cast<uint8_t>(to_int())); break;
    case DType::Short: write(element, static_cast<int16_t>(to_int())); break;
    case DType::Int: write(element, static_cast<int32_t>(to_int())); break;
    case DType::Long: write(element, to_int()); break;
    case DType::Half: write(element, half_bits(static_cast<float>(to_double()))); break;
    case DType::BFloat16: write(element, bfloat16_bits(static_cast<float>(to_double()))); break;
    case DType::Float: write(element, static_cast<float>(to_double())); break;
    case DType::Double: write(element, to_double()); break;
    case DType::ComplexFloat: write(element, std::complex<float>(to_complex())); break;
    case DType::ComplexDouble: write(element, to_complex()); break;
  }
}

DType Scalar::exact_dtype() const {
  switch (category_) {
    case Category::Bool: return DType::Bool;
    case Category::Integer: return DType::Long;
    case Category::Floating: return DType::Double;
    case Category::Complex: break;
  }
  return DType::ComplexDouble;
}

DType Scalar::default_dtype() const {
  if (is_integral()) return exact_dtype();
  return category_ == Category::Floating ? DType::Float : DType::ComplexFloat;
}

int64_t Scalar::to_int() const { return is_integral() ? integer_ : truncate(number_.real()); }

std::string to_string(const Scalar& scalar) {
  switch (scalar.category()) {
    case Category::Bool: return scalar.to_bool() ? "True" : "False";
    case Category::Integer: return std::to_string(scalar.to_int());
    case Category::Floating: return float_text(scalar.to_double());
    case Category::Complex: break;
  }
  const std::string imaginary = float_text(scalar.to_complex().imag());
  return fmt::format("{}{}{}j", float_text(scalar.to_double()), imaginary.starts_with('-') ? "" : "+", imaginary);
}

}  // namespace relight
