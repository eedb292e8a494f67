#pragma once

#include "backends/codegen/routine.h"

namespace relight::cpu {

/// Covers the points from `begin` to `end` of a space of these `sizes` with runs along its last dimension, so that it
/// divides once for each run and not for each point. `body` gets the indices of a run's first point, and its length.
void for_each_index_run(emit::Val begin, emit::Val end, std::span<const Extent> sizes,
                        const std::function<void(std::vector<emit::Val> indices, emit::Val count)>& body);

}  // namespace relight::cpu
