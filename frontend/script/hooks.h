#pragma once

#include "ir/graph/module.h"

namespace relight {

/// Gives a module type that has forward hooks a method `__call__`, which runs `forward` between them.
///
/// Where one module calls another, PyTorch has already written the hooks' calls into the code. Only a call
/// from outside needs this. A type without hooks stays as it is.
void define_call_with_hooks(const std::shared_ptr<ClassType>& type, CompilationUnit& unit);

/// The constants of a module's class that name its hooks.
inline constexpr std::string_view pre_hook_list = "__forward_pre_hooks__";
inline constexpr std::string_view post_hook_list = "__forward_hooks__";

/// The methods of `type` that run before and after its `forward`.
std::vector<const Function*> hooks_of(const ClassType& type);

}  // namespace relight
