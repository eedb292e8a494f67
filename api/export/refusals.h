#pragma once

#include "ir/graph/graph.h"

/// Why a call cannot become part of a library. Each throws an `ErrorKind::Unsupported` error with a place in the model.
namespace relight {

/// The place in the model of a captured node's `location`.
Location model_location(const Location& location);

/// Refuses the model because of `node`, at which a capture had to stop for this `reason`.
[[noreturn]] void refuse_obstacle(const JitNode& node, std::string_view reason);

/// Throws if a lowered graph leaves any work to the dispatcher.
void refuse_dispatched(const Graph& graph);

}  // namespace relight
