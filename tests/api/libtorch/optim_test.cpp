#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using torch::Tensor;
using namespace torch::optim;

/// Where five steps lead on a curve that is steep at first.
template <class Method, class Options>
Tensor descent_by(const Options& options) {
  const Tensor x = torch::tensor({1.0, -2.0}, torch::requires_grad());
  Method optimizer({x}, options);
  for (int step = 0; step < 5; ++step) {
    optimizer.zero_grad(step % 2 == 0);
    (x.square().sum() / (1 + 3 * step)).backward();
    optimizer.step();
  }
  return x;
}

TEST(LibtorchOptim, EachOptionHasItsEffect) {
  EXPECT_THAT(descent_by<SGD>(0.1), holds({2}, {0.71239, -1.42478}));
  EXPECT_THAT(descent_by<SGD>(SGDOptions(0.1).momentum(0.9).dampening(0.5).weight_decay(0.2)),
              holds({2}, {-0.04660, 0.09320}));
  EXPECT_THAT(descent_by<SGD>(SGDOptions(0.1).momentum(0.5).nesterov(true)), holds({2}, {0.47604, -0.95207}));
  EXPECT_THAT(descent_by<Adam>(0.1), holds({2}, {0.63227, -1.62685}));
  EXPECT_THAT(descent_by<Adam>(AdamOptions(0.1).betas({0.5, 0.6}).eps(0.1).weight_decay(0.2).amsgrad(true)),
              holds({2}, {0.74089, -1.72593}));
  EXPECT_THAT(descent_by<AdamW>(0.1), holds({2}, {0.62824, -1.61784}));
}

TEST(LibtorchOptim, GroupsHaveOptionsOfTheirOwn) {
  const Tensor x = torch::ones({1}, torch::requires_grad());
  const Tensor y = torch::ones({1}, torch::requires_grad());
  const Tensor unused = torch::ones({1}, torch::requires_grad());
  SGD optimizer({x, unused}, 0.1);
  optimizer.add_param_group(OptimizerParamGroup({y}, std::make_unique<SGDOptions>(0.5)));
  optimizer.param_groups()[0].options().set_lr(0.25);
  const Tensor loss = optimizer.step([&] {
    Tensor sum = x + y;
    sum.backward();
    return sum;
  });
  EXPECT_THAT(torch::cat({loss, x, y, unused}), holds({4}, {2, 0.75, 0.5, 1}));
}

TEST(LibtorchOptim, RefusesBadArguments) {
  const Tensor x = torch::ones({1}, torch::requires_grad());
  EXPECT_THAT([&] { SGD({x * 2}, 0.1); }, fails_with("non-leaf"));
  EXPECT_THAT([&] { SGD({x}, -0.1); }, fails_with("learning rate"));
  EXPECT_THAT([&] { SGD({x}, SGDOptions(0.1).nesterov(true)); }, fails_with("requires a momentum"));
  EXPECT_THAT([&] { Adam({x}, AdamOptions().betas({0.9, 1})); }, fails_with("beta parameter at index 1"));
}

TEST(RelightOptim, RefusesTheWeightsOfAModule) {
  EXPECT_THAT([&] { Adam(std::vector{*net().parameters().begin()}); }, fails_with("does not train"));
}

}  // namespace
}  // namespace libtorch_test
