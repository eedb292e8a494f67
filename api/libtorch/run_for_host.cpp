#include "api/libtorch/run_for_host.h"

#include "api/libtorch/gradients/history.h"
#include "api/libtorch/instance.h"

namespace relight::libtorch {
namespace {

/// Calls `visit` on the tensors whose elements a call that writes may change.
template <class Visit>
void for_each_target(const Operator& op, Args arguments, const Visit& visit) {
  if (op.kind == OperatorKind::Builtin || op.kind == OperatorKind::View) return;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (op.may_write(i)) for_each_tensor(as_args(arguments[i]), visit);
  }
}

IValue run_named(const Operator& op, Args arguments) {
  try {
    return op.call(arguments);
  } catch (Error& error) {
    error.add_subject(fmt::format("{}", op.schema.name));
    throw;
  }
}

}  // namespace

IValue run_for_host(const Operator& op, Args arguments) {
  const bool writes = op.writes(arguments);
  if (writes) for_each_target(op, arguments, Instance::announce_write);
  if (!Recording::is_needed(arguments, writes)) return run_named(op, arguments);

  const Recording recording;
  std::vector<Tensor> plain_targets;
  if (writes) {
    for_each_target(op, arguments, [&](const Tensor& target) {
      if (!is_followed(target)) plain_targets.push_back(target);
    });
  }
  IValue result = run_named(op, arguments);
  for (const Tensor& target : plain_targets) recording.note_write(target);
  recording.hand_over(arguments, as_args(result));
  return result;
}

}  // namespace relight::libtorch
