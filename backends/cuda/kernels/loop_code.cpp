#include "backends/cuda/kernels/loop_code.h"

#include <algorithm>

#include "runtime/fallback/reduce.h"

namespace relight::cuda {
namespace {

using namespace emit;
using Source = LoopForm::Source;

/// A thread that sums more floats than this does so in a double.
constexpr int64_t longest_float_sum = 256;
/// A window with sides up to this has them built into its code, so that its loops can be unrolled.
constexpr int64_t widest_fixed_window = 7;
constexpr ElementEmitter::Loops along_reduction = 1;

}  // namespace

LoopCode::LoopCode(Kernel& kernel, LoopNest nest, std::span<const Partials> known,
                   const std::optional<Partials>& wanted)
    : nest_(std::move(nest)),
      elements_(nest_.form, kernel),
      points_(nest_.points(), kernel),
      point_count_(kernel.variable(numel(nest_.points()))),
      points_per_block_(nest_.groups.size == 1 ? kernel.fixed(block_threads)
                                               : kernel.variable(nest_.points_per_block)) {
  for (const Operand& operand : nest_.operands) accesses_.push_back(kernel.add_strided(operand));
  nest_.groups.described_to(kernel);
  kernel.structural(nest_.lanes);
  kernel.structural(nest_.lane_dim);
  describe_depth(kernel);
  const auto describe = [&](const Partials& partials) {
    return DescribedPartials{kernel.structural(partials.node), kernel.add_strided(partials.totals)};
  };
  kernel.structural(known.size());
  std::ranges::transform(known, std::back_inserter(known_), describe);
  if (kernel.structural(wanted.has_value())) wanted_ = describe(*wanted);
}

void LoopCode::describe_depth(Kernel& kernel) {
  const Dims depth = nest_.depth();
  has_long_sums_ = kernel.structural(numel(depth) / (nest_.groups.size * nest_.parts) > longest_float_sum);
  if (nest_.groups.size == 1) {
    const bool is_window = depth.size() > 1 && std::ranges::max(depth) <= widest_fixed_window;
    for (const int64_t size : depth) loops_.push_back(is_window ? kernel.fixed(size) : kernel.variable(size));
    return;
  }
  steps_.emplace(depth, kernel);
  loops_ = {kernel.variable(numel(depth))};
  parts_ = nest_.parts == 1 ? kernel.fixed(1) : kernel.variable(nest_.parts);
  if (nest_.parts > 1) blocks_.emplace(Dims{nest_.parts, nest_.blocks_per_part()}, kernel);
}

bool LoopCode::runs_along_reduction(size_t access) const {
  const auto reduced = std::span(accesses_[access].strides).subspan(nest_.parallel_rank);
  return !std::ranges::all_of(reduced, [](Extent stride) { return stride.is(0); });
}

int64_t LoopCode::block_count() const {
  // Only one part need store a result that does not run along the reduction.
  return nest_.blocks_per_part() * (wanted_ || runs_along_reduction(0) ? nest_.parts : 1);
}

/// What one thread does. A group without a point of its own repeats the last one, and stores nothing.
class LoopCode::Emission {
 public:
  Emission(const LoopCode& code, Val block)
      : code_(code),
        nest_(code.nest_),
        form_(nest_.form),
        team_(nest_.groups),
        indices_(form_.sizes.size(), 0),
        elements_(
            code.elements_,
            [&](const Source& source) {
              return source.kind != Source::Kind::Reduce && code.runs_along_reduction(source.access) ? along_reduction
                                                                                                     : 0;
            },
            along_reduction, [this](const Source& source, DType dtype) { return emit_source(source, dtype); }) {
    const std::vector<Val> place = code.blocks_ ? code.blocks_->unravel(block) : std::vector<Val>{0, block};
    part_ = place[0];
    const Val point = (place[1] * code.points_per_block_) + team_.group();
    has_point_ = (point < code.point_count_) & (team_.group() < code.points_per_block_);
    point_ = min(point, Val(code.point_count_) - 1);
    set_indices(0, code.points_.unravel(point_));
  }

  void emit_point() {
    if (const auto& wanted = code_.wanted_) {
      const Val total = elements_.value(wanted->node);
      once([&] {
        store_elements(wanted->totals.dtype, total, partial(wanted->totals, part_), across(wanted->totals),
                       lanes_of_point(), {});
      });
      return;
    }
    const Strided& result = code_.accesses_[0];
    const auto store = [&](Val value) {
      store_elements(result.dtype, value, result.pointer(indices_), result.strides[nest_.lane_dim], nest_.lanes, {});
    };
    if (code_.runs_along_reduction(0)) {
      elements_.hoist(form_.result, along_reduction);
      when(has_point_, [&] { over_reduced([&] { store(elements_.value(form_.result)); }); });
      return;
    }
    const Val value = elements_.value(form_.result);
    once([&] { store(value); });
  }

