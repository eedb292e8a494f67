#pragma once

#include "ir/graph/graph.h"
#include "ir/match_schema.h"

/// A trace records the `0.5` of `x * 0.5` as a constant tensor, and saving loses the mark that it was a number. As a
/// Double tensor it would make a Double of an integer `x`, or of one without dimensions. PyTorch's executor takes such
/// an operand for a number again, unless its optimizations are switched off, and so does Relight.
namespace relight {

/// Whether `node` is `add`, `sub`, `mul` or `div`, with a constant of a number's type and no dimensions as `other`.
bool takes_wrapped_number(const JitNode& node);

/// Makes such a node call the overload for numbers.
void unwrap_number(JitNode& node, const SchemaTable& schemas);

}  // namespace relight
