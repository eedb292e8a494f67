#include "backends/cuda/cuda_key.h"

#include <map>

#include "backends/cuda/driver/gpu.h"
#include "backends/cuda/kernels/copy_kernel.h"
#include "backends/cuda/kernels/primitives/primitives.h"
#include "backends/cuda/selections.h"
#include "runtime/capture/single_calls.h"
#include "runtime/dispatch/modes.h"
#include "runtime/extension.h"
#include "runtime/ops/shape/copies.h"
#include "runtime/plan/observer.h"

namespace relight::cuda {
namespace {

/// That of the first tensor that lies on one.
Gpu& gpu_of(Args args) {
  std::optional<Device> device;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (!device && tensor.storage()->is_on_gpu()) device = tensor.device();
  });
  if (!device) fail(ErrorKind::Usage, "a kernel for CUDA was called without a tensor on a GPU");
  return Gpu::get(*device);
}

SingleCalls& single_calls_on(Device device, CompilerFactory make_compiler) {
  struct Runner {
    Runner(CompilerFactory make, Device gpu, bool allows_tf32) : compiler(make(gpu, allows_tf32)), calls(*compiler) {}

    std::unique_ptr<RegionCompiler> compiler;
    SingleCalls calls;
  };
  static std::mutex mutex;
  static auto* const runners = new std::map<std::pair<int, bool>, Runner>;  // Never freed, like the GPUs.
  const bool allows_tf32 = Modes::current().allows_tf32;
  const std::scoped_lock lock(mutex);
  return runners->try_emplace({device.index, allows_tf32}, make_compiler, device, allows_tf32).first->second.calls;
}

IValue run_on_gpu(CompilerFactory make_compiler, const Operator& op, DispatchKeySet keys, Args args) {
  if (op.kind != OperatorKind::Opaque || has_own_kernel(op)) {
    if (std::optional<Tensor> result = single_calls_on(gpu_of(args).device(), make_compiler).run(op, args))
      return *result;
  } else if (std::optional<Tensor> selected = run_selection(gpu_of(args), op, args)) {
    return *selected;
  }
  if (Observer* observer = Observer::current()) observer->on_host_call(op);
  return cpu_fallback(op, keys, args);
}

Tensor allocate(int64_t bytes, Device device) {
  return {Gpu::get(device).allocate(bytes), DType::Byte, Geometry::contiguous({bytes})};
}

void copy_bytes(const Tensor& to, const Tensor& from) {
  check_byte_spans(to, from);
  gpu_of(std::array<IValue, 2>{to, from})
      .copy_bytes(to.storage(), to.offset(), from.storage(), from.offset(), to.numel());
}

void write(const Tensor& self, const Tensor& source) {
  const std::array<IValue, 2> args{self, source};
  operator_for(Primitive::Write).shape_rule(args);
  Gpu& gpu = gpu_of(args);
  const LocalKeys unrecorded({});
  Tensor elements = cast(placed_on(source, gpu.device()), self.dtype());
  if (spans_overlap(self, elements)) elements = gpu.copy_of(elements);
  copy_elements(gpu, self, expand(elements, self.sizes()));
}

}  // namespace

Device activate(Device device, CompilerFactory make_compiler) {
  const Device opened = Gpu::get(device).device();
  [[maybe_unused]] static const auto* const registration = [&] {
    const auto run = [make_compiler](const Operator& op, DispatchKeySet keys, Args args) {
      return run_on_gpu(make_compiler, op, keys, args);
    };
    Library library("relight", DispatchKey::CUDA);
    library.impl("allocate", allocate).impl("copy_bytes", copy_bytes).impl("write", write);
    library.impl("contents", cpu_fallback).fallback(run);
    // A contraction's body would come before the fallback.
    for (const Operator& op : Dispatcher::instance().operators()) {
      if (op.kind == OperatorKind::Contraction) library.impl(op.schema.full_name(), run);
    }
    return new Registration(library.install());  // Never freed: tensors may need it to the end.
  }();
  return opened;
}

}  // namespace relight::cuda
