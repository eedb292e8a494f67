#pragma once

#include "backends/cpu/fourier/butterflies.h"

namespace relight::cpu {

/// Does what `Butterflies` does for a count of numbers that has a large prime factor, by Bluestein's algorithm.
class ChirpTransform final : public Routine {
 public:
  explicit ChirpTransform(emit::Shape vector);

  /// `call` describes the transform of the `fourier_period` of `count`, of which only that many numbers are given. Its
  /// roots are followed by the rest of the `fourier_factors`.
  void emit_call(const Butterflies::Call& call, emit::Val count) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;
  std::vector<const Routine*> callees() const override { return {&butterflies_}; }

 private:
  emit::Shape vector_;
  Butterflies butterflies_;
  std::string key_;
};

}  // namespace relight::cpu
