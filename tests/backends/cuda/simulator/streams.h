#pragma once

#include <optional>

#include "tests/backends/cuda/simulator/device.h"

/// Streams, and the order among them. No work is done until the host waits, and then only what the host waits for.
/// So a missing wait gives wrong data. All of this needs the simulator's lock.
namespace simulator {

/// A set of operations: for each stream, those up to some number. It also holds all that they are ordered after.
class Clock {
 public:
  bool includes(const Clock& other) const;
  void join(const Clock& other);
  /// Adds the next operation of a stream.
  void tick(size_t stream);

 private:
  std::vector<int64_t> counts_;
};

struct Stream;

/// The primary context of a device.
struct Context {
  static Context& of(int device);
  /// The contexts that this thread has pushed.
  static std::vector<Context*>& stack();

  Stream* legacy_stream = nullptr;
  Stream* host_stream = nullptr;  ///< It stands for what the driver does at once, apart from all streams.
  std::vector<Stream*> streams;
};

struct Event {
  const Context* context = nullptr;
  Clock clock;
};

/// A node of a graph. The nodes of every simulated graph form one chain.
struct Node {
  enum class Kind : uint8_t { Kernel, Copy, Record, Child };

  Kind kind = Kind::Kernel;
  std::function<void()> work;
  Event* event = nullptr;
  std::vector<Node> children;
};

struct Stream {
  /// Throws unless `handle` is a live stream of the current context.
  static Stream& of(void* handle);

  /// Adds an operation, and returns the clock that ends with it.
  Clock enqueue(std::function<void()> work);
  /// Adds the operations of `node`, or records it during a capture.
  void add(const Node& node);
  /// Refuses what a capture does not allow, which also spoils the capture.
  void refuse_if_capturing();

  Context* context = nullptr;
  size_t number = 0;
  bool is_blocking = true;  ///< Whether it and the legacy stream wait for each other.
  bool is_destroyed = false;
  Clock clock;  ///< What its next operation comes after.
  std::optional<std::vector<Node>> capture;
  bool is_capture_spoiled = false;
};

/// What the host has waited for. All that is submitted from now on comes after it.
const Clock& host_clock();
/// Has the host wait for the operations of `clock`.
void wait_for(const Clock& clock);
void finish_all();

/// Throws unless the operation that has just run on a stream of `context` was ordered after the allocation, and before
/// the release, of all memory that it touched.
void check_lifetimes(const Context& context, const Clock& operation);

}  // namespace simulator
