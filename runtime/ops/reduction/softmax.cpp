#include <cmath>

#include "runtime/autograd/backward.h"
#include "runtime/ops/reduction/reductions.h"

namespace relight {
namespace {

template <bool IsLog>
Tensor softmax(const Tensor& self, int64_t dim, OptionalDType dtype) {
  const Tensor input = cast(self, dtype.value_or(self.dtype()));
  dim = wrap_dim(dim, input.dim());
  if (input.numel() == 0) return empty(input.sizes(), input.dtype());
  check(is_floating(input.dtype()), "it needs a floating-point tensor, not {}", input.dtype());
  const Tensor x = widen(input);
  const Tensor shifted = x - amax(detach(x), {dim});  // At most zero, so exp cannot overflow.
  const Tensor weights = exp(shifted);
  const Tensor total = sum(weights, {dim});
  return packed(cast(IsLog ? shifted - log(total) : weights * (1 / total), input.dtype()));
}

/// Computes `softmax`, but a row that is masked out entirely gives zeros instead of NaN.
Tensor safe_softmax(const Tensor& self, int64_t dim, OptionalDType dtype) {
  const Tensor is_masked = call<"aten::all.dim">(self == -HUGE_VAL, dim, true);
  const Tensor scores = needs_gradient(self) ? where(is_masked, 0, self) : self;  // A NaN would reach the gradient.
  return where(is_masked, 0, softmax<false>(scores, dim, dtype));
}

template <bool IsLog>
Tensor softmax_backward(const Tensor& gradient, const Tensor& output, int64_t dim, DType dtype) {
  check(gradient.sizes() == output.sizes(), "the gradient {} does not fit the output {}", gradient, output);
  const Tensor y = widen(output);
  const Tensor result =
      IsLog ? gradient - (exp(y) * sum(widen(gradient), {dim})) : y * (gradient - sum(y * gradient, {dim}));
  return packed(cast(result, dtype));
}

template <bool IsLog>
void define_softmax(Library& library, std::string_view name) {
  library
      .composite({fmt::format("aten::{}.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", name),
                  fmt::format("aten::special_{}(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", name)},
                 softmax<IsLog>)
      .autocast(IsLog ? CastPolicy::Widen : CastPolicy::Keep);
  library.composite(fmt::format("aten::_{}(Tensor self, int dim, bool half_to_float) -> Tensor", name),
                    [](const Tensor& self, int64_t dim, bool to_float) {
                      return softmax<IsLog>(self, dim, to_float ? DType::Float : self.dtype());
                    });
  library.composite(
      fmt::format(
          "aten::_{}_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> Tensor",
          name),
      softmax_backward<IsLog>);
}

const Family family("softmax", [](Library& library) {
  define_softmax<false>(library, "softmax");
  define_softmax<true>(library, "log_softmax");
  library.composite("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", safe_softmax);
});

}  // namespace
}  // namespace relight
