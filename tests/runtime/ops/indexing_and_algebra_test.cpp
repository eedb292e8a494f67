#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/linalg/matrices.h"
#include "tests/support/models.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using matrices::Pair;
using matrices::Triple;
using ::testing::HasSubstr;

TEST(Indexing, SeparatedIndicesPutTheirDimensionsFirst) {
  const Tensor x = view(iota(8), {2, 2, 2});
  const Tensors indices = {tensor("Long(2){0, 1}"), Tensor(), tensor("Long(2){-1, 0}")};
  EXPECT_TRUE(is_close(call<"aten::index.Tensor">(x, indices), "Long(2, 2){1, 3, 4, 6}"));
  EXPECT_TRUE(is_close(call<"aten::index_put">(x, indices, tensor("Long(2){10, 20}")),
                       "Long(2, 2, 2){0, 10, 2, 20, 10, 5, 20, 7}"));
}

TEST(Indexing, AssignmentUnderOneMaskNeedsNoData) {
  const Tensor x = Tensor::meta(DType::Float, Dims{4, 3});
  const Tensors mask = {Tensor::meta(DType::Bool, Dims{4})};
  EXPECT_EQ(call<"aten::index_put">(x, mask, Tensor::meta(DType::Float, Dims{3})).sizes(), x.sizes());
}

TEST(Indexing, RepeatedIndicesAccumulate) {
  EXPECT_TRUE(is_close(call<"aten::index_put">(tensor("Float(2){1, 1}"), Tensors{tensor("Long(3){0, 0, -1}")},
                                               tensor("Float(){2}"), true),
                       "Float(2){5, 3}"));
}

TEST(Indexing, ScatterTakesAnExpandedIndex) {
  const Tensor index = expand(tensor("Long(3, 1){1, 1, 0}"), {3, 2});
  EXPECT_TRUE(is_close(call<"aten::scatter_add">(full(Dims{2, 2}, 0, DType::Long), 0, index, view(iota(6), {3, 2})),
                       "Long(2, 2){4, 5, 2, 4}"));
}

TEST(Indexing, ReductionWithoutSelfKeepsUntouchedElements) {
  EXPECT_TRUE(is_close(call<"aten::scatter_reduce.two">(tensor("Long(2){9, 9}"), 0, tensor("Long(2){0, 0}"),
                                                        tensor("Long(2){-1, -2}"), "mean", false),
                       "Long(2){-2, 9}"));
}

TEST(Indexing, IndicesFromDataAreChecked) {
  const Tensor x = tensor("Float(2){1, 2}");
  EXPECT_THAT(error_of([&] { call<"aten::scatter.value">(x, 0, tensor("Long(1){2}"), 0); }),
              HasSubstr("out of bounds"));
  EXPECT_THAT(error_of([] { call<"aten::one_hot">(tensor("Long(1){3}"), 3); }), HasSubstr("out of bounds"));
  EXPECT_THAT(error_of([] { call<"aten::repeat_interleave.Tensor">(tensor("Long(2){2, 2}"), 3); }),
              HasSubstr("output size"));
}

TEST(Sorting, IsStableAndTakesNanAsGreatest) {
  const Tensor x = tensor("Float(5){0, nan, -1, -0.0, inf}");
  EXPECT_TRUE(is_close(call<"aten::argsort">(x), "Long(5){2, 0, 3, 4, 1}"));
  EXPECT_TRUE(is_close(call<"aten::argsort">(x, 0, true), "Long(5){1, 4, 0, 3, 2}"));
  EXPECT_TRUE(is_close(call<"aten::median">(x), "Float(){nan}"));
  EXPECT_TRUE(is_close(call<"aten::nanmedian">(x), "Float(){0}"));
}

TEST(Sorting, SelectsWhatASortWouldPutAtEachRank) {
  for (const int64_t length : {1, 7, 32, 33, 100}) {
    const Tensor x = call<"aten::remainder.Scalar">(iota(length) * iota(length), 11);
    const Tensor order = call<"aten::argsort">(x);
    const Tensor keys = gather_along((x * length) + iota(length), 0, order);
    for (int64_t k = 0; k < length; ++k) {
      if (k > 0) EXPECT_LT(item(select(keys, 0, k - 1)).to_int(), item(select(keys, 0, k)).to_int());
      EXPECT_TRUE(is_close((call<"aten::kthvalue", Pair>(x, k + 1).second), select(order, 0, k)));
    }
  }
}

