#pragma once

#include <functional>

#include "ir/graph/graph.h"

/// Reading the graphs that `Capture` records.
namespace relight {

/// The type of a tensor in a captured graph, as a tensor without data.
inline Tensor meta_tensor(const Value& value) { return Tensor::meta(value.type()->dtype(), value.type()->geometry()); }

/// The arguments of a call in a captured graph, with `tensor_for` giving each tensor.
std::vector<IValue> captured_arguments(const JitNode& call,
                                       const std::function<Tensor(const Value&)>& tensor_for = meta_tensor);

/// The same for a formula, which sees only the element type of a tensor and whether it has dimensions. It makes no
/// tensors.
std::vector<IValue> formula_arguments(const JitNode& call);

/// The tensors that a call in a captured graph returns. Those in a list come from the node that unpacks it.
Values captured_results(const JitNode& call);

/// Calls `define` on each of the `captured_results` of `call`, with the tensor of `results` that it stands for.
void for_each_result(const JitNode& call, const IValue& results,
                     const std::function<void(const Value&, const Tensor&)>& define);

/// `type` with plain sizes, if it has any.
TypePtr with_sizes(const TypePtr& type, const SizeValues& values);
/// A copy of a captured graph, lowered or not, whose sizes are plain.
std::shared_ptr<Graph> with_sizes(const Graph& graph, const SizeValues& values);

/// Where a `prim::View` node lies in its base.
Geometry view_geometry(const JitNode& view);

/// The tensor that a `prim::View` node makes of `base`.
Tensor apply_view(const JitNode& view, const Tensor& base);

/// An empty graph whose variable sizes lie on `size_tape`, which may be null.
std::shared_ptr<Graph> graph_on(std::shared_ptr<SizeTape> size_tape);

}  // namespace relight
