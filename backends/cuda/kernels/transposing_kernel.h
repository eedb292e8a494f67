#pragma once

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/threads/space.h"

namespace relight::cuda {

/// How to tile a space that is written along its last dimension, and read along another.
struct Transposition {
  /// Gives nothing if `read` runs along the last dimension too, or if the two are too short to be worth tiles.
  static std::optional<Transposition> of(const Geometry& read);

  int64_t dim;   ///< Reads are consecutive along it. It counts the rows of a tile, and the last one its columns.
  int row_bits;  ///< A tile has two to this power of rows.
};

/// A kernel in which a block reads a tile into shared memory, and then writes it in the other order. So neighbouring
/// threads touch neighbouring elements on both sides.
class TransposingKernel : public Kernel {
 public:
  /// Shared memory has room for this many values of each point.
  static constexpr size_t most_staged = 4;

 protected:
  TransposingKernel(std::string kind, const Dims& sizes, const Transposition& transposition);

  /// Emits the loads of the scalars that pass through shared memory. It may be asked for a point twice.
  virtual std::vector<emit::Val> read(std::span<const emit::Val> indices) const = 0;
  /// Emits the rest of the work for one point, given what `read` gave there.
  virtual void write(std::span<const emit::Val> indices, std::span<const emit::Val> staged) const = 0;

 private:
  class Tile;

  void emit_task(emit::Val task, emit::Val member) const final;

  int64_t dim_;
  Extent row_bits_;
  Extent rows_;
  Extent columns_;
  Space tiles_;
};

}  // namespace relight::cuda
