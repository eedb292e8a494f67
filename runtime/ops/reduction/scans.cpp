#include "runtime/ops/reduction/scans.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/types/dtype_traits.h"
#include "runtime/autograd/backward.h"
#include "runtime/fallback/cursor.h"
#include "runtime/ops/reduction/reductions.h"

/// Running totals and extremes along a dimension.
namespace relight {
namespace {

template <class T>
T log_add_exp(T a, T b) {
  if (std::real(a) < std::real(b)) std::swap(a, b);
  if (std::isinf(std::real(a)) && !std::isnan(std::real(b))) return a;
  if constexpr (std::is_same_v<T, Complex>) {
    return a + std::log(1.0 + std::exp(b - a));
  } else {
    return a + std::log1p(std::exp(b - a));
  }
}

template <class T>
T combine(Scan scan, T total, T next) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (scan == Scan::Sum) return static_cast<T>(Wrapping(total) + Wrapping(next));
  if (scan == Scan::Product) return static_cast<T>(Wrapping(total) * Wrapping(next));
  if (scan == Scan::LogSumExp) return static_cast<T>(log_add_exp(total, next));
  const bool is_beyond = scan == Scan::Max ? std::real(next) >= std::real(total) : std::real(next) <= std::real(total);
  return is_beyond || std::isnan(std::real(next)) ? next : total;
}

template <class T>
void scan_rows(Scan scan, const Tensor& rows, const Tensor& result) {
  T* const begin = result.data<T>();
  Cursor(rows).read(begin, rows.numel());
  const int64_t length = rows.size(-1);
  for (T* row = begin; row != begin + rows.numel(); row += length) {
    std::partial_sum(row, row + length, row, [&](T total, T next) { return combine(scan, total, next); });
  }
}

Tensor scan_shape(const Tensor& rows) {
  const DType dtype = rows.dtype();
  check(rows.dim() > 0 && (dtype == DType::Long || dtype == DType::Double || dtype == DType::ComplexDouble),
        "it needs rows of the widest type in their category, not {}", rows);
  return Tensor::meta(dtype, rows.sizes());
}

/// Scans the last dimension.
Tensor scan_kernel(const Tensor& rows, int64_t kind) {
  const auto scan = static_cast<Scan>(kind);
  const Tensor result = Tensor::empty(rows.dtype(), scan_shape(rows).sizes());
  switch (rows.dtype()) {
    case DType::Long: scan_rows<int64_t>(scan, rows, result); break;
    case DType::Double: scan_rows<double>(scan, rows, result); break;
    default: scan_rows<Complex>(scan, rows, result);
  }
  return result;
}

/// Accumulates in the widest type, and rounds each total to that of `self`.
Tensor running(Scan scan, const Tensor& self, int64_t dim) {
  if (self.dim() == 0) return view(running(scan, unsqueeze(self, 0), dim), {});
  if (scan > Scan::Product) check_ordered_as_long(self.dtype());
  const DType wide = is_integral(self.dtype()) ? DType::Long : promote_types(compute_type(self.dtype()), DType::Double);
  const Tensor totals = call<"relight::scan">(cast(movedim(self, dim, -1), wide), static_cast<int64_t>(scan));
  return packed(cast(movedim(totals, -1, dim), self.dtype()));
}

/// Scans the last dimension from its end.
Tensor running_back(Scan scan, const Tensor& rows) {
  return call<"aten::flip">(running(scan, call<"aten::flip">(rows, Dims{-1}), -1), Dims{-1});
}

/// The latest position of each running extreme.
Tensor positions_of(const Tensor& extremes, const Tensor& self, int64_t dim) {
  const Tensor is_record = (self == extremes) | call<"aten::isnan">(self);
  return running(Scan::Max, where(is_record, positions_along(self, dim), 0), dim);
}

Tensor scan_derivative(const Backward& backward) {
  const auto scan = static_cast<Scan>(backward[1].to_int());
  const Tensor& gradient = backward.gradient;
  if (scan == Scan::Sum) return running_back(scan, gradient);
  const Tensor& rows = backward.tensor(0);
  const Tensor totals = backward.results().to_tensor();
  if (scan == Scan::LogSumExp) {  // Logarithms keep the terms in range, and take the two signs apart.
    const auto part = [&](const Tensor& signed_part) {
      return exp(rows + running_back(scan, log(call<"aten::relu">(signed_part)) - totals));
    };
    return part(gradient) - part(gradient * -1);
  }
  if (scan == Scan::Product) {  // Past a row's first zero nothing counts, and that zero needs the products without it.
    const Tensor zeros = running(Scan::Sum, cast(rows == 0, DType::Long), -1);
    const Tensor is_first = (rows == 0) & (zeros == 1);
    const Tensor without_first = running(scan, where(is_first, 1, rows), -1);
    return where(zeros == 0, running_back(Scan::Sum, gradient * totals) / where(zeros == 0, rows, 1),
                 where(is_first, running_back(Scan::Sum, gradient * without_first), 0));
  }
  return call<"aten::scatter_add">(full(rows.sizes(), 0, rows.dtype()), -1, positions_of(totals, rows, -1), gradient);
}

template <Scan Kind>
Tensor running_total(const Tensor& self, int64_t dim, OptionalDType dtype) {
  return running(Kind, accumulated(self, dtype), dim);
}

template <Scan Kind>
Tensor running_total_in_place(const Tensor& self, int64_t dim, OptionalDType dtype) {
  check(dtype.value_or(self.dtype()) == self.dtype(), "the dtype must be that of the input {}", self);
  check(self.dtype() != DType::Bool || self.dim() == 0 || self.numel() == 0, "bools cannot be accumulated in place");
  copy_(self, running_total<Kind>(self, dim, dtype));
  return self;
}

/// The extreme so far, and its latest position.
template <Scan Kind>
std::pair<Tensor, Tensor> running_extreme(const Tensor& self, int64_t dim) {
  check(!is_complex(self.dtype()), "complex numbers have no order");
  if (self.numel() == 0) return {empty(self.sizes(), self.dtype()), empty(self.sizes(), DType::Long)};
  const Tensor values = running(Kind, self, dim);
  return {values, positions_of(values, self, dim)};
}

const Family family("scans", [](Library& library) {
  library.opaque("relight::scan(Tensor rows, int kind) -> Tensor", scan_shape, scan_kernel)
      .batched(BatchForm::Leading)
      .derivative(scan_derivative);
  library.composite("aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", running_total<Scan::Sum>)
      .autocast(CastPolicy::Widen);
  library
      .composite("aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
                 running_total<Scan::Product>)
      .autocast(CastPolicy::Widen);
  library.composite("aten::cumsum_(Tensor(a!) self, int dim, *, ScalarType? dtype=None) -> Tensor(a!)",
                    running_total_in_place<Scan::Sum>);
  library.composite("aten::cumprod_(Tensor(a!) self, int dim, *, ScalarType? dtype=None) -> Tensor(a!)",
                    running_total_in_place<Scan::Product>);
  library.composite("aten::cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)",
                    running_extreme<Scan::Max>);
  library.composite("aten::cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)",
                    running_extreme<Scan::Min>);
  library
      .composite("aten::logcumsumexp(Tensor self, int dim) -> Tensor",
                 [](const Tensor& self, int64_t dim) {
                   check(!is_integral(self.dtype()), "it needs a floating-point tensor, not {}", self.dtype());
                   return running(Scan::LogSumExp, self, dim);
                 })
      .also("aten::_logcumsumexp");
});

}  // namespace
}  // namespace relight