 private:
  using Body = std::function<void()>;

  void once(const Body& body) const { when(has_point_ & equal(team_.member(), 0), body); }

  int lanes_of_point() const { return nest_.has_lanes_along_points() ? nest_.lanes : 1; }
  Val partial(const Strided& totals, Val part) const {
    return totals.pointer(std::array{point_ * lanes_of_point(), part});
  }
  /// The stride from one lane of a point to the next.
  Extent across(const Strided& totals) const { return lanes_of_point() > 1 ? totals.strides[0] : Extent(); }

  /// Sets the indices from `first` on to `steps`, which count vectors.
  void set_indices(int64_t first, std::span<const Val> steps) {
    for (int64_t i = 0; i < std::ssize(steps); ++i)
      indices_[first + i] = first + i == nest_.lane_dim ? steps[i] * nest_.lanes : steps[i];
  }

  /// Runs `body` at this thread's share of the steps along the reduced dimensions.
  void over_reduced(const Body& body) {
    const std::vector<Val> outer = indices_;
    if (nest_.groups.size == 1) {
      nested_loops(nest_.parallel_rank, body);
    } else {
      const int group = nest_.groups.size;
      loop((part_ * group) + team_.member(), code_.loops_[0], Val(code_.parts_) * group, [&](Val step) {
        set_indices(nest_.parallel_rank, code_.steps_->unravel(step));
        elements_.scoped({}, body);
      });
    }
    indices_ = outer;
  }

  void nested_loops(int64_t dim, const Body& body) {
    if (dim == std::ssize(indices_)) {
      elements_.scoped({}, body);
      return;
    }
    loop(code_.loops_[dim - nest_.parallel_rank], [&](Val index) {
      indices_[dim] = index;
      nested_loops(dim + 1, body);
    });
  }

  /// The partial results of `source`, if an earlier launch has left them.
  const Strided* known_totals(const Source& source) const {
    for (const auto& [node, totals] : code_.known_) {
      if (&form_.sources[form_.exprs.nodes[node].index] == &source) return &totals;
    }
    return nullptr;
  }

  Val emit_reduce(const Source& source, DType dtype) {
    const Strided* const totals = known_totals(source);
    const bool is_widened = code_.has_long_sums_ && source.reduction == ReductionKind::Sum && is_floating(dtype);
    const DType wide = is_widened ? DType::Double : dtype;
    const auto fold = [&](Val a, Val b) { return combine(source.reduction, a, b); };
    const Variable total(
        broadcast(emit_scalar(identity_of(source.reduction, wide), wide), totals ? lanes_of_point() : nest_.lanes));
    const auto add = [&](Val element) {
      const Val converted = convert(element, register_type(wide));
      total.set(fold(total.get(), converted));
    };
    if (totals) {
      loop(team_.member(), code_.parts_, nest_.groups.size,
           [&](Val part) { add(load_elements(dtype, partial(*totals, part), across(*totals), lanes_of_point(), {})); });
    } else {
      elements_.hoist(source.operands[0], along_reduction);
      over_reduced([&] { add(elements_.value(source.operands[0])); });
    }
    const Val own = nest_.has_lanes_along_points() ? total.get() : fold_lanes(total.get(), fold);
    return convert(team_.fold(own, fold), register_type(dtype));
  }

  Val emit_source(const Source& source, DType dtype) {
    if (source.kind == Source::Kind::Reduce) return emit_reduce(source, dtype);
    const Val displacement = elements_.displacement(source);
    const Strided& access = code_.accesses_[source.access];
    return load_elements(dtype, offset(access.pointer(indices_), displacement, size_of(dtype)),
                         access.strides[nest_.lane_dim], nest_.lanes, {});
  }

  const LoopCode& code_;
  const LoopNest& nest_;
  const LoopForm& form_;
  Teamwork team_;
  Val part_ = 0;
  Val point_ = 0;
  Val has_point_ = 0;
  std::vector<Val> indices_;  ///< An index is zero outside its dimension's loop.
  ElementEmitter elements_;
};

void LoopCode::emit_block(Val block) const { Emission(*this, block).emit_point(); }

}  // namespace relight::cuda
