#include "backends/cuda/kernels/loop_nest.h"

#include <bit>

#include "backends/cuda/kernels/vectors.h"

namespace relight::cuda {
namespace {

using Source = LoopForm::Source;

/// One thread folds a reduction of up to this many elements, unless they follow each other in memory.
constexpr int64_t short_depth = 16;
/// The smallest group that shares a row. It reads a whole sector of floats at a time.
constexpr int small_group = 8;
/// With this many points, a thread for each keeps a GPU busy.
constexpr int64_t many_points = 32768;
/// Fewer will do if their reductions are short: this many for each step.
constexpr int64_t points_per_step = 128;
/// A thread should take about this many steps along a reduction, so that they outweigh the folding of its group.
constexpr int64_t steps_per_thread = 4;
/// With up to this many steps for each thread, more launches would cost more than more blocks save.
constexpr int64_t most_steps_in_one_launch = 16;

/// The access that reaches the most elements, among those that move along the reduced dimensions if any does.
const Dims& leading_strides(const LoopForm& form) {
  const auto weight = [&](const LoopForm::Access& access) {
    int64_t elements = 1;
    for (size_t dim = 0; dim < form.sizes.size(); ++dim)
      elements *= access.strides[dim] == 0 ? 1 : int64_t{form.sizes[dim]};
    return std::pair(access.strides.back() != 0, elements);
  };
  return std::ranges::max_element(form.accesses, {}, weight)->strides;
}

/// A long reduction reads much more than it stores, so its points follow the operand and not the result.
void follow_reads(LoopForm& form, int64_t parallel_rank) {
  const Dims& strides = leading_strides(form);
  const int64_t dim = std::ranges::find(strides, 1) - strides.begin();
  if (dim >= parallel_rank) return;
  Dims order = identity_order(std::ssize(strides));
  std::rotate(order.begin() + dim, order.begin() + dim + 1, order.begin() + parallel_rank);
  form.permute(order);
}

/// Whether each gather's indices are the same for all lanes along `dim`, and move it by whole vectors.
bool gathers_vectors(const LoopForm& form, int64_t dim, int lanes) {
  std::vector<bool> varies;
  const auto is_varying = [&](int32_t node) { return node >= 0 && varies[node]; };
  for (const ExprNode& node : form.exprs.nodes) {
    if (node.op != ExprOp::Input) {
      varies.push_back(std::ranges::any_of(node.operands, is_varying));
      continue;
    }
    const Source& source = form.sources[node.index];
    const auto is_partial = [&](int64_t stride) { return stride % lanes != 0; };
    if (source.kind == Source::Kind::Gather &&
        (std::ranges::any_of(source.operands, is_varying) || std::ranges::any_of(source.indexed.strides, is_partial)))
      return false;
    varies.push_back(source.kind == Source::Kind::Reduce || form.accesses[source.access].strides[dim] != 0);
  }
  return true;
}

/// Takes four elements along `dim`, or eight of half precision, if all addresses allow it and they are at most `most`.
void choose_lanes(LoopNest& nest, int64_t dim, int64_t most) {
  const auto is_narrow = [&](const Operand& operand) {
    return operand.geometry.strides[dim] == 0 || size_of(operand.dtype) <= 2;
  };
  nest.lane_dim = dim;
  nest.lanes = 1;
  for (const int lanes : {4, 8}) {
    const auto suits = [&](const Operand& operand) { return suits_vectors(operand, dim, lanes); };
    if (lanes <= most && std::ranges::all_of(nest.operands, suits) && gathers_vectors(nest.form, dim, lanes) &&
        (lanes == 4 || std::ranges::all_of(nest.operands, is_narrow)))
      nest.lanes = lanes;
  }
}

/// The elements that a reduction folds lie side by side, so neighbouring threads share it.
void share_rows(LoopNest& nest, int64_t points, int64_t depth) {
  choose_lanes(nest, std::ssize(nest.form.sizes) - 1, depth / small_group);
  const int64_t steps = depth / nest.lanes;
  const int64_t most_for_warp = (points * emit::warp_size < many_points ? 2 : 2 * steps_per_thread) * emit::warp_size;
  nest.groups.size = steps <= steps_per_thread * small_group ? small_group : emit::warp_size;
  if (steps > most_for_warp) nest.groups.size = block_threads;
  nest.points_per_block = nest.groups.count();
}

/// The points lie side by side, so neighbouring threads take one each, and the rows of a block share their reductions.
void share_columns(LoopNest& nest, int64_t points, int64_t depth) {
  choose_lanes(nest, nest.parallel_rank - 1, points * depth >= enough_points ? points : 1);
  if (points / nest.lanes >= std::min(many_points, depth * points_per_step)) return;
  const int64_t width = nest.points().back();
  // A row of a block reads a cache line of floats.
  const auto count = static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(width, emit::warp_size / nest.lanes)));
  nest.groups = {.size = block_threads / count, .is_interleaved = true};
  nest.points_per_block = std::min<int64_t>(width, count);
}

/// Each block of a later launch folds the results of all parts, which bounds their count too.
int64_t choose_parts(const LoopNest& nest) {
  const int64_t steps = numel(nest.depth()) / nest.groups.size;
  if (nest.groups.size == 1 || steps <= most_steps_in_one_launch) return 1;
  const int64_t wanted = std::max<int64_t>(enough_blocks / nest.blocks_per_part(), 1);
  return std::min({wanted, steps / steps_per_thread, most_steps_in_one_launch * nest.groups.size});
}

}  // namespace

LoopNest::LoopNest(LoopForm loops, std::vector<Operand> accessed)
    : form(std::move(loops)), operands(std::move(accessed)), parallel_rank(form.sort_loops()) {
  const int64_t point_count = numel(points());
  const int64_t folded = numel(depth());
  if (folded > short_depth) follow_reads(form, parallel_rank);
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = operands[i].viewed({form.sizes, form.accesses[i].strides});

  const Dims& strides = leading_strides(form);
  const bool runs_across = strides[parallel_rank - 1] != 0 && strides[parallel_rank - 1] <= strides.back();
  const bool has_rows = !runs_across && folded > 1 && form.sizes.back() >= small_group;
  if (folded <= short_depth && !has_rows) {
    choose_lanes(*this, parallel_rank - 1, point_count >= enough_points ? point_count : 1);
  } else if (runs_across) {
    share_columns(*this, point_count, folded);
  } else {
    share_rows(*this, point_count, folded);
  }
  parts = choose_parts(*this);
}

Dims LoopNest::points() const {
  const Dims steps = in_vectors(form.sizes, lane_dim, lanes);
  return {steps.begin(), steps.begin() + parallel_rank};
}

Dims LoopNest::depth() const {
  const Dims steps = in_vectors(form.sizes, lane_dim, lanes);
  return {steps.begin() + parallel_rank, steps.end()};
}

}  // namespace relight::cuda
