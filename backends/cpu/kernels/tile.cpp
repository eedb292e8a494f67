#include "backends/cpu/kernels/tile.h"

#include <array>

#include "backends/codegen/element_code.h"
#include "backends/cpu/kernels/words.h"

namespace relight::cpu {
namespace {

using namespace emit;

enum TileArgument : uint8_t {
  Result,
  ResultStride,
  RowCount,
  Terms,
  TermCount,
  Depth,
  PanelCount,
  PanelDepth,
  Offsets,
  Ahead,
  AheadStep
};

constexpr int64_t pointer_bytes = 8;
constexpr int round_depth = NarrowPanels::round_depth;
/// A long sum is gathered in runs of this many products, which keeps its rounding error small.
constexpr int run_depth = 1024;
/// With this few sums, each multiply-add would wait for the one before.
constexpr int few_sums = 4;

/// The registers hold a row of the panel and a broadcast element, and the rest accumulate.
int rows_for(int vectors, const Machine& machine) {
  return std::min(Tile::most_rows, (machine.vector_registers - vectors - 1) / vectors);
}

int64_t step_to_fetch(int64_t bytes, int64_t prefetches) {
  return prefetches == 0 ? 0 : std::min(cache_line, ceil_div(bytes, prefetches));
}

}  // namespace

Tile::Tile(DType operands, Size columns, Size depth, const Context& context, Rows layout)
    : operands_(operands),
      dtype_(sum_type(operands)),
      has_vnni_(context.machine.multiplies_bytes),
      layout_(layout),
      lanes_(context.lanes(dtype_)) {
  // A tile that is too narrow spends more loads on each multiplication, and one that is too wide reads its panel
  // faster than the cache delivers it. Each step from the best width counts as a twentieth of all the work.
  const int best = context.machine.vector_registers / 8;
  // A tile that was chosen for a few columns is not kept for many.
  assume_below(columns, int64_t{2} * best * lanes_);
  const auto cost = [&](int vectors) {
    return round_up(ceil_div(columns.hint(), lanes_), vectors) *
           (20 + std::abs(vectors - best) + (vectors == 1 ? 3 : 0));
  };
  for (int vectors = 2; vectors <= best + 1; ++vectors) {
    // A panel and the next, which is fetched meanwhile, should share the cache.
    const bool fits_cache =
        vectors == 2 || 5 * depth.hint() * vectors * context.machine.vector_bytes <= 2 * context.machine.cache_bytes;
    if (fits_cache && cost(vectors) <= cost(vectors_)) vectors_ = vectors;
  }
  rows_ = rows_for(vectors_, context.machine);
  if (operands == DType::Byte && !has_vnni_) rows_ = std::max(rows_ * 2 / 3, 3);  // The bytes are split in registers.
  key_ = fmt::format("tile_{}_{}x{}{}", info(operands).python_name, rows_, width(),
                     layout == Rows::ByOffsets ? "_by_offsets" : "");
}

Tile Tile::widest(DType dtype, const Context& context) { return {dtype, int64_t{3} << 20, 1, context}; }

Tile Tile::reading(const NarrowPanels& panels) const {
  Tile tile = *this;
  tile.narrow_ = panels;
  tile.key_ += "_" + panels.key();
  return tile;
}

Shape Tile::vector() const { return {dtype_ == DType::Int ? Element::I32 : register_type(dtype_), lanes_}; }

Val Tile::multiply_add(Val row, Val columns, Val sums) const {
  if (operands_ == DType::Byte) return dot_bytes(row, columns, sums, has_vnni_);
  return operands_ == DType::BFloat16 ? dot_bfloat16(row, columns, sums) : emit::multiply_add(row, columns, sums);
}

Size Tile::cycles(Size rows, Size depth, Size columns) const {
  constexpr int64_t multiplications_per_cycle = 2;
  constexpr int64_t least_rows = 3;  // With fewer, it waits for the panel.
  return larger(rows, least_rows) * depth * ceil_div(columns, lanes_) / multiplications_per_cycle;
}

void Tile::describe_to(KernelCode& kernel) const {
  for (const int choice : {static_cast<int>(operands_), static_cast<int>(layout_), lanes_, vectors_, rows_})
    kernel.structural(choice);
}

Val Tile::row_numbers(Val first, Val count) { return first + min(iota(Element::I64, most_rows), count - 1); }

void Tile::emit_term(Val terms, Val index, Val rows, Val panel) {
  const Val term = offset(terms, index, term_bytes);
  store(rows, term);
  store(panel, offset(term, most_rows, pointer_bytes));
}

void Tile::emit_narrow_panel(Val terms, const NarrowPanels::Panel& panel) {
  store(panel.weights, offset(terms, most_rows, pointer_bytes));
  store(panel.ranges, offset(terms, most_rows + 1, pointer_bytes));
}

int64_t Tile::prefetches_per_round() const { return ceil_div(panel_bytes(1), cache_line); }

Size Tile::prefetch_step(Size tiles) const {
  return computed<step_to_fetch>(panel_bytes(round_depth), tiles * prefetches_per_round());
}

void Tile::emit_call(const Call& call, const Prefetch* prefetch) const {
  Val ahead = call.terms;  // With nothing to fetch, the tile asks for a line that it has.
  Val step = 0;
  if (prefetch) {
    const Val rounds = call.panel_count * call.term_count * (call.depth / round_depth);
    const Val first = prefetch->next.get();
    const Val last = first + (rounds * prefetch->step * prefetches_per_round());
    const Val is_inside = last < prefetch->bytes;
    ahead = select(is_inside, offset(prefetch->weights, first, 1), ahead);
    step = select(is_inside, prefetch->step, step);
    prefetch->next.set(last);
  }
  emit::call(key_, {call.result, call.result_stride, call.row_count, call.terms, call.term_count, call.depth,
                    call.panel_count, call.panel_depth, call.offsets.value_or(call.terms), ahead, step});
}

void Tile::for_each_run(Val begin, Val end, const std::function<void(Val, Val)>& body) const {
  const Variable next(begin);
  while_loop([&] { return next.get() < end; },
             [&] {
               const Val first = next.get();
               const Val left = end - first;
               const Val half = (left + 1) >> 1;
               const Val count = select(left > rows_, min(half, rows_), left);
               body(first, count);
               next.set(first + count);
             });
}

void Tile::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_,
                          std::array{Pointer, I64, I64, Pointer, I64, I64, I64, I64, Pointer, Pointer, I64});
  const Variable ahead(argument(Ahead));
  const std::function<void(int)> dispatch = [&](int rows) {
    const auto emit_panels = [&] { loop(argument(PanelCount), [&](Val index) { emit_panel(rows, index, ahead); }); };
    rows == 1 ? emit_panels() : when(argument(RowCount) >= rows, emit_panels, [&] { dispatch(rows - 1); });
  };
  dispatch(rows_);
  function.finish();
}

