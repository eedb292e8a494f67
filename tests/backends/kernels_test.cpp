// Generated kernels against the dispatcher's, for each instruction set and for a GPU.

#include "tests/backends/kernels.h"

#include <limits>

namespace relight::testing {
namespace {

std::vector<std::string> targets() {
  if (Machine::named("host").is_arm()) return {"aarch64", "cuda"};
  return {"avx2", Machine::named("avx512").runs_here ? "avx512" : "avx512-on-avx2", "cuda"};
}

INSTANTIATE_TEST_SUITE_P(, Kernels, ::testing::ValuesIn(targets()),
                         [](const auto& info) { return info.param.substr(0, info.param.find('-')); });

TEST_P(Kernels, LinearOverPackedWeights) {
  for (const DType dtype : {DType::Float, DType::Double}) {
    for (const auto& [outputs, inputs] : {std::pair{1, 1}, {7, 3}, {64, 32}, {67, 129}, {130, 1100}}) {
      std::vector<Tensors> calls;
      for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 31})
        calls.push_back({random_tensor({rows, inputs}, 1, dtype), random_tensor({rows, outputs}, 2, dtype)});
      expect_compiled("torch.relu(torch.add(torch.linear(x[0], self.w, self.b), x[1]))",
                      {{"w", random_tensor({outputs, inputs}, 3, dtype)}, {"b", random_tensor({outputs}, 4, dtype)}},
                      calls, dtype == DType::Float ? 1e-4 : 1e-12);
    }
  }
}

TEST_P(Kernels, ProductsOfArguments) {
  const auto transposed = [](const Dims& sizes) { return transpose(random_tensor(sizes, 3), -1, -2); };
  expect_compiled("torch.matmul(x[0], x[1])", {},
                  {{random_tensor({5, 7}), random_tensor({7, 19}, 1)},
                   {random_tensor({33}), random_tensor({33, 65}, 1)},
                   {random_tensor({9, 33}), random_tensor({33}, 1)},
                   {random_tensor({3, 13, 17}), random_tensor({3, 17, 70}, 1)},
                   {random_tensor({2, 1, 4, 5}), random_tensor({3, 5, 6}, 1)},
                   {transposed({17, 9}), random_tensor({17, 21})},
                   {random_tensor({2, 9, 17}), transposed({2, 21, 17})},
                   {random_tensor({7, 11}, 0, DType::Double), random_tensor({11, 13}, 1, DType::Double)}});
  expect_compiled("torch.matmul(self.w, x[0])", {{"w", random_tensor({10, 6})}}, {{random_tensor({2, 6, 35}, 1)}});
}

TEST_P(Kernels, LongBatchesOfSmallProducts) {
  std::vector<Tensors> calls;
  for (const auto& [rows, depth, columns] : {std::tuple{3, 3, 3}, {1, 16, 20}, {3, 40, 2}, {9, 9, 70}, {33, 2, 1}}) {
    calls.push_back({random_tensor({70, rows, depth}, 1), random_tensor({70, depth, columns}, 2)});
    calls.push_back({transpose(random_tensor({70, depth, rows}, 3), 1, 2),
                     transpose(random_tensor({70, columns, depth}, 4), 1, 2)});
  }
  expect_compiled("torch.bmm(x[0], x[1])", {}, calls);
}

TEST_P(Kernels, ConvolutionsOfEachRank) {
  expect_convolution({20, 12, 5}, {{1, 12, 5}, {3, 12, 41}}, 2, 2);
  expect_convolution({19, 9, 3, 2}, {{1, 9, 7, 8}, {2, 9, 13, 5}}, 1, 2, 2);
  expect_convolution({70, 24, 1, 1}, {{1, 24, 1, 1}, {2, 24, 9, 7}}, 2, 0);
  expect_convolution({10, 8, 3, 3, 3}, {{2, 8, 4, 5, 6}}, 1, 1);
}

TEST_P(Kernels, ConvolutionsWithFewChannelsOrGroups) {
  expect_convolution({16, 3, 7, 7}, {{1, 3, 20, 23}, {2, 3, 7, 7}}, 2, 3);
  expect_convolution({5, 1, 3, 3}, {{2, 1, 6, 9}}, 1, 0);
  expect_convolution({18, 8, 3, 3}, {{2, 24, 6, 7}}, 1, 1, 1, 3);
  for (const int stride : {1, 2}) {
    for (const int group_size : {2, 4, 8})
      expect_convolution({int64_t{5} * group_size, group_size, 3, 3}, {{2, int64_t{5} * group_size, 6, 11}}, stride, 1,
                         1, 5);
    expect_convolution({37, 1, 3, 3}, {{1, 37, 9, 14}, {2, 37, 2, 1}}, stride, 1, 1, 37);
    expect_convolution({16, 1, 5, 5}, {{1, 8, 9, 11}}, stride, 4, 2, 8);
  }
}

