// A template's instances give what the interpreter gives, at any sizes, and a few templates serve them all.

#include <set>

#include "api/profile.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

/// A method of `x: [a, b, 8]`, `y: [a, c, 8]` and `n`, which is `c`.
struct Program {
  std::string name;
  std::string body;
};

const std::vector<Program> programs{
    {"Layers", "torch.linear(torch.gelu(torch.layer_norm(torch.linear(x, self.weight), [8])), self.weight)"},
    {"Attention", "torch.scaled_dot_product_attention(x, y, torch.tanh(y))"},
    {"CausalAttention",
     "torch.scaled_dot_product_attention(torch.unsqueeze(x, 0), torch.unsqueeze(x, 0), "
     "torch.unsqueeze(x, 0), None, 0., True)"},
    {"SpelledAttention", "torch.matmul(torch.softmax(torch.matmul(x, torch.transpose(y, 1, 2)), -1), y)"},
    {"OuterProducts", "torch.bmm(torch.transpose(x, 1, 2), torch.bmm(torch.bmm(x, torch.transpose(y, 1, 2)), y))"},
    {"GrowingCache", "torch.stack([torch.cat([x, y], 1), torch.cat([y, torch.neg(x)], 1)])"},
    {"Moments", "torch.add(torch.mean(x, [1]), torch.var(y, [0, 1], False))"},
    {"Peak", "torch.sub(x, torch.amax(x, [0, 2], True))"},
    {"Positions", "torch.add(x, torch.slice(self.table, 0, 0, torch.size(x, 1)))"},
    {"Masks", "torch.where(torch.unsqueeze(torch.lt(torch.arange(torch.size(x, 1)), torch.floordiv(n, 2)), 1), x, 0)"},
    {"FloatsOfSizes", "torch.mul(x, torch.div(torch.sqrt(torch.add(n, 1)), torch.add(torch.numel(x), 0.5)))"},
    {"TracedSizes",
     "torch.div(torch.reshape(x, [int(torch.floor_divide(torch.mul(ops.prim.NumToTensor(torch.numel(x)), 3), "
     "6)), 2]), torch.sqrt(torch.add(ops.prim.NumToTensor(n), 1)))"},
    {"Slices", "torch.add(torch.slice(x, 1, 1, None, 2), torch.select(torch.slice(y, 1, -1), 2, 3).sum())"},
    {"Writes", "torch.add_(torch.slice(torch.fill_(torch.slice(x, 2, 0, 4), n), 1, 1), torch.sum(y))"},
    {"Image",
     "torch.avg_pool2d(torch.max_pool2d(torch.relu(torch.conv2d(image, self.filter, None, [2, 1], [1, 1])), "
     "[3, 3], [2, 2], [1, 1]), [3, 3], [1, 1], [1, 1], False, False)"},
    {"Winograd",
     "torch.conv2d(torch.conv2d(image, self.filter, None, [1, 1], [1, 1]), self.square, None, [1, 1], [1, 1])"},
    {"Depthwise", "torch.conv2d(image, self.depthwise, None, [2, 2], [1, 1], [1, 1], 8)"},
    {"Grouped", "torch.conv2d(image, self.grouped, None, [1, 1], [2, 2], [2, 2], 4)"},
    {"Transposed", "torch.conv_transpose2d(image, torch.transpose(self.filter, 0, 1), None, [2, 2], [1, 1])"},
    {"Enlarged", "torch.upsample_bilinear2d(torch.upsample_nearest2d(image, None, [2., 2.]), [n, 7], False)"},
    {"Shrunk", "torch.upsample_nearest2d(image, None, [1.5, 1.3])"},
    {"Padded", "torch.pad(torch.pad(torch.flip(x, [1]), [0, 0, 2, 1], 'replicate'), [1, 1, 2, 2], 'reflect')"},
    {"Scatter", "torch.index_add(x, 1, torch.remainder(torch.arange(n), torch.size(x, 1)), y)"},
    {"Lstm",
     "torch.lstm(x, [state, torch.neg(state)], [self.gates, self.gates, self.bias, self.bias, self.gates, "
     "torch.neg(self.gates), self.bias, self.bias], True, 1, 0., False, True, True)[0]"},
    {"LastGruState",
     "torch.gru(x, torch.slice(state, 0, 1), [torch.slice(self.gates, 0, 8), torch.mul(torch.slice("
     "self.gates, 0, 0, 24), torch.mean(y))], False, 1, 0., False, False, True)[1]"},
    {"Squeezed", "torch.sum(torch.squeeze(x), [0])"},
    {"Broadcast", "torch.mul(torch.transpose(x, 0, 1), torch.sum(torch.mul(y, torch.slice(x, 1, 0, 1)), [1]))"},
    {"Einsum", "torch.einsum('abk,ack,k->cab', [x, y, torch.select(self.weight, 0, 0)])"},
    {"AliasedIfContiguous", "torch.add_(torch.reshape(torch.transpose(x, 0, 1), [-1, 8]), 1)"},
    {"Spectrum", "torch.fft_irfft2(torch.fft_rfft2(x, None, [1, 2], 'ortho'))"},
    {"SizesFromData", "torch.softmax(torch.masked_select(x, torch.gt(x, 0.3)), 0)"},
};