void Tile::emit_panel(int rows, Val index, const Variable& ahead) const {
  const int64_t bytes = size_of(dtype_);
  // A product of one or two rows keeps several sets of sums. `for_each_run` gives no such run to a taller one,
  // so equal rows of a product have equal results.
  const int count = rows * vectors_;
  const int sets = rows > 2 || count > few_sums ? 1 : std::min(round_depth, 2 * few_sums / count);
  std::vector<Variable> sums;
  for (int i = 0; i < sets * count; ++i) sums.emplace_back(constant(vector(), 0));

  // Moves the sums to the result. The first time sets it, and later ones add to it.
  const Variable has_result(constant(Element::Bit, 0));
  const auto unload = [&] {
    const auto place = [&](int i) {
      const Val row = offset(argument(Result), (argument(ResultStride) * (i / vectors_)) + (index * width()), bytes);
      return offset(row, i % vectors_ * lanes_, bytes);
    };
    when(has_result.get(), [&] {
      for (int i = 0; i < count; ++i) sums[i].set(sums[i].get() + load(vector(), place(i)));
    });
    for (int i = 0; i < count; ++i) {
      Val total = sums[i].get();
      for (int set = 1; set < sets; ++set) total = total + sums[(set * count) + i].get();
      store(total, place(i));
    }
    for (const Variable& sum : sums) sum.set(constant(vector(), 0));
    has_result.set(constant(Element::Bit, 1));
  };

  loop(argument(TermCount), [&](Val term_index) {
    const Val term = offset(argument(Terms), term_index, term_bytes);
    const auto pointer = [&](int slot) { return load(Element::Pointer, offset(term, slot, pointer_bytes)); };
    std::vector<Val> row_pointers;
    for (int row = 0; row < rows; ++row) row_pointers.push_back(pointer(row));

    const auto add_products = [&](Val k, int place, std::span<const Val> columns) {
      const Val position =
          layout_ == Rows::ByOffsets ? load(Element::I64, offset(argument(Offsets), k, pointer_bytes)) : k * bytes;
      for (int row = 0; row < rows; ++row) {
        const Val element = broadcast(load(vector().element, offset(row_pointers[row], position, 1)), lanes_);
        for (int v = 0; v < vectors_; ++v) {
          const Variable& sum = sums[(place % sets * count) + (row * vectors_) + v];
          sum.set(multiply_add(element, columns[v], sum.get()));
        }
      }
    };
    if (narrow_) {
      const NarrowPanels::Panel panel =
          narrow_->advanced({pointer(most_rows), pointer(most_rows + 1)}, index, argument(PanelDepth));
      loop(0, argument(Depth), run_depth, [&](Val begin) {
        when(begin > 0, unload);
        narrow_->for_each_row(panel, begin, min(begin + run_depth, argument(Depth)), add_products);
      });
      return;
    }

    const Val panel = offset(pointer(most_rows), index * argument(PanelDepth), panel_bytes(1));
    const auto accumulate = [&](Val k, int place) {
      const Val panel_row = offset(panel, k, panel_bytes(1));
      std::vector<Val> columns;
      for (int v = 0; v < vectors_; ++v) columns.push_back(load(vector(), offset(panel_row, v * lanes_, bytes)));
      add_products(k, place, columns);
    };
    const Val whole_rounds = argument(Depth) & -round_depth;
    if (rows < rows_ && sets == 1) {  // Unrolling these rarer tiles too would double the time to compile.
      const Val step = argument(AheadStep) * prefetches_per_round() / round_depth;
      loop(0, max(whole_rounds, 1), run_depth, [&](Val begin) {
        when(begin > 0, unload);
        loop(begin, select(begin + run_depth < whole_rounds, begin + run_depth, argument(Depth)), 1, [&](Val k) {
          prefetch(ahead.get());
          ahead.set(offset(ahead.get(), step, 1));
          accumulate(k, 0);
        });
      });
      return;
    }
    loop(0, whole_rounds, run_depth, [&](Val begin) {
      when(begin > 0, unload);
      loop(begin, min(begin + run_depth, whole_rounds), round_depth, [&](Val first) {
        for (int k = 0; k < round_depth; ++k) {
          if (k < prefetches_per_round()) {
            prefetch(ahead.get());
            ahead.set(offset(ahead.get(), argument(AheadStep), 1));
          }
          accumulate(first + k, k);
        }
      });
    });
    loop(whole_rounds, argument(Depth), 1, [&](Val k) { accumulate(k, 0); });
  });
  unload();
}

}  // namespace relight::cpu