TEST(Sorting, EachNanIsUnique) {
  const auto [values, inverse, counts] =
      call<"aten::_unique2", Triple>(tensor("Float(4){nan, 1, nan, 1}"), true, false, true);
  EXPECT_TRUE(is_close(values, "Float(3){1, nan, nan}"));
  EXPECT_TRUE(is_close(counts, "Long(3){2, 1, 1}"));
}

TEST(Products, EinsumTakesDiagonalsAndFollowsAPath) {
  const Tensor a = tensor("Float(2, 2){1, 2, 3, 4}");
  EXPECT_TRUE(is_close(call<"aten::einsum">("ii", Tensors{a}), "Float(){5}"));
  EXPECT_TRUE(is_close(call<"aten::einsum">("ij,jk,kl->li", Tensors{a, a, a}, Dims{1, 2, 0, 1}),
                       "Float(2, 2){37, 81, 54, 118}"));
}

TEST(Products, IntegerProductsTruncateTheirFactors) {
  const Tensor a = tensor("Long(1, 1){3}");
  EXPECT_TRUE(is_close(call<"aten::addmm">(a, a, a, 0.6, 2.5), "Long(1, 1){18}"));
}

TEST(Fourier, LengthMayBeOneOrALargePrime) {
  EXPECT_TRUE(is_close(call<"aten::fft_irfft">(call<"aten::fft_rfft">(tensor("Float(1){3}")), 1), "Float(1){3}"));
  const Tensor ramp = cast(iota(67), DType::Double);
  const Tensor spectrum = call<"aten::fft_rfft">(ramp);
  EXPECT_TRUE(is_close(call<"aten::view_as_real">(select(spectrum, 0, 1)), "Double(2){-33.5, 713.92286}"));
  EXPECT_TRUE(is_close(call<"aten::fft_irfft">(spectrum, 67), ramp));
}

TEST(LinearAlgebra, SolvesWithExchangedRows) {
  const Tensor a = tensor("Float(2, 2){0, 2, 4, 1}");
  EXPECT_TRUE(is_close(call<"aten::linalg_solve">(a, tensor("Float(2){4, 6}")), "Float(2){1, 2}"));
  EXPECT_TRUE(is_close(call<"aten::linalg_det">(a), "Float(){-8}"));
}

TEST(LinearAlgebra, SingularMatrixIsAnErrorOrAStatus) {
  const Tensor a = tensor("Float(2, 2){1, 2, 2, 4}");
  EXPECT_THAT(error_of([&] { call<"aten::linalg_inv">(a); }), HasSubstr("singular"));
  EXPECT_TRUE(is_close(call<"aten::linalg_inv_ex", Pair>(a).second, "Int(){2}"));
  EXPECT_TRUE(is_close(call<"aten::linalg_matrix_rank.atol_rtol_float">(a), "Long(){1}"));
}

/// Seven positive-definite matrices whose rows LU exchanges in different ways.
Tensor positive_matrices(int64_t size) {
  const Tensor roots =
      call<"aten::sin">(cast(view(iota(7 * size * size) * iota(7 * size * size), {7, size, size}), DType::Double));
  const Tensor scaled = roots * unsqueeze(iota(size) + 1, 1);
  return matmul(scaled, matrices::adjoint(scaled)) + matrices::identities(roots, size, size);
}

TEST(LinearAlgebra, AMatrixHasTheSameResultAloneAndInABatch) {
  using Operation = std::function<Pair(const Tensor&)>;
  const std::vector<Operation> operations{
      [](const Tensor& a) { return call<"aten::linalg_inv_ex", Pair>(a); },
      [](const Tensor& a) { return call<"aten::linalg_cholesky_ex", Pair>(a); },
      [](const Tensor& a) {
        const auto [lu, pivots, status] = call<"aten::linalg_lu_factor_ex", Triple>(a);
        return Pair(lu, pivots);
      },
      [](const Tensor& a) {
        return Pair(call<"aten::linalg_eigvalsh">(a), matrices::solve_triangular(a, a, false, true));
      }};
  for (const int64_t size : {1, 3, 6}) {
    // The second matrix of the second batch is singular.
    for (const Tensor& batch : {positive_matrices(size), positive_matrices(size) * view(iota(7) != 1, {7, 1, 1})}) {
      for (const Operation& operation : operations) {
        const Pair together = operation(batch);
        for (int64_t i = 0; i < 7; ++i) {
          const Pair alone = operation(select(batch, 0, i));
          EXPECT_TRUE(is_close(select(together.first, 0, i), alone.first, 0));
          EXPECT_TRUE(is_close(select(together.second, 0, i), alone.second, 0));
        }
      }
    }
  }
}

