#include "tests/support/values.h"

// A value that is huge or not finite reaches only the results that depend on it.
namespace relight::testing {
namespace {

Tensor with_outlier(const std::string& text, double outlier) {
  const Tensor x = tensor(text);
  return where(x == 99, outlier, x);
}

TEST(Outliers, ASampleHasNoPartInItsOwnSlope) {
  for (const double outlier : {1e30, HUGE_VAL}) {
    const Tensor slopes = call<"aten::gradient.scalarint", Tensors>(with_outlier("Float(3){1, 99, 5}", outlier))[0];
    EXPECT_TRUE(is_close(select(slopes, 0, 1), "Float(){2}"));
  }
}

TEST(Outliers, ResizingKeepsAnInfinityAtTheEdge) {
  const Tensor row = with_outlier("Float(1, 1, 2){1, 99}", HUGE_VAL);
  EXPECT_EQ(elements(call<"aten::upsample_linear1d">(row, Dims{4}, false)).back(), HUGE_VAL);
}

TEST(Outliers, AVolumeIsZeroAtAnInfinitePosition) {
  const Tensor grid = with_outlier("Float(1, 1, 1, 1, 3){0, 99, 0}", HUGE_VAL);
  EXPECT_TRUE(is_close(call<"aten::grid_sampler">(full(Dims{1, 1, 2, 2, 2}, 1, DType::Float), grid, 0, 0, false),
                       "Float(1, 1, 1, 1, 1){0}"));
}

TEST(Outliers, MarginsAndTheLargestDistancePassOverNan) {
  const Tensor scores = with_outlier("Float(1, 3){0, 99, 2}", NAN);
  EXPECT_TRUE(is_close(call<"aten::multi_margin_loss">(scores, iota(1)), "Float(){1}"));
  EXPECT_TRUE(is_close(call<"aten::cdist">(scores, tensor("Float(1, 3){0, 0, 0}"), HUGE_VAL), "Float(1, 1){2}"));
}

}  // namespace
}  // namespace relight::testing
