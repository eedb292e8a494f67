// An extreme value reaches only the outputs that depend on it, and a long sum keeps its digits.

#include "tests/backends/kernels.h"

namespace relight::testing {
namespace {

void set(const Tensor& place, double value) { copy_(place, Tensor::scalar(value, place.dtype())); }

Tensor pixel(const Tensor& image, int64_t row, int64_t column) { return select(select(image, -2, row), -1, column); }

constexpr const char* padded_convolution = "torch.conv2d(x[0], self.w, None, [1, 1], [1, 1])";

TEST_P(Kernels, AnOutlierStaysInItsWindows) {
  // The first takes large patches, and the second small ones.
  for (const auto& [channels, side] : {std::pair{32, 21}, {160, 5}}) {
    std::vector<Tensors> calls;
    for (const double outlier : {-1e6, -3e38, HUGE_VAL, std::nan("")}) {
      const Tensor image = random_tensor({1, channels, side, side}, 1);
      set(select(pixel(image, 3, std::ssize(calls)), 1, 5), outlier);
      set(select(pixel(image, side - 1, side - 1), 1, 0), outlier);
      calls.push_back({image});
    }
    // The corner is in all windows of its patch, so Winograd's algorithm may serve it. Its error then grows with the
    // outlier, and is small beside the result only if the outlier's weight is not near zero.
    const Tensor weight = random_tensor({channels, channels, 3, 3}, 2, DType::Float, 0.1);
    copy_(select(weight, 1, 0), select(weight, 1, 0) + 0.2);
    expect_compiled(padded_convolution, {{"w", weight}}, calls, 5e-4);
  }
}

TEST_P(Kernels, ALargeChannelWithSmallWeightsHidesNoOutlier) {
  const Tensor weight = random_tensor({32, 32, 3, 3}, 2, DType::Float, 0.1);
  const Tensor image = random_tensor({1, 32, 20, 20}, 1);
  copy_(select(weight, 1, 0), select(weight, 1, 0) * 1e-7);
  set(select(image, 1, 0), 1e7);
  set(select(pixel(image, 9, 9), 1, 5), -1e6);
  expect_compiled(padded_convolution, {{"w", weight}}, {{image}}, 5e-4);
}

TEST_P(Kernels, AWindowOfZerosGivesZero) {
  const Tensor image = full(Dims{1, 32, 20, 20}, 0, DType::Float);
  set(pixel(image, 10, 7), 1);
  expect_compiled(fmt::format("torch.ne({}, 0)", padded_convolution), {{"w", random_tensor({32, 32, 3, 3}, 2)}},
                  {{image}}, 0);
}

TEST_P(Kernels, FiltersThatCountAreExact) {
  const Tensor mask = cast(random_tensor({1, 32, 20, 20}, 1) > 0, DType::Float);
  const Tensor whole = cast(random_tensor({32, 32, 3, 3}, 2, DType::Long, 4), DType::Float);
  for (const Tensor& weight : {full(whole.sizes(), 1, DType::Float), whole / 8})
    expect_compiled(padded_convolution, {{"w", weight}}, {{mask}}, 0);
}

TEST_P(Kernels, AMaskedTapSeesNothing) {
  const Tensor weight = random_tensor({32, 32, 3, 3}, 2);
  set(select(weight, 2, 2), 0);
  Session session =
      make_session(fmt::format("def forward(self, x: List[Tensor]) -> Tensor:\n  return {}", padded_convolution),
                   {{"w", weight}}, options());
  const Tensor image = random_tensor({1, 32, 20, 20}, 1);
  const auto upper_rows = [&] { return narrow(session.forward({{Tensors{image}}}).to_tensor(), 2, 0, 10); };
  const Tensor before = upper_rows();
  set(select(image, 2, 10), 3);
  EXPECT_TRUE(is_close(upper_rows(), before, 0));
}

TEST_P(Kernels, AnInfinityIsUpsampledToItsTapsAlone) {
  const Tensor image = random_tensor({1, 8, 6, 6}, 1);
  set(select(pixel(image, 2, 3), 1, 0), HUGE_VAL);
  for (const int level : {0, 2}) {
    Options chosen = options();
    chosen.opt_level = level;
    const Tensor result =
        make_session("def forward(self, x) -> Tensor:\n  return torch.conv_transpose2d(x, self.w, None, [2, 2])",
                     {{"w", random_tensor({8, 4, 3, 3}, 2)}}, chosen)
            .forward({{image}})
            .to_tensor();
    const Tensor reached = full(result.sizes(), false, DType::Bool);
    set(narrow(narrow(reached, 2, 4, 3), 3, 6, 3), 1);
    EXPECT_TRUE(is_close(call<"aten::isinf">(result), reached));
    EXPECT_FALSE(item(call<"aten::any">(result != result)).to_bool());
  }
}

TEST_P(Kernels, CausalAttentionHidesLaterKeys) {
  Session session = make_session(
      "def forward(self, q, k, v) -> Tensor:\n  return torch.scaled_dot_product_attention(q, k, v, None, 0., True)", {},
      options());
  for (const int64_t length : {16, 520}) {
    const Tensor query = random_tensor({1, 1, length, 4}, 1);
    const Tensor key = random_tensor({1, 1, length, 4}, 2);
    const Tensor before = session.forward({{query, key, query}}).to_tensor();
    set(select(key, 2, -1), std::nan(""));
    set(select(before, 2, -1), std::nan(""));
    EXPECT_TRUE(is_close(session.forward({{query, key, query}}).to_tensor(), before));
  }
}

TEST_P(Kernels, LongSumsKeepTheirDigits) {
  if (GetParam() == "cuda") GTEST_SKIP() << "the simulator is too slow for this";
  constexpr int64_t count = 300'000;
  const Tensor x = expand(tensor("Float(1, 2){0.1, 0.7}"), {count, 2});
  const auto run = [&](const std::string& expression) {
    const std::string source =
        fmt::format("def forward(self, x) -> Tensor:\n  return torch.div({}, {})", expression, count);
    return make_session(source, {}, options()).forward({{contiguous(x)}}).to_tensor();
  };
  EXPECT_TRUE(is_close(run("torch.matmul(torch.t(x), x)"), "Float(2, 2){0.01, 0.07, 0.07, 0.49}", 1e-5));
  EXPECT_TRUE(is_close(run("torch.sum(x, [0])"), "Float(2){0.1, 0.7}", 2e-6));
}

}  // namespace
}  // namespace relight::testing
