#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <set>
#include <tuple>

#include "ir/values/tensor.h"

namespace relight::cpu {

/// Keeps on disk the weights that no kernel reads, but that a model must still be able to give. Several threads may use
/// it.
///
/// The file has no name, lies in `$TMPDIR` or else in `/var/tmp`, and lasts for as long as one of its weights needs it.
class SpillFile {
 public:
  /// Writes a frozen `weight` to the file, and stows it. It stays in memory if that fails, or if it has gaps.
  void take(const Tensor& weight);

 private:
  class Contents;

  std::mutex mutex_;
  std::shared_ptr<Contents> contents_;
  pid_t writer_ = 0;  ///< After a `fork`, the child needs a file of its own to write to.
  std::set<std::tuple<const Storage*, int64_t, int64_t>> taken_;
};

}  // namespace relight::cpu
