#include "runtime/ops/nn/losses/losses.h"

#include <numbers>

#include "runtime/ops/reduction/reductions.h"

// Losses that compare a prediction with a target element by element, and those that compare embeddings.
namespace relight {

LossReduction loss_reduction(int64_t code) {
  check(code >= 0 && code <= static_cast<int64_t>(LossReduction::Sum), "there is no reduction numbered {}", code);
  return static_cast<LossReduction>(code);
}

Tensor reduce_losses(const Tensor& losses, int64_t reduction, DType dtype) {
  switch (loss_reduction(reduction)) {
    case LossReduction::Mean: return cast(call<"aten::mean">(losses), dtype);
    case LossReduction::Sum: return cast(call<"aten::sum">(losses), dtype);
    case LossReduction::None: break;
  }
  return cast(losses, dtype);
}

namespace {

Tensor reduce(const Tensor& losses, int64_t reduction) { return reduce_losses(losses, reduction, losses.dtype()); }

DType common_type(const Tensor& a, const Tensor& b) { return result_type(std::array<IValue, 2>{a, b}); }

Tensor at_least(const Tensor& self, const Scalar& lowest) { return call<"aten::clamp_min">(self, lowest); }

Tensor weighted(const Tensor& losses, const Tensor& weight) {
  return weight.defined() ? losses * expand(weight, losses.sizes()) : losses;
}

/// Unlike a plain difference, it takes a bool beside a float.
Tensor error_of(const Tensor& self, const Tensor& target) {
  const DType dtype = common_type(self, target);
  check(is_floating(dtype), "it needs floating-point tensors, not {}", dtype);
  return cast(self, dtype) - cast(target, dtype);
}

/// Quadratic for errors below `width`, and beyond that linear with a slope of 1.
Tensor smooth_l1(const Tensor& self, const Tensor& target, double width) {
  const Tensor error = call<"aten::abs">(error_of(widen(self), target));
  const Tensor is_near = error < width;
  const Tensor near = where(is_near, error, 0);  // The square of an infinite error would make the gradient NaN.
  return where(is_near, 0.5 * near * near / width, error - (0.5 * width));
}

Tensor binary_cross_entropy(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction) {
  check(self.numel() == target.numel(), "the target {} does not fit the input {}", target, self);
  check_same_dtype({self, target});
  constexpr int lowest_log = -100;  // Keeps the loss finite where a prediction is certain and wrong.
  const Tensor p = widen(self);
  const Tensor y = reshape(widen(target), self.sizes());
  const Tensor is_probability = (p >= 0) & (p <= 1) & (y >= 0) & (y <= 1);
  check(item(call<"aten::sum">(is_probability)) == self.numel(),
        "all elements of input and target should be between 0 and 1");
  const Tensor losses =
      ((y - 1) * at_least(call<"aten::log1p">(0 - p), lowest_log)) - (y * at_least(log(p), lowest_log));
  return reduce_losses(in_layout(weighted(losses, weight), layout_for(self)), reduction, self.dtype());
}

Tensor binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target, const Tensor& weight,
                                        const Tensor& positive_weight, int64_t reduction) {
  check(is_floating(target.dtype()), "the target must be floating-point, but is {}", target);
  const Tensor y = widen(target);
  Tensor log_p = call<"aten::log_sigmoid">(widen(self));
  if (positive_weight.defined()) log_p = log_p * (((widen(positive_weight) - 1) * y) + 1);
  return reduce_losses(weighted(((1 - y) * self) - log_p, weight), reduction, target.dtype());
}

Tensor kl_divergence(const Tensor& self, const Tensor& target, int64_t reduction, bool is_log_target) {
  check(is_floating(self.dtype()) && is_floating(target.dtype()), "it needs floating-point tensors, not {} and {}",
        self, target);
  const Tensor y = widen(target);
  const Tensor losses = is_log_target ? exp(y) * (y - self) : where(y == 0, 0, y * log(y)) - (y * self);
  return reduce_losses(losses, reduction, common_type(self, target));
}

Tensor poisson_loss(const Tensor& input, const Tensor& target, bool is_log_input, bool is_full, double eps,
                    int64_t reduction) {
  const Tensor losses = is_log_input ? exp(input) - (target * input) : input - (target * log(input + eps));
  if (!is_full) return reduce(losses, reduction);
  const Tensor stirling = (target * log(target)) - target + (0.5 * log(2 * std::numbers::pi * target));
  return reduce(losses + where(target <= 1, 0, stirling), reduction);
}

void define_elementwise(Library& library) {
  const auto schema = [](std::string_view name, std::string_view more = "") {
    return fmt::format("aten::{}(Tensor self, Tensor target, int reduction=1{}) -> Tensor", name, more);
  };
  library
      .composite(schema("l1_loss"),
                 [](const Tensor& self, const Tensor& target, int64_t reduction) {
                   return reduce(call<"aten::abs">(self - target), reduction);
                 })
      .autocast(CastPolicy::Widen);
  library
      .composite(schema("mse_loss"),
                 [](const Tensor& self, const Tensor& target, int64_t reduction) {
                   const Tensor error = error_of(self, target);
                   return reduce(error * error, reduction);
                 })
      .autocast(CastPolicy::Widen);
  library
      .composite(schema("smooth_l1_loss", ", float beta=1.0"),
                 [](const Tensor& self, const Tensor& target, int64_t reduction, double beta) {
                   check(beta >= 0, "beta must not be negative, but is {}", beta);
                   return reduce_losses(smooth_l1(self, target, beta), reduction, common_type(self, target));
                 })
      .autocast(CastPolicy::Widen);
  library.composite(schema("huber_loss", ", float delta=1.0"), [](const Tensor& self, const Tensor& target,
                                                                  int64_t reduction, double delta) {
    check(delta > 0, "delta must be positive, but is {}", delta);
    return reduce_losses(smooth_l1(self, target, delta) * delta, reduction, common_type(self, target));
  });
  library
      .composite(schema("soft_margin_loss"),
                 [](const Tensor& self, const Tensor& target, int64_t reduction) {
                   return reduce_losses(call<"aten::log1p">(exp(0 - (widen(self) * target))), reduction, self.dtype());
                 })
      .autocast(CastPolicy::Widen);
  library.composite(schema("kl_div", ", *, bool log_target=False"), kl_divergence).autocast(CastPolicy::Widen);
  library.composite(
      "aten::binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1) -> Tensor",
      binary_cross_entropy);
  library
      .composite(
          "aten::binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? "
          "pos_weight=None, "
          "int reduction=1) -> Tensor",
          binary_cross_entropy_with_logits)
      .autocast(CastPolicy::Widen);
  library.composite(
      "aten::poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction) -> "
      "Tensor",
      poisson_loss);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  const DType dtype = common_type(a, b);
  check(is_floating(dtype) && eps >= 0,
        "it needs floating-point inputs and an eps that is not negative, but got {} and {}", dtype, eps);
  const Dims sizes = broadcast_sizes(a.sizes(), b.sizes());
  const auto direction = [&](const Tensor& vectors) {
    const Tensor x = expand(widen(cast(vectors, dtype)), sizes);
    return x / at_least(root(sum(x * x, {dim})), eps);
  };
  return cast(squeeze(sum(direction(a) * direction(b), {dim}), {dim}), dtype);
}

Tensor pairwise_distance(const Tensor& a, const Tensor& b, double power, double eps, bool keeps_dim) {
  return call<"aten::linalg_vector_norm">(a - b + eps, power, Dims{-1}, keeps_dim);
}

Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin, int64_t reduction) {
  check(target.dim() <= 1 && a.dim() == target.dim() + 1 && b.dim() == a.dim(),
        "the target {} does not fit the inputs {} and {}", target, a, b);
  constexpr double eps = 1e-12;
  const auto dot = [](const Tensor& x, const Tensor& y) { return call<"aten::sum.dim_IntList">(x * y, Dims{-1}); };
  const Tensor cosine = dot(a, b) / sqrt((dot(a, a) + eps) * (dot(b, b) + eps));
  return reduce(where(target == 1, 1 - cosine, where(target == -1, at_least(cosine - margin, 0), 0)), reduction);
}

