#include <algorithm>

#include "ir/values/parts.h"
#include "runtime/keys/autograd/reverse.h"
#include "runtime/ops/functional.h"

/// The operators through which a model asks for gradients.
namespace relight {
namespace {

bool has_history(const Tensor& self) { return Tape::current() && Tape::current()->has_history(self); }
bool requires_grad(const Tensor& self) { return self.requires_grad() || has_history(self); }

Tensor set_requires_grad(const Tensor& self, bool is_required) {
  check(!is_required || !is_integral(self.dtype()),
        "only Tensors of floating point and complex dtype can require gradients");
  check(is_required || !has_history(self), "you can only change requires_grad flags of leaf variables; use detach()");
  if (!has_history(self)) self.set_requires_grad(is_required);
  return self;
}

Objective objective_of(const Tensors& outputs, const std::optional<Tensors>& seeds, bool creates_graph,
                       bool may_be_constant = false) {
  Objective objective{outputs, seeds && !seeds->empty() ? *seeds : Tensors(outputs.size()), creates_graph};
  check(objective.seeds.size() == outputs.size(), "got {} tensors and {} gradients", outputs.size(),
        objective.seeds.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& seed = objective.seeds[i];
    check(may_be_constant || requires_grad(outputs[i]), "output {} depends on nothing that requires a gradient", i);
    if (seed.defined()) {
      check(seed.sizes() == outputs[i].sizes(), "Mismatch in shape: gradient {} is {}, but its output is {}", i, seed,
            outputs[i]);
    } else {
      check(outputs[i].numel() == 1, "an output with several elements needs a gradient to start from");
    }
  }
  return objective;
}

IValue grad(const Tensors& outputs, const Tensors& inputs, const std::optional<Tensors>& seeds,
            const IValue& /*retain_graph*/, bool creates_graph, bool allows_unused) {
  for (const Tensor& input : inputs) {
    if (!has_strides(input))
      fail(ErrorKind::Unsupported, "no gradient can be taken with respect to a {} tensor; ask for that of its values",
           input.parts()->kind);
  }
  // An output that comes from frozen weights alone has no history here, although it has in PyTorch.
  const Tensors gradients =
      gradients_of(asked_tape(), objective_of(outputs, seeds, creates_graph, allows_unused), inputs);
  check(allows_unused || std::ranges::all_of(gradients, &Tensor::defined),
        "the outputs do not depend on a tensor that the gradient is asked for; allow_unused=True accepts that");
  return IValue::list(Type::optional(Type::of(TypeKind::Tensor)), {gradients.begin(), gradients.end()});
}

void backward(const Tensors& outputs, const std::optional<Tensors>& seeds, const IValue& /*retain_graph*/,
              bool creates_graph) {
  accumulate_gradients(asked_tape(), objective_of(outputs, seeds, creates_graph));
}

void define_marks(Library& library) {
  library.view("aten::detach(Tensor(a) self) -> Tensor(a)", detach).also("aten::data").also("prim::data");
  library.builtin("aten::detach_(Tensor(a!) self) -> Tensor(a!)", [](const Tensor& self) {
    self.set_requires_grad(false);
    self.start_lineage();
    return self;
  });
  library.builtin("prim::requires_grad(Tensor a) -> bool", requires_grad);
  library.builtin("aten::is_leaf(Tensor self) -> bool", [](const Tensor& self) { return !has_history(self); });
  library.builtin("aten::requires_grad_(Tensor(a!) self, bool requires_grad=True) -> Tensor(a!)", set_requires_grad);
}

const Family family("gradients", [](Library& library) {
  define_marks(library);
  const std::string options = "bool? retain_graph=None, bool create_graph=False";
  library
      .builtin("aten::grad(Tensor[] outputs, Tensor[] inputs, Tensor?[]? grad_outputs=None, " + options +
                   ", bool allow_unused=False) -> Tensor?[]",
               grad)
      .reads_history();
  library
      .builtin("aten::backward.TensorList(Tensor[] tensors, Tensor?[]? grad_tensors=None, " + options + ") -> ()",
               backward)
      .reads_history();
  library
      .builtin("aten::backward(Tensor self, Tensor? gradient=None, " + options + ") -> ()",
               [](const Tensor& self, const Tensor& seed, const IValue& retain_graph, bool creates_graph) {
                 backward({self}, Tensors{seed}, retain_graph, creates_graph);
               })
      .reads_history();
  library
      .builtin("prim::grad(Tensor a) -> Tensor(*)",
               [](const Tensor& self) {
                 Tensor gradient = stored_gradient(asked_tape(), self);
                 check(gradient.defined(), "the tensor has no .grad: no backward() of this call has reached it");
                 return gradient;
               })
      .reads_history();
  library
      .builtin("aten::retain_grad(Tensor(a!) self) -> ()",
               [](const Tensor& self) {
                 const std::shared_ptr<Version> version = asked_tape().read(self).version;
                 check(version != nullptr, "the tensor requires no gradient, so none can be kept");
                 version->keeps_gradient = true;
               })
      .reads_history();
});

}  // namespace
}  // namespace relight
