#pragma once

#include <initializer_list>

#include "runtime/cpp_function.h"
#include "runtime/ops/nested/ragged.h"

/// The NestedTensor keys, whose kernels rewrite a call as calls on dense tensors.
///
/// Each rule here serves a kind of operator. It makes one call on the values where their form allows, and else one for
/// each component.
namespace relight::nested {

/// The kernel that `op` has by its kind, or null.
const CppFunction* default_kernel(const Operator& op);

/// Makes `kernel` serve the overloads `names` on nested tensors, on all backends.
void serve(Library& library, std::initializer_list<const char*> names, const CppFunction& kernel);

/// For operators that combine broadcast elements.
IValue elementwise(const Operator& op, DispatchKeySet keys, Args args);

/// For operators that work along some dimensions of their first argument, and name those `dim`, `start_dim` or
/// `end_dim`.
IValue along_dims(const Operator& op, DispatchKeySet keys, Args args);

/// For calls that work on the last `count` dimensions of the argument at `position`, which is their only nested one.
IValue on_last_dims(const Operator& op, Args args, size_t position, int64_t count);

/// Calls `op` on the first components of all nested arguments, then on the second, and so on, and nests the results.
/// With `splits_dense`, a dense argument of the same rank is taken apart too.
IValue per_component(const Operator& op, Args args, bool splits_dense = false);

/// The nested tensor that holds `results`, one for each component of `self`. It views `self` if they all do.
Tensor from_results(const Tensor& self, const Tensors& results);

/// `args` with `value` at `position`.
std::vector<IValue> replaced(Args args, size_t position, IValue value);

}  // namespace relight::nested
