#include "ir/budget.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using ::testing::HasSubstr;

/// Calls as text: an operator, and a tuple of its first arguments.
using Calls = std::initializer_list<std::pair<const char*, const char*>>;

IValue run(const char* name, const char* arguments) {
  return call_with_defaults(find_operator(name), literal(arguments).items());
}

void expect_errors(Calls calls, const std::string& message) {
  for (const auto& [name, arguments] : calls) {
    Budget budget({.bytes = 1 << 20, .steps = 10'000});
    const BudgetScope scope(&budget);
    EXPECT_THAT(error_of([&] { run(name, arguments); }), HasSubstr(message)) << name << arguments;
  }
}

TEST(ExtremeArguments, SizesThatWouldOverflowAreAnError) {
  expect_errors(
      {
          {"aten::as_strided", "(Float(1){1}, [1], [9223372036854775807])"},
          {"aten::as_strided", "(Float(1){1}, [0], [1], 9223372036854775807)"},
          {"aten::expand", "(Float(1){1}, [0, 4294967296, 4294967296, 1])"},
          {"aten::unfold", "(Float(2, 2){1, 2, 3, 4}, 0, 1, 9223372036854775807)"},
          {"aten::constant_pad_nd", "(Float(1){1}, [-9223372036854775808, 0])"},
          {"aten::pad", "(Float(1, 1){1}, [9223372036854775807, 1], 'replicate')"},
          {"aten::conv1d", "(Float(1, 1){1}, Float(1, 1, 1){1}, None, [1], [9223372036854775807], [1])"},
          {"aten::conv1d", "(Float(2, 1){1, 2}, Float(0, 2, 1){}, None, [1], [0], [1], 9223372036854775807)"},
          {"aten::conv_transpose1d", "(Float(1, 3){1, 2, 3}, Float(1, 1, 1){1}, None, [1152921504606846976])"},
          {"aten::max_pool1d", "(Float(1, 1){1}, [4294967296], [1], [0], [4294967296])"},
          {"aten::im2col", "(Float(1, 1, 1){1}, [4294967296], [4294967296], [0], [1])"},
          {"aten::upsample_nearest2d", "(Float(1, 1, 1, 1){1}, [9223372036854775807, 1])"},
          {"aten::affine_grid_generator", "(Float(0, 2, 3){}, [0, 1, 1, 9223372036854775807], False)"},
          {"aten::histogram.bin_ct", "(Float(1){1}, 9223372036854775807)"},
      },
      "overflow");
}

TEST(ExtremeArguments, BuffersThatArgumentsSizeCountAgainstTheCap) {
  expect_errors(
      {
          {"aten::chunk", "(Float(0){}, 2147483647)"},
          {"aten::tensor_split.sections", "(Float(1){1}, 2147483647)"},
          {"aten::unbind.int", "(Float(2147483647, 0){})"},
          {"aten::split.Tensor", "(Float(2147483647, 0){}, 1)"},
          {"aten::pad", "(Float(1, 1){1}, [2147483647, 0], 'replicate')"},
          {"aten::triu_indices", "(1000000, 1000000)"},
          {"aten::combinations", "(Float(1){1}, 2147483647, True)"},
          {"aten::adaptive_avg_pool1d", "(Float(1, 2){1, 2}, [2147483647])"},
          {"aten::upsample_nearest1d", "(Float(1, 1, 1){1}, [2147483647])"},
          {"aten::upsample_linear1d", "(Float(1, 1, 1){1}, [2147483647], False)"},
          {"aten::mvlgamma", "(Float(1){1}, 2147483647)"},
          {"aten::_pad_packed_sequence", "(Float(1){1}, Long(1){1}, False, 0, 2147483647)"},
          {"prim::tolist", "(Float(2147483647, 0){}, 2, 'float')"},
          {"torchvision::roi_pool", "(Float(1, 0, 1, 1){}, Float(1, 5){0, 0, 0, 1, 1}, 1., 2147483647, 1)"},
      },
      "memory cap");
}

TEST(ExtremeArguments, LoopsThatArgumentsBoundStopWithTheBudget) {
  expect_errors(
      {
          {"aten::special_chebyshev_polynomial_t.n_scalar", "(Float(1){0.5}, 1000000000000000)"},
          {"aten::fill_diagonal_", "(Float(1000000000000000, 0){}, 1, True)"},
      },
      "budget");
}

TEST(ExtremeArguments, TheLargestIntegerCanMeanAll) {
  EXPECT_EQ(run("aten::split.Tensor", "(Float(2){1, 2}, 9223372036854775807)").items().size(), 1);
  EXPECT_EQ(run("aten::chunk", "(Float(2){1, 2}, 9223372036854775807)").items().size(), 2);
  EXPECT_TRUE(is_close(run("aten::tril_indices", "(1, 2, 9223372036854775807)").to_tensor(), "Long(2, 2){0, 0, 0, 1}"));
  EXPECT_EQ(run("aten::tril_indices", "(1000000000000000, 0)").to_tensor().numel(), 0);
}

TEST(ExtremeArguments, IntegerProductsWrap) {
  EXPECT_TRUE(is_close(run("aten::dot", "(Long(1){9223372036854775807}, Long(1){2})").to_tensor(), "Long(){-2}"));
}

}  // namespace
}  // namespace relight::testing
