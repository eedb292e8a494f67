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

  /// Memory for one call's intermediates. It goes back to the pool when the call ends.
  class Arena {
   public:
    Arena(Workspace& owner, int64_t bytes);
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena();

    std::byte* data() const { return storage_->data(); }

   private:
    Workspace& owner_;
    std::shared_ptr<Storage> storage_;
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
  std::vector<std::shared_ptr<Storage>> idle_arenas_;
  std::mutex conversion_mutex_;
  std::map<std::pair<std::string, std::vector<int64_t>>, Conversion> conversions_;
};

}  // namespace relight
