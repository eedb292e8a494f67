#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/weight_types.h"
#include "ir/graph/module.h"
#include "runtime/dispatch/modes.h"

namespace relight {

/// What `Options::precision` asks for: a name, which may be followed by exceptions, as in `int4,head=f32`.
class PrecisionRequest {
 public:
  /// Throws an `Error` that says what is wrong with `text`.
  explicit PrecisionRequest(std::string_view text);

  /// What both operands of a product may be rounded to.
  Precision operands() const { return operands_; }
  /// Whether it asks to round any weights in groups.
  bool rounds_weights() const { return weights_ != WeightType::Unchanged || !exceptions_.empty(); }
  /// Finds the layers of the exceptions. Throws an `ErrorKind::Usage` error for one that `module` lacks.
  WeightTypes weight_types(const Module& module) const;

 private:
  struct Exception {
    std::string layer;
    WeightType type;
  };

  Precision operands_ = Precision::Float;
  WeightType weights_ = WeightType::Unchanged;
  std::vector<Exception> exceptions_;
};

}  // namespace relight
