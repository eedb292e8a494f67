#include "api/libtorch/run_for_host.h"

#include "api/libtorch/gradients/history.h"
#include "api/libtorch/instance.h"

namespace relight::libtorch {

IValue run_for_host(const Operator& op, Args arguments) {
  const bool writes = op.writes(arguments);
  if (writes && op.kind != OperatorKind::Builtin && op.kind != OperatorKind::View) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (op.may_write(i)) for_each_tensor(as_args(arguments[i]), Instance::announce_write);
    }
  }
  std::optional<Recording> recording;
  if (Recording::is_needed(arguments, writes)) recording.emplace();
  try {
    return op.call(arguments);
  } catch (Error& error) {
    error.add_subject(fmt::format("{}", op.schema.name));
    throw;
  }
}

}  // namespace relight::libtorch
