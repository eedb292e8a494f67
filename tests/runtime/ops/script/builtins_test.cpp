#include "runtime/ops/random/random.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using ::testing::HasSubstr;

/// The `repr` of what an operator returns.
template <OperatorName Name, class... Types>
std::string result(const Types&... arguments) {
  return to_string(call<Name, IValue>(arguments...));
}

TEST(Numbers, DivisionRoundsDown) {
  EXPECT_EQ(result<"aten::divmod.int">(-7, 2), "(-4, 1)");
  EXPECT_EQ(result<"aten::divmod.float">(7.5, -2.0), "(-4.0, -0.5)");
  EXPECT_EQ(result<"aten::floordiv.int_float">(-7, 2.0), "-4.0");
  EXPECT_EQ(result<"aten::remainder.int">(INT64_MIN, -1), "0");
  EXPECT_THAT(error_of([] { result<"aten::floordiv.int">(1, 0); }), HasSubstr("division by 0"));
}

TEST(Numbers, ResultsHaveTheTypesOfTorchScript) {
  EXPECT_EQ(result<"aten::pow.int">(2, 3), "8.0");
  EXPECT_EQ(result<"aten::round.float">(2.5), "2.0");
  EXPECT_EQ(result<"aten::floor.float">(-2.5), "-3");
  EXPECT_EQ(result<"prim::max.int_float">(3, 2.5), "3.0");
  EXPECT_EQ(result<"aten::add.int">(INT64_MAX, 1), "-9223372036854775808");
  EXPECT_EQ(result<"aten::__range_length">(10, -1, -3), "4");
}

TEST(Conversions, RefuseWhatIsNotOneNumber) {
  EXPECT_THAT(error_of([] { result<"aten::Bool.Tensor">(tensor("Long(2){1, 1}")); }),
              HasSubstr("neither true nor false"));
  EXPECT_THAT(error_of([] { result<"aten::IntImplicit">(tensor("Float(){1}")); }),
              HasSubstr("cannot stand for an int"));
  EXPECT_THAT(error_of([] { result<"aten::Int.str">("12x"); }), HasSubstr("invalid literal"));
}

TEST(Lists, SlicesClampTheirBounds) {
  const IValue list = literal("[0, 1, 2, 3, 4]");
  EXPECT_EQ(result<"aten::slice.t">(list, -2, 99), "[3, 4]");
  EXPECT_EQ(result<"aten::slice.t">(list, std::nullopt, std::nullopt, -2), "[4, 2, 0]");
  EXPECT_EQ(result<"aten::slice.t">(list, INT64_MAX, INT64_MAX, -1), "[4, 3, 2, 1, 0]");
  EXPECT_EQ(result<"aten::slice.t">(list, 3, 1), "[]");
}

TEST(Lists, ExtendByThemselves) {
  const IValue list = literal("[1, 2]");
  EXPECT_EQ(result<"aten::add_.t">(list, list), "[1, 2, 1, 2]");
}

TEST(Lists, SortTuplesAndSurviveNaN) {
  EXPECT_EQ(result<"aten::sorted.any">(literal(R"([(2, "a"), (1, "b"), (1, "a")])")),
            R"([(1, "a"), (1, "b"), (2, "a")])");
  const IValue numbers = call<"aten::mul.left_t", IValue>(literal("[2.0, nan, 1.0]"), 20);
  EXPECT_EQ((call<"aten::sorted.float", IValue>(numbers).items().size()), 60);
}

TEST(Dicts, PopItemTakesTheFirst) {
  const IValue dict = literal("{1: 2, 3: 4}");
  EXPECT_EQ(result<"aten::popitem.int">(dict), "(1, 2)");
  EXPECT_THAT(error_of([&] { result<"aten::__getitem__.Dict_int">(dict, 1); }), HasSubstr("KeyError: 1"));
}

TEST(Strings, FollowTorchScriptWhereItDiffersFromPython) {
  EXPECT_EQ(result<"aten::find">("abc", "c", 0, -1), "2");
  EXPECT_EQ(result<"aten::zfill">("-1", 4), R"("00-1")");
  EXPECT_EQ(result<"aten::splitlines">("a\r\nb"), R"(["a", "", "b"])");
  EXPECT_EQ(result<"aten::count">("aaa", "aa"), "1");
  EXPECT_EQ(result<"aten::format">("{} {}", literal("[2.0, 0.1]"), literal(R"(("a",))")),
            R"x("[2., 0.10000000000000001] (a,)")x");
  EXPECT_THAT(error_of([] { result<"aten::percentFormat">("50%"); }), HasSubstr("Incomplete"));
}

TEST(Random, ASeedGivesTheNumbersOfPyTorch) {
  manual_seed(0);
  EXPECT_TRUE(is_close(call<"aten::rand">(Dims{3}), "Float(3){0.4962566, 0.7682218, 0.0884774}"));
  manual_seed(0);
  EXPECT_TRUE(is_close(call<"aten::randn">(Dims{3}), "Float(3){1.5409961, -0.2934289, -2.1787894}"));
  manual_seed(0);
  EXPECT_TRUE(is_close(slice(call<"aten::randn">(Dims{16}), 0, 0, 2), "Float(2){-1.1258398, -1.1523602}"));
  manual_seed(0);
  EXPECT_TRUE(is_close(call<"aten::randperm">(5), "Long(5){4, 0, 1, 3, 2}"));
}

TEST(Random, MultinomialNeverPicksAWeightOfZero) {
  const Tensor weights = tensor("Float(3){0, 2, 0}");
  EXPECT_TRUE(is_close(call<"aten::multinomial">(weights, 3, true), "Long(3){1, 1, 1}"));
  EXPECT_TRUE(is_close(call<"aten::multinomial">(weights, 1), "Long(1){1}"));
  EXPECT_THAT(error_of([&] { call<"aten::multinomial">(weights * -1, 1); }), HasSubstr("is negative"));
}

TEST(Dropout, ReturnsItsInputUnlessTraining) {
  const Tensor ones = full(Dims{64}, 1, DType::Float);
  EXPECT_EQ(call<"aten::dropout">(ones, 0.5, false).identity(), ones.identity());
  EXPECT_THAT(elements(call<"aten::dropout">(ones, 0.5, true)), ::testing::Each(::testing::AnyOf(0.0, 2.0)));
}

}  // namespace
}  // namespace relight::testing
