#pragma once

#include "tensor.h"

/// Checks that libraries of operators make of their arguments. Each throws a `c10::Error`.
namespace at {
inline namespace on_relight {

/// The name of the operator that checks.
using CheckedFrom = const char*;

/// An argument, with its name and its position from 1 on.
struct TensorArg {
  const Tensor& operator*() const { return tensor; }
  const Tensor* operator->() const { return &tensor; }
  friend std::ostream& operator<<(std::ostream& out, const TensorArg& argument) {
    return out << "argument #" << argument.pos << " '" << argument.name << "'";
  }

  const Tensor& tensor;
  const char* name;
  int pos;
};

inline void checkDefined(CheckedFrom op, const TensorArg& x) {
  TORCH_CHECK(x->defined(), op, ": ", x, " is undefined");
}
inline void checkContiguous(CheckedFrom op, const TensorArg& x) {
  TORCH_CHECK(x->is_contiguous(), op, ": ", x, " must be contiguous");
}
inline void checkDim(CheckedFrom op, const TensorArg& x, int64_t rank) {
  TORCH_CHECK(x->dim() == rank, op, ": ", x, " must have ", rank, " dimensions, but has ", x->dim());
}
inline void checkSize(CheckedFrom op, const TensorArg& x, IntArrayRef sizes) {
  TORCH_CHECK(x->sizes() == sizes, op, ": ", x, " must have the sizes ", sizes, ", but has ", x->sizes());
}
inline void checkSize(CheckedFrom op, const TensorArg& x, int64_t dim, int64_t size) {
  TORCH_CHECK(x->size(dim) == size, op, ": dimension ", dim, " of ", x, " must be ", size, ", but is ", x->size(dim));
}
inline void checkScalarType(CheckedFrom op, const TensorArg& x, ScalarType type) {
  TORCH_CHECK(x->scalar_type() == type, op, ": ", x, " must be ", type, ", but is ", x->scalar_type());
}
inline void checkSameSize(CheckedFrom op, const TensorArg& a, const TensorArg& b) { checkSize(op, b, a->sizes()); }
inline void checkSameType(CheckedFrom op, const TensorArg& a, const TensorArg& b) {
  checkScalarType(op, b, a->scalar_type());
}

/// It passes over undefined tensors, as the next one does.
inline void checkAllContiguous(CheckedFrom op, ArrayRef<TensorArg> arguments) {
  for (const TensorArg& x : arguments) {
    if (x->defined()) checkContiguous(op, x);
  }
}
inline void checkAllSameType(CheckedFrom op, ArrayRef<TensorArg> arguments) {
  const TensorArg* first = nullptr;
  for (const TensorArg& x : arguments) {
    if (!x->defined()) continue;
    if (!first) first = &x;
    checkSameType(op, *first, x);
  }
}

}  // namespace on_relight
}  // namespace at
