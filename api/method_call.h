#pragma once

#include "api/model.h"

namespace relight {

/// Fills the empty `graph` with a call of `method`, which belongs to `root` or to a submodule, so that it can become a
/// method of `root`. Returns its schema as such.
FunctionSchema build_method_call(Graph& graph, const Object& root, const MemberPath& method);

/// Interprets `method` for its effects. It is the `MethodRunner` with which archives are read and written.
void run_method(const Function& method, Args arguments);

}  // namespace relight
