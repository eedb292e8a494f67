#include <numeric>

#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

using enum Promotion;

Expr truth(Expr x) { return cast(x, DType::Bool); }

Expr is_close(Expr a, Expr b, double relative, double absolute, bool nans_are_equal) {
  check(relative >= 0 && absolute >= 0, "the tolerances must not be negative, but are {} and {}", relative, absolute);
  const DType inexact = is_integral(a.dtype()) ? DType::Float : a.dtype();
  const Expr error = magnitude(cast(a, inexact) - cast(b, inexact));
  const Expr allowed = absolute + (relative * magnitude(cast(b, inexact)));
  const Expr close = (a == b) | ((error < infinity) & (error <= allowed));
  return nans_are_equal ? close | (isnan(a) & isnan(b)) : close;
}

bool holds_everywhere(const Tensor& condition) { return item(call<"aten::all">(condition)).to_bool(); }

/// Unsigned, since the lowest integer has no absolute value.
uint64_t unsigned_abs(int64_t value) {
  return value < 0 ? -static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

Expr gcd(Expr a, Expr b) {
  static constexpr ScalarFunction function{.on_integers = [](int64_t a, int64_t b) {
    return static_cast<int64_t>(std::gcd(unsigned_abs(a), unsigned_abs(b)));
  }};
  check(a.dtype() != DType::Bool, "it is not defined for Bool tensors");
  return apply(function, a, b);
}

/// The overloads of `name` with a number on either side.
Schemas bitwise(std::string_view name) {
  Schemas schemas = binary(name);
  schemas.push_back(fmt::format("aten::{}.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", name));
  return schemas;
}

void define_integer_operators(Library& library) {
  library.pointwise(bitwise("bitwise_and"), IntegralOnly, [](Expr a, Expr b) { return a & b; }).also("aten::__and__");
  library.pointwise(bitwise("bitwise_or"), IntegralOnly, [](Expr a, Expr b) { return a | b; }).also("aten::__or__");
  library.pointwise(bitwise("bitwise_xor"), IntegralOnly, [](Expr a, Expr b) { return a ^ b; }).also("aten::__xor__");
  library.pointwise(unary("bitwise_not"), IntegralOnly, [](Expr a) { return ~a; });
  library.pointwise(bitwise("bitwise_left_shift"), IntegralOnly, [](Expr a, Expr b) { return a << b; })
      .also("aten::__lshift__");
  library.pointwise(bitwise("bitwise_right_shift"), IntegralOnly, [](Expr a, Expr b) { return a >> b; })
      .also("aten::__rshift__");
  library.pointwise(of_two_tensors("gcd"), IntegralOnly, gcd);
  library.pointwise(of_two_tensors("lcm"), IntegralOnly,
                    [](Expr a, Expr b) { return abs(a / maximum(gcd(a, b), 1) * b); });
}

void define_comparisons(Library& library) {
  library.pointwise(binary("eq"), ToBool, [](Expr a, Expr b) { return a == b; }).quantized(QuantizedForm::PlainResult);
  library.pointwise(binary("ne"), ToBool, [](Expr a, Expr b) { return a != b; })
      .also("aten::not_equal")
      .quantized(QuantizedForm::PlainResult);
  library.pointwise(binary("lt"), ToBool, [](Expr a, Expr b) { return a < b; })
      .also("aten::less")
      .quantized(QuantizedForm::PlainResult);
  library.pointwise(binary("le"), ToBool, [](Expr a, Expr b) { return a <= b; })
      .also("aten::less_equal")
      .quantized(QuantizedForm::PlainResult);
  library.pointwise(binary("gt"), ToBool, [](Expr a, Expr b) { return a > b; })
      .also("aten::greater")
      .quantized(QuantizedForm::PlainResult);
  library.pointwise(binary("ge"), ToBool, [](Expr a, Expr b) { return a >= b; })
      .also("aten::greater_equal")
      .quantized(QuantizedForm::PlainResult);

  const std::string tolerances =
      "(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False)";
  library.pointwise("aten::isclose" + tolerances + " -> Tensor", ToBool, is_close)
      .requiring([](const Tensor& a, const Tensor& b) { check_same_dtype({a, b}); });
  library.builtin("aten::allclose" + tolerances + " -> bool",
                  [](const Tensor& a, const Tensor& b, double relative, double absolute, bool nans_are_equal) {
                    return holds_everywhere(call<"aten::isclose">(a, b, relative, absolute, nans_are_equal));
                  });
  library
      .builtin("aten::equal(Tensor self, Tensor other) -> bool",
               [](const Tensor& a, const Tensor& b) { return a.sizes() == b.sizes() && holds_everywhere(a == b); })
      .autocast(CastPolicy::Widen)
      .quantized(QuantizedForm::PlainResult);
}

const Family family("logic", [](Library& library) {
  library.pointwise(unary("logical_not"), ToBool, [](Expr a) { return ~truth(a); });
  library.pointwise(of_two_tensors("logical_and"), ToBool, [](Expr a, Expr b) { return truth(a) & truth(b); });
  library.pointwise(of_two_tensors("logical_or"), ToBool, [](Expr a, Expr b) { return truth(a) | truth(b); });
  library.pointwise(of_two_tensors("logical_xor"), ToBool, [](Expr a, Expr b) { return truth(a) ^ truth(b); });
  define_integer_operators(library);
  define_comparisons(library);
});

}  // namespace
}  // namespace relight
