#pragma once

#include <optional>

#include "ir/types/device.h"

namespace relight {

/// A `cudaStream_t` of the primary context of `gpu`. Null is the legacy default stream.
struct GpuStream {
  bool operator==(const GpuStream&) const = default;

  Device gpu;
  void* handle = nullptr;
};

/// Has this thread's calls on a GPU run on the caller's stream, for as long as it lives.
///
///     const StreamScope scope(GpuStream{Device::parse("cuda:0"), stream});
///     const IValue y = session.forward({{x}});  // It is ready for later work on `stream`.
///
/// Such a call does not wait for its results, unless they go to the host. The stream must outlive them, since their
/// memory is freed in its order. Without a stream, a call runs on one of Relight's own, and waits.
class StreamScope {
 public:
  explicit StreamScope(std::optional<GpuStream> stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  std::optional<GpuStream> outer_;
};

}  // namespace relight
