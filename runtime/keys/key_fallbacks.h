#pragma once

#include "runtime/cpp_function.h"

namespace relight {

class Library;

/// Gives each key that Relight itself uses its fallback, and lets the others that only observe fall through.
void define_key_fallbacks(Library& library);

/// The kernel that the definition of `op` gives it for `key`, or null.
const CppFunction* own_kernel(const Operator& op, DispatchKey key);

}  // namespace relight
