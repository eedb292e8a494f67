#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace relight {

/// Which values may share memory with something that is written, or with something that outlives the call.
///
/// It builds a points-to graph, with an edge from each value to what it may be, view or hold. Edges come from the
/// schemas' alias annotations and the operators' traits. A graph's inputs and all attributes point to one unknown
/// place, so a write to any of them counts for all. Order is ignored: a write anywhere counts everywhere.
///
/// Building it takes linear time, and a query constant time. Values made later are taken to be unshared.
class AliasAnalysis {
 public:
  explicit AliasAnalysis(const Graph& graph);

  /// Whether anything in the graph may change `value`, or what it holds.
  bool may_be_written(const Value* value) const { return test(shares_written_, value); }
  /// Whether `value` may be seen after the call, or be told from a copy by `is`.
  bool may_escape(const Value* value) const { return test(escapes_, value); }
  /// Whether a write may reach `value` through the values that were derived from it, or it may be stored in an
  /// attribute, where other calls can reach it.
  bool is_exposed_to_writes(const Value* value) const { return test(is_exposed_, value); }

 private:
  bool test(const std::vector<bool>& set, const Value* value) const {
    return value->id() < value_count_ && set[value->id()];
  }

  size_t value_count_;
  std::vector<bool> shares_written_;
  std::vector<bool> escapes_;
  std::vector<bool> is_exposed_;
};

/// Whether a value of this type can change, or hold something that can.
bool is_mutable(const Type& type);

/// Whether running `node`, not counting its blocks, does more than give its outputs: it writes, raises, draws random
/// numbers, or calls code that might.
bool has_side_effects(const JitNode& node);
/// The same without raising, warning and switching modes, of which nothing is left when a call ends.
bool has_lasting_effects(const JitNode& node);

}  // namespace relight
