#pragma once

#include <optional>

#include "ir/expr/expr.h"

/// Formulas on UInt64 keep that type, although kernels hold it as Long. These restate the operations whose results
/// depend on the sign, so that no kernel and no backend needs unsigned ones. Each gives nothing for any other.
namespace relight {

/// Throws for a power or a function, which have no unsigned form.
std::optional<Expr> unsigned_form(ExprOp op, Expr a, Expr b);
/// Casts between UInt64 and floating or complex types.
std::optional<Expr> unsigned_cast(Expr a, DType dtype);

}  // namespace relight
