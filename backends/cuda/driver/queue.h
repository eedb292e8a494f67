#pragma once

#include <atomic>
#include <map>

#include "backends/cuda/driver/gpu.h"

namespace relight::cuda {

/// A sequence of work on a GPU, to which one thread at a time adds. It runs on a stream of its own or on a caller's.
/// When it moves to another stream, that waits for its earlier work. It is never destroyed.
class Queue {
 public:
  /// Gives this thread a queue, and makes the GPU current. Within another lease for the same stream it is the same
  /// queue. Other queues can wait for the work of a lease only once that has ended, so hold its storages until then.
  class Lease {
   public:
    /// The queue runs on the stream of the thread's `StreamScope`, if that names one of this GPU.
    explicit Lease(Gpu& gpu);
    /// The queue runs on `stream`, if there is one. Throws if that is being captured.
    Lease(Gpu& gpu, std::optional<Handle> stream);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Queue& operator*() const { return queue_; }
    Queue* operator->() const { return &queue_; }
    /// Waits for all work of the queue. Nothing may be added under this lease afterwards.
    void finish();

   private:
    Gpu::Scope scope_;
    Queue* outer_;
    Queue& queue_;
    bool is_finished_ = false;
  };

  /// The work that a queue has taken up to the end of some lease.
  struct Mark {
    const Queue* queue = nullptr;
    int64_t round = 0;
    Handle stream = nullptr;

    /// Whether it may not be done yet.
    bool is_pending() const { return queue && queue->round_ == round; }
    /// An event that comes after it.
    Handle event() const { return queue->end_; }
  };

  /// The queue of this thread's innermost lease if that is for `gpu`, and else null.
  static Queue* current(const Gpu& gpu);

  Gpu& gpu() const { return gpu_; }
  Handle stream() const { return stream_; }
  /// Unlike a caller's stream, it lasts, and any thread may use it.
  Handle own_stream() const { return own_stream_; }
  bool is_on_callers_stream() const { return stream_ != own_stream_; }
  /// The work of the present lease, and all before it.
  Mark mark() const { return {this, round_, stream_}; }
  /// Orders all later work after `other`.
  void follow(const Mark& other) const;
  /// Has the host wait for all work so far.
  void wait() const;

  /// The word that kernels set on a fault, as they address it. It lies in the host's memory.
  std::byte* fault_word() const { return fault_word_on_device_; }
  /// The event to record after the last kernel that can fault.
  Handle checks_event() const { return checks_; }
  /// Waits for that event, and returns whether a kernel has faulted since the last time.
  bool take_fault();

 private:
  friend class Gpu;

  explicit Queue(Gpu& gpu);

  /// Takes the queue for a lease.
  static Queue& open(Gpu& gpu, std::optional<Handle> stream);
  bool runs_on(std::optional<Handle> stream) const { return stream_ == stream.value_or(own_stream_); }

  Gpu& gpu_;
  Handle own_stream_ = nullptr;
  Handle stream_ = nullptr;
  Handle end_ = nullptr;  ///< The event that each lease records last.
  Handle checks_ = nullptr;
  volatile int32_t* fault_word_ = nullptr;
  std::byte* fault_word_on_device_ = nullptr;
  int leases_ = 0;
  std::atomic<int64_t> round_ = 0;  ///< It counts the times that the queue was known to be empty.
};

/// A `T` for each queue. Only the thread that has leased a queue uses its `T`.
template <class T>
class PerQueue {
 public:
  T& operator[](const Queue& queue) {
    const std::scoped_lock lock(mutex_);
    return values_[&queue];
  }

 private:
  std::mutex mutex_;
  std::map<const Queue*, T> values_;
};

}  // namespace relight::cuda
