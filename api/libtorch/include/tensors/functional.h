#pragma once

#include "functional_options.h"
#include "functions.h"

/// The part of `torch::nn` that programs use before and after a model. Each function is a call of an operator or two.
namespace torch {
inline namespace on_relight {
namespace nn {
namespace functional {

using at::linear;
using at::mish;
using at::one_hot;
using at::pixel_shuffle;
using at::pixel_unshuffle;
using at::prelu;
using at::relu6;
using at::silu;

inline Tensor softmax(const Tensor& x, const SoftmaxFuncOptions& options) {
  return x.softmax(options.dim(), options.dtype());
}
inline Tensor log_softmax(const Tensor& x, const LogSoftmaxFuncOptions& options) {
  return x.log_softmax(options.dim(), options.dtype());
}
inline Tensor softmin(const Tensor& x, const SoftminFuncOptions& options) { return softmax(-x, options); }
inline Tensor logsigmoid(const Tensor& x) { return log_sigmoid(x); }
inline Tensor softsign(const Tensor& x) { return x / (x.abs() + 1); }
inline Tensor tanhshrink(const Tensor& x) { return x - x.tanh(); }
inline Tensor relu(const Tensor& x, const ReLUFuncOptions& options = {}) {
  return options.inplace() ? x.relu_() : x.relu();
}
inline Tensor leaky_relu(const Tensor& x, const LeakyReLUFuncOptions& options = {}) {
  return options.inplace() ? x.leaky_relu_(options.negative_slope()) : x.leaky_relu(options.negative_slope());
}
inline Tensor elu(const Tensor& x, const ELUFuncOptions& options = {}) {
  return options.inplace() ? x.elu_(options.alpha()) : x.elu(options.alpha());
}
inline Tensor selu(const Tensor& x, const SELUFuncOptions& options = {}) {
  return options.inplace() ? x.selu_() : x.selu();
}
inline Tensor hardtanh(const Tensor& x, const HardtanhFuncOptions& options = {}) {
  return options.inplace() ? x.hardtanh_(options.min_val(), options.max_val())
                           : x.hardtanh(options.min_val(), options.max_val());
}
inline Tensor glu(const Tensor& x, const GLUFuncOptions& options = {}) { return x.glu(options.dim()); }
inline Tensor gelu(const Tensor& x, const GELUFuncOptions& options = {}) { return x.gelu(options.approximate()); }
inline Tensor softplus(const Tensor& x, const SoftplusFuncOptions& options = {}) {
  return x.softplus(options.beta(), options.threshold());
}
inline Tensor dropout(const Tensor& x, const DropoutFuncOptions& options = {}) {
  return options.inplace() ? at::dropout_(x, options.p(), options.training())
                           : at::dropout(x, options.p(), options.training());
}
inline Tensor embedding(const Tensor& indices, const Tensor& weight) { return at::embedding(weight, indices); }

inline Tensor normalize(const Tensor& x, const NormalizeFuncOptions& options = {}) {
  return x / x.norm(options.p(), options.dim(), true).clamp_min(options.eps());
}
inline Tensor layer_norm(const Tensor& x, const LayerNormFuncOptions& options) {
  return at::layer_norm(x, options.normalized_shape(), options.weight(), options.bias(), options.eps());
}
inline Tensor cosine_similarity(const Tensor& a, const Tensor& b, const CosineSimilarityFuncOptions& options = {}) {
  return at::cosine_similarity(a, b, options.dim(), options.eps());
}
inline Tensor pairwise_distance(const Tensor& a, const Tensor& b, const PairwiseDistanceFuncOptions& options = {}) {
  return at::pairwise_distance(a, b, options.p(), options.eps(), options.keepdim());
}

inline Tensor pad(const Tensor& x, const PadFuncOptions& options) {
  return at::pad(x, options.pad(), options.mode().name, options.value());
}
inline Tensor interpolate(const Tensor& x, const InterpolateFuncOptions& options = {}) {
  const OptionalIntArrayRef size = options.size() ? OptionalIntArrayRef(*options.size()) : std::nullopt;
  const std::optional<ArrayRef<double>> scales = options.scale_factor();
  return at::__interpolate(x, size, scales, options.mode().name, options.align_corners(),
                           options.recompute_scale_factor(), options.antialias());
}
inline Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleFuncOptions& options = {}) {
  return grid_sampler(x, grid, options.mode().among({kBilinear, kNearest, kBicubic}),
                      options.padding_mode().among({kZeros, kBorder, kReflection}),
                      options.align_corners().value_or(false));
}
inline Tensor affine_grid(const Tensor& theta, IntArrayRef size, bool align_corners = false) {
  return affine_grid_generator(theta, size, align_corners);
}
inline Tensor unfold(const Tensor& x, const UnfoldFuncOptions& options) {
  return im2col(x, options.kernel_size(), options.dilation(), options.padding(), options.stride());
}
inline Tensor fold(const Tensor& x, const FoldFuncOptions& options) {
  return col2im(x, options.output_size(), options.kernel_size(), options.dilation(), options.padding(),
                options.stride());
}

#define RELIGHT_WINDOWED(rank)                                                                                    \
  using Conv##rank##FuncOptions = ConvFuncOptions;                                                                \
  using MaxPool##rank##FuncOptions = MaxPoolFuncOptions;                                                          \
  using AvgPool##rank##FuncOptions = AvgPoolFuncOptions;                                                          \
  using ConvTranspose##rank##FuncOptions = ConvTransposeFuncOptions;                                              \
  using AdaptiveAvgPool##rank##FuncOptions = AdaptivePoolFuncOptions;                                             \
  using AdaptiveMaxPool##rank##FuncOptions = AdaptivePoolFuncOptions;                                             \
  inline Tensor conv##rank(const Tensor& x, const Tensor& weight, const ConvFuncOptions& options = {}) {          \
    const auto with = [&](const auto& padding) {                                                                  \
      return at::conv##rank(x, weight, options.bias(), options.stride(), padding, options.dilation(),             \
                            options.groups());                                                                    \
    };                                                                                                            \
    const Choice* choice = std::get_if<Choice>(&options.padding());                                               \
    return choice ? with(choice->name) : with(std::get<WindowSizes>(options.padding()));                          \
  }                                                                                                               \
  inline Tensor conv_transpose##rank(const Tensor& x, const Tensor& weight,                                       \
                                     const ConvTransposeFuncOptions& options = {}) {                              \
    return at::conv_transpose##rank(x, weight, options.bias(), options.stride(), options.padding(),               \
                                    options.output_padding(), options.groups(), options.dilation());              \
  }                                                                                                               \
  inline Tensor adaptive_max_pool##rank(const Tensor& x, const AdaptivePoolFuncOptions& options) {                \
    return std::get<0>(at::adaptive_max_pool##rank(x, options.output_size()));                                    \
  }                                                                                                               \
  inline Tensor max_pool##rank(const Tensor& x, const MaxPoolFuncOptions& options) {                              \
    return at::max_pool##rank(x, options.kernel_size(), options.stride(), options.padding(), options.dilation(),  \
                              options.ceil_mode());                                                               \
  }                                                                                                               \
  inline Tensor avg_pool##rank(const Tensor& x, const AvgPoolFuncOptions& options) {                              \
    return at::avg_pool##rank(x, options.kernel_size(), options.stride(), options.padding(), options.ceil_mode(), \
                              options.count_include_pad(), options.divisor_override());                           \
  }                                                                                                               \
  inline Tensor adaptive_avg_pool##rank(const Tensor& x, const AdaptivePoolFuncOptions& options) {                \
    return at::adaptive_avg_pool##rank(x, options.output_size());                                                 \
  }
