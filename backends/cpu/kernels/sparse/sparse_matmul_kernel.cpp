#include "backends/cpu/kernels/sparse/sparse_matmul_kernel.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels/epilogue.h"
#include "runtime/ops/sparse/sparse_matmul.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// The sums of one row that stay in registers.
constexpr int64_t most_vectors = 8;
/// The results of this many rows wait for the epilogue in the first-level cache.
constexpr int64_t block_rows = 16;
/// The dense rows lie anywhere in memory, so each is asked for this many entries before it is used.
constexpr int64_t prefetch_distance = 16;

/// How many vectors of columns to sum at a time. They divide a fixed count of columns evenly.
int64_t vectors_for(Size columns, int64_t lanes) {
  const int64_t all = ceil_div(columns.hint(), lanes);
  if (columns.is_variable()) return std::min<int64_t>(std::bit_ceil(static_cast<uint64_t>(all)), most_vectors);
  return ceil_div(all, ceil_div(all, most_vectors));
}

/// Rows differ in what they cost, so each thread gets several tasks if there is enough work.
int64_t tasks_for(int64_t cycles, int64_t threads) {
  constexpr int64_t least_task_cycles = 20000;
  constexpr int64_t most_tasks_per_thread = 8;
  return threads * std::clamp<int64_t>(cycles / (threads * least_task_cycles), 1, most_tasks_per_thread);
}

class SparseMatmulKernel final : public KernelCode {
 public:
  SparseMatmulKernel(LoopForm form, const SparseMatmulNode& product, const Context& context)
      : KernelCode("sparse_matmul"),
        form_(std::move(form)),
        dtype_(structural(product.dense->type()->dtype())),
        lanes_(structural(context.lanes(dtype_))),
        vectors_(structural(vectors_for(form_.sizes[1], lanes_))),
        has_whole_vectors_(structural(is_same(form_.sizes[1] % width(), 0))),
        dense_(operand(product.dense)),
        offsets_(operand(product.offsets)),
        sources_(operand(product.columns)),
        values_(operand(product.values)),
        rows_(variable(form_.sizes[0])),
        columns_(variable(form_.sizes[1])),
        epilogue_(form_, 0, lanes_, width(), *this) {
    constexpr int64_t cycles_per_vector = 4;
    const Size vectors = (values_.size.value() + rows_.value()) * ceil_div(columns_.value(), lanes_);
    call().cycles = (vectors * cycles_per_vector) + epilogue_.cycles();
    call().tasks = computed<tasks_for>(call().cycles, context.threads());
    tasks_ = variable(call().tasks);
  }

 private:
  /// A tensor, along its first dimension.
  struct Operand {
    int number;
    DType dtype;
    Extent size;
    Extent stride;

    Val pointer(Val index) const { return offset(operand_pointer(number), index * stride, size_of(dtype)); }
    Val element(Val index) const { return load_consecutive(dtype, pointer(index), 1); }
  };

  Operand operand(Value* value) {
    const Geometry& geometry = value->type()->geometry();
    return {add_operand({value}), structural(value->type()->dtype()), variable(geometry.sizes[0]),
            variable(geometry.strides[0])};
  }

  int64_t width() const { return vectors_ * lanes_; }
  Val count() const { return values_.size; }

  /// Searches for the row at which `task` starts. Whatever the offsets are, no later task gets an earlier row.
  Val first_row_of(Val task) const {
    const Val wanted = even_share(task, tasks_, count() + rows_).first;
    const Variable low(0);
    const Variable high(rows_);
    while_loop([&] { return low.get() < high.get(); },
               [&] {
                 const Val middle = (low.get() + high.get()) >> 1;
                 const Val is_before = offsets_.element(middle) + middle < wanted;
                 low.set(select(is_before, middle + 1, low.get()));
                 high.set(select(is_before, high.get(), middle));
               });
    return select(equal(task, 0), 0, select(equal(task, tasks_), rows_, low.get()));
  }

  void emit_prefetch(Val entry, Val first_column) const {
    const Val source = sources_.element(min(entry + prefetch_distance, count() - 1));
    const Val row = offset(dense_.pointer(source), first_column, size_of(dtype_));
    for (int64_t byte = 0; byte < width() * size_of(dtype_); byte += cache_line) prefetch(offset(row, byte, 1));
  }

  /// Stores the sums of `row` at `results`, for the columns from `first_column` on.
  void emit_row(Val row, Val first_column, Val results) const {
    const Shape shape(register_type(dtype_), lanes_);
    const auto vector_at = [&](Val first, int64_t vector) { return offset(first, vector * lanes_, size_of(dtype_)); };
    std::vector<Variable> sums;
    std::vector<Mask> masks(vectors_);
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      sums.emplace_back(constant(shape, 0));
      if (!has_whole_vectors_) masks[vector] = first_lanes(Val(columns_) - first_column - (vector * lanes_), lanes_);
    }
    const Val begin = offsets_.element(row);
    const Val end = offsets_.element(row + 1);
    const Val is_valid = (begin >= 0) & (begin <= end) & (end <= count());
    report_fault(~is_valid);
    loop(begin, select(is_valid, end, begin), 1, [&](Val entry) {
      emit_prefetch(entry, first_column);
      const CheckedIndex source(sources_.element(entry), dense_.size, false);
      report_fault(~source.is_valid);
      const Val terms =
          offset(dense_.pointer(select(source.is_valid, source.position, 0)), first_column, size_of(dtype_));
      const Val factor = broadcast(values_.element(entry), lanes_);
      for (int64_t vector = 0; vector < vectors_; ++vector)
        sums[vector].set(
            multiply_add(factor, load(shape, vector_at(terms, vector), masks[vector]), sums[vector].get()));
    });
    for (int64_t vector = 0; vector < vectors_; ++vector) store(sums[vector].get(), vector_at(results, vector));
  }

  void emit_tasks(Val begin, Val end) const override {
    report_fault(~(equal(offsets_.element(0), 0) & equal(offsets_.element(rows_), count())));
    const Val results = stack_memory((block_rows + 1) * width() * size_of(dtype_));
    const Val end_row = first_row_of(end);
    loop(first_row_of(begin), end_row, block_rows, [&](Val first_row) {
      const Val rows = min(end_row - first_row, block_rows);
      loop(0, columns_, width(), [&](Val first_column) {
        loop(rows, [&](Val row) {
          emit_row(first_row + row, first_column, offset(results, row * width(), size_of(dtype_)));
        });
        epilogue_.emit({}, {first_row, rows, first_column, width(), results, width()});
      });
    });
  }

  LoopForm form_;
  DType dtype_;
  int lanes_;
  int64_t vectors_;
  bool has_whole_vectors_;
  Operand dense_, offsets_, sources_, values_;
  Extent rows_, columns_, tasks_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<KernelCode> make_sparse_matmul_kernel(LoopForm form, const Context& context) {
  const auto product = form.contraction_as<SparseMatmulNode>();
  return std::make_unique<SparseMatmulKernel>(std::move(form), product, context);
}

}  // namespace relight::cpu
