#pragma once

#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// Adds the launches of `torchvision::nms`, for at least one box. They leave the indices of the kept boxes at the start
/// of `kept`, which has room for all, and their number in the vector `count`. The scores have the boxes' compute type,
/// or one that converts to it exactly.
///
/// The boxes are taken in batches, from the best score down. Many blocks compare a batch with itself and with the
/// boxes kept so far, and then one warp decides on its boxes in turn. So memory is linear in the number of boxes.
void add_suppression(Launches& launches, const Operand& boxes, const Operand& scores, double threshold,
                     const Operand& kept, const Operand& count);

}  // namespace relight::cuda
