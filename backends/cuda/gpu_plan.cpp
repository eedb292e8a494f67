#include "backends/cuda/gpu_plan.h"

#include "backends/cuda/kernels/copy_kernel.h"
#include "ir/budget.h"
#include "runtime/plan/observer.h"

namespace relight::cuda {

Tensor GpuPlan::on_gpu(const Tensor& input) const {
  const bool is_weight = input.is_on_host() && input.storage()->is_frozen;
  const Tensor found = is_weight ? gpu_.resident(input) : input;
  const bool is_usable =
      found.device() == gpu_.device() && reinterpret_cast<uintptr_t>(found.address()) % base_alignment == 0;
  return is_usable ? found : gpu_.copy_of(found);
}

void GpuPlan::enqueue(const Step& step, const Bases& bases, Handle stream) const {
  for (const auto& [launch, operands] : step.launches) {
    Replay::Addresses addresses;
    for (const Address operand : operands) addresses.push_back(operand.resolve(bases));
    launch.enqueue({addresses.data(), addresses.size()}, bases[Address::arena] + workspace_offset_, stream);
  }
}

bool GpuPlan::run_stage(const Stretch& stretch, const Bases& bases) const {
  const Gpu::Scope scope(gpu_);
  const std::scoped_lock lock(gpu_.launch_mutex());
  const auto enqueue_all = [&](Handle stream) {
    for (const Step& step : stretch.steps) enqueue(step, bases, stream);
  };
  if (Observer* const observer = Observer::current()) {  // It sees one step at a time.
    for (const Step& step : stretch.steps) {
      gpu_.synchronize();
      observer->before_step();
      enqueue(step, bases, Driver::default_stream);
      gpu_.synchronize();
      observer->after_step(step.summary);
    }
  } else if (stretch.steps.size() == 1) {
    enqueue_all(Driver::default_stream);
  } else {
    stretch.replay.run(gpu_, bases, enqueue_all);
  }
  return !stretch.can_fault || !gpu_.take_fault();
}

bool GpuPlan::run_stage(const HostCall& call, const Bases& bases) const {
  Observer* const observer = Observer::current();
  if (observer) observer->before_step();
  if (observer) observer->on_host_call(*call.step.op);
  if (!call.step.run(bases, {}, gpu_.device())) return false;
  if (observer) observer->after_step(call.summary);
  return true;
}

bool GpuPlan::run(Inputs inputs, Results& results) const {
  if (has_overlap(inputs)) return false;
  const std::shared_ptr<Storage> arena = gpu_.allocate(workspace_offset_ + workspace_bytes_);
  Bases bases{nullptr, arena->address()};
  boost::container::small_vector<Tensor, 16> held_inputs;
  for (const Tensor* input : inputs) bases.push_back(held_inputs.emplace_back(on_gpu(*input)).address());
  for (const int64_t bytes : memory_.result_bytes)
    bases.push_back(results.emplace_back(gpu_.allocate(bytes))->address());

  for (const auto& stage : stages_) {
    checkpoint();
    if (!std::visit([&](const auto& work) { return run_stage(work, bases); }, stage)) return false;
  }
  for (size_t i = 0; i < written().size(); ++i) {
    const Tensor& input = *inputs[written()[i]];
    copy_elements(gpu_, input, Slot{input, memory_.new_contents[i]}.resolve(bases, {}, gpu_.device()));
  }
  return true;
}

}  // namespace relight::cuda
