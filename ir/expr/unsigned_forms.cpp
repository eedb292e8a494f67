#include "ir/expr/unsigned_forms.h"

namespace relight {
namespace {

Expr as_signed(Expr a) { return cast(a, DType::Long); }

/// A Long whose order is that of `a`.
Expr rank_of(Expr a) { return as_signed(a) ^ INT64_MIN; }

/// Half of `a`, which a Long holds.
Expr halved(Expr a) { return (as_signed(a) >> 1) & INT64_MAX; }

Expr quotient(Expr a, Expr b) {
  const Expr divisor = as_signed(b);
  // This is the quotient or one less. A divisor of the upper half goes into any number at most once.
  const Expr estimate = cast(select(divisor < 0, 0, (halved(a) / divisor) * 2), DType::UInt64);
  return estimate + cast(b <= a - (estimate * b), DType::UInt64);
}

Expr shifted_right(Expr a, Expr b) { return select(b == 0, a, cast(halved(a) >> (as_signed(b) - 1), DType::UInt64)); }

}  // namespace

std::optional<Expr> unsigned_form(ExprOp op, Expr a, Expr b) {
  if (a.dtype() != DType::UInt64) return std::nullopt;
  switch (op) {
    case ExprOp::Less: return rank_of(a) < rank_of(b);
    case ExprOp::LessEqual: return rank_of(a) <= rank_of(b);
    case ExprOp::Min: return select(b < a, b, a);
    case ExprOp::Max: return select(a < b, b, a);
    case ExprOp::Abs: return a;
    case ExprOp::Div: return quotient(a, b);
    case ExprOp::Rem: return a - (quotient(a, b) * b);
    case ExprOp::ShiftRight: return shifted_right(a, b);
    case ExprOp::Pow:
    case ExprOp::Call: fail("it is not defined for {} tensors", a.dtype());
    default: return std::nullopt;
  }
}

std::optional<Expr> unsigned_cast(Expr a, DType dtype) {
  if (a.dtype() == DType::UInt64 && !is_integral(dtype)) {
    const DType real = compute_type(real_type(dtype));
    const Expr half = cast(halved(a) | (as_signed(a) & 1), real);  // The lowest bit still decides a tie.
    return cast(select(as_signed(a) < 0, half + half, cast(as_signed(a), real)), dtype);
  }
  if (dtype == DType::UInt64 && !is_integral(a.dtype())) {
    const Expr real = cast(a, compute_type(real_type(a.dtype())));
    return cast(select(real >= 0x1p63, as_signed(real - 0x1p63) ^ INT64_MIN, as_signed(real)), dtype);
  }
  return std::nullopt;
}

}  // namespace relight
