#include "tests/support/values.h"

namespace relight::testing {
namespace {

TEST(Shapes, CopiesNeverAliasTheirArgument) {
  const Tensor x = tensor("Float(1, 2){1, 2}");
  for (const Tensor& copy : {call<"aten::repeat">(x, Dims{1, 1}), call<"aten::flip">(x, Dims{0}),
                             call<"aten::roll">(x, Dims{0}), call<"aten::alias_copy">(x)}) {
    EXPECT_TRUE(is_close(copy, x));
    EXPECT_NE(copy.storage(), x.storage());
  }
}

TEST(Shapes, MaskedFillIsContiguousWhateverItsInput) {
  const Tensor x = transpose(full(Dims{2, 3}, 1, DType::Float), 0, 1);
  EXPECT_TRUE(call<"aten::masked_fill.Scalar">(x, x > 0, 0).is_contiguous());
}

TEST(Shapes, DiagonalBeyondTheMatrixIsEmpty) {
  const Tensor x = tensor("Long(2, 3){1, 2, 3, 4, 5, 6}");
  EXPECT_TRUE(is_close(call<"aten::diagonal">(x, 1), "Long(2){2, 6}"));
  EXPECT_EQ(call<"aten::diagonal">(x, INT64_MIN).numel(), 0);
}

TEST(Shapes, InPlaceViewsChangeEveryHandle) {
  const Tensor x = tensor("Long(2, 2){1, 2, 3, 4}");
  call<"aten::resize_">(x, Dims{3});
  call<"aten::unsqueeze_">(x, 0);
  call<"aten::t_">(x);
  EXPECT_TRUE(is_close(x, "Long(3, 1){1, 2, 3}"));
}

TEST(Shapes, CircularPaddingWrapsWhatCroppingLeaves) {
  EXPECT_TRUE(
      is_close(call<"aten::pad">(tensor("Long(1, 3){1, 2, 3}"), Dims{-1, 1}, "circular"), "Long(1, 3){2, 3, 2}"));
}

TEST(Shapes, RangeOfLongsTruncatesItsBoundsFirst) {
  EXPECT_TRUE(is_close(call<"aten::arange">(3.1, DType::Long), "Long(3){0, 1, 2}"));
}

}  // namespace
}  // namespace relight::testing
