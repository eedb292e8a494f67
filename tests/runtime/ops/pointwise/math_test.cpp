#include "tests/support/values.h"

namespace relight::testing {
namespace {

TEST(Math, LogarithmsOfPowersOfTheBaseAreExact) {
  EXPECT_TRUE(is_close(call<"aten::log2">(tensor("Float(3){8, 8192, 0.125}")), "Float(3){3, 13, -3}", 0));
  EXPECT_TRUE(is_close(call<"aten::log10">(tensor("Double(1){1000}")), "Double(1){3}", 0));
}

TEST(Math, LogAddExpOfEqualInfinitiesIsThatInfinity) {
  const Tensor x = tensor("Float(2){inf, -inf}");
  EXPECT_TRUE(is_close(call<"aten::logaddexp">(x, x), x));
}

TEST(Math, InverseHyperbolicFunctionsDoNotOverflow) {
  EXPECT_TRUE(is_close(call<"aten::asinh">(tensor("Float(1){-1e30}")), "Float(1){-69.7707}"));
  EXPECT_TRUE(is_close(call<"aten::acosh">(tensor("Float(3){1e30, 1, 0}")), "Float(3){69.7707, 0, nan}"));
}

TEST(Math, LimitsAndNeighboursAreThoseOfTheElementType) {
  EXPECT_TRUE(is_close(call<"aten::nan_to_num">(tensor("Half(3){inf, -inf, nan}")), "Half(3){65504, -65504, 0}", 0));
  EXPECT_TRUE(is_close(call<"aten::nextafter">(tensor("BFloat16(2){1, 1}"), tensor("BFloat16(2){2, 0}")),
                       "BFloat16(2){1.0078125, 0.99609375}", 0));
}

TEST(Math, SquareOfBoolsIsLong) { EXPECT_EQ(call<"aten::square">(tensor("Bool(1){1}")).dtype(), DType::Long); }

TEST(Math, SpecialFunctions) {
  EXPECT_TRUE(is_close(call<"aten::erfinv">(tensor("Double(3){0.5, -1, 2}")),
                       "Double(3){0.4769362762044699, -inf, nan}", 1e-14));
  EXPECT_TRUE(is_close(call<"aten::digamma">(tensor("Double(3){1, 0, -1}")),
                       "Double(3){-0.5772156649015329, -inf, nan}", 1e-14));
  EXPECT_TRUE(is_close(call<"aten::igamma">(tensor("Double(1){1e20}"), tensor("Double(1){1e20}")), "Double(1){0.5}"));
}

TEST(Math, PartsOfAComplexTensorAreViews) {
  const Tensor pairs = tensor("Float(2, 2){1, 2, 3, 4}");
  copy_(call<"aten::imag">(call<"aten::view_as_complex">(pairs)), tensor("Float(){0}"));
  EXPECT_TRUE(is_close(pairs, "Float(2, 2){1, 0, 3, 0}"));
}

}  // namespace
}  // namespace relight::testing
