#include "tests/support/values.h"

namespace relight::testing {
namespace {

using ::testing::HasSubstr;
using Pair = std::tuple<Tensor, Tensor>;

constexpr std::nullopt_t none = std::nullopt;

Tensor row_image() { return tensor("Float(1, 1, 1, 4){1, 2, 4, 8}"); }

/// Any numbers that differ from each other.
Tensor varied(const Dims& sizes) { return view(call<"aten::sin">(iota(numel(sizes)) * 1.7), sizes); }

TEST(Resizing, NearestFollowsTheFactorRatherThanTheSizes) {
  const Tensor row = select(row_image(), 0, 0);
  EXPECT_TRUE(is_close(call<"aten::upsample_nearest1d">(row, Dims{6}, 1.7), "Float(1, 1, 6){1, 1, 2, 2, 4, 4}"));
  EXPECT_TRUE(is_close(call<"aten::upsample_nearest1d">(row, Dims{6}), "Float(1, 1, 6){1, 1, 2, 4, 4, 8}"));
  EXPECT_TRUE(is_close(call<"aten::_upsample_nearest_exact1d">(row, Dims{6}), "Float(1, 1, 6){1, 2, 2, 4, 8, 8}"));
}

TEST(Resizing, FiltersMeetTheEdgeAsInPyTorch) {
  EXPECT_TRUE(is_close(call<"aten::upsample_bicubic2d">(row_image(), Dims{1, 3}, false),
                       "Float(1, 1, 1, 3){1.108796, 2.71875, 7.460649}"));
  EXPECT_TRUE(is_close(call<"aten::_upsample_bilinear2d_aa">(row_image(), Dims{1, 2}, false),
                       "Float(1, 1, 1, 2){1.857143, 5.428572}"));
  EXPECT_TRUE(is_close(call<"aten::upsample_bicubic2d">(tensor("Byte(1, 1, 1, 3){0, 255, 0}"), Dims{1, 5}, false),
                       "Byte(1, 1, 1, 5){0, 117, 255, 117, 0}"));
}

TEST(Resizing, TheSameSizeStillGivesACopy) {
  const Tensor image = row_image();
  EXPECT_FALSE(spans_overlap(call<"aten::upsample_nearest2d">(image, Dims{1, 4}), image));
  EXPECT_FALSE(spans_overlap(call<"aten::upsample_bilinear2d">(image, Dims{1, 4}, false), image));
  EXPECT_FALSE(spans_overlap(call<"aten::pixel_shuffle">(image, 1), image));
}

TEST(Sampling, PadsWithZerosTheBorderOrAReflection) {
  const auto sample = [](int padding) {
    return call<"aten::grid_sampler">(row_image(), tensor("Float(1, 1, 3, 2){-1.25, 0, 0.1, 0, 2, 0}"), 0, padding,
                                      false);
  };
  EXPECT_TRUE(is_close(sample(0), "Float(1, 1, 1, 3){0, 3.4, 0}"));
  EXPECT_TRUE(is_close(sample(1), "Float(1, 1, 1, 3){1, 3.4, 8}"));
  EXPECT_TRUE(is_close(sample(2), "Float(1, 1, 1, 3){1, 3.4, 3}"));
}

TEST(Patches, FoldAddsWhatOverlaps) {
  const Tensor columns = tensor("Float(2, 2){1, 2, 3, 4}");
  EXPECT_TRUE(is_close(call<"aten::col2im">(columns, Dims{1, 3}, Dims{1, 2}, Dims{1}, Dims{0}, Dims{1}),
                       "Float(1, 1, 3){1, 5, 4}"));
}

TEST(Pooling, IndicesSkipThePaddingAndPreferTheFirstMaximumOrTheLastNaN) {
  const auto [values, indices] = call<"aten::max_pool1d_with_indices", Pair>(
      tensor("Float(1, 5){-inf, 3, 3, nan, nan}"), Dims{2}, Dims{2}, Dims{1});
  EXPECT_TRUE(is_close(values, "Float(1, 3){-inf, 3, nan}"));
  EXPECT_TRUE(is_close(indices, "Long(1, 3){0, 1, 4}"));
}

TEST(Pooling, IntegerAveragesAreExact) {
  EXPECT_TRUE(is_close(call<"aten::avg_pool1d">(tensor("Long(1, 4){100000001, 100000002, -1, -2}"), Dims{2}),
                       "Long(1, 2){100000001, -1}", 0));
}

TEST(Normalization, AnEmptyBatchLeavesTheStatisticsAlone) {
  const Tensor running = tensor("Float(1){2}");
  call<"aten::batch_norm">(empty(Dims{0, 1}, DType::Float), none, none, running, running, true, 0.1, 1e-5, false);
  EXPECT_TRUE(is_close(running, "Float(1){2}"));
}

TEST(Normalization, AnEmptyBatchNeedsNoChannels) {
  const Tensor stored = tensor("Float(3){1, 2, 3}");
  const Tensor input = empty(Dims{0}, DType::Float);
  EXPECT_EQ(call<"aten::batch_norm">(input, none, none, stored, stored, false, 0.1, 1e-5, false).dim(), 1);
}

TEST(Recurrent, PackedSequencesEachEndAtTheirOwnLength) {
  const Tensors weights(4, tensor("Float(3, 1){0.5, -1, 2}"));
  const auto run = [&](const std::string& batch_sizes) {
    return call<"aten::gru.data", Pair>(tensor("Float(3, 1){1, 2, 3}"), tensor(batch_sizes),
                                        full(Dims{2, 2, 1}, 0, DType::Float), weights, false, 1, 0.0, false, true);
  };
  const auto [outputs, last] = run("Long(2){2, 1}");
  EXPECT_TRUE(is_close(outputs, "Float(3, 2){0.7047606, 0.9920922, 0.8802063, 0.8802063, 0.9929087, 0.9525625}"));
  EXPECT_TRUE(is_close(last, "Float(2, 2, 1){0.9929087, 0.8802063, 0.9920922, 0.8802063}"));
  EXPECT_THAT(error_of([&] { run("Long(2){1, 2}"); }), HasSubstr("decreasing order"));
}

TEST(Attention, KeysAndValuesMayBeGroupedDifferently) {
  const auto attend = [](const Tensor& key) {
    return call<"aten::scaled_dot_product_attention">(varied({4, 3, 2}), key, varied({2, 3, 2}), none, 0.0, false, none,
                                                      true);
  };
  const Tensor key = varied({1, 3, 2});
  EXPECT_TRUE(is_close(attend(key), attend(expand(key, {2, 3, 2}))));
}

TEST(Attention, TakesIntegersOnlyIfThereIsNothingToCompute) {
  const auto attend = [](const Tensor& x) { return call<"aten::scaled_dot_product_attention">(x, x, x); };
  EXPECT_EQ(to_string(attend(full(Dims{0, 1}, 0, DType::Int))), "Int(0, 1)");
  EXPECT_THROW(attend(full(Dims{1, 1}, 0, DType::Int)), Error);
}

Tensor encode(const Tensor& source) {
  const Tensor matrix = varied({4, 4});
  const Tensor vector = varied({4});
  return call<"aten::_transformer_encoder_layer_fwd">(source, 4, 2, varied({12, 4}), varied({12}), matrix, vector, true,
                                                      false, 1e-5, vector, vector, vector, vector, matrix, vector,
                                                      matrix, vector);
}

TEST(Transformer, ANestedBatchIsEncodedAsIfItHadNoPadding) {
  const Tensor tokens = varied({1, 2, 4});
  const Dims one_more_step{0, 0, 0, 1};
  const Tensor nested = call<"aten::_nested_tensor_from_mask">(constant_pad(tokens, one_more_step, std::nan("")),
                                                               unsqueeze(iota(3) < 2, 0));
  EXPECT_TRUE(is_close(call<"aten::to_padded_tensor">(encode(nested), 0.0), encode(tokens)));
  EXPECT_TRUE(is_close(call<"aten::to_padded_tensor">(encode(nested), 7.0, Dims{1, 3, 4}),
                       constant_pad(encode(tokens), one_more_step, 7)));
}

TEST(Transformer, AnInputThatIsTooWideIsNotTakenForNested) {
  EXPECT_NE(error_of([] { encode(varied({1, 2, 5})); }), "");
}

TEST(Detection, SuppressionKeepsTheFirstOfEqualScores) {
  const Tensor boxes = tensor("Float(3, 4){0, 0, 2, 2, 0, 0, 2, 3, 5, 5, 6, 6}");
  EXPECT_TRUE(is_close(call<"torchvision::nms">(boxes, tensor("Float(3){1, 1, 2}"), 0.5), "Long(2){2, 0}"));
}

TEST(Detection, RegionsAreSampledAndTheirImageIsChecked) {
  const auto align = [](const std::string& regions) {
    return call<"torchvision::roi_align">(row_image(), tensor(regions), 1.0, 1, 2, -1, true);
  };
  EXPECT_TRUE(is_close(align("Float(1, 5){0, 0.5, 0, 3.5, 1}"), "Float(1, 1, 1, 2){1.8125, 5.125}"));
  EXPECT_THAT(error_of([&] { align("Float(1, 5){1, 0, 0, 1, 1}"); }), HasSubstr("image 1"));
}

TEST(Losses, CrossEntropyWeighsSmoothsAndIgnores) {
  const Tensor loss = call<"aten::cross_entropy_loss">(
      tensor("Float(3, 2){1, 2, 3, 1, 0, 5}"), tensor("Long(3){1, 0, -100}"), tensor("Float(2){1, 3}"), 1, -100, 0.2);
  EXPECT_TRUE(is_close(loss, "Float(){0.4323616}"));
}

TEST(Losses, CtcNeedsABlankBetweenRepeatedLabels) {
  const Tensor log_probabilities = tensor("Float(3, 2){-1, -2, -0.5, -1, -2, -0.25}");
  EXPECT_TRUE(is_close(call<"aten::ctc_loss.IntList">(log_probabilities, tensor("Long(2){1, 1}"), Dims{3}, Dims{2}),
                       "Float(){1.375}"));
}

TEST(Layers, AttentionRefusesAVectorAsItsQuery) {
  const Tensor matrix = tensor("Float(1, 2){1, 2}");
  EXPECT_THAT(error_of([&] { call<"aten::scaled_dot_product_attention">(tensor("Float(2){1, 2}"), matrix, matrix); }),
              ::testing::HasSubstr("at least 2 dimensions"));
}

}  // namespace
}  // namespace relight::testing
