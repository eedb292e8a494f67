#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/fallback/number_ranges.h"
#include "runtime/ops/schemas.h"
#include "runtime/ops/spatial.h"

namespace relight {

Tensor cat(const Tensors& tensors, int64_t dim) {
  check(!tensors.empty(), "it needs at least one tensor");
  DType dtype = tensors[0].dtype();
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    dtype = promote_types(dtype, tensor.dtype());
    check(tensor.dim() > 0, "a zero-dimensional tensor cannot be concatenated");
    if (tensor.sizes() != Dims{0}) parts.push_back(tensor);  // An empty vector goes with any sizes.
  }
  if (parts.empty()) return empty(Dims{0}, dtype);

  dim = wrap_dim(dim, parts[0].dim());
  Dims sizes = parts[0].sizes();
  Size total = 0;
  for (const Tensor& part : parts) {
    sizes[dim] = part.size(dim);
    check(part.sizes() == sizes, "the tensors may differ only in dimension {}, but are {} and {}", dim,
          parts[0].sizes(), part.sizes());
    total = bounded(total + sizes[dim]);
  }
  sizes[dim] = total;
  const bool is_image = std::ranges::all_of(parts, is_channels_last);
  const Tensor result = empty(is_image ? Geometry::channels_last(sizes) : Geometry::contiguous(sizes), dtype);
  Size start = 0;
  for (const Tensor& part : parts)
    copy_(narrow(result, dim, std::exchange(start, start + part.size(dim)), part.size(dim)), part);
  return result;
}

Tensor stack(const Tensors& tensors, int64_t dim) {
  check(!tensors.empty(), "it needs at least one tensor");
  Dims sizes = tensors[0].sizes();
  for (const Tensor& tensor : tensors)
    check(tensor.sizes() == sizes, "the tensors must have equal sizes, but are {} and {}", sizes, tensor.sizes());
  dim = wrap_dim(dim, std::ssize(sizes) + 1);
  if (dim < std::ssize(sizes)) {  // The layout is the one that `cat` gives the tensors as they are.
    sizes.insert(sizes.begin() + dim, std::ssize(tensors));
    return view(cat(tensors, dim), sizes);
  }
  Tensors parts;
  for (const Tensor& tensor : tensors) parts.push_back(unsqueeze(tensor, dim));
  return cat(parts, dim);
}

Tensor constant_pad(const Tensor& self, const Dims& pads, const Scalar& value) {
  check(pads.size() % 2 == 0 && std::ssize(pads) <= 2 * self.dim(), "the padding {} does not fit the input {}", pads,
        self);
  for (const Size amount : pads) bounded(amount);
  Tensor kept = self;
  Dims sizes = self.sizes();
  for (int64_t i = 0, dim = self.dim() - 1; i < std::ssize(pads); i += 2, --dim) {
    const Size cut = std::max<Size>(-pads[i], 0);
    kept = narrow(kept, dim, cut, sizes[dim] - cut - std::max<Size>(-pads[i + 1], 0));
    sizes[dim] += pads[i] + pads[i + 1];
  }
  if (std::ranges::none_of(pads, [](Size amount) { return amount > 0; })) return clone(kept);
  check_fill(value, self.dtype(), numel(sizes));
  const Tensor result =
      empty(is_channels_last(self) ? Geometry::channels_last(sizes) : Geometry::contiguous(sizes), self.dtype());
  // Each element is written once: first the borders, from the outermost dimension in, and then the interior.
  const Tensor fill = Tensor::scalar(value, self.dtype());
  Tensor interior = result;
  for (int64_t i = std::ssize(pads) - 2; i >= 0; i -= 2) {
    const int64_t dim = self.dim() - 1 - (i / 2);
    const Size begin = std::max<Size>(pads[i], 0);
    copy_(slice(interior, dim, 0, begin), fill);
    copy_(slice(interior, dim, begin + kept.size(dim), std::nullopt), fill);
    interior = narrow(interior, dim, begin, kept.size(dim));
  }
  copy_(interior, kept);
  return result;
}

