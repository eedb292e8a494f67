#include "tests/support/values.h"

// The strides of results, on which a following `view` depends. The expected ones are PyTorch's.
namespace relight::testing {
namespace {

Tensor laid_out(const Dims& sizes, const Dims& order) { return full(Geometry::dense(sizes, order), 1, DType::Float); }

TEST(Layouts, SomeResultsAreContiguousWhateverTheInput) {
  const Tensor x = laid_out({2, 3, 4, 5}, {0, 1, 3, 2});
  const Tensor image = laid_out({2, 3, 4, 5}, {0, 2, 3, 1});
  EXPECT_TRUE(call<"aten::pow.Scalar">(2, x).is_contiguous());
  EXPECT_TRUE(call<"aten::log_sigmoid">(x).is_contiguous());
  EXPECT_TRUE(call<"aten::rms_norm">(x, Dims{5}).is_contiguous());
  EXPECT_TRUE(call<"aten::pad">(image, Dims{1, 1, 1, 1}, std::string("circular")).is_contiguous());
  EXPECT_TRUE(call<"aten::avg_pool3d">(image, Dims{2}, Dims{1}, Dims{0}).is_contiguous());
}

TEST(Layouts, SoAreThoseOfOperatorsThatMakeTheirInputContiguous) {
  const Tensor x = laid_out({2, 3, 3}, {2, 0, 1});
  EXPECT_TRUE(call<"aten::_weight_norm">(x, laid_out({2, 1, 1}, {0, 1, 2})).is_contiguous());
  EXPECT_TRUE(call<"aten::bernoulli.p">(x, 0.5).is_contiguous());
  for (const int exponent : {0, 1, 2}) EXPECT_TRUE(call<"aten::linalg_matrix_power">(x, exponent).is_contiguous());
}

TEST(Layouts, LapackLeavesItsResultsInColumns) {
  const auto first_strides = [](const IValue& results) { return results.items()[0].to_tensor().strides(); };
  const Tensor tall = laid_out({2, 5, 3}, {0, 1, 2});
  EXPECT_EQ(first_strides(call<"aten::geqrf", IValue>(tall)), (Dims{15, 1, 5}));
  EXPECT_EQ(first_strides(call<"aten::linalg_lstsq", IValue>(tall, laid_out({2, 5, 4}, {0, 1, 2}))), (Dims{20, 1, 5}));
  EXPECT_EQ(first_strides(call<"aten::linalg_lstsq", IValue>(tall, laid_out({2, 5}, {0, 1}))), (Dims{5, 1}));
}

TEST(Layouts, OthersFollowTheInput) {
  EXPECT_EQ(call<"aten::kron">(laid_out({2, 3}, {1, 0}), laid_out({4, 5}, {1, 0})).strides(), (Dims{1, 8}));
  EXPECT_EQ(call<"aten::fft_ihfft2">(laid_out({4, 5, 6}, {0, 1, 2})).strides(), (Dims{20, 1, 5}));
  EXPECT_EQ(call<"aten::fft_ihfftn">(laid_out({4, 5, 6}, {1, 2, 0})).strides(), (Dims{1, 4, 20}));
  const Tensor sequence = laid_out({2, 3, 4}, {0, 2, 1});
  EXPECT_EQ(call<"aten::avg_pool1d">(sequence, Dims{2}, Dims{2}, Dims{0}).strides(), (Dims{6, 1, 3}));
  EXPECT_EQ(call<"aten::index.Tensor">(sequence, Tensors{iota(2)}).strides(), sequence.strides());
  EXPECT_EQ(call<"aten::rsub.Tensor">(contiguous(sequence), sequence).strides(), sequence.strides());
  const Tensor image = laid_out({2, 3, 4, 5}, {0, 2, 3, 1});
  EXPECT_EQ(stack({image, image}, 0).strides(), (Dims{120, 60, 1, 15, 3}));
}

}  // namespace
}  // namespace relight::testing
