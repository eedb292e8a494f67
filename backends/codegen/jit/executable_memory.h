#pragma once

namespace relight {

/// Whether the system lets this process run a JIT. The first refusal is reported on the standard error.
bool may_execute_generated_code();

}  // namespace relight
