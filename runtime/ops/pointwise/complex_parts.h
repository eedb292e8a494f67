#pragma once

#include <functional>
#include <optional>

#include "ir/expr/expr.h"

/// Restates formulas on complex numbers as formulas on their parts, for which backends have code.
///
/// In what results, a complex node is an input or a `Call` that joins two real operands. Only two kinds of node read
/// one: a `Cast` gives its real part, and a `Call` its imaginary part.
namespace relight {

struct ComplexParts {
  Expr real;
  Expr imaginary;
};

/// The parts of a complex node in that form, and the reverse.
ComplexParts parts_of(Expr number);
Expr joined(const ComplexParts& parts);

/// Adds to `graph` what `result`, a node of another graph, computes. `load(i)` gives its input `i`. Unless an input or
/// the result has double precision, all is computed in floats, as PyTorch does. Returns nothing if the formula needs a
/// function that has no form in parts.
std::optional<Expr> split_complex(Expr result, ExprGraph& graph, const std::function<Expr(size_t)>& load);

}  // namespace relight
