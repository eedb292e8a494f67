#include "backends/cuda/driver/queue.h"

#include <utility>

#include "backends/gpu_stream.h"

namespace relight {
namespace {

struct ThreadStreams {
  std::optional<GpuStream> named;
  cuda::Queue* leased = nullptr;
};

thread_local ThreadStreams thread_streams;

std::optional<cuda::Handle> named_stream(const cuda::Gpu& gpu) {
  const std::optional<GpuStream>& named = thread_streams.named;
  if (!named || std::max<int8_t>(named->gpu.index, 0) != gpu.device().index) return std::nullopt;
  return named->handle;
}

}  // namespace

StreamScope::StreamScope(std::optional<GpuStream> stream) : outer_(std::exchange(thread_streams.named, stream)) {}

StreamScope::~StreamScope() { thread_streams.named = outer_; }

namespace cuda {

Queue::Lease::Lease(Gpu& gpu) : Lease(gpu, named_stream(gpu)) {}

Queue::Lease::Lease(Gpu& gpu, std::optional<Handle> stream)
    : scope_(gpu), outer_(thread_streams.leased), queue_(open(gpu, stream)) {
  ++queue_.leases_;
  thread_streams.leased = &queue_;
}

Queue::Lease::~Lease() {
  if (!is_finished_) queue_.gpu_.driver().record_event.status(queue_.end_, queue_.stream_);
  thread_streams.leased = outer_;
  if (--queue_.leases_ == 0) queue_.gpu_.return_queue(queue_);
}

void Queue::Lease::finish() {
  queue_.wait();
  is_finished_ = true;
  if (queue_.leases_ == 1) ++queue_.round_;  // An outer lease may still add work for the storages that it has marked.
}

Queue::Queue(Gpu& gpu) : gpu_(gpu) {
  const Driver& driver = gpu.driver();
  // It waits for the legacy default stream, on which arguments may still be in the making.
  driver.create_stream(&own_stream_, Driver::blocking);
  stream_ = own_stream_;
  for (Handle* event : {&end_, &checks_}) driver.create_event(event, Driver::without_timing);
  void* word = nullptr;
  driver.allocate_on_host(&word, sizeof(int32_t), Driver::portable_and_mapped);
  driver.address_on_device(&fault_word_on_device_, word, 0);
  fault_word_ = static_cast<int32_t*>(word);
  *fault_word_ = 0;
}

Queue* Queue::current(const Gpu& gpu) {
  Queue* const queue = thread_streams.leased;
  return queue && &queue->gpu_ == &gpu ? queue : nullptr;
}

Queue& Queue::open(Gpu& gpu, std::optional<Handle> stream) {
  NvidiaLibrary::refuse_if_forked();
  if (Queue* const leased = current(gpu); leased && leased->runs_on(stream)) return *leased;
  if (stream && gpu.is_capturing(*stream))
    fail(ErrorKind::Usage, "a model cannot run on a stream that is being captured; it records its own CUDA graphs");
  Queue& queue = gpu.take_queue(stream);
  Handle next = stream.value_or(queue.own_stream_);
  // A caller's stream may be a new one with the handle of one that is gone.
  const int status = stream || next != queue.stream_ ? gpu.driver().wait_for_event.status(next, queue.end_, 0) : 0;
  if (status != 0) gpu.return_queue(queue);
  gpu.driver().wait_for_event.require(status);
  queue.stream_ = next;
  return queue;
}

void Queue::follow(const Mark& other) const {
  if (other.queue != this && other.is_pending()) gpu_.driver().wait_for_event(stream_, other.event(), 0);
}

void Queue::wait() const { gpu_.driver().synchronize_stream(stream_); }

bool Queue::take_fault() {
  gpu_.driver().synchronize_event(checks_);
  const bool has_fault = *fault_word_ != 0;
  *fault_word_ = 0;
  return has_fault;
}

}  // namespace cuda
}  // namespace relight
