#include "api/libtorch/include/gradients/optim.h"

#include <cmath>

#include "api/libtorch/include/gradients/autograd.h"
#include "api/libtorch/include/tensors/functions.h"
#include "api/libtorch/instance.h"
#include "api/libtorch/native.h"

namespace own = relight::libtorch;

namespace torch::inline on_relight::optim {
namespace {

void require_within(const char* name, double value, double limit = INFINITY) {
  TORCH_CHECK(value >= 0 && value < limit, "Invalid ", name, ": ", value);
}

void require_valid(const SGDOptions& options) {
  require_within("momentum value", options.momentum());
  TORCH_CHECK(!options.nesterov() || (options.momentum() > 0 && options.dampening() == 0),
              "Nesterov momentum requires a momentum and zero dampening");
}

template <bool IsDecoupled>
void require_valid(const AdamOptionsOf<IsDecoupled>& options) {
  require_within("epsilon value", options.eps());
  require_within("beta parameter at index 0", std::get<0>(options.betas()), 1);
  require_within("beta parameter at index 1", std::get<1>(options.betas()), 1);
}

Tensor gradient_of(const Tensor& tensor, double decay) {
  return decay == 0 ? tensor.grad() : tensor.grad().add(tensor, decay);
}

void descend(const Tensor& tensor, const SGDOptions& options, Optimizer::Moments& moments) {
  Tensor direction = gradient_of(tensor, options.weight_decay());
  if (const double momentum = options.momentum(); momentum != 0) {
    Tensor& mean = moments.mean;
    mean = mean.defined() ? (mean * momentum).add(direction, 1 - options.dampening()) : direction.clone();
    direction = options.nesterov() ? direction.add(mean, momentum) : mean;
  }
  tensor.sub_(direction, options.lr());
}

template <bool IsDecoupled>
void descend(const Tensor& tensor, const AdamOptionsOf<IsDecoupled>& options, Optimizer::Moments& moments) {
  auto& [steps, mean, square, greatest_square] = moments;
  if (steps == 1) mean = square = greatest_square = zeros_like(tensor);
  const Tensor gradient = gradient_of(tensor, IsDecoupled ? 0 : options.weight_decay());
  if (IsDecoupled) tensor.mul_(1 - (options.lr() * options.weight_decay()));

  const auto [mean_decay, square_decay] = options.betas();
  mean = mean.lerp(gradient, 1 - mean_decay);
  square = square.lerp(gradient.square(), 1 - square_decay);
  greatest_square = options.amsgrad() ? maximum(greatest_square, square) : square;
  // Both averages start at zero, and so are too small at first.
  const Tensor deviation = (greatest_square / (1 - std::pow(square_decay, steps))).sqrt();
  tensor.addcdiv_(mean, deviation + options.eps(), -options.lr() / (1 - std::pow(mean_decay, steps)));
}

}  // namespace

OptimizerOptions& OptimizerParamGroup::options() const {
  TORCH_CHECK(has_options(), "the group has no options of its own");
  return *options_;
}

Optimizer::Optimizer(const std::vector<OptimizerParamGroup>& groups, const OptimizerOptions& defaults)
    : defaults_(defaults.clone()) {
  for (const OptimizerParamGroup& group : groups) add_param_group(group);
}

Optimizer::~Optimizer() = default;

void Optimizer::add_param_group(const OptimizerParamGroup& group) {
  for (const Tensor& tensor : group.params()) {
    TORCH_CHECK(tensor.is_leaf(), "can't optimize a non-leaf Tensor");
    TORCH_CHECK_NOT_IMPLEMENTED(!own::Instance::is_lent(own::native(tensor)),
                                "Relight does not train: the weights of a module get no gradient");
  }
  groups_.emplace_back(group.params(), (group.has_options() ? group.options() : defaults()).clone());
}

Tensor Optimizer::step(const LossClosure& closure) {
  const AutoGradMode for_closure(true);
  Tensor loss = closure ? closure() : Tensor();
  const NoGradGuard no_grad;
  for (const OptimizerParamGroup& group : groups_) {
    for (const Tensor& tensor : group.params()) {
      if (!tensor.grad().defined()) continue;
      Moments& moments = moments_[own::native(tensor).identity()];
      ++moments.steps;
      move(tensor, group.options(), moments);
    }
  }
  return loss;
}

void Optimizer::zero_grad(bool drops) {
  for (const OptimizerParamGroup& group : groups_) {
    for (const Tensor& tensor : group.params()) {
      if (!tensor.grad().defined()) continue;
      drops ? tensor.mutable_grad().reset() : void(tensor.grad().detach_().zero_());
    }
  }
}

template <class Options>
OptimizerWith<Options>::OptimizerWith(const std::vector<OptimizerParamGroup>& groups, const Options& defaults)
    : Optimizer(groups, defaults) {
  require_within("learning rate", defaults.lr());
  require_within("weight_decay value", defaults.weight_decay());
  require_valid(defaults);
}

template <class Options>
void OptimizerWith<Options>::move(const Tensor& tensor, const OptimizerOptions& options, Moments& moments) const {
  const auto* fitting = dynamic_cast<const Options*>(&options);
  TORCH_CHECK(fitting, "a group has the options of another optimizer");
  descend(tensor, *fitting, moments);
}

template class OptimizerWith<SGDOptions>;
template class OptimizerWith<AdamOptions>;
template class OptimizerWith<AdamWOptions>;

}  // namespace torch::inline on_relight::optim
