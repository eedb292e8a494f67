#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/dispatch/operator.h"

namespace relight {

/// Runs `function` under the Tracer key, and returns its operator calls as a graph from `inputs` to its result.
///
///     const std::shared_ptr<Graph> graph = trace({x}, [&] { return call<"aten::relu">(x * weight); });
///
/// As in `torch.jit.trace`, numbers and control flow are fixed as they were, and so are tensors that do not come from
/// the inputs: the graph holds copies of them. A composite is one node. The functions of views.h pass the dispatcher
/// by, so using such a view of a traced tensor is an error. The inputs must be distinct.
std::shared_ptr<Graph> trace(const std::vector<Tensor>& inputs, const std::function<IValue()>& function);

/// The fallback of the key.
IValue trace_call(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
