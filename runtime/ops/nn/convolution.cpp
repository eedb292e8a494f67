#include <algorithm>

#include "ir/support/extents.h"
#include "runtime/autograd/backward.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

Tensor convolution_shape(const Tensor& input, const Tensor& weight, const Dims& stride, const Dims& before,
                         const Dims& after, const Dims& dilation, int64_t groups) {
  check(input.dtype() == weight.dtype(), "the input is {}, but the weight is {}", input.dtype(), weight.dtype());
  check(groups > 0 && weight.size(0) % groups == 0, "{} filters cannot form {} groups", weight.size(0), groups);
  const int64_t channels = bounded_product(weight.size(1), groups);
  check(input.size(1) == channels, "the input has {} channels, but the weight expects {}", input.size(1), channels);
  Dims sizes{input.size(0), weight.size(0)};
  for (int64_t dim = 0; dim < std::ssize(stride); ++dim) {
    check(stride[dim] > 0 && dilation[dim] > 0 && before[dim] >= 0 && after[dim] >= 0 && weight.size(dim + 2) > 0,
          "the kernel size, stride and dilation must be positive, and the padding not negative");
    const int64_t padded = input.size(dim + 2) + bounded(before[dim]) + bounded(after[dim]);
    const int64_t reach = window_reach(weight.size(dim + 2), dilation[dim]);
    check(reach <= padded, "the kernel spans {} in dimension {}, but the padded input only {}", reach, dim + 2, padded);
    sizes.push_back(((padded - reach) / stride[dim]) + 1);
  }
  return Tensor::meta(input.dtype(), Geometry::channels_last(sizes));
}

/// A matrix product of the filters with the input's windows.
Tensor convolution_reference(const Tensor& input, const Tensor& weight, const Dims& stride, const Dims& before,
                             const Dims& after, const Dims& dilation, int64_t groups) {
  const Dims sizes = convolution_shape(input, weight, stride, before, after, dilation, groups).sizes();
  const int64_t rank = std::ssize(stride);
  Tensor windows = constant_pad(input, pad_list(before, after), 0);
  for (int64_t dim = 0; dim < rank; ++dim)
    windows = unfold(windows, dim + 2, weight.size(dim + 2), stride[dim], dilation[dim]);

  // From [batch, channels, pixels..., taps...] to [groups, batch * pixels, channels * taps].
  windows = movedim(movedim(unflatten(windows, 1, {groups, weight.size(1)}), 2, rank + 2), 1, 0);
  Dims pixels = sizes;
  pixels.erase(pixels.begin() + 1);
  const int64_t depth = numel(Dims(weight.sizes().begin() + 1, weight.sizes().end()));
  const Tensor filters = reshape(weight, {groups, sizes[1] / groups, depth});
  const Tensor product = matmul(reshape(windows, {groups, numel(pixels), depth}), transpose(filters, 1, 2));
  pixels.push_back(sizes[1]);
  return movedim(view(packed(transpose(product, 0, 1)), pixels), -1, 1);
}

