#include "runtime/plan/host/host_plan.h"

#include <atomic>
#include <cstring>
#include <ranges>

#include "ir/budget.h"
#include "runtime/fallback/shared_work.h"
#include "runtime/plan/footprint.h"
#include "runtime/plan/observer.h"
#include "runtime/plan/thread_pool.h"
#include "runtime/plan/update_kernel.h"

namespace relight {
namespace {

/// `from` holds the same layout as `to`. Any gaps in `to` may belong to someone else.
void copy_elements(const Tensor& to, std::byte* from) {
  if (to.geometry().is_dense()) {
    std::memcpy(to.bytes(), from, to.numel() * size_of(to.dtype()));
    return;
  }
  const ptrdiff_t width = size_of(to.dtype());
  for_each_element(to, [&](std::byte* element) { std::memcpy(element, from + (element - to.bytes()), width); });
}

/// Calls `run_tasks(first, count)` on all `tasks`, and looks at the budget before each `burst` of them, if that is not
/// zero. Returns false as soon as a call does.
template <class RunTasks>
bool in_bursts(int64_t tasks, int64_t burst, const RunTasks& run_tasks) {
  if (burst == 0) return run_tasks(0, tasks);
  for (int64_t first = 0; first < tasks; first += burst) {
    checkpoint();
    if (!run_tasks(first, std::min(burst, tasks - first))) return false;
  }
  return true;
}

}  // namespace

/// The updates that a call has made in its inputs. It undoes them unless the call gets to its end.
class HostPlan::Journal {
 public:
  Journal(const HostPlan& plan, const Bases& bases) : plan_(plan), bases_(bases) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): an update has so few operands that they need no allocation.
  ~Journal() {
    for (const KernelStep* update : std::views::reverse(updates_)) {
      update->function(plan_.operands_of(*update, bases_).data(), plan_.parameters_of(*update), undoing_task,
                       undoing_task + 1, nullptr);
    }
  }

  /// Notes that a step is done.
  void note(size_t step) {
    const auto* kernel = std::get_if<KernelStep>(&plan_.template_->steps_[step].work);
    if (kernel && kernel->is_undoable) updates_.push_back(kernel);
  }
  void commit() { updates_.clear(); }

 private:
  const HostPlan& plan_;
  const Bases& bases_;
  boost::container::small_vector<const KernelStep*, 128> updates_;
};

int64_t HostPlan::bytes() const {
  int64_t total = values_->bytes() + static_cast<int64_t>(sizeof(HostPlan) + (words_.size() * sizeof(int64_t)) +
                                                          (schedules_.size() * sizeof(Schedule)));
  for (const Chain& chain : chains_)
    total += static_cast<int64_t>(sizeof(Chain) + (chain.links.size() * sizeof(Bands::Stage)));
  for (const auto& body : bodies_) total += body->bytes();
  return total;
}

void HostPlan::add_to(Footprint& footprint) const {
  footprint.add(this, sizeof *this);
  footprint.add(template_.get(), sizeof(HostTemplate));
  footprint.add(template_->memory_.result_bytes);
  footprint.add(schedules_);
  footprint.add(words_);
  footprint.add(template_->steps_);
  footprint.add(values_.get(), sizeof(SizeValues));
  for (const Schedule& schedule : schedules_) {
    if (schedule.kernel) footprint.add(schedule.kernel->bases);
  }
}

const std::shared_ptr<const StepSummary>& HostPlan::summary_of(size_t step) const {
  std::call_once(are_summarized_, [&] {
    const int64_t threads = template_->workspace_.threads();
    for (const StepOutline& outline : template_->outlines_) {
      const Schedule& schedule = schedules_[summaries_.size()];
      StepSummary summary(outline, *values_);
      summary.bands = schedule.bands;
      const int64_t tasks = schedule.bands > 0 ? schedule.bands : schedule.tasks;
      if (schedule.bands > 0 || schedule.grain > 0)
        summary.largest_share = static_cast<double>(ceil_div(tasks, threads)) / static_cast<double>(tasks);
      summaries_.push_back(std::make_shared<const StepSummary>(std::move(summary)));
    }
  });
  return summaries_[step];
}

HostPlan::Operands HostPlan::operands_of(const KernelStep& kernel, const Bases& bases) const {
  Operands operands(kernel.bases.size(), boost::container::default_init);
  const int64_t* const offsets = words_.data() + kernel.first_word;
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = displaced(bases[kernel.bases[i]], offsets[i]);
  return operands;
}

