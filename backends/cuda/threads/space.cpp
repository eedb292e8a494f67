#include "backends/cuda/threads/space.h"

#include <algorithm>
#include <bit>

namespace relight::cuda {
namespace {

using namespace emit;

constexpr int number_bits = 31;

/// Says that `value` has 32 bits, so that a product of two such is one instruction.
Val low_word(Val value) { return zero_extend(convert(value, Element::I32), Element::I64); }

}  // namespace

Space::Space(const Dims& sizes, KernelDescription& kernel) : sizes_(kernel.structural(sizes.size())) {
  const bool has_reciprocals = sizes.size() > 1 && kernel.structural(numel(sizes) <= int64_t{1} << number_bits);
  for (size_t dim = 1; dim < sizes.size(); ++dim) {
    const int64_t size = std::max<int64_t>(sizes[dim], 1);
    sizes_[dim] = kernel.variable(size);
    if (!has_reciprocals) continue;
    // Rounded up, the factor is off by less than 1, and so a quotient by less than 1 / size. It is below 2^32.
    const int64_t shift = number_bits + std::bit_width(static_cast<uint64_t>(size - 1));
    reciprocals_.push_back({kernel.variable((((int64_t{1} << shift) - 1) / size) + 1), kernel.variable(shift)});
  }
}

std::vector<Val> Space::unravel(Val number) const {
  if (reciprocals_.empty()) return relight::unravel(number, sizes_);
  std::vector<Val> indices(sizes_.size(), low_word(number));
  for (size_t dim = sizes_.size(); dim-- > 1;) {
    const auto& [factor, shift] = reciprocals_[dim - 1];
    const Val quotient = convert((indices[dim] * low_word(factor)) >> shift, Element::I32);
    const Val covered = quotient * convert(sizes_[dim], Element::I32);
    indices[dim - 1] = zero_extend(quotient, Element::I64);
    indices[dim] = zero_extend(convert(indices[dim], Element::I32) - covered, Element::I64);
  }
  return indices;
}

}  // namespace relight::cuda
