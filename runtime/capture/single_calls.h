#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "ir/values/snapshot.h"
#include "runtime/capture/region_compiler.h"
#include "runtime/dispatch/operator.h"

namespace relight {

/// Runs a call outside any region as a plan of its own, for a backend whose only kernels are generated ones.
/// Safe to use from several threads.
class SingleCalls {
 public:
  explicit SingleCalls(RegionCompiler& compiler) : compiler_(compiler) {}

  /// `op` is pure, and returns one fresh tensor. Returns nothing if there is no plan for it, or if that failed.
  std::optional<Tensor> run(const Operator& op, Args args);

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;  ///< May be null.
    Tensor shape;
  };

  Entry entry_for(const Operator& op, Args args, const Snapshot& snapshot);
  Entry make_entry(const Operator& op, Args args, const Snapshot& snapshot) const;

  RegionCompiler& compiler_;
  std::mutex mutex_;
  std::unordered_map<Snapshot::Key, Entry, Snapshot::KeyHash> entries_;
  int64_t bytes_ = 0;
};

}  // namespace relight
