#include <algorithm>

#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/fourier.h"

/// The transforms of `torch.fft`.
namespace relight {
namespace {

using Norm = std::optional<std::string>;
using OptionalDims = std::optional<Dims>;

Divisor divisor_for(const Norm& norm, bool inverse) {
  const std::string mode = norm.value_or("backward");
  check(mode == "ortho" || mode == "backward" || mode == "forward", "Invalid normalization mode: \"{}\"", mode);
  if (mode == "ortho") return Divisor::RootOfLength;
  return inverse == (mode == "backward") ? Divisor::Length : Divisor::One;
}

/// Integers become floats, and those complex numbers unless they are the real side.
Tensor as_input(const Tensor& self, RealSide side) {
  const DType dtype = is_integral(self.dtype()) ? DType::Float : self.dtype();
  check(size_of(real_type(dtype)) >= size_of(DType::Float), "Unsupported dtype {}", dtype);
  return cast(self, promote_types(dtype, side == RealSide::Input ? DType::Float : DType::ComplexFloat));
}

/// The order of dimensions in which PyTorch lays out a transform of `self`: those of the batch and then the transformed
/// ones, each by falling strides, and last one with a real side. An input that must be padded counts as contiguous.
Dims result_order(const Tensor& self, const Dims& lengths, const Dims& dims, RealSide side) {
  Dims strides = self.strides();
  for (size_t i = 0; i < dims.size(); ++i) {
    const bool is_half = side == RealSide::Output && i + 1 == dims.size();
    if ((is_half ? (lengths[i] / 2) + 1 : lengths[i]) > self.size(dims[i]))
      strides = Geometry::contiguous(self.sizes()).strides;
  }

  const int64_t last = wrap_dim(dims.back(), self.dim());
  const Dims transformed = wrap_dims(dims, self.dim());
  const auto rank = [&](int64_t dim) {
    const bool is_real = side != RealSide::Neither && dim == last;
    return std::tuple(is_real, std::ranges::count(transformed, dim), -strides[dim], dim);
  };
  Dims order = identity_order(self.dim());
  std::ranges::sort(order, {}, rank);
  return order;
}

/// `lengths` may hold -1 for the default. Only the last of `dims` has a real side.
Tensor transform(Tensor self, const Dims& lengths, const Dims& dims, RealSide side, bool inverse, Divisor divisor) {
  check(lengths.size() == dims.size(), "the sizes {} and the dimensions {} must be equally many", lengths, dims);
  check(wrap_dims(dims, self.dim()).size() == dims.size(), "a tensor of no dimensions cannot be transformed");
  check(side != RealSide::Input || !is_complex(self.dtype()), "it needs a real input, but got {}", self.dtype());
  check(side == RealSide::Neither || !dims.empty(), "it must transform at least one dimension");
  if (dims.empty()) return clone(as_input(self, RealSide::Neither));
  if (side == RealSide::Input && inverse && dims.size() > 1) {  // PyTorch's two steps decide the layout.
    const Tensor half = transform(self, {lengths.back()}, {dims.back()}, side, inverse, divisor);
    return transform(half, {lengths.begin(), lengths.end() - 1}, {dims.begin(), dims.end() - 1}, RealSide::Neither,
                     inverse, divisor);
  }
  const Dims order = result_order(self, lengths, dims, side);
  for (size_t step = 0; step < dims.size(); ++step) {
    const size_t i = side == RealSide::Input ? dims.size() - 1 - step : step;
    const RealSide here = i + 1 == dims.size() ? side : RealSide::Neither;
    const Size usual = here == RealSide::Output ? 2 * (self.size(dims[i]) - 1) : self.size(dims[i]);
    const Size length = lengths[i] == -1 ? usual : lengths[i];
    self = movedim(fourier({as_input(movedim(self, dims[i], -1), here), length, here, inverse, divisor}), -1, dims[i]);
  }
  return packed(permute(self, order)).view(Geometry::dense(self.sizes(), order));
}

/// The transform as PyTorch's kernels take it. `scaling` is the number of a `Divisor`.
Tensor kernel_transform(const Tensor& self, const Dims& dims, int64_t scaling, RealSide side, bool inverse,
                        Size last_length = -1) {
  check(scaling >= 0 && scaling <= 2, "there is no normalization numbered {}", scaling);
  Dims lengths(dims.size(), -1);
  if (!lengths.empty()) lengths.back() = last_length;
  return transform(self, lengths, dims, side, inverse, static_cast<Divisor>(scaling));
}

void define_kernel_forms(Library& library) {
  library.composite("aten::_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor",
                    [](const Tensor& self, const Dims& dims, int64_t scaling, bool is_forward) {
                      return kernel_transform(self, dims, scaling, RealSide::Neither, !is_forward);
                    });
  library.composite("aten::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor",
                    [](const Tensor& self, const Dims& dims, int64_t scaling, bool is_onesided) {
                      return kernel_transform(self, dims, scaling, is_onesided ? RealSide::Input : RealSide::Neither,
                                              false);
                    });
  library.composite("aten::_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor",
                    [](const Tensor& self, const Dims& dims, int64_t scaling, Size length) {
                      return kernel_transform(self, dims, scaling, RealSide::Output, true, length);
                    });
}

void define_transforms(Library& library, std::string_view name, RealSide side, bool inverse) {
  library.composite(
      fmt::format("aten::fft_{}(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor", name),
      [=](const Tensor& self, std::optional<Size> length, int64_t dim, const Norm& norm) {
        check(!length || *length != -1, "Invalid number of data points (-1) specified");
        return transform(self, {length.value_or(-1)}, {dim}, side, inverse, divisor_for(norm, inverse));
      });
  library.composite(
      {fmt::format("aten::fft_{}2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor",
                   name),
       fmt::format("aten::fft_{}n(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor", name)},
      [=](const Tensor& self, const OptionalDims& lengths, const OptionalDims& given, const Norm& norm) {
        Dims trailing = identity_order(lengths ? std::ssize(*lengths) : self.dim());
        for (Size& dim : trailing) dim -= std::ssize(trailing);
        const Dims dims = given.value_or(trailing);
        return transform(self, lengths.value_or(Dims(dims.size(), -1)), dims, side, inverse,
                         divisor_for(norm, inverse));
      });
}

template <bool Inverse>
Tensor shift(const Tensor& self, const OptionalDims& given) {
  const Dims dims = given.value_or(identity_order(self.dim()));
  Dims shifts;
  for (const int64_t dim : dims) shifts.push_back((self.size(dim) + (Inverse ? 1 : 0)) / 2);
  return dims.empty() ? clone(self) : call<"aten::roll">(self, shifts, dims);
}

template <bool IsOnesided>
Tensor frequencies(Size length, double spacing, std::optional<DType> dtype) {
  const Tensor steps = iota(IsOnesided ? (length / 2) + 1 : length);
  const Tensor cycles = IsOnesided ? steps : where(steps * 2 < length, steps, steps - length);
  return cast(cast(cycles, DType::Double) / length / spacing, dtype.value_or(DType::Float));
}

const Family family("fourier_forms", [](Library& library) {
  define_kernel_forms(library);
  define_transforms(library, "fft", RealSide::Neither, false);
  define_transforms(library, "ifft", RealSide::Neither, true);
  define_transforms(library, "rfft", RealSide::Input, false);
  define_transforms(library, "ihfft", RealSide::Input, true);
  define_transforms(library, "hfft", RealSide::Output, false);
  define_transforms(library, "irfft", RealSide::Output, true);
  library.composite("aten::fft_fftshift(Tensor self, int[1]? dim=None) -> Tensor", shift<false>);
  library.composite("aten::fft_ifftshift(Tensor self, int[1]? dim=None) -> Tensor", shift<true>);
  library.composite(
      "aten::fft_fftfreq(int n, float d=1., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
      "pin_memory=None) -> Tensor",
      frequencies<false>);
  library.composite(
      "aten::fft_rfftfreq(int n, float d=1., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None) -> Tensor",
      frequencies<true>);
});

}  // namespace
}  // namespace relight
