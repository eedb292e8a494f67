#pragma once

#include "backends/codegen/jit/jit.h"
#include "runtime/plan/number_code.h"

namespace relight::cpu {

/// Generates the machine code of `code`, which stays valid as long as `jit` lives. `number` must differ in each call
/// for one `jit`.
NumberFunction compile_numbers(const NumberCode& code, int64_t number, Jit& jit);

}  // namespace relight::cpu
