#include <cmath>

#include "ir/sizes/extents.h"
#include "runtime/ops/indexing/indexing.h"

namespace relight {
namespace {

Tensor bincount(const Tensor& self, const Tensor& weights, int64_t min_length) {
  check(self.dim() == 1 && category(self.dtype()) == Category::Integer, "it needs a vector of integers, but got {}",
        self);
  check(min_length >= 0, "minlength must not be negative, but is {}", min_length);
  check(!weights.defined() || weights.sizes() == self.sizes(), "there must be one weight for each element of {}", self);
  if (self.numel() == 0) return full(Dims{min_length}, 0, DType::Long);
  const int64_t length = std::max(min_length, item(cast(amax(self, {0}), DType::Long) + 1).to_int());
  const Tensor amounts = weights.defined()
                             ? cast(weights, weights.dtype() == DType::Float ? DType::Float : DType::Double)
                             : Tensor::scalar(1, DType::Long);
  return scatter(full(Dims{length}, 0, amounts.dtype()), {self}, amounts, Combine::Add);
}

struct Interval {
  double low = 0;
  double high = 1;

  /// That of `values`, or the unit interval if there are none.
  static Interval of(const Tensor& values) {
    if (values.numel() == 0) return {};
    return {.low = item(call<"aten::min">(values)).to_double(), .high = item(call<"aten::max">(values)).to_double()};
  }

  /// Checked, and with `margin` on both sides if it is a single point.
  Interval opened(double margin) const {
    check(std::isfinite(low) && std::isfinite(high) && low <= high, "the range [{}, {}] is empty or not finite", low,
          high);
    return low < high ? *this : Interval{.low = low - margin, .high = high + margin};
  }
};

Tensor histc(const Tensor& self, int64_t bins, double min, double max) {
  check(bins > 0 && is_floating(self.dtype()), "it needs a floating-point tensor and at least one bin");
  const auto [low, high] = (min == max ? Interval::of(self) : Interval{.low = min, .high = max}).opened(1);
  const Tensor values = as_vector(self);
  const Tensor is_inside = (values >= low) & (values <= high);
  const Tensor bin = call<"aten::clamp">(cast((values - low) * bins / (high - low), DType::Long), 0, bins - 1);
  return scatter(full(Dims{bins}, 0, self.dtype()), {bin}, cast(is_inside, self.dtype()), Combine::Add);
}

using Range = std::optional<std::vector<double>>;

/// The edges along dimension `dim`. `bins` is either those, or how many equal bins there are.
Tensor bin_edges(const Tensor& coordinates, const IValue& bins, const Range& range, size_t dim) {
  if (bins.is_tensor()) return clone(bins.to_tensor());
  const Interval span =
      range ? Interval{.low = (*range)[2 * dim], .high = (*range)[(2 * dim) + 1]} : Interval::of(coordinates);
  const auto [low, high] = span.opened(0.5);
  return call<"aten::linspace">(low, high, bounded(bins.to_int()) + 1, coordinates.dtype());
}

/// `self` holds one point in each row.
std::pair<Tensor, Tensors> histogramdd(const Tensor& self, const IValue& bins, const Range& range, const Tensor& weight,
                                       bool density) {
  check(self.dim() >= 2 && self.size(-1) > 0 && is_floating(self.dtype()),
        "it needs rows of floating-point coordinates, not {}", self);
  const Tensors coordinates = unbind(reshape(self, {self.numel() / self.size(-1), self.size(-1)}), 1);
  const std::vector<IValue> bins_by_dim =
      bins.is(IValue::Kind::List) ? bins.items() : std::vector(coordinates.size(), bins);
  check(bins_by_dim.size() == coordinates.size() && (!range || range->size() == 2 * coordinates.size()),
        "the bins and the range must cover {} dimensions", coordinates.size());

  Tensor amounts = weight.defined() ? reshape(weight, coordinates[0].sizes()) : Tensor::scalar(1, self.dtype());
  Tensor volumes = Tensor::scalar(1, self.dtype());
  Tensors edges;
  Tensors places;
  for (size_t dim = 0; dim < coordinates.size(); ++dim) {
    const Tensor& x = coordinates[dim];
    const Tensor& edge = edges.emplace_back(bin_edges(x, bins_by_dim[dim], range, dim));
    check(edge.dim() == 1 && edge.numel() >= 2, "there must be at least one bin, but the edges are {}", edge);
    places.push_back(call<"aten::bucketize.Tensor">(x, slice(edge, 0, 1, -1), false, true));
    amounts = where((x >= select(edge, 0, 0)) & (x <= select(edge, 0, -1)), amounts, 0);
    volumes = unsqueeze(volumes, -1) * (slice(edge, 0, 1, std::nullopt) - slice(edge, 0, 0, -1));
  }
  const Tensor counts = scatter(full(volumes.sizes(), 0, self.dtype()), places, amounts, Combine::Add);
  return {density ? counts / call<"aten::sum">(counts) / volumes : counts, edges};
}

std::pair<Tensor, Tensor> histogram(const Tensor& self, const IValue& bins, const Range& range, const Tensor& weight,
                                    bool density) {
  const auto [counts, edges] = histogramdd(unsqueeze(as_vector(self), 1), bins, range, weight, density);
  return {counts, edges[0]};
}

const Family family("histograms", [](Library& library) {
  library.composite("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor", bincount);
  library.composite("aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor", histc);
  library.composite(
      "aten::histogram.bins_tensor(Tensor self, Tensor bins, *, Tensor? weight=None, bool density=False) -> (Tensor "
      "hist, Tensor bin_edges)",
      [](const Tensor& self, const Tensor& bins, const Tensor& weight, bool density) {
        return histogram(self, bins, std::nullopt, weight, density);
      });
  library.composite(
      "aten::histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, Tensor? weight=None, bool "
      "density=False) -> (Tensor hist, Tensor bin_edges)",
      histogram);
  library.composite({"aten::histogramdd(Tensor self, int[] bins, float[]? range=None, Tensor? weight=None, bool "
                     "density=False) -> (Tensor hist, Tensor[] bin_edges)",
                     "aten::histogramdd.int_bins(Tensor self, int bins, float[]? range=None, Tensor? weight=None, bool "
                     "density=False) -> (Tensor hist, Tensor[] bin_edges)",
                     "aten::histogramdd.TensorList_bins(Tensor self, Tensor[] bins, float[]? range=None, Tensor? "
                     "weight=None, bool density=False) -> (Tensor hist, Tensor[] bin_edges)"},
                    histogramdd);

  // The two halves of that, as `make_fx` records them.
  const std::string counted =
      "(Tensor self, int[] bins, *, float[]? range=None, Tensor? weight=None, bool density=False) -> Tensor";
  library.composite("aten::_histogramdd_bin_edges" + counted + "[]",
                    [](Args args) { return boxed(histogramdd)(args).items()[1]; });
  library.composite("aten::_histogramdd_from_bin_cts" + counted,
                    [](Args args) { return boxed(histogramdd)(args).items()[0]; });
  library.composite(
      "aten::_histogramdd_from_bin_tensors(Tensor self, Tensor[] bins, *, Tensor? weight=None, bool density=False) -> "
      "Tensor",
      [](const Tensor& self, const IValue& edges, const Tensor& weight, bool density) {
        return histogramdd(self, edges, std::nullopt, weight, density).first;
      });
});

}  // namespace
}  // namespace relight
