#include "runtime/ops/nn/transposed_convolution.h"

#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/nn/convolution.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

Tensor transposed_shape(const Tensor& input, const Tensor& weight, const Dims& stride, const Dims& padding,
                        const Dims& output_padding, const Dims& dilation, int64_t groups) {
  check(input.dtype() == weight.dtype(), "the input is {}, but the weight is {}", input.dtype(), weight.dtype());
  check(input.size(1) == weight.size(0), "the input has {} channels, but the weight expects {}", input.size(1),
        weight.size(0));
  check(groups > 0 && weight.size(0) % groups == 0, "{} channels cannot form {} groups", weight.size(0), groups);
  Dims sizes{input.size(0), bounded_product(weight.size(1), groups)};
  for (int64_t dim = 0; dim < std::ssize(stride); ++dim) {
    check(stride[dim] > 0 && dilation[dim] > 0 && padding[dim] >= 0 && output_padding[dim] >= 0 &&
              weight.size(dim + 2) > 0,
          "the kernel size, stride and dilation must be positive, and the padding not negative");
    const int64_t reach = window_reach(weight.size(dim + 2), dilation[dim]);
    sizes.push_back(bounded_product(input.size(dim + 2), stride[dim]) - stride[dim] + reach -
                    (2 * bounded(padding[dim])) + bounded(output_padding[dim]));
    check(input.size(0) == 0 ? sizes.back() >= 0 : input.size(dim + 2) > 0 && sizes.back() > 0,
          "the input {} leaves no output in dimension {}", input, dim + 2);
  }
  return Tensor::meta(input.dtype(), Geometry::channels_last(sizes));
}

/// Each pixel of the input times each tap, added to the output pixel that it lands on.
Tensor transposed_reference(const Tensor& input, const Tensor& weight, const Dims& stride, const Dims& padding,
                            const Dims& output_padding, const Dims& dilation, int64_t groups) {
  const Tensor shape = transposed_shape(input, weight, stride, padding, output_padding, dilation, groups);
  if (shape.numel() == 0 || input.numel() == 0) return full(shape.geometry(), 0, input.dtype());
  const int64_t rank = std::ssize(stride);
  const int64_t channels = weight.size(0) / groups;
  const int64_t taps = numel(last_sizes(weight, rank));

  // From [groups, batch * pixels, taps * filters] to a row of all filters for each pixel and tap.
  const Tensor pixels = transpose(reshape(movedim(widen(input), 1, -1), {-1, groups, channels}), 0, 1);
  const Tensor filters = reshape(movedim(widen(weight), 1, -1), {groups, channels, -1});
  const Tensor products = movedim(unflatten(matmul(pixels, filters), 2, {taps, weight.size(1)}), 0, 2);

  // The number of the pixel that each of `[batch, pixels..., taps...]` lands on, before the padding is cropped.
  Dims uncropped{input.size(0)};
  Tensor landing = with_unit_dims(iota(input.size(0)), 1, 2 * rank);
  for (int64_t dim = 0; dim < rank; ++dim) {
    uncropped.push_back(shape.size(dim + 2) + (2 * padding[dim]));
    landing = (landing * uncropped.back()) +
              with_unit_dims(iota(input.size(dim + 2)) * stride[dim], 1, (2 * rank) - dim - 1) +
              with_unit_dims(iota(weight.size(dim + 2)) * dilation[dim], 1, rank - dim - 1);
  }
  const Tensor sums = scatter(full(Dims{numel(uncropped), shape.size(1)}, 0, products.dtype()), {as_vector(landing)},
                              reshape(products, {-1, shape.size(1)}), Combine::Add);
  Tensor result = movedim(unflatten(sums, 0, uncropped), -1, 1);
  for (int64_t dim = 0; dim < rank; ++dim) result = narrow(result, dim + 2, padding[dim], shape.size(dim + 2));
  return copy_as(result, input.dtype(), shape.strides());
}

const Family family("transposed_convolution", [](Library& library) {
  library
      .contraction(
          "relight::transposed_convolution(Tensor input, Tensor weight, int[] stride, int[] padding, "
          "int[] output_padding, int[] dilation, int groups) -> Tensor",
          transposed_shape, transposed_reference)
      .batched(BatchForm::RowsOfFirst)
      .is(Primitive::TransposedConvolution)
      .computes(Products::TransposedConvolution);
});

/// Neighbouring phases that meet equally many taps, with one entry for each dimension.
struct Phases {
  Dims first;
  Dims count;
  Dims taps;
};

/// Where a stride does not divide the kernel's size, the first phases of that dimension meet one tap more.
std::vector<Phases> group_phases(const Dims& kernel, const Dims& stride) {
  std::vector<Phases> all{{}};
  for (size_t dim = 0; dim < stride.size(); ++dim) {
    const int64_t longer = kernel[dim] % stride[dim];
    for (const Phases& outer : std::exchange(all, {})) {
      const auto add = [&](int64_t first, int64_t count, int64_t taps) {
        if (count == 0) return;
        Phases& phases = all.emplace_back(outer);
        phases.first.push_back(first);
        phases.count.push_back(count);
        phases.taps.push_back(taps);
      };
      add(0, longer, (kernel[dim] / stride[dim]) + 1);
      add(longer, stride[dim] - longer, kernel[dim] / stride[dim]);
    }
  }
  return all;
}

