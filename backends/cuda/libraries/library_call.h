#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "backends/cuda/driver/nvidia_library.h"

namespace relight::cuda {

class Gpu;

/// Which parts of `relu(sums + residual + bias)` a library is to compute. The residual lies like the result.
struct Epilogue {
  auto operator<=>(const Epilogue&) const = default;

  bool has_bias = false;
  bool has_residual = false;
  bool has_relu = false;
};

/// A product or a convolution for which a library has chosen an algorithm. It may be pending on several streams at
/// once, each with a workspace of its own, and a stream may be recording.
class LibraryCall {
 public:
  struct Addresses {
    std::byte* input = nullptr;
    std::byte* weight = nullptr;
    std::byte* result = nullptr;
    std::byte* bias = nullptr;
    std::byte* residual = nullptr;
    std::byte* workspace = nullptr;  ///< It is aligned to 256 bytes.
  };

  virtual ~LibraryCall() = default;

  virtual int64_t workspace_bytes() const = 0;
  /// Returns false if the library finds only now that it cannot do this, and throws on any other failure. The GPU is
  /// current, and its `launch_mutex` is held, since the libraries' objects serve one thread at a time.
  virtual bool try_enqueue(const Addresses& addresses, Handle stream) const = 0;
};

/// Says whether a call that a library has proposed will do. It is called without the `launch_mutex`.
using CallFilter = std::function<bool(const LibraryCall&)>;

}  // namespace relight::cuda
