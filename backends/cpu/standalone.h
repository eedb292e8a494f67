#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/cpu_target.h"

namespace relight {

/// A model as a few C functions that need nothing of Relight.
///
/// All of them work on one block of memory, which holds the model's state and the intermediates of a call. The block is
/// in one of a few *phases*, which decides what a method does and where it finds the state. It starts in phase 0.
struct Standalone {
  /// What a method returns.
  enum class Status : uint8_t { Done, Fault, Raised };

  /// A place in the memory of the caller.
  struct Port {
    std::optional<size_t> parameter;  ///< The method's parameter, not counting the block. Nothing means the state.
    int64_t offset = 0;               ///< It counts bytes.
  };

  /// What a method does in one phase.
  struct Transition {
    /// It has been through `lower_region`, and all its work is in kernels. It is null if the model raises instead.
    std::shared_ptr<Graph> graph;
    std::vector<Port> inputs;
    std::vector<Port> results;  ///< Where the first outputs go, which kernels write directly.
    std::vector<Port> writes;   ///< Where the others go, which are copied there once all kernels have succeeded.
    size_t next_phase = 0;
  };

  /// `int32_t symbol(block, parameters...)`, where all are pointers.
  struct Method {
    std::string symbol;
    size_t parameter_count = 0;
    std::vector<Transition> by_phase;
  };

  /// It starts the names of the functions `prefix_create`, `prefix_reset` and `prefix_free`.
  std::string prefix;
  std::vector<Method> methods;
  std::string initial_state;
  int64_t state_bytes = 0;  ///< The most that any phase needs.
};

struct StandaloneObject {
  std::string file;  ///< A position-independent object file, with the weights.
  int64_t weight_bytes;
  int64_t block_bytes;
};

/// `target` is the one that lowered the graphs, and has one thread.
StandaloneObject compile_standalone(const Standalone& standalone, const CpuTarget& target);

}  // namespace relight
