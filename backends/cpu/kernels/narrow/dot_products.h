#pragma once

#include "backends/codegen/machine.h"
#include "backends/emit.h"

namespace relight::cpu {

/// Emits the dot products of narrow elements, with the best instructions that a machine has.
///
/// Each adds to every lane of `sums` the products of the elements that lie in that lane of `a` and of `b`, which are
/// vectors of I32.
class DotProducts {
 public:
  explicit DotProducts(const Machine& machine) : byte_dot_(machine.byte_dot), is_arm_(machine.is_arm()) {}

  /// Whether `of_bytes` is one instruction.
  bool has_byte_instruction() const { return byte_dot_ != ByteDot::None; }
  /// Whether `unsigned_operand` subtracts 128 from each byte, for which the caller must make up.
  bool centers_bytes() const { return byte_dot_ == ByteDot::Signed; }
  /// Words of unsigned bytes, in the form in which `of_bytes` takes them as `a`.
  emit::Val unsigned_operand(emit::Val words) const;

  /// Multiplies four bytes of an `unsigned_operand` by four signed ones.
  emit::Val of_bytes(emit::Val a, emit::Val b, emit::Val sums) const;
  /// Multiplies four unsigned bytes below 16 by four signed ones. Each half of a lane is a sum of its own, and eight
  /// calls cannot make it overflow.
  emit::Val of_nibbles(emit::Val a, emit::Val b, emit::Val sums) const;
  /// Multiplies two signed halves by two.
  emit::Val of_halves(emit::Val a, emit::Val b, emit::Val sums) const;
  /// Multiplies two bfloat16 by two. It needs a machine that `multiplies_bfloat16`.
  emit::Val of_bfloat16(emit::Val a, emit::Val b, emit::Val sums) const;

 private:
  ByteDot byte_dot_;
  bool is_arm_;
};

}  // namespace relight::cpu