template <class RunBody>
bool HostPlan::for_each_trip(const RecurrenceStep& recurrence, const Bases& bases, std::byte* scratch,
                             RunBody run_body) const {
  const SizeValues& values = *values_;
  const int64_t count = values(recurrence.count);
  const auto place = [&](const RecurrenceStep::Track& track, int64_t trip) {
    return track.first.resolve(bases, values) +
           ((track.alternates ? (count - 1 - trip) % 2 : trip) * values(track.stride));
  };
  Bases inner{nullptr, scratch};
  for (int64_t trip = 0; trip < count; ++trip) {
    inner.resize(Address::first_input);
    for (const RecurrenceStep::Track& input : recurrence.inputs) {
      const bool is_handed_on = trip > 0 && input.source >= 0;
      inner.push_back(is_handed_on ? place(recurrence.outputs[input.source], trip - 1) : place(input, trip));
    }
    for (const RecurrenceStep::Track& output : recurrence.outputs) inner.push_back(place(output, trip));
    if (!run_body(*bodies_[recurrence.body], inner, trip)) return false;
  }
  return true;
}

bool HostPlan::run_kernel_alone(const Schedule& schedule, const Bases& bases, std::byte* scratch, Order order) const {
  const KernelStep& kernel = *schedule.kernel;
  const Operands operands = operands_of(kernel, bases);
  const int64_t length = order == Order::Backward && schedule.grain > 0 ? schedule.grain : schedule.tasks;
  for (int64_t end = schedule.tasks; end > 0; end -= length) {
    if (kernel.function(operands.data(), parameters_of(kernel), std::max<int64_t>(end - length, 0), end, scratch) != 0)
      return false;
  }
  return true;
}

bool HostPlan::run_alone(size_t begin, size_t end, const Bases& bases, std::byte* scratch, Order order) const {
  // Each trip reads all weights. Going to and fro, it starts with those that the last one left in the cache.
  const auto run_body = [](const HostPlan& body, const Bases& inner, int64_t trip) {
    return body.run_alone(0, body.schedules_.size(), inner, inner[Address::arena] + body.scratch_offset_,
                          trip % 2 == 0 ? Order::Forward : Order::Backward);
  };
  for (size_t step = begin; step < end; ++step) {
    const auto& work = template_->steps_[step].work;
    const bool is_good = schedules_[step].kernel
                             ? run_kernel_alone(schedules_[step], bases, scratch, order)
                             : for_each_trip(std::get<RecurrenceStep>(work), bases, scratch, run_body);
    if (!is_good) return false;
  }
  return true;
}

bool HostPlan::run_lanes(const Lanes& lanes, const Bases& bases, Workers& workers) const {
  checkpoint();
  std::atomic<bool> is_good = true;
  workers.run(std::ssize(lanes) - 1, 1, [&](int64_t begin, int64_t end, int thread) {
    std::byte* const scratch = bases[Address::arena] + scratch_offset_ + (thread * scratch_bytes_);
    if (!run_alone(lanes[begin], lanes[end], bases, scratch)) is_good.store(false, std::memory_order_relaxed);
  });
  return is_good.load(std::memory_order_relaxed);
}

bool HostPlan::run_kernel(const Schedule& schedule, const Bases& bases, Workers& workers) const {
  const KernelStep& kernel = *schedule.kernel;
  const Operands operands = operands_of(kernel, bases);
  const int64_t* const parameters = parameters_of(kernel);
  std::byte* const scratch = bases[Address::arena] + scratch_offset_;
  const auto run_tasks = [&](int64_t first, int64_t count) {
    if (schedule.grain == 0) return kernel.function(operands.data(), parameters, first, first + count, scratch) == 0;
    std::atomic<bool> is_good = true;
    // By value, since each reference that a worker follows is another trip to this core's cache.
    const auto run_share = [&is_good, first, parameters, scratch, pointers = operands.data(),
                            function = kernel.function, room = scratch_bytes_](int64_t begin, int64_t end, int thread) {
      if (function(pointers, parameters, first + begin, first + end, scratch + (thread * room)) != 0)
        is_good.store(false, std::memory_order_relaxed);
    };
    workers.run(count, schedule.grain, run_share);
    return is_good.load(std::memory_order_relaxed);
  };
  return in_bursts(schedule.tasks, schedule.burst, run_tasks);
}