RELIGHT_WINDOWED(1d)
RELIGHT_WINDOWED(2d)
RELIGHT_WINDOWED(3d)
#undef RELIGHT_WINDOWED

inline Tensor l1_loss(const Tensor& x, const Tensor& target, const L1LossFuncOptions& options = {}) {
  return at::l1_loss(x, target, options.reduction().among({kNone, kMean, kSum}));
}
inline Tensor mse_loss(const Tensor& x, const Tensor& target, const MSELossFuncOptions& options = {}) {
  return at::mse_loss(x, target, options.reduction().among({kNone, kMean, kSum}));
}
inline Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropyFuncOptions& options = {}) {
  return cross_entropy_loss(x, target, options.weight(), options.reduction().among({kNone, kMean, kSum}),
                            options.ignore_index(), options.label_smoothing());
}
inline Tensor nll_loss(const Tensor& x, const Tensor& target, const NLLLossFuncOptions& options = {}) {
  return nll_loss_nd(x, target, options.weight(), options.reduction().among({kNone, kMean, kSum}),
                     options.ignore_index());
}
inline Tensor binary_cross_entropy(const Tensor& x, const Tensor& target,
                                   const BinaryCrossEntropyFuncOptions& options = {}) {
  return at::binary_cross_entropy(x, target, options.weight(), options.reduction().among({kNone, kMean, kSum}));
}

}  // namespace functional

