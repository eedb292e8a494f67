#pragma once

#include "api/export/state_form.h"
#include "api/export/variable_size.h"
#include "api/session.h"
#include "api/value_files.h"
#include "backends/cpu/standalone.h"

namespace relight {

/// A call, and those of its sizes that its function takes as parameters.
struct SizedCall {
  SizedCall(BoundCall call, std::vector<VariableSize> sizes);

  BoundCall call;
  std::vector<VariableSize> sizes;
  SizeGrid grid;
};

/// What one call does to a state of one form, as a single graph.
struct WholeCall {
  /// It has only its ports and its graph, which is not lowered. Its tensors are the arguments' and then the results.
  Standalone::Transition transition;
  /// Contiguous tensors that stand for those, under the names of their arguments or their place in the result.
  NamedValues inputs;
  NamedValues outputs;
  StateForm next;
};

/// Captures `call`, whose own state is ignored, at a point of its grid. A number in the result becomes a tensor, and
/// None is left out. With a `tape`, whose inputs are the sizes of that point, those are variable.
///
/// Throws `Obstacle` if some node needs the elements of a tensor, an `ErrorKind::Model` error if the model raises, and
/// an `ErrorKind::Unsupported` one for what else a library cannot do.
WholeCall capture_whole_call(const SizedCall& call, size_t point, const StateForm& state,
                             const std::shared_ptr<SizeTape>& tape);

}  // namespace relight
