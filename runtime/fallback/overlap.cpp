#include "runtime/fallback/overlap.h"

#include <algorithm>

namespace relight {
namespace {

enum class Overlap : uint8_t { NoneKnown, Partial, Full };

/// The bytes that a dense tensor covers, from the first to one past the last, counted from `origin`.
std::pair<Size, Size> byte_range(const Tensor& tensor, int64_t origin) {
  const int64_t width = size_of(tensor.dtype());
  return {origin + (tensor.offset() * width), origin + ((tensor.offset() + tensor.numel()) * width)};
}

/// Where the storage of `b` starts, counted from that of `a`. A caller's arrays may be two storages over one memory.
std::optional<int64_t> distance_between(const Tensor& a, const Tensor& b) {
  if (a.storage() == b.storage()) return 0;
  if (!a.is_plain() || !b.is_plain()) return std::nullopt;
  return reinterpret_cast<intptr_t>(b.storage()->data()) - reinterpret_cast<intptr_t>(a.storage()->data());
}

Overlap overlap_of(const Tensor& a, const Tensor& b) {
  if (a.identity() == b.identity()) return Overlap::Full;
  const std::optional<int64_t> distance = distance_between(a, b);
  if (!distance) return Overlap::NoneKnown;
  const auto in_a = byte_range(a, 0);
  const auto in_b = byte_range(b, *distance);
  const bool are_apart = std::max(in_a.first, in_b.first) >= std::min(in_a.second, in_b.second);
  if (are_apart || !a.geometry().is_dense() || !b.geometry().is_dense()) return Overlap::NoneKnown;
  return in_a == in_b && Geometry{a.sizes(), a.strides()}.is_equivalent({b.sizes(), b.strides()}) ? Overlap::Full
                                                                                                  : Overlap::Partial;
}

void check_apart(bool are_apart, const Tensor& written, const Tensor& read) {
  check(are_apart, "the tensor that is written, {}, shares memory with one that is read, {}; clone that one first",
        written, read);
}

}  // namespace

Dims repeated_dims(const Tensor& tensor) {
  Dims dims;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.strides()[dim] == 0 && tensor.sizes()[dim] > 1) dims.push_back(dim);
  }
  return dims;
}

bool has_repeats(const Tensor& tensor) { return !repeated_dims(tensor).empty() && tensor.numel() > 0; }

Tensor without_repeats(const Tensor& tensor) {
  if (!has_repeats(tensor)) return tensor;
  Geometry geometry = tensor.geometry();
  for (const int64_t dim : repeated_dims(tensor)) geometry.sizes[dim] = 1;
  return tensor.view(std::move(geometry));
}

void check_no_repeats(const Tensor& written) {
  check(!has_repeats(written), "several elements of the tensor that is written share their memory; clone it first");
}

void check_no_overlap(const Tensor& written, const Tensor& read) {
  check_apart(overlap_of(written, read) == Overlap::NoneKnown, written, read);
}

void check_no_partial_overlap(const Tensor& written, const Tensor& read) {
  check_apart(overlap_of(written, read) != Overlap::Partial, written, read);
}

}  // namespace relight
