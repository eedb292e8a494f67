#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "backends/codegen/compile_routines.h"
#include "backends/cuda/driver/driver.h"

namespace relight::cuda {

class Arenas;
class Memory;
class Queue;

/// One GPU, which all models in the process share. Several threads may use it.
///
/// All work goes on a `Queue` in the primary context, which PyTorch uses too. A function here that adds work leases
/// one.
class Gpu {
 public:
  /// Throws an `ErrorKind::Unsupported` error if there is no such GPU, or Relight cannot use it.
  static Gpu& get(Device device);
  ~Gpu();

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
  Memory& memory() const { return *memory_; }
  Arenas& arenas() const { return *arenas_; }

  /// The memory is aligned to 256 bytes. Throws if memory runs out.
  std::shared_ptr<Storage> allocate(int64_t bytes);
  /// Copies bytes. Each side is on this GPU or on the host, and the host's is done with when it returns.
  void copy_bytes(const std::shared_ptr<Storage>& to, int64_t to_offset, const std::shared_ptr<Storage>& from,
                  int64_t from_offset, int64_t bytes);
  /// A copy on this GPU with the same strides, at the start of its storage.
  Tensor copy_of(const Tensor& tensor);
  /// The same for a frozen weight on the host. It is uploaded once.
  Tensor resident(const Tensor& weight);
  /// Frees the idle arenas, and the copies of weights that are gone.
  void free_spare_memory();

  /// The function of each routine, valid to the end of the process. Equal ones are compiled once.
  std::vector<Handle> load(std::span<const Routine* const> routines, const CodeCache& cache, int threads);

  /// Waits for all streams, and ignores failures.
  void drain() noexcept;
  /// Whether a caller is recording a graph on `stream`. The GPU is current.
  bool is_capturing(Handle stream) const;

  /// Whoever enqueues a launch, calls a library or records a graph holds this. Launching a graph needs no lock.
  std::mutex& launch_mutex() { return launch_mutex_; }
  /// The `fault_word` of the queue that this thread has leased.
  std::byte* fault_word() const;
  /// A stream for recording graphs. It needs the `launch_mutex`.
  Handle recording_stream() const { return recording_stream_; }
  /// This GPU's handle for a library, which `create` makes the first time. It needs the `launch_mutex`.
  Handle library_handle(const NvidiaLibrary::Function<Handle*>& create);

 private:
  friend class Queue;

  explicit Gpu(Device device);

  /// A queue that no thread has leased, and if possible one that last ran on `stream`.
  Queue& take_queue(std::optional<Handle> stream);
  void return_queue(Queue& queue);
  void forget_dead_weights();

  const Driver& driver_ = Driver::get();
  Device device_;
  Machine machine_;
  Handle context_ = nullptr;
  Handle recording_stream_ = nullptr;
  std::unique_ptr<Memory> memory_;
  std::unique_ptr<Arenas> arenas_;

  std::mutex queue_mutex_;
  std::vector<Queue*> idle_queues_;  ///< The most recently used comes last.
  std::mutex launch_mutex_;
  std::map<const void*, Handle> library_handles_;
  std::mutex code_mutex_;
  std::unordered_map<std::string, Handle> functions_;
  std::mutex weight_mutex_;
  std::map<std::weak_ptr<Storage>, std::shared_ptr<Storage>, std::owner_less<>> weights_;
};

}  // namespace relight::cuda