TEST_P(Kernels, ConvolutionsWithGroupsOfEachWidth) {
  for (const int64_t width : {4, 12, 16, 24, 56}) {
    for (const int stride : {1, 2})
      expect_convolution({5 * width, width, 3, 3}, {{1, 5 * width, 17, 19}, {2, 5 * width, 3, 2}}, stride, 1, 1, 5);
  }
  expect_convolution({48, 24, 9}, {{2, 48, 37}}, 1, 4, 1, 2);
  expect_convolution({96, 32, 3, 3}, {{1, 64, 23, 30}}, 1, 1, 1, 2);
}

TEST_P(Kernels, DepthwiseConvolutionsOfEachReach) {
  for (const int64_t channels : {5, 20, 48}) {
    expect_convolution({channels, 1, 7, 7}, {{1, channels, 40, 35}, {2, channels, 1, 3}}, 1, 3, 1, channels);
    expect_convolution({channels, 1, 3, 3}, {{1, channels, 45, 50}, {1, channels, 4, 4}}, 2, 36, 36, channels);
    expect_convolution({channels, 1, 31}, {{2, channels, 70}}, 3, 15, 2, channels);
  }
  expect_compiled("torch.conv2d(x[0], self.w, None, [3, 1], [0, 5], [1, 2], 6)",
                  {{"w", random_tensor({12, 2, 2, 10}, 1, DType::Double)}},
                  {{random_tensor({2, 12, 9, 30}, 2, DType::Double)}});
}

TEST_P(Kernels, AnOutlierSpoilsNoOtherWindowOfAGroup) {
  const Tensor x = random_tensor({1, 96, 30, 30}, 1);
  fill_(select(select(select(x, 1, 70), 1, 9), 1, 14), HUGE_VAL);
  expect_compiled("torch.conv2d(x[0], self.w, None, [1, 1], [1, 1], [1, 1], 3)",
                  {{"w", random_tensor({96, 32, 3, 3}, 2, DType::Float, 0.2)}}, {{x}}, 5e-4);
}

TEST_P(Kernels, EpiloguesOverRowsThatLieUnevenly) {
  expect_compiled("torch.add(torch.mul(torch.conv2d(x[0], self.w), x[1]), x[2])",
                  {{"w", random_tensor({80, 16, 1, 1})}},
                  {{random_tensor({3, 16, 5, 7}, 1), random_tensor({3, 80, 1, 1}, 2), random_tensor({5, 1}, 3)}});
}

TEST_P(Kernels, RoundedAndClampedFloatsBecomeBytes) {
  const Tensor x = cat({random_tensor({301}, 1, DType::Float, 300), cast(iota(9), DType::Float) - 4.5,
                        full(Dims{1}, HUGE_VAL, DType::Float), full(Dims{1}, -1e30, DType::Float)},
                       0);
  for (const auto& [lowest, highest, dtype] : {std::tuple{0, 255, DType::Byte}, {-128, 127, DType::Char}}) {
    expect_compiled(fmt::format("torch.to(torch.clamp(torch.add(torch.round(x[0]), 3), {}, {}), {})", lowest, highest,
                                static_cast<int>(dtype)),
                    {}, {{x}}, 0);
  }
}

TEST_P(Kernels, ConvolutionsWithFewFilters) {
  expect_convolution({1, 1, 1, 7}, {{1, 1, 20, 37}, {3, 1, 2, 7}}, 1, 0);
  expect_convolution({2, 3, 3, 3}, {{2, 3, 9, 17}, {1, 3, 1, 1}}, 1, 2, 2);
  expect_convolution({2, 1, 33}, {{2, 2, 100}}, 1, 16, 1, 2);
  expect_convolution({1, 2, 3, 3, 3}, {{2, 2, 4, 5, 19}}, 1, 1);
}

TEST_P(Kernels, ConvolutionsWhoseFiltersAreArguments) {
  for (const auto& [groups, filters] : {std::pair{1, 10}, {2, 6}, {18, 18}, {6, 12}}) {
    const Tensor weight = random_tensor({filters, 18 / groups, 3, 2}, 1);
    expect_compiled(fmt::format("torch.conv2d(x[0], x[1], None, [1, 2], [1, 1], [2, 1], {})", groups), {},
                    {{random_tensor({2, 18, 7, 21}), weight}, {random_tensor({1, 18, 5, 4}), weight}});
  }
}

