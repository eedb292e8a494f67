#include "backends/cuda/kernels/convolution_kernel.h"

#include "backends/codegen/element_code.h"
#include "backends/cuda/kernels/kernel.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// `operand` as `[batch or filters, spatial..., channels]`.
Operand with_channels_last(Operand operand) {
  operand.geometry = operand.geometry.permuted(channels_last_order(operand.geometry.rank()));
  return operand;
}

Dims spatial_sizes(const Operand& operand) {
  return {operand.geometry.sizes.begin() + 1, operand.geometry.sizes.end() - 1};
}

class ConvolutionKernel final : public Kernel {
 public:
  /// The operands have their channels as their last dimension.
  ConvolutionKernel(const Sliding& sliding, const Operand& input, const Operand& weight, const Operand& result)
      : Kernel("convolution"),
        input_(add_strided(input)),
        weight_(add_strided(weight)),
        result_(add_strided(result)),
        result_sizes_(variables(result.geometry.sizes)),
        image_sizes_(variables(spatial_sizes(input))),
        tap_sizes_(variables(spatial_sizes(weight))),
        strides_(variables(sliding.stride)),
        padding_(variables(sliding.pad_before)),
        dilation_(variables(sliding.dilation)),
        taps_(variable(numel(spatial_sizes(weight)))),
        depth_(variable(weight.geometry.sizes.back())),
        filters_per_group_(variable(weight.geometry.sizes[0] / sliding.groups)) {
    set_tasks(result.geometry.numel(), 1);
  }

 private:
  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> place = unravel(task, result_sizes_);
    const Variable total(constant(register_type(result_.dtype), 0));
    loop(taps_, [&](Val tap) { add_tap(place, unravel(tap, tap_sizes_), total); });
    store_elements(result_.dtype, total.get(), result_.pointer(place), result_.strides.back(), 1, {});
  }

  /// Adds what one tap contributes to the result at `place`, unless it lies in the padding.
  void add_tap(const std::vector<Val>& place, const std::vector<Val>& tap, const Variable& total) const {
    const Val filter = place.back();
    std::vector<Val> in_image{place[0]};
    std::vector<Val> in_weight{filter};
    std::optional<Val> is_inside;
    for (size_t dim = 0; dim < tap.size(); ++dim) {
      in_image.push_back((place[dim + 1] * strides_[dim]) + (tap[dim] * dilation_[dim]) - padding_[dim]);
      in_weight.push_back(tap[dim]);
      const Val fits = is_within(in_image.back(), image_sizes_[dim]);
      is_inside = is_inside ? *is_inside & fits : fits;
    }
    const Val first_channel = filter / filters_per_group_ * depth_;
    when(*is_inside, [&] {
      loop(depth_, [&](Val channel) {
        total.set(multiply_add(element(input_, in_image, first_channel + channel), element(weight_, in_weight, channel),
                               total.get()));
      });
    });
  }

  static Val element(const Strided& tensor, std::vector<Val> indices, Val channel) {
    indices.push_back(channel);
    return load_elements(tensor.dtype, tensor.pointer(indices), tensor.strides.back(), 1, {});
  }

  Strided input_, weight_, result_;
  std::vector<Extent> result_sizes_, image_sizes_, tap_sizes_;
  std::vector<Extent> strides_, padding_, dilation_;
  Extent taps_, depth_, filters_per_group_;
};

}  // namespace

std::unique_ptr<Launch> make_convolution_kernel(const Sliding& sliding, const Operand& input, const Operand& weight,
                                                const Operand& result) {
  return std::make_unique<ConvolutionKernel>(sliding, with_channels_last(input), with_channels_last(weight),
                                             with_channels_last(result));
}

}  // namespace relight::cuda
