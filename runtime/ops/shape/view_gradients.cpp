#include "runtime/ops/indexing/indexing.h"

/// The backward operators of views, which put a gradient in its place among zeros.
namespace relight {
namespace {

/// Zeros of these `sizes`, but for `gradient` in the view that `part_of` takes of them.
template <class View>
Tensor among_zeros(const Tensor& gradient, const Dims& sizes, View part_of) {
  Tensor result = full(sizes, 0, gradient.dtype());
  copy_(part_of(result), gradient);
  return result;
}

/// Windows may overlap, so their gradients add up.
Tensor unfold_backward(const Tensor& gradient, const Dims& sizes, int64_t dim, int64_t size, int64_t step) {
  if (sizes.empty()) return view(sum(as_vector(gradient), {0}), {});
  const Tensor zeros = full(sizes, 0, gradient.dtype());
  dim = wrap_dim(dim, zeros.dim());
  check(gradient.sizes() == unfold(zeros, dim, size, step).sizes(), "the gradient {} does not fit the windows of {}",
        gradient, zeros);
  const Tensor positions = unfold(iota(sizes[dim]), 0, size, step);
  const Tensor windows = movedim(movedim(gradient, dim, 0), -1, 1);
  return packed(movedim(scatter(movedim(zeros, dim, 0), {positions}, windows, Combine::Add), 0, dim));
}

const Family family("view_gradients", [](Library& library) {
  const auto schema = [](std::string_view name, std::string_view rest) {
    return fmt::format("aten::{}_backward(Tensor grad_output, SymInt[] input_sizes, {}) -> Tensor", name, rest);
  };
  library.composite(schema("select", "int dim, SymInt index"),
                    [](const Tensor& gradient, const Dims& sizes, int64_t dim, int64_t index) {
                      return among_zeros(gradient, sizes, [&](const Tensor& all) { return select(all, dim, index); });
                    });
  library.composite(
      schema("slice", "int dim, SymInt start, SymInt end, SymInt step"),
      [](const Tensor& gradient, const Dims& sizes, int64_t dim, int64_t start, int64_t end, int64_t step) {
        return among_zeros(gradient, sizes, [&](const Tensor& all) { return slice(all, dim, start, end, step); });
      });
  library.composite(schema("diagonal", "int offset, int dim1, int dim2"),
                    [](const Tensor& gradient, const Dims& sizes, int64_t offset, int64_t rows, int64_t columns) {
                      return among_zeros(gradient, sizes, [&](const Tensor& all) {
                        return call<"aten::diagonal">(all, offset, rows, columns);
                      });
                    });
  library.composite(
      "aten::unfold_backward(Tensor grad_in, SymInt[] input_sizes, int dim, int size, int step) -> Tensor",
      unfold_backward);
});

}  // namespace
}  // namespace relight
