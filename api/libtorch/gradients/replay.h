#pragma once

#include <map>
#include <mutex>

#include "api/session.h"

/// Differentiates a call that is over, by making it again. Both ways refuse a call that draws random numbers, since
/// those would be other ones.
namespace relight::libtorch {

/// What a backward pass asks of a call: given `seed`, the gradient of one part of the result, what is that of `input`?
struct Question {
  MemberPath method;
  Inputs inputs;  ///< The call may write to them.
  Tensor input;   ///< It is a part of `inputs`, and gradients flow to it.
  int64_t part;
  Tensor seed;
};

/// Interprets the call on the current tape, from the state of `session`, which stays as it is. So the answer has a
/// history of its own, if gradients are on.
Tensor answer_on_tape(const Session& session, const Question& question);

/// Compiles, for each method of a model without state, the call and its backward pass as one. Any thread may use it.
class CompiledReplays {
 public:
  /// The answer has no history.
  Tensor answer(const std::shared_ptr<const Model>& model, Question question);

 private:
  struct Replay;

  std::shared_ptr<Replay> replay_for(const std::shared_ptr<const Model>& model, const MemberPath& method);

  std::mutex mutex_;
  std::map<MemberPath, std::shared_ptr<Replay>> replays_;
};

}  // namespace relight::libtorch
