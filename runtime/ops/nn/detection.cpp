#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/sizes/extents.h"
#include "runtime/ops/named_arguments.h"

// torchvision's operators on boxes. Each computes in the type of its input, since rounding decides what a box covers.
namespace relight {
namespace {

/// The elements of `self` in row-major order, as float or double.
template <class Real>
Tensor as_reals(const Tensor& self) {
  return contiguous(cast(self, std::is_same_v<Real, float> ? DType::Float : DType::Double));
}

template <class Real>
struct Box {
  Real left;
  Real top;
  Real right;
  Real bottom;

  Real area() const { return (right - left) * (bottom - top); }

  /// The intersection over the union.
  Real overlap(const Box& other) const {
    const Real width = std::max<Real>(0, std::min(right, other.right) - std::max(left, other.left));
    const Real height = std::max<Real>(0, std::min(bottom, other.bottom) - std::max(top, other.top));
    return width * height / (area() + other.area() - (width * height));
  }
};

/// Keeps each box, from the best score down, unless it overlaps too much with one already kept.
template <class Real>
Tensor suppress(const Tensor& all_boxes, const Tensor& all_scores, double threshold) {
  const Tensor corners = as_reals<Real>(all_boxes);
  const Tensor values = as_reals<Real>(all_scores);
  const auto* const boxes = corners.data<Box<Real>>();
  const Real* const scores = values.data<Real>();
  std::vector<int64_t> order(values.numel());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) {  // NaN comes first, and equals keep their order.
    return std::isnan(scores[i]) ? std::tuple(false, Real{0}, i) : std::tuple(true, -scores[i], i);
  });
  std::vector<int64_t> kept;
  for (const int64_t i : order) {
    checkpoint();
    if (std::ranges::none_of(kept, [&](int64_t better) { return boxes[better].overlap(boxes[i]) > threshold; })) {
      kept.push_back(i);
    }
  }
  return index_tensor(kept);
}

Tensor non_maximum_suppression(const Tensor& boxes, const Tensor& scores, double threshold) {
  check(is_floating(boxes.dtype()) && scores.dim() == 1 && boxes.sizes() == Dims{scores.size(0), 4},
        "it needs a row of 4 floating-point coordinates for each score, but got {} and {}", boxes, scores);
  return (boxes.dtype() == DType::Double ? suppress<double> : suppress<float>)(boxes, scores, threshold);
}

/// How regions of interest are divided into bins, and each bin is reduced to one number.
struct RegionPooling {
  /// Whether a bin is sampled between pixels, rather than rounded to whole ones.
  bool interpolates;
  /// Whether each bin reads channels of its own.
  bool is_position_sensitive;
  double scale;
  int64_t rows;
  int64_t columns;
  /// Samples along each side of a bin; one for each pixel unless this is positive.
  int64_t samples;
  /// Whether coordinates count from the corners of pixels, rather than from their centers.
  bool is_aligned;

  bool takes_maximum() const { return !interpolates && !is_position_sensitive; }
};

struct WeightedPixel {
  int64_t pixel;
  double weight;
};

/// The pixels that a bin covers along one dimension.
using Side = std::vector<WeightedPixel>;

template <class Real>
std::vector<Side> sampled_sides(const RegionPooling& pooling, Real low, Real high, int64_t bins, int64_t size) {
  const Real shift = pooling.is_aligned ? 0.5 : 0;
  const Real start = low - shift;
  const Real length =
      (pooling.is_aligned ? high - shift - start : std::max<Real>(high - low, 1)) / static_cast<Real>(bins);
  const int64_t samples = pooling.samples > 0 ? pooling.samples : truncate(std::ceil(length));
  check(samples <= (1 << 20), "a bin of {} samples is too large", samples);
  require_room<WeightedPixel>(bounded_product(bins, 2 * std::max<int64_t>(samples, 1)));
  std::vector<Side> sides(bins);
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int64_t sample = 0; sample < samples; ++sample) {
      const auto count = static_cast<Real>(samples);
      const Real position =
          start + (static_cast<Real>(bin) * length) + ((static_cast<Real>(sample) + 0.5F) * length / count);
      const bool is_near = position >= -1 && position <= static_cast<Real>(size);
      if (!is_near) continue;
      const double inside = std::clamp<double>(position, 0, static_cast<double>(size - 1));
      const double fraction = inside - std::floor(inside);
      sides[bin].push_back({truncate(inside), (1 - fraction) / count});
      sides[bin].push_back({std::min(truncate(inside) + 1, size - 1), fraction / count});
    }
  }
  return sides;
}

