#include "tests/support/values.h"

// What PyTorch refuses, and what it takes although it looks much the same.
namespace relight::testing {
namespace {

using ::testing::HasSubstr;

Tensor ones(const Dims& sizes, DType dtype = DType::Float) { return full(sizes, 1, dtype); }

TEST(Refusals, WritesThatOverlapWhatTheyRead) {
  const Tensor x = tensor("Float(4){1, 2, 3, 4}");
  const Tensor head = narrow(x, 0, 0, 3);
  const Tensor tail = narrow(x, 0, 1, 3);
  EXPECT_THAT(error_of([&] { call<"aten::add_.Tensor">(tail, head); }), HasSubstr("shares memory"));
  EXPECT_THAT(error_of([&] { call<"aten::copy_">(tail, head); }), HasSubstr("shares memory"));
  EXPECT_THAT(error_of([&] { call<"aten::neg.out">(head, tail); }), HasSubstr("shares memory"));
  EXPECT_THAT(error_of([&] { call<"aten::index_add_">(x, 0, iota(4), x); }), HasSubstr("shares memory"));
  EXPECT_THAT(error_of([&] { call<"aten::index_select.out">(x, 0, iota(4), x); }), HasSubstr("shares memory"));
  EXPECT_TRUE(is_close(call<"aten::add_.Tensor">(x, x), "Float(4){2, 4, 6, 8}"));
  call<"aten::copy_">(slice(x, 0, 0, 4, 2), slice(x, 0, 1, 4, 2));
  EXPECT_TRUE(is_close(x, "Float(4){4, 4, 8, 8}"));
}

TEST(Refusals, OnlyFillsMayWriteToAnExpandedTensor) {
  const Tensor row = tensor("Float(1, 2){1, 2}");
  const Tensor rows = expand(row, {2, 2});
  EXPECT_THAT(error_of([&] { call<"aten::add_.Scalar">(rows, 1); }), HasSubstr("share their memory"));
  EXPECT_THAT(error_of([&] { call<"aten::index_add_">(rows, 0, iota(2), ones({2, 2})); }),
              HasSubstr("share their memory"));
  call<"aten::masked_fill_.Scalar">(rows, tensor("Long(2, 2){0, 1, 0, 0}") == 1, 7);
  EXPECT_TRUE(is_close(row, "Float(1, 2){1, 7}"));
  call<"aten::zero_">(rows);
  EXPECT_TRUE(is_close(row, "Float(1, 2){0, 0}"));
}

TEST(Refusals, AnOutputPaddingThatIsBelowNeitherStrideNorDilation) {
  const auto convolve = [](int64_t dilation) {
    return call<"aten::conv_transpose1d">(ones({1, 2, 4}), ones({2, 2, 3}), IValue(), Dims{2}, Dims{0}, Dims{2}, 1,
                                          Dims{dilation});
  };
  EXPECT_THAT(error_of([&] { convolve(2); }), HasSubstr("output padding"));
  EXPECT_EQ(convolve(3).sizes(), (Dims{1, 2, 15}));
}

TEST(Refusals, DegenerateCallsThatPyTorchTakesAndTheirNeighbours) {
  EXPECT_TRUE(item(call<"aten::cumsum_">(ones({}, DType::Bool), -1)).to_bool());
  EXPECT_THAT(error_of([&] { call<"aten::cumsum_">(ones({2}, DType::Bool), 0); }), HasSubstr("bools"));
  EXPECT_EQ(call<"aten::pad">(ones({1, 1, 1}), Dims{-1, 0}, std::string("circular")).sizes(), (Dims{1, 1, 0}));

  const auto attend = [](const Tensor& query, const Tensor& key) {
    return call<"aten::scaled_dot_product_attention">(query, key, key);
  };
  EXPECT_EQ(attend(ones({0, 2, 3}, DType::Bool), ones({0, 2, 3}, DType::Bool)).dtype(), DType::Long);
  EXPECT_EQ(attend(ones({2, 0, 2}), ones({2, 3, 1})).sizes(), (Dims{2, 0, 1}));
  EXPECT_EQ(attend(ones({0, 4, 2, 1}), ones({1, 1})).sizes(), (Dims{0, 4, 2, 1}));
  EXPECT_THROW(attend(ones({0, 4, 2, 2}), ones({1, 1})), Error);
}

TEST(Refusals, BoolsInArithmetic) {
  const Tensor mask = ones({2}, DType::Bool);
  EXPECT_THAT(error_of([&] { ones({2}) - mask; }), HasSubstr("subtraction"));
  EXPECT_THAT(error_of([&] { call<"aten::rsub.Scalar">(mask, 1); }), HasSubstr("subtraction"));
  EXPECT_THAT(error_of([&] { call<"aten::relu">(mask); }), HasSubstr("not defined for Bool"));
  EXPECT_THAT(error_of([&] { call<"aten::argmax">(mask); }), HasSubstr("not defined for Bool"));
  EXPECT_TRUE(is_close(call<"aten::mse_loss">(ones({2}), mask), "Float(){0}"));
}

TEST(Refusals, WindowsOverAnEmptyImage) {
  const auto convolve = [](const Dims& sizes) {
    return call<"aten::conv1d">(ones(sizes), ones({1, 1, 1}), Tensor(), Dims{1}, Dims{1}, Dims{1});
  };
  const auto pool = [](const Dims& sizes) {
    return call<"aten::max_pool1d">(ones(sizes), Dims{2}, Dims{1}, Dims{1}, Dims{1});
  };
  EXPECT_THAT(error_of([&] { convolve({1, 1, 0}); }), HasSubstr("may be empty"));
  EXPECT_THAT(error_of([&] { pool({1, 1, 0}); }), HasSubstr("may be empty"));
  EXPECT_EQ(convolve({0, 1, 2}).sizes(), (Dims{0, 1, 4}));
  EXPECT_EQ(pool({0, 1, 2}).sizes(), (Dims{0, 1, 3}));
}

TEST(Refusals, TypesThatDoNotAgree) {
  const Tensor x = ones({2, 2});
  const Tensor doubles = ones({2}, DType::Double);
  EXPECT_THAT(error_of([&] { call<"aten::addmm">(doubles, x, x); }), HasSubstr("same dtype"));
  EXPECT_THAT(error_of([&] { call<"aten::lerp.Scalar">(x, doubles, 0.5); }), HasSubstr("same dtype"));
  EXPECT_THAT(error_of([&] { call<"aten::layer_norm">(x, Dims{2}, doubles); }), HasSubstr("is Double"));
  EXPECT_THAT(error_of([&] { index_select(x, 0, ones({1}, DType::Byte)); }), HasSubstr("Long or Int"));
  EXPECT_EQ(call<"aten::layer_norm">(cast(x, DType::Half), Dims{2}, ones({2})).dtype(), DType::Half);
}

TEST(Refusals, IndicesOfEmptySlicesAreCheckedOnlyWhenRead) {
  const Tensor none = ones({0, 2});
  const Tensor beyond = tensor("Long(1){5}");
  EXPECT_THAT(error_of([&] { call<"aten::index_select">(none, 1, beyond); }), HasSubstr("out of bounds"));
  EXPECT_EQ(call<"aten::index_fill.int_Scalar">(none, 1, beyond, 1).sizes(), none.sizes());
}

TEST(Refusals, FractionalPoolingTakesSamplesForMoreImagesThanItHas) {
  const Tensor volume = view(cast(iota(27), DType::Float), {1, 3, 3, 3});
  const auto [peaks, indices] = call<"aten::fractional_max_pool3d", std::tuple<Tensor, Tensor>>(
      volume, Dims{2}, Dims{1}, full(Dims{2, 1, 3}, 0.5, DType::Float));
  EXPECT_TRUE(is_close(peaks, "Float(1, 1, 1, 1){26}"));
}

}  // namespace
}  // namespace relight::testing
