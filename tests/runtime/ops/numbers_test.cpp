#include "runtime/ops/quantized/quantization.h"
#include "tests/support/values.h"

// The expected values are PyTorch's.
namespace relight::testing {
namespace {

using ::testing::HasSubstr;

double only(const Tensor& tensor) { return item(tensor).to_double(); }

TEST(Numbers, WrapToTheTypeOfTheTensorBesideThem) {
  const Tensor bytes = tensor("Byte(2){7, 200}");
  EXPECT_TRUE(is_close(bytes > -1, cast(tensor("Byte(2){0, 0}"), DType::Bool)));
  EXPECT_TRUE(is_close(call<"aten::floor_divide.Scalar">(bytes, -1), "Byte(2){0, 0}"));
  EXPECT_TRUE(is_close(call<"aten::clamp_min">(bytes, -1), "Byte(2){255, 255}"));
  EXPECT_THAT(error_of([&] { call<"aten::remainder.Scalar">(bytes, 256); }), HasSubstr("ZeroDivisionError"));
}

TEST(Numbers, AreRoundedToHalfPrecisionExceptAsFactors) {
  const double rest = only(call<"aten::remainder.Scalar">(tensor("BFloat16(1){-1.703125}"), 1.7));
  EXPECT_TRUE(rest == 0 && std::signbit(rest));
  const Tensor small = tensor("Half(1){0.25}");
  EXPECT_EQ(only(small * 131072), 32768);
  EXPECT_EQ(only(small * tensor("Double(){131072}")), 32768);
  EXPECT_EQ(only(tensor("Double(){131072}") * small), HUGE_VAL);
  EXPECT_EQ(only(tensor("Half(1){-65504}") + 131008), HUGE_VAL);
}

TEST(Numbers, MustFitAsFillsBoundsAndCoefficients) {
  const Tensor x = tensor("Char(2){1, 2}");
  const Tensor index = tensor("Long(1){0}");
  const std::vector<std::function<void(int)>> uses{
      [&](int n) { call<"aten::masked_fill.Scalar">(x, x > 1, n); },
      [&](int n) { call<"aten::masked_fill.Tensor">(x, x > 1, Tensor::scalar(n, DType::Long)); },
      [&](int n) { call<"aten::fill_.Scalar">(clone(x), n); },
      [&](int n) { call<"aten::full_like">(x, n); },
      [&](int n) { where(x > 1, x, n); },
      [&](int n) { constant_pad(x, {1, 1}, n); },
      [&](int n) { call<"aten::clamp">(x, 0, n); },
      [&](int n) { call<"aten::add.Tensor">(x, x, n); },
      [&](int n) { call<"aten::addcmul">(x, x, x, n); },
      [&](int n) { call<"aten::index_fill.int_Scalar">(x, 0, index, n); },
      [&](int n) { call<"aten::scatter.value">(x, 0, index, n); },
  };
  for (const auto& use : uses) {
    EXPECT_EQ(error_of([&] { use(127); }), "");
    EXPECT_THAT(error_of([&] { use(128); }), HasSubstr("128 cannot be converted to Char without overflow"));
  }
}

TEST(Numbers, MayOverflowASingleElementOfHalfPrecision) {
  EXPECT_EQ(only(full(Dims{1}, -1e9, DType::Half)), -HUGE_VAL);
  EXPECT_THAT(error_of([] { full(Dims{2}, -1e9, DType::Half); }), HasSubstr("without overflow"));
}

TEST(Numbers, FloorDivisionGivesZeroTheSignOfTheQuotient) {
  EXPECT_FALSE(std::signbit(only(call<"aten::floor_divide.Scalar">(tensor("Float(1){-1}"), -3))));
  EXPECT_TRUE(std::signbit(only(call<"aten::floor_divide.Scalar">(tensor("Float(1){0}"), -3))));
}

TEST(Numbers, WholeExponentsScaleBeyondTheRangeOfTheirPower) {
  EXPECT_EQ(only(call<"aten::ldexp.Tensor">(tensor("Float(1){0.5}"), tensor("Int(1){128}"))), 0x1p127);
}

TEST(Sums, StandardDeviationNeitherOverflowsNorDrifts) {
  EXPECT_TRUE(is_close(call<"aten::std">(tensor("Float(2){1e20, -1e20}")), "Float(){1.4142135e20}"));
  EXPECT_EQ(only(call<"aten::std">(full(Dims{41}, 0.1, DType::Float))), 0);
}

TEST(Sums, LongProductsStayAccurate) {
  constexpr int64_t count = 1 << 19;
  const Tensor tenths = full(Dims{count}, 0.1, DType::Float);
  EXPECT_NEAR(only(matmul(tenths, tenths)) / (count * 0.01), 1, 2e-5);
}

TEST(Sums, ScaledProductsOfHalvesDoNotOverflowFirst) {
  const Tensor large = tensor("Half(1, 1){512}");
  EXPECT_EQ(only(call<"aten::addmm">(large, large, large, 0, 0.125)), 32768);
}

TEST(QuantizedRounding, AddsTheZeroPointFirst) {
  const auto byte = static_cast<int64_t>(QuantizedType::QUInt8);
  EXPECT_EQ(only(integers_of(call<"aten::quantize_per_tensor">(tensor("Float(1){0.38925004}"), 0.0173, 128, byte))),
            150);

  const Tensor pair = as_quantized(tensor("Byte(1, 1, 1, 2){62, 63}"), {.scale = 0.5, .zero_point = 61});
  EXPECT_EQ(only(integers_of(call<"aten::mean.dim">(pair, Dims{2, 3}))), 62);
  EXPECT_EQ(only(integers_of(call<"aten::adaptive_avg_pool2d">(pair, Dims{1, 1}))), 62);
}

TEST(QuantizedRounding, AddsItLastInWholeVectorsOfChannels) {
  const Tensor pixels = contiguous(expand(tensor("Byte(1, 1, 2, 1){62, 63}"), {1, 1, 2, 9}));
  const Tensor image = as_quantized(movedim(pixels, -1, 1), {.scale = 0.5, .zero_point = 61});
  EXPECT_TRUE(is_close(integers_of(call<"aten::avg_pool2d">(image, Dims{1, 2})),
                       "Byte(1, 9, 1, 1){63, 63, 63, 63, 63, 63, 63, 63, 62}"));
}

}  // namespace
}  // namespace relight::testing
