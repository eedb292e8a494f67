#include "api/libtorch/gradients/holdings.h"

namespace relight::libtorch {

void Holdings::add(const Tensor& tensor) { tensors_.try_emplace(tensor.identity(), tensor); }

void Holdings::add_memory(const Tensor& tensor) {
  memories_.try_emplace({tensor.storage().get(), tensor.lineage()}, tensor.storage());
}

std::vector<Memory> Holdings::survivors() {
  const auto has_ended = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(tensors_, has_ended);
  std::erase_if(memories_, has_ended);
  std::vector<Memory> held;
  for (const auto& [identity, handle] : tensors_) {
    if (const Tensor tensor = handle.lock(); tensor.defined())
      held.emplace_back(tensor.storage().get(), tensor.lineage());
  }
  for (const auto& [memory, storage] : memories_) held.push_back(memory);
  return held;
}

}  // namespace relight::libtorch
