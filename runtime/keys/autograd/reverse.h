#pragma once

#include "runtime/keys/autograd/tape.h"

/// Reverse mode: walks a tape from its end, and applies each call's derivative.
namespace relight {

/// What is differentiated: the sum of each output times its seed.
struct Objective {
  std::vector<Tensor> outputs;
  std::vector<Tensor> seeds;  ///< An undefined seed stands for ones.
  /// Whether the gradients get a history of their own, for higher derivatives.
  bool creates_graph = false;
};

/// A fresh gradient for each of `inputs`, or an undefined tensor for one that no output was made from.
std::vector<Tensor> gradients_of(Tape& tape, const Objective& objective, const std::vector<Tensor>& inputs);

/// Adds to the `.grad` of each leaf, and of each tensor that retains its gradient.
void accumulate_gradients(Tape& tape, const Objective& objective);

/// The `.grad` of `tensor`, or an undefined tensor.
Tensor stored_gradient(Tape& tape, const Tensor& tensor);

}  // namespace relight
