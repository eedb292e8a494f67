// Chains of kernels that run band by band.

#include "backends/codegen/machine.h"
#include "runtime/plan/observer.h"
#include "runtime/plan/step_summary.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

/// Counts the steps that would run in bands. Under it they run in turn.
class BandCounter : public Observer {
 public:
  void after_step(const std::shared_ptr<const StepSummary>& step) override { count += step->bands > 0 ? 1 : 0; }

  int count = 0;
};

class Chains : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!Machine::named(GetParam()).runs_here) GTEST_SKIP() << "this processor lacks " << GetParam();
  }

  /// One session takes all `inputs`. For each, `kernels` steps must run in bands, which must not change a bit.
  static void expect_bands(const std::string& body, const Attributes& weights, const std::vector<Dims>& inputs,
                           int kernels, int threads = 3) {
    const std::string source = "def forward(self, x) -> Tensor:\n" + body;
    Session reference = make_session(source, weights, {.opt_level = 0});
    Session compiled = make_session(source, weights, {.threads = threads, .instruction_set = GetParam()});
    for (const Dims& sizes : inputs) {
      SCOPED_TRACE(fmt::format("{} on {}", body, sizes));
      const Inputs x{{random_tensor(sizes, 1)}};
      const Tensor banded = compiled.forward(x).to_tensor();
      EXPECT_TRUE(is_close(banded, reference.forward(x).to_tensor(), 5e-4));
      BandCounter counter;
      EXPECT_TRUE(is_close(banded, compiled.forward(x).to_tensor(), 0));
      EXPECT_EQ(counter.count, kernels);
    }
  }

  struct Window {
    int taps, stride, padding;
    int dilation = 1;
    int group_width = 1;
  };

  /// An inverted residual block that widens 8 channels to 72.
  static void expect_block(const Window& window, const std::vector<Dims>& inputs, int kernels = 3) {
    const auto [taps, stride, padding, dilation, group_width] = window;
    const std::string body = fmt::format(R"(
  y = torch.relu(torch.conv2d(x, self.up))
  y = torch.relu(torch.conv2d(y, self.w, None, [{0}, {0}], [{1}, {1}], [{2}, {2}], {3}))
  return torch.conv2d(y, self.down))",
                                         stride, padding, dilation, 72 / group_width);
    expect_bands(body,
                 {{"up", random_tensor({72, 8, 1, 1}, 2)},
                  {"w", random_tensor({72, group_width, taps, taps}, 3, DType::Float, 0.2)},
                  {"down", random_tensor({8, 72, 1, 1}, 4, DType::Float, 0.2)}},
                 inputs, kernels);
  }
};

INSTANTIATE_TEST_SUITE_P(, Chains, ::testing::Values("avx2", "avx512", "aarch64"),
                         [](const auto& info) { return info.param; });

TEST_P(Chains, OfInvertedResidualBlocks) {
  expect_block({.taps = 3, .stride = 1, .padding = 1}, {{1, 8, 37, 29}, {2, 8, 61, 67}, {5, 8, 9, 35}});
  expect_block({.taps = 5, .stride = 2, .padding = 2}, {{2, 8, 47, 33}});
  expect_block({.taps = 3, .stride = 1, .padding = 0, .dilation = 3}, {{2, 8, 83, 21}});
  expect_block({.taps = 3, .stride = 1, .padding = 1, .group_width = 4}, {{2, 8, 37, 19}});
  expect_block({.taps = 2, .stride = 1, .padding = 4}, {{2, 8, 59, 19}});
}

TEST_P(Chains, StepAsideForFewOrShortLines) {
  expect_block({.taps = 3, .stride = 1, .padding = 1}, {{1, 8, 2, 300}, {1, 8, 300, 2}}, 0);
}

TEST_P(Chains, OfDenseConvolutionsWithAResidual) {
  expect_bands(R"(
  z = torch.conv2d(x, self.first)
  y = torch.relu(torch.conv2d(z, self.up))
  return torch.conv2d(torch.add(torch.conv2d(y, self.down, None, [1, 1], [1, 0]), z), self.first))",
               {{"first", random_tensor({8, 8, 1, 1}, 2)},
                {"up", random_tensor({40, 8, 1, 1}, 3)},
                {"down", random_tensor({8, 40, 3, 1}, 4, DType::Float, 0.2)}},
               {{1, 8, 53, 31}, {3, 8, 29, 41}}, 2);
}

TEST_P(Chains, OfFeedForwardLayers) {
  const std::string body = "  return torch.add(torch.linear(torch.gelu(torch.linear(x, self.up)), self.down), x)";
  const Attributes weights{{"up", random_tensor({200, 12}, 2)},
                           {"down", random_tensor({12, 200}, 3, DType::Float, 0.2)}};
  expect_bands(body, weights, {{2, 211, 12}, {3, 701, 12}}, 2);
  expect_bands(body, weights, {{1, 5, 12}}, 0);
  expect_bands(body, weights, {{1, 6001, 12}}, 2, 1);
}

}  // namespace
}  // namespace relight::testing
