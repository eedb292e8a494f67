#pragma once

#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"
#include "backends/cpu/kernels/narrow/dot_products.h"
#include "backends/cpu/kernels/narrow_panels.h"

namespace relight::cpu {

/// The inner loop of every contraction: a few rows times each of some panels of columns, accumulated in registers.
///
/// A *panel* is a matrix of `width()` columns, packed row after row. A product may be a sum of several *terms*, such
/// as the taps of a convolution, each with its own rows and its own part of the panel. Kernels call one shared
/// routine and apply their epilogue to its result while that is in the first-level cache, so a new epilogue costs
/// no new inner loop.
class Tile final : public Routine {
 public:
  /// The lanes of a vector of row pointers.
  static constexpr int most_rows = 8;
  /// The size of a term in memory, which holds its row pointers and then the pointers of its panel.
  static constexpr int64_t term_bytes = 128;

  /// How element `k` of a row is found from the row's pointer.
  enum class Rows : uint8_t { Contiguous, ByOffsets };

  /// The tile that covers `columns` with the least waste. It is narrower if the panels' `depth` is great.
  /// For `operands` of Byte or BFloat16, an element of a row or a panel is a word: see backends/cpu/widening.h.
  Tile(DType operands, Size columns, Size depth, const Context& context, Rows layout = Rows::Contiguous);
  /// The widest tile, for a number of columns that varies from call to call.
  static Tile widest(DType dtype, const Context& context);

  /// The same tile of floats, but it reads its panels in this form, and fetches them ahead by itself.
  Tile reading(const NarrowPanels& panels) const;

  DType operands() const { return operands_; }
  /// The type in which sums are kept.
  DType dtype() const { return dtype_; }
  emit::Shape vector() const;
  int rows() const { return rows_; }
  int64_t width() const { return int64_t{vectors_} * lanes_; }
  /// The size of `depth` rows of a panel.
  template <SizeOperand Depth>
  auto panel_bytes(Depth depth) const {
    return depth * width() * size_of(dtype_);
  }
  /// Estimates the time of a whole product of these sizes.
  Size cycles(Size rows, Size depth, Size columns) const;

  /// Makes the tile part of a kernel's key.
  void describe_to(KernelCode& kernel) const;

  /// Weights to fetch while tiles run. It stops at their end: a prefetch from a page that is not mapped cannot fault,
  /// but it walks the page tables every time, which makes a tile several times slower.
  struct Prefetch {
    emit::Val weights;
    emit::Val bytes;      ///< The size of all the weights.
    emit::Variable next;  ///< The position to fetch next, in bytes from their start.
    emit::Val step;
  };
  /// The `step` with which `tiles` calls fetch as much memory as the panels that each of them reads. For no tiles, it
  /// is zero.
  Size prefetch_step(Size tiles) const;

  struct Call {
    emit::Val result;  ///< It gets `row_count` rows of `panel_count * width()` elements.
    emit::Val result_stride;
    emit::Val row_count;
    emit::Val terms;
    emit::Val term_count;  ///< May be zero.
    emit::Val depth;       ///< The depth of each term.
    emit::Val panel_count;
    emit::Val panel_depth;  ///< The rows from one panel to the next.
    /// With `ByOffsets`, it gives the position of each element from its row's pointer, in bytes.
    std::optional<emit::Val> offsets;
  };
  void emit_call(const Call& call, const Prefetch* prefetch = nullptr) const;
  /// Covers `[begin, end)` with runs of at most `rows()`. A short rest is evened out with the run before it.
  void for_each_run(emit::Val begin, emit::Val end,
                    const std::function<void(emit::Val first, emit::Val count)>& body) const;
  /// `rows` has `most_rows` pointers, all of them valid.
  static void emit_term(emit::Val terms, emit::Val index, emit::Val rows, emit::Val panel);
  /// Gives the first term the `panel` that a tile which reads narrow ones needs.
  static void emit_narrow_panel(emit::Val terms, const NarrowPanels::Panel& panel);
  /// `first`, `first + 1` and so on for `most_rows` lanes, but never beyond `count - 1` of them.
  static emit::Val row_numbers(emit::Val first, emit::Val count);

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  class Sums;

  int rows_for(int registers) const;
  void emit_panel(int rows, emit::Val index, const emit::Variable& ahead) const;
  int64_t prefetches_per_round() const;
  /// Without an instruction for bytes, they are split in registers.
  bool splits_bytes() const { return operands_ == DType::Byte && !dots_.has_byte_instruction(); }
  /// Centered rows lack 128 times the sum of each column. A further row of sums, for zeros, tells how much that is.
  bool has_zero_row() const { return operands_ == DType::Byte && dots_.centers_bytes(); }
  /// Elements of a row, in the form in which `multiply_add` takes them.
  emit::Val row_operand(emit::Val elements) const;
  emit::Val multiply_add(emit::Val row, emit::Val columns, emit::Val sums) const;

  DType operands_;
  DType dtype_;
  DotProducts dots_;
  Rows layout_;
  /// Whether it loads a vector from each row, and multiplies by one lane after the other, as NEON can.
  bool takes_lanes_;
  int lanes_;
  int vectors_ = 1;
  int rows_;
  std::optional<NarrowPanels> narrow_;
  std::string key_;
};

}  // namespace relight::cpu
