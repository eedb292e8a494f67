#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/ops/weight_cache.h"

namespace relight {

/// The memory and threads that all plans of one model share. Several threads may use it.
class Workspace {
 public:
  /// With 0 `threads`, there is one for each processor that the process may use.
  explicit Workspace(int threads);

  int threads() const { return threads_; }

  /// An arena's memory, and the number of the last call that used a fair part of it.
  struct Pooled {
    std::shared_ptr<Storage> storage;
    int64_t last_needed = 0;
  };

  /// Memory for one call's intermediates. It goes back to the pool when the call ends. The pool frees what has been
  /// far too large for many calls, or has not been borrowed in them.
  class Arena {
   public:
    Arena(Workspace& owner, int64_t bytes);
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena();

    std::byte* data() const { return memory_.storage->data(); }
    int64_t bytes() const { return memory_.storage->bytes(); }

   private:
    Workspace& owner_;
    Pooled memory_;
  };

  /// The constant `source` in another `format`, which `convert` makes of a peek at it. If `source` is a frozen weight,
  /// the result is frozen and stowable too, and is shared for as long as any plan holds it.
  Tensor converted(const Tensor& source, const std::string& format, const WeightConverter& convert);
  bool has_converted(const Tensor& source, const std::string& format);

 private:
  struct Conversion {
    std::shared_ptr<Storage> source;  ///< It is held so that its address, which is in the key, stays unique.
    std::weak_ptr<Storage> storage;
    std::shared_ptr<Storage> kept;  ///< The same if it is a single number, which planning reads but no plan holds.
    DType dtype;
    Geometry geometry;
  };

  int threads_;
  std::mutex arena_mutex_;
  std::vector<Pooled> idle_arenas_;  ///< The one that was returned last comes last.
  int64_t calls_ = 0;
  std::mutex conversion_mutex_;
  std::map<std::pair<std::string, std::vector<int64_t>>, Conversion> conversions_;
};

}  // namespace relight
