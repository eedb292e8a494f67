#include <cmath>

#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// 1 for what is kept and 0 for what is dropped: single elements, or whole channels.
Tensor draw_mask(const Tensor& input, double p, bool by_channel) {
  Geometry layout = layout_for(input);
  if (by_channel) {
    check(input.dim() >= 2, "dropping channels needs an input with a batch and channels");
    Dims sizes(input.dim(), 1);
    std::copy_n(input.sizes().begin(), 2, sizes.begin());
    layout = Geometry::contiguous(sizes);
  }
  return call<"aten::bernoulli_.float">(empty(layout, input.dtype()), 1 - p);
}

Tensor rescaled(const Tensor& input, const Tensor& mask, double p) { return input * (mask / (1 - p)); }

/// Drops to the limit of SELU instead of to zero, and keeps the mean and the variance.
Tensor self_normalized(const Tensor& input, const Tensor& mask, double p) {
  constexpr double limit = 1.7580993408473766;
  const double scale = 1 / std::sqrt((limit * limit * p + 1) * (1 - p));
  return input * (mask * scale) + ((mask - 1) * (limit * scale) + limit * scale * p);
}

void define_dropout(Library& library, std::string_view name, bool by_channel, decltype(rescaled)* apply) {
  library
      .composite(fmt::format("aten::{}(Tensor input, float p, bool train) -> Tensor", name),
                 [=](const Tensor& input, double p, bool is_training) {
                   check(p >= 0 && p <= 1, "p must be from 0 to 1, but is {}", p);
                   if (!is_training || p == 0 || input.numel() == 0) return input;
                   return p == 1 ? input * 0 : apply(input, draw_mask(input, p, by_channel), p);
                 })
      .may_return_input()
      .random()
      .in_place();
}

std::pair<Tensor, Tensor> native_dropout(const Tensor& input, double p, std::optional<bool> is_training) {
  if (is_training == false) return {clone(input), full(layout_for(input), true, DType::Bool)};
  const Tensor mask = draw_mask(input, p, false);
  return {input * mask * (p == 1 ? 0 : 1 / (1 - p)), mask != 0};
}

const Family family("dropout", [](Library& library) {
  define_dropout(library, "dropout", false, rescaled);
  define_dropout(library, "feature_dropout", true, rescaled);
  define_dropout(library, "alpha_dropout", false, self_normalized);
  define_dropout(library, "feature_alpha_dropout", true, self_normalized);
  library.composite("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)", native_dropout)
      .random();
});

}  // namespace
}  // namespace relight
