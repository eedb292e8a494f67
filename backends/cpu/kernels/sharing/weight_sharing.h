#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/codegen/jit/backlog.h"
#include "runtime/target.h"

namespace relight::cpu {

/// Lets one user's processes keep a single copy of the packed weights that they have in common. Several threads may
/// use it. `RELIGHT_SHARE_WEIGHTS=0` turns it off.
///
/// Each process packs for itself. The `Backlog` then looks for a sealed `MemoryFile` with the very same bytes, or
/// makes one, and maps it over the private pages. So no address changes, and nothing that another process has done
/// can change a result. Whatever fails leaves the weights private.
class WeightSharing {
 public:
  /// A contiguous tensor whose memory can be shared.
  static Tensor allocate(DType dtype, const Dims& sizes);

  /// Shares those operands of `calls` that came from `allocate`. They must not be written any more. Processes share
  /// only if they add the same weights in the same order.
  void add(std::span<const KernelCall> calls);

 private:
  struct Weight {
    std::weak_ptr<Storage> storage;
    int64_t bytes;
  };

  void note(const Tensor& constant);
  /// Hands the waiting weights to the backlog.
  void submit();

  std::mutex mutex_;
  std::vector<Weight> waiting_;  ///< They are too small so far to be worth a file.
  int64_t waiting_bytes_ = 0;
  Backlog backlog_;
};

}  // namespace relight::cpu
