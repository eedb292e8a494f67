#include <algorithm>

#include "backends/cpu/kernels/attention/attention_operands.h"
#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/largest_share.h"
#include "runtime/ops/nn/attention_parts.h"

namespace relight::cpu {
namespace {

using namespace emit;
using enum AttentionOperands::Input;

/// Each key and value that is loaded serves up to this many rows.
constexpr int64_t most_block_rows = 4;

/// The sums of neighbouring lanes of `a` followed by `b`, the first `count` of them.
Val add_neighbours(Val a, Val b, int count) {
  const auto every_other = [&](int first) {
    std::vector<int> lanes(count);
    for (int i = 0; i < count; ++i) lanes[i] = first + (2 * i);
    return pick_lanes(a, b, lanes);
  };
  const Val even = every_other(0);
  return even + every_other(1);
}

/// A lane for each of `vectors`, with the sum of its lanes. Their number is a power of two, up to that of their lanes.
Val sum_each(std::vector<Val> vectors) {
  for (size_t count = vectors.size() / 2; count > 0; count /= 2) {
    for (size_t i = 0; i < count; ++i)
      vectors[i] = add_neighbours(vectors[2 * i], vectors[(2 * i) + 1], vectors[0].lanes());
  }
  Val sums = vectors[0];
  while (sums.lanes() > std::ssize(vectors)) sums = add_neighbours(sums, sums, sums.lanes() / 2);
  return sums;
}

/// The keys or the values, which may lie in memory in a narrower type than their sums have.
class StoredRows {
 public:
  StoredRows(Value* value, KernelCode& kernel)
      : dtype_(kernel.structural(value->type()->dtype())),
        operand_(kernel.add_operand({value})),
        step_(kernel.fixed(1)) {}

  void prefetch(Val position) const { emit::prefetch(pointer_to(position)); }
  Val load(Val position, int lanes, const Mask& mask) const {
    return load_elements(dtype_, pointer_to(position), step_, lanes, mask);
  }

 private:
  Val pointer_to(Val position) const {
    return offset(KernelCode::operand_pointer(operand_), position, size_of(dtype_));
  }

  DType dtype_;
  int operand_;
  Extent step_;
};

/// A task is one part of one head's keys and values, which it reads where they lie. Its *rows* are the queries of all
/// heads that share them, so they come from memory once.
///
/// The memory is never idle: the values are fetched while the scores are computed, and the keys of the next part while
/// the values are summed.
class AttentionPartsKernel final : public KernelCode {
 public:
  AttentionPartsKernel(LoopForm form, const AttentionNode& attention, const Context& context)
      : KernelCode("attention_parts"),
        form_(std::move(form)),
        operands_(attention, *this, context),
        keys_(attention.key, *this),
        values_(attention.value, *this),
        vector_(operands_.element(), context.lanes(operands_.dtype())),
        breadth_(structural(std::min(vector_.lanes, context.machine.vector_registers / 8))),
        epilogue_(form_, std::ssize(form_.sizes) - 2, vector_.lanes, form_.sizes.back(), *this) {
    const Geometry& keys = attention.key->type()->geometry();
    const Geometry& values = attention.value->type()->geometry();
    key_count_ = variable(keys.sizes.end()[-2]);
    depth_ = variable(keys.sizes.back());
    columns_ = variable(values.sizes.back());
    has_whole_depth_ = structural(is_same(depth_.value() % vector_.lanes, 0));
    has_whole_strips_ = structural(is_same(columns_.value() % strip_width(), 0));

    const int64_t batch_rank = keys.rank() - 2;
    int64_t heads_rank = batch_rank;
    while (heads_rank > 0 && is_same(keys.strides[heads_rank - 1], 0) && is_same(values.strides[heads_rank - 1], 0))
      --heads_rank;
    divide_into_tasks(structural(heads_rank), structural(batch_rank));
  }

