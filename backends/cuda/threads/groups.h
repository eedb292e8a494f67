#pragma once

#include "backends/codegen/routine.h"

namespace relight::cuda {

inline constexpr int block_threads = 256;
/// About this many blocks keep the largest GPUs busy.
inline constexpr int64_t enough_blocks = 512;

/// A division of a block into equal groups of threads, each of which works on one result.
struct Groups {
  int count() const { return block_threads / size; }
  /// The distance from one member of a group to the next.
  int stride() const { return is_interleaved ? count() : 1; }
  /// Makes it part of the key of `kernel`.
  Groups described_to(KernelDescription& kernel) const {
    return {kernel.structural(size), kernel.structural(is_interleaved)};
  }

  /// It is a power of two. Neighbours form a group of up to a warp, or else the block does.
  int size = 1;
  /// Neighbouring threads belong to neighbouring groups instead, of which there are up to a warp's worth.
  bool is_interleaved = false;
};

/// Emits what a thread does together with the rest of its group. All threads of the block must reach that code.
class Teamwork {
 public:
  using Combine = std::function<emit::Val(emit::Val, emit::Val)>;

  struct Scanned {
    emit::Val running;  ///< It covers this member and those before it.
    emit::Val total;
  };

  explicit Teamwork(Groups groups);

  emit::Val group() const { return group_; }
  emit::Val member() const { return member_; }

  /// Combines each lane of `value` over the group, in an order that never changes. All members get the result.
  emit::Val fold(emit::Val value, const Combine& combine);
  /// Combines a scalar from member to member, the earlier one first. The groups must not be interleaved.
  Scanned scan(emit::Val value, const Combine& combine);

 private:
  bool spans_warps() const { return groups_.size > 1 && groups_.size * groups_.stride() > emit::warp_size; }
  emit::Val fold_scalar(emit::Val value, const Combine& combine);
  /// Scans within each `width` neighbours of a warp.
  emit::Val scan_in_warp(emit::Val value, int width, const Combine& combine) const;
  /// The word in shared memory through which `warp` hands on a value of this thread's group.
  emit::Val slot(emit::Val warp, emit::Shape shape);

  Groups groups_;
  emit::Val warp_;
  emit::Val lane_;
  emit::Val group_;
  emit::Val member_;
  std::optional<emit::Val> slots_;
};

}  // namespace relight::cuda
