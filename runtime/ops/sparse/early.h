#pragma once

#include <functional>

#include "runtime/ops/functional.h"

namespace relight {

/// What `make` gives for `inputs`, a tensor whose length is `count`. If those are known under capture, so is the
/// result.
///
/// Capture leaves a result that is larger than its operands to the plan. But all that follows from the structure of a
/// sparse weight would then be found again in each call, by sorting.
Tensor early_if_known(const Tensors& inputs, Size count, const std::function<Tensor(const Tensors&)>& make);

}  // namespace relight
