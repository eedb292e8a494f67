#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/sizes/extents.h"
#include "ir/types/dtype_traits.h"
#include "runtime/autograd/backward.h"
#include "runtime/ops/reduction/reductions.h"
#include "runtime/ops/schemas.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

/// Windows that slide over the last dimensions of a tensor.
class Windows {
 public:
  Windows(const Tensor& input, int64_t rank, const Dims& kernel, const Dims& stride, const Dims& padding,
          const Dims& dilation, bool ceil_mode)
      : kernel_(per_dimension(kernel, rank, "kernel_size")),
        stride_(stride.empty() ? kernel_ : per_dimension(stride, rank, "stride")),
        padding_(per_dimension(padding, rank, "padding")),
        dilation_(per_dimension(dilation, rank, "dilation")) {
    check_image(input, rank);
    for (int64_t dim = 0; dim < rank; ++dim) {
      const Size size = input.size(dim - rank);
      const Size reach = window_reach(kernel_[dim], dilation_[dim]);
      check(kernel_[dim] > 0 && stride_[dim] > 0 && dilation_[dim] > 0 && padding_[dim] >= 0 &&
                padding_[dim] <= reach / 2,
            "the kernel size, stride and dilation must be positive, and the padding at most half the kernel");
      const Size slack = size + (2 * padding_[dim]) - reach + (ceil_mode ? stride_[dim] - 1 : Size());
      check(slack >= 0, "the input {} is too small for the kernel {}", input, kernel_);
      Size last_start = slack / stride_[dim] * stride_[dim];
      if (ceil_mode && last_start >= size + padding_[dim])
        last_start -= stride_[dim];  // It would start in the padding.
      // Without `ceil_mode`, how much of the padding is reached would depend on the size's remainder.
      after_.push_back(!ceil_mode && size.is_variable() ? padding_[dim]
                                                        : std::max<Size>(last_start + reach - size - padding_[dim], 0));
    }
  }

  int64_t rank() const { return std::ssize(kernel_); }
  const Dims& kernel() const { return kernel_; }

  /// Reduces each window of `input`, padded with `fill`.
  Tensor reduce(Tensor (*reducer)(const Tensor&, const Dims&), const Tensor& input, const Scalar& fill) const {
    return reduce_padded(reducer, pad(input, fill));
  }

  /// The windows of `input`, padded with `fill`. New last dimensions run through each.
  Tensor elements(const Tensor& input, const Scalar& fill) const { return slide(pad(input, fill)); }

  /// How many elements each window averages. What overhangs the padding never counts.
  Tensor counts(const Tensor& input, bool counts_padding) const {
    Dims overhang;
    for (int64_t dim = 0; dim < rank(); ++dim) overhang.push_back(after_[dim] - padding_[dim]);
    const Tensor ones = full(last_sizes(input, rank()), 1, input.dtype());
    const Tensor padded = constant_pad(ones, pad_list(padding_, padding_), counts_padding ? 1 : 0);
    return reduce_padded(sum, constant_pad(padded, pad_list(Dims(rank(), 0), overhang), 0));
  }

  /// The count, if it is the same for all windows.
  std::optional<Size> uniform_count(bool counts_padding) const {
    for (int64_t dim = 0; dim < rank(); ++dim) {
      if (counts_padding ? after_[dim] > padding_[dim] : padding_[dim] + after_[dim] > 0) return std::nullopt;
    }
    return numel(kernel_);
  }

 private:
  Tensor pad(const Tensor& input, const Scalar& fill) const {
    const bool is_padded = std::ranges::any_of(pad_list(padding_, after_), [](Size pad) { return pad != 0; });
    return is_padded ? constant_pad(input, pad_list(padding_, after_), fill) : input;
  }

  Tensor slide(Tensor windows) const {
    for (int64_t dim = 0; dim < rank(); ++dim)
      windows = unfold(windows, -rank(), kernel_[dim], stride_[dim], dilation_[dim]);
    return windows;
  }

  Tensor reduce_padded(Tensor (*reducer)(const Tensor&, const Dims&), const Tensor& padded) const {
    return squeeze(reducer(slide(padded), last_dims(rank())), last_dims(rank()));
  }

  Dims kernel_;
  Dims stride_;
  Dims padding_;
  Dims dilation_;
  Dims after_;  ///< The padding that the last window needs.
};

/// A fresh `result` in the layout that PyTorch gives what it pools from `input`. To it, a sequence is an image of one
/// row.
Tensor pooled_layout(const Tensor& input, const Tensor& result, int64_t rank) {
  if (rank == 1) return squeeze(pooled_layout(unsqueeze(input, -2), unsqueeze(result, -2), 2), {-2});
  return rank == 2 ? in_layout_of(input, result) : packed(result);
}

