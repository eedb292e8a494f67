#include <algorithm>

#include "runtime/ops/functional.h"

/// The operators under `prims::` that PyTorch's decompositions leave in exported programs.
namespace relight {
namespace {

/// `dims` says which dimension of the result each of `self` becomes.
Tensor broadcast_in_dims(const Tensor& self, const Dims& sizes, const Dims& dims) {
  const int64_t rank = std::ssize(sizes);
  check(std::ssize(dims) == self.dim() && wrap_dims(dims, rank) == dims,
        "{} must be ascending, and name a dimension for each of {}", dims, self);
  Tensor result = self;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (std::ranges::count(dims, dim) == 0) result = unsqueeze(result, dim);
  }
  return expand(result, sizes);
}

const Family family("primitive_forms", [](Library& library) {
  library.composite("prims::scalar_tensor(Scalar s, *, ScalarType? dtype=None, Device? device=None) -> Tensor",
                    [](const Scalar& value, std::optional<DType> dtype) {
                      return full(Dims(), value, dtype.value_or(result_type(std::array<IValue, 1>{value})));
                    });
  library.composite({"prims::convert_element_type(Tensor a, ScalarType dtype) -> Tensor",
                     "quantized_decomposed::convert_element_type.no_fuse(Tensor input, ScalarType dtype) -> Tensor"},
                    [](const Tensor& self, DType dtype) { return clone(cast(self, dtype)); });
  library.composite(
      "prims::iota(SymInt length, *, SymInt start, SymInt step, ScalarType dtype, Device device, bool requires_grad) "
      "-> Tensor",
      [](Size length, Size start, Size step, DType dtype) { return cast((iota(length) * step) + start, dtype); });
  library.view("prims::broadcast_in_dim(Tensor(a) a, SymInt[] shape, int[] broadcast_dimensions) -> Tensor(a)",
               broadcast_in_dims);
});

}  // namespace
}  // namespace relight
