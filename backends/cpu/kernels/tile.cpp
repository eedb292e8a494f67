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

int64_t step_to_fetch(int64_t bytes, int64_t prefetches) {
  return prefetches == 0 ? 0 : std::min(cache_line, ceil_div(bytes, prefetches));
}

}  // namespace

Tile::Tile(DType operands, Size columns, Size depth, const Context& context, Rows layout)
    : operands_(operands),
      dtype_(sum_type(operands)),
      dots_(context.machine),
      layout_(layout),
      takes_lanes_(context.machine.is_arm() && layout == Rows::Contiguous && !splits_bytes()),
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
  rows_ = rows_for(context.machine.vector_registers);
  key_ = fmt::format("tile_{}_{}x{}{}", info(operands).python_name, rows_, width(),
                     layout == Rows::ByOffsets ? "_by_offsets" : "");
}

int Tile::rows_for(int registers) const {
  // The registers hold a row of the panel, and either a broadcast element or a vector of each row. The rest accumulate.
  const int spare = registers - vectors_ - (has_zero_row() ? vectors_ + 1 : 0);
  const int rows = std::min(most_rows, takes_lanes_ ? spare / (vectors_ + 1) : (spare - 1) / vectors_);
  return splits_bytes() ? std::max(rows * 2 / 3, 3) : rows;
}

Tile Tile::widest(DType dtype, const Context& context) { return {dtype, int64_t{3} << 20, 1, context}; }

Tile Tile::reading(const NarrowPanels& panels) const {
  Tile tile = *this;
  tile.narrow_ = panels;
  tile.key_ += "_" + panels.key();
  return tile;
}

Shape Tile::vector() const { return {dtype_ == DType::Int ? Element::I32 : register_type(dtype_), lanes_}; }

Val Tile::row_operand(Val elements) const {
  return operands_ == DType::Byte ? dots_.unsigned_operand(elements) : elements;
}

Val Tile::multiply_add(Val row, Val columns, Val sums) const {
  if (operands_ == DType::Byte) return dots_.of_bytes(row, columns, sums);
  return operands_ == DType::BFloat16 ? dots_.of_bfloat16(row, columns, sums) : emit::multiply_add(row, columns, sums);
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

/// The sums of some rows for one panel, which are kept in registers.
class Tile::Sums {
 public:
  /// It gives an element of a row in every lane, as a `row_operand`.
  using Elements = std::function<Val(int row)>;

  Sums(const Tile& tile, int rows, Val panel_index)
      : tile_(tile),
        rows_(rows),
        count_(rows * tile.vectors_),
        // A product of one or two rows keeps several sets of sums. `for_each_run` gives no such run to a taller one,
        // so equal rows of a product have equal results.
        sets_(rows > 2 || count_ > few_sums ? 1 : std::min(round_depth, 2 * few_sums / count_)),
        panel_index_(panel_index),
        sums_(zeros(sets_ * count_)),
        zero_row_(zeros(tile.has_zero_row() ? tile.vectors_ : 0)),
        has_result_(constant(Element::Bit, 0)) {}

  int sets() const { return sets_; }

  /// `place` is that of the panel's row `columns` in its round.
  void add(const Elements& elements, int place, std::span<const Val> columns) const {
    const auto add_row = [&](Val element, std::span<const Variable> sums) {
      for (int v = 0; v < tile_.vectors_; ++v) sums[v].set(tile_.multiply_add(element, columns[v], sums[v].get()));
    };
    for (int row = 0; row < rows_; ++row)
      add_row(elements(row), std::span(sums_).subspan((place % sets_ * count_) + (row * tile_.vectors_)));
    if (tile_.has_zero_row()) add_row(tile_.row_operand(zero()), zero_row_);
  }

  /// Moves the sums to the result. The first time sets it, and later ones add to it.
  void unload() const {
    when(has_result_.get(), [&] {
      for (int i = 0; i < count_; ++i) sums_[i].set(sums_[i].get() + load(tile_.vector(), result_place(i)));
    });
    for (int i = 0; i < count_; ++i) {
      Val total = sums_[i].get();
      for (int set = 1; set < sets_; ++set) total = total + sums_[(set * count_) + i].get();
      if (tile_.has_zero_row()) total = total - zero_row_[i % tile_.vectors_].get();
      store(total, result_place(i));
    }
    for (const Variable& sum : sums_) sum.set(zero());
    for (const Variable& sum : zero_row_) sum.set(zero());
    has_result_.set(constant(Element::Bit, 1));
  }

 private:
  Val zero() const { return constant(tile_.vector(), 0); }

  std::vector<Variable> zeros(int count) const {
    std::vector<Variable> variables;
    for (int i = 0; i < count; ++i) variables.emplace_back(zero());
    return variables;
  }

  Val result_place(int i) const {
    const int64_t bytes = size_of(tile_.dtype_);
    const Val row = offset(argument(Result),
                           (argument(ResultStride) * (i / tile_.vectors_)) + (panel_index_ * tile_.width()), bytes);
    return offset(row, i % tile_.vectors_ * tile_.lanes_, bytes);
  }

  const Tile& tile_;
  int rows_, count_, sets_;
  Val panel_index_;
  std::vector<Variable> sums_, zero_row_;
  Variable has_result_;
};

void Tile::emit_panel(int rows, Val index, const Variable& ahead) const {
  const int64_t bytes = size_of(dtype_);
  const Sums sums(*this, rows, index);
  const auto unload = [&] { sums.unload(); };

  loop(argument(TermCount), [&](Val term_index) {
    const Val term = offset(argument(Terms), term_index, term_bytes);
    const auto pointer = [&](int slot) { return load(Element::Pointer, offset(term, slot, pointer_bytes)); };
    std::vector<Val> row_pointers;
    for (int row = 0; row < rows; ++row) row_pointers.push_back(pointer(row));

    const auto add_products = [&](Val k, int place, std::span<const Val> columns) {
      const Val position =
          layout_ == Rows::ByOffsets ? load(Element::I64, offset(argument(Offsets), k, pointer_bytes)) : k * bytes;
      const auto element = [&](int row) {
        return row_operand(broadcast(load(vector().element, offset(row_pointers[row], position, 1)), lanes_));
      };
      sums.add(element, place, columns);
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
    const auto load_columns = [&](Val k) {
      const Val panel_row = offset(panel, k, panel_bytes(1));
      std::vector<Val> columns;
      for (int v = 0; v < vectors_; ++v) columns.push_back(load(vector(), offset(panel_row, v * lanes_, bytes)));
      return columns;
    };
    const auto accumulate = [&](Val k, int place) { add_products(k, place, load_columns(k)); };
    std::vector<Val> row_vectors;
    const auto accumulate_lane = [&](Val k, int place) {
      if (place % lanes_ == 0) {
        row_vectors.clear();
        for (const Val row : row_pointers) row_vectors.push_back(row_operand(load(vector(), offset(row, k, bytes))));
      }
      sums.add([&](int row) { return broadcast(lane(row_vectors[row], place % lanes_), lanes_); }, place,
               load_columns(k));
    };
    const Val whole_rounds = argument(Depth) & -round_depth;
    if (rows < rows_ && sums.sets() == 1) {  // Unrolling these rarer tiles too would double the time to compile.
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
          takes_lanes_ ? accumulate_lane(first + k, k) : accumulate(first + k, k);
        }
      });
    });
    loop(whole_rounds, argument(Depth), 1, [&](Val k) { accumulate(k, 0); });
  });
  unload();
}

}  // namespace relight::cpu
