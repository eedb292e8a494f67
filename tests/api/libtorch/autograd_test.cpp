#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using torch::Tensor;
using torch::autograd::grad;

Tensor marked() { return torch::tensor({1.0, 2.0}, torch::requires_grad()); }

const std::string cubes = "def forward(self, x: Tensor) -> Tensor:\n  return torch.sum(torch.pow(x, 3))";

TEST(LibtorchAutograd, AccumulatesThroughOperators) {
  const Tensor x = marked();
  EXPECT_FALSE(x.grad().defined());
  (x * x).sum().backward();
  (3 * x[1]).backward();
  EXPECT_THAT(x.grad(), holds({2}, {2, 7}));
  x.grad().zero_();
  const Tensor y = torch::zeros({2});
  y[0] = x[1] * 5;
  EXPECT_TRUE(y.requires_grad() && !y.is_leaf());
  y.backward(torch::ones({2}));
  EXPECT_THAT(x.grad(), holds({2}, {0, 5}));
  x.mutable_grad() = Tensor();
  EXPECT_FALSE(x.grad().defined());
}

TEST(LibtorchAutograd, GuardsStopRecording) {
  const Tensor x = marked();
  EXPECT_THAT([&] { x.add_(1); }, fails_with(""));
  {
    const torch::NoGradGuard no_grad;
    x.add_(1);
    EXPECT_FALSE(module_of(cubes).forward({x}).toTensor().requires_grad());
  }
  {
    const c10::InferenceMode inference;
    EXPECT_FALSE((x * 2).requires_grad());
  }
  EXPECT_THAT(grad({(x * x).sum()}, {x})[0], holds({2}, {4, 6}));
  EXPECT_THAT([&] { x.detach().sum().backward(); }, fails_with("does not require grad"));
}

TEST(LibtorchAutograd, BackwardHeedsItsInputs) {
  const Tensor x = marked();
  const Tensor y = marked();
  (x * y * 2).sum().backward({}, false, false, std::vector<Tensor>{y});
  EXPECT_FALSE(x.grad().defined());
  EXPECT_THAT(y.grad(), holds({2}, {2, 4}));
  EXPECT_FALSE(grad({x.sum()}, {y}, {}, false, false, true)[0].defined());
}

TEST(LibtorchAutograd, DifferentiatesAMarkedViewWithGaps) {
  std::array<float, 4> data{1, 2, 3, 4};
  const Tensor x = torch::from_blob(data.data(), {2}, {2}, torch::requires_grad());
  module_of(cubes).forward({x}).toTensor().backward();
  EXPECT_THAT(x.grad(), holds({2}, {3, 27}));
}

TEST(LibtorchAutograd, KeepsTheGradientOfAConvertedArgument) {
  std::array<double, 2> data{1, 2};
  const auto options = torch::dtype(torch::kDouble).requires_grad(true);
  const c10::IValue x = torch::from_blob(data.data(), {2}, options).to(torch::kFloat).requires_grad_(true);
  const Tensor energy = module_of(cubes).forward({x}).toTensor();
  x.toTensor().retain_grad();
  energy.backward();
  EXPECT_THAT(x.toTensor().grad(), holds({2}, {3, 12}));
}

TEST(LibtorchAutograd, FlowsThroughAModuleToAnyOrder) {
  const Tensor x = marked();
  const Tensor y = module_of(cubes).forward({x * 2}).toTensor() + x[0];
  EXPECT_THAT(grad({y}, {x}, {}, true)[0], holds({2}, {25, 96}));
  const Tensor slope = grad({y}, {x}, {}, true, true)[0];
  EXPECT_THAT(grad({slope.sum()}, {x})[0], holds({2}, {48, 96}));
}

TEST(LibtorchAutograd, TellsApartResultsAndArguments) {
  torch::jit::Module module = module_of(R"(def forward(self, a: Tensor, b: Tensor) -> Tuple[Tensor, Tensor, Tensor]:
  product = torch.mul(a, torch.mul(b, b))
  return (product, torch.select(product, 0, 1), a))");
  const Tensor a = marked();
  const Tensor b = marked();
  const auto [product, last, same] = module.forward({a, b}).to<std::tuple<Tensor, Tensor, Tensor>>();
  EXPECT_THAT(grad({product}, {a, b}, {torch::tensor({1.0, 0.0})}, true),
              testing::ElementsAre(holds({2}, {1, 0}), holds({2}, {2, 0})));
  EXPECT_THAT(grad({last}, {same})[0], holds({2}, {0, 4}));
  EXPECT_THAT(grad({module.forward({a, a}).toTuple()->elements()[1].toTensor()}, {a})[0], holds({2}, {0, 12}));
}

TEST(LibtorchAutograd, FlowsThroughAModelsOwnGradient) {
  torch::jit::Module module = module_of(R"(def forward(self, x: Tensor) -> Tensor:
  slopes = torch.grad([torch.sum(torch.pow(x, 3))], [x], None, True, True)
  return unchecked_cast(Tensor, slopes[0]))");
  const Tensor x = marked();
  const Tensor slope = module.forward({x + 1}).toTensor();
  EXPECT_THAT(slope, holds({2}, {12, 27}));
  EXPECT_THAT(grad({slope.sum()}, {x})[0], holds({2}, {12, 18}));
}

TEST(LibtorchAutograd, UsesTheStateThatACallSaw) {
  torch::jit::Module module = net();
  const Tensor x = marked();
  const Tensor first = module.run_method("accumulate", x).toTensor();
  module.run_method("accumulate", torch::ones({2}));
  first.sum().backward();
  EXPECT_THAT(x.grad(), holds({2}, {1, 2}));
  EXPECT_EQ(module.attr("calls").toInt(), 2);
  EXPECT_THAT(grad({module.attr("layer").toModule().forward({x}).toTensor().sum()}, {x})[0], holds({2}, {4, 12}));
}

TEST(LibtorchAutograd, FreesHistoryThatNothingHolds) {
  torch::jit::Module module = module_of(cubes);
  std::array<float, 2> data{1, 2};
  int alive = 0;
  for (int step = 0; step < 100; ++step, ++alive) {
    const Tensor x = torch::from_blob(data.data(), {2}, [&](void* /*data*/) { --alive; }, torch::requires_grad());
    module.forward({x.view({1, 2}).sin()});
  }
  EXPECT_LT(alive, 10);
  // The deleters refer to `alive`, and a backward pass frees what is left.
  marked().sum().backward();
  EXPECT_EQ(alive, 0);
}

TEST(RelightAutograd, RefusesWhatItCannotRepeat) {
  torch::jit::Module module = net();
  const Tensor x = marked();
  EXPECT_THAT([&] { module.run_method("drop", x).toTensor().sum().backward(); }, fails_with("random numbers"));
  module.eval();
  EXPECT_THAT(grad({module.run_method("drop", x).toTensor().sum()}, {x})[0], holds({2}, {1, 1}));
  module = module_of("def forward(self, x: Tensor) -> Tensor:\n  return torch.mul(x, torch.rand_like(x))");
  EXPECT_THAT([&] { module.forward({x}).toTensor().sum().backward(); }, fails_with("random numbers"));
  module = module_of("def forward(self, x: Tensor) -> Tensor:\n  return torch.sum(torch.add_(x, 1))");
  EXPECT_THAT([&] { module.forward({x * 2}); }, fails_with("has written to an argument"));
}

}  // namespace
}  // namespace libtorch_test
