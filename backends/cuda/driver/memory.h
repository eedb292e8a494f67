#pragma once

#include <mutex>
#include <vector>

#include "backends/cuda/driver/queue.h"

namespace relight::cuda {

/// The memory of one GPU. Several threads may use it.
///
/// Each of its storages knows the queues whose work on it may be pending. A queue that reads one waits for its writer,
/// one that writes waits for its readers too, and the memory is freed after all of them. The host waits for none of
/// this. Storages that come from elsewhere are ordered by their owners.
class Memory {
 public:
  /// The GPU is current. `handle` is the driver's name for it.
  Memory(Gpu& gpu, int handle);

  /// How much of the memory that is not in use may be kept for later calls.
  int64_t kept_bytes() const { return kept_bytes_; }

  /// The memory is aligned to 256 bytes, and counts as written by `queue`. Throws if memory runs out.
  std::shared_ptr<Storage> allocate(const Queue& queue, int64_t bytes);
  /// A storage over another library's memory, whose contents are ready for `queue`. It lets go of `owner` once no
  /// other stream than that of `queue` has work on it.
  std::shared_ptr<Storage> adopt(const Queue& queue, std::byte* data, int64_t bytes, std::shared_ptr<void> owner);

  /// These come before the work that they announce, under the same lease.
  void will_read(const Queue& queue, const std::shared_ptr<Storage>& storage);
  void will_write(const Queue& queue, const std::shared_ptr<Storage>& storage);
  /// Announces that a caller may use `storage` on the stream of `queue`, for as long as the storage lives.
  void hand_out(const Queue& queue, const std::shared_ptr<Storage>& storage);

 private:
  struct Usage;
  struct Tracker;
  struct Block;

  static Usage* usage_of(const std::shared_ptr<Storage>& storage);
  std::shared_ptr<Storage> tracked(std::byte* data, int64_t bytes, std::shared_ptr<void> owner, Usage& usage) const;
  /// Returns null if the memory is short.
  std::byte* try_allocate(const Queue& queue, size_t bytes) const;
  /// Frees `block`, or postpones that while one of its streams is being captured.
  void release(Block* block) noexcept;
  void free(const Block& block) const;
  void release_postponed();

  Gpu& gpu_;
  Handle pool_ = nullptr;  ///< It is null if the GPU has no stream-ordered allocator.
  int64_t kept_bytes_ = 0;
  std::mutex mutex_;  ///< It guards every `Usage`, and `postponed_`.
  std::vector<Block*> postponed_;
};

}  // namespace relight::cuda
