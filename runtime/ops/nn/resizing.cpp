#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <ranges>

#include "ir/sizes/extents.h"
#include "runtime/ops/schemas.h"
#include "runtime/ops/spatial.h"

// Images are resized one dimension at a time. Which pixels are read, and with what weights, follows from sizes alone.
namespace relight {
namespace {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic, Lanczos };

struct Method {
  Filter filter;
  /// Whether the filter widens when the image shrinks, so that every pixel contributes.
  bool is_antialiased = false;
  bool aligns_corners = false;

  bool is_nearest() const { return filter <= Filter::NearestExact; }
};

/// One dimension to resize.
struct Axis {
  int64_t from;
  int64_t to;
  /// The factor that the caller gave, which `to / from` only approximates.
  std::optional<double> factor;

  /// The distance between output pixels, in input pixels.
  double step(bool aligns_corners) const {
    if (aligns_corners) return to > 1 ? static_cast<double>(from - 1) / static_cast<double>(to - 1) : 0;
    return factor > 0 ? 1 / *factor : static_cast<double>(from) / static_cast<double>(to);
  }
};

/// The same before its sizes are pinned.
struct VariableAxis {
  bool is_variable() const { return from.is_variable() || to.is_variable(); }
  Axis pinned() const { return {from, to, factor}; }

  int64_t dim;
  Size from;
  Size to;
  std::optional<double> factor;
};

using Axes = std::vector<VariableAxis>;

/// Rounding decides the pixel wherever a position is whole, so this follows both of PyTorch's kernels. The one for
/// small or channels-last images always works in float, and overlooks a factor that keeps or doubles a size.
struct Nearest {
  /// Its members as one number, which can be an argument of an operator.
  int64_t code() const { return int64_t{is_exact} | int64_t{is_special} << 1 | int64_t{has_doubles} << 2; }
  static Nearest of(int64_t code) { return {(code & 1) != 0, (code & 2) != 0, (code & 4) != 0}; }

  std::vector<int64_t> positions(Axis axis) const {
    if (is_special && !is_exact && (axis.to == axis.from || axis.to == 2 * axis.from)) axis.factor.reset();
    const double step = is_special || !has_doubles ? static_cast<float>(axis.step(false)) : axis.step(false);
    require_room<int64_t>(axis.to);
    std::vector<int64_t> all(axis.to);
    for (int64_t i = 0; i < axis.to; ++i) {
      const auto position = static_cast<float>((static_cast<double>(i) + (is_exact ? 0.5 : 0)) * step);
      all[i] = std::clamp<int64_t>(truncate(position), 0, axis.from - 1);
    }
    return all;
  }

