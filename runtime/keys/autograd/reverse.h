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

/// The elements whose gradient is asked for.
struct Place {
  Version::Read read;  ///< Without a version, it gets no gradient.
  Tensor view;         ///< If it is defined, only what was read through it counts.
};

/// Where a backward pass starts.
struct Seed {
  Version::Read read;
  Tensor gradient;
  bool counts_there = true;  ///< Whether it is part of the gradient of a place in the same version.
};

/// This thread's tape, after `Tape::ask`. Throws an `ErrorKind::Usage` error if there is none.
Tape& asked_tape();

/// A fresh gradient for each of `places`, or an undefined tensor for one that no seed reaches. One that is
/// known to be zero is a zero tensor.
std::vector<Tensor> gradients_at(Tape& tape, const std::vector<Seed>& seeds, const std::vector<Place>& places,
                                 bool creates_graph);

/// A fresh gradient for each of `inputs`, or an undefined tensor for one that no output was made from.
std::vector<Tensor> gradients_of(Tape& tape, const Objective& objective, const std::vector<Tensor>& inputs);

/// Adds to the `.grad` of each leaf, and of each tensor that retains its gradient.
void accumulate_gradients(Tape& tape, const Objective& objective);

/// The `.grad` of `tensor`, or an undefined tensor.
Tensor stored_gradient(Tape& tape, const Tensor& tensor);

}  // namespace relight
