#pragma once

#include <functional>
#include <list>
#include <unordered_map>

#include "runtime/capture/region_template.h"
#include "runtime/plan/footprint.h"

namespace relight {

/// The plans of one graph's regions by snapshot, and behind them the templates by structure. It takes no lock.
///
/// Past its bound in bytes, it drops the oldest plans that have not been used since it last passed them. A template
/// goes with its last plan.
class PlanCache {
  struct Entry;

 public:
  /// The plan that was last found at one place in the code. It is usually wanted there again, and takes no search.
  class Link {
    friend class PlanCache;

    Entry* entry_ = nullptr;
    int64_t drops_ = 0;  ///< The entry is valid only while the cache has dropped this many.
  };

  /// Returns null if there is none. `link` is new, or has served only this cache.
  std::shared_ptr<const RegionPlan> find(const Snapshot::Key& snapshot, Link& link);
  /// The oldest template whose guards hold, so that the same sizes keep getting the same kernels.
  std::optional<TemplateMatch> match(const Snapshot::Key& structure, std::span<const int64_t> sizes) const;
  void add(const Snapshot::Key& snapshot, const Snapshot::Key& structure,
           const std::shared_ptr<const RegionPlan>& plan);

 private:
  struct Entry {
    Footprint footprint;
    std::shared_ptr<const RegionPlan> plan;
    bool is_used = false;
    Snapshot::Key snapshot;
  };
  struct Source {
    Snapshot::Key structure;
    size_t plan_count = 0;
  };

  void drop_oldest();

  std::list<Entry> entries_;  ///< The newest comes first.
  // NOLINTNEXTLINE(modernize-use-transparent-functors): it must unwrap the references, which are to the keys of the
  // entries.
  std::unordered_map<std::reference_wrapper<const Snapshot::Key>, Entry*, Snapshot::KeyHash,
                     std::equal_to<Snapshot::Key>>
      plans_;
  std::unordered_map<Snapshot::Key, std::vector<std::shared_ptr<const RegionTemplate>>, Snapshot::KeyHash> templates_;
  std::unordered_map<const RegionTemplate*, Source> sources_;
  int64_t bytes_ = 0;
  int64_t drops_ = 0;
};

}  // namespace relight
