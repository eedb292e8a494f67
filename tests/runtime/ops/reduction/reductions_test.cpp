#include "tests/support/values.h"

namespace relight::testing {
namespace {

using Pair = std::pair<Tensor, Tensor>;

TEST(Reductions, ArgmaxFindsTheFirstExtremeAndPrefersNaN) {
  EXPECT_TRUE(is_close(call<"aten::argmax">(tensor("Float(2, 3){1, 5, 5, 9, nan, nan}"), 1), "Long(2){1, 1}"));
}

TEST(Reductions, CummaxFindsTheLatestExtreme) {
  const auto [values, positions] = call<"aten::cummax", Pair>(tensor("Float(5){2, 1, 2, nan, 3}"), 0);
  EXPECT_TRUE(is_close(values, "Float(5){2, 2, 2, nan, nan}"));
  EXPECT_TRUE(is_close(positions, "Long(5){0, 0, 2, 3, 3}"));
}

TEST(Reductions, EmptyDimensionGivesTheIdentityOrAnError) {
  const Tensor nothing = empty(Dims{0}, DType::Float);
  EXPECT_TRUE(is_close(call<"aten::all">(nothing), "Bool(){1}"));
  EXPECT_TRUE(is_close(call<"aten::logsumexp">(nothing, Dims{0}), "Float(){-inf}"));
  EXPECT_THAT(error_of([&] { call<"aten::argmin">(nothing); }), ::testing::HasSubstr("must not be empty"));
}

TEST(Reductions, VarianceSurvivesALargeMean) {
  EXPECT_TRUE(is_close(call<"aten::var">(tensor("Float(3){100001, 100002, 100003}")), "Float(){1}"));
}

TEST(Reductions, CumsumAccumulatesInAWiderType) {
  EXPECT_TRUE(is_close(call<"aten::cumsum">(tensor("BFloat16(3){256, 1, 1}"), 0), "BFloat16(3){256, 256, 258}", 0));
  EXPECT_TRUE(is_close(call<"aten::cumsum">(tensor("Byte(2){200, 100}"), 0), "Long(2){200, 300}"));
}

}  // namespace
}  // namespace relight::testing
