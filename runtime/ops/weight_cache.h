#pragma once

#include <functional>
#include <string>

#include "ir/values/tensor.h"

namespace relight {

/// Makes another form of a constant tensor.
using WeightConverter = std::function<Tensor(const Tensor&)>;

/// Gives what `convert` makes of the weight `source`. It may remember that under the name `format`.
using WeightCache =
    std::function<Tensor(const Tensor& source, const std::string& format, const WeightConverter& convert)>;

}  // namespace relight