TEST_P(Kernels, ScattersOfEachKind) {
  const Tensor index = call<"aten::abs">(random_tensor({40}, 1, DType::Long, 9));
  for (const DType dtype : {DType::Float, DType::Long}) {
    for (const int columns : {1, 19}) {
      const Tensors arguments{random_tensor({12, columns}, 2, dtype, 3), index,
                              random_tensor({40, columns}, 3, dtype, 3)};
      for (const char* reduction : {"amax", "amin", "prod", "mean"}) {
        expect_compiled(fmt::format("torch.index_reduce(x[0], 0, x[1], x[2], '{}', include_self=False)", reduction), {},
                        {arguments});
      }
    }
  }
}

TEST_P(Kernels, GathersOfNeighboursAndOfStrangers) {
  for (const char* mode : {"reflect", "replicate", "circular"})
    expect_compiled(fmt::format("torch.pad(x[0], [3, 20], '{}')", mode), {}, {{random_tensor({2, 3, 77})}});
}

TEST_P(Kernels, ThreeByThreeConvolutions) {
  expect_convolution({16, 16, 3, 3}, {{1, 16, 5, 7}, {1, 16, 40, 40}}, 1, 1);
  expect_convolution({72, 40, 3, 3}, {{2, 40, 5, 7}, {1, 40, 19, 22}}, 1, 0);
  expect_convolution({64, 64, 3, 3}, {{3, 64, 7, 7}, {1, 64, 33, 40}}, 1, 1);
  expect_convolution({128, 128, 3, 3}, {{1, 128, 5, 7}, {1, 128, 14, 14}}, 1, 1);
  expect_convolution({200, 196, 3, 3}, {{1, 196, 9, 10}, {1, 196, 3, 2}}, 1, 1);  // Too few pixels for large patches.
}

TEST_P(Kernels, TransposedConvolutions) {
  for (const auto& [taps, stride, padding, extra, dilation, groups] : {std::tuple{2, 2, 0, 0, 1, 1},
                                                                       {4, 2, 1, 0, 1, 1},
                                                                       {3, 2, 1, 1, 1, 2},
                                                                       {3, 1, 1, 0, 1, 1},
                                                                       {2, 3, 0, 2, 1, 1},
                                                                       {5, 2, 4, 0, 1, 10},
                                                                       {3, 1, 1, 0, 2, 1},
                                                                       {7, 3, 8, 1, 1, 1},
                                                                       {3, 2, 1, 0, 2, 1}}) {
    expect_compiled(
        fmt::format("torch.conv_transpose2d(x[0], self.w, None, [{0}, 2], [{1}, 1], [{2}, 0], {3}, [{4}, 1])", stride,
                    padding, extra, groups, dilation),
        {{"w", random_tensor({10, 3, taps, 3}, 1)}}, {{random_tensor({2, 10, 5, 6})}});
  }
  expect_compiled("torch.conv_transpose1d(x[0], self.w, None, [8], [4])", {{"w", random_tensor({12, 5, 16}, 1)}},
                  {{random_tensor({1, 12, 9})}});
}

TEST_P(Kernels, EqualRowsOfAProductHaveEqualResults) {
  Session session = make_session("def forward(self, x) -> Tensor:\n  return torch.linear(x, self.w, None)",
                                 {{"w", random_tensor({32, 100})}}, options());
  for (int64_t rows = 2; rows < 28; ++rows) {
    const Tensor y = session.forward({{packed(expand(random_tensor({1, 100}, 1), {rows, 100}))}}).to_tensor();
    EXPECT_TRUE(is_close(y, expand(select(y, 0, 0), y.sizes()), 0)) << rows;
  }
}

TEST_P(Kernels, AttentionOverManyKeysWithWholeSpansMasked) {
  const Tensor bias = random_tensor({1, 4, 1300}, 4, DType::Float, 30);
  const Tensor hidden = Tensor::scalar(-HUGE_VAL, DType::Float);
  copy_(narrow(select(bias, 1, 0), 1, 0, 900), hidden);
  copy_(narrow(select(bias, 1, 1), 1, 300, 1000), hidden);
  copy_(select(bias, 1, 2), hidden);
  const Tensors x{random_tensor({2, 4, 24}, 1), random_tensor({2, 1300, 24}, 2), random_tensor({2, 1300, 40}, 3), bias};
  expect_compiled("torch.scaled_dot_product_attention(x[0], x[1], x[2], x[3])", {}, {x});
  expect_compiled(
      "torch.matmul(torch.softmax(torch.add(torch.matmul(x[0], torch.transpose(x[1], 1, 2)), x[3]), -1), x[2])", {},
      {x});
}

