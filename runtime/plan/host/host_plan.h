#pragma once

#include <mutex>

#include "runtime/plan/host/bands.h"
#include "runtime/plan/host/host_template.h"

namespace relight {

class Observer;
class Workers;

/// An instance of a `HostTemplate`: its kernels' parameters for some sizes, and how the threads share the work.
class HostPlan final : public Plan {
 public:
  HostPlan(std::shared_ptr<const HostTemplate> steps, std::shared_ptr<const SizeValues> values);

  bool run(Inputs inputs, Results& results) const override;
  int64_t bytes() const override;
  void add_to(Footprint& footprint) const override;

 private:
  using KernelStep = HostTemplate::KernelStep;
  using RecurrenceStep = HostTemplate::RecurrenceStep;
  using Link = HostTemplate::Link;
  using Operands = boost::container::small_vector<std::byte*, 32>;

  class Journal;

  /// How one step is run.
  struct Schedule {
    const KernelStep* kernel = nullptr;  ///< It is null if the step is no kernel.
    int64_t tasks = 0;
    int64_t grain = 0;   ///< It is zero if the calling thread should do it alone.
    int64_t burst = 0;   ///< How many tasks run between two checkpoints. Zero if the step is too short to need one.
    int64_t alone = 0;   ///< The cycles that it takes on one thread.
    int64_t shared = 0;  ///< The same if the threads share it as far as that pays.
    int64_t bands = 0;   ///< The bands of the `Chain` that it is in, or zero.
  };

  /// The steps from each bound to the next are run by one thread, while other threads run the others.
  using Lanes = std::vector<size_t>;

  /// Steps that are run together, band by band.
  struct Chain {
    std::span<const Link> links;
    Bands bands;
    int64_t burst;  ///< As in a `Schedule`.
  };

  /// The order in which one thread takes the grains of a kernel.
  enum class Order : uint8_t { Forward, Backward };

  // These are in host_schedule.cpp.
  Schedule schedule_of(const KernelStep& kernel);
  Schedule schedule_of(const RecurrenceStep& recurrence);
  void choose_kernels();
  void choose_lanes();
  void choose_chains();
  void consider_chain(std::span<const Link> links);
  int64_t arena_bytes() const { return scratch_offset_ + (template_->workspace_.threads() * scratch_bytes_); }

  Operands operands_of(const KernelStep& kernel, const Bases& bases) const;
  const int64_t* parameters_of(const KernelStep& kernel) const {
    return words_.data() + kernel.first_word + kernel.bases.size();
  }
  bool run_steps(const Bases& bases, Workers& workers, Observer* observer) const;
  bool run_step(size_t step, const Bases& bases, Workers& workers) const;
  bool run_kernel(const Schedule& schedule, const Bases& bases, Workers& workers) const;
  bool run_lanes(const Lanes& lanes, const Bases& bases, Workers& workers) const;
  bool run_chain(const Chain& chain, const Bases& bases, Workers& workers) const;
  bool run_band(const Chain& chain, int64_t band, const Bases& bases, std::byte* scratch) const;
  /// Runs the steps from `begin` to `end` on this thread, which may be a worker.
  bool run_alone(size_t begin, size_t end, const Bases& bases, std::byte* scratch, Order order = Order::Forward) const;
  bool run_kernel_alone(const Schedule& schedule, const Bases& bases, std::byte* scratch, Order order) const;
  /// Calls `run_body` with the plan of the body, the bases of each trip, and its number.
  template <class RunBody>
  bool for_each_trip(const RecurrenceStep& recurrence, const Bases& bases, std::byte* scratch, RunBody run_body) const;
  const std::shared_ptr<const StepSummary>& summary_of(size_t step) const;

  std::shared_ptr<const HostTemplate> template_;
  std::shared_ptr<const SizeValues> values_;
  std::vector<int64_t> words_;
  std::vector<Schedule> schedules_;  ///< The schedule of each step.
  std::vector<Lanes> lanes_;         ///< They are in the order of their steps.
  std::vector<Chain> chains_;        ///< So are these.
  std::vector<std::unique_ptr<const HostPlan>> bodies_;
  /// The kernels that it has in place of the template's, and their constants.
  std::vector<KernelStep> own_kernels_;
  std::vector<Tensor> constants_;
  int64_t scratch_offset_;
  int64_t scratch_bytes_ = 0;  ///< Each thread gets this much.
  /// They are made when an observer first asks.
  mutable std::vector<std::shared_ptr<const StepSummary>> summaries_;
  mutable std::once_flag are_summarized_;
};

}  // namespace relight