Session load(const std::string& result, int level) {
  return make_session(
      "def forward(self, x, y, n: int) -> Tensor:\n"
      "  image = torch.permute(torch.add(torch.unsqueeze(x, 2), torch.unsqueeze(y, 1)), [0, 3, 1, 2])\n"
      "  state = torch.zeros([2, torch.size(x, 0), 8])\n"
      "  return " +
          result,
      {{"weight", random_tensor({8, 8}, 1)},
       {"table", random_tensor({40, 8}, 2)},
       {"filter", random_tensor({16, 8, 3, 3}, 3, DType::Float, 0.2)},
       {"square", random_tensor({16, 16, 3, 3}, 4, DType::Float, 0.1)},
       {"depthwise", random_tensor({8, 1, 3, 3}, 5)},
       {"grouped", random_tensor({8, 2, 3, 3}, 8)},
       {"gates", random_tensor({32, 8}, 6)},
       {"bias", random_tensor({32}, 7)}},
      {.opt_level = level, .threads = 2});
}

class VariableSizes : public ::testing::TestWithParam<Program> {
 protected:
  /// Compares the result, its strides, what becomes of `x`, and any error.
  void compare_at(int64_t a, int64_t b, int64_t c) {
    SCOPED_TRACE(fmt::format("a={} b={} c={}", a, b, c));
    const auto outcome = [&](Session& session, Tensors& tensors) -> std::string {
      tensors = {random_tensor({a, b, 8}, b)};
      try {
        tensors.push_back(session.forward({{tensors[0], random_tensor({a, c, 8}, c + 1), c}}).to_tensor());
        return to_string(tensors[1].strides());
      } catch (const Error& error) {
        return error.message();
      }
    };
    Tensors actual;
    Tensors expected;
    ASSERT_EQ(outcome(compiled_, actual), outcome(interpreted_, expected));
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(is_close(actual[i], expected[i], 1e-4));
    results_ += std::ssize(actual) - 1;
  }

  CompileStatistics statistics() const { return compiled_.model()->statistics(); }

  int64_t results_ = 0;

 private:
  Session compiled_ = load(GetParam().body, 2);
  Session interpreted_ = load(GetParam().body, 0);
};

TEST_P(VariableSizes, AgreeAtTheEdges) {
  // At first, all are equal to each other and to the weights' size.
  const std::vector<std::array<int64_t, 3>> sizes{{8, 8, 8}, {2, 3, 3}, {3, 2, 17}, {1, 16, 7}, {2, 1, 9}, {2, 15, 1},
                                                  {0, 4, 5}, {2, 0, 6}, {2, 41, 0}, {2, 49, 2}, {3, 8, 8}};
  for (const auto& [a, b, c] : sizes) compare_at(a, b, c);
  EXPECT_GE(results_, 6);
}

