#include <cerrno>
#include <cmath>
#include <cstdlib>

#include "runtime/dispatch/number_formula.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// The number that `value` is, or that a tensor holds.
Scalar number(const IValue& value) { return value.is_tensor() ? item(value.to_tensor()) : value.to_scalar(); }

Scalar real_number(const IValue& value) {
  const Scalar result = number(value);
  check(result.category() != Category::Complex || result.to_complex().imag() == 0,
        "the complex value {} cannot be converted to a real type", result);
  return result;
}

Scalar checked_int(const Scalar& number) {
  const Scalar::Function truncated = [](std::span<const Scalar> operands) -> Scalar {
    check(std::abs(operands[0].to_double()) < 0x1p63, "{} cannot be converted to an int without overflow", operands[0]);
    return operands[0].to_int();
  };
  return number.is_integral() ? number.converted(DType::Long) : Scalar::computed(truncated, {number});
}

bool truth(const IValue& value) {
  if (value.is_tensor() && value.to_tensor().numel() != 1) {
    fail("a tensor with {} is neither true nor false",
         value.to_tensor().numel() == 0 ? "no values" : "more than one value");
  }
  return number(value).to_bool();
}

/// Unlike `item`, it never turns an integer into a float.
Scalar exact_item(const Tensor& self) { return self.dtype() == DType::UInt64 ? checked_int(item(self)) : item(self); }

/// Converts a tensor that stands where a number is expected.
Scalar implicit_number(const Tensor& a) {
  check(a.dim() == 0, "a tensor that stands for a number must have no dimensions");
  return item(a);
}

int64_t parse_int(const std::string& text) {
  char* end = nullptr;
  errno = 0;
  const int64_t value = std::strtoll(text.c_str(), &end, 10);
  check(!text.empty() && end == text.c_str() + text.size() && errno == 0,
        "invalid literal for int() with base 10: '{}'", text);
  return value;
}

double parse_float(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  check(!text.empty() && end == text.c_str() + text.size(), "could not convert string to float: '{}'", text);
  return value;
}

const Family family("conversions", [](Library& library) {
  const auto from = [](std::string_view name, std::string_view result, std::initializer_list<const char*> types) {
    Schemas schemas;
    for (const char* type : types) schemas.push_back(fmt::format("aten::{0}.{1}({1} a) -> {2}", name, type, result));
    return schemas;
  };
  const NumberFormula converted{std::identity()};
  library.builtin(from("Bool", "bool", {"Tensor", "int", "float"}), truth).on_numbers(converted);
  library.builtin("aten::is_nonzero(Tensor self) -> bool", truth);
  library.builtin(from("Int", "int", {"Tensor"}), [](const IValue& a) { return checked_int(real_number(a)); });
  library
      .builtin(from("Int", "int", {"bool", "float", "Scalar"}),
               [](const Scalar& a) { return a.converted(DType::Long); })
      .on_numbers(converted);
  library.builtin(from("Int", "int", {"str"}), parse_int);
  library
      .builtin(from("Float", "float", {"Tensor", "int", "bool", "Scalar"}),
               [](const IValue& a) { return real_number(a).converted(DType::Double); })
      .on_numbers(converted);
  library.builtin(from("Float", "float", {"str"}), parse_float);
  library.builtin(from("Complex", "complex", {"Scalar"}), [](const Scalar& a) { return a.to_complex(); });
  for (const char* x : {"Tensor", "int", "float", "bool"}) {
    for (const char* y : {"Tensor", "int", "float", "bool"}) {
      library.builtin(fmt::format("aten::Complex.{0}_{1}({0} x, {1} y) -> complex", x, y),
                      [](const IValue& re, const IValue& im) {
                        return Complex(real_number(re).to_double(), real_number(im).to_double());
                      });
    }
  }

  library.builtin("aten::item(Tensor self) -> Scalar", exact_item).also("aten::_local_scalar_dense");
  library.builtin("aten::ScalarImplicit(Tensor a) -> Scalar", implicit_number);
  library.builtin("aten::FloatImplicit(Tensor a) -> float",
                  [](const Tensor& a) { return implicit_number(a).converted(DType::Double); });
  library.builtin("aten::ComplexImplicit(Tensor a) -> complex",
                  [](const Tensor& a) { return implicit_number(a).to_complex(); });
  library.builtin("aten::IntImplicit(Tensor a) -> int", [](const Tensor& a) {
    check(category(a.dtype()) == Category::Integer, "a tensor of {} cannot stand for an int", a.dtype());
    return checked_int(implicit_number(a));
  });
});

}  // namespace
}  // namespace relight