/// Both gradients are convolutions too: a transposed one, and one that runs over the batch instead of the channels.
Tensor convolution_derivative(const Backward& backward) {
  const Dims input = backward[0].to_tensor().sizes();
  const Dims weight = backward[1].to_tensor().sizes();
  const Dims stride = backward[2].to_dims();
  const Dims before = backward[3].to_dims();
  const Dims after = backward[4].to_dims();
  const Dims dilation = backward[5].to_dims();
  const int64_t groups = backward[6].to_int();
  const int64_t rank = std::ssize(stride);
  if (backward.operand == 1) {
    const Tensor images = transpose(unflatten(backward.tensor(0), 1, {groups, weight[1]}), 0, 2);
    Tensor taps =
        call<"relight::convolution">(call<"aten::flatten.using_ints">(images, 1, 2), transpose(backward.gradient, 0, 1),
                                     dilation, before, after, stride, groups);
    for (int64_t dim = 2; dim < taps.dim(); ++dim) taps = narrow(taps, dim, 0, weight[dim]);
    return transpose(taps, 0, 1);
  }
  Dims unread;
  for (int64_t dim = 0; dim < rank; ++dim)
    unread.push_back((input[dim + 2] + before[dim] + after[dim] - ((weight[dim + 2] - 1) * dilation[dim]) - 1) %
                     stride[dim]);
  Tensor pixels = call<"relight::transposed_convolution">(backward.gradient, backward.tensor(1), stride, Dims(rank, 0),
                                                          unread, dilation, groups);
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
  Tensor result = is_transposed ? call<"relight::transposed_convolution">(
                                      input, weight, stride, before,
                                      per_dimension(output_padding, rank, "output_padding"), dilation, groups)
                                : call<"relight::convolution">(input, weight, stride, before, after, dilation, groups);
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

/// Runs `convolve` on an input that may lack its batch dimension.
template <class Convolve>
Tensor batched(const Tensor& input, int64_t rank, Convolve convolve) {
  check(input.dim() == rank + 1 || input.dim() == rank + 2,
        "the input needs {} dimensions, or {} with a batch, but is {}", rank + 1, rank + 2, input);
  return input.dim() == rank + 2 ? convolve(input) : squeeze(convolve(unsqueeze(input, 0)), {0});
}

/// Over `[time, batch, channels]`, with a weight of `[taps, inputs, outputs]`.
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
  library.composite(
      {schema(fmt::format("conv{}d", rank), fmt::format("{0} padding=0, {0} dilation=1, SymInt groups=1", dims)),
       schema(fmt::format("conv{}d.padding", rank),
              fmt::format("str padding='valid', {} dilation=1, SymInt groups=1", dims))},
      [rank](const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride, const IValue& padding,
             const Dims& dilation, int64_t groups) {
        return batched(input, rank, [&](const Tensor& x) {
          return convolution(x, weight, bias, stride, padding, dilation, false, {}, groups);
        });
      });
  library.composite(schema(fmt::format("conv_transpose{}d{}", rank, rank == 1 ? "" : ".input"),
                           fmt::format("{0} padding=0, {0} output_padding=0, SymInt groups=1, {0} dilation=1", dims)),
                    [rank](const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                           const IValue& padding, const Dims& output_padding, int64_t groups, const Dims& dilation) {
                      return batched(input, rank, [&](const Tensor& x) {
                        return convolution(x, weight, bias, stride, padding, dilation, true, output_padding, groups);
                      });
                    });
}

const Family family("convolution", [](Library& library) {
  library
      .contraction(
          "relight::convolution(Tensor input, Tensor weight, int[] stride, int[] pad_before, int[] pad_after, int[] "
          "dilation, int groups) -> Tensor",
          convolution_shape, convolution_reference)
      .derivative(convolution_derivative);
  for (const int64_t rank : {1, 2, 3}) define_rank(library, rank);
  library.composite("aten::conv_tbc(Tensor self, Tensor weight, Tensor bias, int pad=0) -> Tensor",
                    time_major_convolution);

  const auto general = [](std::string_view name, std::string_view hints) {
    return fmt::format(
        "aten::{}(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, "
        "bool transposed, SymInt[] output_padding, SymInt groups{}) -> Tensor",
        name, hints);
  };
  library.composite(
      {general("convolution", ""),
       general("_convolution.deprecated", ", bool benchmark, bool deterministic, bool cudnn_enabled"),
       general("_convolution", ", bool benchmark, bool deterministic, bool cudnn_enabled, bool allow_tf32")},
      convolution);
  library.composite(
      "aten::_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str padding, SymInt[] "
      "dilation, SymInt groups) -> Tensor",
      [](const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride, const IValue& padding,
         const Dims& dilation,
         int64_t groups) { return convolution(input, weight, bias, stride, padding, dilation, false, {}, groups); });
});

}  // namespace
}  // namespace relight
