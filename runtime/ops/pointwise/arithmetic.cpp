#include "runtime/autograd/backward.h"
#include "runtime/fallback/number_ranges.h"
#include "runtime/fallback/overlap.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

namespace relight {

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  if (if_true.is_tensor()) {
    return if_false.is_tensor() ? call<"aten::where.self">(condition, if_true, if_false)
                                : call<"aten::where.ScalarOther">(condition, if_true, if_false);
  }
  return if_false.is_tensor() ? call<"aten::where.ScalarSelf">(condition, if_true, if_false)
                              : call<"aten::where.Scalar">(condition, if_true, if_false);
}

namespace {

using enum Promotion;

Category category_of(const IValue& operand) {
  return operand.is_tensor() ? category(operand.to_tensor().dtype()) : operand.to_scalar().category();
}

void check_addition(const IValue& a, const IValue& b, const Scalar& alpha) {
  if (alpha.category() == Category::Integer) return;
  const Category sum = std::max(category_of(a), category_of(b));
  check(alpha.category() == Category::Bool ? sum == Category::Bool : alpha.category() <= sum,
        "an alpha of {} cannot scale a sum of {}", alpha, result_type(std::array{a, b}));
}

void check_subtraction(const IValue& a, const IValue& b, const Scalar& alpha) {
  check(category_of(a) != Category::Bool && category_of(b) != Category::Bool,
        "a bool cannot take part in a subtraction; use ^ for a difference, or ~ to invert a mask");
  check_addition(a, b, alpha);
}

/// The layout of an operator that PyTorch computes with its two operands exchanged.
Geometry following_second(const Dims& sizes, Args args) {
  return pointwise_geometry(sizes, std::array{args[1], args[0]});
}

/// Whether a remainder that has the sign of the dividend must be moved to take that of the divisor.
Expr has_wrong_sign(Expr remainder, Expr divisor) { return (remainder != 0) & ((remainder < 0) != (divisor < 0)); }

Expr remainder(Expr a, Expr b) {
  const Expr rest = a % b;
  return select(has_wrong_sign(rest, b), rest + b, rest);
}

/// Division in half precision rounds after each step, unless the divisor was kept as a float.
Expr rounded_like(Factor divisor, Expr step) { return cast(cast(step, divisor.precision), step.dtype()); }

Expr floor_divide(Expr a, Factor b) {
  const Expr rest = a % b;
  const Expr adjustment = cast(has_wrong_sign(rest, b), a.dtype());
  if (is_integral(a.dtype())) return (a / b) - adjustment;
  // Flooring a / b would round twice. This quotient is whole but for rounding.
  const Expr quotient = rounded_like(b, rounded_like(b, rounded_like(b, a - rest) / b) - adjustment);
  const Expr nearest = floor(quotient) + cast(quotient - floor(quotient) > 0.5, a.dtype());
  return select(b == 0, a / b, select(quotient == 0, copysign(0, a / b), nearest));
}

Expr divide(Expr a, Factor b, const std::optional<std::string>& mode) {
  check(mode == "trunc" || mode == "floor", "rounding_mode must be None, 'trunc' or 'floor'");
  return mode == "trunc" ? trunc(rounded_like(b, a / b)) : floor_divide(a, b);
}

void check_exponent(const Tensor& base, const Scalar& exponent) {
  check(!is_integral(base.dtype()) || !exponent.is_integral() || exponent.to_int() >= 0,
        "integers cannot be raised to the negative integer power {}", exponent);
}

Expr power(Expr x, Expr exponent) {
  if (exponent.is_constant(1)) return x;
  if (exponent.is_constant(2)) return x * x;
  if (exponent.is_constant(3)) return x * x * x;
  if (is_integral(x.dtype())) return pow(x, exponent);
  if (exponent.is_constant(0.5)) return sqrt(x);
  if (exponent.is_constant(-0.5)) return 1 / sqrt(x);
  if (exponent.is_constant(-1)) return 1 / x;
  return exponent.is_constant(-2) ? 1 / (x * x) : pow(x, exponent);
}

/// Raises in double precision, whatever the operands' types.
IValue float_power(Args operands) {
  const bool has_complex = std::max(category_of(operands[0]), category_of(operands[1])) == Category::Complex;
  const DType dtype = has_complex ? DType::ComplexDouble : DType::Double;
  const auto widened = [&](const IValue& operand) { return cast(operand.to_tensor(), dtype); };
  if (!operands[0].is_tensor()) return call<"aten::pow.Scalar">(operands[0], widened(operands[1]));
  if (!operands[1].is_tensor()) return call<"aten::pow.Tensor_Scalar">(widened(operands[0]), operands[1]);
  return call<"aten::pow.Tensor_Tensor">(widened(operands[0]), widened(operands[1]));
}

/// Steps from the nearer end, so that the weights 0 and 1 give the ends exactly.
Expr lerp(Expr start, Expr end, Expr weight) {
  const Expr distance = end - start;
  return select(magnitude(weight) < 0.5, start + (weight * distance), end - ((1 - weight) * distance));
}

/// `choice`, unless one operand is NaN; then the other.
Expr ignoring_nan(Expr a, Expr b, Expr choice) { return select(isnan(a), b, select(isnan(b), a, choice)); }

Expr clamp(Expr x, std::optional<Checked> low, std::optional<Checked> high) {
  check(low || high, "at least one of 'min' and 'max' must not be None");
  if (low) x = maximum(x, *low);
  return high ? minimum(x, *high) : x;
}

/// Unlike the formula's own, it passes all of the gradient of an element that lies on a bound.
Tensor clamp_derivative(const Backward& backward) {
  const Tensor& self = backward.tensor(0);
  const Tensor clamped = backward.results().to_tensor();
  if (backward.operand == 0) return where(clamped == self, backward.gradient, 0);
  Tensor is_taken = (clamped == backward.tensor(backward.operand)) & (clamped != self);
  if (backward.operand == 1 && backward.arguments().size() > 2 && backward[2].is_tensor())
    is_taken = is_taken & (clamped != backward.tensor(2));
  return where(is_taken, backward.gradient, 0);
}

Expr condition(Unpromoted mask) {
  check(mask.dtype() == DType::Bool || mask.dtype() == DType::Byte, "the mask must be bool, but is {}", mask.dtype());
  return mask;
}

void define_division(Library& library) {
  library.pointwise(binary("div"), ToFloat, [](Expr a, Factor b) { return a / b; })
      .also("aten::true_divide")
      .also("aten::divide")
      .autocast(CastPolicy::Widen);
  library.pointwise({"relight::div.Tensor(Tensor self, Tensor other, str? rounding_mode) -> Tensor",
                     "relight::div.Scalar(Tensor self, Scalar other, str? rounding_mode) -> Tensor"},
                    Common, divide);
  library
      .composite({"aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
                  "aten::div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor"},
                 [](const Tensor& a, const IValue& b, const IValue& mode) {  // The promotion depends on the mode.
                   if (mode.is_none()) return b.is_tensor() ? a / b.to_tensor() : a / b.to_scalar();
                   return b.is_tensor() ? call<"relight::div.Tensor">(a, b, mode)
                                        : call<"relight::div.Scalar">(a, b, mode);
                 })
      .in_place()
      .also("aten::divide")
      .autocast(CastPolicy::Widen);
  library.pointwise({"aten::floor_divide(Tensor self, Tensor other) -> Tensor",
                     "aten::floor_divide.Scalar(Tensor self, Scalar other) -> Tensor"},
                    Common, floor_divide);
  library.pointwise(binary("remainder"), Common, remainder);
  library.pointwise("aten::remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", Common, remainder);
  library.pointwise(binary("fmod"), Common, [](Expr a, Expr b) { return a % b; });
}

void define_blends(Library& library) {
  library
      .pointwise("aten::lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor", FloatOnly,
                 [](Expr start, Expr end, Coefficient weight) { return lerp(start, end, weight); })
      .requiring([](const Tensor& start, const Tensor& end) { check_same_dtype({start, end}); });
  library.pointwise("aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor", FloatOnly, lerp)
      .requiring([](const Tensor& start, const Tensor& end, const Tensor& weight) {
        check_same_dtype({start, end, weight.dim() > 0 ? weight : Tensor()});
      });
  library
      .pointwise("aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor", Common,
                 [](Expr x, Expr a, Expr b, Coefficient value) {
                   check(x.dtype() != DType::Bool, "it is not defined for Bool tensors");
                   return x + (a * value * b);
                 })
      .autocast(CastPolicy::Widen);
  library
      .pointwise("aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor", FloatOnly,
                 [](Expr x, Expr a, Expr b, Coefficient value) { return x + (a * value / b); })
      .requiring([](const Tensor& /*self*/, const Tensor& a, const Tensor& b) {
        check(!is_integral(a.dtype()) || !is_integral(b.dtype()), "it does not divide integers, such as {} by {}", a,
              b);
      })
      .autocast(CastPolicy::Widen);
}

void check_branches(const IValue& /*condition*/, const IValue& a, const IValue& b) {
  for (const IValue* branch : {&a, &b}) {
    if (!branch->is_tensor()) check_fill(branch->to_scalar(), result_type(std::array{a, b}), 1);
  }
}

Tensor filled(const Tensor& self, const Tensor& mask, const IValue& value) {
  check(mask.dtype() == DType::Bool, "the mask must be bool, but is {}", mask.dtype());
  return value.is_tensor() ? call<"relight::masked_fill.Tensor">(self, mask, as_element(value, self.dtype()))
                           : call<"relight::masked_fill.Scalar">(self, mask, value);
}

/// Elements that share their memory are filled if the mask holds for any of them.
Tensor masked_fill_(const Tensor& self, const Tensor& mask, const IValue& value) {
  check_no_partial_overlap(self, mask);
  const Tensor target = without_repeats(self);
  const Tensor spread = expand(mask, self.sizes());
  copy_(target, filled(target, has_repeats(self) ? amax(spread, repeated_dims(self)) : mask, value));
  return self;
}

void define_choices(Library& library) {
  library.pointwise(
      {"aten::maximum(Tensor self, Tensor other) -> Tensor", "aten::max.other(Tensor self, Tensor other) -> Tensor"},
      Common, [](Expr a, Expr b) { return maximum(a, b); });
  library
      .pointwise({"aten::clamp_min(Tensor self, Scalar min) -> Tensor",
                  "aten::clamp_min.Tensor(Tensor self, Tensor min) -> Tensor"},
                 Common, [](Expr a, Checked b) { return maximum(a, b); })
      .derivative(clamp_derivative);
  library.pointwise(
      {"aten::minimum(Tensor self, Tensor other) -> Tensor", "aten::min.other(Tensor self, Tensor other) -> Tensor"},
      Common, [](Expr a, Expr b) { return minimum(a, b); });
  library
      .pointwise({"aten::clamp_max(Tensor self, Scalar max) -> Tensor",
                  "aten::clamp_max.Tensor(Tensor self, Tensor max) -> Tensor"},
                 Common, [](Expr a, Checked b) { return minimum(a, b); })
      .derivative(clamp_derivative);
  library.pointwise(of_two_tensors("fmax"), Common, [](Expr a, Expr b) { return ignoring_nan(a, b, maximum(a, b)); });
  library.pointwise(of_two_tensors("fmin"), Common, [](Expr a, Expr b) { return ignoring_nan(a, b, minimum(a, b)); });
  library
      .pointwise({"aten::clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
                  "aten::clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor"},
                 Common, clamp)
      .derivative(clamp_derivative)
      .also("aten::clip")
      .quantized(QuantizedForm::RealsAndNumbers);
  library
      .pointwise({"aten::where.self(Tensor condition, Tensor self, Tensor other) -> Tensor",
                  "aten::where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
                  "aten::where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor",
                  "aten::where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor"},
                 Common, [](Unpromoted mask, Expr a, Expr b) { return select(condition(mask), a, b); })
      .requiring(check_branches);
  library
      .pointwise({"relight::masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor",
                  "relight::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor"},
                 Common, [](Expr x, Unpromoted mask, Fitted value) { return select(mask, value, x); })
      .is(Primitive::MaskedFill);
  library
      .composite({"aten::masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor",
                  "aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor"},
                 filled)
      .laid_out(row_major)
      .quantized(QuantizedForm::RealsAndNumbers);
  library.composite({"aten::masked_fill_.Scalar(Tensor(a!) self, Tensor mask, Scalar value) -> Tensor(a!)",
                     "aten::masked_fill_.Tensor(Tensor(a!) self, Tensor mask, Tensor value) -> Tensor(a!)"},
                    masked_fill_);
}

const Family family("arithmetic", [](Library& library) {
  constexpr std::string_view alpha = ", Scalar alpha=1";
  library.pointwise(binary("add", alpha), Common, [](Expr a, Expr b, Fitted alpha) { return a + (b * alpha); })
      .requiring(check_addition)
      .autocast(CastPolicy::Widen);
  library.pointwise(binary("sub", alpha), Common, [](Expr a, Expr b, Fitted alpha) { return a - (b * alpha); })
      .requiring(check_subtraction)
      .also("aten::subtract")
      .autocast(CastPolicy::Widen);
  library.pointwise(binary("rsub", alpha), Common, [](Expr a, Expr b, Fitted alpha) { return b - (a * alpha); })
      .requiring(check_subtraction)
      .laid_out(following_second);
  library.pointwise(binary("mul"), Common, [](Expr a, Factor b) { return a * b; })
      .also("aten::multiply")
      .autocast(CastPolicy::Widen);
  library.pointwise("aten::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", Common, power)
      .autocast(CastPolicy::Widen);
  library
      .pointwise("aten::pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", Common,
                 [](Expr x, Checked exponent) { return power(x, exponent); })
      .requiring(check_exponent)
      .autocast(CastPolicy::Widen);
  library.pointwise("aten::pow.Scalar(Scalar self, Tensor exponent) -> Tensor", Common, power)
      .laid_out(row_major)
      .autocast(CastPolicy::Widen);
  library.composite(unary("square"), [](const Tensor& self) { return call<"aten::pow.Tensor_Scalar">(self, 2); })
      .in_place();
  library
      .composite({"aten::float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
                  "aten::float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
                  "aten::float_power.Scalar(Scalar self, Tensor exponent) -> Tensor"},
                 float_power)
      .in_place();
  define_division(library);
  define_blends(library);
  define_choices(library);
});

}  // namespace
}  // namespace relight
