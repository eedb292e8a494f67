#pragma once

#include <string>

#include "frontend/script/writing/spelling.h"

namespace relight {

/// The `def` of a function or method, indented `depth` times: the inverse of `compile_function`.
///
///     %y : Tensor = aten::relu(%x)   becomes   y_0 = torch.relu(x)
///
/// Each node is a statement, so they run in the graph's order. An unresolved call is written back as it was read.
/// The method of an interface, whose graph is empty, gets `pass`. The graph must not have been lowered.
std::string print_function(const Function& function, int depth, Spelling& spelling);

}  // namespace relight
