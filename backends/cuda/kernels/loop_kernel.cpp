#include "backends/cuda/kernels/loop_kernel.h"

#include <algorithm>

#include "backends/codegen/element_code.h"
#include "backends/cuda/kernels/kernel.h"
#include "runtime/fallback/reduce.h"

namespace relight::cuda {
namespace {

using namespace emit;
using Source = LoopForm::Source;

constexpr int vector_lanes = 4;
/// About this many threads keep a GPU busy.
constexpr int64_t enough_threads = 16384;
/// One thread folds a reduction of up to this many elements, however they lie.
constexpr int64_t short_depth = 16;
/// A thread that sums more floats than this does so in a double.
constexpr int64_t longest_float_sum = 256;
constexpr ElementEmitter::Loops along_reduction = 1;

/// The space as `[parallel..., reduced...]`, and how threads share it.
struct Nest {
  int64_t parallel_rank;
  int64_t points;
  int64_t depth;
  int group;
  /// The last reduced dimension if a group shares those, and else the last parallel one.
  int64_t lane_dim;
};

Nest arrange(LoopForm& form) {
  Nest nest{.parallel_rank = form.sort_loops()};
  nest.points = numel(Dims(form.sizes.begin(), form.sizes.begin() + nest.parallel_rank));
  nest.depth = numel(Dims(form.sizes.begin() + nest.parallel_rank, form.sizes.end()));
  const bool runs_across = std::ranges::all_of(form.accesses, [&](const LoopForm::Access& access) {
    return access.strides.back() == 0 || access.strides[nest.parallel_rank - 1] <= 1;
  });
  const bool suits_one_thread = nest.depth <= short_depth || (runs_across && nest.points >= enough_threads);
  const bool needs_block = nest.depth > int64_t{vector_lanes} * block_threads;
  nest.group = suits_one_thread ? 1 : (needs_block ? block_threads : warp_size);
  nest.lane_dim = (nest.group == 1 ? nest.parallel_rank : std::ssize(form.sizes)) - 1;
  return nest;
}

/// Whether each vector that starts at a multiple of `vector_lanes` along `dim` is one number, or lies aligned.
bool suits_vectors(const Operand& operand, int64_t dim) {
  const Dims& strides = operand.geometry.strides;
  const auto is_aligned = [&](int64_t other) { return other == dim || strides[other] % vector_lanes == 0; };
  return strides[dim] == 0 ||
         (strides[dim] == 1 && std::ranges::all_of(identity_order(std::ssize(strides)), is_aligned) &&
          operand.alignment() >= std::min(base_alignment, vector_lanes * size_of(operand.dtype)));
}

bool has_gather(const LoopForm& form) {
  return std::ranges::count(form.sources, Source::Kind::Gather, &Source::kind) > 0;
}

class LoopKernel final : public Kernel {
 public:
  /// `operands` has one for each access, whose strides it need not have.
  LoopKernel(LoopForm form, std::vector<Operand> operands)
      : Kernel("loop"), form_(std::move(form)), nest_(arrange(form_)), elements_(form_, *this) {
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] = operands[i].viewed({form_.sizes, form_.accesses[i].strides});
      accesses_.push_back(add_strided(operands[i]));
    }
    lanes_ = structural(choose_lanes(operands));
    structural(nest_.parallel_rank);
    Dims steps = form_.sizes;
    steps[nest_.lane_dim] /= lanes_;
    steps_ = variables(steps);
    const int64_t depth = nest_.group == 1 ? nest_.depth : nest_.depth / lanes_;
    depth_ = variable(depth);
    has_long_sums_ = structural(depth / nest_.group > longest_float_sum);
    set_tasks(numel(steps) / depth, nest_.group);
  }

  bool can_fault() const override {
    return has_gather(form_) || std::ranges::any_of(form_.exprs.nodes, [](const ExprNode& node) {
             return (node.op == ExprOp::Div || node.op == ExprOp::Rem) && !is_floating(node.dtype);
           });
  }

 private:
  class Emission;

  int choose_lanes(const std::vector<Operand>& operands) const {
    const bool leaves_enough =
        nest_.group == 1 ? nest_.points >= enough_threads : nest_.depth >= int64_t{vector_lanes} * nest_.group;
    const auto suits = [&](const Operand& operand) { return suits_vectors(operand, nest_.lane_dim); };
    return leaves_enough && form_.sizes[nest_.lane_dim] % vector_lanes == 0 && !has_gather(form_) &&
                   std::ranges::all_of(operands, suits)
               ? vector_lanes
               : 1;
  }

  void emit_task(Val task, Val member) const override;

  LoopForm form_;
  Nest nest_;
  ElementCode elements_;
  std::vector<Strided> accesses_;
  int lanes_;
  std::vector<Extent> steps_;  ///< The sizes, in vectors.
  Extent depth_;               ///< It counts vectors too.
  bool has_long_sums_;
};

