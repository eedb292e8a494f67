#pragma once

#include <list>
#include <unordered_map>

#include "runtime/capture/region_template.h"

namespace relight {

/// The plans of one graph's regions by snapshot, and behind them the templates by structure. It takes no lock.
///
/// Past its bound in bytes, it drops the plans that were used longest ago. A template goes with its last plan.
class PlanCache {
 public:
  /// Returns null if there is none.
  std::shared_ptr<const RegionPlan> find(const Snapshot::Key& snapshot);
  /// The oldest template whose guards hold, so that the same sizes keep getting the same kernels.
  std::optional<TemplateMatch> match(const Snapshot::Key& structure, std::span<const int64_t> sizes) const;
  void add(const Snapshot::Key& snapshot, const Snapshot::Key& structure, std::shared_ptr<const RegionPlan> plan);

 private:
  struct Entry {
    const Snapshot::Key* snapshot;
    std::shared_ptr<const RegionPlan> plan;
  };
  struct Source {
    Snapshot::Key structure;
    size_t plan_count = 0;
  };
  template <class T>
  using Table = std::unordered_map<Snapshot::Key, T, Snapshot::KeyHash>;

  void drop_oldest();

  std::list<Entry> entries_;  ///< The one that was used last comes first.
  Table<std::list<Entry>::iterator> plans_;
  Table<std::vector<std::shared_ptr<const RegionTemplate>>> templates_;
  std::unordered_map<const RegionTemplate*, Source> sources_;
  int64_t bytes_ = 0;
};

}  // namespace relight
