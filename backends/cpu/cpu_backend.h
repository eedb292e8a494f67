#pragma once

#include "backends/backend.h"
#include "backends/cpu/weight_types.h"
#include "runtime/plan/workspace.h"

namespace relight {

/// Makes plans for a CPU with `instruction_set`, as `Machine::preferred` reads it. `workspace` must outlive it.
/// Only if it `keeps_listing` may that be an instruction set which this processor lacks.
std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, Workspace& workspace, bool keeps_listing,
                                          WeightTypes weight_types);

}  // namespace relight
