#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/plan/host/host_plan.h"

/// How a `HostPlan` divides its steps among the threads.
namespace relight {
namespace {

/// Below this, handing work to another thread costs more than it saves.
constexpr int64_t least_shared_cycles = 6000;
/// A thread takes about this much work at a time: enough to hide the taking, and little enough to end together.
constexpr int64_t cycles_per_grain = 20000;
/// A shorter step does not look at the budget. A longer one does so about once a second for each thread.
constexpr int64_t least_watched_cycles = 100'000;
constexpr int64_t cycles_per_burst = 2'000'000'000;
constexpr int64_t most_task_cycles = 30 * cycles_per_burst;

/// Throws `NeedsData` if one task would run for long, since only the interpreter can stop in the middle of such work.
int64_t burst_of(int64_t tasks, int64_t cycles, int64_t threads) {
  if (cycles < least_watched_cycles || tasks == 0) return 0;
  const int64_t task_cycles = std::max<int64_t>(cycles / tasks, 1);
  if (task_cycles > most_task_cycles) throw NeedsData("a kernel of its region would run too long to be interrupted");
  return threads * ceil_div(cycles_per_burst, task_cycles);
}

}  // namespace

HostPlan::HostPlan(std::shared_ptr<const HostTemplate> steps, std::shared_ptr<const SizeValues> values)
    : Plan(steps->written_),
      template_(std::move(steps)),
      values_(std::move(values)),
      words_(template_->words_.with(*values_)),
      scratch_offset_((*values_)(template_->arena_bytes_)) {
  for (const auto& body : template_->bodies_) bodies_.push_back(std::make_unique<const HostPlan>(body, values_));
  schedules_.reserve(template_->steps_.size());
  for (const auto& [work, lane] : template_->steps_) {
    Schedule& schedule = schedules_.emplace_back();
    if (const auto* kernel = std::get_if<KernelStep>(&work)) schedule = schedule_of(*kernel);
    if (const auto* recurrence = std::get_if<RecurrenceStep>(&work)) schedule = schedule_of(*recurrence);
  }
  choose_kernels();
  choose_chains();
  scratch_bytes_ = round_up(scratch_bytes_, Storage::alignment);
  choose_lanes();
}

HostPlan::Schedule HostPlan::schedule_of(const KernelStep& kernel) {
  const SizeValues& values = *values_;
  const int64_t threads = template_->workspace_.threads();
  const int64_t tasks = values(kernel.tasks);
  const int64_t cycles = values(kernel.cycles);
  scratch_bytes_ = std::max(scratch_bytes_, values(kernel.scratch_bytes));
  Schedule schedule{
      .kernel = &kernel, .tasks = tasks, .burst = burst_of(tasks, cycles, threads), .alone = cycles, .shared = cycles};
  if (threads > 1 && tasks > 1 && cycles >= least_shared_cycles) {
    schedule.grain = std::clamp<int64_t>(tasks * cycles_per_grain / cycles, 1, ceil_div(tasks, threads));
    schedule.shared = (cycles / std::min(threads, tasks)) + (least_shared_cycles / 2);
  }
  return schedule;
}

HostPlan::Schedule HostPlan::schedule_of(const RecurrenceStep& recurrence) {
  const HostPlan& body = *bodies_[recurrence.body];
  scratch_bytes_ = std::max(scratch_bytes_, body.arena_bytes());
  Schedule schedule;
  for (const Schedule& inner : body.schedules_) {
    schedule.alone += bounded_product(inner.alone, (*values_)(recurrence.count));
    schedule.shared += bounded_product(inner.shared, (*values_)(recurrence.count));
  }
  return schedule;
}

void HostPlan::choose_kernels() {
  int64_t cycles = 0;
  for (const Schedule& schedule : schedules_) cycles = bounded(cycles + schedule.alone);
  const std::vector<KernelAlternatives::Choice> choices = template_->alternatives_.choose(*values_, cycles);
  own_kernels_.reserve(choices.size());
  for (const auto& [step, call, addresses, constants] : choices) {
    KernelStep& kernel = own_kernels_.emplace_back(
        KernelStep{call.function, {}, words_.size(), call.tasks, call.cycles, call.scratch_bytes});
    for (const Address& address : addresses) {
      kernel.bases.push_back(address.base);
      words_.push_back((*values_)(address.offset));
    }
    std::ranges::copy(call.parameters.hints(), std::back_inserter(words_));
    std::ranges::copy(constants, std::back_inserter(constants_));
    schedules_[step] = schedule_of(kernel);
  }
}

/// Looks at each stretch of a chain in which all kernels take bands. One with another algorithm may not.
void HostPlan::choose_chains() {
  const auto takes_bands = [&](const Link& link) { return schedules_[link.step].kernel->takes_bands; };
  const std::span<const Link> links = template_->links_;
  for (size_t first = 0, last = 0; first < links.size(); first = ++last) {
    while (links[last].feeds_next && takes_bands(links[last]) && takes_bands(links[last + 1])) ++last;
    if (last > first) consider_chain(links.subspan(first, last + 1 - first));
  }
}

void HostPlan::consider_chain(std::span<const Link> links) {
  const SizeValues& values = *values_;
  const int64_t threads = template_->workspace_.threads();
  std::vector<Bands::Stage> stages;
  int64_t alone = 0;
  int64_t scratch_bytes = 0;
  for (const Link& link : links) {
    const Schedule& schedule = schedules_[link.step];
    stages.push_back({link.rows.with(values), schedule.alone, schedule.shared, link.weight_bytes});
    alone += schedule.alone;
    scratch_bytes = std::max(scratch_bytes, values(schedule.kernel->scratch_bytes));
  }
  std::optional<Bands> bands = Bands::choose(std::move(stages), threads, template_->cache_bytes_);
  if (!bands) return;
  scratch_bytes_ = std::max(scratch_bytes_, bands->memory_bytes() + scratch_bytes);
  for (const Link& link : links) schedules_[link.step].bands = bands->count();
  const int64_t burst = burst_of(bands->count(), alone, threads);
  chains_.push_back({links, std::move(*bands), burst});
}

/// Keeps the bundles of lanes that are done sooner if each lane stays on one thread.
void HostPlan::choose_lanes() {
  const std::vector<HostTemplate::Step>& steps = template_->steps_;
  const int64_t threads = template_->workspace_.threads();
  for (size_t next = 0; next < steps.size() && threads > 1;) {
    if (steps[next].lane < 0) {
      ++next;
      continue;
    }
    Lanes bounds{next};
    int64_t longest = 0;
    int64_t in_turn = 0;
    for (int64_t lane = -1; next < steps.size() && steps[next].lane > lane; bounds.push_back(next)) {
      int64_t alone = 0;
      for (lane = steps[next].lane; next < steps.size() && steps[next].lane == lane; ++next) {
        alone += schedules_[next].alone;
        in_turn += schedules_[next].shared;
      }
      longest = std::max(longest, alone);
    }
    const int64_t side_by_side = bounded_product(longest, ceil_div(std::ssize(bounds) - 1, threads));
    if (side_by_side + least_shared_cycles < in_turn && side_by_side < cycles_per_burst)
      lanes_.push_back(std::move(bounds));
  }
}

}  // namespace relight
