#pragma once

#include "backends/cpu/fourier/chirp_transform.h"
#include "runtime/ops/linalg/fourier.h"

namespace relight::cpu {

/// How many complex numbers a transform works on. A real signal of even length is taken as half as many.
Size complex_points(Size length, RealSide side);

/// Transforms `Slots` that hold a signal in each lane. One routine serves all lengths and both directions.
///
/// No lane meets another, so a loud signal or a NaN stays out of its neighbours.
class BlockTransform final : public Routine {
 public:
  BlockTransform(emit::Shape vector, RealSide side);

  /// Both arrays need room for one more than `period` numbers.
  struct Call {
    emit::Val signals;  ///< It holds all that `relight::fft` reads, and gets the result.
    emit::Val spare;
    emit::Val length;
    emit::Val points;    ///< They are the `complex_points` of `length`.
    emit::Val period;    ///< It is the `fourier_period` of `points`.
    emit::Val schedule;  ///< It is the `fourier_schedule` of `period`.
    emit::Val roots;     ///< They are the `fourier_factors`.
    emit::Val sign;      ///< It is -1 for the inverse, and else 1. It has the type of the elements, as has `scale`.
    emit::Val scale;
  };
  void emit_call(const Call& call) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;
  std::vector<const Routine*> callees() const override { return {&butterflies_, &chirp_}; }

 private:
  emit::Shape vector_;
  RealSide side_;
  Butterflies butterflies_;
  ChirpTransform chirp_;
  std::string key_;
};

}  // namespace relight::cpu
