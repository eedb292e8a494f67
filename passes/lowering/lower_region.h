#pragma once

#include "passes/pipeline.h"
#include "runtime/target.h"

namespace relight {

/// The passes that run once a shape, on a captured region. `target` must outlive the pipeline.
Pipeline lowering_pipeline(const Target& target);

/// Leaves `graph` ready to become a `Plan`.
void lower_region(Graph& graph, const Target& target, const PipelineOptions& options = {});

}  // namespace relight
