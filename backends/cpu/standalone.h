#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/size_grid.h"
#include "backends/cpu/standalone_steps.h"
#include "ir/sizes/size_program.h"

namespace relight {

/// A model as a few C functions that need nothing of Relight.
///
/// All of them work on one block of memory, which holds the model's state and the intermediates of a call. The block is
/// in one of a few *phases*, which decides what a method does and where it finds the state. It starts in phase 0.
struct Standalone {
  /// What a method returns.
  enum class Status : uint8_t { Done, Fault, Raised, BadSize };

  /// A place in the memory of the caller.
  struct Port {
    std::optional<size_t> tensor;  ///< The position among the method's tensors. Nothing means the state.
    int64_t offset = 0;            ///< It counts bytes.
  };

  /// What a method does in one phase, for some of its sizes.
  struct Transition {
    std::shared_ptr<Graph> graph;
    std::vector<Port> inputs;
    std::vector<Port> results;  ///< Where the first outputs go, which kernels write directly.
    std::vector<Port> writes;   ///< Where the others go, which are copied there once all kernels have succeeded.
    size_t next_phase = 0;
    std::shared_ptr<const StandaloneSteps> steps;
    SizeProgram sizes;           ///< The finished tape of the graph, whose inputs are the method's sizes.
    std::vector<size_t> points;  ///< The points of the method's grid that it serves.
    int64_t most_bytes = 0;      ///< The most working memory that the steps need at any of those.
  };

  /// One size of a tensor, at each point of a grid.
  using Extents = std::vector<int64_t>;

  /// `int32_t symbol(block, sizes..., tensors...)`, where the sizes are 64-bit integers and all else are pointers.
  ///
  /// If it takes sizes, `int32_t sizes_symbol(sizes..., arrays...)` fills an array for each of `result_sizes`.
  struct Method {
    std::string symbol;
    std::string sizes_symbol;
    SizeGrid grid;
    size_t tensor_count = 0;
    /// The transitions of a phase serve all points between them. There are none if the model raises.
    std::vector<std::vector<Transition>> by_phase;
    std::vector<std::vector<Extents>> result_sizes;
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

StandaloneObject compile_standalone(const Standalone& standalone, const Machine& machine);

}  // namespace relight
