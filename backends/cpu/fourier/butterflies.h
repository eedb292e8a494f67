#pragma once

#include "backends/codegen/routine.h"

namespace relight::cpu {

/// The passes of a forward transform of complex `Slots`, in place and without scaling. One routine serves all lengths.
class Butterflies final : public Routine {
 public:
  explicit Butterflies(emit::Shape vector);

  struct Call {
    emit::Val numbers;  ///< They lie where the schedule says, and end up in their natural order.
    emit::Val spare;    ///< It has room for as many.
    emit::Val points;
    emit::Val schedule;  ///< It is the `fourier_schedule` of `points`.
    emit::Val roots;     ///< They are the roots of unity of `root_count`, which is a multiple of `points`.
    emit::Val root_count;
  };
  void emit_call(const Call& call) const;
  /// Where the number `index` must lie at the start.
  static emit::Val place_of(emit::Val schedule, emit::Val index);

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  emit::Shape vector_;
  std::string key_;
};

}  // namespace relight::cpu
