#pragma once

#include "runtime/dispatch/operator.h"

/// What the definitions of operators see of autograd.
namespace relight {

/// A call as the tape remembers it. A tensor argument that was about to be written has been replaced by a copy.
struct SavedCall {
  /// Whether PyTorch would refuse to differentiate a call after a write to one of its tensors.
  enum class Guard : uint8_t { None, Intact, Broken };

  const Operator* op;
  std::vector<IValue> arguments;
  std::vector<Guard> guards;  ///< There is one for each argument.
  Guard result_guard = Guard::None;
  std::weak_ptr<Storage> result_storage;
};

/// The question that a derivative rule answers: given the gradient of one result of a call, what is that of one
/// operand?
///
///     library.opaque("lab::cube(Tensor x) -> Tensor", cube_shape, cube).derivative([](const Backward& call) {
///       return call.gradient * call.tensor(0) * call.tensor(0) * 3;
///     });
///
/// A rule calls operators, as a composite does, so it compiles and has derivatives of its own. Its answer may have any
/// floating type, and any sizes that broadcast with the operand's: it is summed and converted to fit.
class Backward {
 public:
  Backward(const SavedCall& call, size_t operand, size_t item, size_t result, Tensor gradient)
      : operand(operand), item(item), result(result), gradient(std::move(gradient)), call_(call) {}

  const Operator& op() const { return *call_.op; }
  /// For the arguments that are no tensors, and for the sizes of those that are.
  Args arguments() const { return call_.arguments; }
  const IValue& operator[](size_t argument) const { return call_.arguments[argument]; }
  /// An argument whose elements the rule needs. Throws if the model has written to it since the call.
  const Tensor& tensor(size_t argument) const;
  /// What the call returned. It is computed again, which a plan merges with the first time.
  IValue results() const { return op().call(arguments()); }

  size_t operand;  ///< The argument whose gradient is asked for.
  size_t item;     ///< Which of its tensors, if it is a list.
  size_t result;   ///< The result that `gradient` belongs to.
  Tensor gradient;

 private:
  const SavedCall& call_;
};

/// Applies the operator's rule, or differentiates its formula. Throws if it has neither.
Tensor differentiate(const Backward& call);

/// The same elements, without their history.
Tensor detach(const Tensor& self);

/// Whether what is computed from `self` now may be differentiated. A composite can then take a way that is slower, but
/// has the gradient that PyTorch gives.
bool needs_gradient(const Tensor& self);

}  // namespace relight
