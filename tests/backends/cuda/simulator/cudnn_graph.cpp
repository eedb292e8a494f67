#include "tests/backends/cuda/simulator/cudnn_graph.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace simulator::cudnn {
namespace {

constexpr int cross_correlation = 1;
constexpr int add_mode = 0;
constexpr int relu_mode = 100;

Number number_of(int64_t type) {
  static const std::map<int64_t, Number> types{
      {0, Number::Float}, {1, Number::Double}, {2, Number::Half}, {9, Number::BFloat16}};
  return types.at(type);
}

const Descriptor& first_step(const Descriptor& graph) {
  const Descriptor& step = graph.part(Steps);
  require(step.kind == ConvolutionStep, "only graphs that start with a convolution are simulated");
  return step;
}

}  // namespace

Computation::Operand::Operand(const Descriptor& tensor)
    : type(number_of(tensor.number(ElementType))),
      sizes(tensor.numbers.at(Sizes)),
      id(tensor.number(Id)),
      alignment(tensor.number(Alignment)),
      is_virtual(tensor.numbers.contains(IsVirtual) && tensor.number(IsVirtual) != 0) {
  const Integers& strides = tensor.numbers.at(Strides);
  require(strides.size() == sizes.size() && (sizes.size() == 4 || sizes.size() == 5), "it takes 4 or 5 dimensions");
  int64_t step = sizes[1];
  for (size_t dim = sizes.size() - 1; dim >= 2; step *= sizes[dim--]) is_channels_last &= strides[dim] == step;
  is_channels_last &= strides[0] == step && strides[1] == 1;
  require(step * sizes[0] <= std::numeric_limits<int32_t>::max(), "a tensor has too many elements");
}

int64_t Computation::Operand::pixels() const {
  return std::reduce(sizes.begin() + 2, sizes.end(), int64_t{1}, std::multiplies());
}

Elements Computation::Operand::elements(const std::map<int64_t, Address>& addresses) const {
  return {type, addresses.at(id), sizes[0] * sizes[1] * pixels(), static_cast<size_t>(alignment)};
}

Computation::Computation(const Descriptor& graph)
    : settings_(first_step(graph).part(ConvolutionSettings)),
      input_(first_step(graph).part(ConvolutionInput)),
      weight_(first_step(graph).part(ConvolutionWeight)),
      result_(first_step(graph).part(ConvolutionResult)) {
  require(settings_.number(ConvolutionMode) == cross_correlation, "only cross-correlation is simulated");
  require(first_step(graph).number(Alpha) == 1 && first_step(graph).number(Beta) == 0, "scaling is not simulated");
  check_sizes();
  for (const Descriptor& step : std::span(graph.parts.at(Steps)).subspan(1)) add_step(step);
  require(!result_.is_virtual, "the result is virtual");

  const Number wide = type() == Number::Double ? Number::Double : Number::Float;
  is_supported_ &= number_of(settings_.number(ComputeType)) == wide && (bias_ || (!residual_ && !has_relu_)) &&
                   settings_.numbers.at(PadBefore) == settings_.numbers.at(PadAfter) &&
                   (type() != Number::BFloat16 || setting("SIMULATED_CAPABILITY", 90) >= 80);
  for (const Operand& operand : {input_, weight_, result_, residual_.value_or(result_), bias_.value_or(result_)})
    is_supported_ &= operand.type == type() && operand.is_channels_last;
}

void Computation::check_sizes() const {
  const auto setting_of = [&](Attribute attribute, size_t dim) { return settings_.numbers.at(attribute).at(dim); };
  Integers sizes{input_.sizes[0], weight_.sizes[0]};
  for (int64_t dim = 0; dim < settings_.number(Rank); ++dim) {
    const int64_t reach = ((weight_.sizes.at(dim + 2) - 1) * setting_of(Dilation, dim)) + 1;
    const int64_t padded = input_.sizes.at(dim + 2) + setting_of(PadBefore, dim) + setting_of(PadAfter, dim);
    sizes.push_back(((padded - reach) / setting_of(Stride, dim)) + 1);
  }
  require(sizes == result_.sizes && input_.sizes[1] % weight_.sizes[1] == 0 &&
              weight_.sizes[0] % (input_.sizes[1] / weight_.sizes[1]) == 0,
          "the sizes do not fit");
}

