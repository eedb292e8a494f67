#include "backends/cpu/kernels/narrow/row_rounder.h"

#include <array>
#include <bit>
#include <cmath>

namespace relight::cpu {
namespace {

using namespace emit;

enum RounderArgument : uint8_t { Records, Rows, Stride, RowCount, Depth, Factors };

/// The largest magnitude, or NaN if there is one. The bits of magnitudes are in that order.
Val peak_of(Val floats) {
  return bit_cast(fold_lanes(bit_cast(intrinsic(Intrinsic::Abs, floats), Element::I32), max), Element::F32);
}

/// Unlike a conversion, this gives some integer for NaN too.
Val nearest_integers(Val small_floats) {
  constexpr float last_bit_is_one = 0x1.8p23F;
  return bit_cast(small_floats + double{last_bit_is_one}, Element::I32) - std::bit_cast<int32_t>(last_bit_is_one);
}

void emit_record(Val record, Val group) {
  const Val peak = peak_of(group);
  const Val steps = nearest_integers(group * select(peak < double{least_rounded}, 0.0, highest_step / peak));
  store(convert(steps, Element::I8), record);
  store(select(peak < HUGE_VAL, peak / highest_step, double{NAN}), offset(record, RowRounder::scale_offset, 1));
  store(fold_lanes(steps, [](Val a, Val b) { return a + b; }) * -RoundedGroup::byte_zero,
        offset(record, RowRounder::correction_offset, 1));
}

}  // namespace

RowRounder::RowRounder(bool has_factors)
    : has_factors_(has_factors), key_(has_factors ? "round_rows_with_factors" : "round_rows") {}

void RowRounder::emit_call(Val records, Val rows, Val stride, Val count, Val depth, Val factors) const {
  call(key_, {records, rows, stride, count, depth, factors});
}

void RowRounder::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_, std::array{Pointer, Pointer, I64, I64, I64, Pointer});
  loop(argument(RowCount), [&](Val row) {
    const Val elements = offset(argument(Rows), row * argument(Stride), size_of(DType::Float));
    const Variable record(offset(argument(Records), row, record_bytes));
    vector_loop(0, argument(Depth), rounding_group, false, [&](Val first, const Mask& mask) {
      const auto group_of = [&](Val floats) {
        return load({F32, rounding_group}, offset(floats, first, size_of(DType::Float)), mask);
      };
      const Val group = group_of(elements);
      emit_record(record.get(), has_factors_ ? group * group_of(argument(Factors)) : group);
      record.set(offset(record.get(), argument(RowCount), record_bytes));
    });
  });
  function.finish();
}

}  // namespace relight::cpu
