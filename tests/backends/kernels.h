#pragma once

#include "backends/codegen/machine.h"
#include "tests/support/gpu.h"
#include "tests/support/models.h"

namespace relight::testing {

/// Compares generated kernels with the dispatcher's. Its tests run for each instruction set, and for a GPU.
class Kernels : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cuda") {
      if (!Machine::named(GetParam()).runs_here) GTEST_SKIP() << "this processor lacks " << GetParam();
    } else if (const std::string problem = gpu_problem(); !problem.empty()) {
      GTEST_SKIP() << "this needs a GPU: " << problem;
    }
  }

  static Options options() {
    return GetParam() == "cuda" ? Options{.device = first_gpu} : Options{.instruction_set = GetParam()};
  }

  /// `expression` reads its arguments as `x[0]` and so on. All of it must run in generated code.
  static void expect_compiled(const std::string& expression, const Attributes& weights,
                              const std::vector<Tensors>& calls, double tolerance = 1e-4) {
    const std::string source = "def forward(self, x: List[Tensor]) -> Tensor:\n  return " + expression;
    Session reference = make_session(source, weights, {.opt_level = 0});
    Session compiled = make_session(source, weights, options());
    for (const Tensors& arguments : calls) {
      SCOPED_TRACE(fmt::format("{} on {} with {}", expression, IValue(arguments),
                               weights.empty() ? IValue() : weights.rbegin()->second));
      Tensor actual;
      const StepCounts steps([&] { actual = compiled.forward({{arguments}}).to_tensor(); });
      EXPECT_GT(steps.compiled, 0);
      EXPECT_EQ(steps.dispatched, 0);
      EXPECT_TRUE(is_close(actual, reference.forward({{arguments}}).to_tensor(), tolerance));
    }
  }

  /// With a bias and an activation, which go into the epilogue.
  static void expect_convolution(const Dims& weight, const std::vector<Dims>& inputs, int stride, int padding,
                                 int dilation = 1, int groups = 1) {
    const size_t rank = weight.size() - 2;
    std::vector<Tensors> calls;
    calls.reserve(inputs.size());
    for (const Dims& sizes : inputs) calls.push_back({random_tensor(sizes, 1)});
    expect_compiled(
        fmt::format("torch.leaky_relu(torch.conv{}d(x[0], self.w, self.b, {}, {}, {}, {}))", rank,
                    IValue(Dims(rank, stride)), IValue(Dims(rank, padding)), IValue(Dims(rank, dilation)), groups),
        {{"w", random_tensor(weight, 2, DType::Float, 0.2)}, {"b", random_tensor({weight[0]}, 3)}}, calls, 5e-4);
  }
};

}  // namespace relight::testing
