#pragma once

#include "runtime/plan/fused_kernel.h"

/// The form of a `prim::Kernel` node that `update_in_place` has marked `undoable`.
///
/// It writes the memory of one of the region's inputs, and first saves what it replaces in its last input but one. It
/// has one task, which fails only before it has written anything. If a later step fails, the plan runs its
/// `undoing_task`, which puts the saved elements back.
namespace relight {

namespace attr {
inline const Symbol undoable("attr::undoable");
}  // namespace attr

inline constexpr int64_t undoing_task = 1;

inline bool is_undoable(const JitNode& kernel) { return kernel.has_attribute(attr::undoable); }

/// The contiguous tensor in which an undoable kernel saves what it replaces.
inline Value* saved_by(const JitNode& kernel) { return kernel.input(kernel.inputs().size() - 2); }

}  // namespace relight
