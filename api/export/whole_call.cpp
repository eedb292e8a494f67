#include "api/export/whole_call.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "api/results.h"
#include "ir/sizes/size_tape.h"
#include "runtime/capture/captured_loops.h"
#include "runtime/dispatch/modes.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/keys/autograd/tape.h"
#include "runtime/keys/functionalize.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/quantized/quantization.h"

namespace relight {
namespace {

using Port = Standalone::Port;

Tensor as_tensor(const std::string& name, const IValue& leaf) {
  if (leaf.is_number()) return Tensor::scalar(leaf.to_scalar(), leaf.to_scalar().exact_dtype());
  if (!leaf.is_tensor()) {
    fail(ErrorKind::Unsupported, "the result {} is of the type {}, and a library returns only tensors and numbers",
         quoted(std::string_view(name)), annotation(*leaf.type()));
  }
  return leaf.to_tensor().is_quantized() ? dequantize(leaf.to_tensor()) : leaf.to_tensor();
}

/// The state with plain sizes, since it outlives the call. A tensor whose place in its memory varies, as that of the
/// last step of a sequence does, gets memory of its own unless another one shares it.
IValue with_plain_sizes(const IValue& self) {
  std::unordered_map<const Storage*, std::unordered_set<const void*>> views;
  for_each_value(self, [&](const IValue& value) {
    if (value.is_tensor()) views[value.to_tensor().storage().get()].insert(value.identity());
  });
  return deep_copy(self, [&](const Tensor& tensor) {
    const bool is_moved = tensor.is_variable() && views.at(tensor.storage().get()).size() == 1;
    const Tensor kept =
        is_moved ? copy_as(tensor, tensor.dtype(), Geometry::contiguous(tensor.sizes()).strides) : tensor;
    Tensor plain = kept.view(kept.geometry().with({}));
    plain.set_requires_grad(tensor.requires_grad());
    return plain;
  });
}

std::vector<SizeGrid::Axis> axes_of(std::span<const VariableSize> sizes) {
  std::vector<SizeGrid::Axis> axes;
  for (const VariableSize& size : sizes) axes.push_back({"size_" + size.name, size.least, size.most});
  return axes;
}

class CallCapture {
 public:
  CallCapture(const SizedCall& call, size_t point, std::shared_ptr<SizeTape> tape) : variables_(call.sizes) {
    for (const int64_t size : call.grid.sizes_at(point))
      sizes_.push_back(tape ? SizeTape::as_extent(tape->input(sizes_.size())) : Size(size));
    transition_.graph->size_tape = std::move(tape);
    functionalizer_.forbid_region_ends();
  }

  WholeCall run(const BoundCall& call, const StateForm& state, CapturedLoops& loops) {
    for (const auto& [source, offset] : state.buffers())
      buffers_.push_back(add_input(source.dtype(), {source.sizes(), source.strides()}, {.offset = offset}));
    for (const Tensor& buffer : buffers_) functionalizer_.allow_updates(buffer);
    const IValue self = state.instantiate(buffers_);
    const IValue result = execute(call, self, loops);

    add_results(result);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor& input = inputs_[i].second.to_tensor();
      if (functionalizer_.is_written(input)) add_output(input, {i}, transition_.writes);
    }
    StateForm next((transition_.graph->size_tape ? with_plain_sizes(self) : self).to_object());
    for (const StateForm::Buffer& buffer : next.buffers()) {
      if (!is_in_place(buffer)) add_output(buffer.source, {.offset = buffer.offset}, transition_.writes);
    }
    return {std::move(transition_), std::move(inputs_), std::move(outputs_), std::move(next)};
  }

 private:
  Tensor add_input(DType dtype, Geometry geometry, Port port) {
    transition_.inputs.push_back(port);
    return capture_.bind(transition_.graph->block().add_input(IValue(Tensor::meta(dtype, std::move(geometry))).type()));
  }

