#include "api/libtorch/gradients/holdings.h"

namespace relight::libtorch {
namespace {

std::weak_ptr<void> weak_handle(const Tensor& tensor);
/// It is undefined if the tensor has ended.
Tensor lock(const std::weak_ptr<void>& handle);

/// `Tensor` has no weak handle of its own. An explicit instantiation may name the private pointer that one needs.
template <class Body, std::shared_ptr<Body> Tensor::* Member>
struct WeakHandles {
  friend std::weak_ptr<void> weak_handle(const Tensor& tensor) { return tensor.*Member; }
  friend Tensor lock(const std::weak_ptr<void>& handle) {
    Tensor tensor;
    tensor.*Member = std::static_pointer_cast<Body>(handle.lock());
    return tensor;
  }
};
template struct WeakHandles<Tensor::Impl, &Tensor::impl_>;

}  // namespace

void Holdings::add(const Tensor& tensor) { tensors_.try_emplace(tensor.identity(), weak_handle(tensor)); }

void Holdings::add_memory(const Tensor& tensor) {
  memories_.try_emplace({tensor.storage().get(), tensor.lineage()}, tensor.storage());
}

std::vector<Memory> Holdings::survivors() {
  const auto has_ended = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(tensors_, has_ended);
  std::erase_if(memories_, has_ended);
  std::vector<Memory> held;
  for (const auto& [identity, handle] : tensors_) {
    if (const Tensor tensor = lock(handle); tensor.defined())
      held.emplace_back(tensor.storage().get(), tensor.lineage());
  }
  for (const auto& [memory, storage] : memories_) held.push_back(memory);
  return held;
}

}  // namespace relight::libtorch