namespace utils::rnn {

inline Tensor pad_sequence(TensorList sequences, bool batch_first = false, double padding_value = 0,
                           std::string_view padding_side = "right") {
  return at::pad_sequence(sequences, batch_first, padding_value, padding_side);
}

/// Sequences of several lengths, with the items of each step side by side.
class PackedSequence {
 public:
  PackedSequence(Tensor data, Tensor batch_sizes, Tensor sorted_indices = {})
      : data_(std::move(data)), batch_sizes_(std::move(batch_sizes)), sorted_(std::move(sorted_indices)) {
    if (sorted_.defined()) unsorted_ = sorted_.argsort();
  }

  const Tensor& data() const { return data_; }
  const Tensor& batch_sizes() const { return batch_sizes_; }
  const Tensor& sorted_indices() const { return sorted_; }
  const Tensor& unsorted_indices() const { return unsorted_; }

 private:
  Tensor data_;
  Tensor batch_sizes_;
  Tensor sorted_;
  Tensor unsorted_;
};

inline PackedSequence pack_padded_sequence(Tensor padded, Tensor lengths, bool batch_first = false,
                                           bool enforce_sorted = true) {
  Tensor order;
  if (!enforce_sorted) {
    std::tie(lengths, order) = lengths.sort(-1, true);
    padded = padded.index_select(batch_first ? 0 : 1, order);
  }
  const auto [data, batch_sizes] = _pack_padded_sequence(padded, lengths.to(kLong), batch_first);
  return {data, batch_sizes, order};
}

/// The padded sequences and their lengths, in the order that they had before they were packed.
inline std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& packed, bool batch_first = false,
                                                      double padding_value = 0,
                                                      std::optional<int64_t> total_length = std::nullopt) {
  const int64_t longest = packed.batch_sizes().size(0);
  TORCH_CHECK(total_length.value_or(longest) >= longest, "total_length must be at least ", longest);
  const auto [padded, lengths] = _pad_packed_sequence(packed.data(), packed.batch_sizes(), batch_first, padding_value,
                                                      total_length.value_or(longest));
  const Tensor& order = packed.unsorted_indices();
  if (!order.defined()) return {padded, lengths};
  return {padded.index_select(batch_first ? 0 : 1, order), lengths.index_select(0, order)};
}

}  // namespace utils::rnn
}  // namespace nn

namespace data::transforms {

/// Subtracts a mean from each channel of a picture, and divides that by a deviation.
template <class Target = Tensor>
struct Normalize {
  Normalize(ArrayRef<double> means, ArrayRef<double> deviations)
      : mean(torch::tensor(means, kFloat).view({-1, 1, 1})),
        stddev(torch::tensor(deviations, kFloat).view({-1, 1, 1})) {}

  Tensor operator()(const Tensor& picture) const { return (picture - mean) / stddev; }

  Tensor mean;
  Tensor stddev;
};

}  // namespace data::transforms
}  // namespace on_relight
}  // namespace torch