Scalar lowest(DType dtype) {
  check(!is_float8(dtype), "it is not defined for {} tensors", dtype);  // Most have no infinity.
  if (!is_integral(dtype)) return -HUGE_VAL;
  return lowest_integer(dtype);
}

Tensor average_pool(const Tensor& self, const Windows& windows, bool counts_padding, std::optional<Size> divisor) {
  check(divisor != 0, "divisor must be not zero");
  check(is_floating(self.dtype()) || self.dtype() == DType::Long, "it is not defined for {} tensors", self.dtype());
  check(windows.rank() < 3 || std::ranges::equal(windows.kernel(), last_sizes(self, 3), std::less_equal()),
        "the input {} is smaller than the kernel {}", self, windows.kernel());
  const Tensor totals = windows.reduce(sum, widen(self), 0);
  if (!divisor) divisor = windows.uniform_count(counts_padding);
  const Tensor counts =
      divisor ? Tensor::scalar(*divisor, totals.dtype()) : windows.counts(widen(self), counts_padding);
  const Tensor averages =
      is_integral(self.dtype()) ? call<"aten::div.Tensor_mode">(totals, counts, "trunc") : totals / counts;
  return pooled_layout(self, cast(averages, self.dtype()), windows.rank());
}

/// The bins into which adaptive pooling divides a dimension. Unless they are all equal, they overlap.
struct Bins {
  Tensor positions;  ///< A row for each bin. A short one repeats its last position.
  Tensor lengths;    ///< A column.
};

/// The bins start at all multiples of the common divisor, in parts of `1 / count` of an element.
int64_t longest_bin(int64_t size, int64_t count) {
  return count == 0 ? 1 : ceil_div(size + count - std::gcd(size, count), count);
}

Bins make_bins(Size size, Size count) {
  bounded_product(size, count);
  const Tensor edges = unsqueeze(iota(count), 1) * size;
  const auto whole = [&](const Tensor& parts) { return call<"aten::floor_divide.Scalar">(parts, count); };
  const Tensor starts = whole(edges);
  const Tensor lengths = whole(edges + (size + count - 1)) - starts;
  return {starts + call<"aten::minimum">(iota(computed<longest_bin>(size, count)), lengths - 1), lengths};
}

/// Whether the bins can be cut without `make_bins`, which is right in any case.
bool are_even(Size size, Size count) { return count > 0 && assume_equal(size % count, 0); }

Tensor average_bins(const Tensor& self, int64_t dim, Size count) {
  const auto [positions, lengths] = make_bins(self.size(dim), count);
  const Tensor bins = gather(unsqueeze(unsqueeze(movedim(self, dim, -1), -2), -2), {positions});
  return movedim(squeeze(sum(where(iota(positions.size(1)) < lengths, bins, 0), {-1}) / lengths, {-1}), -1, dim);
}

Tensor adaptive_average_pool(const Tensor& self, const Dims& counts) {
  const int64_t rank = std::ssize(counts);
  check(!is_integral(self.dtype()), "it needs a floating-point input, not {}", self.dtype());
  const bool has_dims = self.dim() >= std::max<int64_t>(rank, 2);
  const bool is_image = self.numel() > 0 && (self.dim() == rank + 1 || self.dim() == rank + 2);
  if (counts == Dims(rank, 1) && has_dims && !is_image) return mean(self, last_dims(rank));  // It needs no image.
  check_spatial_rank(self, rank);
  check(rank < 3 || self.size(1) > 0, "the input {} has nothing in dimension 1", self);
  Tensor result = widen(self);
  for (int64_t dim = -rank; dim < 0; ++dim) {
    const Size count = counts[dim + rank];
    check(count >= 0 && self.size(dim) > 0, "the input {} cannot be pooled to {}", self, counts);
    if (!are_even(self.size(dim), count)) result = average_bins(result, dim, count);
  }
  for (const Size count : counts) {
    const Size length = count == 0 ? Size() : result.size(-rank) / count;
    result = movedim(unflatten(result, -rank, {count, length}), -rank, -1);
  }
  return pooled_layout(self, cast(squeeze(mean(result, last_dims(rank)), last_dims(rank)), self.dtype()), rank);
}

Tensor first_maximum(const Tensor& self, const Dims& dims) { return first_of(amax(self, dims), self, dims); }

using Maxima = std::pair<Tensor, Tensor>;

/// Numbers the pixels of one channel, as the indices of max pooling do.
Tensor pixel_numbers(const Tensor& self, int64_t rank) {
  const Dims sizes = last_sizes(self, rank);
  return view(iota(numel(sizes)), sizes);
}

