#pragma once

#include "passes/pipeline.h"
#include "runtime/ops/weight_cache.h"
#include "runtime/target.h"

namespace relight {

/// The lowering pipeline for a target whose convolutions are calls of a library, which can add a bias but apply no
/// scale. `cache` keeps the weights that take the scales. `target` must outlive the pipeline.
Pipeline library_pipeline(const Target& target, const WeightCache& cache);

}  // namespace relight
