#include <algorithm>
#include <cmath>

#include "ir/types/dtype_traits.h"
#include "runtime/fallback/number_ranges.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

/// Operators on the representation of floats: infinities, NaN, signs, exponents and neighbours.
namespace relight {
namespace {

using enum Promotion;

struct FloatFormat {
  int digits;        ///< The binary digits of the significand.
  int max_exponent;  ///< That of the smallest normal number is one minus this.
};

constexpr FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::Half: return {11, 15};
    case DType::BFloat16: return {8, 127};
    case DType::Float: return {24, 127};
    default: return {53, 1023};
  }
}

Expr equals_infinity(Expr x, double signed_infinity) {
  check(!is_complex(x.dtype()), "it is not defined for complex tensors");
  return is_integral(x.dtype()) ? x.graph().constant(false, DType::Bool) : x == signed_infinity;
}

Expr isinf(Expr x) {
  if (is_complex(x.dtype())) return isinf(real_part(x)) | isinf(imaginary_part(x));
  return equals_infinity(abs(x), infinity);
}

Expr nan_to_num(Unpromoted element, std::optional<double> nan, std::optional<double> positive,
                std::optional<double> negative) {
  const DType dtype = element.dtype();
  if (is_integral(dtype)) return element;
  const double largest = largest_finite(real_type(dtype));
  const auto replace = [&](Expr x) {
    const Expr bounded =
        select(x == infinity, positive.value_or(largest), select(x == -infinity, negative.value_or(-largest), x));
    return select(isnan(x), nan.value_or(0), bounded);
  };
  const Expr x = cast(element, compute_type(dtype));
  return cast(is_complex(dtype) ? complex_from(replace(real_part(x)), replace(imaginary_part(x))) : replace(x), dtype);
}

/// Takes the smallest step that a double can, and rounds onward to a value of the narrower type.
template <DType Type>
double next_value(double from, double toward) {
  constexpr FloatFormat format = format_of(Type);
  const double next = std::nextafter(from, toward);
  if (from == toward || std::isnan(next)) return next;
  if (std::isinf(from)) return std::copysign(largest_finite(Type), from);
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(next), 1 - format.max_exponent) + 1 - format.digits);
  return (toward > from ? std::ceil(next / spacing) : std::floor(next / spacing)) * spacing;
}

Expr next_after(Expr from, Expr toward, DType dtype) {
  check(!is_float8(dtype), "it is not defined for {} tensors", dtype);
  switch (dtype) {
    case DType::Half: return calling_binary<next_value<DType::Half>>(from, toward);
    case DType::BFloat16: return calling_binary<next_value<DType::BFloat16>>(from, toward);
    case DType::Float: return calling_binary<next_value<DType::Float>>(from, toward);
    default: return calling_binary<std::nextafter>(from, toward);
  }
}

double mantissa(double x) {
  int exponent = 0;
  return std::frexp(x, &exponent);
}

double exponent(double x) { return x == 0 || !std::isfinite(x) ? 0 : std::ilogb(x) + 1; }

const Family family("floating_point", [](Library& library) {
  library.pointwise(unary("isnan"), ToBool, [](Expr x) { return isnan(x); });
  library.pointwise(unary("isinf"), ToBool, isinf);
  library.pointwise(unary("isfinite"), ToBool, [](Expr x) { return ~(isnan(x) | isinf(x)); });
  library.pointwise(unary("isposinf"), ToBool, [](Expr x) { return equals_infinity(x, infinity); });
  library.pointwise(unary("isneginf"), ToBool, [](Expr x) { return equals_infinity(x, -infinity); });
  library.pointwise(unary("signbit"), ToBool, [](Expr x) { return (is_integral(x.dtype()) ? x : copysign(1, x)) < 0; });
  library.pointwise("aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
                    AsWritten, nan_to_num);

  library.pointwise("relight::next_after(Tensor self, Tensor other, ScalarType dtype) -> Tensor", FloatOnly,
                    next_after);
  library
      .composite(of_two_tensors("nextafter"),
                 [](Args args) { return IValue(call<"relight::next_after">(args[0], args[1], result_type(args))); })
      .in_place();
  library.pointwise("relight::mantissa(Tensor self) -> Tensor", FloatOnly, calling<mantissa>);
  library.pointwise("relight::exponent(Tensor self) -> Tensor", FloatOnly, calling<exponent>);
  library.composite("aten::frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)", [](const Tensor& self) {
    return std::pair(call<"relight::mantissa">(self), cast(call<"relight::exponent">(self), DType::Int));
  });
});

}  // namespace
}  // namespace relight
