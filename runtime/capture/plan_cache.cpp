#include "runtime/capture/plan_cache.h"

namespace relight {
namespace {

constexpr int64_t most_bytes = int64_t{32} << 20;

int64_t bytes_of(const Snapshot::Key& key, const RegionPlan& plan) {
  constexpr size_t bytes_per_result = 512;
  return plan.plan->bytes() + static_cast<int64_t>(sizeof key + (key.size() * sizeof(int64_t)) +
                                                   (plan.write_back.steps.size() * bytes_per_result));
}

}  // namespace

std::shared_ptr<const RegionPlan> PlanCache::find(const Snapshot::Key& snapshot) {
  const auto found = plans_.find(snapshot);
  if (found == plans_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

std::optional<TemplateMatch> PlanCache::match(const Snapshot::Key& structure, std::span<const int64_t> sizes) const {
  const auto found = templates_.find(structure);
  if (found == templates_.end()) return std::nullopt;
  for (const std::shared_ptr<const RegionTemplate>& source : found->second) {
    if (std::optional<SizeValues> values = source->guards.run(sizes)) return TemplateMatch{source, std::move(*values)};
  }
  return std::nullopt;
}

void PlanCache::add(const Snapshot::Key& snapshot, const Snapshot::Key& structure,
                    std::shared_ptr<const RegionPlan> plan) {
  const auto [place, is_new] = plans_.try_emplace(snapshot);
  if (!is_new) return;
  Source& source = sources_[plan->source.get()];
  if (source.plan_count++ == 0) {
    source.structure = structure;
    bytes_ += plan->source->bytes();
    if (plan->source->tape) templates_[structure].push_back(plan->source);
  }
  bytes_ += bytes_of(snapshot, *plan);
  place->second = entries_.insert(entries_.begin(), {&place->first, std::move(plan)});
  // The template in use does not count, or a large one would leave no room for plans.
  while (bytes_ - entries_.front().plan->source->bytes() > most_bytes && entries_.size() > 1) drop_oldest();
}

void PlanCache::drop_oldest() {
  const Entry oldest = std::move(entries_.back());
  entries_.pop_back();
  bytes_ -= bytes_of(*oldest.snapshot, *oldest.plan);
  plans_.erase(plans_.find(*oldest.snapshot));

  const std::shared_ptr<const RegionTemplate>& unused = oldest.plan->source;
  const auto source = sources_.find(unused.get());
  if (--source->second.plan_count > 0) return;
  bytes_ -= unused->bytes();
  if (const auto others = templates_.find(source->second.structure); others != templates_.end()) {
    std::erase(others->second, unused);
    if (others->second.empty()) templates_.erase(others);
  }
  sources_.erase(source);
}

}  // namespace relight
