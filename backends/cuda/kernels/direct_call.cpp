#include "backends/cuda/kernels/direct_call.h"

#include "backends/cuda/driver/memory.h"

namespace relight::cuda {

Operand DirectCall::input(const Tensor& tensor) {
  gpu_.memory().will_read(*queue_, tensor.storage());
  return add(tensor);
}

Operand DirectCall::output(const Tensor& tensor) {
  gpu_.memory().will_write(*queue_, tensor.storage());
  return add(tensor);
}

Operand DirectCall::add(const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  const int64_t skew = reinterpret_cast<intptr_t>(tensor.address()) % base_alignment / width;
  held_.push_back(tensor.storage());
  bases_.push_back(tensor.address() - (skew * width));
  const Geometry layout{tensor.sizes(), tensor.strides()};
  return Operand::of(graph_.block().add_input(Type::tensor(tensor.dtype(), layout)))
      .viewed({layout.sizes, layout.strides, skew});
}

void DirectCall::run(const Launches& launches) {
  std::vector<const Routine*> routines;
  for (const auto& launch : launches.all) routines.push_back(launch->routine());
  const std::vector<Handle> functions = gpu_.load(routines, CodeCache(CodeCache::default_folder()), 1);
  std::byte* const scratch =
      launches.scratch_bytes > 0 ? held_.emplace_back(gpu_.allocate(launches.scratch_bytes))->address() : nullptr;
  const std::scoped_lock lock(gpu_.launch_mutex());
  for (size_t i = 0; i < functions.size(); ++i) {
    std::vector<std::byte*> addresses;
    for (const Operand& operand : launches.all[i]->operands()) {
      std::byte* const base = operand.value ? bases_[operand.value->index()] : scratch;
      addresses.push_back(base + int64_t{operand.geometry.offset * size_of(operand.dtype)});
    }
    launches.all[i]->bind(gpu_, functions[i]).enqueue(addresses, nullptr, queue_->stream());
  }
}

}  // namespace relight::cuda
