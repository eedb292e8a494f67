#include "runtime/ops/nn/convolution.h"

#include "backends/cuda/driver/cudnn.h"
#include "backends/cuda/driver/gpu.h"
#include "backends/cuda/kernels/contractions.h"
#include "backends/cuda/kernels/loop_kernel.h"
#include "backends/cuda/kernels/scale_factor.h"
#include "backends/cuda/kernels/tail.h"

namespace relight::cuda {
namespace {

using Ints = std::vector<int>;

/// cuDNN has no convolution in one dimension, so a row becomes an image of height 1. `spatial_begin` is the position
/// in `values` of the first spatial dimension, and `neutral` what the new one gets.
Ints as_image(const Dims& values, size_t spatial_begin, int neutral) {
  Ints ints(values.begin(), values.end());
  if (ints.size() == spatial_begin + 1) ints.insert(ints.end() - 1, neutral);
  return ints;
}

int element_type(DType dtype) {
  switch (dtype) {
    case DType::Half: return Cudnn::data_half;
    case DType::BFloat16: return Cudnn::data_bfloat16;
    case DType::Double: return Cudnn::data_double;
    default: return Cudnn::data_float;
  }
}

OwnedHandle describe_tensor(const Cudnn& cudnn, DType dtype, const Dims& tensor_sizes) {
  const Ints sizes = as_image(tensor_sizes, 2, 1);
  const Dims steps = Geometry::channels_last({sizes.begin(), sizes.end()}).strides;
  const Ints strides(steps.begin(), steps.end());
  OwnedHandle tensor = Cudnn::own(cudnn.create_tensor, cudnn.destroy_tensor);
  cudnn.set_tensor(tensor.get(), element_type(dtype), static_cast<int>(sizes.size()), sizes.data(), strides.data());
  return tensor;
}

/// A convolution with its descriptors.
struct ReadyConvolution {
  void operator()(std::span<std::byte* const> addresses, std::byte* workspace, Handle stream) const {
    const Cudnn& cudnn = Cudnn::get();
    const void* const one = scale_factor(dtype, true);
    const void* const beta = scale_factor(dtype, residual.has_value());
    cudnn.set_stream(library, stream);
    if (!bias) {
      cudnn.convolve(library, one, input.get(), addresses[0], filter.get(), addresses[1], convolution.get(),
                     Cudnn::implicit_precomputed_gemm, workspace, workspace_bytes, beta, result.get(), addresses[2]);
      return;
    }
    cudnn.convolve_with_tail(library, one, input.get(), addresses[0], filter.get(), addresses[1], convolution.get(),
                             Cudnn::implicit_precomputed_gemm, workspace, workspace_bytes, beta, result.get(),
                             addresses[residual.value_or(2)], channels.get(), addresses[*bias], activation.get(),
                             result.get(), addresses[2]);
  }

  DType dtype;
  std::optional<int> bias;
  std::optional<int> residual;
  Handle library;
  OwnedHandle input, filter, convolution, result, channels, activation;
  size_t workspace_bytes = 0;
};

class Convolution final : public Launch {
 public:
  /// All three are dense with their channels last. A `tail` that is not empty has a bias.
  Convolution(Sliding sliding, const Operand& input, const Operand& weight, const Operand& result, const Tail& tail,
              Rounding rounding)
      : sliding_(std::move(sliding)), dtype_(result.dtype), has_relu_(tail.has_relu), rounding_(rounding) {
    for (const Operand* operand : {&input, &weight, &result}) add_operand(*operand);
    if (tail.bias) bias_ = add_operand(*tail.bias);
    if (tail.residual) residual_ = add_operand(*tail.residual);
  }

