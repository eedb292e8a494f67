#include "runtime/plan/region_reference.h"

#include <cstring>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

/// Copies `source` to `target`, of which a dimension with a stride of zero gets only the first element.
void store(const Tensor& target, Tensor source) {
  Geometry place = target.geometry();
  source = expand(source, place.sizes);
  for (int64_t dim = 0; dim < place.rank(); ++dim) {
    if (place.strides[dim] == 0 && place.sizes[dim] > 1) source = narrow(source, dim, 0, place.sizes[dim] = 1);
  }
  copy_(target.view(place), source);
}

class Evaluator {
 public:
  Evaluator(const Graph& graph, std::span<const Tensor> inputs) : tensors(graph.value_count()) {
    for (const Value* input : graph.inputs()) tensors[input->id()] = inputs[input->index()];
    for (const JitNode* node : graph.block().nodes()) run(*node);
  }

  std::vector<Tensor> tensors;

 private:
  const Tensor& read(const Value* value) const { return tensors[value->id()]; }

  /// In the layout of the value's type, against which views of it are recorded.
  const Tensor& define(const Value& value, const Tensor& contents = {}) {
    const Tensor& tensor = tensors[value.id()] = Tensor::empty(value.type()->dtype(), value.type()->geometry());
    std::memset(tensor.bytes(), 0, tensor.storage()->bytes());
    if (contents.defined()) store(tensor, contents);
    return tensor;
  }

  void run(const JitNode& node) {
    if (const Operator* op = operator_of(node)) {
      const IValue results = op->call(captured_arguments(node, [&](const Value& input) { return read(&input); }));
      for_each_result(node, results, [&](const Value& output, const Tensor& result) { define(output, result); });
    } else if (node.is_a(prim::constant) && node.output()->type()->is_shaped()) {
      tensors[node.output()->id()] = constant_of(node.output())->to_tensor();
    } else if (node.is_a(prim::view)) {
      tensors[node.output()->id()] = apply_view(node, read(node.input()));
    } else if (node.is_a(prim::overwrite)) {
      store(define(*node.output(), read(node.input(0))).view(window_of(node)), read(node.input(1)));
    } else if (node.is_a(prim::empty)) {
      define(*node.output());
    } else if (node.is_a(prim::kernel)) {
      run_kernel(node);
    }
  }

  void run_kernel(const JitNode& kernel) {
    const Graph& body = *kernel.g(attr::body);
    Tensors operands;
    for (const Value* input : kernel.inputs()) operands.push_back(read(input));
    const Tensor result = evaluate_region(body, operands)[body.outputs()[0]->id()];
    Tensor output = define(*kernel.output(), updated_by(kernel) ? operands.back() : Tensor());
    if (is_complex(result.dtype()) && !is_complex(output.dtype())) output = call<"aten::view_as_complex">(output);
    store(output.view(store_geometry(kernel)), result);
  }
};

}  // namespace

std::vector<Tensor> evaluate_region(const Graph& region, std::span<const Tensor> inputs) {
  return Evaluator(region, inputs).tensors;
}

}  // namespace relight
