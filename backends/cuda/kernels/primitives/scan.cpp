#include "backends/cuda/kernels/primitives/scan.h"

#include <cmath>

#include "backends/codegen/vector_math.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// One block scans a row of up to this length, since more launches would cost more than more blocks save.
constexpr int64_t longest_whole_row = 4096;
constexpr int64_t shortest_part = 1024;

Val log_add_exp(Val a, Val b) {
  const Val larger = select(a < b, b, a);
  const Val smaller = select(a < b, a, b);
  const Val sum = larger + log1p(exp(smaller - larger));
  return select(equal(intrinsic(Intrinsic::Abs, larger), HUGE_VAL) & equal(smaller, smaller), larger, sum);
}

class ScanKernel final : public ScanningKernel {
 public:
  ScanKernel(Scan scan, const Operand& rows, const Operand& result, const ScanShape& shape, const ScanPass& pass)
      : ScanningKernel("scan", shape, pass),
        scan_(structural(scan)),
        rows_(add_strided(rows)),
        result_(add_strided(result)) {}

 private:
  Val element(Val row, Val position) const override { return rows_.read({row, position}); }

  Val join(Val earlier, Val later) const override {
    if (scan_ == Scan::Sum) return earlier + later;
    if (scan_ == Scan::Product) return earlier * later;
    if (scan_ == Scan::LogSumExp) return log_add_exp(earlier, later);
    const Val is_beyond = scan_ == Scan::Max ? later >= earlier : later <= earlier;
    return select(is_beyond | ~equal(later, later), later, earlier);
  }

  void deliver(Val row, Val position, Val /*own*/, Val running) const override {
    result_.write({row, position}, running);
  }

  Scan scan_;
  Strided rows_;
  Strided result_;
};

}  // namespace

ScanShape ScanShape::of(int64_t rows, int64_t length) {
  constexpr int small_group = 8;
  if (length <= small_group) return {rows, length, length, {small_group}};
  const bool are_warps_enough = rows >= enough_blocks * Groups{warp_size}.count();
  if (length < block_threads || are_warps_enough) return {rows, length, length, {warp_size}};
  if (length <= longest_whole_row) return {rows, length, length, {block_threads}};
  const int64_t share = round_up(ceil_div(length, ceil_div(2 * enough_blocks, rows)), block_threads);
  return {rows, length, std::max(share, shortest_part), {block_threads}};
}

ScanningKernel::ScanningKernel(std::string kind, const ScanShape& shape, const ScanPass& pass)
    : Kernel(std::move(kind)),
      groups_(shape.groups.described_to(*this)),
      parts_({shape.rows, shape.parts()}, *this),
      part_count_(variable(shape.rows * shape.parts())),
      length_(variable(shape.length)),
      part_length_(variable(shape.part_length)),
      totals_(add_if_given(pass.totals)),
      carries_(add_if_given(pass.carries)) {
  set_tasks(ceil_div(part_count_.value(), groups_.count()), block_threads);
}

/// A thread beyond the end repeats the last part or element, which comes after all that count.
void ScanningKernel::emit_task(Val task, Val /*member*/) const {
  Teamwork team(groups_);
  const Val number = (task * groups_.count()) + team.group();
  const std::vector<Val> place = parts_.unravel(min(number, Val(part_count_) - 1));
  const Val row = place[0];
  const Val part = place[1];
  const Val begin = part * part_length_;
  const Val end = min(begin + part_length_, length_);

  // Where nothing is carried, this is any value of the right type.
  const Variable carry(carries_ ? carries_->read({row, max(part - 1, 0)}) : element(row, begin));
  loop(begin, end, groups_.size, [&](Val first) {
    const Val position = first + team.member();
    const Val own = element(row, min(position, end - 1));
    const Teamwork::Scanned scanned = team.scan(own, [&](Val a, Val b) { return join(a, b); });
    const Val has_carry = first > (carries_ ? Val(0) : begin);
    const auto carried = [&](Val value) { return select(has_carry, join(carry.get(), value), value); };
    const Val running = carried(scanned.running);
    carry.set(carried(scanned.total));
    if (totals_) {
      when((number < part_count_) & equal(position, end - 1), [&] { totals_->write(place, running); });
    } else {
      when((number < part_count_) & (position < end), [&] { deliver(row, position, own, running); });
    }
  });
}

void add_scan(Launches& launches, Scan scan, const Operand& rows, const Operand& result) {
  const Dims& sizes = rows.geometry.sizes;
  // The product of a later stretch could overflow where the running product does not, as after a zero.
  const bool needs_order = scan == Scan::Product && is_floating(rows.dtype);
  const ScanShape shape = needs_order ? ScanShape{sizes[0], sizes[1], sizes[1], {}} : ScanShape::of(sizes[0], sizes[1]);
  ScanPass last;
  if (shape.parts() > 1) {
    const Geometry layout = Geometry::contiguous({shape.rows, shape.parts()});
    const Operand totals = launches.scratch(rows.dtype, layout);
    last.carries = launches.scratch(rows.dtype, layout);
    launches.all.push_back(std::make_unique<ScanKernel>(scan, rows, result, shape, ScanPass{.totals = totals}));
    add_scan(launches, scan, totals, *last.carries);
  }
  launches.all.push_back(std::make_unique<ScanKernel>(scan, rows, result, shape, last));
}

}  // namespace relight::cuda
