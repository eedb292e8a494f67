#pragma once

#include <functional>
#include <vector>

#include "backends/codegen/loop_form.h"
#include "backends/codegen/routine.h"

namespace relight {

/// How values of `dtype` are held in registers: as its compute type. A complex number takes two lanes, as in memory.
emit::Element register_type(DType dtype);
/// Complex numbers in that form, and the real parts of such for 0 or the imaginary ones for 1.
emit::Val interleaved(emit::Val real, emit::Val imaginary);
emit::Val part_of(emit::Val numbers, int part);

/// Whether generated code can compute the formula, if any, of a call in a captured graph: it calls no `ScalarFunction`,
/// and what it does with complex numbers has a form in parts.
bool can_emit_formula(const JitNode& call);

/// Reads `lanes` elements that lie `stride` apart, as their compute type. With a stride of 0, the result is a scalar.
emit::Val load_elements(DType dtype, emit::Val pointer, Extent stride, int lanes, const emit::Mask& mask);
/// Reads `lanes` elements that follow each other, as their compute type.
emit::Val load_consecutive(DType dtype, emit::Val pointer, int lanes);
/// The reverse of `load_elements`, which rounds or wraps.
void store_elements(DType dtype, emit::Val value, emit::Val pointer, Extent stride, int lanes, const emit::Mask& mask);

/// Folds `b` into `a`. NaN propagates.
emit::Val combine(ReductionKind kind, emit::Val a, emit::Val b);
emit::Val emit_scalar(const Scalar& value, DType dtype);
/// Applies `node`, which is no input, constant or call, to its operands. An integer over zero gives some number.
emit::Val emit_operation(const ExprNode& node, std::span<const emit::Val> operands, bool second_may_be_nan = true);

/// An index that comes from data, checked against the size of its dimension.
struct CheckedIndex {
  /// With `wraps`, a negative `index` counts from the end.
  CheckedIndex(emit::Val index, emit::Val size, bool wraps);

  emit::Val position;
  emit::Val is_valid;
};

/// The expression of a `LoopForm`, described to a kernel. Its constants become parameters of the call.
class ElementCode {
 public:
  ElementCode(const LoopForm& form, KernelDescription& kernel);

  /// A rough number of cycles for one vector of results.
  int64_t cost() const;

 private:
  friend class ElementEmitter;

  struct IndexedDimension {
    Extent size;
    Extent stride;
  };

  const LoopForm& form_;
  std::vector<std::vector<IndexedDimension>> indexed_;  ///< The dimensions that each source gathers along.
  std::vector<Extent> constants_;                       ///< The bits of each node that is a constant.
  std::vector<bool> may_be_nan_;
  std::vector<bool> needs_no_check_;  ///< Whether a node casts to a byte a float that has been rounded and clamped.
};

/// Emits the nodes of an expression on demand, each once for as long as the loop that it was emitted in lasts.
class ElementEmitter {
 public:
  /// A set of loops, one bit each.
  using Loops = unsigned;

  /// `loops_of` says along which loops a source varies, leaving aside its operands, and `emit_source` emits it.
  ElementEmitter(const ElementCode& code, const std::function<Loops(const LoopForm::Source&)>& loops_of,
                 Loops reduction_loops, std::function<emit::Val(const LoopForm::Source&, DType)> emit_source);

  emit::Val value(int32_t node);
  Loops loops_of(int32_t node) const { return loops_[node]; }
  /// Emits now what `node` needs that does not vary along `loops`.
  void hoist(int32_t node, Loops loops);
  /// Runs `body`, which emits a loop's body with this `mask`, and then forgets the values that it emitted.
  void scoped(const emit::Mask& mask, const std::function<void()>& body);

  /// How many elements from its access a load or a gather reads. An index that is out of range reports a fault.
  emit::Val displacement(const LoopForm::Source& source);

  const emit::Mask& mask() const { return mask_; }
  /// Reports a fault if `condition` holds in a lane that counts.
  void fault_if(emit::Val condition) const;

 private:
  std::vector<int32_t> operands_of(int32_t node) const;
  emit::Val emit_node(int32_t node);

  const ElementCode& code_;
  std::function<emit::Val(const LoopForm::Source&, DType)> emit_source_;
  std::vector<Loops> loops_;
  std::vector<std::optional<emit::Val>> values_;
  emit::Mask mask_;
};

}  // namespace relight
