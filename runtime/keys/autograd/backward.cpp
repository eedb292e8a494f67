#include "runtime/autograd/backward.h"

#include "runtime/keys/autograd/formula_derivative.h"
#include "runtime/keys/autograd/tape.h"

namespace relight {
namespace {

void check_unwritten(SavedCall::Guard guard, const Operator& op, std::string_view what) {
  check(guard != SavedCall::Guard::Broken,
        "the gradient needs a tensor that has since been written in place: the {} of {}; "
        "write to a clone of it instead",
        what, op.schema.name);
}

}  // namespace

const Tensor& Backward::tensor(size_t argument) const {
  check_unwritten(call_.guards[argument], op(), "operand");
  check_unwritten(call_.result_guard, op(), "result");
  return call_.arguments[argument].to_tensor();
}

Tensor differentiate(const Backward& call) {
  const Operator& op = call.op();
  if (op.derivative) return op.derivative(call);
  if (op.formula) return differentiate_formula(call);
  fail(ErrorKind::Unsupported, "the derivative of {} is not implemented", op.schema.full_name());
}

Tensor detach(const Tensor& self) {
  Tensor alias = self.view(self.geometry());
  alias.start_lineage();
  return alias;
}

bool needs_gradient(const Tensor& self) {
  const Tape* tape = Tape::current();
  return tape && Modes::current().is_grad_enabled && tape->follows(self);
}

}  // namespace relight