TEST_P(VariableSizes, AgreeAfterABatchOfOne) {
  const std::vector<std::array<int64_t, 3>> sizes{{1, 9, 6}, {3, 9, 6}, {1, 1, 6}, {2, 7, 1}, {1, 1, 1}, {17, 2, 2}};
  for (const auto& [a, b, c] : sizes) compare_at(a, b, c);
  EXPECT_GE(results_, 3);
}

TEST_P(VariableSizes, ShareAFewTemplates) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  const auto draw = [&](int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(random); };
  constexpr int calls = 12;
  for (int call = 0; call < calls; ++call) compare_at(draw(2, 3), draw(5, 25), draw(5, 19));
  EXPECT_EQ(results_, calls);
  EXPECT_GE(statistics().plans, calls - 2);
  EXPECT_LE(statistics().captures, 3);
}

INSTANTIATE_TEST_SUITE_P(All, VariableSizes, ::testing::ValuesIn(programs),
                         [](const auto& info) { return info.param.name; });

TEST(Templates, OneServesABatchOfOneAndLargerOnes) {
  const std::set<std::string> batched{"Layers",   "Attention", "SpelledAttention", "GrowingCache", "Positions", "Image",
                                      "Winograd", "Peak",      "Depthwise",        "Transposed",   "Enlarged"};
  for (const auto& [name, body] : programs) {
    for (const int64_t first : batched.contains(name) ? Dims{1, 4} : Dims()) {
      Session session = load(body, 2);
      for (const int64_t rows : {first, 5 - first})
        session.forward({{random_tensor({rows, 9, 8}, 1), random_tensor({rows, 6, 8}, 2), 6}});
      EXPECT_EQ(session.model()->statistics().captures, 1) << name << " after a batch of " << first;
    }
  }
}

TEST(Templates, KnownElementsThatDecideABranchDoNotEndTheRegion) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  y = torch.relu(x)
  if bool(torch.gt(torch.sum(torch.arange(torch.numel(x))), 10)):
    y = torch.neg(y)
  return y)");
  for (const int64_t length : {3, 6, 4, 7}) {
    const Tensor x = full(Dims{length}, 2, DType::Float);
    EXPECT_TRUE(is_close(session.forward({{x}}).to_tensor(), length > 5 ? x * -1 : x));
    EXPECT_EQ(StepCounts([&] { session.forward({{x}}); }).compiled, 1);
  }
}

TEST(Templates, ALoopIsUnrolledForOnlyAFewCounts) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  total = torch.zeros([2])
  for i in range(torch.size(x, 0)):
    total = torch.add(total, torch.select(x, 0, i))
  return total)");
  for (int64_t rows = 2; rows < 40; ++rows)
    EXPECT_TRUE(is_close(session.forward({{full(Dims{rows, 2}, 1, DType::Float)}}).to_tensor(),
                         full(Dims{2}, rows, DType::Float)));
  EXPECT_LE(session.model()->statistics().captures, 8);
}

TEST(Templates, ALoopThatIsNotUnrolledProjectsItsInputOnce) {
  const auto load_at = [](int level) {
    return make_session(R"(
def forward(self, x) -> Tensor:
  h = torch.zeros([3])
  items = torch.unbind(x, -1)
  for i in range(torch.len(items)):
    h = torch.tanh(torch.add(torch.mul(h, torch.amax(x)), torch.linear(items[i], self.weight)))
  return h)",
                        {{"weight", random_tensor({3, 8}, 1)}}, {.opt_level = level});
  };
  Session compiled = load_at(2);
  Session interpreted = load_at(0);
  Tensor x;
  for (const int64_t length : {8, 3, 4, 5, 6, 7, 0, 1, 20, 21, 22}) {
    x = random_tensor({8, length}, length);
    EXPECT_TRUE(is_close(compiled.forward({{x}}).to_tensor(), interpreted.forward({{x}}).to_tensor(), 1e-4)) << length;
  }
  const std::vector<StepTime> steps = time_steps([&] { compiled.forward({{x}}); });
  for (const char* hoisted : {"matmul", "max"})
    EXPECT_EQ(std::ranges::count_if(steps, [&](const StepTime& step) { return step.label.starts_with(hoisted); }), 1);
  EXPECT_THROW(compiled.forward({{random_tensor({8}, 1)}}), Error);
}

