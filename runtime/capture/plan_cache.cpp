#include "runtime/capture/plan_cache.h"

namespace relight {
namespace {

constexpr int64_t most_bytes = int64_t{32} << 20;

int64_t bytes_of(const Snapshot::Key& key, const RegionPlan& plan) {
  constexpr size_t bytes_per_result = 512;
  return plan.plan->bytes() + static_cast<int64_t>(sizeof key + sizeof(Footprint) + (key.size() * sizeof(int64_t)) +
                                                   (plan.write_back.steps.size() * bytes_per_result));
}

Footprint footprint_of(const RegionPlan& plan) {
  Footprint footprint;
  footprint.add(&plan, sizeof plan);
  footprint.add(plan.write_back.steps);
  footprint.add(plan.write_back.results);
  plan.plan->add_to(footprint);
  for (const WriteBack::Step& step : plan.write_back.steps) {
    footprint.add(step.parts);
    if (!step.model.is_tensor()) continue;
    footprint.add(step.model.identity(), sizeof(Geometry) + sizeof(IValue));
    footprint.add(step.model.to_tensor().storage().get(), 1);
  }
  return footprint;
}

}  // namespace

std::shared_ptr<const RegionPlan> PlanCache::find(const Snapshot::Key& snapshot, Link& link) {
  const bool is_linked = link.entry_ && link.drops_ == drops_;
  if (is_linked) link.entry_->footprint.prefetch();
  if (!is_linked || link.entry_->snapshot != snapshot) {
    const auto found = plans_.find(snapshot);
    if (found == plans_.end()) return nullptr;
    link.entry_ = found->second;
    link.drops_ = drops_;
  }
  link.entry_->is_used = true;
  return link.entry_->plan;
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
                    const std::shared_ptr<const RegionPlan>& plan) {
  if (plans_.contains(snapshot)) return;
  Source& source = sources_[plan->source.get()];
  if (source.plan_count++ == 0) {
    source.structure = structure;
    bytes_ += plan->source->bytes();
    if (plan->source->tape) templates_[structure].push_back(plan->source);
  }
  bytes_ += bytes_of(snapshot, *plan);
  Entry& entry = entries_.emplace_front(footprint_of(*plan), plan, false, snapshot);
  plans_.emplace(entry.snapshot, &entry);
  // The template in use does not count, or a large one would leave no room for plans.
  while (bytes_ - entry.plan->source->bytes() > most_bytes && entries_.size() > 1) {
    if (std::exchange(entries_.back().is_used, false) || &entries_.back() == &entry) {
      entries_.splice(entries_.begin(), entries_, std::prev(entries_.end()));
    } else {
      drop_oldest();
    }
  }
}

void PlanCache::drop_oldest() {
  plans_.erase(entries_.back().snapshot);
  const Entry oldest = std::move(entries_.back());
  entries_.pop_back();
  ++drops_;
  bytes_ -= bytes_of(oldest.snapshot, *oldest.plan);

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
