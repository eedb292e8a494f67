#include "ir/sizes/extents.h"
#include "runtime/ops/spatial.h"

// Operators that move elements between an image's pixels and its channels.
namespace relight {
namespace {

/// Splits the last three dimensions of `self` into five, reorders those, and merges them into `sizes`.
Tensor rearrange(const Tensor& self, const Dims& parts, const Dims& order, const Dims& sizes) {
  const int64_t batch_rank = self.dim() - 3;
  Dims whole_order = identity_order(batch_rank);
  for (const int64_t dim : order) whole_order.push_back(batch_rank + dim);
  const Tensor reordered = permute(view(self, with_last_sizes(self, 3, parts)), whole_order);
  return in_layout_of(self, copy_reshaped(reordered, with_last_sizes(self, 3, sizes)));
}

Tensor pixel_shuffle(const Tensor& self, int64_t factor) {
  check(self.dim() >= 3 && factor > 0 && self.size(-3) % numel({factor, factor}) == 0,
        "the channels of {} cannot form blocks of {} by {}", self, factor, factor);
  const int64_t channels = self.size(-3) / factor / factor;
  return rearrange(self, {channels, factor, factor, self.size(-2), self.size(-1)}, {0, 3, 1, 4, 2},
                   {channels, bounded_product(self.size(-2), factor), bounded_product(self.size(-1), factor)});
}

Tensor pixel_unshuffle(const Tensor& self, int64_t factor) {
  check(self.dim() >= 3 && factor > 0 && self.size(-2) % factor == 0 && self.size(-1) % factor == 0,
        "the pixels of {} cannot form blocks of {} by {}", self, factor, factor);
  const Size height = self.size(-2) / factor;
  const Size width = self.size(-1) / factor;
  return rearrange(self, {self.size(-3), height, factor, width, factor}, {0, 2, 4, 1, 3},
                   {numel({self.size(-3), factor, factor}), height, width});
}

Tensor channel_shuffle(const Tensor& self, int64_t groups) {
  check(self.dim() > 2 && groups > 0 && self.size(1) % groups == 0, "the channels of {} cannot form {} groups", self,
        groups);
  const Tensor interleaved = transpose(unflatten(self, 1, {groups, self.size(1) / groups}), 1, 2);
  return in_layout_of(self, copy_reshaped(interleaved, self.sizes()));
}

/// The patches that `unfold` cuts from an image, and that `fold` adds up again.
struct Patches {
  Patches(const Dims& image, const Dims& kernel_size, const Dims& dilations, const Dims& pads, const Dims& strides)
      : kernel(per_dimension(kernel_size, 2, "kernel_size")),
        dilation(per_dimension(dilations, 2, "dilation")),
        padding(per_dimension(pads, 2, "padding")),
        stride(per_dimension(strides, 2, "stride")) {
    for (const int64_t dim : {0, 1}) {
      check(kernel[dim] > 0 && dilation[dim] > 0 && stride[dim] > 0 && padding[dim] >= 0,
            "the kernel size, stride and dilation must be positive, and the padding not negative");
      const Size slack = image[dim] + (2 * padding[dim]) - window_reach(kernel[dim], dilation[dim]);
      check(slack >= 0, "an image of the sizes {} is too small for the kernel {}", image, kernel);
      counts.push_back((slack / stride[dim]) + 1);
    }
  }

  Dims kernel;
  Dims dilation;
  Dims padding;
  Dims stride;
  Dims counts;
};

void check_patched(const Tensor& self, int64_t rank) {
  check_image(self, rank);
  check(category(self.dtype()) != Category::Integer, "it is not defined for {} tensors", self.dtype());
}

Tensor cut_patches(const Tensor& self, const Dims& kernel, const Dims& dilation, const Dims& padding,
                   const Dims& stride) {
  check_patched(self, 2);
  const Patches patches(last_sizes(self, 2), kernel, dilation, padding, stride);
  Tensor windows = constant_pad(self, pad_list(patches.padding, patches.padding), 0);
  for (const int64_t dim : {0, 1})
    windows = unfold(windows, -2, patches.kernel[dim], patches.stride[dim], patches.dilation[dim]);
  return copy_reshaped(
      transpose(transpose(windows, -4, -2), -3, -1),
      with_last_sizes(self, 3, {bounded_product(self.size(-3), numel(patches.kernel)), numel(patches.counts)}));
}

/// The opposite of `unfold`: adds up `[..., taps, windows]` into `[..., size]`, less the padding.
Tensor overlap_add(const Tensor& windows, Size size, int64_t dilation, int64_t padding, int64_t stride) {
  const Tensor total = full(with_last_sizes(windows, 2, {size + (2 * padding)}), 0, windows.dtype());
  const Tensor targets = unfold(total, -1, windows.size(-2), stride, dilation);
  for (int64_t tap = 0; tap < windows.size(-2); ++tap) {
    checkpoint();
    const Tensor target = select(targets, -1, tap);
    copy_(target, target + select(windows, -2, tap));
  }
  return narrow(total, -1, padding, size);
}

Tensor add_patches(const Tensor& self, const Dims& output_size, const Dims& kernel, const Dims& dilation,
                   const Dims& padding, const Dims& stride) {
  check_patched(self, 1);
  const Dims sizes = per_dimension(output_size, 2, "output_size");
  const Patches patches(sizes, kernel, dilation, padding, stride);
  check(self.size(-2) % numel(patches.kernel) == 0 && self.size(-1) == numel(patches.counts),
        "the input {} does not hold {} patches of the sizes {}", self, patches.counts, patches.kernel);
  const Dims parts{self.size(-2) / numel(patches.kernel), patches.kernel[0], patches.kernel[1], patches.counts[0],
                   patches.counts[1]};
  Tensor image = transpose(view(widen(self), with_last_sizes(self, 2, parts)), -3, -2);
  for (const int64_t dim : {1, 0}) {
    image = overlap_add(image, sizes[dim], patches.dilation[dim], patches.padding[dim], patches.stride[dim]);
    image = movedim(image, -1, dim == 1 ? -3 : -2);
  }
  return packed(cast(image, self.dtype()));
}

const Family family("patches", [](Library& library) {
  library.composite("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", pixel_shuffle)
      .quantized(QuantizedForm::Integers);
  library.composite("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor", pixel_unshuffle)
      .quantized(QuantizedForm::Integers);
  library.composite("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor", channel_shuffle)
      .also("aten::native_channel_shuffle")
      .quantized(QuantizedForm::Integers);
  library.composite(
      "aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> Tensor",
      cut_patches);
  library.composite(
      "aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, "
      "int[2] stride) -> Tensor",
      add_patches);
});

}  // namespace
}  // namespace relight
