#include "ir/sizes/extents.h"
#include "runtime/ops/spatial.h"

// Operators that read an image between its pixels, at positions that come from data.
namespace relight {
namespace {

// The values are those of the arguments of `grid_sampler`.
enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
enum class Padding : uint8_t { Zeros, Border, Reflection };

/// One of the pixels that a sample reads along a dimension.
struct Tap {
  Tensor index;      ///< Always in range.
  Tensor is_inside;  ///< Where this is false, the tap reads zero.
  Tensor weight;     ///< An undefined weight stands for 1.
};

using Taps = std::vector<Tap>;

Tap make_tap(const Tensor& pixel, Size size, const Tensor& weight) {
  const Tensor is_inside = (pixel >= 0) & (pixel < size);
  return {cast(where(is_inside, pixel, 0), DType::Long), is_inside, weight};
}

Taps linear_taps(const Tensor& position, Size size) {
  const Tensor below = call<"aten::floor">(position);
  const Tensor fraction = position - below;
  return {make_tap(below, size, 1 - fraction), make_tap(below + 1, size, fraction)};
}

/// `taps`, but those outside the image have no weight, and so give zero even at a position that is not finite.
Taps skipping_outside(Taps taps) {
  for (Tap& tap : taps) {
    if (tap.weight.defined()) tap.weight = where(tap.is_inside, tap.weight, 0);
  }
  return taps;
}

/// The weighted sum over all choices of one tap for each of the last dimensions of `source`, which is as for `gather`.
/// `indices` and `is_inside` describe the taps chosen so far.
Tensor blend(const Tensor& source, const std::vector<Taps>& axes, const Tensors& indices = {},
             const Tensor& is_inside = {}) {
  if (indices.size() == axes.size()) return where(is_inside, gather(source, indices), 0);
  Tensor total;
  for (const Tap& tap : axes[indices.size()]) {
    Tensors longer = indices;
    longer.push_back(tap.index);
    Tensor term = blend(source, axes, longer, is_inside.defined() ? is_inside & tap.is_inside : tap.is_inside);
    if (tap.weight.defined()) term = term * tap.weight;
    total = total.defined() ? total + term : term;
  }
  return total;
}

/// One dimension of the image that a grid samples.
struct GridAxis {
  Size size;
  Padding padding;
  bool aligns_corners;

  /// The distance in pixels between the coordinates -1 and 1.
  Size extent() const { return aligns_corners ? size - 1 : size; }
  Scalar half_extent() const {
    return Scalar::computed([](std::span<const Scalar> whole) -> Scalar { return whole[0].to_double() / 2; },
                            {extent()});
  }
  /// The position of the coordinate -1.
  double origin() const { return aligns_corners ? 0 : -0.5; }

  /// Brings a position into the image, unless that is padded with zeros.
  Tensor confine(Tensor position) const {
    if (padding == Padding::Zeros) return position;
    if (padding == Padding::Reflection && extent() > 0) {
      const Tensor phase = call<"aten::fmod.Scalar">(call<"aten::abs">(position - origin()), 2 * extent());
      position = call<"aten::minimum">(phase, (2 * extent()) - phase) + origin();
    }
    return where(position > 0, call<"aten::clamp_max">(position, size - 1), 0);  // NaN becomes 0.
  }

  Taps cubic_taps(const Tensor& position) const {
    static constexpr double a = -0.75;  // Keys' parameter.
    const auto near = [](const Tensor& x) { return ((((a + 2) * x) - (a + 3)) * x * x) + 1; };
    const auto far = [](const Tensor& x) { return a * (x - 1) * (x - 2) * (x - 2); };
    const Tensor below = call<"aten::floor">(position);
    const Tensor fraction = position - below;
    return {make_tap(confine(below - 1), size, far(fraction + 1)), make_tap(confine(below), size, near(fraction)),
            make_tap(confine(below + 1), size, near(1 - fraction)),
            make_tap(confine(below + 2), size, far(2 - fraction))};
  }

