#pragma once

#include <array>

#include "ir/types/dtype.h"

namespace relight::cuda {

/// The address of a 1 or a 0, as the libraries take `alpha` and `beta` for tensors of `dtype`.
inline const void* scale_factor(DType dtype, bool is_one) {
  static constexpr std::array<float, 2> floats{0, 1};
  static constexpr std::array<double, 2> doubles{0, 1};
  const size_t index = is_one ? 1 : 0;
  return dtype == DType::Double ? static_cast<const void*>(&doubles[index]) : &floats[index];
}

}  // namespace relight::cuda