template <class Real>
std::vector<Side> rounded_sides(const RegionPooling& pooling, Real low, Real high, int64_t bins, int64_t size) {
  // The position-sensitive form leaves out the last pixel, both of the region and of the image.
  const int64_t left_out = pooling.is_position_sensitive ? 1 : 0;
  const Real start = std::round(low);
  const Real length =
      std::max<Real>(std::round(high) - start + static_cast<Real>(1 - left_out), 1) / static_cast<Real>(bins);
  const auto confine = [&](Real offset) { return std::clamp<int64_t>(truncate(start + offset), 0, size - left_out); };
  require_room<Side>(bins);
  std::vector<Side> sides(bins);
  for (int64_t bin = 0; bin < bins; ++bin) {
    const int64_t first = confine(std::floor(static_cast<Real>(bin) * length));
    const int64_t end = confine(std::ceil(static_cast<Real>(bin + 1) * length));
    checkpoint();
    for (int64_t pixel = first; pixel < end; ++pixel)
      sides[bin].push_back({pixel, 1 / static_cast<double>(end - first)});
  }
  return sides;
}

/// One bin of one image, whose channels are innermost.
template <class Real>
struct Bin {
  const Real* image;
  int64_t width;
  int64_t channels;
  const Side* rows;
  const Side* columns;

  /// Averages the channels from `first` on, one for each of `results`, which start at zero.
  void average(int64_t first, std::span<Real> results) const {
    for (const auto& [y, row_weight] : *rows) {
      for (const auto& [x, column_weight] : *columns) {
        const Real* const pixel = image + (((y * width) + x) * channels) + first;
        const auto weight = static_cast<Real>(row_weight * column_weight);
        for (size_t channel = 0; channel < results.size(); ++channel) results[channel] += weight * pixel[channel];
      }
    }
  }

  /// `places` get the pixel of each maximum. They start at -1, and stay so if the bin is empty.
  void maximize(std::span<Real> results, int32_t* places) const {
    if (!rows->empty() && !columns->empty()) std::ranges::fill(results, std::numeric_limits<float>::lowest());
    for (const WeightedPixel& row : *rows) {
      for (const WeightedPixel& column : *columns) {
        const int64_t place = (row.pixel * width) + column.pixel;
        for (int64_t channel = 0; channel < channels; ++channel) {
          if (const Real value = image[(place * channels) + channel]; value > results[channel]) {
            results[channel] = value;
            places[channel] = static_cast<int32_t>(place);
          }
        }
      }
    }
  }
};

Dims pooled_sizes(const Tensor& input, const Tensor& regions, const RegionPooling& pooling) {
  check(input.dim() == 4 && is_floating(input.dtype()) && input.size(2) > 0 && input.size(3) > 0,
        "the input must be a batch of floating-point images, but is {}", input);
  check(regions.dim() == 2 && regions.size(1) == 5, "each region must be an image's index and a box, but they are {}",
        regions);
  check(pooling.rows > 0 && pooling.columns > 0, "the output size must be positive");
  const int64_t banks = pooling.is_position_sensitive ? numel({pooling.rows, pooling.columns}) : Size(1);
  check(input.size(1) % banks == 0, "the channels of {} cannot be shared among {} bins", input, banks);
  return {regions.size(0), input.size(1) / banks, pooling.rows, pooling.columns};
}

/// The results, and where each was read: at which pixel for a maximum, or in which channel if that depends on the bin.
using Pooled = std::pair<Tensor, Tensor>;

