#pragma once

#include <cstdint>

#include "ir/values/tensor.h"

namespace relight {

/// Calls `visit` with a value of the C++ type in which elements of `dtype` are computed:
/// `bool`, `int64_t`, `float`, `double` or `Complex`.
template <class Visit>
decltype(auto) with_compute_type(DType dtype, Visit visit) {
  switch (compute_type(dtype)) {
    case DType::Bool: return visit(bool{});
    case DType::Long: return visit(int64_t{});
    case DType::Float: return visit(float{});
    case DType::Double: return visit(double{});
    default: return visit(Complex{});
  }
}

/// Converts `count` elements from the compute type of `dtype` to `dtype` and back, which wraps or rounds them.
void round_to(DType dtype, void* elements, int64_t count);

/// Walks a tensor's elements in row-major order, a chunk at a time, converting to and from their compute type.
/// This is how fallback kernels serve all element types and strides with code for five types and no strides.
class Cursor {
 public:
  /// Moves over the elements that `geometry` places in the storage of `tensor`.
  Cursor(const Tensor& tensor, const Geometry& geometry);
  explicit Cursor(const Tensor& tensor) : Cursor(tensor, tensor.geometry()) {}

  /// Each moves on by `count` elements. `chunk` has the tensor's compute type.
  void read(void* chunk, int64_t count);
  void write(const void* chunk, int64_t count);

 private:
  using Integers = boost::container::small_vector<int64_t, 6>;

  template <class Transfer>
  void advance(int64_t count, Transfer transfer);

  DType dtype_;
  std::byte* storage_;
  Integers sizes_;  ///< The innermost comes first, and dimensions are merged where they can be.
  Integers strides_;
  Integers index_;
  int64_t offset_;
};

}  // namespace relight
