#pragma once

namespace relight {

/// Whether this process may make executable a page that it has written, as a JIT must. SELinux, systemd's
/// `MemoryDenyWriteExecute` and `PR_SET_MDWE` can forbid that. The first refusal is reported on the standard error.
bool may_execute_generated_code();

}  // namespace relight
