#pragma once

#include <chrono>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/plan/number_code.h"
#include "runtime/plan/plan.h"

namespace relight {

/// Turns captured graphs into plan templates, and loops over numbers into machine code. The interpreter calls it, from
/// any thread; `api` implements it.
class RegionCompiler {
 public:
  virtual ~RegionCompiler() = default;

  /// Whether the graphs may have variable sizes.
  virtual bool takes_variable_sizes() const = 0;
  /// May change `graph`. `written` is as for `Plan`. `capture_time` is for the statistics.
  virtual TemplateOrReason compile(Graph& graph, std::vector<size_t> written,
                                   std::chrono::duration<double> capture_time) = 0;
  /// Returns null if loops over numbers must be interpreted. The function must not outlive it.
  virtual NumberFunction compile(const NumberCode& code) = 0;
  /// Counts a plan that was made from a template in `time`, for the statistics.
  virtual void count_instance(std::chrono::duration<double> time) = 0;
};

}  // namespace relight
