#pragma once

#include "backends/codegen/routine.h"
#include "runtime/ops/quantized/rounded_products.h"

namespace relight::cpu {

/// Rounds the rows of a rounded product's left operand, while its kernel runs.
///
/// Each group of a row becomes a *record*. The records of all rows for one group lie together, so a tile reaches those
/// of its rows through one pointer.
class RowRounder final : public Routine {
 public:
  // A record starts with the steps, as signed bytes. These follow.
  static constexpr int64_t scale_offset = rounding_group;
  /// An I32 that cancels what the zero of unsigned weights adds to a sum of products with the steps.
  static constexpr int64_t correction_offset = scale_offset + 4;
  static constexpr int64_t record_bytes = correction_offset + 4;

  explicit RowRounder(bool has_factors);

  /// Writes the records of `count` rows of floats that lie `stride` apart. Without factors, that pointer is not used.
  void emit_call(emit::Val records, emit::Val rows, emit::Val stride, emit::Val count, emit::Val depth,
                 emit::Val factors) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  bool has_factors_;
  std::string key_;
};

}  // namespace relight::cpu
