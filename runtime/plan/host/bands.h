#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "runtime/plan/kernel_rows.h"

namespace relight {

/// A chain of kernels that is run band by band, so that what one hands to the next stays in the cache of one core.
///
/// A task computes one band of the last kernel's result, and before that the rows of the others that it needs. Those
/// lie in *buffers* in the thread's own memory. A thread that goes on to the next band keeps the rows that both need,
/// so only its first band computes any twice.
class Bands {
 public:
  /// A kernel of the chain. Its sizes are plain.
  struct Stage {
    KernelRows rows;
    int64_t cycles;         ///< What all of it takes on one thread, if memory costs nothing.
    int64_t shared_cycles;  ///< The same if the threads share it.
    int64_t weight_bytes;
  };

  /// What a stage is to compute next. The pointers say where row 0 would lie, and are absent at the ends of the chain.
  struct Piece {
    size_t stage;
    RowRange rows;
    std::optional<std::byte*> input;
    std::optional<std::byte*> result;
  };

  /// Divides the last stage's result into `count` bands, which must be at most its lines.
  Bands(std::vector<Stage> stages, int64_t count);

  /// The division that suits the machine, or nothing if it would be no faster than running the stages in turn.
  static std::optional<Bands> choose(std::vector<Stage> stages, int64_t threads, int64_t cache_bytes);

  int64_t count() const { return count_; }
  /// Each thread needs this much aligned memory. It is a multiple of the alignment.
  int64_t memory_bytes() const { return buffer_offsets_.back(); }

  /// Makes a thread's memory hold no rows. Call it before the first band of each run.
  void clear(std::byte* memory) const;
  /// Calls `compute` with the pieces of one band in order. Returns false as soon as that does.
  bool run(int64_t band, std::byte* memory, const std::function<bool(const Piece&)>& compute) const;

 private:
  /// The rows that each buffer holds, which are noted at the start of `memory`.
  std::span<RowRange> held_in(std::byte* memory) const;
  /// Makes room for the rows `needed` in the buffer of `stage`. Returns those that it does not hold yet.
  RowRange slide(size_t stage, RowRange needed, std::byte* memory) const;

  std::vector<Stage> stages_;
  int64_t count_;
  std::vector<int64_t> buffer_offsets_;  ///< Where the buffer of each stage but the last starts, and where they end.
};

}  // namespace relight
