#pragma once

#include "tools/cli/commands.h"

namespace relight::cli {

/// Loads the model that `settings` names, and shows the progress.
std::shared_ptr<const Model> load_model(const Settings& settings);

struct ReadCall : Call {
  std::vector<Tensor> shaped;  ///< For each `-i` option, the tensor that it gave if it is a shape.
};

/// The method and the arguments that `settings` names.
ReadCall read_call(const Session& session, const Settings& settings);

/// A loaded model, with the method and the arguments that the command line names.
struct Invocation {
  explicit Invocation(const Settings& settings);

  IValue call() { return session.call(method, inputs); }

  double load_ms = 0;
  Session session;
  MemberPath method;
  Inputs inputs;
};

}  // namespace relight::cli
