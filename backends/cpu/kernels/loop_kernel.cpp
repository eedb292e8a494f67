#include "backends/cpu/kernels/loop_kernel.h"

#include <algorithm>
#include <functional>

#include "backends/codegen/element_code.h"
#include "backends/cpu/kernels/index_runs.h"
#include "runtime/fallback/reduce.h"

namespace relight::cpu {
namespace {

using namespace emit;
using Source = LoopForm::Source;

/// Every kernel has at least this many outer loops, so that a batch of one needs no code of its own.
constexpr int64_t least_outer_rank = 3;
/// A task's share of a long row, in elements.
constexpr int64_t block_elements = 8192;
/// Sums are gathered in runs of this many steps, and those in doubles, which keeps the error of a long one small.
constexpr int64_t steps_per_partial_sum = 256;
/// A window, such as a pooling's, is unrolled up to this size in each dimension.
constexpr int64_t largest_unrolled = 3;
constexpr int64_t strided_cost = 12;
constexpr int64_t short_dimension = 4;

/// The loops that values vary along, besides the outer ones.
constexpr ElementEmitter::Loops along_columns = 1;
constexpr ElementEmitter::Loops along_reduction = 2;

/// The space as `[outer..., column, reduced...]`. The lanes run along the column, or else along the last reduced
/// dimension, in which case there is one column.
struct Nest {
  int64_t column;
  bool has_lanes_in_reduction;
};

/// Whether the expression `node` reads memory that changes along `dim`.
bool varies_along(const LoopForm& form, int32_t node, int64_t dim) {
  std::vector<bool> varies;
  const auto operand_varies = [&](int32_t operand) { return operand >= 0 && varies[operand]; };
  for (const ExprNode& expr : std::span(form.exprs.nodes.data(), form.exprs.nodes.size()).first(node + 1)) {
    const Source* source = expr.op == ExprOp::Input ? &form.sources[expr.index] : nullptr;
    const bool is_read =
        source && source->kind != Source::Kind::Reduce && form.accesses[source->access].strides[dim] != 0;
    varies.push_back(is_read || std::ranges::any_of(source ? std::span<const int32_t>(source->operands) : expr.operands,
                                                    operand_varies));
  }
  return varies.back();
}

/// Such a read, as of one part of complex numbers, takes two whole vectors and no gather.
bool reads_every_second(const LoopForm& form, const LoopForm::Access& access, int64_t dim) {
  return &access != form.accesses.data() && is_same(access.strides[dim], 2) &&
         !is_complex(access.value->type()->dtype());
}

/// The accesses that the innermost loop makes. Those that are made once for a whole reduction cost little.
using InnerAccesses = std::vector<const LoopForm::Access*>;

InnerAccesses inner_accesses(const LoopForm& form, int64_t parallel_rank, bool stores_in_inner_loop) {
  InnerAccesses inner;
  for (const LoopForm::Access& access : form.accesses) {
    const auto moves = [](Size stride) { return !is_same(stride, 0); };
    if (stores_in_inner_loop || std::any_of(access.strides.begin() + parallel_rank, access.strides.end(), moves))
      inner.push_back(&access);
  }
  return inner;
}

/// What it costs, for each element, to put the lanes along `dim`. It depends little on sizes, so that all shapes share
/// code.
int64_t lane_cost(const LoopForm& form, int64_t dim, int64_t size, const InnerAccesses& inner) {
  int64_t cost = 1;
  for (const LoopForm::Access* access : inner) {
    // Along a dimension that has size 1 now, a variable stride says nothing of what it will be.
    const Size stride = access->strides[dim];
    const bool is_near = stride.hint() <= 1 && (!stride.is_variable() || form.sizes[dim].hint() > 1);
    cost += is_near ? 1 : (reads_every_second(form, *access, dim) ? 2 : strided_cost);
  }
  for (const Source& source : form.sources) {
    const auto index_varies = [&](int32_t index) { return varies_along(form, index, dim); };
    if (source.kind == Source::Kind::Gather && std::ranges::any_of(source.operands, index_varies)) cost += strided_cost;
  }
  return size < short_dimension ? cost * 2 * short_dimension / size : cost;
}

int64_t choose_lane_dim(const LoopForm& form, int64_t parallel_rank, bool stores_in_inner_loop) {
  const InnerAccesses inner = inner_accesses(form, parallel_rank, stores_in_inner_loop);
  const auto cheapest = [&](auto size_of_dim) {
    const auto cost = [&](int64_t dim) {
      // Lanes in a reduction must be folded in the end, which breaks a tie, as between a window and its positions.
      const bool is_long_beside_window = dim < parallel_rank && parallel_rank < std::ssize(form.sizes) &&
                                         form.sizes[dim].hint() >= short_dimension && !form.sizes.back().is_variable();
      return std::pair(lane_cost(form, dim, size_of_dim(form.sizes[dim]), inner), !is_long_beside_window);
    };
    int64_t best = std::ssize(form.sizes) - 1;
    for (int64_t dim = best - 1; dim >= 0; --dim) {
      if (size_of_dim(form.sizes[dim]) > 1 && cost(dim) < cost(best)) best = dim;
    }
    return best;
  };
  const int64_t now = cheapest(std::mem_fn(&Size::hint));
  const int64_t when_long = cheapest([](Size size) { return size.is_variable() ? short_dimension : size.hint(); });
  // A choice that rests on a variable size being short is not kept for long ones.
  if (now != when_long) assume_below(form.sizes[when_long], short_dimension);
  return now;
}

Nest arrange(LoopForm& form) {
  const bool stores_in_inner_loop = form.spans_reduction(form.accesses[0]);
  int64_t parallel_rank = form.sort_loops();

  const int64_t best = choose_lane_dim(form, parallel_rank, stores_in_inner_loop);
  const bool is_in_reduction = best >= parallel_rank;
  Dims order = identity_order(std::ssize(form.sizes));
  std::rotate(order.begin() + best, order.begin() + best + 1,
              is_in_reduction ? order.end() : order.begin() + parallel_rank);
  form.permute(order);
  if (is_in_reduction) form.insert(parallel_rank++);
  for (; parallel_rank <= least_outer_rank; ++parallel_rank) form.insert(0);
  return {parallel_rank - 1, is_in_reduction};
}

/// The columns in a task's block, and the blocks in a row, if each column folds `depth` elements.
std::array<int64_t, 2> divide_row(int64_t columns, int64_t depth, int64_t lanes) {
  const int64_t block = round_up(ceil_div(block_elements, depth), lanes);
  return {block, ceil_div(columns, block)};
}

class LoopKernel final : public KernelCode {
 public:
  LoopKernel(LoopForm form, const Context& context)
      : KernelCode("loop"), form_(std::move(form)), nest_(arrange(form_)), elements_(form_, *this) {
    lanes_ = structural(choose_lanes(context));
    structural(nest_.column);
    structural(nest_.has_lanes_in_reduction);
    const int64_t rank = structural(std::ssize(form_.sizes));
    const bool has_windows = rank - nest_.column > 2 && !nest_.has_lanes_in_reduction;
    for (int64_t dim = 0; dim < rank; ++dim) {
      const bool is_unrolled =
          has_windows && dim > nest_.column && !form_.sizes[dim].is_variable() && form_.sizes[dim] <= largest_unrolled;
      sizes_.push_back(is_unrolled ? fixed(form_.sizes[dim]) : variable(form_.sizes[dim]));
    }
    for (const LoopForm::Access& access : form_.accesses) {
      add_operand({access.value});
      std::vector<Extent>& strides = strides_.emplace_back();
      for (int64_t dim = 0; dim < rank; ++dim) {
        if (dim == lane_dim() && reads_every_second(form_, access, dim)) {
          strides.push_back(fixed(2));
        } else {
          strides.push_back(dim < nest_.column ? variable(access.strides[dim]) : stride(access.strides[dim]));
        }
      }
    }
    store_offset_ = variable(form_.store_offset);
    divide_into_tasks();
  }

