#pragma once

#include "frontend/exported/body_compiler.h"

namespace relight::exported {

/// Emits a node that takes subgraphs or operators, such as `cond` or `scan`, as plain branches, loops and calls.
/// Returns its results in one row, or nothing if Relight knows no such operator by the node's target.
std::optional<Values> emit_higher_order(const BodyCompiler& outer, const Node& node);

}  // namespace relight::exported
