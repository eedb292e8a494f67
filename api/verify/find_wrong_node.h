#pragma once

#include <functional>
#include <string>

#include "api/verify/compare.h"
#include "ir/graph/graph.h"

namespace relight {

/// `aten::relu at model.py:41, in Net.forward (self.head)`.
std::string describe(const JitNode& node);

/// Finds the node that a pass got wrong. `before` and `after` make the same calls on interpreted models that were
/// optimized alike, but for that pass, so their nodes have the same ids. Both models must outlive this.
///
/// A pass may change intermediate values on purpose. So it starts from the last difference, and follows the differing
/// inputs back until it meets a node that has none. Returns its description, or nothing if no value differs.
std::string find_wrong_node(const std::function<void()>& before, const std::function<void()>& after,
                            Tolerance tolerance);

}  // namespace relight
