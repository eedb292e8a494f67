// What only a GPU's kernels do, against the CPU's dispatcher. kernels_test.cpp has what all targets share.

#include "tests/support/gpu.h"

#include <limits>

#include "tests/support/models.h"

namespace relight::testing {
namespace {

class Gpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const std::string problem = gpu_problem(); !problem.empty()) GTEST_SKIP() << "this needs a GPU: " << problem;
  }

  /// `expression` reads its arguments as `x[0]` and so on.
  static Tensor run(const std::string& expression, const Tensors& x, const Options& options) {
    return make_session("def forward(self, x: List[Tensor]) -> Tensor:\n  return " + expression, {}, options)
        .forward({{x}})
        .to_tensor();
  }

  /// Both in a region and call by call, with nothing left to the CPU.
  static void expect_on_gpu(const std::string& expression, const Tensors& x, double tolerance = 1e-4) {
    SCOPED_TRACE(fmt::format("{} on {}", expression, IValue(x)));
    const Tensor expected = run(expression, x, {.opt_level = 0});
    for (const int level : {0, 2}) {
      Tensor actual;
      EXPECT_THAT(count_host_calls([&] { actual = run(expression, x, {.opt_level = level, .device = first_gpu}); }),
                  ::testing::IsEmpty());
      EXPECT_TRUE(is_close(actual, expected, tolerance)) << "at level " << level;
    }
  }

  /// Each element within `units` in the last place, with its sign even if it is zero.
  static void expect_precise(const std::string& expression, const Tensors& x, double units) {
    const std::vector<Complex> expected = elements(run(expression, x, {.opt_level = 0}));
    const std::vector<Complex> actual = elements(run(expression, x, {.device = first_gpu}));
    using Limits = std::numeric_limits<double>;
    for (size_t i = 0; i < expected.size(); ++i) {
      const double wanted = expected[i].real();
      const double got = actual[i].real();
      const double allowed = units * std::max(std::abs(wanted) * Limits::epsilon(), Limits::denorm_min());
      const bool is_near = got == wanted || (std::isfinite(wanted) && std::abs(got - wanted) <= allowed);
      ASSERT_TRUE(std::isnan(wanted) ? std::isnan(got) : is_near && std::signbit(got) == std::signbit(wanted))
          << fmt::format("{}: element {} is {}, not {}", expression, i, got, wanted);
    }
  }

  static Tensor special_doubles() {
    using Limits = std::numeric_limits<double>;
    Tensors parts;
    for (const double value : {0.0, Limits::denorm_min(), 1e-310, 1e-20, 0.5, 1.0, 2.0, 3.0, 10.0, 709.7, 710.0, 745.0,
                               1e300, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
      for (const double sign : {1, -1}) parts.push_back(full(Dims{1}, sign * value, DType::Double));
    }
    return cat(parts, 0);
  }

  static Tensor doubles(int64_t count, unsigned seed) {
    return cat(
        {special_doubles(), random_tensor({count}, seed, DType::Double, 1e-3),
         random_tensor({count}, seed + 1, DType::Double, 2), random_tensor({count}, seed + 2, DType::Double, 700)},
        0);
  }
};

TEST_F(Gpu, FunctionsOfDoublesNeedNoLibrary) {
  for (const char* name : {"exp", "expm1", "log", "log1p", "tanh"})
    expect_precise(fmt::format("torch.{}(x[0])", name), {doubles(300, 1)}, 3);
  expect_precise("torch.erf(x[0])", {doubles(300, 1)}, 12);
  for (const char* name : {"torch.sin(x[0])", "torch.cos(x[0])"}) {
    expect_precise(
        name, {cat({random_tensor({300}, 1, DType::Double, 4), random_tensor({300}, 2, DType::Double, 1e11)}, 0)}, 3);
    expect_on_gpu(name, {cat({special_doubles(), random_tensor({99}, 2, DType::Double, 1e18)}, 0)}, 1e-14);
  }
  const Tensors pairs{unsqueeze(doubles(20, 1), 1), doubles(20, 4)};
  expect_precise("torch.atan2(x[0], x[1])", pairs, 3);
  expect_precise("torch.fmod(x[0], x[1])", pairs, 0);
  expect_precise("torch.pow(x[0], x[1])", pairs, 16);
}

TEST_F(Gpu, WholePowersAreExact) {
  const Tensors x{unsqueeze(tensor("Double(5){2, 3, -5, 7, 10}"), 1), cast(iota(15), DType::Double)};
  expect_precise("torch.pow(x[0], x[1])", x, 0);
}

TEST_F(Gpu, VectorsOfEachTypeAndAlignment) {
  for (const DType dtype : {DType::Float, DType::Double, DType::Half, DType::BFloat16, DType::Long, DType::Int,
                            DType::Short, DType::Char, DType::Byte}) {
    const Tensors x{random_tensor({130, 132}, 1, dtype, 9), random_tensor({132}, 2, dtype, 9)};
    expect_on_gpu("torch.where(torch.gt(x[0], x[1]), torch.mul(x[0], x[1]), x[1])", x);
    expect_on_gpu("torch.add(torch.slice(x[0], 1, 1, 129), torch.slice(x[0], 1, 4))", x);
  }
  expect_on_gpu("torch.logical_not(x[0])", {random_tensor({16384}) > 0});
}