/// The largest element over the last `rank` dimensions of `windows`, and its entry in `numbers`. Among equals the
/// lowest number wins, but among NaNs the highest.
Maxima find_maxima(const Tensor& windows, const Tensor& numbers, int64_t rank) {
  no_bools(windows);
  const Dims taps = last_dims(rank);
  const Tensor peaks = first_of(amax(windows, taps), windows, taps);
  const Tensor best =
      amin(where(call<"aten::isnan">(windows), -1 - numbers, where(windows == peaks, numbers, INT64_MAX)), taps);
  return {squeeze(peaks, taps), squeeze(where(best < 0, -1 - best, best), taps)};
}

/// Max pooling also keeps the channels last in a volume, even in one that has no batch.
Tensor max_pooled_layout(const Tensor& input, const Tensor& result, int64_t rank) {
  if (rank != 3) return pooled_layout(input, result, rank);
  if (input.dim() == 5) return in_layout_of(input, result);
  const bool has_channels_last = !input.is_contiguous() && movedim(input, 0, -1).is_contiguous();
  return has_channels_last ? movedim(packed(movedim(result, 0, -1)), -1, 0) : packed(result);
}

/// The bins of the last dimensions of `self`. New last dimensions run through each.
Tensor bin_elements(Tensor self, const Dims& counts) {
  const int64_t rank = std::ssize(counts);
  for (const Size count : counts) {
    const Size size = self.size(-rank);
    check(count >= 0 && size > 0, "a dimension of size {} cannot be pooled to {}", size, count);
    if (!are_even(size, count)) self = index_select(self, -rank, view(make_bins(size, count).positions, {-1}));
    self = movedim(unflatten(self, -rank, {count, count == 0 ? Size(1) : self.size(-rank) / count}), -rank, -1);
  }
  return self;
}

Maxima adaptive_max_pool(const Tensor& self, const Dims& counts) {
  const int64_t rank = std::ssize(counts);
  check_spatial_rank(self, rank);
  check(self.size(1) > 0, "the input {} has nothing in dimension 1", self);
  check(is_floating(self.dtype()), "it needs a floating-point input, not {}", self.dtype());
  const auto [peaks, indices] =
      find_maxima(bin_elements(self, counts), bin_elements(pixel_numbers(self, rank), counts), rank);
  return {pooled_layout(self, peaks, rank), pooled_layout(self, indices, rank)};
}

/// Where `count` windows start, if they may start from 0 to `slack`. Each of `shifts`, in [0, 1), gives one such row.
Tensor fractional_starts(const Tensor& shifts, int64_t slack, int64_t count) {
  const double step = count > 1 ? static_cast<double>(slack) / static_cast<double>(count - 1) : 0;
  const Tensor starts = cast((iota(count) + shifts) * step, DType::Long) - cast(shifts * step, DType::Long);
  return where(iota(count) == count - 1, slack, starts);
}

/// `samples` has a row of shifts for each channel of each image, and may have them for further images.
Maxima fractional_max_pool(const Tensor& self, const Dims& kernel, const Dims& counts, const Tensor& samples) {
  const int64_t rank = std::ssize(kernel);
  check_image(self, rank);
  check_same_dtype({self, samples});
  const Size images = self.dim() == rank + 2 ? self.size(0) : Size(1);
  check(samples.dim() == 3 && samples.size(0) >= images && last_sizes(samples, 2) == Dims{self.size(-rank - 1), rank},
        "the samples {} do not fit the input {}", samples, self);
  const Tensor shifts = reshape(narrow(widen(samples), 0, 0, images), with_last_sizes(self, rank, {rank}));
  Tensors positions;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const int64_t slack = self.size(dim - rank) - kernel[dim];
    check(kernel[dim] > 0 && counts[dim] > 0 && counts[dim] <= slack + (rank == 2 ? 1 : 0),
          "the input {} cannot be pooled to {}", self, counts);
    // PyTorch takes an image's shifts as width, height; but a volume's as depth, height, width.
    const Tensor starts = fractional_starts(narrow(shifts, -1, rank == 2 ? 1 - dim : dim, 1), slack, counts[dim]);
    Dims sizes(2 * rank, 1);
    sizes[dim] = counts[dim];
    sizes[rank + dim] = kernel[dim];
    positions.push_back(reshape(unsqueeze(starts, -1) + iota(kernel[dim]), with_last_sizes(self, rank, sizes)));
  }
  Tensor source = self;
  for (int64_t added = 0; added < 2 * rank; ++added) source = unsqueeze(source, -rank - 1);
  const auto [peaks, indices] =
      find_maxima(gather(source, positions), gather(pixel_numbers(self, rank), positions), rank);
  return {packed(peaks), packed(indices)};
}

