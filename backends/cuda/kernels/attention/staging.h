#pragma once

#include "backends/codegen/routine.h"
#include "backends/cuda/kernels/attention/tiling.h"

/// How the operands of attention come from global memory, a chunk at a time.
namespace relight::cuda {

/// How each row of an operand lies in global memory.
struct RowLayout {
  /// Emits the words of the chunk that starts at `column`, a multiple of its length. Beyond the row it has zeros, and
  /// so it has throughout unless `is_wanted`. The row must exist even then.
  emit::Val read_chunk(emit::Val row, emit::Val column, emit::Val is_wanted) const;

  DType dtype;
  int64_t width;
  Extent stride;
  bool has_whole_chunks;  ///< Whether each chunk is dense and aligned, and none crosses the row's end.
};

/// Emits the elements in the words of a chunk, as a vector of floats.
emit::Val floats_in(emit::Val chunk, DType dtype);

/// Some rows of one matrix of keys or values in shared memory, in the open function.
class Tile {
 public:
  /// Where the matrix lies in global memory. The tile takes its columns from `first_column` on.
  struct Source {
    emit::Val start;
    Extent row_stride;
    RowLayout rows;
    emit::Val first_column;
  };

  Tile(const Tiling& tiling, TileLayout layout, const Source& source);

  /// All threads of the block start to fill it with the rows from `first` on, and with zeros for those from `end` on.
  /// None of them may still read it.
  void start_filling(emit::Val thread, emit::Val first, emit::Val end) const;
  /// Waits until all threads have come here, and it is full.
  void finish_filling() const;

  emit::Val pointer(emit::Val row, emit::Val column) const;

 private:
  const Tiling& tiling_;
  TileLayout layout_;
  Source source_;
  emit::Val memory_;
  bool copies_in_background_;
};

}  // namespace relight::cuda
