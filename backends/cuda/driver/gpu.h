#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "backends/codegen/compile_routines.h"
#include "backends/cuda/driver/driver.h"

namespace relight::cuda {

/// One GPU, which all models in the process share. Several threads may use it.
///
/// All work and all allocations are ordered on the default stream of the primary context, which PyTorch uses too. So
/// memory can be freed while the kernels that read it are still waiting.
class Gpu {
 public:
  /// Throws an `ErrorKind::Unsupported` error if there is no such GPU, or Relight cannot use it.
  static Gpu& get(Device device);

  /// Makes the GPU this thread's current one, for calls of the driver and the libraries, for as long as it lives.
  /// It never throws: if the driver has gone, as at the end of the process, those calls fail.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu) : gpu_(gpu), is_current_(gpu.driver_.push_context.status(gpu.context_) == 0) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Gpu& gpu_;
    bool is_current_;
  };

  Device device() const { return device_; }
  /// What its kernels are compiled for.
  const Machine& machine() const { return machine_; }
  const Driver& driver() const { return driver_; }

  /// The memory is aligned to 256 bytes. Throws if memory runs out.
  std::shared_ptr<Storage> allocate(int64_t bytes);
  /// Copies bytes. Each side is on this GPU or on the host, and the host's is done with when it returns.
  void copy_bytes(Storage& to, int64_t to_offset, const Storage& from, int64_t from_offset, int64_t bytes) const;
  /// A copy on this GPU with the same strides, at the start of its storage.
  Tensor copy_of(const Tensor& tensor);
  /// The same for a frozen weight on the host. It is uploaded once.
  Tensor resident(const Tensor& weight);

  /// The function of each routine, valid to the end of the process. Equal ones are compiled once.
  std::vector<Handle> load(std::span<const Routine* const> routines, const CodeCache& cache, int threads);

  /// Waits for the default stream.
  void synchronize() const;
  /// Waits for all streams, and ignores failures.
  void drain() const noexcept;

  /// Whoever launches kernels that can fault, calls a library or records a graph holds this.
  std::mutex& launch_mutex() { return launch_mutex_; }
  /// The word that kernels set on a fault, as they address it.
  std::byte* fault_word() const { return fault_word_on_device_; }
  /// Waits for the kernels, and returns whether one has faulted since the last time.
  bool take_fault();
  /// A stream for recording graphs, which the default one cannot do.
  Handle recording_stream() const { return recording_stream_; }
  /// This GPU's handle for a library, which `create` makes the first time. It needs the `launch_mutex`.
  Handle library_handle(const NvidiaLibrary::Function<Handle*>& create);

 private:
  explicit Gpu(Device device);

  void forget_dead_weights();

  const Driver& driver_ = Driver::get();
  Device device_;
  Machine machine_;
  Handle context_ = nullptr;
  Handle pool_ = nullptr;
  Handle recording_stream_ = nullptr;
  volatile int32_t* fault_word_ = nullptr;
  std::byte* fault_word_on_device_ = nullptr;

  std::mutex launch_mutex_;
  std::map<const void*, Handle> library_handles_;
  std::mutex code_mutex_;
  std::unordered_map<std::string, Handle> functions_;
  std::mutex weight_mutex_;
  std::map<std::weak_ptr<Storage>, std::shared_ptr<Storage>, std::owner_less<>> weights_;
};

}  // namespace relight::cuda