void Computation::add_step(const Descriptor& step) {
  const Operand from(step.part(PointwiseInput));
  const Operand to(step.part(PointwiseResult));
  require(from.id == result_.id && from.is_virtual && to.id != from.id, "the steps form no chain");
  require(from.sizes == result_.sizes && to.sizes == result_.sizes, "the sizes do not fit");
  result_ = to;

  const Descriptor& settings = step.part(PointwiseSettings);
  const int64_t mode = settings.number(PointwiseMode);
  is_supported_ &= !has_relu_;
  if (mode == relu_mode) {
    has_relu_ = true;
    asks_to_keep_nan_ = settings.numbers.contains(NanMode) && settings.number(NanMode) != 0;
    return;
  }
  require(mode == add_mode, "pointwise mode {} is not simulated", mode);
  // Where the result has one pixel, a residual looks like a bias.
  if (bias_ && bias_->sizes == result_.sizes && !residual_) residual_ = std::exchange(bias_, std::nullopt);
  const Operand term(step.part(PointwiseOther));
  const bool is_bias = term.sizes[0] == 1 && term.pixels() == 1 && term.sizes[1] == result_.sizes[1];
  require(is_bias || term.sizes == result_.sizes, "the sizes do not fit");
  is_supported_ &= !bias_ && (is_bias || !residual_);
  (is_bias ? bias_ : residual_) = term;
}

Integers Computation::ids() const {
  Integers all{input_.id, weight_.id, result_.id};
  if (residual_) all.push_back(residual_->id);
  if (bias_) all.push_back(bias_->id);
  std::ranges::sort(all);
  return all;
}

/// The pixel of the input that a tap reads for a pixel of the result, or -1 in the padding.
int64_t Computation::source_pixel(int64_t pixel, int64_t tap) const {
  const Integers& stride = settings_.numbers.at(Stride);
  const Integers& padding = settings_.numbers.at(PadBefore);
  const Integers& dilation = settings_.numbers.at(Dilation);
  int64_t source = 0;
  int64_t step = 1;
  for (size_t dim = input_.sizes.size(); dim-- > 2;) {
    const int64_t position = (pixel % result_.sizes[dim] * stride[dim - 2]) - padding[dim - 2] +
                             (tap % weight_.sizes[dim] * dilation[dim - 2]);
    if (position < 0 || position >= input_.sizes[dim]) return -1;
    source += position * step;
    step *= input_.sizes[dim];
    pixel /= result_.sizes[dim];
    tap /= weight_.sizes[dim];
  }
  return source;
}

/// What the filters of a group read of one image, as `[pixels, taps, channels]`.
std::vector<double> Computation::windows_of(const double* image, int64_t group) const {
  const int64_t depth = weight_.sizes[1];
  const int64_t taps = weight_.pixels();
  std::vector<double> windows(result_.pixels() * taps * depth);
  for (int64_t i = 0; i * depth < std::ssize(windows); ++i) {
    const int64_t source = source_pixel(i / taps, i % taps);
    if (source >= 0) std::copy_n(image + (source * input_.sizes[1]) + (group * depth), depth, &windows[i * depth]);
  }
  return windows;
}

void Computation::run(const std::map<int64_t, Address>& addresses, Arithmetic arithmetic) const {
  std::vector<double> images = input_.elements(addresses).all();
  std::vector<double> weights = weight_.elements(addresses).all();
  if (arithmetic.rounds_to_tf32) {
    round_to_tf32(images);
    round_to_tf32(weights);
  }
  const int64_t channels = result_.sizes[1];
  const std::vector<double> biases = bias_ ? bias_->elements(addresses).all() : std::vector<double>(channels);
  const std::vector<double> residuals = residual_ ? residual_->elements(addresses).all() : std::vector<double>();
  const Elements result = result_.elements(addresses);

  const int64_t groups = input_.sizes[1] / weight_.sizes[1];
  const int64_t filters = channels / groups;
  const int64_t depth = weight_.sizes[1] * weight_.pixels();
  const int64_t pixels = result_.pixels();
  for (int64_t image = 0; image < batch(); ++image) {
    for (int64_t group = 0; group < groups; ++group) {
      const std::vector<double> sums =
          dot_products(windows_of(&images[image * input_.pixels() * input_.sizes[1]], group),
                       std::span(weights).subspan(group * filters * depth, filters * depth), depth);
      for (int64_t i = 0; i < pixels * filters; ++i) {
        const int64_t channel = (group * filters) + (i % filters);
        const int64_t index = (((image * pixels) + (i / filters)) * channels) + channel;
        const double value = sums[i] + (residual_ ? residuals[index] : 0) + biases[channel];
        result.set(index, has_relu_ ? relu(value, arithmetic.keeps_nan) : value);
      }
    }
  }
}

}  // namespace simulator::cudnn