  Taps taps(const Tensor& coordinate, Interpolation interpolation) const {
    const Tensor position = ((coordinate + 1) * half_extent()) + origin();
    if (interpolation == Interpolation::Cubic) return cubic_taps(position);
    if (interpolation == Interpolation::Linear) return linear_taps(confine(position), size);
    return {make_tap(call<"aten::round">(confine(position)), size, {})};
  }
};

Tensor grid_sample(const Tensor& input, const Tensor& grid, int64_t interpolation, int64_t padding,
                   bool aligns_corners) {
  const int64_t rank = input.dim() - 2;
  check((rank == 2 || rank == 3) && grid.dim() == input.dim() && grid.size(0) == input.size(0) && grid.size(-1) == rank,
        "the grid {} does not fit the input {}", grid, input);
  check(is_floating(input.dtype()) && grid.dtype() == input.dtype(),
        "the input and the grid must have one floating-point dtype, but are {} and {}", input.dtype(), grid.dtype());
  check(interpolation >= 0 && interpolation <= (rank == 2 ? 2 : 1) && padding >= 0 && padding <= 2,
        "the interpolation mode {} and the padding mode {} do not suit the input {}", interpolation, padding, input);
  const Tensor coordinates = unsqueeze(widen(grid), 1);  // The same for all channels.
  Tensor source = widen(input);
  std::vector<Taps> axes;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const GridAxis axis{input.size(dim + 2), static_cast<Padding>(padding), aligns_corners};
    check(axis.size > 0, "the input {} has no pixels", input);
    axes.push_back(axis.taps(select(coordinates, -1, rank - 1 - dim), static_cast<Interpolation>(interpolation)));
    if (rank == 3) axes.back() = skipping_outside(std::move(axes.back()));
    source = unsqueeze(source, 2);
  }
  return packed(cast(blend(source, axes), input.dtype()));
}

/// The coordinates of the centers of `count` pixels.
Tensor pixel_coordinates(Size count, bool aligns_corners, DType dtype) {
  return cast((iota(count) * 2) + (1 - bounded(count)), dtype) / std::max<Size>(aligns_corners ? count - 1 : count, 1);
}

Tensor affine_grid(const Tensor& theta, const Dims& sizes, bool aligns_corners) {
  const int64_t rank = std::ssize(sizes) - 2;
  check((rank == 2 || rank == 3) && is_floating(theta.dtype()) && theta.sizes() == Dims{sizes[0], rank, rank + 1},
        "the matrices {} do not fit images of the sizes {}", theta, sizes);
  Tensor matrices = widen(theta);
  for (int64_t dim = 0; dim < rank; ++dim) matrices = unsqueeze(matrices, 1);
  Tensor grid = select(matrices, -1, rank);
  for (int64_t column = 0; column < rank; ++column) {  // From the width outward.
    const Tensor coordinates = pixel_coordinates(sizes[rank + 1 - column], aligns_corners, matrices.dtype());
    grid = grid + (select(matrices, -1, column) * along_channels(coordinates, column + 3));
  }
  return packed(cast(grid, theta.dtype()));
}

/// Where a plain convolution reads along one dimension, as `[taps, outputs]`.
Tensor tap_positions(Size size, int64_t taps, int64_t stride, int64_t padding, int64_t dilation) {
  const Size slack = size + (2 * bounded(padding)) - window_reach(taps, dilation);
  check(size > 0 && taps > 0 && stride > 0 && dilation > 0 && padding >= 0 && slack >= 0,
        "a kernel of {} taps with stride {}, padding {} and dilation {} does not fit {} pixels", taps, stride, padding,
        dilation, size);
  return unsqueeze((iota(taps) * dilation) - padding, 1) + (iota((slack / stride) + 1) * stride);
}

/// A convolution in which each tap of each output pixel is moved by `offset` and scaled by `mask`.
Tensor deformable_convolution(const Tensor& input, const Tensor& weight, const Tensor& offset, const Tensor& mask,
                              const Tensor& bias, int64_t stride_y, int64_t stride_x, int64_t pad_y, int64_t pad_x,
                              int64_t dilation_y, int64_t dilation_x, int64_t groups, int64_t offset_groups,
                              bool uses_mask) {
  check(input.dim() == 4 && weight.dim() == 4 && groups > 0 && weight.size(0) % groups == 0 &&
            input.size(1) == bounded_product(weight.size(1), groups),
        "the weight {} in {} groups does not fit the input {}", weight, groups, input);
  check(offset_groups > 0 && input.size(1) % offset_groups == 0, "the channels of {} cannot form {} groups", input,
        offset_groups);
  const Tensor rows = tap_positions(input.size(2), weight.size(2), stride_y, pad_y, dilation_y);
  const Tensor columns = tap_positions(input.size(3), weight.size(3), stride_x, pad_x, dilation_x);
  const Size batch = input.size(0);
  const int64_t taps = rows.size(0) * columns.size(0);
  const Size height = rows.size(1);
  const Size width = columns.size(1);
  const int64_t all_taps = bounded_product(offset_groups, taps);
  check(offset.sizes() == Dims{batch, all_taps * 2, height, width} &&
            (!uses_mask || mask.sizes() == Dims{batch, all_taps, height, width}),
        "the offset and the mask must cover {} taps of {} by {} pixels, but the offset is {}", all_taps, height, width,
        offset);

  // Samples are [batch, offset groups, channels, tap rows, tap columns, height, width].
  const Dims per_tap{offset_groups, 1, rows.size(0), columns.size(0)};
  const Tensor moves = unflatten(widen(offset), 1, {all_taps, 2});
  const Tensor y = unflatten(select(moves, 2, 0), 1, per_tap) + view(rows, {-1, 1, height, 1});
  const Tensor x = unflatten(select(moves, 2, 1), 1, per_tap) + view(columns, {-1, 1, width});
  const Tensor source = unflatten(widen(input), 1, {offset_groups, input.size(1) / offset_groups, 1, 1, 1, 1});
  Tensor samples =
      blend(source, {skipping_outside(linear_taps(y, input.size(2))), skipping_outside(linear_taps(x, input.size(3)))});
  if (uses_mask) samples = samples * unflatten(mask, 1, per_tap);

  const int64_t depth = weight.size(1) * taps;
  const Tensor product = matmul(reshape(widen(weight), {groups, weight.size(0) / groups, depth}),
                                reshape(samples, {batch, groups, depth, height * width}));
  return packed(
      cast(reshape(product, {batch, weight.size(0), height, width}) + along_channels(bias, 4), input.dtype()));
}

const Family family("sampling", [](Library& library) {
  library
      .composite(
          "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) "
          "-> Tensor",
          grid_sample)
      .also("aten::grid_sampler_2d")
      .also("aten::grid_sampler_3d");
  library.composite("aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
                    affine_grid);
  library.composite(
      "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
      "SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, "
      "SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
      deformable_convolution);
});

}  // namespace
}  // namespace relight
