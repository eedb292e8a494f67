#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

/// The instructions through which a warp feeds its tensor cores, by the PTX ISA's section on matrix fragments.
namespace simulator {

inline constexpr int warp_size = 32;

/// One register of each thread of a warp.
using Lanes = std::array<uint64_t, warp_size>;

/// The type of the elements that tensor cores multiply. They ignore the low 13 bits of a float that is given as TF32.
enum class Factor : uint8_t { Half, BFloat16, Tf32 };

/// `mma.sync.aligned.m16n8kK.row.col` with sums of floats. `operands` has the registers of A, B and C: 4, 2 and 4 of
/// them, or 2, 1 and 4 for a product of half that depth. Returns those of D.
std::array<Lanes, 4> multiply_matrices(Factor factor, std::span<const Lanes* const> operands);

/// The register that `ldmatrix.m8n8.b16` fills from the matrix with these eight rows.
Lanes load_matrix(std::span<std::byte* const, 8> rows, bool transposes);

}  // namespace simulator
