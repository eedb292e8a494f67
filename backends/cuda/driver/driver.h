#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cuda/driver/nvidia_library.h"

namespace relight::cuda {

/// The part of `cuda.h` that Relight uses. An address on a GPU is passed as a pointer.
class Driver final : public NvidiaLibrary {
 public:
  /// Throws an `ErrorKind::Unsupported` error if there is no driver, or one that is too old, or no GPU.
  static const Driver& get();

  static constexpr int out_of_memory = 2;
  static constexpr int capability_major = 75;
  static constexpr int capability_minor = 76;
  static constexpr int release_threshold = 4;
  static constexpr unsigned portable_and_mapped = 3;
  static constexpr int capture_relaxed = 2;
  static constexpr unsigned non_blocking = 1;
  /// The legacy default stream.
  static constexpr std::nullptr_t default_stream = nullptr;

  struct PoolProperties {
    int allocation_type = 1;  // Pinned.
    int handle_types = 0;
    int location_type = 1;  // A device.
    int device = 0;
    std::array<uint64_t, 9> unused{};
  };

  Function<unsigned> initialize{*this, "cuInit"};
  Function<int*> version{*this, "cuDriverGetVersion"};
  Function<int, const char**> error_string{*this, "cuGetErrorString"};

  Function<int*> device_count{*this, "cuDeviceGetCount"};
  Function<int*, int> device{*this, "cuDeviceGet"};
  Function<int*, int, int> device_attribute{*this, "cuDeviceGetAttribute"};
  Function<size_t*, int> total_memory{*this, "cuDeviceTotalMem_v2"};
  Function<Handle*, int> retain_primary_context{*this, "cuDevicePrimaryCtxRetain"};
  Function<Handle> push_context{*this, "cuCtxPushCurrent_v2"};
  Function<Handle*> pop_context{*this, "cuCtxPopCurrent_v2"};
  Function<> synchronize_context{*this, "cuCtxSynchronize"};

  Function<Handle*, const PoolProperties*> create_pool{*this, "cuMemPoolCreate"};
  Function<Handle, int, void*> set_pool_attribute{*this, "cuMemPoolSetAttribute"};
  Function<std::byte**, size_t, Handle, Handle> allocate{*this, "cuMemAllocFromPoolAsync"};
  Function<std::byte*, Handle> free{*this, "cuMemFreeAsync"};
  Function<void**, size_t, unsigned> allocate_on_host{*this, "cuMemHostAlloc"};
  Function<std::byte**, void*, unsigned> address_on_device{*this, "cuMemHostGetDevicePointer_v2"};
  Function<std::byte*, const void*, size_t> upload{*this, "cuMemcpyHtoD_v2"};
  Function<void*, const std::byte*, size_t> download{*this, "cuMemcpyDtoH_v2"};
  Function<std::byte*, const std::byte*, size_t> copy{*this, "cuMemcpyDtoD_v2"};

  Function<Handle*, const void*> load_module{*this, "cuModuleLoadData"};
  Function<Handle*, Handle, const char*> module_function{*this, "cuModuleGetFunction"};
  /// The sizes of the grid and of a block, the bytes of shared memory, the stream, and the addresses of the arguments.
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**> launch{
      *this, "cuLaunchKernel"};

  Function<Handle*, unsigned> create_stream{*this, "cuStreamCreate"};
  Function<Handle> synchronize_stream{*this, "cuStreamSynchronize"};
  Function<Handle, int> begin_capture{*this, "cuStreamBeginCapture_v2"};
  Function<Handle, Handle*> end_capture{*this, "cuStreamEndCapture"};
  Function<Handle> destroy_graph{*this, "cuGraphDestroy"};
  Function<Handle*, Handle, uint64_t> instantiate_graph{*this, "cuGraphInstantiateWithFlags"};
  Function<Handle, Handle> launch_graph{*this, "cuGraphLaunch"};
  Function<Handle> destroy_executable_graph{*this, "cuGraphExecDestroy"};

 private:
  Driver();

  const char* describe(int status) const override;
};

}  // namespace relight::cuda
