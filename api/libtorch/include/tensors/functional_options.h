#pragma once

#include <variant>

#include "../core/utilities.h"
#include "tensor.h"

namespace torch {
inline namespace on_relight {

/// One of the values of an option such as `mode`. The operator that gets it refuses one that it does not know.
struct Choice {
  /// The position of this one among `choices`, which is how some operators take it.
  int64_t among(std::initializer_list<Choice> choices) const {
    for (const Choice& choice : choices) {
      if (choice.name == name) return &choice - choices.begin();
    }
    throw Error(c10::str("this option cannot be '", name, "'"));
  }

  std::string_view name;
};

inline constexpr Choice kNone{"none"};
inline constexpr Choice kMean{"mean"};
inline constexpr Choice kSum{"sum"};
inline constexpr Choice kConstant{"constant"};
inline constexpr Choice kReflect{"reflect"};
inline constexpr Choice kReplicate{"replicate"};
inline constexpr Choice kCircular{"circular"};
inline constexpr Choice kNearest{"nearest"};
inline constexpr Choice kNearestExact{"nearest-exact"};
inline constexpr Choice kLinear{"linear"};
inline constexpr Choice kBilinear{"bilinear"};
inline constexpr Choice kBicubic{"bicubic"};
inline constexpr Choice kTrilinear{"trilinear"};
inline constexpr Choice kArea{"area"};
inline constexpr Choice kZeros{"zeros"};
inline constexpr Choice kBorder{"border"};
inline constexpr Choice kReflection{"reflection"};
inline constexpr Choice kSame{"same"};
inline constexpr Choice kValid{"valid"};

/// A number for each dimension of a window, or one for all of them.
struct WindowSizes : std::vector<int64_t> {
  WindowSizes() = default;
  WindowSizes(int64_t size) : vector{size} {}
  WindowSizes(std::initializer_list<int64_t> sizes) : vector(sizes) {}
  WindowSizes(std::vector<int64_t> sizes) : vector(std::move(sizes)) {}
  WindowSizes(IntArrayRef sizes) : vector(sizes.vec()) {}
};

namespace nn {

struct LossOptions {
  using reduction_t = Choice;
  LossOptions(Choice reduction = kMean) : reduction_(reduction) {}
  TORCH_ARG(Choice, reduction);
};
using L1LossOptions = LossOptions;
using MSELossOptions = LossOptions;

struct CrossEntropyLossOptions {
  using reduction_t = Choice;
  TORCH_ARG(Tensor, weight);
  TORCH_ARG(int64_t, ignore_index) = -100;
  TORCH_ARG(Choice, reduction) = kMean;
  TORCH_ARG(double, label_smoothing) = 0;
};

namespace functional {

using CrossEntropyFuncOptions = CrossEntropyLossOptions;
using L1LossFuncOptions = LossOptions;
using MSELossFuncOptions = LossOptions;

struct NLLLossFuncOptions {
  TORCH_ARG(Tensor, weight);
  TORCH_ARG(int64_t, ignore_index) = -100;
  TORCH_ARG(Choice, reduction) = kMean;
};

struct BinaryCrossEntropyFuncOptions {
  TORCH_ARG(Tensor, weight);
  TORCH_ARG(Choice, reduction) = kMean;
};

struct SoftmaxFuncOptions {
  SoftmaxFuncOptions(int64_t dim) : dim_(dim) {}
  TORCH_ARG(int64_t, dim);
  TORCH_ARG(std::optional<Dtype>, dtype);
};
using LogSoftmaxFuncOptions = SoftmaxFuncOptions;
using SoftminFuncOptions = SoftmaxFuncOptions;

struct ReLUFuncOptions {
  ReLUFuncOptions(bool inplace = false) : inplace_(inplace) {}
  TORCH_ARG(bool, inplace);
};

struct LeakyReLUFuncOptions {
  TORCH_ARG(double, negative_slope) = 0.01;
  TORCH_ARG(bool, inplace) = false;
};

struct ELUFuncOptions {
  TORCH_ARG(double, alpha) = 1;
  TORCH_ARG(bool, inplace) = false;
};

using SELUFuncOptions = ReLUFuncOptions;

struct HardtanhFuncOptions {
  TORCH_ARG(double, min_val) = -1;
  TORCH_ARG(double, max_val) = 1;
  TORCH_ARG(bool, inplace) = false;
};

struct GLUFuncOptions {
  GLUFuncOptions(int64_t dim = -1) : dim_(dim) {}
  TORCH_ARG(int64_t, dim);
};

struct DropoutFuncOptions {
  TORCH_ARG(double, p) = 0.5;
  TORCH_ARG(bool, training) = true;
  TORCH_ARG(bool, inplace) = false;
};

struct GELUFuncOptions {
  TORCH_ARG(std::string, approximate) = "none";
};

struct SoftplusFuncOptions {
  TORCH_ARG(double, beta) = 1;
  TORCH_ARG(double, threshold) = 20;
};

struct NormalizeFuncOptions {
  TORCH_ARG(double, p) = 2;
  TORCH_ARG(int64_t, dim) = 1;
  TORCH_ARG(double, eps) = 1e-12;
};

struct CosineSimilarityFuncOptions {
  TORCH_ARG(int64_t, dim) = 1;
  TORCH_ARG(double, eps) = 1e-8;
};

struct PairwiseDistanceFuncOptions {
  TORCH_ARG(double, p) = 2;
  TORCH_ARG(double, eps) = 1e-6;
  TORCH_ARG(bool, keepdim) = false;
};

struct LayerNormFuncOptions {
  LayerNormFuncOptions(std::vector<int64_t> shape) : normalized_shape_(std::move(shape)) {}
  TORCH_ARG(std::vector<int64_t>, normalized_shape);
  TORCH_ARG(Tensor, weight);
  TORCH_ARG(Tensor, bias);
  TORCH_ARG(double, eps) = 1e-5;
};

struct PadFuncOptions {
  using mode_t = Choice;
  PadFuncOptions(std::vector<int64_t> pad) : pad_(std::move(pad)) {}
  TORCH_ARG(std::vector<int64_t>, pad);
  TORCH_ARG(Choice, mode) = kConstant;
  TORCH_ARG(double, value) = 0;
};

struct InterpolateFuncOptions {
  using mode_t = Choice;
  TORCH_ARG(std::optional<std::vector<int64_t>>, size);
  TORCH_ARG(std::optional<std::vector<double>>, scale_factor);
  TORCH_ARG(Choice, mode) = kNearest;
  TORCH_ARG(std::optional<bool>, align_corners);
  TORCH_ARG(std::optional<bool>, recompute_scale_factor);
  TORCH_ARG(bool, antialias) = false;
};

struct GridSampleFuncOptions {
  TORCH_ARG(Choice, mode) = kBilinear;
  TORCH_ARG(Choice, padding_mode) = kZeros;
  TORCH_ARG(std::optional<bool>, align_corners);
};

struct ConvFuncOptions {
  using padding_t = std::variant<WindowSizes, Choice>;
  TORCH_ARG(Tensor, bias);
  TORCH_ARG(WindowSizes, stride) = 1;
  TORCH_ARG(padding_t, padding) = WindowSizes(0);
  TORCH_ARG(WindowSizes, dilation) = 1;
  TORCH_ARG(int64_t, groups) = 1;

 public:
  ConvFuncOptions& padding(std::initializer_list<int64_t> sizes) { return padding(WindowSizes(sizes)); }
};

struct ConvTransposeFuncOptions {
  TORCH_ARG(Tensor, bias);
  TORCH_ARG(WindowSizes, stride) = 1;
  TORCH_ARG(WindowSizes, padding) = 0;
  TORCH_ARG(WindowSizes, output_padding) = 0;
  TORCH_ARG(WindowSizes, dilation) = 1;
  TORCH_ARG(int64_t, groups) = 1;
};

struct MaxPoolFuncOptions {
  MaxPoolFuncOptions(const WindowSizes& kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
  TORCH_ARG(WindowSizes, kernel_size);
  TORCH_ARG(WindowSizes, stride);
  TORCH_ARG(WindowSizes, padding) = 0;
  TORCH_ARG(WindowSizes, dilation) = 1;
  TORCH_ARG(bool, ceil_mode) = false;
};

struct AvgPoolFuncOptions {
  AvgPoolFuncOptions(const WindowSizes& kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
  TORCH_ARG(WindowSizes, kernel_size);
  TORCH_ARG(WindowSizes, stride);
  TORCH_ARG(WindowSizes, padding) = 0;
  TORCH_ARG(bool, ceil_mode) = false;
  TORCH_ARG(bool, count_include_pad) = true;
  TORCH_ARG(std::optional<int64_t>, divisor_override);
};

struct AdaptivePoolFuncOptions {
  AdaptivePoolFuncOptions(WindowSizes output_size) : output_size_(std::move(output_size)) {}
  TORCH_ARG(WindowSizes, output_size);
};

struct UnfoldFuncOptions {
  UnfoldFuncOptions(WindowSizes kernel_size) : kernel_size_(std::move(kernel_size)) {}
  TORCH_ARG(WindowSizes, kernel_size);
  TORCH_ARG(WindowSizes, dilation) = 1;
  TORCH_ARG(WindowSizes, padding) = 0;
  TORCH_ARG(WindowSizes, stride) = 1;
};

struct FoldFuncOptions {
  FoldFuncOptions(WindowSizes output_size, WindowSizes kernel_size)
      : output_size_(std::move(output_size)), kernel_size_(std::move(kernel_size)) {}
  TORCH_ARG(WindowSizes, output_size);
  TORCH_ARG(WindowSizes, kernel_size);
  TORCH_ARG(WindowSizes, dilation) = 1;
  TORCH_ARG(WindowSizes, padding) = 0;
  TORCH_ARG(WindowSizes, stride) = 1;
};

}  // namespace functional
}  // namespace nn
}  // namespace on_relight
}  // namespace torch
