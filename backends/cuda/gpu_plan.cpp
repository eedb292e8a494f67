#include "backends/cuda/gpu_plan.h"

#include "backends/cuda/host_calls.h"
#include "backends/cuda/kernels/copy_kernel.h"
#include "ir/budget.h"
#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/observer.h"

namespace relight::cuda {

/// The memory of one call.
struct GpuPlan::Buffers {
  void add(std::shared_ptr<Storage> storage, std::byte* start) {
    owners.push_back(std::move(storage));
    starts.push_back(start);
  }
  void add(const std::shared_ptr<Storage>& storage) { add(storage, storage->address()); }

  std::byte* resolve(Address address) const {
    return (address.is_constant ? plan.constants_[address.index].address() : starts[address.index]) + address.offset;
  }

  /// Elements that lie as those of `shape` do.
  Tensor resolve(Address address, const Tensor& shape) const {
    const int64_t bytes = shape.geometry().span() * size_of(shape.dtype());
    return {std::make_shared<Storage>(resolve(address), bytes, nullptr, plan.gpu_.device()),
            shape.dtype(),
            {shape.sizes(), shape.strides()}};
  }

  const GpuPlan& plan;
  Replay::Addresses starts;
  boost::container::small_vector<std::shared_ptr<Storage>, 16> owners;
};

Tensor GpuPlan::on_gpu(const Tensor& input) const {
  const bool is_weight = input.is_on_host() && input.storage()->is_frozen;
  const Tensor found = is_weight ? gpu_.resident(input) : input;
  const bool is_usable =
      found.device() == gpu_.device() && reinterpret_cast<uintptr_t>(found.address()) % base_alignment == 0;
  return is_usable ? found : gpu_.copy_of(found);
}

void GpuPlan::enqueue(const Step& step, const Buffers& buffers, Handle stream) const {
  for (const auto& [launch, operands] : step.launches) {
    Replay::Addresses addresses;
    for (const Address operand : operands) addresses.push_back(buffers.resolve(operand));
    launch.enqueue({addresses.data(), addresses.size()}, buffers.starts[0] + workspace_offset_, stream);
  }
}

bool GpuPlan::run_stage(const Stretch& stretch, const Buffers& buffers) const {
  const Gpu::Scope scope(gpu_);
  const std::scoped_lock lock(gpu_.launch_mutex());
  const auto enqueue_all = [&](Handle stream) {
    for (const Step& step : stretch.steps) enqueue(step, buffers, stream);
  };
  if (Observer* const observer = Observer::current()) {  // It sees one step at a time.
    for (const Step& step : stretch.steps) {
      gpu_.synchronize();
      observer->before_step();
      enqueue(step, buffers, Driver::default_stream);
      gpu_.synchronize();
      observer->after_step(step.summary);
    }
  } else if (stretch.steps.size() == 1) {
    enqueue_all(Driver::default_stream);
  } else {
    stretch.replay.run(gpu_, buffers.starts, enqueue_all);
  }
  return !stretch.can_fault || !gpu_.take_fault();
}

bool GpuPlan::run_stage(const HostCall& call, const Buffers& buffers) const {
  Observer* const observer = Observer::current();
  if (observer) observer->before_step();
  note_host_call(*call.op);
  const LocalKeys unrecorded({});
  auto input = call.inputs.begin();
  std::vector<IValue> arguments;
  for (const IValue& argument : call.arguments) {
    arguments.push_back(map_tensors(
        argument, [&](const Tensor& shape) { return placed_on(buffers.resolve((input++)->address, shape), {}); }));
  }
  try {
    const IValue results = call.op->call(arguments);
    auto output = call.outputs.begin();
    for_each_tensor(as_args(results), [&](const Tensor& result) {
      if (output == call.outputs.end()) return;
      const auto& [shape, address] = *output++;
      check(result.dtype() == shape.dtype() && result.sizes() == shape.sizes(), "the shape rule was wrong");
      const bool is_ready = result.is_plain() && result.geometry().is_equivalent(shape.geometry());
      const Tensor elements = is_ready ? result : copy_as(result, result.dtype(), shape.strides());
      copy_span(buffers.resolve(address, shape), elements);
    });
  } catch (const Error&) {
    return false;
  }
  if (observer) observer->after_step(call.summary);
  return true;
}

bool GpuPlan::run(Inputs inputs, Results& results) const {
  if (has_overlap(inputs)) return false;
  Buffers buffers{*this};
  buffers.add(gpu_.allocate(workspace_offset_ + workspace_bytes_));
  for (const Tensor* input : inputs) {
    const Tensor tensor = on_gpu(*input);
    buffers.add(tensor.storage(), tensor.address());
  }
  for (const int64_t bytes : result_bytes_) buffers.add(results.emplace_back(gpu_.allocate(bytes)));

  for (const auto& stage : stages_) {
    checkpoint();
    if (!std::visit([&](const auto& work) { return run_stage(work, buffers); }, stage)) return false;
  }
  for (size_t i = 0; i < written().size(); ++i) {
    const Tensor& input = *inputs[written()[i]];
    copy_elements(gpu_, input, buffers.resolve(new_contents_[i], input));
  }
  return true;
}

}  // namespace relight::cuda
