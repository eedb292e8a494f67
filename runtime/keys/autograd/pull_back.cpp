#include "runtime/autograd/pull_back.h"

#include "runtime/keys/autograd/reverse.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

bool is_recording() {
  return Tape::current() && Modes::current().is_grad_enabled &&
         LocalKeys::current().has(DispatchKey::AutogradFunctionality);
}

/// A copy of `input` that the tape follows, and that nothing else has read.
Tensor variable_for(Tape& tape, const Tensor& input, bool keeps_history) {
  check(is_floating(input.dtype()), "only floating-point tensors have gradients, but this is {}", input);
  Tensor variable = clone(keeps_history ? input : detach(input));
  if (!tape.has_history(variable)) variable.set_requires_grad(true);
  tape.read(variable);  // Composites take views without the dispatcher, so the tape must know it beforehand.
  return variable;
}

}  // namespace

Tensors pull_back(Tensors inputs, const std::vector<bool>& wanted, const Tensors& seeds,
                  const std::function<Tensors(const Tensors&)>& function) {
  check(wanted.size() == inputs.size(), "the mask of results must have {} entries, but has {}", inputs.size(),
        wanted.size());
  Objective objective{.creates_graph = is_recording()};
  std::optional<Tape> own_tape;
  Tape& tape = objective.creates_graph ? *Tape::current() : own_tape.emplace();
  const GradientMode enabled(true);

  Tensors variables;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!wanted[i]) continue;
    check(inputs[i].defined(), "a gradient is asked of an argument that is None");
    inputs[i] = variables.emplace_back(variable_for(tape, inputs[i], objective.creates_graph));
  }
  const Tensors outputs = function(inputs);
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (!seeds[i].defined()) continue;
    check(seeds[i].sizes() == outputs[i].sizes(), "the gradient is {}, but the result that it belongs to is {}",
          seeds[i], outputs[i]);
    objective.outputs.push_back(outputs[i]);
    objective.seeds.push_back(seeds[i]);
  }

  const Tensors found = gradients_of(tape, objective, variables);
  Tensors gradients(inputs.size());
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (!wanted[i]) continue;
    const Tensor& gradient = found[next++];
    gradients[i] = gradient.defined() ? gradient : full(layout_for(inputs[i]), 0, inputs[i].dtype());
  }
  return gradients;
}

Tensor pull_back(const Tensor& input, const Tensor& seed, const std::function<Tensor(const Tensor&)>& function) {
  return pull_back({input}, {true}, {seed}, [&](const Tensors& inputs) { return Tensors{function(inputs[0])}; })[0];
}

}  // namespace relight
