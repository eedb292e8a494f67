#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/codegen/code_cache.h"
#include "backends/codegen/machine.h"
#include "backends/codegen/routine.h"

namespace relight {

/// A routine, and roughly the cycles that one call of the model spends in it. Without those it gets its final code.
struct Workload {
  const Routine* routine;
  std::optional<int64_t> cycles;
};

/// The final code that is to replace quick code.
struct Deferred {
  std::function<std::string()> compile;  ///< Any thread may call it, also when the routine is gone.
  double urgency;                        ///< See `urgency_of`.
};

/// The code that a routine starts with: an object file, or for a GPU its PTX.
struct FirstCode {
  std::string code;
  std::optional<Deferred> deferred;  ///< It is set if `code` is quick code.
};

/// What `cache` lacks is compiled on `threads` threads, as quick code if the first call then ends sooner.
std::vector<FirstCode> compile_routines(std::span<const Workload> workloads, const Machine& machine,
                                        const CodeCache& cache, int threads);

/// The final code of each routine.
std::vector<std::string> compile_routines(std::span<const Routine* const> routines, const Machine& machine,
                                          const CodeCache& cache, int threads);

}  // namespace relight