  BoundLaunch bind(Gpu& gpu, Handle /*function*/) const override {
    const Cudnn& cudnn = Cudnn::get();
    Dims channels(sizes(2).size(), 1);
    channels[1] = sizes(2)[1];
    ReadyConvolution ready{.dtype = dtype_,
                           .bias = bias_,
                           .residual = residual_,
                           .library = gpu.library_handle(cudnn.create),
                           .input = describe_tensor(cudnn, dtype_, sizes(0)),
                           .filter = describe_filter(cudnn),
                           .convolution = describe_convolution(cudnn),
                           .result = describe_tensor(cudnn, dtype_, sizes(2)),
                           .channels = describe_tensor(cudnn, dtype_, channels),
                           .activation = Cudnn::own(cudnn.create_activation, cudnn.destroy_activation)};
    cudnn.set_activation(ready.activation.get(), has_relu_ ? Cudnn::relu : Cudnn::identity, Cudnn::propagates_nan, 0);
    cudnn.workspace_bytes(ready.library, ready.input.get(), ready.filter.get(), ready.convolution.get(),
                          ready.result.get(), Cudnn::implicit_precomputed_gemm, &ready.workspace_bytes);
    return {ready, static_cast<int64_t>(ready.workspace_bytes)};
  }

 private:
  const Dims& sizes(int operand) const { return operands()[operand].geometry.sizes; }

  OwnedHandle describe_filter(const Cudnn& cudnn) const {
    const Ints taps = as_image(sizes(1), 2, 1);
    OwnedHandle filter = Cudnn::own(cudnn.create_filter, cudnn.destroy_filter);
    cudnn.set_filter(filter.get(), element_type(dtype_), Cudnn::channels_last, static_cast<int>(taps.size()),
                     taps.data());
    return filter;
  }

  OwnedHandle describe_convolution(const Cudnn& cudnn) const {
    const Ints stride = as_image(sliding_.stride, 0, 1);
    const Ints padding = as_image(sliding_.pad_before, 0, 0);
    const Ints dilation = as_image(sliding_.dilation, 0, 1);
    OwnedHandle convolution = Cudnn::own(cudnn.create_convolution, cudnn.destroy_convolution);
    cudnn.set_convolution(convolution.get(), static_cast<int>(stride.size()), padding.data(), stride.data(),
                          dilation.data(), Cudnn::cross_correlation, element_type(compute_type(dtype_)));
    cudnn.set_groups(convolution.get(), static_cast<int>(sliding_.groups));
    const bool uses_tensor_cores = dtype_ == DType::Float ? rounding_.allows_tf32 : dtype_ != DType::Double;
    cudnn.set_math(convolution.get(), uses_tensor_cores ? Cudnn::tensor_core_math : Cudnn::fma_math);
    return convolution;
  }

  Sliding sliding_;
  DType dtype_;
  bool has_relu_;
  Rounding rounding_;
  std::optional<int> bias_;
  std::optional<int> residual_;
};

bool can_store(const LoopForm& form, const Tail& tail, const Dims& order) {
  const Operand result = operand_of(form, 0);
  if (!result.geometry.is_dense_in(order) || result.alignment() < base_alignment) return false;
  // The fused call takes fewer kinds of convolution than the plain one, and says so only when it runs.
  const bool is_plain = order.size() <= 4 && form.contraction_as<ConvolutionNode>().sliding.groups == 1;
  return tail.is_empty() || (tail.bias && is_plain && (result.dtype == DType::Float || result.dtype == DType::Half));
}

}  // namespace

Launches launch_convolution(LoopForm form, Rounding rounding) {
  Launches launches;
  const auto convolution = form.contraction_as<ConvolutionNode>();
  const Dims order = channels_last_order(std::ssize(form.sizes));
  const Operand input = launches.dense(Operand::of(convolution.input), order);
  Value* const filters = convolution.weight;
  const Operand weight = constant_tensor(filters).defined() ? Operand::reordered(filters, order)
                                                            : launches.dense(Operand::of(filters), order);
  std::optional<Tail> tail = match_tail(form, 1);
  if (tail && !can_store(form, *tail, order)) tail.reset();
  add_contraction(launches, std::move(form), tail.has_value(), order, [&](const Operand& result) {
    return std::make_unique<Convolution>(convolution.sliding, input, weight, result, tail.value_or(Tail()), rounding);
  });
  return launches;
}

}  // namespace relight::cuda
