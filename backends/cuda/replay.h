#pragma once

#include <list>

#include "backends/cuda/driver/queue.h"
#include "backends/cuda/stretch.h"

namespace relight::cuda {

/// Launches a stretch as a CUDA graph, which costs the host one call. It serves one queue, and the stretches that stand
/// at one position in the instances of a template.
///
/// A graph holds addresses and sizes, and a library's kernels do not tell where. So it is a chain of child graphs, one
/// for each part of the stretch, and a part that has changed is captured again and put in its child's place. The arena
/// stays where it is, so new arguments change only the parts that touch them. No tensor is copied for a graph's sake.
class Replay {
 public:
  /// Returns false if it has launched nothing. That is so the first time, and whenever the driver refuses.
  bool launch(const Queue& queue, const std::shared_ptr<const Stretch>& stretch, const Bases& bases);

 private:
  /// The launches of a part at some addresses.
  struct Capture {
    std::vector<std::byte*> addresses;
    OwnedHandle graph;
  };

  struct Child {
    Handle node = nullptr;
    /// The first is in place. With the others, addresses that take turns need no more captures.
    std::list<Capture> captures;
  };

  struct Recording {
    /// Makes it hold `next` at `bases`.
    void update(const Queue& queue, const std::shared_ptr<const Stretch>& next, const Bases& bases);
    /// Brings the capture of part number `index` to the front, and returns whether that was another one.
    bool select(const Queue& queue, size_t index, const Bases& bases);
    void instantiate(const Queue& queue);

    // The libraries' kernels last as long as the stretch that launches them.
    std::shared_ptr<const Stretch> stretch;
    std::shared_ptr<const Stretch> first_stretch;  ///< The one that `graph` holds.
    std::vector<Child> children;
    OwnedHandle graph;  ///< Its nodes name those of `executable`.
    OwnedHandle executable;
    bool is_repeated = false;
  };

  /// Brings to the front the recording that `stretch` has, or is to take over.
  void choose(const std::shared_ptr<const Stretch>& stretch, bool has_run);

  std::list<Recording> recordings_;  ///< The most recently used come first.
  bool is_warm_ = false;
  int failures_in_a_row_ = 0;
};

}  // namespace relight::cuda