template <class Real>
Pooled pool_regions(const Tensor& input, const Tensor& all_regions, const RegionPooling& pooling) {
  const Dims sizes = pooled_sizes(input, all_regions, pooling);
  const int64_t channels = sizes[1];
  const int64_t bins = bounded_product(pooling.rows, pooling.columns);
  // With the channels that a bin reads side by side.
  const Dims banks{channels, pooling.is_position_sensitive ? bins : 1};
  const Tensor images = as_reals<Real>(permute(unflatten(input, 1, banks), {0, 3, 4, 2, 1}));
  const Tensor regions = as_reals<Real>(all_regions);
  const Tensor results = full(Geometry::channels_last(sizes), 0, images.dtype());
  const Tensor places = pooling.takes_maximum() ? full(results.geometry(), -1, DType::Int) : Tensor();
  const auto sides = pooling.interpolates ? sampled_sides<Real> : rounded_sides<Real>;
  const auto scale = static_cast<Real>(pooling.scale);

  for (int64_t region = 0; region < sizes[0]; ++region) {
    const Real* const numbers = regions.data<Real>() + (region * 5);
    const int64_t image = truncate(numbers[0]);
    check(image >= 0 && image < input.size(0), "region {} is in image {}, but there are {}", region, image,
          input.size(0));
    const std::vector<Side> rows = sides(pooling, numbers[2] * scale, numbers[4] * scale, pooling.rows, input.size(2));
    const std::vector<Side> columns =
        sides(pooling, numbers[1] * scale, numbers[3] * scale, pooling.columns, input.size(3));
    for (int64_t index = 0; index < bins; ++index) {
      checkpoint();
      const Bin<Real> bin{select(images, 0, image).data<Real>(), input.size(3), input.size(1),
                          &rows[index / pooling.columns], &columns[index % pooling.columns]};
      const int64_t offset = ((region * bins) + index) * channels;
      const std::span<Real> outputs(results.data<Real>() + offset, channels);
      if (pooling.takes_maximum()) {
        bin.maximize(outputs, places.data<int32_t>() + offset);
      } else {
        bin.average(pooling.is_position_sensitive ? index * channels : 0, outputs);
      }
    }
  }
  const Dims strides = Geometry::contiguous(sizes).strides;
  const Tensor sources = pooling.is_position_sensitive
                             ? expand(view(iota(input.size(1)), {1, channels, sizes[2], sizes[3]}), sizes)
                             : places;
  return {copy_as(results, input.dtype(), strides),
          sources.defined() ? copy_as(sources, DType::Int, strides) : sources};
}

void define_region_pooling(Library& library, std::string_view name, std::string_view options, bool interpolates,
                           bool is_position_sensitive) {
  const bool returns_sources = !interpolates || is_position_sensitive;
  const std::string schema = fmt::format(
      "torchvision::{}(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width{}) -> "
      "({})",
      name, options, returns_sources ? "Tensor, Tensor" : "Tensor");
  const auto pooling = [=, parsed = FunctionSchema::parse(schema)](Args args) {
    const NamedArguments given(parsed, args);
    return RegionPooling{.interpolates = interpolates,
                         .is_position_sensitive = is_position_sensitive,
                         .scale = given.get<double>("spatial_scale"),
                         .rows = given.get<int64_t>("pooled_height"),
                         .columns = given.get<int64_t>("pooled_width"),
                         .samples = given.get<int64_t>("sampling_ratio"),
                         .is_aligned = given.get<bool>("aligned", true)};
  };
  const auto as_result = [=](const Pooled& pooled) { return returns_sources ? box(pooled) : box(pooled.first); };
  library.opaque(
      schema,
      [=](Args args) {
        const Dims sizes = pooled_sizes(args[0].to_tensor(), args[1].to_tensor(), pooling(args));
        return as_result({Tensor::meta(args[0].to_tensor().dtype(), sizes), Tensor::meta(DType::Int, sizes)});
      },
      [=](Args args) {
        const Tensor& input = args[0].to_tensor();
        const auto pool = input.dtype() == DType::Double ? pool_regions<double> : pool_regions<float>;
        return as_result(pool(input, args[1].to_tensor(), pooling(args)));
      });
}

const Family family("detection", [](Library& library) {
  library.opaque("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
                 non_maximum_suppression);
  define_region_pooling(library, "roi_align", ", int sampling_ratio, bool aligned", true, false);
  define_region_pooling(library, "ps_roi_align", ", int sampling_ratio", true, true);
  define_region_pooling(library, "roi_pool", "", false, false);
  define_region_pooling(library, "ps_roi_pool", "", false, true);
});

}  // namespace
}  // namespace relight
