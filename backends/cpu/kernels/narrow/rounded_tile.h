#pragma once

#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"
#include "backends/cpu/kernels/narrow/dot_products.h"
#include "runtime/ops/quantized/rounded_products.h"

namespace relight::cpu {

/// The inner loop of a rounded product: a few rows that a `RowRounder` has written, times each of some panels.
///
/// It reads the weights as they lie, with integer dot products. A row's results do not depend on how many there are.
class RoundedTile final : public Routine {
 public:
  /// The columns of the panels that it takes.
  static int64_t width_for(const Context& context) { return int64_t{vectors} * context.lanes(DType::Float); }

  /// `layout` has that width.
  RoundedTile(const RoundedGroup& layout, const Context& context);

  int rows() const { return rows_; }
  int lanes() const { return lanes_; }
  /// Estimates the time for `rows` rows and one group of one panel, which has to come from memory.
  Size cycles(Size rows) const;

  /// Makes the tile part of a kernel's key.
  void describe_to(KernelCode& kernel) const;

  /// The weights to fetch meanwhile, in bytes from the first panel: `step` more with each group, as far as `end`.
  struct Prefetch {
    emit::Val begin, end, step;
  };
  struct Call {
    emit::Val result;  ///< It gets `row_count` rows of floats, for all columns of the panels.
    emit::Val result_stride;
    emit::Val records;
    emit::Val record_stride;  ///< The records from one group to the next.
    emit::Val row_count;
    emit::Val panels;
    emit::Val panel_count;
    emit::Val groups;
    Prefetch prefetch;
  };
  void emit_call(const Call& call) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  static constexpr int vectors = 2;

  void emit_panels(int rows) const;
  /// The ranges of each vector of columns, as I32.
  std::vector<emit::Val> load_ranges(emit::Val group) const;
  emit::Val load_words(emit::Val group, emit::Val line, int vector) const;
  /// The steps of a row that meet a line of weights, or with 4 bits one half of it.
  emit::Val load_steps(emit::Val records, int row, emit::Val line, int half) const;
  /// What cancels the zeros of the weights in one group, for each vector of columns of each row.
  std::vector<emit::Val> corrections(int rows, emit::Val records, std::span<const emit::Val> ranges) const;
  // These give the products of the steps of one group, in the same order. The first picks one of the others.
  std::vector<emit::Val> multiply(int rows, emit::Val records, emit::Val group,
                                  std::span<const emit::Val> ranges) const;
  std::vector<emit::Val> multiply_bytes(int rows, emit::Val records, emit::Val group,
                                        std::span<const emit::Val> ranges) const;
  /// It loads a vector of steps from each row, and multiplies by one lane after the other, as NEON can.
  std::vector<emit::Val> multiply_by_lanes(int rows, emit::Val records, emit::Val group,
                                           std::span<const emit::Val> ranges) const;
  /// Without an instruction for bytes, the sums of nibbles are the cheapest, since they fit 16 bits. A byte is taken as
  /// two of them.
  std::vector<emit::Val> multiply_nibbles(int rows, emit::Val records, emit::Val group,
                                          std::span<const emit::Val> ranges) const;

  RoundedGroup layout_;
  DotProducts dots_;
  bool is_arm_;
  int lanes_;
  int rows_;
  std::string key_;
};

}  // namespace relight::cpu