 private:
  /// The keys of one part of one head.
  struct Span {
    std::span<const Val> batch;
    Val first_key, keys;
  };

  /// A row's indices are those in the batch, and then its query.
  static std::span<const Val> batch_of(std::span<const Val> indices) { return indices.first(indices.size() - 1); }

  int64_t bytes() const { return vector_.element_bytes(); }
  int64_t strip_width() const { return int64_t{breadth_} * vector_.lanes; }
  Val scores_of(Val row) const { return offset(scratch_pointer(scores_), row * score_stride_, bytes()); }
  Val result_of(Val row) const { return offset(scratch_pointer(results_), row * result_stride_, bytes()); }

  void divide_into_tasks(int64_t heads_rank, int64_t batch_rank) {
    const Size parts = form_.sizes[batch_rank + 1];
    Size rows = 1;
    for (int64_t dim = 0; dim <= batch_rank; ++dim) {
      (dim < heads_rank ? task_sizes_ : row_sizes_).push_back(variable(form_.sizes[dim]));
      (dim < heads_rank ? call().tasks : rows) *= form_.sizes[dim];
    }
    rows_ = variable(rows);
    block_rows_ = structural(static_cast<int>(ceil_div(rows.hint(), ceil_div(rows.hint(), most_block_rows))));
    constexpr int64_t cycles_to_fetch = 4;
    const Size vectors = key_count_.value() * ceil_div(depth_.value() + columns_.value(), vector_.lanes);
    call().cycles = call().tasks * vectors * (rows + cycles_to_fetch);
    call().tasks *= task_sizes_.emplace_back(variable(parts)).value();

    score_stride_ = variable(round_up(largest_share(key_count_.value(), parts), operands_.softmax_lanes()));
    result_stride_ = variable(round_up(columns_.value(), strip_width()) + strip_width());
    scores_ = add_scratch(block_rows_ * score_stride_.value() * bytes());
    results_ = add_scratch(block_rows_ * result_stride_.value() * bytes());
  }

  void emit_tasks(Val begin, Val end) const override {
    loop(begin, end, 1, [&](Val task) {
      std::vector<Val> head = unravel(task, task_sizes_);
      const Val part = head.back();
      head.pop_back();
      const auto indices_of = [&](Val row) {
        std::vector<Val> indices = head;
        std::ranges::copy(unravel(row, row_sizes_), std::back_inserter(indices));
        return indices;
      };
      const auto [first_key, keys] = even_share(part, task_sizes_.back(), key_count_);
      loop(0, rows_, block_rows_, [&](Val first_row) {
        const Val count = min(Val(rows_) - first_row, block_rows_);
        std::vector<Val> queries;
        for (int row = 0; row < block_rows_; ++row) {
          const std::vector<Val> indices = indices_of(first_row + min(row, count - 1));
          queries.push_back(operands_.row_pointer(Query, batch_of(indices), indices.back()));
        }
        const std::vector<Val> leader = indices_of(first_row);
        const Span span{batch_of(leader), first_key, keys};
        const Val statistics = stack_memory(most_block_rows * part_statistics * bytes());
        const auto statistic = [&](Val row, int which) {
          return offset(statistics, (row * part_statistics) + which, bytes());
        };

        emit_products(span, queries);
        loop(count, [&](Val row) {
          const std::vector<Val> indices = indices_of(first_row + row);
          const AttentionOperands::Scores scores{scores_of(row), first_key, keys};
          const Val peak = operands_.emit_scores(scores, batch_of(indices), indices.back());
          store(peak, statistic(row, 0));
          store(operands_.emit_weights(scores, AttentionOperands::shift_for(peak)), statistic(row, 1));
        });
        emit_sums(span);
        loop(count, [&](Val row) {
          const Val result = result_of(row);
          store(load({vector_.element, part_statistics}, statistic(row, 0)), offset(result, columns_, bytes()));
          epilogue_.emit(indices_of(first_row + row), {part, 1, 0, Val(columns_) + part_statistics, result, 0});
        });
      });
    });
  }

