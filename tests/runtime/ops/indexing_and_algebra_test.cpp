#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/linalg/matrices.h"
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

TEST(LinearAlgebra, SvdOfAWideMatrixMultipliesBack) {
  const Tensor a = tensor("Double(2, 3){1, 2, 3, 4, 5, 7}");
  const auto [u, values, vh] = matrices::svd(a, false);
  EXPECT_TRUE(is_close(matmul(u * values, vh), a, 1e-12));
}

}  // namespace
}  // namespace relight::testing
