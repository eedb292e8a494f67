#pragma once

#include "runtime/ops/functional.h"

namespace relight {

/// A fresh tensor in row-major order. Unlike `contiguous`, it always copies.
inline Tensor contiguous_copy(const Tensor& self) {
  return copy_as(self, self.dtype(), Geometry::contiguous(self.sizes()).strides);
}

/// Throws unless both are contiguous vectors of equally many Bytes, which is all that `relight::copy_bytes` takes.
void check_byte_spans(const Tensor& to, const Tensor& from);

}  // namespace relight
