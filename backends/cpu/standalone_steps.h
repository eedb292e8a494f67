#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "backends/cpu/cpu_target.h"
#include "runtime/plan/plan_layout.h"
#include "runtime/plan/recurrence_node.h"

namespace relight {

/// The work of a lowered graph as one thread does it in a library, in terms of the graph's variable sizes.
struct StandaloneSteps {
  using Place = PlanLayout::Place;

  struct Kernel {
    std::unique_ptr<KernelCode> code;
    std::vector<Place> operands;
    bool is_undoable = false;  ///< See runtime/plan/update_kernel.h.
  };
  /// The arena of its body is the scratch memory of the steps around it.
  struct Recurrence {
    RecurrenceTrips<Place> trips;
    std::unique_ptr<const StandaloneSteps> body;
  };
  /// An output that lies in the arena.
  struct Staged {
    Place place;
    Size bytes;
  };

  /// All the work of `graph` must be in kernels and recurrences, and it must outlive the steps. Its last `staged_count`
  /// outputs are staged.
  StandaloneSteps(const Graph& graph, size_t staged_count, const CpuTarget& target);

  std::vector<std::variant<Kernel, Recurrence>> steps;
  std::vector<Staged> staged;
  Size scratch_offset;  ///< The scratch memory follows the arena.
  Size bytes;           ///< The arena and the scratch memory together.
};

}  // namespace relight
