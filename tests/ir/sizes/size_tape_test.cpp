#include "ir/sizes/size_tape.h"

#include <gmock/gmock.h>

#include <random>

#include "ir/geometry.h"

namespace relight {
namespace {

using Integers = std::vector<int64_t>;

/// Gives the values of `results` for `inputs`, or nothing if a guard fails.
std::optional<Integers> replay(const SizeProgram& program, const Integers& inputs, const Dims& results) {
  const std::optional<SizeValues> values = program.run(inputs);
  if (!values) return std::nullopt;
  Integers plain;
  for (const Size result : results) plain.push_back((*values)(result));
  return plain;
}

TEST(Size, PlainOnesAreIntegers) {
  const Size seven = 7;
  EXPECT_EQ(int64_t{(seven * 3 - 1) / 3 % 4}, 2);
  EXPECT_EQ(int64_t{-seven / 2}, -3);
  EXPECT_EQ(int64_t{Size(INT64_MAX)}, INT64_MAX);
  EXPECT_EQ(int64_t{Size(INT64_MIN)}, INT64_MIN);
  EXPECT_FALSE(seven.is_variable());
  EXPECT_FALSE(checked_product(INT64_MAX, seven));
  EXPECT_THROW(Size(int64_t{0x7FF9} << 48), Error);
}

TEST(SizeTape, EqualPolynomialsAreTheSameSize) {
  const auto tape = std::make_shared<SizeTape>(Integers{3, 20});
  const Size batch = tape->input(0);
  const Size length = tape->input(1);
  EXPECT_TRUE(is_same(batch * (length * 384) / 384, length * batch));
  EXPECT_TRUE(is_same(batch * (length + 1) * 64 / ((length + 1) * 64), batch));
  EXPECT_TRUE(is_same((length + 2) / 2, (length / 2) + 1));
  EXPECT_FALSE((length * 6 % 3).is_variable());
  EXPECT_TRUE(tape->pins.empty());
}

TEST(SizeTape, AComparisonLeavesAGuard) {
  const auto tape = std::make_shared<SizeTape>(Integers{20});
  const Size length = tape->input(0);
  EXPECT_TRUE(2 * length < 101);
  EXPECT_TRUE(length != 12);
  const Dims results{length * length};
  const SizeProgram program = tape->finish();
  EXPECT_EQ(replay(program, {50}, results), Integers{2500});
  EXPECT_EQ(replay(program, {51}, results), std::nullopt);
  EXPECT_EQ(replay(program, {12}, results), std::nullopt);
}

TEST(SizeTape, AConversionPinsAndAHintDoesNot) {
  const auto tape = std::make_shared<SizeTape>(Integers{4, 9});
  const Size product = tape->input(0) * tape->input(1);
  EXPECT_EQ(product.hint(), 36);
  EXPECT_EQ(int64_t{tape->input(0)}, 4);
  EXPECT_TRUE(is_same(product, 4 * tape->input(1)));
  EXPECT_EQ(tape->pins.size(), 1);
  const SizeProgram program = tape->finish();
  EXPECT_EQ(replay(program, {4, 10}, {product}), Integers{40});
  EXPECT_EQ(replay(program, {5, 9}, {product}), std::nullopt);
  EXPECT_THROW(static_cast<void>(int64_t{product}), InternalError);
}

TEST(SizeTape, OverflowFailsAGuard) {
  const auto tape = std::make_shared<SizeTape>(Integers{2});
  const Dims results{tape->input(0) * (int64_t{1} << 55) / (int64_t{1} << 55)};
  const SizeProgram program = tape->finish();
  EXPECT_EQ(replay(program, {3}, results), Integers{3});
  EXPECT_EQ(replay(program, {512}, results), std::nullopt);
}

/// Appends the results of operations that `seed` chooses. Comparisons steer what is computed.
Dims compute_at_random(Dims sizes, unsigned seed) {
  std::mt19937 random(seed);
  for (int step = 0; step < 8; ++step) {
    const auto operand = [&] { return random() % 3 == 0 ? Size(random() % 7) - 2 : sizes[random() % sizes.size()]; };
    const Size a = operand();
    const Size b = operand();
    switch (random() % 12) {
      case 0: sizes.push_back(a - b); break;
      case 1:
      case 2: sizes.push_back(a * b); break;
      case 3: sizes.push_back(b == 0 ? a : a / b); break;
      case 4: sizes.push_back(b == 0 ? a : a % b); break;
      case 5: sizes.push_back(std::min(a, b)); break;
      case 6: sizes.push_back(larger(a, b)); break;
      case 7: sizes.push_back(a == b ? a + 1 : b); break;
      case 8: sizes.push_back(std::is_gt(a <=> b) ? a : -b); break;
      case 9: sizes.push_back(int64_t{a % 2} + b); break;
      default: sizes.push_back(a + b);
    }
  }
  return sizes;
}

TEST(SizeTape, WhatPassesTheGuardsIsComputedAsWithPlainSizes) {
  int replayed = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const auto draw = [&] { return std::uniform_int_distribution<int64_t>(-3, 6)(random); };
    const Integers captured{draw(), draw(), draw()};
    const auto tape = std::make_shared<SizeTape>(captured);
    const Dims results = compute_at_random({tape->input(0), tape->input(1), tape->input(2)}, seed);
    const SizeProgram program = tape->finish();
    ASSERT_TRUE(replay(program, captured, results)) << "seed " << seed;
    for (int call = 0; call < 50; ++call) {
      const Integers inputs = call == 0 ? captured : Integers{draw(), draw(), draw()};
      const std::optional<Integers> actual = replay(program, inputs, results);
      if (!actual) continue;
      const Dims expected = compute_at_random({inputs.begin(), inputs.end()}, seed);
      ASSERT_EQ(*actual, Integers(expected.begin(), expected.end())) << "seed " << seed;
      ++replayed;
    }
  }
  EXPECT_GT(replayed, 3000);
}

}  // namespace
}  // namespace relight
