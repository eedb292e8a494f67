#pragma once

#include <optional>
#include <string>

#include "ir/values/ivalue.h"

namespace relight {

/// An element may differ by the tolerance times the sum of its own size and its tensor's typical size, which allows for
/// cancellation. Without one, it is 5e-4 for float, 1e-8 for double, 1e-2 for half and 4e-2 for bfloat16.
using Tolerance = std::optional<double>;

/// The first difference, as in `result[1]: 3 of 10 elements differ; at [2] it is 0.5, not 0.25`, where `name` is
/// `result`. Types, sizes, integers and text must be equal. NaN equals NaN.
std::optional<std::string> find_difference(const IValue& actual, const IValue& expected, const std::string& name,
                                           Tolerance tolerance = {});

/// How far a tensor is from what it should be.
struct Deviation {
  double largest = 0;   ///< The largest difference in one element.
  double relative = 0;  ///< The norm of the difference over that of the expected tensor.
  double cosine = 1;
};

/// Compares real tensors of equal sizes. Elements that are equally infinite or NaN in both do not count.
Deviation measure_deviation(const Tensor& actual, const Tensor& expected);

}  // namespace relight
