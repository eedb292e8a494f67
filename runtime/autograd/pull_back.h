#pragma once

#include <functional>
#include <vector>

#include "ir/values/tensor.h"

/// Differentiation within a composite, from which PyTorch's `*_backward` operators are made.
namespace relight {

/// The gradients that `inputs` get when the results of `function(inputs)` have the gradients `seeds`.
///
/// An undefined seed stands for zeros. Each gradient is fresh and laid out like its input, or undefined if it is not
/// `wanted`. It needs no tape, but continues one that is recording, so the gradients can be differentiated in turn.
/// `function` does run; a plan drops what the gradients do not need of it.
std::vector<Tensor> pull_back(std::vector<Tensor> inputs, const std::vector<bool>& wanted,
                              const std::vector<Tensor>& seeds,
                              const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& function);

/// The same for a function of one tensor.
Tensor pull_back(const Tensor& input, const Tensor& seed, const std::function<Tensor(const Tensor&)>& function);

}  // namespace relight
