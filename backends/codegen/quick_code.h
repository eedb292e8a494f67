#pragma once

#include <cstdint>

#include "backends/codegen/machine.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace relight {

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