TEST(Templates, AnInnerLoopWithManyCountsInOneCallIsUnrolled) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  for i in range(8):
    for j in range(torch.sub(torch.size(x, 0), i)):
      x = torch.add(x, j)
  return x)");
  const Tensor x = full(Dims{8}, 0, DType::Float);
  EXPECT_TRUE(is_close(session.forward({{x}}).to_tensor(), x + 84));
  EXPECT_EQ(StepCounts([&] { session.forward({{x}}); }).compiled, 1);
}

TEST(Templates, ALoopWhoseGuardsLeaveOneCountIsUnrolled) {
  Session session = make_session(R"(
def forward(self, x, n: int) -> Tensor:
  if torch.gt(n, 1):
    x = torch.neg(x)
  for i in range(n):
    x = torch.add(x, 1)
  return x)");
  EXPECT_TRUE(is_close(session.forward({{tensor("Float(2){1, 2}"), 1}}).to_tensor(), "Float(2){2, 3}"));
  EXPECT_TRUE(is_close(session.forward({{tensor("Float(2){1, 2}"), 3}}).to_tensor(), "Float(2){2, 1}"));
}

TEST(Templates, ASplitIsUnrolledForOnlyAFewCounts) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  return torch.neg(torch.unbind(torch.relu(x))[-1]))");
  for (int64_t rows = 2; rows < 60; ++rows)
    EXPECT_TRUE(is_close(session.forward({{full(Dims{rows, 2}, 1, DType::Float)}}).to_tensor(), "Float(2){-1, -1}"));
  EXPECT_LE(session.model()->statistics().captures, 20);
}

TEST(Templates, LongCodeAfterABranchOnDataIsOneRegion) {
  std::string source = "def forward(self, x) -> Tensor:\n";
  for (int i = 0; i < 100; ++i)
    source += fmt::format("  if bool(torch.gt(torch.sum(x), {})):\n    x = torch.sub(x, 1)\n", i);
  for (int i = 0; i < 400; ++i) source += fmt::format("  x = torch.add(x, {})\n", 1 + (i % 2));
  Session session = make_session(source + "  return x");
  EXPECT_TRUE(is_close(session.forward({{tensor("Float(1){10}")}}).to_tensor(), "Float(1){605}"));
  EXPECT_EQ(session.model()->statistics().captures, 101);
}

TEST(Templates, RowsThatAreReadAndWrittenInTurnAreNotCopiedEachTime) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  y = torch.zeros_like(x)
  for i in range(torch.size(x, 0)):
    _0 = torch.copy_(torch.select(y, 0, i), torch.add(torch.select(y, 0, torch.sub(i, 1)), torch.select(x, 0, i)))
  return y)");
  const Tensor x = full(Dims{100, 1000}, 1, DType::Float);
  EXPECT_TRUE(is_close(session.forward({{x}}).to_tensor(), call<"aten::cumsum">(x, 0)));
  const Profiler profiler;
  session.forward({{x}});
  double bytes = 0;
  for (const Profile::Sample& sample : profiler.profile().samples) bytes += profiler.profile().sites[sample.site].bytes;
  EXPECT_LT(bytes, 10 * static_cast<double>(x.storage()->bytes()));
}

}  // namespace
}  // namespace relight::testing
