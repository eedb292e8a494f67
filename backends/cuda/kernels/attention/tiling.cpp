#include "backends/cuda/kernels/attention/tiling.h"

#include <algorithm>

namespace relight::cuda {
namespace {

/// A kernel may declare this much on every GPU.
constexpr int64_t most_shared_bytes = 48 << 10;
/// Of a thread's 255 registers, this many may hold queries, scores and sums. The rest is for addresses and operands.
constexpr int64_t most_held_words = 160;
/// A row of shared memory's banks.
constexpr int64_t bank_row_bytes = 128;
/// About this many warps keep a large GPU busy.
constexpr int64_t enough_warps = 1024;
/// Merging costs a launch, and a pass over all parts by each of its threads.
constexpr int64_t least_part_keys = 128;
constexpr int64_t most_parts = 128;
/// A part reads this many keys for each row of results that it writes, or more.
constexpr int64_t keys_per_row = 8;

const Geometry& geometry_of(const Value* value) { return value->type()->geometry(); }

bool suits_tensor_cores(const AttentionNode& attention, AttentionHardware hardware) {
  const DType dtype = attention.query->type()->dtype();
  if (attention.key->type()->dtype() != dtype || attention.value->type()->dtype() != dtype) return false;
  return dtype == DType::Half || (hardware.is_ampere && (dtype == DType::BFloat16 || hardware.allows_tf32));
}

/// Two quads are served together, so their rows must start half the banks apart.
TileLayout lay_out_keys(DType dtype, int64_t depth) {
  const int64_t row_bytes = round_up(depth * size_of(dtype), step_bytes);
  return {dtype, row_bytes, row_bytes % bank_row_bytes == 0 ? row_bytes + step_bytes : row_bytes};
}

/// Eight rows are read together, so the pitch is an odd number of chunks.
TileLayout lay_out_values(DType dtype, int64_t columns) {
  const int64_t row_bytes = round_up(columns * size_of(dtype), step_bytes);
  return {dtype, row_bytes, row_bytes + chunk_bytes};
}

/// The registers that a thread needs for its share of `width` elements of each row of its warp.
int64_t words_for(int64_t width, int64_t element_bytes = sizeof(float)) {
  return fragment_rows * width * element_bytes / (emit::warp_size * int64_t{sizeof(float)});
}

/// Chooses the widest columns and then the most keys that fit in registers and in shared memory.
void choose_tiles(Tiling& tiling, const AttentionNode& attention) {
  const DType dtype = attention.key->type()->dtype();
  tiling.key_tile = lay_out_keys(dtype, geometry_of(attention.key).sizes.back());
  const int64_t query_words =
      words_for(tiling.key_tile.row_bytes / size_of(dtype), size_of(tiling.uses_tensor_cores ? dtype : DType::Float));

  const int64_t width = geometry_of(attention.value).sizes.back();
  const int64_t widest = query_words + words_for(128 + 16) <= most_held_words ? 128 : 64;
  tiling.column_groups = ceil_div(width, widest);
  tiling.columns = static_cast<int>(round_up(ceil_div(width, tiling.column_groups), 16));
  tiling.value_tile = lay_out_values(attention.value->type()->dtype(), tiling.columns);

  // More keys gain little, so they leave more room, above all where copies pass through registers.
  const int64_t words_with_keys = most_held_words - (tiling.is_ampere ? 16 : 32);
  const auto fits = [&] {
    return query_words + words_for(tiling.columns + tiling.keys) <= words_with_keys &&
           tiling.keys * (tiling.key_tile.pitch + tiling.value_tile.pitch) <= most_shared_bytes;
  };
  tiling.keys = tiling.uses_tensor_cores ? 64 : 32;  // Without them, each key takes far more code.
  while (tiling.keys > 16 && !fits()) tiling.keys /= 2;
}

}  // namespace

Tiling::Tiling(const AttentionNode& attention, AttentionHardware hardware)
    : is_ampere(hardware.is_ampere), uses_tensor_cores(suits_tensor_cores(attention, hardware)) {
  const Dims& sizes = geometry_of(attention.query).sizes;
  int64_t batch = 1;
  rows = sizes.end()[-2];
  for (int64_t dim = 0; dim < std::ssize(sizes) - 2; ++dim) {
    if (sizes[dim] == 1) continue;
    const bool is_shared =
        geometry_of(attention.key).strides[dim] == 0 && geometry_of(attention.value).strides[dim] == 0;
    (is_shared ? shared_dims : own_dims).push_back(dim);
    (is_shared ? rows : batch) *= sizes[dim];
  }
  warps = rows <= fragment_rows ? 1 : 4;
  row_groups = ceil_div(rows, block_rows());
  choose_tiles(*this, attention);

  const int64_t all_keys = geometry_of(attention.key).sizes.end()[-2];
  const int64_t blocks_per_part = batch * row_groups * column_groups;
  const int64_t wanted_parts = std::clamp<int64_t>(enough_warps / (blocks_per_part * warps), 1, most_parts);
  const int64_t least_keys = std::max(least_part_keys, keys_per_row * std::min<int64_t>(rows, block_rows()));
  part_keys = round_up(std::max(ceil_div(all_keys, wanted_parts), least_keys), keys);
  parts = ceil_div(all_keys, part_keys);
  blocks = blocks_per_part * parts;
}

}  // namespace relight::cuda
