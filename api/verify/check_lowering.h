#pragma once

#include "api/verify/verify.h"
#include "passes/pipeline.h"
#include "runtime/plan/workspace.h"
#include "runtime/target.h"

namespace relight {

/// Lowers a copy of a captured region with `pipeline`, and evaluates it on `inputs` after each pass and at last as a
/// plan. Returns the first stage whose results differ from those of `region`, with the node at which they begin to.
std::optional<Fault> check_lowering(const Graph& region, std::span<const Tensor> inputs, const Pipeline& pipeline,
                                    HostTarget& target, Workspace& workspace, Tolerance tolerance = {});

}  // namespace relight
