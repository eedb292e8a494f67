#pragma once

#include "passes/analysis/alias_analysis.h"

namespace relight {

/// Moves calls out of a loop that would give the same results on every trip.
///
///     for i in range(n): x = x + exp(w)   becomes   if n > 0: e = exp(w); for i in range(n): x = x + e
///
/// A call can fail, so it moves only if it precedes every side effect of the body, and the branch keeps it from
/// running when the loop would not. It stays if an input may be written, or if its result must be fresh on each trip.
/// Returns whether the graph changed.
bool hoist_invariants(Graph& graph);

// These are the rules above, for any pass that moves calls out of loops.

std::vector<JitNode*> nodes_before_effects(const Block& body);
bool must_be_fresh(const Value* result, const AliasAnalysis& aliases);
/// Puts `loop` on a branch that is taken only if it makes a trip, unless it is known to.
void guard_first_trip(JitNode& loop);

}  // namespace relight
