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

TEST(Layouts, OthersFollowTheInput) {
  const Tensor sequence = laid_out({2, 3, 4}, {0, 2, 1});
  EXPECT_EQ(call<"aten::avg_pool1d">(sequence, Dims{2}, Dims{2}, Dims{0}).strides(), (Dims{6, 1, 3}));
  EXPECT_EQ(call<"aten::index.Tensor">(sequence, Tensors{iota(2)}).strides(), sequence.strides());
  EXPECT_EQ(call<"aten::rsub.Tensor">(contiguous(sequence), sequence).strides(), sequence.strides());
  const Tensor image = laid_out({2, 3, 4, 5}, {0, 2, 3, 1});
  EXPECT_EQ(stack({image, image}, 0).strides(), (Dims{120, 60, 1, 15, 3}));
}

}  // namespace
}  // namespace relight::testing
