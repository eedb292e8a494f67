#pragma once

#include <tuple>
#include <utility>

#include "runtime/ops/functional.h"

/// The vocabulary of linear algebra. A tensor here is a batch of matrices, which lie in its last two dimensions.
namespace relight::matrices {

using Pair = std::pair<Tensor, Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

/// Throws unless `a` holds matrices of float, double or complex numbers.
void check_matrices(const Tensor& a);
void check_square(const Tensor& a);

/// The shape of the result if something like `a` is applied to the columns of `b`. Throws if they do not fit.
Tensor applied_shape(const Tensor& a, const Tensor& b);
/// The same for a square `a`.
Tensor solution_shape(const Tensor& a, const Tensor& b);

/// The batch dimensions of `a`, followed by `trailing`.
Dims batch_sizes(const Tensor& a, const Dims& trailing = {});
/// Both, with their batch dimensions broadcast together.
Pair in_one_batch(const Tensor& a, const Tensor& b);

inline int64_t diagonal_length(const Tensor& a) { return std::min(a.size(-2), a.size(-1)); }
inline Tensor conjugate(const Tensor& a) { return is_complex(a.dtype()) ? call<"aten::conj_physical">(a) : a; }
inline Tensor adjoint(const Tensor& a) { return transpose(conjugate(a), -2, -1); }
/// A fresh `a` with each matrix in columns, which is how PyTorch lays out what LAPACK computes.
inline Tensor in_columns(const Tensor& a) { return transpose(packed(transpose(a, -2, -1)), -2, -1); }
/// A `rows` by `columns` identity matrix for each matrix of `like`.
Tensor identities(const Tensor& like, int64_t rows, int64_t columns);

/// The `x` for which `a x = b`. Only one triangle of `a` is read, and its diagonal only if it is not `unit`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool unit);
/// `u`, the singular values in descending order, and the adjoint of `v`. Unless `full`, the vectors are as many as
/// the values.
Triple svd(const Tensor& a, bool full);
Tensor singular_values(const Tensor& a);

}  // namespace relight::matrices
