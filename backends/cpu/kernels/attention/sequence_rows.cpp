#include "backends/cpu/kernels/attention/sequence_rows.h"

namespace relight::cpu {

using namespace emit;

Rows Rows::block(Val index, Val most) const {
  const Val blocks = max((count + most - 1) / most, 1);
  const auto [start, length] = even_share(index, blocks, count);
  return {first + start, select(index < blocks, length, 0)};
}

SequenceRows::SequenceRows(Value* offsets, Extent rows, Size longest, KernelCode& kernel)
    : offsets_(kernel.add_operand({offsets})),
      stride_(kernel.variable(offsets->type()->geometry().strides[0])),
      sequences_(kernel.variable(offsets->type()->geometry().sizes[0] - 1)),
      rows_(rows),
      longest_(kernel.variable(longest)) {}

Rows SequenceRows::emit(Val sequence) const {
  const auto offset_of = [&](Val index) {
    return load(Element::I64, offset(KernelCode::operand_pointer(offsets_), index * stride_, sizeof(int64_t)));
  };
  const Val first = offset_of(sequence);
  const Val end = offset_of(sequence + 1);
  const Val are_covered = equal(offset_of(0), 0) & equal(offset_of(sequences_), rows_);
  const Val is_valid = are_covered & (first >= 0) & (first <= end) & (end <= rows_) & (end - first <= longest_);
  report_fault(~is_valid);
  return {select(is_valid, first, 0), select(is_valid, end - first, 0)};
}

}  // namespace relight::cpu
