#include "backends/cuda/kernels/copy_kernel.h"

#include <bit>

#include "backends/cuda/driver/memory.h"
#include "backends/cuda/kernels/kernel.h"
#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"

namespace relight::cuda {
namespace {

using namespace emit;

class CopyKernel final : public Kernel {
 public:
  CopyKernel(const Operand& to, const Operand& from)
      : Kernel("copy"), sizes_(variables(to.geometry.sizes)), to_(add_strided(to)), from_(add_strided(from)) {
    set_tasks(to.geometry.numel(), 1);
  }

 private:
  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> indices = unravel(task, sizes_);
    const Val source = from_.pointer(indices);
    const Val destination = to_.pointer(indices);
    // A complex number is aligned only for its parts.
    const int64_t width = size_of(real_type(to_.dtype));
    constexpr std::array words{Element::I8, Element::I16, Element::I32, Element::I64};
    const Element word = words[std::countr_zero(static_cast<uint64_t>(width))];
    for (int64_t part = 0; part < size_of(to_.dtype) / width; ++part) {
      const Val bits = load(word, offset(source, part, width));
      store(bits, offset(destination, part, width));
    }
  }

  std::vector<Extent> sizes_;
  Strided to_;
  Strided from_;
};

}  // namespace

std::unique_ptr<Launch> make_copy_kernel(Operand to, Operand from) {
  const Dims order = to.geometry.order();  // Neighbouring threads write neighbouring elements.
  to.geometry = to.geometry.permuted(order);
  from.geometry = from.geometry.permuted(order);
  return std::make_unique<CopyKernel>(to, from);
}

void copy_elements(Gpu& gpu, const Tensor& to, const Tensor& from) {
  const int64_t width = size_of(to.dtype());
  const Geometry layout{to.sizes(), to.strides()};
  if (layout.is_dense() && layout.is_equivalent({from.sizes(), from.strides()})) {
    gpu.copy_bytes(to.storage(), to.offset() * width, from.storage(), from.offset() * width, to.numel() * width);
    return;
  }
  if (to.is_on_host()) {
    const LocalKeys unrecorded({});
    copy_(to, placed_on(from, {}));
    return;
  }
  const std::unique_ptr<Launch> kernel =
      make_copy_kernel({.dtype = to.dtype(), .geometry = layout}, {.dtype = from.dtype(), .geometry = from.geometry()});
  const Handle function = gpu.load(std::array{kernel->routine()}, CodeCache(CodeCache::default_folder()), 1)[0];
  const Queue::Lease queue(gpu);
  gpu.memory().will_read(*queue, from.storage());
  gpu.memory().will_write(*queue, to.storage());
  const std::scoped_lock lock(gpu.launch_mutex());
  kernel->bind(gpu, function).enqueue(std::array{to.address(), from.address()}, nullptr, queue->stream());
}

}  // namespace relight::cuda
