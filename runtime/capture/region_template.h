#pragma once

#include "ir/sizes/size_program.h"
#include "runtime/capture/region_capture.h"
#include "runtime/capture/region_compiler.h"

namespace relight {

/// All that a region does, for the snapshots of one structure whose sizes pass its guards.
struct RegionTemplate {
  int64_t bytes() const { return plans->bytes() + guards.bytes(); }

  std::shared_ptr<const SizeTape> tape;  ///< It is null if all sizes are plain. The template then serves one snapshot.
  SizeProgram guards;
  std::shared_ptr<const PlanTemplate> plans;
  WriteBack write_back;
};

/// A template, and what its variable sizes are in one call.
struct TemplateMatch {
  std::shared_ptr<const RegionTemplate> source;
  SizeValues values;
};

/// All that a region does for one snapshot.
struct RegionPlan {
  /// Throws `NeedsData` if these sizes must be left to the interpreter.
  explicit RegionPlan(TemplateMatch match);

  /// Runs the plan on the tensors among a snapshot's references.
  bool run(Args references, Plan::Results& storages) const;

  std::shared_ptr<const RegionTemplate> source;
  WriteBack write_back;
  std::shared_ptr<const Plan> plan;
};

/// A template for the call; or where its region must end; or why all of it had better be interpreted.
using Planned = std::variant<TemplateMatch, RegionEnd, Fallback>;

/// Captures and compiles a region with plain sizes. Throws what the model throws.
Planned plan_plain_sizes(const RegionCall& call, RegionCompiler& compiler);
/// The same with `sizes`, which are those of the call's snapshot, as variables. Returns nothing if that fails, and
/// plain sizes may do better.
std::optional<Planned> plan_variable_sizes(const RegionCall& call, std::span<const int64_t> sizes,
                                           RegionCompiler& compiler);

}  // namespace relight
