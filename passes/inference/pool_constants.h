#pragma once

#include "passes/pipeline.h"

namespace relight {

/// Makes constant tensors with equal elements one tensor, across all graphs, and moves constants out of blocks.
///
///     %a = prim::Constant[value=Float(2){1, 2}]()
///     %b = prim::Constant[value=Float(2){1, 2}]()   becomes   both hold the first tensor, and merge_duplicates joins
///     them
///
/// Methods that share a layer each fold its weights, and would else each keep a copy. A tensor stays apart if it may
/// be written, or seen by the caller. It reads every weight. Returns whether any graph changed.
bool pool_constants(const Unit& unit);

}  // namespace relight