  bool is_exact;
  bool is_special;
  bool has_doubles;
};

bool repeats_each_pixel(const VariableAxis& axis, Nearest nearest) {
  const int64_t times = axis.to.hint() / axis.from.hint();
  const Scalar::Function repeats = [](std::span<const Scalar> given) -> Scalar {
    const Axis plain{given[0].to_int(), given[1].to_int(), given[2].to_double()};
    const std::vector<int64_t> positions = Nearest::of(given[3].to_int()).positions(plain);
    return std::ranges::all_of(std::views::iota(int64_t{0}, plain.to),
                               [&](int64_t i) { return positions[i] == i / (plain.to / plain.from); });
  };
  return assume_equal(axis.to, times * axis.from) &&
         Scalar::computed(repeats, {axis.from, axis.to, axis.factor.value_or(0), nearest.code()}).to_bool();
}

/// Enlarging by a whole factor needs no index: it is a copy of an expanded view.
Tensor resize_nearest(const Tensor& self, const Axes& axes, Filter filter) {
  const bool is_special =
      (is_channels_last(self) && self.size(1) > 3) || (axes.size() == 2 && axes[0].to + axes[1].to <= 128);
  const Nearest nearest{filter == Filter::NearestExact, is_special, self.dtype() == DType::Double};
  Tensor image = self;
  Dims sizes{image.size(0), image.size(1)};
  Dims with_repeats = sizes;
  for (const VariableAxis& axis : axes) {
    if (!repeats_each_pixel(axis, nearest)) {
      image = index_select(image, axis.dim,
                           axis.is_variable()
                               ? call<"relight::nearest_positions">(axis.from, axis.to, axis.factor, nearest.code())
                               : index_tensor(nearest.positions(axis.pinned())));
    }
    sizes.push_back(axis.to);
    with_repeats.insert(with_repeats.end(), {image.size(axis.dim), axis.to / image.size(axis.dim)});
  }
  for (int64_t dim = image.dim(); dim > 2; --dim) image = unsqueeze(image, dim);
  return copy_reshaped(expand(image, with_repeats), sizes);
}

/// The distance beyond which a filter is zero.
int64_t radius(Filter filter) {
  if (filter == Filter::Lanczos) return 3;
  return filter == Filter::Cubic ? 2 : 1;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double response(const Method& method, double distance) {
  const double x = std::abs(distance);
  if (x >= static_cast<double>(radius(method.filter))) return 0;
  if (method.filter == Filter::Linear) return 1 - x;
  if (method.filter == Filter::Lanczos) return sinc(x) * sinc(x / 3);
  const double a = method.is_antialiased ? -0.5 : -0.75;  // Keys' parameter, as Pillow and as OpenCV have it.
  return x < 1 ? ((((a + 2) * x) - (a + 3)) * x * x) + 1 : a * (x - 1) * (x - 2) * (x - 2);
}

/// The weights that one output pixel gives to consecutive input pixels. The edge stands for what lies beyond it.
struct Footprint {
  int64_t first;
  std::vector<double> weights;
};

/// Whether a position is whole decides which pixels are read, so it is computed in PyTorch's type, `Real`.
template <class Real>
Footprint plain_footprint(const Method& method, const Axis& axis, double pixel) {
  const auto step = static_cast<Real>(axis.step(method.aligns_corners));
  const auto index = static_cast<Real>(pixel);
  double center = method.aligns_corners ? step * index : std::fma(step, index + Real{0.5}, Real{-0.5});
  if (method.filter == Filter::Linear) center = std::max(center, 0.0);
  center = std::min(center, static_cast<double>(axis.from));
  const int64_t below = std::min(truncate(std::floor(center)), axis.from - 1);
  const int64_t reach = radius(method.filter);
  Footprint footprint{.first = below + 1 - reach};
  for (int64_t at = footprint.first; at <= below + reach; ++at)
    footprint.weights.push_back(response(method, static_cast<double>(at) - center));
  return footprint;
}

/// For bytes, the weights that fall on one pixel are added up before they are rounded.
Footprint merged_footprint(const Method& method, const Axis& axis, double pixel) {
  const auto [first, weights] = plain_footprint<double>(method, axis, pixel);
  const auto inside = [&](int64_t tap) { return std::clamp<int64_t>(first + tap, 0, axis.from - 1); };
  Footprint merged{.first = inside(0), .weights = std::vector<double>(inside(std::ssize(weights) - 1) - inside(0) + 1)};
  for (int64_t tap = 0; tap < std::ssize(weights); ++tap) merged.weights[inside(tap) - merged.first] += weights[tap];
  return merged;
}

Footprint antialiased_footprint(const Method& method, const Axis& axis, double pixel) {
  const double step = axis.step(method.aligns_corners);
  const double stretch = std::max(step, 1.0);
  const double center = step * (pixel + 0.5);
  const double reach = static_cast<double>(radius(method.filter)) * stretch;
  Footprint footprint{.first = std::max<int64_t>(truncate(center - reach + 0.5), 0)};
  double total = 0;
  for (int64_t at = footprint.first; at < std::min(truncate(center + reach + 0.5), axis.from); ++at) {
    total += footprint.weights.emplace_back(response(method, (static_cast<double>(at) + 0.5 - center) / stretch));
  }
  for (double& weight : footprint.weights) weight /= total == 0 ? 1 : total;
  return footprint;
}

/// Which input pixels each output pixel reads, and their weights. Both are `[taps, outputs]`.
struct Stencil {
  Tensor positions;
  Tensor weights;
};

auto footprint_function(const Method& method, DType dtype) {
  if (method.is_antialiased) return antialiased_footprint;
  if (dtype == DType::Byte) return merged_footprint;
  return dtype == DType::Double ? plain_footprint<double> : plain_footprint<float>;
}

/// A footprint with fewer than `taps` weights repeats its last pixel. The repeats share that pixel's weight, since a
/// weight of zero would turn an infinity into NaN. Bytes need it whole, because their weights are rounded.
double padded_weight(const Footprint& footprint, int64_t tap, int64_t taps, DType dtype) {
  const int64_t last = std::ssize(footprint.weights) - 1;
  if (last < 0 || dtype == DType::Byte) return tap <= last ? footprint.weights[tap] : 0;
  return tap < last ? footprint.weights[tap] : footprint.weights[last] / static_cast<double>(taps - last);
}

struct Footprints {
  std::vector<Footprint> each;
  int64_t taps;  ///< The most weights that one has.
};

Footprints footprints_along(const Axis& axis, const Method& method, DType dtype) {
  const auto footprint_at = footprint_function(method, dtype);
  require_room<Footprint>(axis.to);
  if (method.is_antialiased) require_room<double>(axis.from);
  std::vector<Footprint> footprints;
  int64_t taps = 1;
  for (int64_t pixel = 0; pixel < axis.to; ++pixel) {
    footprints.push_back(footprint_at(method, axis, static_cast<double>(pixel)));
    taps = std::max(taps, std::ssize(footprints.back().weights));
    require_room<double>(bounded_product(taps, axis.to));
  }
  return {std::move(footprints), taps};
}

/// PyTorch resizes bytes with weights in 16-bit fixed point.
void round_to_fixed_point(std::span<double> weights) {
  const double largest = std::ranges::max(weights);
  double unit = 1;
  while (unit < 0x1p22 && std::round(largest * unit * 2) < 0x1p15) unit *= 2;
  for (double& weight : weights) weight = std::round(weight * unit) / unit;
}

Stencil make_stencil(const Method& method, const Axis& axis, DType dtype) {
  const auto [footprints, taps] = footprints_along(axis, method, dtype);
  const Dims sizes{taps, axis.to};
  Stencil stencil{Tensor::empty(DType::Long, sizes), Tensor::empty(DType::Double, sizes)};
  auto* position = stencil.positions.data<int64_t>();
  auto* weight = stencil.weights.data<double>();
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (const Footprint& footprint : footprints) {
      const int64_t last = std::ssize(footprint.weights) - 1;
      *position++ = std::clamp<int64_t>(footprint.first + std::min(tap, last), 0, axis.from - 1);
      *weight++ = padded_weight(footprint, tap, taps, dtype);
    }
  }
  if (dtype == DType::Byte) round_to_fixed_point({stencil.weights.data<double>(), weight});
  return stencil;
}

/// A `SizeFunction` takes only integers, so `factor` holds the bits of a double, which is zero if there is none.
int64_t count_taps(int64_t from, int64_t to, int64_t factor, int64_t filter, int64_t is_antialiased,
                   int64_t aligns_corners, int64_t dtype) {
  const Method method{static_cast<Filter>(filter), is_antialiased != 0, aligns_corners != 0};
  return footprints_along({from, to, std::bit_cast<double>(factor)}, method, static_cast<DType>(dtype)).taps;
}

/// The number of rows of a stencil.
Size taps_of(const Method& method, const VariableAxis& axis, DType dtype) {
  if (!method.is_antialiased && dtype != DType::Byte) return 2 * radius(method.filter);
  return computed<count_taps>(axis.from, axis.to, std::bit_cast<int64_t>(axis.factor > 0 ? *axis.factor : 0.0),
                              static_cast<int64_t>(method.filter), int64_t{method.is_antialiased},
                              int64_t{method.aligns_corners}, static_cast<int64_t>(dtype));
}

/// With variable sizes, the plan computes it.
Stencil stencil_for(const Method& method, const VariableAxis& axis, DType dtype) {
  if (!axis.is_variable()) return make_stencil(method, axis.pinned(), dtype);
  const auto [positions, weights] = call<"relight::stencil", std::pair<Tensor, Tensor>>(
      axis.from, axis.to, axis.factor, static_cast<int64_t>(method.filter), method.is_antialiased,
      method.aligns_corners, dtype);
  return {positions, weights};
}

/// `dim` counts from the end. A few taps are added one by one, which fuses with what follows; more are reduced.
Tensor apply_stencil(const Tensor& image, int64_t dim, const Stencil& stencil) {
  constexpr int64_t few_taps = 4;
  Tensor weights = cast(stencil.weights, image.dtype());
  while (weights.dim() < 1 - dim) weights = unsqueeze(weights, -1);
  if (weights.size(0) > few_taps) {
    const Tensor taps =
        unflatten(index_select(image, dim, view(stencil.positions, {-1})), dim, stencil.positions.sizes());
    return squeeze(sum(taps * weights, {dim - 1}), {dim - 1});
  }
  Tensor total;
  for (int64_t tap = 0; tap < weights.size(0); ++tap) {
    const Tensor term = index_select(image, dim, select(stencil.positions, 0, tap)) * select(weights, 0, tap);
    total = total.defined() ? total + term : term;
  }
  return total;
}

/// PyTorch rounds bytes after each dimension.
Tensor apply_stencil_to_bytes(const Tensor& image, int64_t dim, const Stencil& stencil) {
  const Tensor exact = apply_stencil(cast(image, DType::Double), dim, stencil);
  return cast(call<"aten::clamp">(exact + 0.5, 0, UINT8_MAX), DType::Byte);
}

Tensor resize_smoothly(const Tensor& self, const Axes& axes, const Method& method) {
  const bool has_bytes = self.dtype() == DType::Byte;
  check(has_bytes || is_floating(self.dtype()), "only floating-point numbers and bytes can be interpolated, not {}",
        self.dtype());
  // Only the plain cubic filter is applied to a dimension whose size stays as it is.
  const bool filters_all = method.filter == Filter::Cubic && !method.is_antialiased && !has_bytes;
  Tensor image = widen(self);
  for (const VariableAxis& axis : std::views::reverse(axes)) {
    if (!filters_all && axis.from == axis.to) {
      // PyTorch still takes a weighted sum here, whose weight of zero turns an infinity into NaN.
      if (method.filter == Filter::Linear && !method.is_antialiased && !has_bytes) image = image + (image * 0);
      continue;
    }
    image =
        (has_bytes ? apply_stencil_to_bytes : apply_stencil)(image, axis.dim, stencil_for(method, axis, self.dtype()));
  }
  return image.identity() == self.identity() ? clone(self) : cast(image, self.dtype());
}

using Factors = std::vector<std::optional<double>>;

/// `factors` has an entry for each of `sizes`.
Tensor resize(const Tensor& self, const Dims& sizes, const Factors& factors, const Method& method) {
  const int64_t rank = std::ssize(factors);
  check(self.dim() == rank + 2 && std::ssize(sizes) == rank,
        "it needs an input of {} dimensions and {} sizes, but got {} and {}", rank + 2, rank, self, sizes);
  check(self.size(1) > 0, "the input {} has no channels", self);
  no_bools(self);
  Axes axes;
  for (int64_t i = 0; i < rank; ++i) {
    axes.push_back({.dim = i - rank, .from = self.size(i + 2), .to = bounded(sizes[i]), .factor = factors[i]});
    check(axes[i].from > 0 && axes[i].to > 0, "a size cannot be changed from {} to {}: both must be positive",
          last_sizes(self, rank), sizes);
  }
  return in_layout_of(
      self, method.is_nearest() ? resize_nearest(self, axes, method.filter) : resize_smoothly(self, axes, method));
}

Size scaled_size(Size size, double factor) {
  constexpr int64_t largest_exact = int64_t{1} << 26;  // Their product is exact as a double.
  if (size.is_variable() && factor >= 1 && factor < largest_exact && factor == std::floor(factor) &&
      size < largest_exact)
    return size * truncate(factor);
  const Scalar::Function scale = [](std::span<const Scalar> given) -> Scalar {
    return truncate(given[0].to_double() * given[1].to_double());
  };
  return Scalar::computed(scale, {size, factor}).to_size();
}

Dims scaled_sizes(const Tensor& self, const Factors& factors) {
  check(self.dim() == std::ssize(factors) + 2, "{} scale factors do not fit the input {}", factors.size(), self);
  Dims sizes = last_sizes(self, std::ssize(factors));
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = scaled_size(sizes[i], factors[i].value_or(1));
  return sizes;
}

QuantizedForm quantized_form(const Method& method, int64_t rank) {
  if (method.is_nearest()) return QuantizedForm::Integers;
  const bool is_bilinear = method.filter == Filter::Linear && rank == 2 && !method.is_antialiased;
  return is_bilinear ? QuantizedForm::Steps : QuantizedForm::None;
}

/// The tables of a resizing, as operators that a plan can call.
void define_tables(Library& library) {
  using Scale = std::optional<double>;
  const auto check_sizes = [](Size from, Size to) {
    check(bounded(from) > 0 && bounded(to) > 0, "both sizes must be positive");
  };
  library
      .opaque(
          "relight::nearest_positions(int source, int size, float? factor, int rounding) -> Tensor",
          [](Size /*from*/, Size to) { return Tensor::meta(DType::Long, Dims{to}); },
          [](int64_t from, int64_t to, Scale factor, int64_t code) {
            return index_tensor(Nearest::of(code).positions({from, to, factor}));
          })
      .requiring(check_sizes);
  library
      .opaque(
          "relight::stencil(int source, int size, float? factor, int filter, bool is_antialiased, bool aligns_corners, "
          "ScalarType dtype) -> (Tensor, Tensor)",
          [](Size from, Size to, Scale factor, int64_t filter, bool is_antialiased, bool aligns_corners, DType dtype) {
            const Method method{static_cast<Filter>(filter), is_antialiased, aligns_corners};
            const Dims sizes{taps_of(method, {.from = from, .to = to, .factor = factor}, dtype), to};
            return std::pair(Tensor::meta(DType::Long, sizes), Tensor::meta(DType::Double, sizes));
          },
          [](int64_t from, int64_t to, Scale factor, int64_t filter, bool is_antialiased, bool aligns_corners,
             DType dtype) {
            const auto [positions, weights] =
                make_stencil({static_cast<Filter>(filter), is_antialiased, aligns_corners}, {from, to, factor}, dtype);
            return std::pair(positions, weights);
          })
      .requiring(check_sizes);
}

/// Defines the overload that traces record, and the `vec` one that scripts call.
void define_upsample(Library& library, std::string_view name, int64_t rank, const Method& method) {
  constexpr std::array scales{"float? scales=None", "float? scales_h=None, float? scales_w=None",
                              "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  const std::string_view corners = method.is_nearest() ? "" : "bool align_corners, ";
  const auto method_for = [method](Args args) {
    return Method{method.filter, method.is_antialiased, !method.is_nearest() && args[2].to_bool()};
  };
  library
      .composite(fmt::format("aten::{}(Tensor self, SymInt[{}] output_size, {}{}) -> Tensor", name, rank, corners,
                             scales.at(rank - 1)),
                 [=](Args args) -> IValue {
                   Factors factors;
                   for (const IValue& factor : args.last(rank)) factors.push_back(unbox<std::optional<double>>(factor));
                   return resize(args[0].to_tensor(), args[1].to_dims(), factors, method_for(args));
                 })
      .quantized(quantized_form(method, rank));
  library
      .composite(fmt::format("aten::{}.vec(Tensor input, SymInt[]? output_size, {}float[]? scale_factors) -> Tensor",
                             name, corners),
                 [=](Args args) -> IValue {
                   const Tensor& self = args[0].to_tensor();
                   check(args[1].is_none() != args.back().is_none(), "give either output_size or scale_factors");
                   const Factors factors = unbox<std::optional<Factors>>(args.back()).value_or(Factors(rank));
                   check(std::ssize(factors) == rank, "it needs {} scale factors, but got {}", rank, factors.size());
                   return resize(self, args[1].is_none() ? scaled_sizes(self, factors) : args[1].to_dims(), factors,
                                 method_for(args));
                 })
      .quantized(quantized_form(method, rank));
}

Filter filter_named(const std::string& mode, int64_t rank) {
  constexpr std::array linear_names{"linear", "bilinear", "trilinear"};
  if (mode == "nearest") return Filter::Nearest;
  if (mode == "nearest-exact") return Filter::NearestExact;
  if (mode == linear_names.at(rank - 1)) return Filter::Linear;
  check(mode == "bicubic" && rank == 2, "the mode '{}' does not suit an input of {} dimensions", mode, rank + 2);
  return Filter::Cubic;
}

Tensor average_areas(const Tensor& self, const Dims& sizes) {
  if (sizes.size() == 1) return call<"aten::adaptive_avg_pool1d">(self, sizes);
  return sizes.size() == 2 ? call<"aten::adaptive_avg_pool2d">(self, sizes)
                           : call<"aten::adaptive_avg_pool3d">(self, sizes);
}

/// `interpolate` as old archives call it. `size` and `scale` are each None, a number or a list.
Tensor interpolate(const Tensor& self, const IValue& size, const IValue& scale, const std::string& mode,
                   std::optional<bool> aligns_corners, std::optional<bool> recomputes_factors) {
  const int64_t rank = self.dim() - 2;
  check(rank >= 1 && rank <= 3, "the input must have 3, 4 or 5 dimensions, but is {}", self);
  check(size.is_none() != scale.is_none(), "exactly one of size and scale_factor should be defined");
  const Factors factors =
      scale.is(IValue::Kind::List) ? unbox<Factors>(scale) : Factors(rank, unbox<std::optional<double>>(scale));
  const Dims sizes = size.is_none()
                         ? scaled_sizes(self, factors)
                         : per_dimension(size.is_number() ? Dims{size.to_int()} : size.to_dims(), rank, "size");
  if (mode == "area") return average_areas(self, sizes);
  return resize(self, sizes, recomputes_factors.value_or(true) ? Factors(rank) : factors,
                {.filter = filter_named(mode, rank), .aligns_corners = aligns_corners.value_or(false)});
}

/// The overloads of an old operator, in which the size and the factor may each be a list.
Schemas old_schemas(std::string_view name, std::string_view factor_type, std::string_view rest) {
  Schemas schemas;
  for (const auto& [overload, size_list, factor_list] : {std::tuple{"", "", ""},
                                                         {".size_list", "[]", ""},
                                                         {".scale_list", "", "[]"},
                                                         {".size_list_scale_list", "[]", "[]"}}) {
    schemas.push_back(fmt::format("aten::{}{}(Tensor input, int{}? size=None, {}{}? scale_factor=None{}) -> Tensor",
                                  name, overload, size_list, factor_type, factor_list, rest));
  }
  return schemas;
}

void define_old_forms(Library& library) {
  const std::string mode = ", str mode='nearest', bool? align_corners=None";
  library.composite(
      old_schemas("__interpolate", "float", mode + ", bool? recompute_scale_factor=None, bool antialias=False"),
      interpolate);
  library.composite(
      old_schemas("__upsample", "int", mode),
      [](const Tensor& self, const IValue& size, const IValue& scale, const std::string& mode,
         std::optional<bool> aligns_corners) { return interpolate(self, size, scale, mode, aligns_corners, true); });
  library.composite(old_schemas("__upsample_nearest", "int", ""),
                    [](const Tensor& self, const IValue& size, const IValue& scale) {
                      return interpolate(self, size, scale, "nearest", false, true);
                    });
  library.composite(old_schemas("__upsample_bilinear", "int", ""),
                    [](const Tensor& self, const IValue& size, const IValue& scale) {
                      return interpolate(self, size, scale, "bilinear", true, true);
                    });
}

const Family family("resizing", [](Library& library) {
  define_tables(library);
  for (const int64_t rank : {1, 2, 3}) {
    define_upsample(library, fmt::format("upsample_nearest{}d", rank), rank, {Filter::Nearest});
    define_upsample(library, fmt::format("_upsample_nearest_exact{}d", rank), rank, {Filter::NearestExact});
  }
  define_upsample(library, "upsample_linear1d", 1, {Filter::Linear});
  define_upsample(library, "upsample_bilinear2d", 2, {Filter::Linear});
  define_upsample(library, "upsample_trilinear3d", 3, {Filter::Linear});
  define_upsample(library, "upsample_bicubic2d", 2, {Filter::Cubic});
  define_upsample(library, "_upsample_bilinear2d_aa", 2, {.filter = Filter::Linear, .is_antialiased = true});
  define_upsample(library, "_upsample_bicubic2d_aa", 2, {.filter = Filter::Cubic, .is_antialiased = true});
  define_upsample(library, "_upsample_lanczos2d_aa", 2, {.filter = Filter::Lanczos, .is_antialiased = true});
  define_old_forms(library);
});

}  // namespace
}  // namespace relight
