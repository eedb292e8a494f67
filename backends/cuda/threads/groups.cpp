#include "backends/cuda/threads/groups.h"

#include <bit>

namespace relight::cuda {
namespace {

using namespace emit;

constexpr int warps = block_threads / warp_size;

// The divisor is a power of two.
Val thread_over(int divisor) { return thread_in_block() >> std::countr_zero(static_cast<unsigned>(divisor)); }
Val thread_modulo(int divisor) { return thread_in_block() & (divisor - 1); }

}  // namespace

Teamwork::Teamwork(Groups groups)
    : groups_(groups),
      warp_(thread_over(warp_size)),
      lane_(thread_modulo(warp_size)),
      group_(groups.is_interleaved ? thread_modulo(groups.count()) : thread_over(groups.size)),
      member_(groups.is_interleaved ? thread_over(groups.count()) : thread_modulo(groups.size)) {}

Val Teamwork::slot(Val warp, Shape shape) {
  if (!slots_) slots_ = shared_memory(int64_t{warps} * groups_.count() * Shape(Element::I64).element_bytes());
  return offset(*slots_, (warp * groups_.count()) + group_, shape.element_bytes());
}

Val Teamwork::fold(Val value, const Combine& combine) {
  if (groups_.size == 1) return value;
  return map_lanes(value, value, [&](Val scalar, Val /*same*/) { return fold_scalar(scalar, combine); });
}

Val Teamwork::fold_scalar(Val value, const Combine& combine) {
  const int stride = groups_.stride();
  for (int distance = std::min(stride * groups_.size, warp_size) / 2; distance >= stride; distance /= 2)
    value = combine(value, read_in_warp(value, lane_ ^ distance));
  if (!spans_warps()) return value;

  const Shape shape = value.shape();
  when(lane_ < stride, [&] { store(value, slot(warp_, shape)); });
  synchronize_block();
  value = load(shape, slot(0, shape));
  for (int warp = 1; warp < warps; ++warp) value = combine(value, load(shape, slot(warp, shape)));
  synchronize_block();  // The slots serve again.
  return value;
}

Val Teamwork::scan_in_warp(Val value, int width, const Combine& combine) const {
  for (int distance = 1; distance < width; distance *= 2) {
    const Val joined = combine(read_in_warp(value, (lane_ - distance) & (warp_size - 1)), value);
    value = select((lane_ & (width - 1)) >= distance, joined, value);
  }
  return value;
}

Teamwork::Scanned Teamwork::scan(Val value, const Combine& combine) {
  if (groups_.size == 1) return {value, value};
  const int width = std::min(groups_.size, warp_size);
  value = scan_in_warp(value, width, combine);
  if (!spans_warps()) return {value, read_in_warp(value, lane_ | (width - 1))};

  const Shape shape = value.shape();
  when(equal(lane_, warp_size - 1), [&] { store(value, slot(warp_, shape)); });
  synchronize_block();
  const Val totals = scan_in_warp(load(shape, slot(lane_ & (warps - 1), shape)), warps, combine);
  synchronize_block();  // The slots serve again.
  const Val joined = combine(read_in_warp(totals, (warp_ - 1) & (warps - 1)), value);
  return {select(warp_ > 0, joined, value), read_in_warp(totals, warps - 1)};
}

}  // namespace relight::cuda
