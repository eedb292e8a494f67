#pragma once

#include <memory>

#include "api/model.h"
#include "ir/graph/graph.h"

namespace relight {

/// A model without attributes, whose `forward` is a copy of `graph`: one that was built, parsed or traced in C++.
/// It is optimized and compiled like one from an archive. Several outputs become a tuple.
///
/// Throws an `ErrorKind::Usage` error if the graph is not valid.
std::shared_ptr<const Model> model_of(const Graph& graph, const Options& options = {});

}  // namespace relight
