#include "ir/types/dtype_traits.h"
#include "runtime/ops/functional.h"

/// Matrix products of 8-bit floats, each with a scale for all of it or for each row or column.
namespace relight {
namespace {

/// Whether `scale` holds one float, or else one for each place of `sizes`.
bool suits(const Tensor& scale, const Dims& sizes) {
  return scale.dtype() == DType::Float && (scale.sizes() == sizes || scale.numel() == 1);
}

Tensor as_factor(const Tensor& scale) { return scale.dim() == 2 ? scale : view(scale, {}); }

Tensor scaled_product(const Tensor& a, const Tensor& b, const Tensor& scale_a, const Tensor& scale_b,
                      const Tensor& bias, const Tensor& scale_result, std::optional<DType> wanted) {
  check(a.dim() == 2 && b.dim() == 2 && is_float8(a.dtype()) && is_float8(b.dtype()),
        "it needs two matrices of 8-bit floats, but got {} and {}", a, b);
  check(suits(scale_a, {a.size(0), 1}) && suits(scale_b, {1, b.size(1)}),
        "the scales must be single floats, or a column and a row of them, but are {} and {}", scale_a, scale_b);
  check(!bias.defined() || bias.numel() == b.size(1), "the bias {} does not suit {}", bias, b);
  check(!scale_result.defined() || suits(scale_result, {}), "the result's scale must be one float, not {}",
        scale_result);

  const DType dtype = wanted.value_or(a.dtype());
  Tensor result = matmul(widen(a), widen(b)) * as_factor(scale_a) * as_factor(scale_b);
  if (bias.defined()) result = result + cast(reshape(bias, {-1}), DType::Float);
  if (scale_result.defined() && is_float8(dtype)) result = result / as_factor(scale_result);
  return packed(cast(result, dtype));
}

/// The form that `torch.nn.functional.scaled_mm` calls. The scales' sizes already tell its recipes.
Tensor scaled_product_by_recipe(Args args) {
  constexpr int64_t by_row = 1;
  const auto only_scale = [&](size_t position) {
    const auto scales = unbox<Tensors>(args[position]);
    const Dims recipes = args[position + 1].to_dims();
    check(scales.size() == 1 && recipes.size() == 1 && recipes[0] <= by_row,
          "only scales for a whole tensor or for each row are supported");
    return scales[0];
  };
  const Dims contracted = args[10].to_dims();
  check(contracted.empty() || contracted == Dims{1, 0}, "it cannot contract the dimensions {}", contracted);
  return scaled_product(args[0].to_tensor(), args[1].to_tensor(), only_scale(2), only_scale(5), unbox<Tensor>(args[8]),
                        {}, unbox<std::optional<DType>>(args[9]));
}

const Family family("scaled_products", [](Library& library) {
  library.composite(
      "aten::_scaled_mm(Tensor self, Tensor mat2, Tensor scale_a, Tensor scale_b, Tensor? bias=None, "
      "Tensor? scale_result=None, ScalarType? out_dtype=None, bool use_fast_accum=False) -> Tensor",
      scaled_product);
  library.composite(
      "aten::_scaled_mm_v2(Tensor self, Tensor mat2, Tensor[] scale_a, int[] recipe_a, int[] swizzle_a, "
      "Tensor[] scale_b, int[] recipe_b, int[] swizzle_b, Tensor? bias, ScalarType? out_dtype, "
      "int[] contraction_dim=[], bool use_fast_accum=False) -> Tensor",
      scaled_product_by_recipe);
});

}  // namespace
}  // namespace relight