/// What one thread does for one point of the parallel dimensions.
class LoopKernel::Emission {
 public:
  Emission(const LoopKernel& kernel, Val task, Val member)
      : kernel_(kernel),
        form_(kernel.form_),
        nest_(kernel.nest_),
        member_(member),
        indices_(kernel.steps_.size(), 0),
        elements_(
            kernel.elements_,
            [&](const Source& source) { return source.kind == Source::Kind::Reduce ? 0 : loops_of(source.access); },
            along_reduction, [this](const Source& source, DType dtype) { return emit_source(source, dtype); }) {
    set_indices(0, nest_.parallel_rank, task);
  }

  void emit_point() {
    const Strided& result = kernel_.accesses_[0];
    const auto store = [&](Val value) {
      store_elements(result.dtype, value, result.pointer(indices_), result.strides[nest_.lane_dim], kernel_.lanes_, {});
    };
    if (loops_of(0) == along_reduction) {
      elements_.hoist(form_.result, along_reduction);
      over_reduced([&] { store(elements_.value(form_.result)); });
      return;
    }
    const Val value = elements_.value(form_.result);
    when(equal(member_, 0), [&] { store(value); });
  }

 private:
  using Body = std::function<void()>;

  ElementEmitter::Loops loops_of(size_t access) const {
    const auto reduced = std::span(kernel_.accesses_[access].strides).subspan(nest_.parallel_rank);
    return std::ranges::all_of(reduced, [](Extent stride) { return stride.is(0); }) ? 0 : along_reduction;
  }

  /// Spreads `step`, which counts vectors, over the dimensions from `begin` to `end`.
  void set_indices(int64_t begin, int64_t end, Val step) {
    std::ranges::copy(unravel(step, std::span(kernel_.steps_).subspan(begin, end - begin)), indices_.begin() + begin);
    if (nest_.lane_dim == end - 1) indices_[end - 1] = indices_[end - 1] * kernel_.lanes_;
  }

  /// Runs `body` at this thread's share of the points of the reduced dimensions.
  void over_reduced(const Body& body) {
    const std::vector<Val> outer = indices_;
    if (nest_.group == 1) {
      nested_loops(nest_.parallel_rank, body);
    } else {
      loop(member_, kernel_.depth_, nest_.group, [&](Val step) {
        set_indices(nest_.parallel_rank, std::ssize(indices_), step);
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
    loop(kernel_.steps_[dim], [&](Val index) {
      indices_[dim] = index;
      nested_loops(dim + 1, body);
    });
  }

  Val emit_reduce(const Source& source, DType dtype) {
    const int32_t operand = source.operands[0];
    elements_.hoist(operand, along_reduction);
    const bool is_widened = kernel_.has_long_sums_ && source.reduction == ReductionKind::Sum && is_floating(dtype);
    const DType wide = is_widened ? DType::Double : dtype;
    const auto fold = [&](Val a, Val b) { return combine(source.reduction, a, b); };
    const Variable total(broadcast(emit_scalar(identity_of(source.reduction, wide), wide), kernel_.lanes_));
    over_reduced([&] {
      const Val element = convert(elements_.value(operand), register_type(wide));
      total.set(fold(total.get(), element));
    });
    const Val result = nest_.group == 1 ? total.get() : fold_group(fold_lanes(total.get(), fold), nest_.group, fold);
    return convert(result, register_type(dtype));
  }

  Val emit_source(const Source& source, DType dtype) {
    if (source.kind == Source::Kind::Reduce) return emit_reduce(source, dtype);
    const Val displacement = elements_.displacement(source);
    const Strided& access = kernel_.accesses_[source.access];
    return load_elements(dtype, offset(access.pointer(indices_), displacement, size_of(dtype)),
                         access.strides[nest_.lane_dim], kernel_.lanes_, {});
  }

  const LoopKernel& kernel_;
  const LoopForm& form_;
  const Nest& nest_;
  Val member_;
  std::vector<Val> indices_;  ///< An index is zero outside its dimension's loop.
  ElementEmitter elements_;
};

void LoopKernel::emit_task(Val task, Val member) const { Emission(*this, task, member).emit_point(); }

}  // namespace

Operand operand_of(const LoopForm& form, size_t access) {
  const auto& [value, strides] = form.accesses[access];
  return Operand::of(value).viewed({form.sizes, strides, access == 0 ? form.store_offset : Size()});
}

std::unique_ptr<Launch> make_loop_kernel(LoopForm form, const std::optional<Operand>& contracted) {
  std::vector<Operand> operands;
  for (size_t access = 0; access < form.accesses.size(); ++access) operands.push_back(operand_of(form, access));
  if (contracted) {
    *std::ranges::find(form.sources, Source::Kind::Contraction, &Source::kind) = {.kind = Source::Kind::Load,
                                                                                  .access = form.accesses.size()};
    form.accesses.push_back({form.contraction->output(), contracted->geometry.strides});
    operands.push_back(*contracted);
  }
  return std::make_unique<LoopKernel>(std::move(form), std::move(operands));
}

}  // namespace relight::cuda