TEST_P(Kernels, AttentionLeavesOutHiddenKeysOnlyIfTheyCannotMatter) {
  constexpr int64_t length = 100;
  constexpr double lowest = std::numeric_limits<float>::lowest();
  const Tensor is_later = iota(length) > unsqueeze(iota(length), 1);
  const auto set_row = [](const Tensor& matrix, int64_t row, double value) {
    copy_(select(matrix, -2, row), Tensor::scalar(value, DType::Float));
  };
  std::vector<Tensors> calls;
  const auto add_call = [&](double hidden) -> Tensors& {
    return calls.emplace_back(Tensors{random_tensor({1, length, 8}, 1), random_tensor({1, length, 8}, 2),
                                      random_tensor({1, length, 5}, 3),
                                      where(is_later, hidden, random_tensor({length, length}, 4))});
  };
  for (const double hidden : {-HUGE_VAL, lowest}) {
    add_call(hidden);
    set_row(add_call(hidden)[3], 7, hidden);  // With the lowest number, this query weights all keys alike.
    set_row(add_call(hidden)[0], 7, HUGE_VAL);
    set_row(add_call(hidden)[1], length - 1, NAN);
    set_row(add_call(hidden)[2], length - 1, HUGE_VAL);
  }
  expect_compiled("torch.scaled_dot_product_attention(x[0], x[1], x[2], x[3])", {}, calls);
}

TEST_P(Kernels, AttentionThatIsSpelledOut) {
  const Tensor keep = random_tensor({2, 1, 5, 19}, 5) > -0.5;
  copy_(select(keep, 2, 1), Tensor::scalar(false, DType::Bool));
  const Tensors x{random_tensor({2, 3, 5, 8}, 1), random_tensor({2, 3, 8, 19}, 2), random_tensor({2, 3, 19, 6}, 3),
                  random_tensor({3, 1, 19}, 4), keep};
  for (const char* scores :
       {"{}", "torch.add(torch.div({}, 2.5), x[3])", "torch.mul(torch.sub({}, x[3], alpha=2), -3)",
        "torch.masked_fill({}, torch.logical_not(x[4]), -10000.)", "torch.add(x[3], torch.where(x[4], {}, -2.))",
        "torch.div(torch.masked_fill(torch.where(x[4], 1.5, {}), torch.gt(x[3], 0.), -1e30), 4)",
        "torch.view(torch.add(torch.view({}, [6, 5, 19]), torch.select(x[3], 0, 0)), [2, 3, 5, 19])"}) {
    const std::string expression = fmt::format("torch.matmul(torch.softmax({}, -1), x[2])",
                                               fmt::format(fmt::runtime(scores), "torch.matmul(x[0], x[1])"));
    expect_compiled(expression, {}, {x});
    Session session =
        make_session("def forward(self, x: List[Tensor]) -> Tensor:\n  return " + expression, {}, options());
    EXPECT_THAT(time_steps([&] { session.forward({{x}}); }).back().label, ::testing::HasSubstr("attention"))
        << expression;
  }
}

TEST_P(Kernels, AttentionWithMasks) {
  std::vector<Tensors> calls;
  for (const auto& [queries, keys, width] : {std::tuple{1, 1, 8}, {5, 19, 16}, {37, 70, 20}}) {
    calls.push_back({random_tensor({2, 3, queries, width}, 1), random_tensor({2, 3, keys, width}, 2),
                     random_tensor({2, 3, keys, width}, 3), random_tensor({2, 1, queries, keys}, 4)});
  }
  for (const char* mask : {"None", "x[3]", "torch.gt(x[3], -0.5)", "None, 0., True"})
    expect_compiled(fmt::format("torch.scaled_dot_product_attention(x[0], x[1], x[2], {})", mask), {}, calls);
}

TEST_P(Kernels, ReductionsWithTails) {
  const std::vector<Tensors> calls{{random_tensor({3, 1, 5})},
                                   {random_tensor({2, 37, 67})},
                                   {transpose(random_tensor({19, 4, 300}), 0, 2)},
                                   {random_tensor({4, 9, 17}, 0, DType::Double)}};
  for (const char* expression : {"torch.sum(x[0])", "torch.amax(x[0], [1])", "torch.mean(x[0], [0, 2])",
                                 "torch.softmax(x[0], -1)", "torch.log_softmax(x[0], 1)"})
    expect_compiled(expression, {}, calls);
}