Tensor hinge_embedding_loss(const Tensor& self, const Tensor& target, double margin, int64_t reduction) {
  return reduce(where(target != 1, at_least(margin - self, 0), 0) + where(target != -1, self, 0), reduction);
}

Tensor margin_ranking_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin, int64_t reduction) {
  return reduce(at_least((target * (b - a)) + margin, 0), reduction);
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative, double margin,
                           double power, double eps, bool may_swap, int64_t reduction) {
  check(anchor.dim() == positive.dim() && anchor.dim() == negative.dim(),
        "the inputs must have one rank, but are {}, {} and {}", anchor, positive, negative);
  const auto distance = [&](const Tensor& a, const Tensor& b) { return pairwise_distance(a, b, power, eps, false); };
  Tensor far = distance(anchor, negative);
  if (may_swap) far = call<"aten::minimum">(far, distance(positive, negative));
  return reduce(at_least(distance(anchor, positive) + margin - far, 0), reduction);
}

void define_embeddings(Library& library) {
  library
      .composite("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
                 cosine_similarity)
      .autocast(CastPolicy::Widen);
  library.composite(
      "aten::pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False) -> Tensor",
      pairwise_distance);
  library
      .composite(
          "aten::cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=1) "
          "-> "
          "Tensor",
          cosine_embedding_loss)
      .autocast(CastPolicy::Widen);
  library
      .composite("aten::hinge_embedding_loss(Tensor self, Tensor target, float margin=1.0, int reduction=1) -> Tensor",
                 hinge_embedding_loss)
      .autocast(CastPolicy::Widen);
  library
      .composite(
          "aten::margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=1) "
          "-> "
          "Tensor",
          margin_ranking_loss)
      .autocast(CastPolicy::Widen);
  library
      .composite(
          "aten::triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2.0, "
          "float eps=1e-06, bool swap=False, int reduction=1) -> Tensor",
          triplet_margin_loss)
      .autocast(CastPolicy::Widen);
}

const Family family("losses", [](Library& library) {
  define_elementwise(library);
  define_embeddings(library);
});

}  // namespace
}  // namespace relight
