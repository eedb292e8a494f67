#include "runtime/autograd/pull_back.h"
#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/named_arguments.h"
#include "runtime/ops/nn/layer_gradients.h"
#include "runtime/ops/nn/losses/losses.h"

/// The backward operators of losses and distances, and the forward ones that return more for their sake.
namespace relight {
namespace {

/// The gradient of `self`, given the `slopes` of its losses before they are reduced.
Tensor through_reduction(const Tensor& gradient, const Tensor& self, const Tensor& slopes, int64_t reduction) {
  const Tensor product = slopes * gradient;
  return cast(loss_reduction(reduction) == LossReduction::Mean ? product / self.numel() : product, self.dtype());
}

Tensor within(const Tensor& errors, double bound) { return call<"aten::clamp">(errors, -bound, bound); }

void define_elementwise(Library& library) {
  const auto define = [&](std::string_view name, std::string_view more,
                          Tensor (*slopes)(const Tensor& x, const Tensor& y, double width)) {
    composite_by_name(
        library,
        fmt::format("aten::{}_backward(Tensor grad_output, Tensor self, Tensor target, int reduction{}) -> Tensor",
                    name, more),
        [slopes](const NamedArguments& given) {
          const Tensor self = given.get("self");
          const double width = given.get<double>("delta", given.get<double>("beta"));
          return packed(through_reduction(given.first().to_tensor(), self,
                                          slopes(widen(self), given.get("target"), width),
                                          given.get<int64_t>("reduction")));
        });
  };
  define("mse_loss", "", [](const Tensor& x, const Tensor& y, double) { return (x - y) * 2; });
  define("huber_loss", ", float delta",
         [](const Tensor& x, const Tensor& y, double delta) { return within(x - y, delta); });
  define("smooth_l1_loss", ", float beta", [](const Tensor& x, const Tensor& y, double beta) {
    return beta == 0 ? call<"aten::sign">(x - y) : within((x - y) / beta, 1);
  });
  define("soft_margin_loss", "",
         [](const Tensor& x, const Tensor& y, double) { return 0 - (y * sigmoid(0 - (x * y))); });
  library.composite(
      "aten::binary_cross_entropy_backward(Tensor grad_output, Tensor self, Tensor target, Tensor? weight=None, int "
      "reduction=1) -> Tensor",
      [](const Tensor& gradient, const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction) {
        const Tensor p = widen(self);
        const Tensor slopes = (p - reshape(target, p.sizes())) / call<"aten::clamp_min">((1 - p) * p, double{1e-12F});
        return through_reduction(gradient, self, weight.defined() ? slopes * weight : slopes, reduction);
      });
}

/// The loss, and the sum of the weights of the samples that count. That is zero if a batch is not reduced.
std::pair<Tensor, Tensor> nll_loss_forward(const Tensor& self, const Tensor& target, const Tensor& weight,
                                           int64_t reduction, int64_t ignored) {
  const Tensor loss = packed(call<"aten::nll_loss">(self, target, weight, reduction, ignored));
  if (loss_reduction(reduction) == LossReduction::None && self.dim() > 1) return {loss, full(Dims(), 0, self.dtype())};
  const Tensor certain = expand(Tensor::scalar(-1, self.dtype()), self.sizes());
  return {loss, call<"aten::nll_loss">(certain, target, weight, static_cast<int64_t>(LossReduction::Sum), ignored)};
}

/// The loss, and which classes each row of `target` lists before its first -1.
std::pair<Tensor, Tensor> multilabel_margin_loss_forward(const Tensor& self, const Tensor& target, int64_t reduction) {
  const Tensor loss = call<"aten::multilabel_margin_loss">(self, target, reduction);
  const Tensor labels = call<"aten::atleast_1d">(target);
  const Tensor listed = where(call<"aten::cumsum">(labels < 0, -1) == 0, labels, -1);
  const Tensor is_listed = call<"aten::any.dim">(unsqueeze(listed, -1) == iota(labels.size(-1)), -2);
  return {loss, packed(reshape(cast(is_listed, self.dtype()), target.sizes()))};
}

void define_classification(Library& library) {
  const auto define = [&](const std::string& name, std::string_view rest) {
    define_backward(
        library, fmt::format("{}_backward(Tensor grad_output, Tensor self, Tensor target, {}) -> Tensor", name, rest),
        name);
  };
  for (const std::string name : {"aten::nll_loss", "aten::nll_loss2d"}) {
    library.composite(name +
                          "_forward(Tensor self, Tensor target, Tensor? weight, int reduction, SymInt ignore_index) -> "
                          "(Tensor output, Tensor total_weight)",
                      nll_loss_forward);
    define(name, "Tensor? weight, int reduction, SymInt ignore_index, Tensor total_weight");
  }
  define("aten::multi_margin_loss", "Scalar p, Scalar margin, Tensor? weight=None, int reduction=1");
  library.composite(
      "aten::multilabel_margin_loss_forward(Tensor self, Tensor target, int reduction) -> (Tensor output, Tensor "
      "is_target)",
      multilabel_margin_loss_forward);
  define("aten::multilabel_margin_loss", "int reduction, Tensor is_target");
}

/// The gradient of `a` has the batch dimensions of the distances.
Tensor cdist_backward(const Tensor& gradient, const Tensor& a, const Tensor& b, double power) {
  return pull_back(contiguous(matrices::in_one_batch(a, b).first), gradient,
                   [&](const Tensor& points) { return call<"aten::_cdist_forward">(points, b, power); });
}

const Family family("loss_gradients", [](Library& library) {
  define_elementwise(library);
  define_classification(library);
  library.composite("aten::_cdist_backward(Tensor grad, Tensor x1, Tensor x2, float p, Tensor cdist) -> Tensor",
                    cdist_backward);
  define_backward(library, "aten::_pdist_backward(Tensor grad, Tensor self, float p, Tensor pdist) -> Tensor",
                  "aten::_pdist_forward");
});

}  // namespace
}  // namespace relight
