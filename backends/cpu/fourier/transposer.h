#pragma once

#include "backends/codegen/routine.h"

namespace relight::cpu {

/// Moves elements between as many rows as a vector has lanes, and an array of vectors that has a row in each lane.
class Transposer final : public Routine {
 public:
  explicit Transposer(emit::Shape vector);

  /// Reads `count` elements from each address that `row` gives. It writes zeros up to a multiple of the lanes.
  void emit_from_rows(const std::function<emit::Val(emit::Val)>& row, emit::Val count, emit::Val vectors) const;
  /// Writes rows that start `stride` elements apart. It rounds `count` up to a multiple of the lanes.
  void emit_to_rows(emit::Val vectors, emit::Val count, emit::Val rows, emit::Val stride) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  /// An array of the addresses that `row` gives.
  emit::Val emit_addresses(const std::function<emit::Val(emit::Val)>& row) const;

  emit::Shape vector_;
  std::string key_;
};

}  // namespace relight::cpu