/// `[groups * phases... * outputs, inputs, mirrored taps...]`.
Tensor filters_for(const Phases& phases, const Tensor& weight, const Dims& stride, int64_t groups) {
  const int64_t rank = std::ssize(stride);
  Tensor filters = transpose(unflatten(weight, 0, {groups, weight.size(0) / groups}), 1, 2);
  for (int64_t dim = 0; dim < rank; ++dim) {
    const Tensor taps = slice(filters, dim - rank, phases.first[dim], std::nullopt);
    filters =
        movedim(narrow(unfold(taps, dim - rank, phases.count[dim], stride[dim]), dim - rank - 1, 0, phases.taps[dim]),
                -1, 1 + dim);
  }
  Dims sizes{numel({groups, numel(phases.count), weight.size(1)}), weight.size(0) / groups};
  sizes.insert(sizes.end(), phases.taps.begin(), phases.taps.end());
  return packed(reshape(call<"aten::flip">(filters, last_dims(rank)), sizes));
}

Tensor all_finite(const Tensor& weight) { return call<"aten::all">(call<"aten::isfinite">(weight)); }

}  // namespace

Tensor convolve_transposed(const TransposedConvolutionCall& convolution) {
  const auto& [input, weight, stride, padding, output_padding, dilation, groups] = convolution;
  return call<"relight::transposed_convolution">(input, weight, stride, padding, output_padding, dilation, groups);
}

std::optional<Tensor> convolve_phases(const TransposedConvolutionCall& convolution, const WeightCache& cache) {
  const auto& [input, weight, stride, padding, output_padding, dilation, groups] = convolution;
  const Tensor shape = transposed_shape(input, weight, stride, padding, output_padding, dilation, groups);
  const int64_t rank = std::ssize(stride);
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (stride[dim] > 1 && dilation[dim] > 1) return std::nullopt;
  }
  if (!item(cache(weight, "whether it is finite", all_finite)).to_bool()) return std::nullopt;

  // Whole steps of the padding are not computed. The rest of it is cropped.
  const std::vector<Phases> all_phases = group_phases(last_sizes(weight, rank), stride);
  Dims skipped;
  Dims after;
  Dims interleaved{shape.size(0)};  // [batch, step, phase, step, phase, ..., groups, outputs]
  for (int64_t dim = 0; dim < rank; ++dim) {
    const int64_t fewest_taps = std::max<int64_t>(all_phases.back().taps[dim], 1);
    skipped.push_back(std::min(padding[dim] / stride[dim], (fewest_taps - 1) * dilation[dim]));
    after.push_back(
        std::max<int64_t>(ceil_div(padding[dim] + shape.size(dim + 2), stride[dim]) - input.size(dim + 2), 0));
    interleaved.insert(interleaved.end(), {input.size(dim + 2) + after[dim] - skipped[dim], stride[dim]});
  }
  interleaved.insert(interleaved.end(), {groups, weight.size(1)});

  const auto compute = [&](const Phases& phases) {
    if (numel(phases.taps) == 0) return full(Dims{}, 0, input.dtype());
    Dims before;
    for (int64_t dim = 0; dim < rank; ++dim) before.push_back(((phases.taps[dim] - 1) * dilation[dim]) - skipped[dim]);
    const Tensor filters = cache(weight, fmt::format("phases from {} of {} in {} groups", phases.first, stride, groups),
                                 [&](const Tensor& source) { return filters_for(phases, source, stride, groups); });
    Dims channels = phases.count;
    channels.insert(channels.begin(), groups);
    channels.push_back(weight.size(1));
    Tensor result = convolve(input, filters, {Dims(rank, 1), before, after, dilation, groups});
    result = unflatten(movedim(result, 1, -1), -1, channels);
    for (int64_t dim = 0; dim < rank; ++dim) result = movedim(result, dim - rank - 1, 2 + (2 * dim));
    return result;
  };
  Tensor result = empty(interleaved, input.dtype());
  for (const Phases& phases : all_phases) {
    Tensor place = result;
    for (int64_t dim = 0; dim < rank; ++dim) place = narrow(place, 2 + (2 * dim), phases.first[dim], phases.count[dim]);
    copy_(place, compute(phases));
  }

  Dims pixels{shape.size(0)};
  for (int64_t dim = 0; dim < rank; ++dim) pixels.push_back(interleaved[1 + (2 * dim)] * stride[dim]);
  pixels.push_back(shape.size(1));
  result = movedim(view(result, pixels), -1, 1);
  for (int64_t dim = 0; dim < rank; ++dim)
    result = narrow(result, dim + 2, padding[dim] - (skipped[dim] * stride[dim]), shape.size(dim + 2));
  return copy_as(result, result.dtype(), shape.strides());
}

}  // namespace relight
