#pragma once

#include <map>
#include <mutex>

#include "backends/cuda/driver/queue.h"

namespace relight::cuda {

/// The arenas that calls on one GPU have left behind, one for each model and queue. A graph holds its arena's address,
/// so the next call had better find that in the same place. Several threads may use it.
class Arenas {
 public:
  /// An arena for one run of a plan. Declare it before the queue's lease, since others may free it once it is back.
  class Loan {
   public:
    /// `model` is any address that tells the model apart.
    Loan(Arenas& arenas, const void* model) : arenas_(arenas), model_(model) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    /// Returns the address of at least `bytes`, which `queue` may write. Throws if memory runs out.
    std::byte* take(const Queue& queue, int64_t bytes);

   private:
    Arenas& arenas_;
    const void* model_;
    const Queue* queue_ = nullptr;
    std::shared_ptr<Storage> arena_;
  };

  /// When the arenas come to more than `most_bytes`, all are freed.
  explicit Arenas(int64_t most_bytes) : most_bytes_(most_bytes) {}

  /// Frees the arenas of `model`, or all if that is null.
  void drop(const void* model = nullptr);

 private:
  using Key = std::pair<const void*, const Queue*>;

  std::shared_ptr<Storage> remove(const Key& key);
  void keep(const Key& key, std::shared_ptr<Storage> arena);

  int64_t most_bytes_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Storage>> idle_;
};

}  // namespace relight::cuda