TEST_P(Kernels, VectorMathIsAccurateOnOrdinaryAndSpecialValues) {
  using Limits = std::numeric_limits<float>;
  Tensors parts{random_tensor({2001}, 1, DType::Float, 3), random_tensor({2001}, 2, DType::Float, 110)};
  for (const float special : {0.F, Limits::denorm_min(), 1e-40F, Limits::min(), 1e-5F, 1.F, 88.7F, 88.8F, 1e10F,
                              Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    for (const double sign : {1, -1}) parts.push_back(full(Dims{1}, sign * special, DType::Float));
  }
  const Tensor x = cat(parts, 0);
  for (const char* name : {"exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sqrt", "rsqrt", "sin", "silu",
                           "mish", "softplus", "relu", "round"})
    expect_compiled(fmt::format("torch.{}(x[0])", name), {}, {{x}}, 2e-6);
  // Near zero, only a ratio shows whether small results keep their digits.
  for (const char* name : {"tanh", "erf", "expm1", "log1p"})
    expect_compiled(fmt::format("torch.div(torch.{}(x[0]), x[0])", name), {},
                    {{random_tensor({2001}, 3, DType::Float, 1e-3)}}, 1e-5);
}

/// Ordinary values of several scales, and then the special ones.
Tensor wide_range(DType dtype, unsigned seed) {
  Tensors parts;
  for (const double bound : {1e-9, 1., 30., 800., 1e7, 1e14})
    parts.push_back(random_tensor({48}, seed++, dtype, bound));
  for (const double special : {0., 1e-310, 1e-40, 0.5, 1., 2., 3., 1e30, 1e300, HUGE_VAL, std::nan("")}) {
    for (const double sign : {1, -1}) parts.push_back(cast(full(Dims{1}, sign * special, DType::Double), dtype));
  }
  return cat(parts, 0);
}

TEST_P(Kernels, VectorMathInDoubles) {
  const Tensor x = wide_range(DType::Double, 0);
  for (const char* name : {"exp", "expm1", "log", "log1p", "tanh", "sigmoid", "sin", "cos", "atan", "acos"})
    expect_compiled(fmt::format("torch.{}(x[0])", name), {}, {{x}}, 1e-14);
}

TEST_P(Kernels, VectorMathOfTwoArguments) {
  for (const DType dtype : {DType::Float, DType::Double}) {
    const Tensors pairs{unsqueeze(wide_range(dtype, 0), 1), wide_range(dtype, 9)};
    for (const char* name : {"pow", "atan2"})
      expect_compiled(fmt::format("torch.{}(x[0], x[1])", name), {}, {pairs}, dtype == DType::Float ? 3e-7 : 1e-12);
    for (const char* name : {"fmod", "remainder"})
      expect_compiled(fmt::format("torch.{}(x[0], x[1])", name), {}, {pairs}, 0);
  }
}

TEST_P(Kernels, FaultsInDataRaiseAndWriteNoState) {
  const Attributes attributes{{"table", tensor("Long(3){10, 20, 30}")}, {"total", tensor("Long(2){0, 0}")}};
  for (const auto& [expression, bad] : {std::pair{"torch.index_select(self.table, 0, x)", "Long(2){1, 3}"},
                                        {"torch.index(self.table, [x])", "Long(2){-4, 1}"},
                                        {"torch.floor_divide(torch.slice(self.table, 0, 1), x)", "Long(2){1, 0}"}}) {
    const std::string source =
        fmt::format("def forward(self, x) -> Tensor:\n  return torch.add_(self.total, {})", expression);
    Session session = make_session(source, attributes, options());
    ASSERT_GT(StepCounts([&] { session.forward({{tensor("Long(2){1, 2}")}}); }).compiled, 0) << expression;
    const Tensor total = session.attribute({"total"}).to_tensor();

    const Inputs faulty{{tensor(bad)}};
    const std::string error = error_of([&] { session.forward(faulty); });
    EXPECT_NE(error, "") << expression;
    EXPECT_EQ(error, error_of([&] { make_session(source, attributes, {.opt_level = 0}).forward(faulty); }));
    EXPECT_TRUE(is_close(session.attribute({"total"}).to_tensor(), total));
  }
}

}  // namespace
}  // namespace relight::testing
