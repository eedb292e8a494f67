#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/codegen/code_cache.h"
#include "backends/codegen/machine.h"
#include "backends/codegen/routine.h"

namespace relight {

/// The code of each routine: an object file, or for a GPU its PTX. What `cache` lacks is compiled on `threads` threads.
std::vector<std::string> compile_routines(std::span<const Routine* const> routines, const Machine& machine,
                                          const CodeCache& cache, int threads);

}  // namespace relight