 private:
  class Emission;

  /// Reductions and long formulas wait for their own results, so narrow vectors are taken two at a time.
  int choose_lanes(const Context& context) const {
    constexpr int wide = 16;
    constexpr int64_t long_formula = 12;
    const int lanes = context.lanes(DType::Float);
    const auto is_plain = [&](const LoopForm::Access& access) {
      return access.value->type()->dtype() == DType::Float && access.strides[lane_dim()] <= 1;
    };
    const bool waits = !form_.reduced.empty() || elements_.cost() >= long_formula;
    return lanes < wide && waits && std::ranges::all_of(form_.accesses, is_plain) ? 2 * lanes : lanes;
  }

  /// A task is one block of the columns of one row. Blocks count before the last outer dimension, so that
  /// consecutive tasks differ by one stride.
  void divide_into_tasks() {
    const Size depth = numel(Dims(form_.sizes.begin() + nest_.column + 1, form_.sizes.end()));
    const auto [block, blocks] = computed<divide_row>(form_.sizes[nest_.column], depth, lanes_);
    block_ = variable(block);
    task_sizes_.assign(sizes_.begin(), sizes_.begin() + nest_.column);
    task_sizes_.insert(task_sizes_.end() - 1, variable(blocks));
    for (const Extent size : task_sizes_) call().tasks *= size.value();
    Dims vectors = form_.sizes;
    vectors[lane_dim()] = ceil_div(vectors[lane_dim()], lanes_);
    call().cycles = numel(vectors) * (elements_.cost() + (2 * std::ssize(form_.accesses)));
  }

