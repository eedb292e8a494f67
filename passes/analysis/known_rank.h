#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace relight {

/// The number of dimensions of a tensor in every call that does not fail, where the code around it tells: its type,
/// the operators that made it, or a check such as the one in nn.BatchNorm2d.
std::optional<int64_t> known_rank(const Value& tensor);

}  // namespace relight
