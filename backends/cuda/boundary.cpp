#include "backends/cuda/boundary.h"

#include <algorithm>

#include "backends/cuda/driver/memory.h"
#include "runtime/devices.h"

namespace relight {
namespace {

/// The copies on a GPU of a call's arguments.
class Uploads {
 public:
  Uploads(const IValue& arguments, Device gpu) : gpu_(gpu) {
    for_each_value(arguments, [&](const IValue& part) {
      if (!part.is_tensor()) return;
      const std::shared_ptr<Storage>& storage = part.to_tensor().storage();
      if (storage->is_on_gpu() && storage->device() != gpu)
        fail(ErrorKind::Usage, "an argument is on {}, but the model was loaded for {}", storage->device(), gpu);
      has_gpu_argument_ |= storage->is_on_gpu();
      if (part.to_tensor().is_plain()) copies_.try_emplace(storage);
    });
  }

  Tensor upload(const Tensor& tensor) {
    // Memory that two storages share stays where it is, so that a write through one shows in the other.
    const auto is_shared = [&](const auto& other) {
      return other.first != tensor.storage() && spans_overlap(bytes_of(other.first), bytes_of(tensor.storage()));
    };
    if (!tensor.is_plain() || std::ranges::any_of(copies_, is_shared)) return tensor;
    std::shared_ptr<Storage>& copy = copies_.at(tensor.storage());
    if (!copy) (copy = copy_storage(tensor.storage(), gpu_))->is_dirty = false;
    return with_storage(tensor, copy);
  }

  void write_back() const {
    for (const auto& [original, copy] : copies_) {
      if (copy && copy->is_dirty) cuda::Gpu::get(gpu_).copy_bytes(original, 0, copy, 0, copy->bytes());
    }
  }

  /// A tensor of the result where the caller expects it. A view of an argument stays one.
  Tensor deliver(const Tensor& tensor) const {
    if (!tensor.has_data() || !tensor.device().is_default()) return tensor;
    if (has_gpu_argument_) return placed_on(tensor, gpu_);
    const auto viewed = std::ranges::find(copies_, tensor.storage(), [](const auto& entry) { return entry.second; });
    return viewed == copies_.end() ? placed_on(tensor, {}) : with_storage(tensor, viewed->first);
  }

 private:
  Device gpu_;
  bool has_gpu_argument_ = false;
  std::map<std::shared_ptr<Storage>, std::shared_ptr<Storage>> copies_;
};

}  // namespace

IValue call_on_gpu(Device gpu, Args arguments, const std::function<IValue(Args)>& call) {
  const IValue given = IValue::tuple({arguments.begin() + 1, arguments.end()});
  Uploads uploads(given, gpu);
  cuda::Queue::Lease queue(cuda::Gpu::get(gpu));
  std::vector<IValue> uploaded = deep_copy(given, [&](const Tensor& tensor) { return uploads.upload(tensor); }).items();
  uploaded.insert(uploaded.begin(), arguments[0]);
  IValue result;
  try {
    result = call(uploaded);
  } catch (const Error&) {
    uploads.write_back();
    if (!queue->is_on_callers_stream()) queue.finish();
    throw;
  }
  uploads.write_back();
  result = deep_copy(result, [&](const Tensor& tensor) {
    Tensor delivered = uploads.deliver(tensor);
    if (queue->is_on_callers_stream()) queue->gpu().memory().hand_out(*queue, delivered.storage());
    return delivered;
  });
  if (!queue->is_on_callers_stream()) queue.finish();
  return result;
}

std::shared_ptr<Storage> borrow_from(GpuStream stream, std::byte* data, int64_t bytes, std::shared_ptr<void> owner) {
  const cuda::Queue::Lease queue(cuda::Gpu::get(stream.gpu), stream.handle);
  return queue->gpu().memory().adopt(*queue, data, bytes, std::move(owner));
}

std::shared_ptr<void> lend_to(void* stream, StreamLife life, const std::shared_ptr<Storage>& storage) {
  cuda::Gpu& gpu = cuda::Gpu::get(storage->device());
  const cuda::Queue::Lease queue(gpu, stream);
  if (life == StreamLife::Lasting) {
    gpu.memory().hand_out(*queue, storage);
    return storage;
  }
  gpu.memory().will_read(*queue, storage);
  return {nullptr, [&gpu, storage](void* /*nothing*/) { gpu.drain(); }};
}

}  // namespace relight
