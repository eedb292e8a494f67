#pragma once

#include <functional>

#include "backends/emit.h"

/// What the kernels of a sort hold in registers and in shared memory.
namespace relight::cuda {

/// An integer that compares as `value` does, which is an element of `dtype` as its compute type. Both zeros get the
/// same key, and NaN gets the greatest. That of an element of up to 32 bits has up to 33.
emit::Val sort_key(emit::Val value, DType dtype);

/// A key and the position that it came from. No two of a row are equal, so any way of sorting them is stable.
struct SortEntry {
  /// It takes one word if the key and the position fit in that together, and else two.
  static int words_for(DType dtype, int64_t length);

  static SortEntry of(emit::Val key, emit::Val position, int words);
  /// This comes after all others.
  static SortEntry last(int words);
  /// The words lie side by side in memory, aligned as a vector.
  static SortEntry load(emit::Val pointer, int words);
  static SortEntry select(emit::Val condition, const SortEntry& if_true, const SortEntry& if_false);

  void store(emit::Val pointer) const;
  emit::Val position() const;
  emit::Val comes_before(const SortEntry& other) const;

  std::vector<emit::Val> words;
};

/// Entries in shared memory, which the threads of a block put in order with a bitonic network. All must reach the code.
class SortTile {
 public:
  static constexpr int capacity = 2048;

  /// It holds `count` entries, which is a multiple of each length below. Those are powers of two.
  SortTile(int words, emit::Val count);

  void fill(const std::function<SortEntry(emit::Val slot)>& entry_at) const;
  /// Sorts each `length` entries.
  void sort(emit::Val length) const;
  /// Does the same, if the two halves of each are sorted already.
  void merge(emit::Val length) const;
  void drain(const std::function<void(emit::Val slot, const SortEntry&)>& take) const;

 private:
  SortEntry get(emit::Val slot) const;
  void set(emit::Val slot, const SortEntry& entry) const;
  /// Puts in order each slot that lacks the bit `distance`, and the one that differs from it in the bits `flipped`.
  void exchange(emit::Val distance, emit::Val flipped) const;

  emit::Val count_;
  std::vector<emit::Val> planes_;  ///< Each holds one word of all entries.
};

}  // namespace relight::cuda