  int64_t lane_dim() const { return nest_.has_lanes_in_reduction ? std::ssize(form_.sizes) - 1 : nest_.column; }

  void emit_tasks(Val begin, Val end) const override;

  LoopForm form_;
  Nest nest_;
  ElementCode elements_;
  int lanes_;
  std::vector<Extent> sizes_;
  std::vector<std::vector<Extent>> strides_;  ///< The strides of each access.
  Extent store_offset_;
  Extent unit_ = fixed(1);
  Extent block_;
  std::vector<Extent> task_sizes_;
};

/// The loops within one task.
class LoopKernel::Emission {
 public:
  Emission(const LoopKernel& kernel, std::vector<Val> outer_indices)
      : kernel_(kernel),
        form_(kernel.form_),
        indices_(std::move(outer_indices)),
        elements_(
            kernel.elements_,
            [&](const Source& source) { return source.kind == Source::Kind::Reduce ? 0 : loops_of(source.access); },
            along_reduction, [this](const Source& source, DType dtype) { return emit_source(source, dtype); }) {
    indices_.resize(kernel.sizes_.size(), 0);
  }

  void emit_block(Val block) {
    const int64_t column = kernel_.nest_.column;
    if (kernel_.nest_.has_lanes_in_reduction) {
      emit_column();
      return;
    }
    const Val begin = block * kernel_.block_;
    elements_.hoist(form_.result, along_columns | along_reduction);
    vector_loop(begin, min(begin + kernel_.block_, kernel_.sizes_[column]), kernel_.lanes_, false,
                [&](Val index, const Mask& mask) { at(column, index, mask, [&] { emit_column(); }); });
  }

 private:
  using Body = std::function<void()>;

  ElementEmitter::Loops loops_of(size_t access) const {
    const std::span<const Extent> strides = std::span(kernel_.strides_[access]).subspan(kernel_.nest_.column);
    const bool is_reduced = std::ranges::any_of(strides.subspan(1), [](Extent stride) { return !stride.is(0); });
    return (strides[0].is(0) ? 0 : along_columns) | (is_reduced ? along_reduction : 0);
  }

  void at(int64_t dim, Val index, const Mask& mask, const Body& body) {
    indices_[dim] = index;
    elements_.scoped(mask, body);
    indices_[dim] = 0;
  }

  Val pointer_to(size_t access, Val displacement = 0) const {
    const Val element = dot(indices_, kernel_.strides_[access]) + displacement;
    return offset(operand_pointer(static_cast<int>(access)), element, size_of(form_.element_type(access)));
  }

  Extent lane_stride(size_t access) const { return kernel_.strides_[access][kernel_.lane_dim()]; }

  void emit_column() {
    const Body store = [&] {
      const Val value = elements_.value(form_.result);
      store_elements(form_.element_type(0), value, pointer_to(0, kernel_.store_offset_), lane_stride(0), kernel_.lanes_,
                     elements_.mask());
    };
    if ((loops_of(0) & along_reduction) == 0) {
      store();
      return;
    }
    elements_.hoist(form_.result, along_reduction);
    over_reduced(kernel_.nest_.column + 1, store, nullptr);
  }