Tensor max_unpool(const Tensor& self, const Tensor& indices, const Dims& sizes) {
  const int64_t rank = std::ssize(sizes);
  check_image(self, rank);
  check(indices.dtype() == DType::Long && indices.sizes() == self.sizes(), "the indices {} do not fit the input {}",
        indices, self);
  const Dims rows = with_last_sizes(self, rank, {numel(last_sizes(self, rank))});
  const Tensor zeros = full(with_last_sizes(self, rank, {numel(sizes)}), 0, self.dtype());
  const Tensor result = call<"aten::scatter.src">(zeros, -1, reshape(indices, rows), reshape(self, rows));
  const Tensor image = reshape(result, with_last_sizes(self, rank, sizes));
  return pooled_layout(self, image, rank);
}

void define_rank(Library& library, int64_t rank) {
  constexpr std::array window_averages{QuantizedForm::WindowAverage1d, QuantizedForm::WindowAverage2d,
                                       QuantizedForm::WindowAverage3d};
  const std::string window =
      fmt::format("Tensor self, int[{0}] kernel_size, int[{0}] stride=[], int[{0}] padding=0", rank);
  library
      .composite(
          fmt::format("aten::max_pool{0}d({1}, int[{0}] dilation=1, bool ceil_mode=False) -> Tensor", rank, window),
          [rank](const Tensor& self, const Dims& kernel, const Dims& stride, const Dims& padding, const Dims& dilation,
                 bool ceil_mode) {
            const Windows windows(self, rank, kernel, stride, padding, dilation, ceil_mode);
            no_bools(self);
            const Tensor peaks = windows.reduce(first_maximum, self, lowest(self.dtype()));
            return rank == 1 ? packed(peaks) : max_pooled_layout(self, peaks, rank);
          })
      .quantized(QuantizedForm::Integers);
  library.composite(
      fmt::format("aten::max_pool{0}d_with_indices({1}, int[{0}] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
                  rank, window),
      [rank](const Tensor& self, const Dims& kernel, const Dims& stride, const Dims& padding, const Dims& dilation,
             bool ceil_mode) {
        const Windows windows(self, rank, kernel, stride, padding, dilation, ceil_mode);
        const auto [peaks, indices] = find_maxima(windows.elements(self, lowest(self.dtype())),
                                                  windows.elements(pixel_numbers(self, rank), INT64_MAX), rank);
        return Maxima(max_pooled_layout(self, peaks, rank), max_pooled_layout(self, indices, rank));
      });
  library
      .composite(fmt::format("aten::avg_pool{}d({}, bool ceil_mode=False, bool count_include_pad=True, int? "
                             "divisor_override=None) -> Tensor",
                             rank, window),
                 [rank](const Tensor& self, const Dims& kernel, const Dims& stride, const Dims& padding, bool ceil_mode,
                        bool counts_padding, std::optional<int64_t> divisor) {
                   return average_pool(self, Windows(self, rank, kernel, stride, padding, {1}, ceil_mode),
                                       counts_padding, divisor);
                 })
      .quantized(window_averages.at(rank - 1));
  library
      .composite(fmt::format("aten::adaptive_avg_pool{0}d(Tensor self, SymInt[{0}] output_size) -> Tensor", rank),
                 [rank](const Tensor& self, const Dims& counts) {
                   return adaptive_average_pool(self, per_dimension(counts, rank, "output_size"));
                 })
      .also(fmt::format("aten::_adaptive_avg_pool{}d", rank))
      .quantized(QuantizedForm::Steps);
  library.composite(
      fmt::format("aten::adaptive_max_pool{0}d(Tensor self, int[{0}] output_size) -> (Tensor, Tensor)", rank),
      [rank](const Tensor& self, const Dims& counts) {
        return adaptive_max_pool(self, per_dimension(counts, rank, "output_size"));
      });
  if (rank == 1) return;
  library.composite(
      fmt::format("aten::fractional_max_pool{0}d(Tensor self, int[{0}] kernel_size, int[{0}] output_size, "
                  "Tensor random_samples) -> (Tensor, Tensor)",
                  rank),
      [rank](const Tensor& self, const Dims& kernel, const Dims& counts, const Tensor& samples) {
        return fractional_max_pool(self, per_dimension(kernel, rank, "kernel_size"),
                                   per_dimension(counts, rank, "output_size"), samples);
      });
  library.composite(
      fmt::format("aten::max_unpool{0}d(Tensor self, Tensor indices, SymInt[{0}] output_size{1}) -> Tensor", rank,
                  rank == 3 ? ", int[3] stride, int[3] padding" : ""),
      [rank](const Tensor& self, const Tensor& indices, const Dims& sizes) {
        return max_unpool(self, indices, per_dimension(sizes, rank, "output_size"));
      });
}

const Family family("pooling", [](Library& library) {
  for (const int64_t rank : {1, 2, 3}) define_rank(library, rank);
});

}  // namespace
}  // namespace relight
