#pragma once

#include "api/session.h"
#include "frontend/graphs/dot.h"

namespace relight {

/// Calls a method of `module` on copies of `inputs` and of the state, without running any pass, and returns the types
/// that its values had. At level 2, it also compiles the method to see which kernels its nodes end in.
Observations observe_call(const Module& module, const MemberPath& method, const Inputs& inputs, Options options);

}  // namespace relight