  std::vector<Variable> zeros() const {
    std::vector<Variable> sums;
    for (int i = 0; i < block_rows_ * breadth_; ++i) sums.emplace_back(constant(vector_, 0));
    return sums;
  }

  /// Multiplies each of `queries` by each key. Beyond the last key, it repeats that one.
  void emit_products(const Span& span, std::span<const Val> queries) const {
    loop(0, span.keys, breadth_, [&](Val first) {
      const std::vector<Variable> sums = zeros();
      vector_loop(0, depth_, vector_.lanes, has_whole_depth_, [&](Val position, const Mask& mask) {
        for (int k = 0; k < breadth_; ++k) {
          const Val key = span.first_key + min(first + k, span.keys - 1);
          values_.prefetch(operands_.start_of_row(Values, span.batch, key) + position);
          const Val elements = keys_.load(operands_.start_of_row(Key, span.batch, key) + position, vector_.lanes, mask);
          for (int row = 0; row < block_rows_; ++row) {
            const Variable& sum = sums[(row * breadth_) + k];
            sum.set(multiply_add(load(vector_, offset(queries[row], position, bytes()), mask), elements, sum.get()));
          }
        }
      });
      for (int row = 0; row < block_rows_; ++row) {
        std::vector<Val> products;
        for (int k = 0; k < breadth_; ++k) products.push_back(sums[(row * breadth_) + k].get());
        store(sum_each(products), offset(scores_of(row), first, bytes()));
      }
    });
  }

  /// Multiplies each row's weights by the values, a strip of columns at a time.
  void emit_sums(const Span& span) const {
    loop(0, columns_, strip_width(), [&](Val first_column) {
      const auto column = [&](int v) { return first_column + (v * vector_.lanes); };
      const std::vector<Variable> sums = zeros();
      loop(span.keys, [&](Val slot) {
        const Val key = span.first_key + slot;
        const Val values = operands_.start_of_row(Values, span.batch, key);
        const Val later_key = operands_.start_of_row(Key, span.batch, min(key + span.keys, Val(key_count_) - 1));
        for (int v = 0; v < breadth_; ++v) {
          const Mask mask = has_whole_strips_ ? Mask() : first_lanes(Val(columns_) - column(v), vector_.lanes);
          keys_.prefetch(later_key + column(v));
          const Val elements = values_.load(values + column(v), vector_.lanes, mask);
          for (int row = 0; row < block_rows_; ++row) {
            const Variable& sum = sums[(row * breadth_) + v];
            sum.set(multiply_add(load(vector_.element, offset(scores_of(row), slot, bytes())), elements, sum.get()));
          }
        }
      });
      for (int i = 0; i < block_rows_ * breadth_; ++i)
        store(sums[i].get(), offset(result_of(i / breadth_), column(i % breadth_), bytes()));
    });
  }

  LoopForm form_;
  AttentionOperands operands_;
  StoredRows keys_, values_;
  Shape vector_;
  int breadth_;  ///< Each row has this many sums in registers: for so many keys, or vectors of columns.
  Epilogue epilogue_;
  int block_rows_ = 1;
  bool has_whole_depth_, has_whole_strips_;
  Extent key_count_, depth_, columns_, rows_;
  std::vector<Extent> task_sizes_;  ///< The dimensions of the heads, and the parts.
  std::vector<Extent> row_sizes_;   ///< The dimensions that share a head, and the queries.
  Extent scores_, results_, score_stride_, result_stride_;
};

}  // namespace

std::unique_ptr<KernelCode> make_attention_parts_kernel(LoopForm form, const Context& context) {
  const AttentionNode attention = attention_parts_of({*form.contraction, form.kernel}).value();
  return std::make_unique<AttentionPartsKernel>(std::move(form), attention, context);
}

}  // namespace relight::cpu