bool HostPlan::run_band(const Chain& chain, int64_t band, const Bases& bases, std::byte* scratch) const {
  const auto compute = [&](const Bands::Piece& piece) {
    const Link& link = chain.links[piece.stage];
    const KernelStep& kernel = *schedules_[link.step].kernel;
    Operands operands = operands_of(kernel, bases);
    if (piece.input) operands[link.input] = *piece.input;
    if (piece.result) operands[link.result] = *piece.result;
    return kernel.function(operands.data(), parameters_of(kernel), ~piece.rows.begin, piece.rows.end,
                           scratch + chain.bands.memory_bytes()) == 0;
  };
  return chain.bands.run(band, scratch, std::cref(compute));
}

bool HostPlan::run_chain(const Chain& chain, const Bases& bases, Workers& workers) const {
  const auto scratch_of = [&](int thread) {
    return bases[Address::arena] + scratch_offset_ + (thread * scratch_bytes_);
  };
  for (int thread = 0; thread < template_->workspace_.threads(); ++thread) chain.bands.clear(scratch_of(thread));
  return in_bursts(chain.bands.count(), chain.burst, [&](int64_t first, int64_t count) {
    std::atomic<bool> is_good = true;
    workers.run(count, 1, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t band = first + begin; band < first + end; ++band) {
        if (!run_band(chain, band, bases, scratch_of(thread))) is_good.store(false, std::memory_order_relaxed);
      }
    });
    return is_good.load(std::memory_order_relaxed);
  });
}

bool HostPlan::run_step(size_t step, const Bases& bases, Workers& workers) const {
  if (schedules_[step].kernel) return run_kernel(schedules_[step], bases, workers);
  const auto& work = template_->steps_[step].work;
  if (const auto* call = std::get_if<DispatchStep>(&work)) {
    const ThreadLoan loan([&workers](int64_t count, int64_t grain, const RangeWork& share) {
      workers.run(count, grain, [&share](int64_t begin, int64_t end, int /*thread*/) { share(begin, end); });
    });
    return call->run(bases, *values_);
  }
  return for_each_trip(std::get<RecurrenceStep>(work), bases, bases[Address::arena] + scratch_offset_,
                       [&](const HostPlan& body, const Bases& inner, int64_t /*trip*/) {
                         checkpoint();
                         return body.run_steps(inner, workers, nullptr);
                       });
}

bool HostPlan::run_steps(const Bases& bases, Workers& workers, Observer* observer) const {
  // An observer sees one step at a time.
  auto lanes = observer ? lanes_.end() : lanes_.begin();
  auto chain = observer ? chains_.end() : chains_.begin();
  Journal journal(*this, bases);
  for (size_t next = 0; next < schedules_.size();) {
    if (lanes != lanes_.end() && lanes->front() == next) {
      if (!run_lanes(*lanes, bases, workers)) return false;
      next = (lanes++)->back();
      continue;
    }
    if (chain != chains_.end() && chain->links.front().step == next) {
      if (!run_chain(*chain, bases, workers)) return false;
      next += (chain++)->links.size();
      continue;
    }
    const std::shared_ptr<const StepSummary>* summary = observer ? &summary_of(next) : nullptr;
    if (observer) observer->before_step();
    if (!run_step(next, bases, workers)) return false;
    journal.note(next++);
    if (observer) observer->after_step(*summary);
  }
  journal.commit();
  return true;
}

bool HostPlan::run(Inputs inputs, Results& results) const {
  if (has_overlap(inputs)) return false;
  const PlanMemory& memory = template_->memory_;
  const Workspace::Arena arena(template_->workspace_, arena_bytes());
  Bases bases{nullptr, arena.data()};
  for (const Tensor* input : inputs) bases.push_back(input->bytes());
  for (const Size bytes : memory.result_bytes)
    bases.push_back(results.emplace_back(Storage::allocate((*values_)(bytes)))->data());

  Workers workers(template_->workspace_.threads());
  if (!run_steps(bases, workers, Observer::current())) return false;
  for (size_t i = 0; i < memory.new_contents.size(); ++i)
    copy_elements(*inputs[written()[i]], memory.new_contents[i].resolve(bases, *values_));
  return true;
}

}  // namespace relight
