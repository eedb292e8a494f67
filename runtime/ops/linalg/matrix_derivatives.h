#pragma once

#include "runtime/autograd/backward.h"

/// The derivative rules of the primitives of linear algebra, for real matrices. Solvers, inverses and determinants
/// get theirs from these.
namespace relight::matrices {

Tensor lu_derivative(const Backward& backward);
Tensor triangular_derivative(const Backward& backward);
// These take the matrix to be symmetric, as PyTorch does, although they read one triangle of it.
Tensor cholesky_derivative(const Backward& backward);
Tensor eigh_derivative(const Backward& backward);

}  // namespace relight::matrices
