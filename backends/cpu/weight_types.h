#pragma once

#include <unordered_map>

#include "ir/values/tensor.h"

namespace relight {

/// What the frozen weights of a product are rounded to, on request.
enum class WeightType : uint8_t { Unchanged, Int8, Int4 };

/// The type of each of a model's weights.
struct WeightTypes {
  WeightType of(const Tensor& weight) const {
    const auto exception = exceptions.find(weight.storage().get());
    return exception == exceptions.end() ? usual : exception->second;
  }

  WeightType usual = WeightType::Unchanged;
  std::unordered_map<const Storage*, WeightType> exceptions;
};

}  // namespace relight