  Dims sizes_of(const Tensor& example) const {
    Dims sizes = example.sizes();
    for (size_t i = 0; i < variables_.size(); ++i) {
      for (const auto& [tensor, dim] : variables_[i].dims) {
        if (tensor.identity() == example.identity()) sizes.at(dim) = sizes_[i];
      }
    }
    return sizes;
  }

  IValue stand_in(const IValue& argument, const std::string& name) {
    return deep_copy(argument, [&](const Tensor& example) {
      if (example.is_quantized()) fail(ErrorKind::Unsupported, "the argument '{}' is a quantized tensor", name);
      const Tensor input = add_input(example.dtype(), Geometry::contiguous(sizes_of(example)), {inputs_.size()});
      inputs_.emplace_back(name, input);
      Tensor handle = input.view(input.geometry());  // The model may change its sizes.
      handle.set_requires_grad(example.requires_grad());
      return handle;
    });
  }

  IValue execute(const BoundCall& call, const IValue& self, CapturedLoops& loops) {
    const Code code(call.entry->graph());
    Frame frame(code);
    frame.write(code.body.inputs[0], self);
    for (size_t i = 1; i < call.arguments.size(); ++i)
      frame.write(code.body.inputs[i], stand_in(call.arguments[i], call.entry->schema().arguments[i].name));

    const ScopedModes modes(call.model->modes_for(*call.entry));
    std::optional<Tape> tape;
    if (Modes::current().is_grad_enabled) tape.emplace();
    CapturedExecution execution(frame, capture_, loops);
    for (const Instruction& instruction : code.body.instructions) execution.execute(instruction);
    for (const IValue& kept : {self, frame.read(code.body.outputs[0])}) loops.read(kept);
    return frame.read(code.body.outputs[0]);
  }

  void add_results(const IValue& result) {
    for (const auto& [name, leaf] : flatten_result(result)) {
      if (leaf.is_none()) continue;
      const Tensor tensor = contiguous(as_tensor(name, leaf));
      if (tensor.numel() > 0) add_output(tensor, {inputs_.size() + outputs_.size()}, transition_.results);
      outputs_.emplace_back(name, Tensor::meta(tensor.dtype(), tensor.sizes()));
    }
  }

  /// Makes the present elements of the dense `tensor` go to `port`.
  void add_output(Tensor tensor, Port port, std::vector<Port>& ports) {
    const bool fills_storage = tensor.storage()->bytes() == tensor.numel() * size_of(tensor.dtype());
    if (!fills_storage || tensor.is_conj() || tensor.is_neg())
      tensor = copy_as(tensor, tensor.dtype(), tensor.strides());
    transition_.graph->block().add_output(functionalizer_.contents_of(tensor));
    ports.push_back(port);
  }

  /// Whether a buffer of the next state already has its elements.
  bool is_in_place(const StateForm::Buffer& buffer) const {
    const Tensor& source = buffer.source;
    const auto old = std::ranges::find(buffers_, source.storage(), &Tensor::storage);
    return old != buffers_.end() && !functionalizer_.needs_write_back(source) &&
           transition_.inputs[old - buffers_.begin()].offset + (source.offset() * size_of(source.dtype())) ==
               buffer.offset;
  }

  std::span<const VariableSize> variables_;
  Dims sizes_;  ///< What each of those is in this capture.
  Standalone::Transition transition_{std::make_shared<Graph>()};
  Capture capture_{transition_.graph->block()};
  Functionalizer functionalizer_{capture_};
  std::vector<Tensor> buffers_;  ///< The first inputs of the graph.
  NamedValues inputs_;
  NamedValues outputs_;
};

}  // namespace

SizedCall::SizedCall(BoundCall call, std::vector<VariableSize> sizes)
    : call(std::move(call)), sizes(std::move(sizes)), grid(axes_of(this->sizes)) {}

WholeCall capture_whole_call(const SizedCall& call, size_t point, const StateForm& state,
                             const std::shared_ptr<SizeTape>& tape) {
  return CapturedLoops::during(
      [&](CapturedLoops& loops) { return CallCapture(call, point, tape).run(call.call, state, loops); });
}

}  // namespace relight
