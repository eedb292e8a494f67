#pragma once

#include "runtime/cpp_function.h"

namespace relight {

/// The kernel that `op` has for a Sparse or SparseCsr key unless one is registered, or null if it has no definition.
///
/// The other keys pass a call on to SparseCPU, where runtime/ops/sparse/ serves single operators. A formula that maps
/// zero to zero runs on the values, and an in-place variant on what its pure form gives. All others are refused.
const CppFunction* sparse_kernel(const Operator& op, DispatchKey key);

}  // namespace relight
