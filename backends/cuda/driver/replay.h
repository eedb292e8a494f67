#pragma once

#include <functional>
#include <list>
#include <vector>

#include "backends/cuda/driver/gpu.h"

namespace relight::cuda {

/// Turns a sequence of launches that is repeated into a CUDA graph, which costs the host one call.
///
/// A graph holds addresses. The memory pool and most callers hand out the same few again and again, so there is a graph
/// for each set of addresses that has come twice, and no tensor is copied for a graph's sake.
class Replay {
 public:
  using Addresses = boost::container::small_vector<std::byte*, 16>;

  /// Puts on the default stream what `enqueue` puts on the stream that it is given, which depends only on `addresses`.
  /// The GPU is current, and its `launch_mutex` is held.
  void run(Gpu& gpu, const Addresses& addresses, const std::function<void(Handle)>& enqueue);

 private:
  struct Recording {
    Addresses addresses;
    OwnedHandle graph;  ///< It is null until the second time.
  };

  std::list<Recording> recordings_;  ///< The most recently used first.
};

}  // namespace relight::cuda
