#pragma once

#include "api/session.h"

namespace relight {

/// Whether `name` is `gradient_entry`, `jacobian_entry` or `hessian_entry`.
bool is_derivative_entry(std::string_view name);

/// Makes a method take one more tensor, and return the derivative that `entry` names with respect to that.
///
/// For `gradient_entry`, it returns the pair of its result and the gradient. For the others, it takes a tuple as its
/// last argument, which leads to the part of the result that is differentiated.
void add_derivative(std::string_view entry, Graph& graph, FunctionSchema& schema);

/// Replaces the tensor at `path` by a leaf over the same elements that requires a gradient, and returns that.
///
/// `arguments` are one for each of `schema`, whose first is `self`. The containers on the way are copied, so the
/// caller's stay as they are. Throws an `ErrorKind::Usage` error unless the path leads to a floating-point tensor.
Tensor mark_differentiated(const FunctionSchema& schema, std::vector<IValue>& arguments, const ArgumentPath& path);

}  // namespace relight
