#pragma once

#include <cstdint>

#include "backends/codegen/machine.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace relight {

/// A function that routines may call to leave a fast path out of quick code. Both paths must give the same bits.
constexpr const char* is_final_code = "relight.is_final_code";

/// Replaces the calls of that function by their result, and removes the paths that are then never taken.
void choose_paths(llvm::Module& module, bool is_final);

/// Moves the scalar arithmetic of each block that has vectors into a block of its own. LLVM's fast instruction selector
/// gives up on most vectors, and then leaves all that precedes them in their block to the slow one.
void separate_scalars(llvm::Module& module);

/// Whether routines for `machine` may start as quick code. `RELIGHT_QUICK_CODE=0` forbids that.
bool allows_quick_code(const Machine& machine);

/// Whether the quick code and the final code of `module` give the same numbers.
///
/// LLVM keeps the result of every operation that IEEE 754 defines, but for the sign and the payload of a NaN. It may
/// round a call of the C library's `pow` or `sin` in another way, if it folds or rewrites it.
bool has_exact_quick_code(const llvm::Module& module);

/// How many cycles quick code would lose in one call of the model, for each cycle that it takes to compile the final
/// code of `module`. That code would run for `cycles`.
double urgency_of(const llvm::Module& module, int64_t cycles);

}  // namespace relight
