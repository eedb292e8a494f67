#pragma once

#include "runtime/ops/quantized/widening_products.h"

/// The kernels take four bytes or two bfloat16 along the depth as one *word*. With that, their tiles, panels and
/// windows are those of floats.
namespace relight::cpu {

/// How many elements of `dtype` a tile takes at once.
inline int64_t per_word(DType dtype) { return size_of(sum_type(dtype)) / size_of(dtype); }

}  // namespace relight::cpu
