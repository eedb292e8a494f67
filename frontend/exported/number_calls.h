#pragma once

#include "frontend/exported/emitter.h"

/// Python's arithmetic on sizes and other single numbers, in which a graph's nodes and its guards are both written.
namespace relight::exported {

/// Calls a function such as `_operator.floordiv`, `math.ceil`, `torch.sym_max` or `min`. Returns null for any other.
Value* emit_number_function(const Emitter& emitter, std::string_view function, const Values& arguments);

/// Calls an operator such as `aten::add`. As in Python, a bool counts as an int in arithmetic.
Value* emit_number_operator(const Emitter& emitter, std::string_view name, Values arguments);

}  // namespace relight::exported
