#include "tests/backends/cuda/simulator/ptx_matrices.h"

#include <bit>
#include <cstring>
#include <vector>

namespace simulator {
namespace {

constexpr int rows = 16;
constexpr int columns = 8;
constexpr int most_depth = 16;

/// A table is several times as fast as the conversion that every x86 processor can run.
const std::vector<float> halves = [] {
  std::vector<float> values;
  for (int bits = 0; bits <= UINT16_MAX; ++bits) values.push_back(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
  return values;
}();

float as_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

/// Element number `index` of a register.
float element_of(Factor factor, uint64_t word, int index) {
  if (factor == Factor::Tf32) return as_float(word & 0xFFFFE000);
  const uint64_t bits = (word >> (16 * index)) & UINT16_MAX;
  return factor == Factor::Half ? halves[bits] : as_float(bits << 16);
}

}  // namespace

std::array<Lanes, 4> multiply_matrices(Factor factor, std::span<const Lanes* const> operands) {
  const int b_registers = static_cast<int>(operands.size() - 4) / 3;
  const int per_register = factor == Factor::Tf32 ? 1 : 2;
  const auto a_fragment = operands.first(size_t{2} * b_registers);
  const auto b_fragment = operands.subspan(a_fragment.size(), b_registers);
  const auto c_fragment = operands.last(4);

  std::array<std::array<float, most_depth>, rows> a{};
  std::array<std::array<float, columns>, most_depth> b{};
  std::array<std::array<float, columns>, rows> c{};
  for (int lane = 0; lane < warp_size; ++lane) {
    const int group = lane / 4;
    const int member = lane % 4;
    for (int i = 0; i < per_register; ++i) {
      const auto k = [&](int step) { return (((4 * step) + member) * per_register) + i; };
      for (int r = 0; r < 2 * b_registers; ++r)
        a[group + (8 * (r % 2))][k(r / 2)] = element_of(factor, (*a_fragment[r])[lane], i);
      for (int r = 0; r < b_registers; ++r) b[k(r)][group] = element_of(factor, (*b_fragment[r])[lane], i);
    }
    for (int r = 0; r < 4; ++r) c[group + (8 * (r / 2))][(2 * member) + (r % 2)] = as_float((*c_fragment[r])[lane]);
  }

  for (int k = 0; k < 4 * b_registers * per_register; ++k) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }

  std::array<Lanes, 4> d{};
  for (int r = 0; r < 4; ++r) {
    for (int lane = 0; lane < warp_size; ++lane)
      d[r][lane] = std::bit_cast<uint32_t>(c[(lane / 4) + (8 * (r / 2))][(2 * (lane % 4)) + (r % 2)]);
  }
  return d;
}

Lanes load_matrix(std::span<std::byte* const, 8> rows, bool transposes) {
  const auto element = [&](size_t row, size_t column) {
    if (transposes) std::swap(row, column);
    uint16_t bits = 0;
    std::memcpy(&bits, rows[row] + (column * sizeof bits), sizeof bits);
    return uint64_t{bits};
  };
  Lanes words{};
  for (size_t lane = 0; lane < warp_size; ++lane)
    words[lane] = element(lane / 4, 2 * (lane % 4)) | (element(lane / 4, (2 * (lane % 4)) + 1) << 16);
  return words;
}

}  // namespace simulator
