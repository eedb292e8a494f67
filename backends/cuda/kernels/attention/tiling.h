#pragma once

#include "backends/cuda/kernels/attention/fragments.h"
#include "backends/cuda/kernels/attention/instructions.h"
#include "runtime/ops/nn/attention.h"

namespace relight::cuda {

/// What attention may use of a GPU.
struct AttentionHardware {
  bool is_ampere;  ///< Whether it is sm_80 or later, which copies in the background and has tiles of all three types.
  bool allows_tf32;
};

/// The four threads of a quad read this much of a row at once.
inline constexpr int64_t step_bytes = quad_size * chunk_bytes;

/// How rows of keys or values lie in shared memory.
struct TileLayout {
  DType dtype;
  int64_t row_bytes;  ///< A multiple of `step_bytes`, filled up with zeros.
  int64_t pitch;      ///< The bytes from one row to the next, chosen so that reads find their words in different banks.
};

/// How attention is cut into the work of blocks. A block takes some rows, a group of the values' columns, and a part of
/// the keys. A row is a query of one of the heads that share their keys and values, which are thus read once for all.
struct Tiling {
  Tiling(const AttentionNode& attention, AttentionHardware hardware);

  int threads() const { return warps * emit::warp_size; }
  int block_rows() const { return warps * fragment_rows; }

  Dims own_dims;     ///< The batch dimensions along which keys or values differ. Those of size 1 are in neither list.
  Dims shared_dims;  ///< The others.
  int64_t rows;

  bool is_ampere;
  bool uses_tensor_cores;
  int warps;
  int columns;  ///< How many a group has, which is a multiple of 16.
  int keys;     ///< How many are in shared memory at a time, which is a multiple of 16.
  TileLayout key_tile;
  TileLayout value_tile;

  int64_t row_groups;
  int64_t column_groups;
  int64_t part_keys;  ///< A multiple of `keys`.
  int64_t parts;
  int64_t blocks;
};

}  // namespace relight::cuda
