#include "tests/support/values.h"

namespace relight::testing {
namespace {

using ::testing::HasSubstr;

TEST(Arithmetic, TensorsWithDimensionsDecideTheTypeWithinACategory) {
  EXPECT_TRUE(is_close(tensor("Float(2){1, 2}") + tensor("Double(){0.5}"), "Float(2){1.5, 2.5}"));
  EXPECT_TRUE(is_close(tensor("Int(2){1, 2}") + tensor("Double(){0.5}"), "Double(2){1.5, 2.5}"));
  EXPECT_TRUE(is_close(tensor("Int(2){1, 2}") * 0.5, "Float(2){0.5, 1}"));
  EXPECT_TRUE(is_close(tensor("Byte(1){200}") + tensor("Char(1){100}"), "Short(1){300}"));
}

TEST(Arithmetic, NarrowIntegersWrap) { EXPECT_TRUE(is_close(tensor("Byte(2){200, 1}") + 100, "Byte(2){44, 101}")); }

TEST(Arithmetic, RemainderAndFloorDivisionFollowPython) {
  const Tensor a = tensor("Long(4){7, -7, 7, -7}");
  const Tensor b = tensor("Long(4){2, 2, -2, -2}");
  EXPECT_TRUE(is_close(call<"aten::remainder.Tensor">(a, b), "Long(4){1, 1, -1, -1}"));
  EXPECT_TRUE(is_close(call<"aten::floor_divide">(a, b), "Long(4){3, -4, -4, 3}"));
  EXPECT_THAT(error_of([&] { call<"aten::floor_divide.Scalar">(a, 0); }), HasSubstr("ZeroDivisionError"));
}

TEST(Arithmetic, ResultFollowsTheLayoutOfItsOperands) {
  EXPECT_EQ((transpose(full(Dims{2, 3}, 1, DType::Float), 0, 1) + 1).strides(), (Dims{1, 3}));
}

TEST(Arithmetic, InPlaceVariantRefusesAHigherCategory) {
  EXPECT_THAT(error_of([] { call<"aten::mul_.Scalar">(tensor("Long(1){1}"), 0.5); }),
              HasSubstr("cannot be written to a tensor of Long"));
}

}  // namespace
}  // namespace relight::testing
