#pragma once

#include <utility>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/schema.h"

namespace relight {

/// Inserts nodes in front of a position, giving each the same location.
class GraphBuilder {
 public:
  /// Inserts at the end of `block`.
  explicit GraphBuilder(const Block& block) : position(block.return_node()) {}
  /// Inserts in front of `node`, at its location.
  explicit GraphBuilder(JitNode* node) : position(node), location(node->location) {}

  /// A node without outputs.
  JitNode* node(Symbol kind, const Values& inputs = {}) const;
  /// The output of a new node that has one.
  Value* value(Symbol kind, const Values& inputs, TypePtr type) const;
  /// `type` defaults to the value's own.
  Value* constant(IValue value, TypePtr type = nullptr) const;
  Value* list(TypePtr element_type, const Values& items) const;
  Value* tuple(const Values& items) const;
  /// The items of a tuple.
  Values unpack(Value* tuple) const;
  /// `value` under another type, which it is known to have.
  Value* cast(Value* value, const TypePtr& type) const;

  JitNode* position;
  Location location;
};

}  // namespace relight