namespace {

/// The position in a dimension of `whole` that each element of its padded form comes from.
Tensor padded_positions(Size whole, Size before, Size after, std::string_view mode) {
  // A circle is closed after cropping, but a reflection also shows what was cropped.
  const Size first = mode == "circular" && before < 0 ? -before : Size();
  const Size size = whole - first + (mode == "circular" && after < 0 ? after : Size());
  const Size count = whole + before + after;
  check(size > 0 || (whole > 0 && count == 0), "an empty dimension cannot be padded from itself");
  const Size start = -before - first;
  const Tensor positions = iota(count) + start;
  if (mode == "replicate") return call<"aten::clamp">(positions, 0, size - 1);
  const Size margin = mode == "reflect" ? size - 1 : size;
  check(count == 0 || (start >= -margin && start + count <= size + margin),
        "the padding is too large for a dimension of size {}", size);
  if (mode == "reflect") return margin - call<"aten::abs">(call<"aten::abs">(positions) - margin);
  return where(positions < 0, positions + size, where(positions < size, positions, positions - size)) + first;
}

Tensor pad(const Tensor& self, const Dims& pads, const std::string& mode, std::optional<double> value) {
  if (mode == "constant") return constant_pad(self, pads, value.value_or(0));
  check(mode == "reflect" || mode == "replicate" || mode == "circular", "unknown padding mode '{}'", mode);
  if (mode != "circular") no_bools(self);
  const int64_t rank = std::ssize(pads) / 2;
  check(pads.size() % 2 == 0 && rank >= 1 && rank <= 3, "the padding {} is not for 1, 2 or 3 dimensions", pads);
  mode == "circular" ? check_spatial_rank(self, rank) : check_image(self, rank);
  for (const Size amount : pads) bounded(amount);
  Tensor result = self;
  for (int64_t i = 0, dim = self.dim() - 1; i < std::ssize(pads); i += 2, --dim) {
    const Size size = self.size(dim);
    check(size + pads[i] + pads[i + 1] >= 0, "the padding {} crops more than the input {} has", pads, self);
    result = index_select(result, dim, padded_positions(size, pads[i], pads[i + 1], mode));
  }
  return mode == "circular" ? packed(result) : in_layout_of(self, result);
}

Tensor hstack(const Tensors& tensors) {
  const auto parts = call<"aten::atleast_1d.Sequence", Tensors>(tensors);
  return cat(parts, !parts.empty() && parts[0].dim() > 1 ? 1 : 0);
}

Tensor column_stack(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.dim() < 2) tensor = view(tensor, {tensor.numel(), 1});
  }
  return cat(tensors, 1);
}

const Family family("joining", [](Library& library) {
  library.composite("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", cat)
      .needs_separate_output()
      .also("aten::concat")
      .also("aten::concatenate")
      .quantized(QuantizedForm::Reals);
  library.composite("aten::stack(Tensor[] tensors, int dim=0) -> Tensor", stack).quantized(QuantizedForm::Reals);
  library.composite("aten::hstack(Tensor[] tensors) -> Tensor", hstack);
  library
      .composite("aten::vstack(Tensor[] tensors) -> Tensor",
                 [](const Tensors& tensors) { return cat(call<"aten::atleast_2d.Sequence", Tensors>(tensors), 0); })
      .also("aten::row_stack");
  library.composite("aten::dstack(Tensor[] tensors) -> Tensor",
                    [](const Tensors& tensors) { return cat(call<"aten::atleast_3d.Sequence", Tensors>(tensors), 2); });
  library.composite("aten::column_stack(Tensor[] tensors) -> Tensor", column_stack);
  library.composite("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor", constant_pad)
      .quantized(QuantizedForm::RealsAndNumbers);
  library.composite("aten::pad(Tensor self, SymInt[] pad, str mode='constant', float? value=None) -> Tensor", pad)
      .quantized(QuantizedForm::RealsAndNumbers);
  for (const int rank : {1, 2, 3}) {
    for (const auto& [name, mode] : {std::pair{"reflection", "reflect"}, {"replication", "replicate"}}) {
      library
          .composite(fmt::format("aten::{}_pad{}d(Tensor self, SymInt[{}] padding) -> Tensor", name, rank, 2 * rank),
                     [mode](const Tensor& self, const Dims& pads) { return pad(self, pads, mode, std::nullopt); })
          .quantized(QuantizedForm::Integers);
    }
  }
});

}  // namespace
}  // namespace relight
