#include "ir/values/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cmath>
#include <cstring>

#include "ir/types/float8.h"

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

/// Converts as `truncate` does, but reaches the upper half of UInt64.
int64_t unsigned_bits(const Scalar& number) {
  const bool is_in_upper_half = !number.is_integral() && number.to_double() >= 0x1p63;
  return is_in_upper_half ? truncate(number.to_double() - 0x1p63) ^ INT64_MIN : number.to_int();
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
    case DType::UInt16: return read<uint16_t>(element);
    case DType::UInt32: return read<uint32_t>(element);
    case DType::UInt64:
    case DType::Long: return read<int64_t>(element);
    case DType::Float8E5M2:
    case DType::Float8E4M3Fn:
    case DType::Float8E5M2Fnuz:
    case DType::Float8E4M3Fnuz:
    case DType::Float8E8M0Fnu: return double{from_float8_bits(read<uint8_t>(element), dtype)};
    case DType::Half: return double{from_half_bits(read<uint16_t>(element))};
    case DType::BFloat16: return double{from_bfloat16_bits(read<uint16_t>(element))};
    case DType::Float: return double{read<float>(element)};
    case DType::Double: return read<double>(element);
    case DType::ComplexHalf: {
      const auto [real, imaginary] = read<std::array<uint16_t, 2>>(element);
      return Complex(from_half_bits(real), from_half_bits(imaginary));
    }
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
    case DType::UInt16:
    case DType::Short: write(element, static_cast<int16_t>(to_int())); break;
    case DType::UInt32:
    case DType::Int: write(element, static_cast<int32_t>(to_int())); break;
    case DType::Long: write(element, to_int()); break;
    case DType::UInt64: write(element, unsigned_bits(*this)); break;
    case DType::Float8E5M2:
    case DType::Float8E4M3Fn:
    case DType::Float8E5M2Fnuz:
    case DType::Float8E4M3Fnuz:
    case DType::Float8E8M0Fnu: write(element, float8_bits(static_cast<float>(to_double()), dtype)); break;
    case DType::Half: write(element, half_bits(static_cast<float>(to_double()))); break;
    case DType::BFloat16: write(element, bfloat16_bits(static_cast<float>(to_double()))); break;
    case DType::Float: write(element, static_cast<float>(to_double())); break;
    case DType::Double: write(element, to_double()); break;
    case DType::ComplexHalf: {
      const std::complex<float> number(to_complex());
      write(element, std::array{half_bits(number.real()), half_bits(number.imag())});
      break;
    }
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

int64_t Scalar::to_int() const {
  pin();
  return is_integral() ? integer_ : truncate(number_.real());
}

Size Scalar::to_size() const {
  if (!is_variable()) return to_int();
  return is_integral() ? bits_ : converted(DType::Long).to_size();
}

bool Scalar::operator==(const Scalar& other) const {
  if (!is_integral() || !other.is_integral()) return to_complex() == other.to_complex();
  return is_variable() || other.is_variable() ? to_size() == other.to_size() : integer_ == other.integer_;
}

Scalar Scalar::from_bits(Category category, int64_t bits) {
  if (category == Category::Bool) return bits != 0;
  return category == Category::Integer ? Scalar(bits) : Scalar(std::bit_cast<double>(bits));
}

int64_t Scalar::present_bits() const { return is_integral() ? integer_ : std::bit_cast<int64_t>(number_.real()); }

Scalar Scalar::with(const SizeValues& values) const {
  return bits_.tape() ? from_bits(category_, values(bits_)) : *this;
}

Scalar Scalar::computed(Function function, std::initializer_list<Scalar> operands) {
  using Numbers = boost::container::small_vector<Scalar, 8>;
  const auto is_complex = [](const Scalar& number) { return number.category_ == Category::Complex; };
  if (std::ranges::none_of(operands, &Scalar::is_variable) || std::ranges::any_of(operands, is_complex))
    return function(operands);

  Numbers present;
  boost::container::small_vector<Size, 16> words{reinterpret_cast<intptr_t>(function)};
  for (const Scalar& operand : operands) {
    present.push_back(from_bits(operand.category_, operand.present_bits()));
    words.push_back(static_cast<int64_t>(operand.category_));
    words.push_back(operand.is_variable() ? operand.bits_ : Size(operand.present_bits()));
  }
  Scalar result = function({present.data(), present.size()});
  if (is_complex(result)) return function(operands);

  const SizeFunction call_again = [](std::span<const int64_t> given, std::span<int64_t> results) {
    Numbers numbers;
    for (size_t i = 1; i < given.size(); i += 2)
      numbers.push_back(from_bits(static_cast<Category>(given[i]), given[i + 1]));
    results[0] = std::bit_cast<Function>(given[0])({numbers.data(), numbers.size()}).present_bits();
  };
  compute_sizes(call_again, {words.data(), words.size()}, {&result.bits_, 1});
  return result;
}

Scalar Scalar::converted(DType dtype) const {
  if (dtype == exact_dtype()) return *this;
  const Function convert = [](std::span<const Scalar> operands) {
    const auto type = static_cast<DType>(operands[1].to_int());
    alignas(Complex) std::array<std::byte, sizeof(Complex)> element{};
    operands[0].store(element.data(), type);
    return load(element.data(), type);
  };
  return computed(convert, {*this, static_cast<int64_t>(dtype)});
}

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
