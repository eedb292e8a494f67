#pragma once

#include "api/libtorch/gradients/replay.h"

namespace relight::libtorch {

/// Whether gradients could flow through a call with these inputs, on this thread and now.
bool needs_recording(const Inputs& inputs);

/// Calls `method` as fast as ever, and puts the call on this thread's tape as one operator, with copies of its inputs.
/// A backward pass that reaches it makes the call again, once for each pair of an input and a result that it needs.
IValue call_recorded(const std::shared_ptr<Session>& session, const std::shared_ptr<CompiledReplays>& replays,
                     const MemberPath& method, const Inputs& inputs);

}  // namespace relight::libtorch