TEST(LinearAlgebra, BatchesMultiplyBack) {
  for (const int64_t size : {2, 5, 9}) {
    const Tensor a = positive_matrices(size);
    const Tensor factors = call<"aten::linalg_cholesky">(a);
    EXPECT_TRUE(is_close(matmul(factors, matrices::adjoint(factors)), a, 1e-10));
    EXPECT_TRUE(is_close(matmul(a, call<"aten::linalg_solve">(a, factors)), factors, 1e-10));
    const Tensor indefinite = a - 3;
    EXPECT_TRUE(is_close(call<"aten::linalg_eigvalsh">(indefinite), (call<"aten::linalg_eigh", Pair>(indefinite).first),
                         1e-10));
  }
}

TEST(LinearAlgebra, EigenvaluesOfNanAreNanOrAnError) {
  EXPECT_TRUE(is_close(call<"aten::linalg_eigvalsh">(full(Dims{2, 2}, NAN, DType::Float)), "Float(2){nan, nan}"));
  EXPECT_THAT(error_of([] { call<"aten::linalg_eigvalsh">(full(Dims{3, 3}, NAN, DType::Float)); }),
              HasSubstr("converge"));
}

TEST(LinearAlgebra, SvdOfAWideMatrixMultipliesBack) {
  const Tensor a = tensor("Double(2, 3){1, 2, 3, 4, 5, 7}");
  const auto [u, values, vh] = matrices::svd(a, false);
  EXPECT_TRUE(is_close(matmul(u * values, vh), a, 1e-12));
}

/// Batches of five matrices that are ordinary, of low rank, graded, or zero in part.
Tensors awkward_matrices(int64_t rows, int64_t columns, DType dtype) {
  Tensor a = random_tensor({5, rows, columns}, 1, DType::Double);
  if (is_complex(dtype)) a = call<"aten::complex">(a, random_tensor({5, rows, columns}, 2, DType::Double));
  const Tensor grades = call<"aten::exp">(cast(iota(columns), DType::Double) * -9);
  return {a,
          narrow(a, 1, 0, 1) * narrow(a, 2, 0, 1),
          a * grades,
          call<"aten::triu">(a, 1),
          a * cast(iota(columns) & 1, DType::Double),
          a * 0};
}

void expect_orthonormal_columns(const Tensor& a) {
  EXPECT_TRUE(is_close(matmul(matrices::adjoint(a), a), matrices::identities(a, a.size(-1), a.size(-1)), 1e-12));
}

void expect_factors_multiply_back(const Tensor& a, double scale) {
  const auto [u, values, vh] = matrices::svd(a * scale, false);
  EXPECT_TRUE(is_close(matmul(u * unsqueeze(values / scale, -2), vh), a, 1e-11));
  EXPECT_TRUE(is_close(matrices::singular_values(a * scale) / scale, values / scale, 1e-11));
  const Tensor descending = call<"aten::sort", matrices::Pair>(call<"aten::abs">(values), -1, true).first;
  EXPECT_TRUE(is_close(values, descending, 0));
  expect_orthonormal_columns(u);
  expect_orthonormal_columns(matrices::adjoint(vh));

  const auto [q, r] = call<"aten::linalg_qr", matrices::Pair>(a * scale);
  EXPECT_TRUE(is_close(matmul(q, r * (1 / scale)), a, 1e-11));
  expect_orthonormal_columns(q);
}

TEST(LinearAlgebra, SvdAndQrMultiplyBackAtAnyScale) {
  for (const DType dtype : {DType::Double, DType::ComplexDouble}) {
    for (const auto& [rows, columns] : {std::pair{1, 1}, {2, 2}, {3, 3}, {7, 4}, {4, 9}, {21, 21}}) {
      for (const Tensor& a : awkward_matrices(rows, columns, dtype)) {
        for (const double scale : {1.0, 1e200, 1e-200}) expect_factors_multiply_back(a, scale);
      }
    }
  }
}

}  // namespace
}  // namespace relight::testing