TEST_F(Gpu, ReductionsByAThreadAWarpAndABlock) {
  for (const Dims& sizes : {Dims{9, 7}, Dims{9, 100}, Dims{9, 256}, Dims{3, 1027}, Dims{2, 4096}}) {
    for (const DType dtype : {DType::Float, DType::Double})
      expect_on_gpu("torch.layer_norm(torch.softmax(x[0], 1), [torch.size(x[0], 1)])",
                    {random_tensor(sizes, 1, dtype)});
    expect_on_gpu("torch.amin(x[0], [1])", {random_tensor(sizes, 1, DType::Long, 1e15)});
    expect_on_gpu("torch.any(x[0], 1)", {random_tensor(sizes) > 0.999});
  }
  expect_on_gpu("torch.mean(x[0], [0])", {random_tensor({17, 16384})});
  expect_on_gpu("torch.sum(torch.expand(x[0], [1100, 1100]))", {full(Dims{1100}, 0.1, DType::Float)}, 1e-6);
}

TEST_F(Gpu, ScattersKeepWhatTheCpuKeeps) {
  for (const DType dtype : {DType::Float, DType::Double, DType::Long, DType::Int}) {
    const Tensors x{random_tensor({6, 5}, 1, dtype, 3), call<"aten::abs">(random_tensor({300, 5}, 2, DType::Long, 5)),
                    random_tensor({300, 5}, 3, dtype, 1.5)};
    expect_on_gpu("torch.scatter(x[0], 0, x[1], x[2])", x);
    expect_on_gpu("torch.index_put(x[0], [torch.neg(torch.select(x[1], 1, 0))], x[2])", x);
    for (const char* reduction : {"sum", "prod", "amax", "amin"})
      expect_on_gpu(fmt::format("torch.scatter_reduce(x[0], 0, x[1], x[2], \"{}\")", reduction), x);
  }
}

TEST_F(Gpu, ProductsOfAnyLayout) {
  const Tensor wide = random_tensor({2, 3, 9, 23}, 1);
  expect_on_gpu("torch.matmul(torch.slice(x[0], 3, 1, 8), torch.slice(x[0], 2, 2))", {wide});
  expect_on_gpu("torch.matmul(torch.slice(x[0], 3, 0, 18, 2), torch.narrow(x[0], 1, 1, 1))", {wide});
  expect_on_gpu("torch.mm(torch.expand(x[0], [6, 9]), x[1])", {random_tensor({9}), random_tensor({9, 7}, 1)});
  expect_on_gpu("torch.mm(x[0], x[1])",
                {random_tensor({6, 9}, 0, DType::Int, 9), random_tensor({9, 7}, 1, DType::Int, 9)});
  for (const DType dtype : {DType::Half, DType::BFloat16}) {
    expect_on_gpu("torch.linear(x[0], x[1], x[2])",
                  {random_tensor({6, 16}, 1, dtype), random_tensor({8, 16}, 2, dtype), random_tensor({8}, 3, dtype)},
                  2e-2);
  }
}

TEST_F(Gpu, ConvolutionsWithEachTail) {
  for (const DType dtype : {DType::Float, DType::Half, DType::Double}) {
    const Tensors x{random_tensor({2, 8, 5, 6}, 1, dtype), random_tensor({8, 8, 3, 3}, 2, dtype, 0.2),
                    random_tensor({8}, 3, dtype)};
    for (const char* tail : {"{}", "torch.relu({})", "torch.relu(torch.add({}, x[0]))", "torch.cat([x[0], {}], 1)"}) {
      for (const char* convolution :
           {"torch.conv2d(x[0], x[1], x[2], [1, 1], [1, 1])", "torch.conv2d(x[0], x[1], None, [1, 1], [1, 1])",
            "torch.conv2d(x[0], torch.slice(x[1], 3, 1), x[2], [1, 1], \"same\")"})
        expect_on_gpu(fmt::format(fmt::runtime(tail), convolution), x, dtype == DType::Half ? 1e-2 : 1e-4);
    }
  }
}

TEST_F(Gpu, PoolingAndResizing) {
  for (const char* expression :
       {"torch.max_pool2d(x[0], [3, 3], [2, 2], [1, 1])", "torch.adaptive_avg_pool2d(x[0], [3, 2])",
        "torch.upsample_bilinear2d(x[0], [9, 13], False)", "torch.upsample_nearest2d(x[0], [14, 16])"})
    expect_on_gpu(expression, {random_tensor({2, 5, 7, 8})});
}

TEST_F(Gpu, AnOperatorWithoutAKernelRunsOnTheCpuAndIsCounted) {
  const std::string expression = "torch.neg(torch.real(torch.fft_fft(torch.tanh(x[0]))))";
  const Tensors x{random_tensor({3, 8})};
  for (const int level : {0, 1, 2}) {
    Tensor actual;
    EXPECT_THAT(count_host_calls([&] { actual = run(expression, x, {.opt_level = level, .device = first_gpu}); }),
                ::testing::Not(::testing::IsEmpty()));
    EXPECT_TRUE(is_close(actual, run(expression, x, {.opt_level = 0})));
  }
}

TEST_F(Gpu, ViewsOfComplexNumbersAgreeWithTheCpu) {
  const Tensors x{random_tensor({3, 8, 2})};
  for (const char* expression :
       {"torch.tanh(torch.view_as_real(torch.mul(torch.conj(torch.view_as_complex(torch.neg(x[0]))), 2j)))",
        "torch.istft(torch.stft(torch.flatten(x[0], 1), 8, 2, None, None, False, None, True), 8, 2)"})
    EXPECT_TRUE(is_close(run(expression, x, {.device = first_gpu}), run(expression, x, {.opt_level = 0})))
        << expression;
}

}  // namespace
}  // namespace relight::testing
