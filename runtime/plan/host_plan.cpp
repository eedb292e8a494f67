#include "runtime/plan/host_plan.h"

#include <atomic>
#include <cstring>

#include "ir/budget.h"
#include "runtime/plan/observer.h"
#include "runtime/plan/thread_pool.h"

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

}  // namespace

HostPlan::Operands HostPlan::operands_of(const KernelStep& kernel, const Bases& bases) {
  Operands operands;
  for (const Address address : kernel.operands) operands.push_back(address.resolve(bases));
  return operands;
}

bool HostPlan::run_lanes(const Lanes& lanes, const Bases& bases, Workers& workers) const {
  checkpoint();
  std::atomic<bool> is_good = true;
  workers.run(std::ssize(lanes) - 1, 1, [&](int64_t begin, int64_t end, int thread) {
    std::byte* const scratch = bases[Address::arena] + scratch_offset_ + (thread * scratch_bytes_);
    for (size_t i = lanes[begin]; i < lanes[end] && is_good.load(std::memory_order_relaxed); ++i) {
      const auto& kernel = std::get<KernelStep>(steps_[i].work);
      if (kernel.function(operands_of(kernel, bases).data(), kernel.parameters.data(), 0, kernel.tasks, scratch) != 0)
        is_good.store(false, std::memory_order_relaxed);
    }
  });
  return is_good.load(std::memory_order_relaxed);
}

bool HostPlan::run_step(const Step& step, const Bases& bases, Workers& workers) const {
  const auto* kernel = std::get_if<KernelStep>(&step.work);
  if (!kernel) return std::get<DispatchStep>(step.work).run(bases);

  const Operands operands = operands_of(*kernel, bases);
  std::byte* const scratch = bases[Address::arena] + scratch_offset_;
  if (kernel->burst == 0) return run_tasks(*kernel, operands.data(), scratch, 0, kernel->tasks, workers);
  for (int64_t first = 0; first < kernel->tasks; first += kernel->burst) {
    checkpoint();
    if (!run_tasks(*kernel, operands.data(), scratch, first, std::min(kernel->burst, kernel->tasks - first), workers))
      return false;
  }
  return true;
}

bool HostPlan::run_tasks(const KernelStep& kernel, std::byte* const* operands, std::byte* scratch, int64_t first,
                         int64_t count, Workers& workers) const {
  const int64_t* const parameters = kernel.parameters.data();
  if (kernel.grain == 0) return kernel.function(operands, parameters, first, first + count, scratch) == 0;

  std::atomic<bool> is_good = true;
  // By value, since each reference that a worker follows is another trip to this core's cache.
  const auto run_share = [=, &is_good, function = kernel.function, room = scratch_bytes_](int64_t begin, int64_t end,
                                                                                          int thread) {
    if (function(operands, parameters, first + begin, first + end, scratch + (thread * room)) != 0)
      is_good.store(false, std::memory_order_relaxed);
  };
  workers.run(count, kernel.grain, run_share);
  return is_good.load(std::memory_order_relaxed);
}

bool HostPlan::run(Inputs inputs, Results& results) const {
  if (has_overlap(inputs)) return false;
  const Workspace::Arena arena(workspace_, scratch_offset_ + (workspace_.threads() * scratch_bytes_));
  Bases bases{nullptr, arena.data()};
  for (const Tensor* input : inputs) bases.push_back(input->bytes());
  for (const int64_t bytes : memory_.result_bytes)
    bases.push_back(results.emplace_back(Storage::allocate(bytes))->data());

  Workers workers(workspace_.threads());
  Observer* const observer = Observer::current();
  auto lanes = observer ? lanes_.end() : lanes_.begin();  // An observer sees one step at a time.
  for (size_t next = 0; next < steps_.size();) {
    if (lanes != lanes_.end() && lanes->front() == next) {
      if (!run_lanes(*lanes, bases, workers)) return false;
      next = (lanes++)->back();
      continue;
    }
    const Step& step = steps_[next++];
    if (observer) observer->before_step();
    if (!run_step(step, bases, workers)) return false;
    if (observer) observer->after_step(step.summary);
  }
  for (size_t i = 0; i < written().size(); ++i)
    copy_elements(*inputs[written()[i]], memory_.new_contents[i].resolve(bases));
  return true;
}

}  // namespace relight