  /// Runs `body` at each point of the reduced dimensions from `dim` on, and `after_run`, if given, every so often.
  void over_reduced(int64_t dim, const Body& body, const Body& after_run) {
    if (dim == std::ssize(indices_)) {
      body();
      return;
    }
    const Extent size = kernel_.sizes_[dim];
    const Body inner = [&] { over_reduced(dim + 1, body, after_run); };
    if (size.is_fixed()) {
      for (int64_t index = 0; index < size.value(); ++index) at(dim, index, elements_.mask(), inner);
      return;
    }
    const bool has_lanes = dim == kernel_.lane_dim();
    const auto run = [&](Val begin, Val end) {
      if (has_lanes)
        vector_loop(begin, end, kernel_.lanes_, false,
                    [&](Val index, const Mask& mask) { at(dim, index, mask, inner); });
      if (!has_lanes) loop(begin, end, 1, [&](Val index) { at(dim, index, elements_.mask(), inner); });
    };
    if (!after_run || dim + 1 < std::ssize(indices_)) {
      run(0, size);
      return;
    }
    const int64_t length = steps_per_partial_sum * (has_lanes ? kernel_.lanes_ : 1);
    loop(0, size, length, [&](Val begin) {
      run(begin, min(begin + length, size));
      after_run();
    });
  }

  Val emit_reduce(const Source& source, DType dtype) {
    const int32_t operand = source.operands[0];
    elements_.hoist(operand, along_reduction);
    const bool has_lanes = kernel_.nest_.has_lanes_in_reduction;
    const bool is_vector = has_lanes || (elements_.loops_of(operand) & along_columns) != 0;
    const Val identity =
        broadcast(emit_scalar(identity_of(source.reduction, dtype), dtype), is_vector ? kernel_.lanes_ : 1);
    const auto fold = [&](Val a, Val b) { return combine(source.reduction, a, b); };
    const Variable partial(identity);
    const Variable total(constant({Element::F64, identity.lanes()}, 0));
    const Body accumulate = [&] {
      const Val element = elements_.value(operand);
      partial.set(
          fold(partial.get(), has_lanes && elements_.mask() ? select(*elements_.mask(), element, identity) : element));
    };
    const Body carry = [&] {
      const Val so_far = total.get();
      total.set(so_far + convert(partial.get(), Element::F64));
      partial.set(identity);
    };
    const bool is_float_sum = source.reduction == ReductionKind::Sum && is_floating(dtype);
    over_reduced(kernel_.nest_.column + 1, accumulate, is_float_sum ? carry : nullptr);
    if (is_float_sum) carry();
    const Val result = is_float_sum ? convert(total.get(), identity.shape().element) : partial.get();
    return has_lanes ? fold_lanes(result, fold) : result;
  }

  Val emit_source(const Source& source, DType dtype) {
    if (source.kind == Source::Kind::Reduce) return emit_reduce(source, dtype);
    Val displacement = elements_.displacement(source);
    const Extent stride = lane_stride(source.access);
    if (displacement.lanes() == 1)
      return load_elements(dtype, pointer_to(source.access, displacement), stride, kernel_.lanes_, elements_.mask());
    displacement = displacement + (iota(Element::I64, kernel_.lanes_) * stride);
    // Indices often count up, as in a padding or a small warp, and a plain load is several times as fast as a gather.
    const Val first = lane(displacement, 0);
    const Variable result(constant({register_type(dtype), (is_complex(dtype) ? 2 : 1) * kernel_.lanes_}, 0));
    const auto load_at = [&](Val place, Extent step) {
      result.set(load_elements(dtype, pointer_to(source.access, place), step, kernel_.lanes_, elements_.mask()));
    };
    when(
        any(~equal(displacement, iota(Element::I64, kernel_.lanes_) + first)), [&] { load_at(displacement, Extent()); },
        [&] { load_at(first, kernel_.unit_); });
    return result.get();
  }

  const LoopKernel& kernel_;
  const LoopForm& form_;
  std::vector<Val> indices_;  ///< An index is zero outside its dimension's loop.
  ElementEmitter elements_;
};

void LoopKernel::emit_tasks(Val begin, Val end) const {
  for_each_index_run(begin, end, task_sizes_, [&](std::vector<Val> indices, Val rows) {
    const Val first_row = indices.back();
    indices.pop_back();
    const Val block = indices.back();
    loop(first_row, first_row + rows, 1, [&](Val row) {
      indices.back() = row;
      Emission(*this, indices).emit_block(block);
    });
  });
}

}  // namespace

std::unique_ptr<KernelCode> make_loop_kernel(LoopForm form, const Context& context) {
  return std::make_unique<LoopKernel>(std::move(form), context);
}

}  // namespace relight::cpu
