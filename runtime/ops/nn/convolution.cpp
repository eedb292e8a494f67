#include "runtime/ops/nn/convolution.h"

#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/autograd/backward.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/nn/transposed_convolution.h"
#include "runtime/ops/spatial.h"

namespace relight {

Tensor Sliding::padded(const Tensor& input) const { return constant_pad(input, pad_list(pad_before, pad_after), fill); }

Tensor convolve(const Tensor& input, const Tensor& weight, const Sliding& sliding) {
  const auto& [stride, before, after, dilation, groups, fill] = sliding;
  return call<"relight::convolution">(input, weight, stride, before, after, dilation, groups);
}

Tensor convolution_shape(const Tensor& input, const Tensor& weight, const Sliding& sliding) {
  const auto& [stride, before, after, dilation, groups, fill] = sliding;
  check(input.dtype() == weight.dtype(), "the input is {}, but the weight is {}", input.dtype(), weight.dtype());
  check(groups > 0 && weight.size(0) % groups == 0, "{} filters cannot form {} groups", weight.size(0), groups);
  const int64_t channels = bounded_product(weight.size(1), groups);
  check(input.size(1) == channels, "the input has {} channels, but the weight expects {}", input.size(1), channels);
  Dims sizes{input.size(0), weight.size(0)};
  for (int64_t dim = 0; dim < std::ssize(stride); ++dim) {
    check(stride[dim] > 0 && dilation[dim] > 0 && before[dim] >= 0 && after[dim] >= 0 && weight.size(dim + 2) > 0,
          "the kernel size, stride and dilation must be positive, and the padding not negative");
    const Size padded = input.size(dim + 2) + bounded(before[dim]) + bounded(after[dim]);
    const int64_t reach = window_reach(weight.size(dim + 2), dilation[dim]);
    check(reach <= padded, "the kernel spans {} in dimension {}, but the padded input only {}", reach, dim + 2, padded);
    sizes.push_back(((padded - reach) / stride[dim]) + 1);
  }
  return Tensor::meta(input.dtype(), Geometry::channels_last(sizes));
}

Tensor convolution_windows(const Tensor& input, const Tensor& weight, const Sliding& sliding) {
  Tensor windows = sliding.padded(input);
  for (int64_t dim = 0; dim < sliding.rank(); ++dim)
    windows = unfold(windows, dim + 2, weight.size(dim + 2), sliding.stride[dim], sliding.dilation[dim]);
  return windows;
}

Tensor convolve_as_product(const ConvolutionCall& convolution, bool has_channels_last) {
  const auto& [is_widening, input, weight, sliding] = convolution;
  const Dims sizes = convolution_shape(input, weight, sliding).sizes();
  const int64_t groups = sliding.groups;

  // From [batch, channels, pixels..., taps...] to [groups, batch * pixels, channels * taps], or taps * channels.
  Tensor windows = unflatten(convolution_windows(input, weight, sliding), 1, {groups, weight.size(1)});
  windows = movedim(movedim(windows, 2, has_channels_last ? -1 : sliding.rank() + 2), 1, 0);
  Dims pixels = sizes;
  pixels.erase(pixels.begin() + 1);
  const Size depth = numel(Dims(weight.sizes().begin() + 1, weight.sizes().end()));
  const Tensor filters = reshape(movedim(weight, 1, has_channels_last ? -1 : 1), {groups, sizes[1] / groups, depth});
  const Tensor product = matmul(reshape(windows, {groups, numel(pixels), depth}), transpose(filters, 1, 2));
  pixels.push_back(sizes[1]);
  return movedim(view(packed(transpose(product, 0, 1)), pixels), -1, 1);
}

Tensor convolve_as_sum(const ConvolutionCall& convolution) {
  const auto& [is_widening, input, weight, sliding] = convolution;
  const Tensor planes = copy_as(input, input.dtype(), Geometry::contiguous(input.sizes()).strides);
  // Both become [batch, groups, filters of a group, channels of a group, pixels..., taps...].
  const Tensor windows =
      unflatten(convolution_windows(planes, weight, sliding), 1, {sliding.groups, 1, weight.size(1)});
  Tensor filters = unflatten(weight, 0, {sliding.groups, weight.size(0) / sliding.groups});
  Dims folded{3};
  for (int64_t dim = 0; dim < sliding.rank(); ++dim) {
    filters = unsqueeze(filters, 3);
    folded.push_back(windows.dim() - sliding.rank() + dim);
  }
  return reshape(sum(windows * filters, folded), convolution_shape(input, weight, sliding).sizes());
}

namespace {

ConvolutionCall convolution_call(Args args) {
  return *ConvolutionCall::of({operator_for(Primitive::Convolution), args});
}

IValue shape_rule(Args args) {
  const auto [is_widening, input, weight, sliding] = convolution_call(args);
  return convolution_shape(input, weight, sliding);
}

IValue convolution_reference(Args args) { return convolve_as_product(convolution_call(args), false); }

/// Both gradients are convolutions too: a transposed one, and one that runs over the batch instead of the channels.
Tensor convolution_derivative(const Backward& backward) {
  const ConvolutionCall forward = convolution_call(backward.arguments());
  const Dims& input = forward.input.sizes();
  const Dims& weight = forward.weight.sizes();
  const auto& [stride, before, after, dilation, groups, fill] = forward.sliding;
  const int64_t rank = std::ssize(stride);
  if (backward.operand == 1) {
    const Tensor images = transpose(unflatten(backward.tensor(0), 1, {groups, weight[1]}), 0, 2);
    Tensor taps =
        convolve(call<"aten::flatten.using_ints">(images, 1, 2), transpose(backward.gradient, 0, 1),
                 {.stride = dilation, .pad_before = before, .pad_after = after, .dilation = stride, .groups = groups});
    for (int64_t dim = 2; dim < taps.dim(); ++dim) taps = narrow(taps, dim, 0, weight[dim]);
    return transpose(taps, 0, 1);
  }
  Dims unread;
  for (int64_t dim = 0; dim < rank; ++dim)
    unread.push_back((input[dim + 2] + before[dim] + after[dim] - ((weight[dim + 2] - 1) * dilation[dim]) - 1) %
                     stride[dim]);
  Tensor pixels =
      convolve_transposed({backward.gradient, backward.tensor(1), stride, Dims(rank, 0), unread, dilation, groups});
  for (int64_t dim = 0; dim < rank; ++dim) pixels = narrow(pixels, dim + 2, before[dim], input[dim + 2]);
  return pixels;
}

/// What all the convolution operators come down to. `padding` is a list, or "same" or "valid".
Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias, Dims stride, const IValue& padding,
                   Dims dilation, bool is_transposed, const Dims& output_padding, int64_t groups) {
  const int64_t rank = weight.dim() - 2;
  check(rank > 0 && input.dim() == weight.dim(), "the weight {} does not fit the input {}", weight, input);
  check(input.numel() > 0 || input.size(0) == 0 || input.size(1) == 0,
        "only the batch or the channels may be empty, but the input is {}", input);
  if (input.numel() == 0 && input.dtype() != weight.dtype()) {
    const DType dtype = type_beside(input, weight);
    return convolution(cast(input, dtype), cast(weight, dtype), bias, stride, padding, dilation, is_transposed,
                       output_padding, groups);
  }
  stride = per_dimension(stride, rank, "stride");
  dilation = per_dimension(dilation, rank, "dilation");
  const bool is_named = padding.is(IValue::Kind::String);
  Dims before = is_named ? Dims(rank, 0) : per_dimension(padding.to_dims(), rank, "padding");
  Dims after = before;
  if (is_named && padding.to_str() != "valid") {
    check(padding.to_str() == "same" && stride == Dims(rank, 1),
          "padding must be 'valid', or 'same' with a stride of 1");
    for (int64_t dim = 0; dim < rank; ++dim) {
      const int64_t total = window_reach(weight.size(dim + 2), dilation[dim]) - 1;
      before[dim] = total / 2;
      after[dim] = total - before[dim];
    }
  }
  const Dims extra = is_transposed ? per_dimension(output_padding, rank, "output_padding") : Dims();
  for (size_t dim = 0; dim < extra.size() && input.numel() > 0; ++dim) {
    check(extra[dim] <= 0 || extra[dim] < stride[dim] || extra[dim] < dilation[dim],
          "the output padding {} must be smaller than either the stride {} or the dilation {}", extra, stride,
          dilation);
  }
  Tensor result = is_transposed ? convolve_transposed({input, weight, stride, before, extra, dilation, groups})
                                : convolve(input, weight, {stride, before, after, dilation, groups});
  check(weight.size(0) > 0, "the weight {} has no filters", weight);
  if (bias.defined()) {
    check(bias.dtype() == input.dtype() && bias.sizes() == Dims{result.size(1)},
          "the bias {} does not fit the result {}", bias, result);
    result = result + along_channels(bias, result.dim());
  }
  if (input.size(1) == 0) return empty(narrow(result, 1, 0, 0).sizes(), result.dtype());  // So it is in PyTorch.
  if (rank > 1) return in_layout_of(is_channels_last(weight) ? weight : input, result);
  return squeeze(in_layout_of(unsqueeze(weight, 2), unsqueeze(result, 2)), {2});
}

/// Runs `layer` on an input that may lack its batch dimension.
template <class Layer>
Tensor batched(const Tensor& input, int64_t rank, Layer layer) {
  check(input.dim() == rank + 1 || input.dim() == rank + 2,
        "the input needs {} dimensions, or {} with a batch, but is {}", rank + 1, rank + 2, input);
  return input.dim() == rank + 2 ? layer(input) : squeeze(layer(unsqueeze(input, 0)), {0});
}

/// Convolves over `[time, batch, channels]`, with a weight of `[taps, inputs, outputs]`.
Tensor time_major_convolution(const Tensor& self, const Tensor& weight, const Tensor& bias, int64_t padding) {
  const Tensor result =
      call<"aten::conv1d">(permute(self, {1, 2, 0}), permute(weight, {2, 1, 0}), bias, Dims{1}, Dims{padding}, Dims{1});
  return packed(permute(result, {2, 0, 1}));
}

void define_rank(Library& library, int64_t rank) {
  const auto schema = [&](std::string_view name, std::string_view rest) {
    return fmt::format("aten::{}(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{}] stride=1, {}) -> Tensor",
                       name, rank, rest);
  };
  const std::string dims = fmt::format("SymInt[{}]", rank);
  library
      .composite(
          {schema(fmt::format("conv{}d", rank), fmt::format("{0} padding=0, {0} dilation=1, SymInt groups=1", dims)),
           schema(fmt::format("conv{}d.padding", rank),
                  fmt::format("str padding='valid', {} dilation=1, SymInt groups=1", dims))},
          [rank](const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                 const IValue& padding, const Dims& dilation, int64_t groups) {
            return batched(input, rank, [&](const Tensor& x) {
              return convolution(x, weight, bias, stride, padding, dilation, false, {}, groups);
            });
          })
      .computes(Products::Convolution)
      .autocast(CastPolicy::Reduce);
  library
      .composite(schema(fmt::format("conv_transpose{}d{}", rank, rank == 1 ? "" : ".input"),
                        fmt::format("{0} padding=0, {0} output_padding=0, SymInt groups=1, {0} dilation=1", dims)),
                 [rank](const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                        const IValue& padding, const Dims& output_padding, int64_t groups, const Dims& dilation) {
                   return batched(input, rank, [&](const Tensor& x) {
                     return convolution(x, weight, bias, stride, padding, dilation, true, output_padding, groups);
                   });
                 })
      .computes(Products::TransposedConvolution)
      .autocast(rank == 1 ? CastPolicy::Reduce : CastPolicy::Keep);
}

const Family family("convolution", [](Library& library) {
  library
      .contraction(
          "relight::convolution(Tensor input, Tensor weight, int[] stride, int[] pad_before, int[] pad_after, int[] "
          "dilation, int groups) -> Tensor",
          shape_rule, convolution_reference)
      .batched(BatchForm::RowsOfFirst)
      .derivative(convolution_derivative)
      .is(Primitive::Convolution)
      .computes(Products::Convolution);
  for (const int64_t rank : {1, 2, 3}) define_rank(library, rank);
  library
      .composite("aten::conv_tbc(Tensor self, Tensor weight, Tensor bias, int pad=0) -> Tensor", time_major_convolution)
      .autocast(CastPolicy::Reduce);

  const auto general = [](std::string_view name, std::string_view hints) {
    return fmt::format(
        "aten::{}(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, "
        "bool transposed, SymInt[] output_padding, SymInt groups{}) -> Tensor",
        name, hints);
  };
  library
      .composite({general("convolution", ""),
                  general("_convolution.deprecated", ", bool benchmark, bool deterministic, bool cudnn_enabled"),
                  general("_convolution", ", bool benchmark, bool deterministic, bool cudnn_enabled, bool allow_tf32")},
                 convolution)
      .computes(Products::GeneralConvolution)
      .autocast(CastPolicy::Reduce);
  library
      .composite(
          "aten::_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str padding, SymInt[] "
          "dilation, SymInt groups) -> Tensor",
          [](const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride, const IValue& padding,
             const Dims& dilation,
             int64_t groups) { return convolution(input, weight, bias, stride, padding, dilation, false, {}, groups); })
      .computes(Products::Convolution);
});

}  // namespace
}  // namespace relight
