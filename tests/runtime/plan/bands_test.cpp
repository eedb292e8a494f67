#include "runtime/plan/host/bands.h"

#include <numeric>

#include "tests/support/values.h"

namespace relight::testing {
namespace {

constexpr int64_t cache_bytes = 1 << 20;

/// A convolution of square images of floats, at 32 multiplications a cycle.
Bands::Stage convolution(const RowShape& input, int64_t channels, int64_t depth, int64_t taps, int64_t stride,
                         int64_t threads) {
  const int64_t side = ceil_div(input.lines, stride);
  const RowShape result{input.images, side, side, channels * 4, true};
  const int64_t cycles = result.rows() * channels * depth * taps * taps / 32;
  return {{input, result, stride, taps / 2, taps}, cycles, cycles / threads, channels * depth * taps * taps * 4};
}

/// An inverted residual block.
std::vector<Bands::Stage> block(int64_t images, int64_t side, int64_t channels, int64_t threads, int64_t taps = 3,
                                int64_t stride = 1) {
  std::vector stages{convolution({images, side, side, channels * 4, true}, 6 * channels, channels, 1, 1, threads)};
  stages.push_back(convolution(stages.back().rows.result, 6 * channels, 1, taps, stride, threads));
  stages.push_back(convolution(stages.back().rows.result, channels, 6 * channels, 1, 1, threads));
  return stages;
}

/// Runs these bands on one thread. Each row holds its own number, which the next stage must find there. Returns how
/// many rows each stage has computed.
std::vector<int64_t> run_bands(const std::vector<Bands::Stage>& stages, const Bands& bands, const Dims& order) {
  std::vector<int64_t> memory(bands.memory_bytes() / sizeof(int64_t));
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(memory));
  const auto row_at = [&](std::byte* origin, int64_t row, int64_t row_bytes) -> int64_t& {
    const intptr_t position = reinterpret_cast<intptr_t>(origin) - reinterpret_cast<intptr_t>(bytes.data());
    EXPECT_LE(position + ((row + 1) * row_bytes), std::ssize(bytes));
    return memory.at((position + (row * row_bytes)) / sizeof(int64_t));
  };
  std::vector<int64_t> computed(stages.size());
  bands.clear(bytes.data());
  for (const int64_t band : order) {
    bands.run(band, bytes.data(), [&](const Bands::Piece& piece) {
      const KernelRows& rows = stages[piece.stage].rows;
      const RowRange needed = rows.needed_for(piece.rows);
      for (int64_t row = needed.begin; piece.input && row < needed.end; ++row)
        EXPECT_EQ(row_at(*piece.input, row, rows.input.row_bytes), row);
      for (int64_t row = piece.rows.begin; piece.result && row < piece.rows.end; ++row)
        row_at(*piece.result, row, rows.result.row_bytes) = row;
      computed[piece.stage] += piece.rows.size();
      return true;
    });
  }
  return computed;
}

TEST(Bands, InOrderComputeEachRowOnce) {
  for (const int64_t stride : {1, 2}) {
    const std::vector<Bands::Stage> stages = block(3, 13, 2, 1, 5, stride);
    for (const int64_t count : {2, 5, 21}) {
      const std::vector<int64_t> computed = run_bands(stages, Bands(stages, count), identity_order(count));
      for (size_t i = 0; i < stages.size(); ++i) EXPECT_EQ(computed[i], int64_t{stages[i].rows.result.rows()});
    }
  }
}

TEST(Bands, FindTheirRowsInAnyOrder) {
  const std::vector<Bands::Stage> stages = block(2, 11, 2, 1, 5);
  EXPECT_EQ(run_bands(stages, Bands(stages, 9), {4, 5, 3, 8, 0, 2, 1, 7, 6}).back(), 2 * 11 * 11);
}

TEST(Bands, AreChosenOnlyWhereTheyPay) {
  EXPECT_TRUE(Bands::choose(block(1, 112, 16, 1), 1, cache_bytes));
  EXPECT_TRUE(Bands::choose(block(1, 28, 32, 2), 2, cache_bytes));
  EXPECT_FALSE(Bands::choose(block(1, 28, 32, 1), 1, cache_bytes)) << "it fits in the cache";
  EXPECT_FALSE(Bands::choose(block(1, 7, 192, 2, 5), 2, cache_bytes)) << "the margins and the weights outweigh it";
  EXPECT_FALSE(Bands::choose(block(1, 56, 24, 64), 64, cache_bytes)) << "some threads would have no line";
}

TEST(Bands, GiveManyThreadsEvenShares) {
  for (const int64_t threads : {4, 16, 64}) {
    const std::vector<Bands::Stage> stages = block(8, 112, 16, threads);
    const std::optional<Bands> bands = Bands::choose(stages, threads, cache_bytes);
    ASSERT_TRUE(bands) << threads;
    ASSERT_EQ(bands->count() % threads, 0);
    EXPECT_LE(bands->memory_bytes(), cache_bytes);
    Dims share(bands->count() / threads);
    for (int64_t thread = 0; thread < threads; ++thread) {
      std::iota(share.begin(), share.end(), thread * std::ssize(share));
      // The first stage also computes a line above the share and one below it.
      EXPECT_LE(run_bands(stages, *bands, share).front(), ((int64_t{8} * 112 / threads) + 2) * 112);
    }
  }
}

}  // namespace
}  // namespace relight::testing
