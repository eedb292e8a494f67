// What a program's tape keeps and frees while the program runs for long.
#include <malloc.h>

#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using torch::Tensor;
using torch::autograd::grad;

const std::string cubes = "def forward(self, x: Tensor) -> Tensor:\n  return torch.sum(torch.pow(x, 3))";

/// The bytes by which the heap grows with each `step`, once that has settled.
double growth_of(const std::function<void()>& step) {
  constexpr int steps = 1000;
  const auto used_after = [&](int count) {
    for (int i = 0; i < count; ++i) step();
    const auto heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
  };
  const double before = used_after(steps / 5);
  return (used_after(steps) - before) / steps;
}

/// It is less than the smallest record on the tape.
constexpr double next_to_none = 30;

/// Makes enough calls on the tape that it frees all that it can.
void idle() {
  const Tensor other = torch::ones({1}, torch::requires_grad());
  for (int i = 0; i < 200; ++i) other.sin();
}

TEST(LibtorchHistory, ViewsOfALastingTensorLeaveNothing) {
  const Tensor x = torch::ones({2, 3}, torch::requires_grad());
  EXPECT_LT(growth_of([&] { x.view({-1})[1]; }), next_to_none);
  const auto step = [&] {
    x.t()[0].square().sum().backward();
    x.data() -= 0.001 * x.grad();
    x.grad().zero_();
  };
  EXPECT_LT(growth_of(step), next_to_none);
}

TEST(LibtorchHistory, NewLeavesOverALastingTensorLeaveNothing) {
  const Tensor x = torch::ones({3});
  EXPECT_LT(growth_of([&] { x.detach().requires_grad_().sum().backward(); }), next_to_none);
  EXPECT_LT(growth_of([&] { x.requires_grad_(false).requires_grad_().sum().backward(); }), next_to_none);
}

TEST(LibtorchHistory, DetachingEndsAChainOfSteps) {
  Tensor x = torch::ones({3}, torch::requires_grad());
  const auto step = [&] { x = (x - 0.001 * grad({x.square().sum()}, {x})[0]).detach().requires_grad_(); };
  EXPECT_LT(growth_of(step), next_to_none);
}

TEST(LibtorchHistory, AViewThatIsHeldKeepsItsPlace) {
  const Tensor x = torch::tensor({1.0, 2.0}, torch::requires_grad());
  const Tensor row = x.view({1, 2});
  const Tensor last = x.view({2, 1})[1];
  const Tensor y = row.t().flatten().square().sum() + x.sum();
  idle();
  EXPECT_THAT(grad({y}, {row}, {}, true)[0], holds({1, 2}, {2, 4}));
  EXPECT_THAT(grad({y + last}, {x})[0], holds({2}, {3, 6}));
}

TEST(LibtorchHistory, AWriteThroughAViewThatHasEndedCounts) {
  const Tensor x = torch::tensor({1.0, 2.0}, torch::requires_grad());
  const Tensor y = torch::zeros({2});
  y[0] = x[1] * 5;
  idle();
  EXPECT_THAT(grad({y.sum()}, {x})[0], holds({2}, {0, 5}));
}

TEST(LibtorchHistory, HigherDerivativesFindWhatWasSaved) {
  const Tensor x = torch::tensor({1.0, 2.0}, torch::requires_grad());
  const Tensor y = module_of(cubes).forward({x * 2}).toTensor() + (x * 3).view({1, 2}).square().sum();
  idle();
  y.backward({}, true, true);
  idle();
  EXPECT_THAT(grad({x.grad().sum()}, {x})[0], holds({2}, {66, 114}));
}

TEST(LibtorchHistory, ASparseTensorKeepsThatOfItsValues) {
  const Tensor x = torch::tensor({1.0, 2.0}, torch::requires_grad());
  const Tensor sparse = torch::sparse_coo_tensor(torch::tensor({0, 2}).view({1, 2}), x * 2, {3});
  idle();
  EXPECT_THAT(grad({sparse.to_dense().square().sum()}, {x})[0], holds({2}, {8, 16}));
}

TEST(LibtorchHistory, AGradientThatWasAssignedStays) {
  const Tensor x = torch::ones({2}, torch::requires_grad());
  x.mutable_grad() = torch::full({2}, 3.0);
  idle();
  EXPECT_THAT(x.grad(), holds({2}, {3, 3}));
}

}  // namespace
}  // namespace libtorch_test
