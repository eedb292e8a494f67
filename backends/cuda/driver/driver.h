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

  int major_version() const { return version_ / 1000; }

  static constexpr int out_of_memory = 2;
  static constexpr int capability_major = 75;
  static constexpr int capability_minor = 76;
  static constexpr int supports_pools = 115;
  static constexpr int release_threshold = 4;
  static constexpr unsigned portable_and_mapped = 3;
  static constexpr int capture_relaxed = 2;
  static constexpr unsigned blocking = 0;
  static constexpr unsigned non_blocking = 1;
  static constexpr unsigned without_timing = 2;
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
  Function<std::byte**, size_t, Handle, Handle> allocate_from_pool{*this, "cuMemAllocFromPoolAsync"};
  Function<std::byte*, Handle> free_to_pool{*this, "cuMemFreeAsync"};
  Function<std::byte**, size_t> allocate{*this, "cuMemAlloc_v2"};
  Function<std::byte*> free{*this, "cuMemFree_v2"};
  Function<void**, size_t, unsigned> allocate_on_host{*this, "cuMemHostAlloc"};
  Function<std::byte**, void*, unsigned> address_on_device{*this, "cuMemHostGetDevicePointer_v2"};
  Function<std::byte*, const void*, size_t, Handle> upload{*this, "cuMemcpyHtoDAsync_v2"};
  Function<void*, const std::byte*, size_t, Handle> download{*this, "cuMemcpyDtoHAsync_v2"};
  Function<std::byte*, const std::byte*, size_t, Handle> copy{*this, "cuMemcpyDtoDAsync_v2"};
  Function<std::byte*, uint8_t, size_t, Handle> fill{*this, "cuMemsetD8Async"};

  Function<Handle*, const void*> load_module{*this, "cuModuleLoadData"};
  Function<Handle*, Handle, const char*> module_function{*this, "cuModuleGetFunction"};
  /// The sizes of the grid and of a block, the bytes of shared memory, the stream, and the addresses of the arguments.
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**> launch{
      *this, "cuLaunchKernel"};

  Function<Handle*, unsigned> create_stream{*this, "cuStreamCreate"};
  Function<Handle> synchronize_stream{*this, "cuStreamSynchronize"};
  Function<Handle, Handle, unsigned> wait_for_event{*this, "cuStreamWaitEvent"};
  Function<Handle*, unsigned> create_event{*this, "cuEventCreate"};
  Function<Handle, Handle> record_event{*this, "cuEventRecord"};
  Function<Handle> synchronize_event{*this, "cuEventSynchronize"};
  Function<Handle> destroy_event{*this, "cuEventDestroy_v2"};

  Function<Handle, int*> capture_status{*this, "cuStreamIsCapturing"};
  Function<Handle, int> begin_capture{*this, "cuStreamBeginCapture_v2"};
  Function<Handle, Handle*> end_capture{*this, "cuStreamEndCapture"};
  Function<Handle*, unsigned> create_graph{*this, "cuGraphCreate"};
  /// These two take room for the node, the graph, the nodes that it follows and their number, and its contents.
  Function<Handle*, Handle, const Handle*, size_t, Handle> add_child{*this, "cuGraphAddChildGraphNode"};
  Function<Handle*, Handle, const Handle*, size_t, Handle> add_event_record{*this, "cuGraphAddEventRecordNode"};
  Function<Handle> destroy_graph{*this, "cuGraphDestroy"};
  Function<Handle*, Handle, uint64_t> instantiate_graph{*this, "cuGraphInstantiateWithFlags"};
  /// The executable graph, the node in the graph that it was made from, and the new child.
  Function<Handle, Handle, Handle> replace_child{*this, "cuGraphExecChildGraphNodeSetParams"};
  Function<Handle, Handle> launch_graph{*this, "cuGraphLaunch"};
  Function<Handle> destroy_executable_graph{*this, "cuGraphExecDestroy"};

 private:
  Driver();

  const char* describe(int status) const override;

  int version_ = 0;
};

}  // namespace relight::cuda
